"""Where one submission's points went, in rows that add up to its score."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from gradeprop.classroom.kept import Entry
from gradeprop.classroom.report.summary import SCORE_ROUNDING
from gradeprop.feedback.text import evidence, feedback
from gradeprop.model.report import CheckResult, Report


class Loss(msgspec.Struct, kw_only=True, omit_defaults=True, rename="camel"):
    title: str
    outcome: str
    # What it adds to full marks: below 0, but for a bonus. None if it was not graded.
    points: float | None
    exercise: str = ""
    check: str = ""
    is_hidden: bool = False
    is_bonus: bool = False
    # What the student is told, and what they must not be shown.
    text: str = ""
    secret: str = ""
    is_explanation: bool = False
    file: str = ""
    line: int = 0


class Change(NamedTuple):
    title: str
    before: float
    after: float


def outcome_of(check: CheckResult, report: Report) -> str:
    if check.status in ("not run", "grader error"):
        return "not graded"
    is_blocked = check.blocked_by or check.follows_from or report.problem
    return "blocked" if check.status == "failed" and is_blocked else check.status


def losses_of(report: Report) -> list[Loss]:
    """The running score is rounded and not each row, or three thirds would show as 0.99."""
    losses, score = list(_losses(report)), report.max_score
    for loss in losses:
        if loss.points is not None:
            before, score = score, round(score + loss.points, 6)
            loss.points = round(round(score, 2) - round(before, 2), 2)
    return losses


def changes_since_export(entry: Entry, report: Report) -> Iterator[Change]:
    """Nothing, if the export has no points for each check."""
    earlier = dict(entry.earlier_points)
    for check in report.checks if earlier else ():
        title = "New check: " * (check.id not in earlier) + _title(check)
        before = earlier.pop(check.id, None)
        if before is None or abs(before - check.points) > SCORE_ROUNDING:
            yield Change(title, round(before or 0, 2), round(check.points, 2))
    yield from (
        Change(f"Removed check: {id}", round(points, 2), 0) for id, points in earlier.items()
    )


def _losses(report: Report) -> Iterator[Loss]:
    if report.problem:
        traces = "\n".join(check.staff_trace for check in report.checks).strip()
        points, outcome = (
            (None, "not graded") if report.ungraded else (-report.max_score, "blocked")
        )
        title = "Nothing could be run"
        yield Loss(title=title, outcome=outcome, points=points, text=report.problem, secret=traces)
        return
    for exercise, title in report.exercises.items():
        checks = report.of_exercise(exercise)
        if checks and all(check.status == "not started" for check in checks):
            points, is_bonus = sum(map(_points, checks)), checks[0].is_bonus
            yield Loss(
                title=f"{checks[0].number.partition('.')[0]} {title}",
                outcome="not started",
                points=points,
                exercise=exercise,
                is_bonus=is_bonus,
            )
        else:
            notable = (c for c in checks if c.status != "passed" or c.edges or _points(c))
            yield from (_loss_in(check, report) for check in notable)


def _loss_in(check: CheckResult, report: Report) -> Loss:
    outcome = outcome_of(check, report)
    place = check.explanation.finding.place if check.explanation else None
    edit = f"This change makes public cases pass: {place.edit}" if place and place.edit else ""
    return Loss(
        title=_title(check),
        outcome=outcome,
        points=None if outcome == "not graded" else _points(check),
        exercise=check.exercise,
        check=check.id,
        is_hidden=check.hidden,
        is_bonus=check.is_bonus,
        text=feedback(check, reveal_hidden=False),
        secret=check.staff_trace or (evidence(check) if check.hidden else edit),
        is_explanation=bool(check.explanation),
        file=place.file if place else "",
        line=place.line if place else 0,
    )


def _points(check: CheckResult) -> float:
    return check.points if check.is_bonus else check.points - check.max_points


def _title(check: CheckResult) -> str:
    return f"{check.number} {check.title}"
