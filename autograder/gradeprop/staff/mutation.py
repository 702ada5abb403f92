"""Small automatic changes to a reference, and finding those that no check notices."""

import ast
import copy
import dataclasses
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from gradeprop.recorder.build import progress_bar
from gradeprop.recorder.reference import Reference
from gradeprop.staff.verify import Prover

_OPERATORS: dict[type, list[type]] = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div],
    ast.Div: [ast.Mult],
    ast.FloorDiv: [ast.Mult],
    ast.Mod: [ast.FloorDiv],
    ast.Pow: [ast.Mult],
    ast.MatMult: [ast.Mult],
    ast.BitAnd: [ast.BitOr],
    ast.BitOr: [ast.BitAnd],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Lt: [ast.LtE, ast.GtE],
    ast.LtE: [ast.Lt, ast.Gt],
    ast.Gt: [ast.GtE, ast.LtE],
    ast.GtE: [ast.Gt, ast.Lt],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
}
_PAIRS = [
    ("min", "max"),
    ("amin", "amax"),
    ("argmin", "argmax"),
    ("minimum", "maximum"),
    ("sum", "mean"),
    ("sin", "cos"),
    ("exp", "log"),
    ("any", "all"),
    ("tril", "triu"),
    ("zeros", "ones"),
    ("zeros_like", "ones_like"),
]
_OPPOSITES = dict(_PAIRS) | {second: first for first, second in _PAIRS}
_LABEL_WIDTH = 60


class Mutant(NamedTuple):
    """The label has no line number, so an `equivalent` entry survives edits elsewhere."""

    label: str
    line: int
    source: str


def mutants(reference: Reference) -> Iterator[Mutant]:
    tree = copy.deepcopy(reference.tree)
    seen: Counter[str] = Counter()
    for scope, parent, field, index, node in list(_places(tree, "")):
        if not reference.is_solution(node.lineno):
            continue
        for changed in _changes(node):
            # A bare 0 or True says little, so those are shown inside their expression.
            is_bare = isinstance(node, ast.Constant) and isinstance(parent, ast.expr | ast.keyword)
            before = _brief(parent if is_bare else node)
            _put(parent, field, index, changed)
            after, source = _brief(parent if is_bare else changed), ast.unparse(tree)
            _put(parent, field, index, node)
            label = f"{scope or 'module'}: `{before}` -> `{after}`"
            seen[label] += 1
            label += f" #{seen[label]}" if seen[label] > 1 else ""
            yield Mutant(label, node.lineno, source)


def _places(parent: ast.AST, scope: str) -> Iterator[tuple[str, ast.AST, str, int | None, Any]]:
    if isinstance(parent, ast.FunctionDef | ast.ClassDef):
        scope = f"{scope}.{parent.name}".lstrip(".")
    for field, value in ast.iter_fields(parent):
        if field in ("annotation", "returns") or isinstance(parent, ast.Raise):
            continue
        children = enumerate(value) if isinstance(value, list) else [(None, value)]
        for index, child in children:
            if isinstance(child, ast.expr | ast.stmt):
                yield scope, parent, field, index, child
            if isinstance(child, ast.AST):
                yield from _places(child, scope)


def _changes(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op):
            yield from (_with(node, op=other()) for other in _OPERATORS.get(type(op), []))
        case ast.Compare(ops=[op, *rest]):
            yield from (_with(node, ops=[other(), *rest]) for other in _OPERATORS[type(op)])
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield ast.Constant(value + 1)
        case ast.Call():
            yield from _call_changes(node)
        case ast.Expr(value=ast.Call()) | ast.Break() | ast.Continue() | ast.Delete():
            yield ast.Pass()
        case ast.Assign(targets=[ast.Subscript() | ast.Attribute()]):
            yield ast.Pass()
    if isinstance(node, ast.AugAssign):
        yield ast.copy_location(ast.Assign([node.target], node.value), node)


def _call_changes(call: ast.Call) -> Iterator[ast.AST]:
    function = call.func
    if isinstance(function, ast.Attribute) and function.attr in _OPPOSITES:
        yield _with(call, func=_with(function, attr=_OPPOSITES[function.attr]))
    elif isinstance(function, ast.Name) and function.id in ("min", "max", "any", "all"):
        yield _with(call, func=ast.Name(_OPPOSITES[function.id]))
    if isinstance(function, ast.Attribute) and not call.args and not call.keywords:
        yield function.value
    for dropped in call.keywords:
        yield _with(call, keywords=[keyword for keyword in call.keywords if keyword is not dropped])


def _with(node: Any, **fields: Any) -> Any:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _put(parent: ast.AST, field: str, index: int | None, node: ast.AST) -> None:
    if index is None:
        setattr(parent, field, node)
    else:
        getattr(parent, field)[index] = node


def _brief(node: ast.AST) -> str:
    text = ast.unparse(node)
    half = _LABEL_WIDTH // 2
    return text if len(text) <= _LABEL_WIDTH else f"{text[:half]}...{text[-half:]}"


REQUIRED_SHARE = 0.98


@dataclasses.dataclass
class MutationScore:
    caught: int = 0
    excused: int = 0
    survivors: list[Mutant] = dataclasses.field(default_factory=list)
    # Excuses that match no survivor: the mutant is gone, or a check catches it after all.
    stale: list[str] = dataclasses.field(default_factory=list)

    @property
    def share(self) -> float:
        return self.caught / (self.caught + len(self.survivors)) if self.survivors else 1.0

    @property
    def is_enough(self) -> bool:
        return self.share >= REQUIRED_SHARE and not self.stale


def mutation_score(prover: Prover, exercises: Collection[str] = ()) -> MutationScore:
    """With `exercises`, only in the definitions that their checks call."""
    built, score = prover.builder.build(), MutationScore()
    excuses = {excuse.mutant: excuse for excuse in built.equivalents}
    scored = [check for check in built.grader.checks if check.points]
    called = {name for check in scored if check.exercise in exercises for name in check.uses}

    def is_wanted(label: str) -> bool:
        return not exercises or re.split("[.:]", label)[0] in called

    chosen = [mutant for mutant in mutants(built.reference) if is_wanted(mutant.label)]
    with progress_bar(f"Mutating {built.grader.name}", len(chosen)) as bar:
        for mutant in chosen:
            with prover.judging(built, built.grader, mutant.source) as judge:
                failed = next((c for c in scored if judge.try_cases(c).status != "passed"), None)
            if failed:
                # To the front, since the next mutant is from the next line.
                scored.insert(0, scored.pop(scored.index(failed)))
                score.caught += 1
            elif excuses.pop(mutant.label, None):
                score.excused += 1
            else:
                score.survivors.append(mutant)
            bar.update()
    score.stale = [f"{e.where}: {e.mutant}" for e in excuses.values() if is_wanted(e.mutant)]
    return score
