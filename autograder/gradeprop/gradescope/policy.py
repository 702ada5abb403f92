"""Late penalties and attempt limits, from submission_metadata.json.

They count from the upload, so a regrade changes neither.
"""

import contextlib
import math
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from gradeprop.errors import GradepropError
from gradeprop.model.config import Policy

Moment = Annotated[datetime, msgspec.Meta(tz=True)]


class Dates(msgspec.Struct):
    due_date: Moment | None = None


class User(msgspec.Struct):
    assignment: Dates | None = None


class Earlier(msgspec.Struct):
    submission_time: Moment
    score: Any = None
    autograder_error: bool | None = False
    results: Any = None

    def last_results(self) -> dict[str, Any]:
        return self.results if isinstance(self.results, dict) else {}

    def extra_data(self) -> dict[str, Any]:
        extra = self.last_results().get("extra_data")
        return extra if isinstance(extra, dict) else {}

    def points(self) -> float:
        """Either score can be a number, a string, null or missing."""
        for score in (self.last_results().get("score"), self.score):
            with contextlib.suppress(TypeError, ValueError):
                if math.isfinite(number := float(score)):  # type: ignore[arg-type]
                    return number
        return 0.0


class Metadata(msgspec.Struct):
    created_at: Moment
    assignment: Dates | None = None
    users: list[User | None] | None = None
    previous_submissions: list[Earlier | None] | None = None

    def due_date(self) -> datetime | None:
        """With extensions. A group has its latest member's."""
        common = self.assignment.due_date if self.assignment else None
        users = filter(None, self.users or ())
        own = [(user.assignment and user.assignment.due_date) or common for user in users]
        return max(filter(None, own), default=common)

    def history(self) -> list[Earlier]:
        """Earlier runs that gave results, oldest first. Later ones cannot change a regrade."""
        earlier = [
            run
            for run in filter(None, self.previous_submissions or ())
            if run.submission_time < self.created_at and not run.autograder_error
        ]
        return sorted(earlier, key=lambda run: run.submission_time)


def read_metadata(path: Path) -> Metadata:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=Metadata, strict=False)
    except (OSError, ValueError) as error:
        raise GradepropError(f"{path} cannot be read: {error}") from None


_REFUSAL = "This upload was not graded"


class PolicyOutcome(NamedTuple):
    """What the policy makes of one upload."""

    days_late: int = 0
    penalty_percent: float = 0
    attempt: int = 1
    max_attempts: int | None = None
    # Gradescope shows only the latest results, so each run hands this count on to the next.
    free_attempts: int = 0
    last_graded: Earlier | None = None

    @property
    def is_refused(self) -> bool:
        return self.max_attempts is not None and self.attempt > self.max_attempts

    def notes(self, *, is_free: bool) -> list[str]:
        notes = []
        if self.penalty_percent:
            days = f"{self.days_late} day{'s' * (self.days_late > 1)}"
            notes.append(f"{days} late: {self.penalty_percent:g}% is taken off the score.")
        if self.max_attempts and is_free:
            notes.append("This upload used no attempt.")
        elif self.max_attempts:
            notes.append(f"Attempt {self.attempt} of {self.max_attempts}.")
        return notes

    def carried_forward(self, policy: Policy) -> dict[str, Any]:
        """The results for a refused upload: those of the last one that was graded."""
        assert self.last_graded
        results = self.last_graded.last_results()
        output = str(results.get("output") or "")
        if not output.startswith(_REFUSAL):
            output = (
                f"{_REFUSAL}: all {self.max_attempts} attempts are used. "
                f"These are the results of the last one.\n\n{output}"
            )
        extra = {**self.last_graded.extra_data(), "free_attempts": self.free_attempts}
        changes = {"output": output, "output_format": "text", "extra_data": extra}
        kept = {key: value for key, value in results.items() if value is not None}
        return {
            "visibility": policy.visibility,
            **kept,
            **changes,
            "score": self.last_graded.points(),
        }


def needs_metadata(policy: Policy) -> bool:
    return bool(policy.late or policy.max_attempts)


def apply_policy(policy: Policy, metadata: Metadata) -> PolicyOutcome:
    history = metadata.history()
    free = _free_attempts(history)
    graded = [run for run in history if not _was_free(run)]
    outcome = PolicyOutcome(
        attempt=len(history) - free + 1,
        max_attempts=policy.max_attempts,
        free_attempts=free,
        last_graded=graded[-1] if graded else None,
    )
    if policy.late and (due := metadata.due_date()):
        days = _days_late(metadata.created_at, due + timedelta(minutes=policy.late.grace_minutes))
        percent = min(days * policy.late.percent_per_day, policy.late.max_percent)
        return outcome._replace(days_late=days, penalty_percent=percent)
    return outcome


def _days_late(uploaded: datetime, due: datetime) -> int:
    overdue = uploaded - due
    if overdue <= timedelta(0):
        return 0
    # The day on which the clocks go back has 25 hours. A larger gap is another time zone's.
    by_the_clock = uploaded.replace(tzinfo=None) - due.replace(tzinfo=None)
    if timedelta(0) < overdue - by_the_clock <= timedelta(hours=1):
        overdue = by_the_clock
    return max(1, math.ceil(overdue / timedelta(days=1)))


def _free_attempts(history: list[Earlier]) -> int:
    """If a crash has lost the count, a zero with no results may be a grader error's: it is free."""
    free = 0
    for run in history:
        counted = run.extra_data().get("free_attempts")
        is_unknown = not run.last_results() and not run.points()
        free = counted if isinstance(counted, int) else free + (_was_free(run) or is_unknown)
    return free


def _was_free(run: Earlier) -> bool:
    return any(run.extra_data().get(key) for key in ("grader_error", "for_another_assignment"))
