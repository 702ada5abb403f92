"""A check's feedback as plain text, the same in every output."""

from gradeprop.records.report import CheckResult


def points_text(points: float) -> str:
    return f"{round(points, 2):g}"


def feedback(result: CheckResult, *, reveal_hidden: bool) -> str:
    """Without `reveal_hidden`, a hidden check says only what the staff wrote."""
    if result.status == "passed":
        return (
            "" if result.speed_ratio is None else f"Time: {result.speed_ratio:g} calibration units."
        )
    if result.status == "not started":
        return "Not started."
    lines = ["Not run." if result.status == "not run" else "", *result.advice]
    if result.hidden and not reveal_hidden:
        lines.append("" if result.advice else "This rule does not hold on a hidden input.")
    else:
        lines.append(result.evidence)
    if result.failing_case is not None and not result.hidden:
        lines.append(f"Run again: pytest -k {result.id}")
    return "\n".join(filter(None, lines))


def debugging_tip(result: CheckResult) -> str:
    if result.failing_case is None:
        return ""
    return f'Load the input: import gradeprop; inputs = gradeprop.failing_input("{result.id}")'
