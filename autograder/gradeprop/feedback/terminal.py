"""The scoreboard."""

import textwrap
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from gradeprop.feedback.text import (
    debugging_tip,
    describe_figure,
    describe_written,
    explanation_text,
    feedback,
    points_text,
)
from gradeprop.model.explanation import MAX_STEPS
from gradeprop.model.recording import RecordedCheck
from gradeprop.model.report import CheckResult, Report, Status, total
from gradeprop.model.show import clipped

_MARKS: dict[Status, tuple[str, str]] = {
    "passed": ("✓", "green"),
    "failed": ("✗", "red"),
    "not started": ("·", "dim"),
    "not run": ("-", "yellow"),
    "grader error": ("!", "magenta"),
}
_WIDTH = 88


def print_report(report: Report) -> None:
    """For staff: every failure is explained, hidden ones too."""
    others = (result for result in _failures(report) if not result.explanation)
    explanations = (line for result in others for line in _explanation(result))
    gaps = [
        Text(
            f"{r.number}: the simulated GPU gave up on {r.unsimulated} cases, so the CPU answered."
        )
        for r in report.checks
        if r.unsimulated
    ]
    _print([*_scoreboard(report), *explanations, *gaps, *_staff_traces(report), *_total(report)])


def print_for_student(
    report: Report, focus: str | None = None, *, in_notebook: bool = False
) -> None:
    """It ends with one failure: the first in the exercise `focus`, or else the first of all."""
    failures = sorted(_failures(report), key=lambda result: result.exercise != focus)
    unstarted = [result for result in report.checks if result.status == "not started"]
    advice = []
    if failures:
        explained = (r for r in failures if r.explanation and r.exercise == failures[0].exercise)
        first = next(explained, failures[0])
        advice = [Text(), Text("First thing to fix", "bold"), *_explanation(first)[1:]]
        if first.explanation:
            advice[-1] = Text(f"  It is explained above. Run again: pytest -k {first.id}")
        if in_notebook:  # There pytest would check the files, and not what is in memory.
            advice[-1] = Text(advice[-1].plain.partition("Run again: pytest")[0].rstrip())
        advice += [Text(f"  {tip}", "dim") for tip in [debugging_tip(first)] if tip]
    elif unstarted:
        advice = [Text(), Text(f"Next: {report.exercises[unstarted[0].exercise]}", "bold")]
        fault = unstarted[0].failure and unstarted[0].failure.fault
        advice += [Text(f"  {clipped(fault.place, 320)}")] if fault and fault.place else []
    _print(
        [
            *_scoreboard(report),
            *advice,
            *_staff_traces(report),
            *_total(report),
        ]
    )


def print_exercise_verdict(report: Report) -> None:
    if not report.problem:
        exercise, title = next(iter(report.exercises.items()))
        _print([Text(), next(_exercise_lines(title, report.of_exercise(exercise)))])


def print_explanations(report: Report) -> None:
    _print([*_explained(report.checks), Text()])


def print_check(result: CheckResult) -> None:
    """For staff, who may see the edit."""
    place = result.explanation and result.explanation.finding.place
    edit = (
        f"  For staff only: the public cases pass with {clipped(place.edit, 600)}" if place else ""
    )
    lines = [*_explanation(result), *([Text(edit)] if place and place.edit else [])]
    _print([*lines, *_steps(result), Text(result.staff_trace)])


def print_steps(report: Report, *, in_notebook: bool = False) -> None:
    """Of its first explanation. With none, the scoreboard."""
    if not (result := next((result for result in report.checks if result.explanation), None)):
        print_for_student(report, in_notebook=in_notebook)
        return
    text = explanation_text(result).rpartition("\n")[0]
    _print([_row(result), Text(textwrap.indent(text, "  ")), *_steps(result)])


def _steps(result: CheckResult) -> Iterator[Text]:
    steps = result.explanation.finding.steps if result.explanation else []
    yield from [Text(), Text("Your code on that input", "bold")] if steps else ()
    labels = [clipped(step.in_notebook, 40) or str(step.line) for step in steps]
    width = max([6, *map(len, labels)])
    margin = " " * (width + 2)
    for step, label in zip(steps, labels):
        indent = "  " * min(max(step.depth, 0), 8)
        yield from [Text(f"{margin}{indent}... {step.after_gap} more steps", "dim")] * (
            step.after_gap > 0
        )
        code = f"{label:>{width}}  {indent}{clipped(step.code, 200)}"
        yield (
            Text(f"{code}    <- the trouble starts here", "bold red")
            if step.is_at_fault
            else Text(code)
        )
        yield from (Text(f"{margin}    {indent}{clipped(made, 400)}", "dim") for made in step.made)
    yield from [Text(f"{margin}... and so on", "dim")] * (len(steps) == MAX_STEPS)


