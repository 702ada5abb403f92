"""A result as plain text, the same in every output."""

import textwrap
from typing import Any

import numpy as np

from gradeprop.judge.assess import Assessment
from gradeprop.model import codec
from gradeprop.model.compare import Bounds, Gap, errors
from gradeprop.model.config import Limits
from gradeprop.model.messages import Answer, Fault, FaultKind
from gradeprop.model.recording import Case, RecordedCheck
from gradeprop.model.report import CheckResult
from gradeprop.model.show import clipped, kind_of, show
from gradeprop.model.trees import at, is_floating, path_name, upstream_values
from gradeprop.sandbox.connection import WorkerLostError
from gradeprop.sandbox.watchdog import MAX_PROCESSES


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


_ROUND_TRIP = "The value goes through NumPy, where autograd cannot follow it. Stay in torch."
_DETACHED = (
    "No gradient reaches `{}`: the result is cut off from it, as by .detach(), .data, .item() or "
    "torch.tensor(...)."
)
_UPSTREAM = (
    "These are gradients of (result * upstream).sum(), for a random upstream that starts "
    "{}, {}, {}.".format(*upstream_values(3))
)
_NAN_GRADIENT = (
    "An overflow, a log of 0 or a 0 / 0 does that, even in a branch that torch.where discards."
)
_OWN_DEVICE = (
    "Your code ignores its input's device, and picks one by what the machine has:\n{}\n"
    "A caller's tensors can be on the CPU or on a GPU, whatever the machine has. Use `x.device`."
)
_FAULT_SENTENCES: dict[FaultKind, str] = {
    "modified": "Your code changed its input `{}`, which belongs to the caller.",
    "banned": "Your code called {}, which is banned in this exercise.",
    "device": "This would fail on a GPU. {}",
    "narrowed": "Your code rounds `{}` to float32 on the way, so float64 input loses its digits.",
    "in_place": "An in-place step overwrote a value that the backward pass needs.\n{}",
    "numpy": _ROUND_TRIP + "\n{}",
    "memory": "Your code ran out of memory.\n{}",
}


def describe_fault(fault: Fault) -> str:
    sentence = _FAULT_SENTENCES.get(fault.kind, "{}").format(clipped(fault.message, 420))
    if fault.kind == "device" and fault.own_device:
        sentence = _OWN_DEVICE.format(_indented(clipped(fault.own_device, 300)))
    return "\n".join(filter(None, [sentence, _indented(clipped(fault.trace, 1520))]))


def describe_loss(lost: WorkerLostError, seconds: float, limits: Limits) -> str:
    return {
        "time": f"Your code was stopped after {seconds:.3g} seconds: it is too slow, or endless.",
        "deadline": f"The {limits.total_seconds:g} seconds for the whole submission ran out.",
        "memory": f"Your code was stopped for using more than {limits.memory_mb} MB of memory.",
        "processes": f"Your code was stopped for starting more than {MAX_PROCESSES} processes.",
        "disk": "Your code was stopped for writing too much to disk.",
        "crash": f"Your code ended the Python process ({lost.detail}).",
        "garbled": "Your code wrote to the grader's own channel.",
    }[lost.cause]


def describe_input(case: Case) -> str:
    inputs = [f"{name} = {show(value)}" for name, value in codec.decode(case.inputs).items()]
    one_line = "   ".join(inputs)
    body = one_line if len(one_line) <= 88 else "\n".join(inputs)
    return f"Smallest failing input\n{_indented(body)}"


def describe_case(check: RecordedCheck, case: Case, answer: Answer, found: Assessment) -> str:
    if found.fault:
        return f"{describe_fault(found.fault)}\n{describe_input(case)}"
    gap = found.gap
    if found.breaks_law:
        lines = ["Your result breaks this rule.", describe_input(case)]
        if gap.expected is None:
            return "\n".join([*lines, f"yours    {show(codec.decode_untrusted(answer.value))}"])
        return "\n".join(
            [*lines, f"this         {show(gap.actual)}\nshould equal {show(gap.expected)}"]
        )
    is_gradient = check.probe == "gradient" or check.by_differences
    expected, actual = gap.expected, gap.actual
    if gap.path and not isinstance(expected, np.ndarray | list | dict) and not is_gradient:
        # A lone number or token says little without its neighbours.
        expected = at(codec.decode(case.expected), gap.path[:-1])
        actual = at(codec.decode_untrusted(answer.value), gap.path[:-1])
    lines = [
        _headline(gap, answer, is_gradient),
        describe_input(case),
        f"expected {show(expected)}",
        f"yours    {show(actual)}",
        _UPSTREAM if check.probe == "gradient" else "",
    ]
    return "\n".join(filter(None, lines))


def describe_printed(printed: str) -> str:
    return (
        f"Your code printed\n{_indented(clipped(printed, 1000).strip())}" if printed.strip() else ""
    )


def _headline(gap: Gap, answer: Answer, is_gradient: bool) -> str:
    name = clipped(path_name(gap.path), 100)
    subject = f"The gradient for `{name}`" if is_gradient and name else "The result"
    if name and not is_gradient:
        subject = f"The result at {name}" if name[0] == "[" else f"The result's `{name}`"
    expected, actual = gap.expected, gap.actual
    if gap.aspect == "type":
        return f"{subject} should be {kind_of(expected)}, but it is {kind_of(actual)}."
    if gap.aspect == "dtype":
        wanted, given = codec.dtype_name(expected.dtype), codec.dtype_name(actual.dtype)
        return f"{subject} should have dtype {wanted}, but it has {given}."
    if gap.aspect == "shape":
        return f"{subject} should have shape {expected.shape}, but it has {actual.shape}."
    if gap.aspect == "length":
        return f"{subject} should have length {len(expected)}, but it has {len(actual)}."
    if gap.aspect == "keys":
        missing = [key for key in expected if key not in actual]
        extra = [key for key in actual if key not in expected]
        return (
            f"{subject} lacks the keys {show(missing)}."
            if missing
            else f"{subject} has the extra keys {show(extra)}."
        )
    if answer.detachment and not np.any(actual):
        return _ROUND_TRIP if answer.detachment == "numpy" else _DETACHED.format(name)
    return _value_headline(subject, expected, actual, is_gradient, gap.bound)


def _value_headline(
    subject: str, expected: Any, actual: Any, is_gradient: bool, bound: Bounds
) -> str:
    if isinstance(expected, np.ndarray):
        index = np.unravel_index((errors(expected, actual) / bound).argmax(), expected.shape)
        subject += f" at index {[int(i) for i in index]}" if index else ""
        bound = np.broadcast_to(bound, expected.shape)[index]
        expected, actual = expected[index].item(), actual[index].item()
    if not is_floating(expected):
        return (
            f"{subject} differs."
            if isinstance(expected, str | bytes)
            else f"{subject} should be {show(expected)}, not {show(actual)}."
        )
    if np.isfinite(expected) and not np.isfinite(actual):
        sentence = f"{subject} is {'NaN' if np.isnan(actual) else 'infinite'}."
        return f"{sentence} {_NAN_GRADIENT}" if is_gradient else sentence
    return f"{subject} should be {show(expected)} (within {bound:.1g}), not {show(actual)}."


def _indented(text: str) -> str:
    return textwrap.indent(text, "  ")
