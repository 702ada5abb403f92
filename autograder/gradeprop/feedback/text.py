"""A result as plain text, the same in every output."""

import functools
import textwrap
from collections.abc import Iterable, Iterator

from gradeprop.kinds.device import describe_device_fault
from gradeprop.kinds.registry import kind_of
from gradeprop.model import codec
from gradeprop.model.explanation import Condition, Place
from gradeprop.model.messages import Fault
from gradeprop.model.report import CheckResult, Failure, MissedEdge, Pattern, Report, Stop
from gradeprop.model.show import clipped, show

CONTACT_STAFF = "The grader itself failed here. This is not your fault: please contact the staff."

_STOPS = {
    "time": "Your code was stopped after {limit:.3g} seconds: it is too slow, or endless.",
    "deadline": "The {limit:g} seconds for the whole submission ran out.",
    "memory": "Your code was stopped for using more than {limit:g} MB of memory.",
    "processes": "Your code was stopped for starting more than {limit:g} processes.",
    "disk": "Your code was stopped for writing too much to disk.",
    "crash": "Your code ended the Python process ({ending}).",
    "garbled": "Your code wrote to the grader's own channel.",
}
_SIGNS = {
    "modified": "  It changes an input.",
    "non_finite": "  It is the first to make a NaN or an infinity.",
    "cuts_graph": "  It cuts a value off from the graph.",
    "loses_dtype": "  It makes a value of another dtype.",
    "endless": "  This loop was still running.",
}
_PATTERNS = {
    "transposed": "Every wrong result is the expected one transposed.",
    "factor": "Every wrong result is the expected one times {:.4g}.",
    "offset": "Every wrong result is the expected one plus {:.4g}.",
    "batch": "It is right for a batch of one (`{name}` with a single row), "
    "but wrong for {:g} of the {:g} larger ones.",
}


def points_text(points: float) -> str:
    return f"{round(points, 2):g}"


def feedback(result: CheckResult, *, reveal_hidden: bool) -> str:
    """Without `reveal_hidden`, a hidden check says nothing of its inputs or of the answers."""
    if result.status == "passed" and not result.edges:
        if result.is_excused:
            return "".join(advice(result))
        return describe_figure(result)
    if result.status == "not started":
        return f"Not started. {result.failure.refusal if result.failure else ''}".strip()
    if result.explanation:
        return _lines([explanation_text(result), f"Run again: pytest -k {result.id}"])
    said = list(advice(result))
    if result.hidden and not reveal_hidden:
        said += [] if said else ["This rule does not hold on a hidden input."]
    else:
        said.append(evidence(result))
    if result.failing_case is not None and not result.hidden:
        said.append(f"Run again: pytest -k {result.id}")
    return _lines(["Not run." * (result.status == "not run"), *said])


def describe_figure(result: CheckResult) -> str:
    figure, goal = result.figure, result.goal
    if figure is None or not goal:
        return (
            "" if figure is None else kind_of(dict.fromkeys(result.kinds)).describe_figure(figure)
        )
    beyond, worth = "more" if goal.is_rising else "less", result.max_points
    tiers = (
        f"{bar:g} or {beyond} earns {points_text(share * worth) if worth else f'{share:.0%}'}"
        for bar, share in goal.tiers
    )
    return f"{goal.name}: {figure:g}." + f" {'; '.join(tiers)}." * bool(goal.tiers)


def explanation_text(result: CheckResult) -> str:
    """It holds nothing hidden, and not the edit."""
    assert result.explanation
    found, failure = result.explanation, result.explanation.failure
    hints = " Or: ".join(result.hints if failure.stop else found.hints)
    return _lines(
        [
            hints and f"Likely mistake: {hints}",
            _describe_place(found.finding.place) if found.finding.place else "",
            _describe_condition(found.condition) if found.condition else "",
            *map(_describe_edge, result.edges),
            _describe_stop(failure.stop) if failure.stop else "",
            describe_failure(failure, result.kinds, "The input", clipped(found.finding.call, 2000)),
            _describe_variants(result),
            f"Step through it: gradeprop explain {result.number.partition('.')[0]}",
        ]
    )


def advice(result: CheckResult) -> Iterator[str]:
    """What is safe to say of a hidden check."""
    if result.words:
        yield from result.words[0]
        return
    failure, blocker = result.failure or Failure(), result.blocked_by
    yield from filter(None, [failure.refusal, describe_figure(result) if result.goal else ""])
    yield from map(_describe_edge, result.edges)
    if titles := " and ".join(f'"{title}"' for title in result.follows_from):
        if result.is_excused and (result.points or result.edges):
            yield f"This was judged on the inputs where your {titles} is right."
        else:
            yield f"This builds on {titles}, which has to work first."
    if blocker and blocker.is_base:
        yield f"This needs {blocker.number} to pass first."
    elif blocker:
        yield f"This counts once your answers do more than those in {blocker.number}."
    elif result.status == "grader error":
        yield CONTACT_STAFF
    elif result.status == "not run" and failure.fault:
        yield clipped(failure.fault.message, 400)
    elif failure.stop and not failure.importing:
        yield from (_describe_stop(failure.stop), *result.hints)
    elif result.hints:
        yield f"Likely mistake: {' Or: '.join(result.hints)}"


