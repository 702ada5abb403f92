"""The one result record that feeds every output."""

import math
from collections.abc import Iterable
from typing import Literal

import msgspec

Status = Literal["passed", "failed", "not started", "not run", "grader error"]


class CheckResult(msgspec.Struct, kw_only=True, omit_defaults=True):
    id: str
    number: str
    title: str
    exercise: str
    hidden: bool
    max_points: float
    status: Status
    points: float = 0
    on_gpu: bool = False
    # Text that the staff wrote, which is safe to show for a hidden check.
    mistakes: list[str] = []
    advice: list[str] = []
    # Text that can hold the inputs, or anything that the submission said.
    evidence: str = ""
    failing_case: int | None = None
    # Set when the check failed only because that other check did.
    blocked_by: str | None = None
    # Set when an exercise that this one builds on has failed, with no stand-in.
    follows_from: list[str] = []
    # Equal for two submissions that gave the same wrong answers.
    signature: str = ""
    # The worst float error as a share of its bound; None where no finite share applies.
    nearness: float | None = None
    # The share of its time limit that the check used.
    time_used: float = 0
    # How many cases the simulated device could not follow. The CPU's answers counted.
    unsimulated: int = 0
    speed_ratio: float | None = None
    leaderboard: str | None = None
    staff_trace: str = ""


class Report(msgspec.Struct, kw_only=True):
    format: int = 1
    assignment: str
    build: str
    exercises: dict[str, str]
    checks: list[CheckResult]
    # The whole assignment's points, of which these checks may be a part.
    out_of: float
    # Why nothing could be graded, said once.
    problem: str = ""
    is_for_another: bool = False
    notes: list[str] = []
    seconds: float = 0

    @property
    def score(self) -> float:
        return total(check.points for check in self.checks)

    @property
    def max_score(self) -> float:
        return total(check.max_points for check in self.checks)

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