def _explained(results: Iterable[CheckResult]) -> Iterator[Text]:
    return (Text(textwrap.indent(explanation_text(r), "  ")) for r in results if r.explanation)


def print_findings(heading: str, findings: Iterable[tuple[RecordedCheck, str]]) -> int:
    """What an unscored search found for each check, as it comes. Returns how many failed."""
    _print([Text(), Text(heading, "bold")])
    failures = 0
    for check, finding in findings:
        failures += bool(finding)
        mark = _MARKS["failed" if finding else "passed"]
        details = f"\n{textwrap.indent(finding, '  ')}" if finding else ""
        _print([Text.assemble(mark, f" {check.number} {check.title}{details}")])
    return failures


def _print(lines: list[Text]) -> None:
    Console(highlight=False, soft_wrap=True).print(Text("\n").join(lines))


def _scoreboard(report: Report) -> Iterator[Text]:
    yield from (Text(f"Note: {note}", "yellow") for note in report.notes)
    if report.problem:
        yield Text(report.problem, "red")
        return
    for exercise, title in report.exercises.items():
        yield from _exercise_lines(title, report.of_exercise(exercise))
    yield from _parity_lines([check for check in report.checks if check.on_gpu])


def _failures(report: Report) -> list[CheckResult]:
    failed = (
        r for r in report.checks if r.status in ("failed", "grader error") and not r.blocked_by
    )
    return [] if report.problem else list(failed)


def _explanation(result: CheckResult) -> list[Text]:
    return [Text(), _row(result), Text(textwrap.indent(feedback(result, reveal_hidden=True), "  "))]


def _staff_traces(report: Report) -> list[Text]:
    return [Text(trace) for trace in dict.fromkeys(r.staff_trace for r in report.checks) if trace]


def _total(report: Report) -> list[Text]:
    score = f"{points_text(report.score)} / {points_text(report.max_score)}"
    if report.max_score != report.out_of:
        score += f" in these checks (Gradescope's add up to {points_text(report.out_of)})"
    by_hand = [Text(note, "dim") for note in [describe_written(report)] if note]
    return [Text(), *by_hand, Text(f"{report.assignment}: {score}", "bold")]


def _exercise_lines(title: str, results: list[CheckResult]) -> Iterator[Text]:
    statuses = {result.status for result in results}
    status: Status = statuses.pop() if len(statuses) == 1 else "failed"
    earned, possible = total(r.points for r in results), total(r.max_points for r in results)
    label = f"{results[0].number.partition('.')[0]} {title}{' [bonus]' * results[0].is_bonus}"
    yield _scored(
        status, f"{label} ({status})" if status.startswith("not") else label, earned, possible
    )
    refusals = (result.failure.refusal for result in results if result.failure)
    figures = (describe_figure(result) for result in results if result.goal)
    yield from (Text(f"    {line}") for line in dict.fromkeys([*refusals, *figures]) if line)
    if status in ("failed", "grader error"):
        yield from _explained(results)
        rule = ""
        for result in results:
            is_added = rule and result.title.startswith(f"{rule}: ")
            rule = rule if is_added else result.title.rstrip(".")
            yield _row(result, "    ", f"... {result.title[len(rule) + 2 :]}" if is_added else "")


def _parity_lines(results: list[CheckResult]) -> Iterator[Text]:
    ran = [result for result in results if result.status in ("passed", "failed")]
    passed = sum(result.status == "passed" for result in ran)
    if ran:
        yield Text(f"Parity on a real GPU (unscored): {passed} of {len(ran)} checks passed")
    elif results:
        has_no_gpu = any(not result.blocked_by for result in results)
        reason = "no GPU was found" if has_no_gpu else "nothing passes on the CPU yet"
        yield Text(f"- Parity on a real GPU (unscored): not run, {reason}", "dim")


def _row(result: CheckResult, indent: str = "", title: str = "") -> Text:
    label = f"{result.number} {title or result.title}{' [hidden]' if result.hidden else ''}"
    label += "".join(f" [edge: {edge.name}]" for edge in result.edges if edge.cost)
    return _scored(result.status, label, result.points, result.max_points, indent)


def _scored(status: Status, label: str, earned: float, possible: float, indent: str = "") -> Text:
    mark, colour = _MARKS[status]
    score = f"{points_text(earned)} / {points_text(possible)}"
    padding = " " * max(2, _WIDTH - len(indent) - len(label) - len(score))
    return Text.assemble(indent, (mark, colour), f" {label}{padding}{score}")