def evidence(result: CheckResult) -> str:
    """What can hold the inputs, or anything that the submission said."""
    if result.words:
        return result.words[1]
    if not result.failure or (result.status == "not run" and result.failure.fault):
        return ""
    return _lines([_described(result.failure, result.kinds), _describe_variants(result)])


def describe_failure(
    failure: Failure,
    kinds: Iterable[str] = (),
    heading: str = "Smallest failing input",
    call: str = "",
) -> str:
    if failure.importing:
        return describe_import_failure(failure)
    headline, details = "", list[str]()
    if failure.fault:
        headline = describe_fault(failure.fault, kinds)
    elif failure.mismatch:
        headline, *details = kind_of(dict.fromkeys(kinds)).describe(failure.mismatch)
    heading = "The input at that moment" if failure.stop else heading
    printed, stand_ins = clipped(failure.printed, 1000).strip(), " and ".join(failure.stand_ins)
    return _lines(
        [
            _describe_pattern(failure.pattern) if failure.pattern else "",
            headline,
            call or (describe_input(failure.inputs, heading) if failure.inputs else ""),
            *details,
            printed and f"Your code printed\n{_indented(printed)}",
            stand_ins and f"A library stood in for your {stand_ins} here.",
        ]
    )


# A class repeats its failures, and each is written to two outputs.
_described = functools.lru_cache(maxsize=2048)(describe_failure)


def describe_import_failure(failure: Failure) -> str:
    cause = describe_fault(failure.fault) if failure.fault else ""
    if stop := failure.stop:
        remedy = ' Put slow work under `if __name__ == "__main__":`.' * (stop.cause == "time")
        cause = _describe_stop(stop) + remedy
    return f"{failure.importing} could not be imported. {cause}"


def describe_fault(fault: Fault, kinds: Iterable[str] = ()) -> str:
    kind = kind_of(dict.fromkeys(kinds))
    sentence = (
        describe_device_fault(fault) if fault.kind == "device" else kind.describe_fault(fault)
    )
    return _lines([sentence, _indented(clipped(fault.trace, 1520))])


def describe_input(blob: bytes, heading: str) -> str:
    """None stands for an argument that is left out, unless there is nothing else to show."""
    given = codec.decode(blob)
    given = {name: value for name, value in given.items() if value is not None} or given
    inputs = [f"{name} = {show(value)}" for name, value in given.items()]
    one_line = "   ".join(inputs)
    return f"{heading}\n{_indented(one_line if len(one_line) <= 88 else _lines(inputs))}"


def describe_written(report: Report) -> str:
    listed = (f"{title} ({points_text(points)} points)" for title, points in report.written.items())
    return f"Marked by hand, and not in this score: {', '.join(listed)}." if report.written else ""


def debugging_tip(result: CheckResult) -> str:
    if result.failing_case is None:
        return ""
    return f'Load the input: import gradeprop; inputs = gradeprop.failing_input("{result.id}")'


def _describe_variants(result: CheckResult) -> str:
    names = " and ".join(f'"{name}"' for name in result.variants.values())
    return names and f"Your answers are nearest to the variant {names}, so all are held to it."


def _describe_place(place: Place) -> str:
    texts = (place.in_notebook or f"line {place.line} of {place.file}", place.code)
    where, code = (" ".join(clipped(text, 200).split("\n")) for text in texts)
    return _lines([f"Look at {where}:   {code}", _SIGNS.get(place.sign, "")])


def _describe_condition(found: Condition) -> str:
    always = "" if found.failing == found.meeting else ", though not always"
    such = f"{found.failing} of {found.meeting} such input{'s' * (found.meeting > 1)}"
    return f"It fails when {found.text}{always} ({such}, and none of the other {found.others})."


def _describe_edge(edge: MissedEdge) -> str:
    said = f"Right on ordinary inputs, but it misses an edge: {edge.name}."
    if edge.cost and not edge.charged_in:
        price = f"{points_text(edge.cost)} point{'s' * (edge.cost != 1)}"
        return f"{said} That costs {price} here, and is charged only once."
    if edge.cost:
        return f"{said} The rest of its price in {edge.charged_in} is taken here."
    return f"{said} That was charged in {edge.charged_in}." if edge.charged_in else said


def _describe_stop(stop: Stop) -> str:
    return _STOPS[stop.cause].format(limit=stop.limit, ending=stop.ending)


def _describe_pattern(pattern: Pattern) -> str:
    return _PATTERNS[pattern.kind].format(*pattern.numbers, name=pattern.input_name)


def _lines(parts: Iterable[str]) -> str:
    return "\n".join(filter(None, parts))


def _indented(text: str) -> str:
    return textwrap.indent(text, "  ")
