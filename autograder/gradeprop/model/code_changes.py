"""The smallest changes to a syntax tree: a reference's mutants, and the first repairs to try."""

import ast
from collections.abc import Iterator
from typing import Any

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


def changes(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op):
            yield from (with_fields(node, op=other()) for other in _OPERATORS.get(type(op), []))
        case ast.Compare(ops=[op, *rest]):
            yield from (with_fields(node, ops=[other(), *rest]) for other in _OPERATORS[type(op)])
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
        yield with_fields(call, func=with_fields(function, attr=_OPPOSITES[function.attr]))
    elif isinstance(function, ast.Name) and function.id in ("min", "max", "any", "all"):
        yield with_fields(call, func=with_fields(function, id=_OPPOSITES[function.id]))
    if isinstance(function, ast.Attribute) and not call.args and not call.keywords:
        yield function.value
    for dropped in call.keywords:
        yield with_fields(
            call, keywords=[keyword for keyword in call.keywords if keyword is not dropped]
        )


def with_fields(node: Any, **fields: Any) -> Any:
    """A shallow copy."""
    changed = ast.AST.__new__(type(node))
    vars(changed).update(vars(node), **fields)
    return changed


def put(parent: ast.AST, field: str, index: int | None, node: object) -> None:
    if index is None:
        setattr(parent, field, node)
    else:
        getattr(parent, field)[index] = node
