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
from gradeprop.model.config import LatePenalty, Policy, Visibility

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
_DAY = timedelta(days=1)


class PolicyOutcome(NamedTuple):
    """What the policy makes of one upload."""

    days_late: int = 0
    penalty_percent: float = 0
    attempt: int = 1
    max_attempts: int | None = None
    # Gradescope shows only the latest results, so each run hands this count on to the next.
    free_attempts: int = 0
    last_graded: Earlier | None = None
    max_per_day: int | None = None
    # The times of the attempts in the last 24 hours, and then this upload's. Handed on likewise.
    today: tuple[datetime, ...] = ()

    @property
    def is_refused(self) -> bool:
        return self._has_used_all or self._has_used_todays

    @property
    def _has_used_all(self) -> bool:
        return self.max_attempts is not None and self.attempt > self.max_attempts

    @property
    def _has_used_todays(self) -> bool:
        return self.max_per_day is not None and len(self.today) > self.max_per_day

    def notes(self, *, is_free: bool) -> list[str]:
        notes = [late_note(self.days_late, self.penalty_percent)] if self.penalty_percent else []
        if is_free:
            return notes + ["This upload used no attempt."] * bool(self.handed_on(is_free=True))
        if self.max_attempts:
            notes.append(f"Attempt {self.attempt} of {self.max_attempts}.")
        if self.max_per_day:
            notes.append(f"Attempt {len(self.today)} of {self.max_per_day} in the last 24 hours.")
        return notes

    def handed_on(self, *, is_free: bool) -> dict[str, Any]:
        """For `extra_data`, where the next run finds it."""
        counts: dict[str, Any] = {}
        if self.max_attempts:
            counts["free_attempts"] = self.free_attempts + is_free
        if self.max_per_day:
            counted = self.today[:-1] if is_free else self.today
            counts["attempt_times"] = [time.isoformat() for time in counted]
        return counts

    def _reason_for_refusal(self) -> str:
        if self._has_used_all or not self.max_per_day:
            return f"all {self.max_attempts} attempts are used"
        # Rounded up, so that an upload in the minute that is named gets through.
        again = self.today[-1 - self.max_per_day] + _DAY + timedelta(seconds=59, milliseconds=999)
        return (
            f"the limit is {self.max_per_day} in 24 hours. "
            f"Upload it again from {again:%Y-%m-%d %H:%M} ({again.tzname()})"
        )

    def carried_forward(self, policy: Policy) -> dict[str, Any]:
        """The results for a refused upload: those of the last one that was graded."""
        assert self.last_graded
        results = self.last_graded.last_results()
        output = str(results.get("output") or "")
        if output.startswith(_REFUSAL):
            output = output.partition("\n\n")[2]
        output = (
            f"{_REFUSAL}: {self._reason_for_refusal()}. "
            f"These are the results of the last one.\n\n{output}"
        )
        extra = self.last_graded.extra_data() | self.handed_on(is_free=True)
        changes = {"output": output, "output_format": "text", "extra_data": extra}
        kept = {key: value for key, value in results.items() if value is not None}
        return {
            "visibility": policy.visibility,
            **kept,
            **changes,
            "score": self.last_graded.points(),
        }


def visibility_of(policy: Policy, *, is_hidden: bool) -> Visibility:
    return (policy.hidden_visibility if is_hidden else None) or policy.visibility


def needs_metadata(policy: Policy) -> bool:
    return bool(policy.late or policy.max_attempts or policy.max_attempts_per_day)


def apply_policy(policy: Policy, metadata: Metadata) -> PolicyOutcome:
    history, now = metadata.history(), metadata.created_at
    free, times = _count_attempts(history, may_be_refused=bool(policy.max_attempts_per_day))
    graded = [run for run in history if not _was_free(run)]
    outcome = PolicyOutcome(
        attempt=len(history) - free + 1,
        max_attempts=policy.max_attempts,
        free_attempts=free,
        last_graded=graded[-1] if graded else None,
        max_per_day=policy.max_attempts_per_day,
        today=(*(time for time in times if now - time < _DAY), now),
    )
    if policy.late and (due := metadata.due_date()):
        days, percent = late_penalty(policy.late, now, due)
        return outcome._replace(days_late=days, penalty_percent=percent)
    return outcome


def late_penalty(late: LatePenalty, uploaded: datetime, due: datetime) -> tuple[int, float]:
    """The days, and the percent that they cost."""
    days = _days_late(uploaded, due + timedelta(minutes=late.grace_minutes))
    return days, min(days * late.percent_per_day, late.max_percent)


def after_penalty(score: float, percent: float) -> float:
    return round(score * (1 - percent / 100), 6)


def late_note(days: int, percent: float) -> str:
    return f"{days} day{'s' * (days > 1)} late: {percent:g}% is taken off the score."


def _days_late(uploaded: datetime, due: datetime) -> int:
    overdue = uploaded - due
    if overdue <= timedelta(0):
        return 0
    # The day on which the clocks go back has 25 hours. A larger gap is another time zone's.
    by_the_clock = uploaded.replace(tzinfo=None) - due.replace(tzinfo=None)
    if timedelta(0) < overdue - by_the_clock <= timedelta(hours=1):
        overdue = by_the_clock
    return max(1, math.ceil(overdue / _DAY))


def _count_attempts(history: list[Earlier], *, may_be_refused: bool) -> tuple[int, list[datetime]]:
    """How many uploads used no attempt, and the times of those that did.

    If a crash has lost the counts, an upload with no results is free where its score leaves a
    doubt: a zero may be a grader error's, and the same score again a refused upload's.
    """
    free, times, last_points = 0, list[datetime](), 0.0
    for run in history:
        is_doubtful = not run.points() or (may_be_refused and run.points() == last_points)
        if _was_free(run) or (is_doubtful and not run.last_results()):
            free += 1
        else:
            times.append(run.submission_time)
            last_points = run.points()
        if isinstance(counted := run.extra_data().get("free_attempts"), int):
            free = counted
        with contextlib.suppress(msgspec.ValidationError):
            times = msgspec.convert(run.extra_data().get("attempt_times"), list[Moment])
    return free, times


def _was_free(run: Earlier) -> bool:
    return any(run.extra_data().get(key) for key in ("grader_error", "for_another_assignment"))
