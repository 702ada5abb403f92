"""Small automatic changes to a reference."""

import ast
import copy
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from gradeprop.recorder.reference import Reference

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
    """The label has no line number, so what is stored under it survives edits elsewhere."""

    label: str
    line: int
    # The dotted name of the definition that it is in.
    scope: str
    # The reference's tree, and what to put where in it.
    tree: ast.Module
    place: tuple[ast.AST, str, int | None]
    node: ast.AST
    changed: ast.AST

    @property
    def source(self) -> str:
        return self.text_of(self.tree)

    def text_of(self, part: ast.AST) -> str:
        """A part of `tree`, with the change made."""
        _put(*self.place, self.changed)
        try:
            return ast.unparse(part)
        finally:
            _put(*self.place, self.node)


def mutants(reference: Reference) -> Iterator[Mutant]:
    tree, seen = reference.tree, Counter[str]()
    for scope, parent, field, index, node in list(_places(tree, "")):
        if not reference.is_solution(node.lineno):
            continue
        for changed in _changes(node):
            mutant = Mutant("", node.lineno, scope, tree, (parent, field, index), node, changed)
            # A bare 0 or True says little, so those are shown inside their expression.
            is_bare = isinstance(node, ast.Constant) and isinstance(parent, ast.expr | ast.keyword)
            before = ast.unparse(parent if is_bare else node)
            after = mutant.text_of(parent if is_bare else changed)
            label = f"{scope or 'module'}: `{_brief(before)}` -> `{_brief(after)}`"
            seen[label] += 1
            yield mutant._replace(label=label + f" #{seen[label]}" * (seen[label] > 1))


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


def _brief(text: str) -> str:
    half = _LABEL_WIDTH // 2
    return text if len(text) <= _LABEL_WIDTH else f"{text[:half]}...{text[-half:]}"
