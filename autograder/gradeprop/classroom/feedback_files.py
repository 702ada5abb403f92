"""What a student is handed back: what Gradescope would show them once grades are published."""

import textwrap
from collections.abc import Iterator

from gradeprop.classroom.kept import Entry
from gradeprop.classroom.marks import marks_of
from gradeprop.feedback.text import CONTACT_STAFF, feedback, points_text
from gradeprop.gradescope.policy import late_note, visibility_of
from gradeprop.model.config import Config
from gradeprop.model.report import CheckResult, Report


def feedback_text(entry: Entry, report: Report, config: Config) -> bytes:
    policy = config.policy
    shown = [
        check
        for check in report.checks
        if not check.on_gpu and visibility_of(policy, is_hidden=check.hidden) != "hidden"
    ]
    is_whole = len(shown) == sum(not check.on_gpu for check in report.checks)
    paragraphs = [
        f"{config.title}\n{', '.join(student.name for student in entry.students)}",
        # As on Gradescope: a total would tell what the concealed checks scored.
        "\n".join(_totals(entry, report, config)) if is_whole else "Some checks are not shown.",
        CONTACT_STAFF * report.has_grader_error,
        report.problem,
        *report.notes,
        entry.origin.remark and f"Of your uploads, {entry.origin.remark}.",
        *([] if report.problem else _exercises(report, shown)),
        f"Graded by build {report.build} of {report.assignment}.",
    ]
    text = "\n\n".join(filter(None, paragraphs)) + "\n"
    # With the byte-order mark, a browser that is given the file shows it rightly.
    return text.encode("utf-8-sig", "replace")


def _totals(entry: Entry, report: Report, config: Config) -> Iterator[str]:
    marks = marks_of(entry, report, config)
    yield f"Checks: {_out_of(marks.raw, report.max_score)}"
    if entry.penalty_percent:
        yield late_note(entry.days_late, entry.penalty_percent)
        yield f"After the penalty: {_out_of(marks.penalised, report.max_score)}"
    for name, mark in marks.by_hand.items():
        yield f"{config.exercises[name].title}: {_out_of(mark, config.written[name])}"
    yield f"Total: {_out_of(marks.final, config.total)}"


def _exercises(report: Report, shown: list[CheckResult]) -> Iterator[str]:
    ungraded = {check.id for check in report.ungraded}
    for exercise, title in report.exercises.items():
        lines = []
        for check in (check for check in shown if check.exercise == exercise):
            points = _out_of(None if check.id in ungraded else check.points, check.max_points)
            lines.append(f"  {check.number} {check.title}{' [hidden]' * check.hidden}  {points}")
            lines.append(textwrap.indent(feedback(check, reveal_hidden=False), " " * 6))
        yield "\n".join(filter(None, [title, *lines])) if lines else ""


def _out_of(points: float | None, possible: float) -> str:
    return (
        "not graded yet" if points is None else f"{points_text(points)} / {points_text(possible)}"
    )
