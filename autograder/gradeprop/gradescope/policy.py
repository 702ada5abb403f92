"""Late penalties and attempt limits. They count from the upload, so a regrade changes neither."""

import math
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from gradeprop.gradescope.metadata import Earlier, Metadata
from gradeprop.records.config import Policy

_REFUSAL = "This upload was not graded"


class Standing(NamedTuple):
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


def standing_of(policy: Policy, metadata: Metadata) -> Standing:
    history = metadata.history()
    free = _free_attempts(history)
    graded = [run for run in history if not _was_free(run)]
    standing = Standing(
        attempt=len(history) - free + 1,
        max_attempts=policy.max_attempts,
        free_attempts=free,
        last_graded=graded[-1] if graded else None,
    )
    if policy.late and (due := metadata.due_date()):
        days = _days_late(metadata.created_at, due + timedelta(minutes=policy.late.grace_minutes))
        percent = min(days * policy.late.percent_per_day, policy.late.max_percent)
        return standing._replace(days_late=days, penalty_percent=percent)
    return standing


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
