"""From the autograder's score to a student's mark."""

from typing import NamedTuple

from gradeprop.classroom.kept import Entry
from gradeprop.gradescope.policy import after_penalty
from gradeprop.model.config import Config
from gradeprop.model.report import Report, total


class Marks(NamedTuple):
    """None is what has not been graded or marked yet. It must never be shown as a 0."""

    # The autograder's score, before and after the late penalty.
    raw: float | None
    penalised: float | None
    # For every written exercise. As on Gradescope, the late penalty does not reach these.
    by_hand: dict[str, float | None]
    final: float | None


def marks_of(entry: Entry, report: Report, config: Config) -> Marks:
    by_hand = {name: entry.hand_marks.get(name) for name in config.written}
    if report.ungraded:
        return Marks(None, None, by_hand, None)
    if entry.has_no_time:
        return Marks(report.score, None, by_hand, None)
    penalised = after_penalty(report.score, entry.penalty_percent)
    given = [mark for mark in by_hand.values() if mark is not None]
    final = total([penalised, *given]) if len(given) == len(by_hand) else None
    return Marks(report.score, penalised, by_hand, final)
