"""What a class scored and got wrong. A group's submission counts once for each of its students."""

import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gradeprop.classroom.kept import Entry
from gradeprop.classroom.regrading import Graded
from gradeprop.files import key_of
from gradeprop.model.recording import Recording
from gradeprop.model.report import CheckResult, Report

# Gradescope rounds the scores that it stores.
SCORE_ROUNDING = 0.006


@dataclass
class Group:
    """Submissions that went wrong in the same way. It has a name if the staff foresaw it."""

    hint: str
    is_named: bool
    # The submission that shows it best, and where.
    shown_by: Entry
    example: CheckResult
    code_at_fault: str
    rank: tuple[float, ...]
    # By the id of each submission, the check in which it shows.
    members: dict[str, str] = field(default_factory=dict)


class Summary:
    def __init__(self, recording: Recording, graded: Graded) -> None:
        self._checks = {check.id for check in recording.checks}
        self.scores: list[float] = []
        # For each check, for how many students the simulated device gave up.
        self.unsimulated: Counter[str] = Counter()
        # These two are by the id of a submission: the cause, and the score that it had.
        self.grader_errors: dict[str, str] = {}
        self.falls: dict[str, float] = {}
        self.groups: dict[str, Group] = {}
        for entry, report in graded.reports():
            self._count(entry, report)
            for exercise in report.exercises:
                self._group(entry, report, exercise)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores or [0])

    @property
    def median(self) -> float:
        return statistics.median(self.scores or [0])

    def _count(self, entry: Entry, report: Report) -> None:
        size, before = len(entry.students), entry.earlier_score
        self.unsimulated.update({check.id: size for check in report.checks if check.unsimulated})
        if report.ungraded:
            traces = (check.staff_trace.strip() for check in report.checks if check.staff_trace)
            self.grader_errors[entry.id] = next(traces, "The time ran out.").rpartition("\n")[2]
            return
        self.scores += [report.score] * size
        if before is not None and report.score < before - SCORE_ROUNDING:
            self.falls[entry.id] = before

    def _group(self, entry: Entry, report: Report, exercise: str) -> None:
        failed = [check for check in own_failures(report, exercise) if check.id in self._checks]
        named = list(_named(failed))
        unnamed = [(key_of(check.id, check.signature), "", check) for check in failed[:1]]
        places = (check.explanation.finding.place for check in failed if check.explanation)
        code = next((place.code for place in places if place), "")
        for key, hint, check in named or unnamed:
            # The fewer checks it fails, the less likely it is to have a second bug.
            rank = (check.hidden, len(failed), not check.explanation, not code, -report.score)
            own = Group(hint, bool(named), entry, check, code, rank)
            group = self.groups.setdefault(key[:10], own)
            group.members.setdefault(entry.id, check.id)
            if rank < group.rank:
                self.groups[key[:10]] = replace(own, members=group.members)


def own_failures(report: Report, exercise: str) -> list[CheckResult]:
    """Those that no other check or exercise is blamed for, public ones first."""
    failed = (c for c in report.of_exercise(exercise) if c.status == "failed" and c.signature)
    return sorted((c for c in failed if not c.follows_from), key=lambda check: check.hidden)


def _named(failed: list[CheckResult]) -> Iterator[tuple[str, str, CheckResult]]:
    """A key, a hint and a check. A known mistake has no hint if a probe says what is wrong."""
    for check in failed:
        hints = check.hints or (check.explanation.hints if check.explanation else [])
        yield from ((key_of(hint), hint, check) for hint in hints)
        if check.mistakes and not hints:
            yield key_of(check.exercise, check.mistakes), "", check
