"""Answering the judge's request to explain a check: the call, the line, and the steps."""

import ast
import types
from collections import Counter
from collections.abc import Collection, Iterator

from gradeprop.locating.calls import ShownCall, shown_call
from gradeprop.locating.comparing import Comparison
from gradeprop.locating.edits import Edit
from gradeprop.locating.evidence import add_coverage, add_crash, first_facts
from gradeprop.locating.functions import OwnFunction, functions_in, own_functions
from gradeprop.locating.observations import Observations
from gradeprop.locating.repairing import Repairs
from gradeprop.locating.tracing import Statement, Tracer
from gradeprop.locating.trials import Trials
from gradeprop.locating.weighing import Facts, most_likely
from gradeprop.model.explanation import MAX_STEPS, Finding, Place, Step
from gradeprop.model.loading import LoadedFolder
from gradeprop.model.show import clipped

_SIGNS = ("modified", "non_finite", "cuts_graph", "loses_dtype", "endless")
_TURNS_SHOWN = 3
_CASES_TO_COMPARE = 3
_CASES_TO_CHOOSE_FROM = 5
# In lines. Of such runs, the shorter is no better.
_SHORT_RUN = 300
_REPLACEMENTS = 60


def find(trials: Trials, module: types.ModuleType, folder: LoadedFolder) -> Finding | None:
    """None if no case fails here."""
    if not trials.failing:
        return None
    request, failing = trials.request, trials.failing
    with_landmarks = [case for case in failing if case in request.landmarks]
    # The more that right solutions compute, the less is a landmark by chance.
    with_landmarks.sort(key=lambda case: -len(request.landmarks[case]))
    with_landmarks = with_landmarks[:_CASES_TO_CHOOSE_FROM]
    with_landmarks.sort(key=lambda case: trials.coverage(case).count // _SHORT_RUN)
    count = _CASES_TO_COMPARE if request.budget >= _REPLACEMENTS else 1
    facts, edits = gather(trials, folder, with_landmarks[:count] or failing[:1])
    statement = most_likely(facts, request.least_chance)
    place = _place_of(statement, facts, edits.get(statement), folder) if statement else None
    line = (statement.owner.path, statement.line) if statement else None
    shown = next(
        (n for n in failing[:_CASES_TO_COMPARE] if not line or _runs(trials, n, line)), failing[0]
    )
    call, steps = ShownCall("", (), ""), list[Step]()
    if shown != request.endless_case:
        trials.answers[shown] = trials.answer(shown, with_trace=True)
        call = shown_call(trials, module, shown)
    if request.with_steps:
        tracer = Tracer(suspects(trials, folder, shown))
        with tracer.tracing():
            steps = list(_steps(Observations(trials, tracer, shown, describes=True), statement))
    text, printed = call.text * (len(call.text) <= 2000), clipped(call.printed, 1000)
    return Finding(shown, text, list(call.within), printed, place, steps[:MAX_STEPS])


def _runs(trials: Trials, case: int, line: tuple[str, int]) -> bool:
    return line in trials.coverage(case).lines


def gather(
    trials: Trials, folder: LoadedFolder, cases: list[int]
) -> tuple[Facts, dict[Statement, Edit]]:
    """The facts about the statements that the first case runs, and any edits that help."""
    request, case = trials.request, cases[0]
    tracer = Tracer(suspects(trials, folder, case))
    with tracer.tracing():
        seen = Observations(trials, tracer, case, describes=False)
        facts = first_facts(trials, tracer, seen)
        comparisons = [
            Comparison(
                trials, n, seen if n == case else Observations(trials, tracer, n, describes=False)
            )
            for n in cases
            if n in request.landmarks and len(facts) > 1
        ]
        for comparison in comparisons:
            comparison.add_facts(facts, 1 / len(cases))
        if first := next(iter(comparisons), None):
            first.add_replacements(facts, tracer, min(request.budget, _REPLACEMENTS))
    if trials.assessments[case].fault and case != request.endless_case:
        add_crash(facts, trials, tracer, case)
    if not request.budget or len(facts) < 2:
        return facts, {}
    add_coverage(facts, trials)
    repairs = Repairs(trials, tracer, case, seen, first)
    repairs.add_facts(facts)
    return facts, repairs.edits


def suspects(trials: Trials, folder: LoadedFolder, case: int) -> list[OwnFunction]:
    """What the case runs, but for code that was given, or that other checks have shown right."""
    request, calls = trials.request, trials.coverage(case).calls
    named = list(functions_in(folder.modules().values()))
    functions = {function.__code__: function for _, function in named}
    stubs = {function.__code__ for name, function in named if name in request.stub_names}
    proven = {function.__code__ for name, function in named if name in request.proven}
    tried = {function.__code__ for name, function in named if name in request.proven_as_helpers}
    proven |= tried - {code for code, caller in calls if caller is None}
    chosen: dict[types.CodeType, None] = {}
    for code, caller in calls:
        # A helper is as good as the function that called it.
        if code not in proven and (code in stubs or caller is None or caller in chosen):
            chosen[code] = None
    given = set(request.given_lines)
    for codes in (chosen, [code for code, _ in calls]):
        own = own_functions(functions[code] for code in codes if code in functions)
        if own := [function for function in own if not _is_given(function, given)]:
            return own
    return []


def _is_given(function: OwnFunction, given: Collection[str]) -> bool:
    lines = range(function.tree.body[0].lineno, (function.tree.end_lineno or 0) + 1)
    return all(function.text_at(line) in given for line in lines)


def _place_of(
    statement: Statement, all_facts: Facts, edit: Edit | None, folder: LoadedFolder
) -> Place:
    facts = all_facts[statement]
    line = edit.line if edit else statement.line
    return Place(
        clipped(statement.owner.path.removeprefix(folder.prefix), 200),
        line,
        clipped(statement.owner.text_at(line), 200),
        next((sign for sign in _SIGNS if sign in facts), ""),
        clipped(edit.describe(), 600) if edit and "repair" in facts else "",
    )


def _steps(seen: Observations, at_fault: Statement | None) -> Iterator[Step]:
    """Of a loop, only the first turns."""
    turns, gap, faulty = Counter[Statement](), 0, at_fault and (at_fault.owner.path, at_fault.line)
    for step in seen.steps:
        statement = step.statement
        turns[statement] += 1
        if turns[statement] > _TURNS_SHOWN or isinstance(statement.node, ast.Import | ast.Pass):
            gap += turns[statement] > _TURNS_SHOWN
            continue
        code = statement.owner.text_at(statement.line) + " ..." * (
            statement.last_line > statement.line
        )
        made = [clipped(text, 400) for text in step.made[:8]]
        is_at_fault = (statement.owner.path, statement.line) == faulty and not statement.is_entry
        yield Step(statement.line, step.depth, clipped(code, 200), made, is_at_fault, gap)
        gap = 0
    # A statement that raises never makes anything.
    if (last := next(reversed(seen.reached), None)) and last not in turns:
        is_at_fault = (last.owner.path, last.line) == faulty
        depth = seen.steps[-1].depth if seen.steps else 0
        yield Step(
            last.line, depth, clipped(last.owner.text_at(last.line), 200), [], is_at_fault, gap
        )
