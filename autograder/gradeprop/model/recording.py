"""A built assignment: everything that the judge needs, and no line of the reference."""

import difflib
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from gradeprop.errors import GradepropError
from gradeprop.model.config import Config
from gradeprop.model.edges import EdgeCases
from gradeprop.model.messages import Answer, Setup
from gradeprop.model.solution import Files, Solution, code_in, files_of, parts_of, within_reach

FORMAT = 6
RECORDING_FILE = "recording.msgpack"


class Case(msgspec.Struct, array_like=True, frozen=True, gc=False):
    inputs: bytes
    expected: bytes
    # The widest float bound.
    bound: float
    # If they differ, the bound of each result, or of each side of the law.
    bounds: bytes = b""


class RecordedMistake(msgspec.Struct, frozen=True, omit_defaults=True):
    """A mistake's answers on the cases that it fails, by index. Large ones are left out."""

    name: str
    hint: str
    answers: dict[int, Answer | None]
    # For one that was learned from a submission: the cases that have been added since.
    untried: list[int] = []


class EarlierCall(msgspec.Struct, array_like=True, frozen=True):
    """A call that the reference makes to an earlier exercise's function, in these cases."""

    function: str
    call: Case
    cases: list[int]


class Traces(msgspec.Struct, frozen=True):
    """What right solutions do in a public check."""

    # The stubs' functions that the reference runs.
    reaches: list[str] = []
    # By the checksum of a public case, the values that they compute.
    landmarks: dict[int, bytes] = {}


def checksum_of(case: Case) -> int:
    return zlib.crc32(case.inputs)


class Code(msgspec.Struct, frozen=True):
    """A function of a course's, with the statements and the files that it needs."""

    name: str
    source: str
    files: Files = {}


# Compared by identity, so that what is derived from one can be remembered.
class RecordedCheck(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    id: str
    exercise: str
    number: str = ""
    title: str = ""
    points: float = 0
    is_bonus: bool = False
    hidden: bool = False
    code: Code
    # The settings of each of its kinds, by name. With none, it matches the reference.
    kinds: dict[str, Any] = {}
    # The check that an option added this one to.
    base: str | None = None
    on_gpu: bool = False
    # The solution's names that the check calls.
    uses: tuple[str, ...] = ()
    # The grader has more cases than the handout, and this many times the time for them.
    time_factor: float = 1
    timeout_hint: str | None = None
    cases: list[Case] = []
    mistakes: list[RecordedMistake] = []
    # A case that is in none of these is ordinary.
    edges: list[EdgeCases] = []
    with_two_batch_axes: list[int] = []
    # The cases that the handout lacks.
    secret_cases: list[int] = []
    # For each case of an added check, the one of its base's that has the same drawn input.
    base_cases: list[int | None] = []
    earlier_calls: list[EarlierCall] = []
    # Where those calls take objects: the cases that each mistake of an earlier exercise spoils.
    earlier_mistakes: dict[str, list[int]] = {}
    traces: Traces = msgspec.field(default_factory=Traces)
    # The same check under each choice of the accepted variants that it can reach.
    alternatives: list["RecordedCheck"] = []
    # In one of those: by exercise, the variant that its answers follow.
    follows: dict[str, str] = {}

    def changed(self, **fields: Any) -> "RecordedCheck":
        """In its alternatives too."""
        others = [msgspec.structs.replace(other, **fields) for other in self.alternatives]
        return msgspec.structs.replace(self, **fields, alternatives=others)

    @property
    def needs(self) -> set[str]:
        """The solution's top-level names that it calls, directly or not."""
        return {name.partition(".")[0] for name in (*self.uses, *self.traces.reaches)}


class Recording(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    config: Config
    setup: Setup
    stand_ins: dict[str, tuple[str, ...]]
    stand_in_source: str
    # The handout's files that the reference or a check uses. They replace a student's.
    given: Files
    # Its other files, for a submission that may use them and has none of its own.
    offered: Files = {}
    checks: list[RecordedCheck]
    stubs: str = ""
    build: str = ""
    handout_version: str = ""

    def solution_of(self, files: Files) -> Solution:
        """With what the handout adds. One file can do for a whole package."""
        parts, single = parts_of(self.stubs), f"{self.name}.py"
        parts = {} if single in files and single not in parts else parts
        files = (files_of(self.stubs, self.name) if parts else {}) | files | self.given
        offered = {name: data for name, data in self.offered.items() if name not in files}
        return Solution(self.name, within_reach(code_in(files), offered) | files, parts)

    def own_files(self, solution: Solution) -> Files:
        """Without what the handout has added."""
        issued = self.offered | self.given
        return {name: data for name, data in solution.files.items() if issued.get(name) != data}

    def trimmed(self, solution: Solution) -> Solution:
        """Without the given files that only the checks can reach."""
        own = {name: data for name, data in solution.files.items() if name not in self.given}
        return Solution(self.name, own | within_reach(code_in(own), self.given), solution.parts)

    def given_to(self, check: RecordedCheck) -> Files:
        """Those that its code, or a stand-in, can reach."""
        if not self.given:
            return {}
        sources = [check.code.source.encode(), self.stand_in_source.encode()]
        return within_reach([*sources, *code_in(check.code.files)], self.given)


def find_check(checks: Sequence[RecordedCheck], wanted: str) -> RecordedCheck:
    """By its id or its number."""
    for check in checks:
        if wanted in (check.id, check.number, check.id.removeprefix("test_")):
            return check
    guesses = difflib.get_close_matches(
        wanted, [name for check in checks for name in (check.id, check.number)], cutoff=0
    )
    raise GradepropError(f"there is no check {wanted!r}; the nearest: {', '.join(guesses)}")


def read_recording(path: Path) -> Recording:
    try:
        return decode_recording(path.read_bytes(), path)
    except (OSError, msgspec.DecodeError) as error:
        raise GradepropError(f"{path} cannot be read ({error}); restore it from its zip") from None


def decode_recording(blob: bytes, source: object) -> Recording:
    """Of any format up to today's."""
    if format_of(blob, FORMAT, source) < 3:
        try:
            blob = msgspec.msgpack.encode(_from_format_2(msgspec.msgpack.decode(blob)))
        except (KeyError, TypeError) as error:
            raise msgspec.DecodeError(f"a field is missing or wrong: {error}") from None
    return msgspec.msgpack.decode(blob, type=Recording)


class _Versioned(msgspec.Struct):
    format: int


def format_of(blob: bytes, known: int, source: object) -> int:
    """Refuses a stored record from a later release, before its fields are misread."""
    found = msgspec.msgpack.decode(blob, type=_Versioned).format
    if found > known:
        raise GradepropError(f"{source} has format {found}: it needs a newer gradeprop")
    return found


def _from_format_2(old: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 had a field for each option, and one source for all the checks."""
    for check in old["checks"]:
        probe, law = check["probe"], check["law"]
        kinds = {
            "law": law and {"name": law, "source": old["laws"]},
            "gradient_of": check["by_differences"] or None,
            "speed": check["speed"] and [check["speed"], check["leaderboard"]],
            "gradient": check["constants"] if probe == "gradient" else None,
            "device": probe == "device" or None,
            "dtype": check.get("keeps_digits", False) if probe == "dtype" else None,
        }
        check["kinds"] = {name: found for name, found in kinds.items() if found is not None}
        check["code"] = {"name": check["function"], "source": old["setup"]["observers"]}
    return old | {"format": FORMAT, "stand_in_source": old["setup"]["stand_ins"]}
