"""grades.csv."""

import csv
import io

from gradeprop.classroom.regrading import Graded
from gradeprop.records.recording import Recording
from gradeprop.records.report import total

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def grades_csv(recording: Recording, graded: Graded) -> bytes:
    exercises = list(dict.fromkeys(check.exercise for check in recording.checks))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["name", "SID", "email", *exercises, "total", "submission", "remark"])
    for hand, report in graded.reports():
        points = [total(check.points for check in report.of_exercise(name)) for name in exercises]
        numbers = [f"{number:.10g}" for number in (*points, report.score)]
        remark = "grader error: not a final score" if report.has_grader_error else report.problem
        for student in hand.students:
            texts = (hand.id, remark.partition("\n")[0])
            writer.writerow([*map(_as_text, student), *numbers, *map(_as_text, texts)])
    # Without the byte-order mark, Excel garbles every name that is not ASCII.
    return text.getvalue().encode("utf-8-sig", "replace")


def _as_text(cell: str) -> str:
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
