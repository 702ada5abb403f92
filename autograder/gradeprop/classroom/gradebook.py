"""grades.csv."""

import csv
import io

from gradeprop.classroom.regrading import Graded
from gradeprop.model.recording import Recording
from gradeprop.model.report import CheckResult, Report, total

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def grades_csv(recording: Recording, graded: Graded) -> bytes:
    # A row that an earlier build graded may have exercises that have since been dropped.
    exercises = dict.fromkeys(check.exercise for check in recording.checks)
    for _, report in graded.reports():
        exercises |= dict.fromkeys(report.exercises)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["name", "SID", "email", *exercises, "total", "submission", "remark"])
    for entry, report in graded.reports():
        ungraded = {check.id for check in report.ungraded}
        numbers = [_points(report.of_exercise(name), ungraded) for name in exercises]
        numbers.append(_points(report.checks, ungraded))
        texts = (entry.id, "; ".join(filter(None, _remarks(report, recording))))
        for student in entry.students:
            writer.writerow([*map(_as_text, student), *numbers, *map(_as_text, texts)])
    # Without the byte-order mark, Excel garbles every name that is not ASCII.
    return text.getvalue().encode("utf-8-sig", "replace")


def _points(checks: list[CheckResult], ungraded: set[str]) -> str:
    """Empty for what was not graded, which must never look like a 0."""
    is_graded = checks and ungraded.isdisjoint(check.id for check in checks)
    return f"{total(check.points for check in checks):.10g}" if is_graded else ""


def _remarks(report: Report, recording: Recording) -> list[str]:
    cause = "grader error" if report.has_grader_error else "the time ran out"
    return [
        f"{cause}: not fully graded, {report.score:g} points so far"
        if report.ungraded
        else report.problem.partition("\n")[0],
        f"graded by an earlier build ({report.build})" if report.build != recording.build else "",
    ]


def _as_text(cell: str) -> str:
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
