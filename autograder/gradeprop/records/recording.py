"""A built assignment: everything that the judge needs, and no line of the reference."""

from pathlib import Path

import msgspec

from gradeprop.errors import GradepropError
from gradeprop.records.config import Config
from gradeprop.records.messages import Answer, Probe, Setup

FORMAT = 1


class Case(msgspec.Struct, array_like=True, frozen=True, gc=False):
    inputs: bytes
    expected: bytes
    bound: float


class RecordedMistake(msgspec.Struct, frozen=True):
    """A mistake's answers on the cases that it fails, by index. Large ones are left out."""

    name: str
    hint: str
    answers: dict[int, Answer | None]


class RecordedCheck(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    function: str
    exercise: str
    number: str = ""
    title: str
    points: float
    hidden: bool
    probe: Probe = "value"
    base: str | None = None
    on_gpu: bool = False
    constants: tuple[str, ...] = ()
    law: str | None = None
    by_differences: bool = False
    speed: float | None = None
    leaderboard: str | None = None
    timeout_hint: str | None = None
    cases: list[Case] = []
    mistakes: list[RecordedMistake] = []


class Recording(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    config: Config
    setup: Setup
    laws: str
    stand_ins: dict[str, tuple[str, ...]]
    given: dict[str, bytes]
    checks: list[RecordedCheck]
    build: str = ""
    handout_version: str = ""

    def gpu_checks(self) -> list[RecordedCheck]:
        """Unscored twins, for real hardware, of the checks that have the device option."""
        functions = {check.function for check in self.checks if check.probe == "device"}
        return [
            msgspec.structs.replace(
                check,
                id=f"{check.id}_gpu",
                title=f"{check.title.rstrip('.')}, on a real GPU.",
                points=0,
                base=check.id,
                on_gpu=True,
                mistakes=[],
            )
            for check in self.checks
            if check.function in functions and check.probe in ("value", "gradient")
        ]


class _Versioned(msgspec.Struct):
    format: int


def check_format(blob: bytes, known: int, source: object) -> None:
    """Refuse a stored record from a later release, before its fields are misread."""
    found = msgspec.msgpack.decode(blob, type=_Versioned).format
    if found > known:
        raise GradepropError(f"{source} has format {found}: it needs a newer gradeprop")


def read_recording(path: Path) -> Recording:
    try:
        blob = path.read_bytes()
        check_format(blob, FORMAT, path)
        return msgspec.msgpack.decode(blob, type=Recording)
    except (OSError, msgspec.DecodeError) as error:
        raise GradepropError(f"{path} cannot be read ({error}); restore it from its zip") from None
