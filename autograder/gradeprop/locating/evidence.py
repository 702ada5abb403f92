"""What speaks for and against each statement, from its form, its signs and its coverage."""

import ast
import math
import re

from gradeprop.locating.observations import Observations
from gradeprop.locating.tracing import Statement, Tracer
from gradeprop.locating.trials import Trials
from gradeprop.locating.weighing import Facts, mark

_CASES_FOR_COVERAGE = 6
_FORMS = {
    ast.Return: "returns",
    ast.If: "tests",
    ast.While: "tests",
    ast.For: "loops",
    ast.Break: "jumps",
    ast.Continue: "jumps",
    ast.Expr: "only_calls",
}


def first_facts(trials: Trials, tracer: Tracer, seen: Observations) -> Facts:
    """Of each statement that ran."""
    statements = [statement for statement in seen.reached if not statement.is_entry]
    # An `elif` can be at fault by not being reached.
    passed_over = [s.node.orelse for s in seen.reached if isinstance(s.node, ast.If)]
    statements += [
        s
        for s in tracer.statements
        if [s.node] in passed_over and s not in seen.reached and isinstance(s.node, ast.If)
    ]
    facts = {statement: _of_form(statement, trials) for statement in statements}
    mark(facts, "is_thrown_away", [s for s in facts if _is_thrown_away(s, seen)])
    mark(facts, "repeats", {step.statement for step in seen.steps if step.turn > 0})
    mark(
        facts, "overwrites", [s for s in facts if s.can_rebind and not s.reads.isdisjoint(s.names)]
    )
    for sign, showing in seen.signs.items():
        mark(facts, f"{sign}_later", set(showing[1:]) - set(showing[:1]))
        mark(facts, sign, showing[:1])
    return facts


def _is_thrown_away(statement: Statement, seen: Observations) -> bool:
    """Such as `x.masked_fill(...)` alone on its line, or a name that nothing reads again."""
    if isinstance(node := statement.node, ast.Expr):
        is_in_place = getattr(getattr(node.value, "func", None), "attr", "").endswith("_")
        return bool((kind := seen.parts.get(node.value)) and kind.shape and not is_in_place)
    made = [step for step in seen.steps if step.statement is statement]
    is_read = any(source in made for step in seen.steps for source in step.sources)
    return bool(made) and statement.can_rebind and not is_read


def _of_form(statement: Statement, trials: Trials) -> dict[str, float]:
    nodes, rules = statement.nodes, trials.request.numbers.get(statement.owner.tree.name, [])
    operations = sum(
        isinstance(n, ast.BinOp | ast.Call | ast.Compare | ast.Subscript) for n in nodes
    )
    constants = (node.value for node in nodes if isinstance(node, ast.Constant))
    numbers = (value for value in constants if type(value) in (int, float))
    parts = [
        node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    ]
    return {
        "size": math.log(1 + operations),
        _FORMS.get(type(statement.node), "assigns"): 1,
        "has_lambda": bool(statement.lambda_bodies),
        "does_nothing": not operations,
        "reads_nothing": not parts,
        "reads_a_shape": any(getattr(node, "attr", "") in ("shape", "size") for node in nodes),
        "has_own_constant": any(
            n not in rules and n not in (0, 0.5, 1, 2, 3, 256) for n in numbers
        ),
    }


def add_crash(facts: Facts, trials: Trials, tracer: Tracer, case: int) -> None:
    """At the innermost statement that is looked into."""
    fault = trials.answer(case, with_trace=True).fault
    for file, line in reversed(
        re.findall(r"(?m)^(.+), line (\d+), in ", fault.trace if fault else "")
    ):
        for statement in tracer.statements:
            is_there = statement.line <= int(line) <= statement.last_line
            if is_there and statement.owner.path.endswith(file) and not statement.is_entry:
                facts.setdefault(statement, _of_form(statement, trials))["crash"] = 1
                return


def add_coverage(facts: Facts, trials: Trials) -> None:
    """A statement is suspect if few passing cases run it, and hardly if a failing one does not."""
    groups = {"skipped_when_failing": trials.failing, "skipped_when_passing": trials.passing}
    for fact, cases in groups.items():
        runs = [trials.coverage(n).lines for n in trials.light(cases, _CASES_FOR_COVERAGE)]
        for statement, own in facts.items():
            lines = {
                (statement.owner.path, n) for n in range(statement.line, statement.last_line + 1)
            }
            own[fact] = sum(map(lines.isdisjoint, runs)) / max(len(runs), 1)
    for own in facts.values():
        is_exact = own["skipped_when_passing"] == 1 and not own["skipped_when_failing"]
        own["runs_just_when_failing"] = is_exact
