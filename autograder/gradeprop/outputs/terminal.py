"""The scoreboard."""

import textwrap
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from gradeprop.outputs.feedback import feedback, points_text
from gradeprop.records.report import CheckResult, Report, Status, total

_MARKS: dict[Status, tuple[str, str]] = {
    "passed": ("✓", "green"),
    "failed": ("✗", "red"),
    "not started": ("·", "dim"),
    "not run": ("-", "yellow"),
    "grader error": ("!", "magenta"),
}
_WIDTH = 88


def print_report(report: Report, *, explain: int | None = None) -> None:
    """`explain` limits how many failures are explained. The reader may see hidden checks."""
    console = Console(highlight=False, soft_wrap=True)
    for line in _lines(report, explain):
        console.print(line)


def _lines(report: Report, explain: int | None) -> Iterator[Text]:
    yield from (Text(f"Note: {note}", "yellow") for note in report.notes)
    if report.problem:
        yield Text(report.problem, "red")
    else:
        for exercise, title in report.exercises.items():
            yield from _exercise_lines(title, report.of_exercise(exercise))
        yield from _parity_lines([check for check in report.checks if check.on_gpu])
        failures = [
            c for c in report.checks if c.status in ("failed", "grader error") and not c.blocked_by
        ]
        for result in failures[:explain]:
            yield Text()
            yield _row(result)
            details = "\n".join(
                filter(None, [feedback(result, reveal_hidden=True), result.staff_trace])
            )
            yield Text(textwrap.indent(details, "  "))
    yield Text()
    yield Text(
        f"{report.assignment}: {points_text(report.score)} / {points_text(report.max_score)}",
        "bold",
    )


def _exercise_lines(title: str, results: list[CheckResult]) -> Iterator[Text]:
    statuses = {result.status for result in results}
    status: Status = statuses.pop() if len(statuses) == 1 else "failed"
    earned, possible = total(r.points for r in results), total(r.max_points for r in results)
    label = f"{results[0].number.partition('.')[0]} {title}"
    yield _scored(
        status, f"{label} ({status})" if status.startswith("not") else label, earned, possible
    )
    if status in ("failed", "grader error"):
        yield from (_row(result, indent="    ") for result in results)


def _parity_lines(results: list[CheckResult]) -> Iterator[Text]:
    ran = [result for result in results if result.status in ("passed", "failed")]
    passed = sum(result.status == "passed" for result in ran)
    if ran:
        yield Text(f"Parity on a real GPU (unscored): {passed} of {len(ran)} checks passed")
    elif results:
        has_no_gpu = any(not result.blocked_by for result in results)
        reason = "no GPU was found" if has_no_gpu else "nothing passes on the CPU yet"
        yield Text(f"- Parity on a real GPU (unscored): not run, {reason}", "dim")


def _row(result: CheckResult, indent: str = "") -> Text:
    label = f"{result.number} {result.title}{' [hidden]' if result.hidden else ''}"
    return _scored(result.status, label, result.points, result.max_points, indent)


def _scored(status: Status, label: str, earned: float, possible: float, indent: str = "") -> Text:
    mark, colour = _MARKS[status]
    score = f"{points_text(earned)} / {points_text(possible)}"
    padding = " " * max(2, _WIDTH - len(indent) - len(label) - len(score))
    return Text.assemble(indent, (mark, colour), f" {label}{padding}{score}")
