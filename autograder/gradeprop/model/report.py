"""The one result record that feeds every output. It holds facts; `feedback.text` has the words."""

import math
from collections.abc import Iterable
from typing import Literal

import msgspec

from gradeprop.model.explanation import Condition, Finding
from gradeprop.model.messages import Detachment, Fault
from gradeprop.model.recording import format_of

FORMAT = 5

Status = Literal["passed", "failed", "not started", "not run", "grader error"]
StopCause = Literal["time", "deadline", "memory", "processes", "disk", "crash", "garbled"]


class Mismatch(msgspec.Struct, frozen=True):
    """A wrong answer beside the right one or, under a law, its two sides. All are encoded."""

    expected: bytes
    actual: bytes
    bounds: bytes = b""
    detachment: Detachment | None = None
    breaks_law: bool = False
    # What the law saw.
    reason: str = ""
    # For gradients: how many results they were summed over.
    results: int = 1


class Stop(msgspec.Struct, frozen=True):
    """The worker was stopped at a limit, or died."""

    cause: StopCause
    limit: float = 0
    ending: str = ""


class Pattern(msgspec.Struct, frozen=True):
    """What all of a check's wrong answers have in common. Only stored reports have "batch"."""

    kind: Literal["transposed", "factor", "offset", "batch"]
    numbers: tuple[float, ...] = ()
    input_name: str = ""


class Goal(msgspec.Struct, frozen=True):
    """What a metric's figure earns."""

    name: str
    # Each figure with its share of the points, the easiest first.
    tiers: list[tuple[float, float]]
    # Whether a larger figure is better.
    is_rising: bool

    def share_for(self, figure: float) -> float:
        sign = 1 if self.is_rising else -1
        reached = (share for bar, share in self.tiers if sign * figure >= sign * bar)
        return max(reached, default=0 if self.tiers else 1)


class Failure(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How the smallest failing case went wrong. It can hold anything that the submission said."""

    case: int | None = None
    inputs: bytes = b""
    fault: Fault | None = None
    mismatch: Mismatch | None = None
    stop: Stop | None = None
    pattern: Pattern | None = None
    printed: str = ""
    stand_ins: tuple[str, ...] = ()
    # The solution's file, if this happened while it was imported.
    importing: str = ""
    # Why an uploaded file was of no use. These are the judge's words, so a hidden check shows them.
    refusal: str = ""


class Explanation(msgspec.Struct, frozen=True, kw_only=True):
    """Of a whole exercise, on the public input that tells most."""

    failure: Failure
    finding: Finding
    condition: Condition | None
    # The known mistakes that explain it, if only in part, and their hints.
    mistakes: list[str]
    hints: list[str] = []


class Blocker(msgspec.Struct, frozen=True):
    """The other check through which one failed: its base, or one that shows empty answers."""

    id: str
    number: str
    is_base: bool = True


class MissedEdge(msgspec.Struct, frozen=True):
    name: str
    # What it costs in this check. If nothing, the number of the check in which it does.
    cost: float
    charged_in: str = ""


class CheckResult(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    number: str
    title: str
    exercise: str
    hidden: bool
    max_points: float
    status: Status
    points: float = 0
    is_bonus: bool = False
    on_gpu: bool = False
    kinds: tuple[str, ...] = ()
    failure: Failure | None = None
    # The names of the known mistakes that explain the failure.
    mistakes: list[str] = []
    # What the staff wrote about those, or about running out of time.
    hints: list[str] = []
    blocked_by: Blocker | None = None
    # The titles of the failed exercises that this one builds on, and that have no stand-in.
    follows_from: list[str] = []
    # With any, the ordinary inputs were answered rightly, or all where `follows_from` is right.
    edges: list[MissedEdge] = []
    is_excused: bool = False
    # Equal for two submissions that gave the same wrong answers.
    signature: str = ""
    # The worst float error as a share of its bound; None where no finite share applies.
    nearness: float | None = None
    # The share of its time limit that the check used.
    time_used: float = 0
    # How many cases the simulated device could not follow. The CPU's answers counted.
    unsimulated: int = 0
    # What a timed check, or a metric, measured.
    figure: float | None = None
    goal: Goal | None = None
    # By exercise, the accepted variant that the expected answers are those of.
    variants: dict[str, str] = {}
    leaderboard: str | None = None
    staff_trace: str = ""
    # One failed check of an exercise has this.
    explanation: Explanation | None = None
    # Format 1 kept words in place of a failure: the advice, and the evidence.
    words: tuple[list[str], str] | None = None

    @property
    def failing_case(self) -> int | None:
        failure = self.explanation.failure if self.explanation else self.failure
        return failure.case if failure else None


class Report(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    assignment: str
    build: str
    exercises: dict[str, str]
    checks: list[CheckResult]
    # The whole assignment's points, of which these checks may be a part.
    out_of: float
    # By title, the points of the exercises that are marked by hand, which that leaves out.
    written: dict[str, float] = {}
    # Why nothing could be graded, said once.
    problem: str = ""
    is_for_another: bool = False
    notes: list[str] = []
    # In all, and of that for the explanations.
    seconds: float = 0
    seconds_explaining: float = 0

    @property
    def score(self) -> float:
        return total(check.points for check in self.checks)

    @property
    def max_score(self) -> float:
        """A bonus can take the score past this."""
        return total(check.max_points for check in self.checks if not check.is_bonus)

    @property
    def has_lost_points(self) -> bool:
        return any(check.points < check.max_points for check in self.checks if not check.is_bonus)

    @property
    def has_grader_error(self) -> bool:
        return any(check.status == "grader error" for check in self.checks)

    @property
    def ungraded(self) -> list[CheckResult]:
        """While there are any, the score is not a mark."""
        scored = (check for check in self.checks if not check.on_gpu)
        return [check for check in scored if check.status in ("not run", "grader error")]

    def of_exercise(self, exercise: str) -> list[CheckResult]:
        return [check for check in self.checks if check.exercise == exercise and not check.on_gpu]


def total(points: Iterable[float]) -> float:
    """A sum in which ten tenths, or three thirds, make exactly one."""
    return round(math.fsum(points), 6)


def decode_report(blob: bytes, source: object) -> Report:
    """Of any format up to today's."""
    if format_of(blob, FORMAT, source) > 1:
        return msgspec.msgpack.decode(blob, type=Report)
    old = msgspec.msgpack.decode(blob)
    for check in old.get("checks", ()):
        advice, blocker = check.get("advice", []), check.get("blocked_by")
        hints = advice[:1] if check.get("mistakes") else []
        check |= {
            "words": [advice, check.get("evidence", "")],
            "hints": [hint.removeprefix("Likely mistake: ") for hint in hints],
            "blocked_by": blocker and {"id": blocker, "number": ""},
            "failure": {"case": check.get("failing_case")},
            "figure": check.get("speed_ratio"),
            "kinds": ["speed"] * ("speed_ratio" in check),
        }
    return msgspec.convert(old | {"format": FORMAT}, Report)
