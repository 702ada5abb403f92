"""grades.csv."""

from gradeprop.classroom.kept import Entry
from gradeprop.classroom.marks import marks_of
from gradeprop.classroom.regrading import Graded
from gradeprop.classroom.tables import as_text, csv_bytes
from gradeprop.model.config import Config
from gradeprop.model.recording import Recording
from gradeprop.model.report import CheckResult, Report, total

_LATENESS = ("days late", "penalty percent", "after penalty")


def grades_csv(recording: Recording, graded: Graded, *, has_due_date: bool) -> bytes:
    # A row that an earlier build graded may have exercises that have since been dropped.
    exercises = dict.fromkeys(check.exercise for check in recording.checks)
    for _, report in graded.reports():
        exercises |= dict.fromkeys(report.exercises)
    added = [*(_LATENESS if has_due_date else ()), *recording.config.written]
    added += ["final"] if added else []
    rows = [["name", "SID", "email", *exercises, "total", "submission", "remark", *added]]
    for entry, report in graded.reports():
        ungraded = {check.id for check in report.ungraded}
        cells = [_points(report.of_exercise(name), ungraded) for name in exercises]
        cells.append(_points(report.checks, ungraded))
        cells += map(
            as_text, (entry.id, "; ".join(filter(None, _remarks(entry, report, recording))))
        )
        cells += _added(entry, report, recording.config, has_due_date) if added else []
        rows += ([*map(as_text, student), *cells] for student in entry.students)
    blanks = [*[""] * (len(exercises) + 2), "no upload was found", *[""] * len(added)]
    return csv_bytes(rows + [[*map(as_text, student), *blanks] for student in graded.absent])


def _added(entry: Entry, report: Report, config: Config, has_due_date: bool) -> list[str]:
    marks = marks_of(entry, report, config)
    late = [None, None] if entry.has_no_time else [entry.days_late, entry.penalty_percent]
    numbers = [*([*late, marks.penalised] if has_due_date else []), *marks.by_hand.values()]
    return ["" if number is None else f"{number:.10g}" for number in (*numbers, marks.final)]


def _points(checks: list[CheckResult], ungraded: set[str]) -> str:
    """Empty for what was not graded, which must never look like a 0."""
    is_graded = checks and ungraded.isdisjoint(check.id for check in checks)
    return f"{total(check.points for check in checks):.10g}" if is_graded else ""


def _remarks(entry: Entry, report: Report, recording: Recording) -> list[str]:
    cause = "grader error" if report.has_grader_error else "the time ran out"
    return [
        f"{cause}: not fully graded, {report.score:g} points so far"
        if report.ungraded
        else report.problem.partition("\n")[0],
        f"graded by an earlier build ({report.build})" if report.build != recording.build else "",
        entry.mismatch,
        entry.origin.remark,
        "Canvas marks it late" * entry.origin.is_marked_late,
        "the time of the upload is unknown" * entry.has_no_time,
    ]
