"""Small edits that might repair a statement. They know common slips, and no solution."""

import ast
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradeprop.locating.tracing import Statement, blocks_in, filled
from gradeprop.model import codec
from gradeprop.model.code_changes import changes, with_fields

_SIBLINGS = [
    {"sum", "mean"},
    {"max", "sum"},
    {"amax", "sum"},
    {"numel", "sum"},
    {"cumsum", "sum"},
    {"var", "std"},
    {"exp", "tanh", "sigmoid", "relu"},
    {"gelu", "relu"},
    {"log", "log2", "log1p"},
    {"softmax", "log_softmax"},
    {"floor", "ceil", "round"},
    {"int", "round"},
    {"sqrt", "rsqrt", "square"},
    {"gt", "ge", "lt", "le", "ne", "eq"},
    {"view", "reshape"},
    {"cat", "stack"},
    {"squeeze", "unsqueeze"},
    {"repeat", "repeat_interleave"},
    {"index_add", "index_copy"},
    {"index_add_", "index_copy_"},
    {"scatter", "scatter_add"},
    {"scatter_", "scatter_add_"},
    {"zeros_like", "empty_like"},
    {"T", "mT"},
    {"U", "Vh"},
    {"data", "grad"},
    {"append", "extend"},
    {"pop", "popleft"},
    {"find", "rfind"},
    {"findall", "finditer"},
    {"keys", "values"},
    {"sorted", "list"},
    {"set", "list"},
]
_WORDS = {"ignore": "replace", "sum": "mean", "mean": "sum", "latin-1": "utf-8", "ascii": "utf-8"}
_KEYWORDS = {
    "sum mean max min amax amin var std norm logsumexp argmax": (
        "keepdim=True, keepdims=True, dim=-1, dim=0, axis=0"
    ),
    "var std": "correction=0",
    "sorted sort argsort": "reverse=True, descending=True, stable=True",
    "decode": "errors='replace'",
    "tril triu": "diagonal=1, diagonal=-1",
    "searchsorted": "right=True",
    "gelu": "approximate='tanh'",
    "enumerate": "start=1, start=256",
}
_MORE_OPERATORS: dict[type, tuple[type, ...]] = {
    ast.Div: (ast.FloorDiv,),
    ast.FloorDiv: (ast.Div, ast.Mod),
    ast.Mult: (ast.MatMult, ast.Add, ast.Pow),
    ast.Add: (ast.Mult,),
}
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)

# By the kind of X: what is put around any part, and what only around a statement's whole value.
_AROUND_A_PART = {
    "int": "X ** 0.5; 2 * X; -X; max(X, 0); max(X, 1)",
    "float": "X ** 0.5; -X; 1 - X; 2 * X; X / 2; X ** 2",
    "floats": "X ** 0.5; -X; 1 - X; X ** 2; X / 2; 2 * X; 3 * X; X.swapaxes(-1, -2)",
    "ints": "X + 1; X - 1; X // 2; X.clamp(min=1); X[..., None]",
    "bools": "~X; X[..., None]; X.unsqueeze(-3)",
    "list": "X[::-1]; X[1:]; X[:-1]; list(X)",
    "str": "X.encode(); X.split()",
}
_AROUND_A_VALUE = {
    "floats": "2 * X; X / 2; X.log(); X.exp(); X.tanh(); X.abs(); X.clamp(min=0); X.clone(); "
    "X.copy(); X.bool(); X.clamp(min=1); X.nan_to_num(0); "
    "X[..., None]; X.unsqueeze(-3); X.swapaxes(-2, -3); X / X.sum(-1, keepdim=True); "
    "X - X.amax(-1, keepdim=True); X - X.mean(0); X / X.norm(dim=-1, keepdim=True); X.sum(0); "
    "X / len(X); X.flip(-1)",
    "ints": "X.clone(); X.unsqueeze(-2); X.astype(float)",
    "list": "sorted(X); sorted(X, key=len, reverse=True)",
    "float": "float(X); abs(X); min(X, 1); max(X, 0)",
}
# By the kind of Y, another variable.
_WITH_A_VARIABLE = {
    "floats": "X + Y; X * Y; X - Y; X / Y; X / len(Y); X / Y.shape[-1] ** 0.5",
    "float": "X * Y; X / Y; X + Y; X - Y",
    "int": "X + Y; X - Y; X / Y; X * Y; X / Y ** 0.5",
    "bools": "X * Y; X * Y[..., None]",
    "callable": "Y(X)",
}
_SORTS = ("exchanges", "removes", "adds")
_NUMERIC = ("floats", "float", "int", "ints")


class Kind(NamedTuple):
    name: str
    shape: tuple[int, ...] = ()


def kind_of_value(value: Any) -> Kind:
    if isinstance(value, np.ndarray) or codec.is_tensor(value):
        dtype = str(value.dtype)
        name = "bools" if "bool" in dtype else "ints" if "int" in dtype else "floats"
        return Kind(name, tuple(value.shape))
    if isinstance(value, float | np.floating):
        return Kind("float")
    return Kind("callable" if callable(value) else type(value).__name__)


class Edit(NamedTuple):
    line: int
    # What to put where, and what is there now.
    place: tuple[ast.AST, str, int | None]
    changed: Any
    original: Any
    # "exchanges", "removes", "adds", "combines" or "moves". The first is the most like a real slip.
    sort: str

    def describe(self) -> str:
        return " -> ".join(f"`{ast.unparse(code)}`" for code in (self.original, self.changed))


class Editor:
    """For one function. `parts` and `variables` have the kinds of what a failing case made.

    `numbers` are the constants that its stub mentions.
    """

    def __init__(
        self,
        tree: ast.FunctionDef,
        parts: Mapping[ast.AST, Kind],
        variables: Mapping[str, Kind],
        numbers: Sequence[float],
    ) -> None:
        self._parts, self._variables, self._numbers = parts, variables, numbers
        names = {argument.arg for argument in tree.args.args}
        self._parameters = [
            name
            for name, kind in variables.items()
            if (name in names or name.startswith("self."))
            and kind.name not in ("callable", "floats")
        ]
        self._places: dict[ast.AST, tuple[Any, str, Any]] = {}
        for parent in ast.walk(tree):
            for field, value in ast.iter_fields(parent):
                children = enumerate(value) if isinstance(value, list) else [(None, value)]
                self._places |= {
                    c: (parent, field, n) for n, c in children if isinstance(c, ast.AST)
                }

    def plain_edits(self, statement: Statement) -> Iterator[Edit]:
        """Another operator, constant, variable or method, or one part less."""
        edits = [
            edit
            for node in self._nodes_of(statement)
            for edit in self._edits(node, itertools.chain(changes(node), self._exchanged(node)))
        ]
        if isinstance(statement.node, ast.Assign | ast.AugAssign | ast.If):
            edits += self._edits(statement.node, iter([ast.Pass()]))
        yield from sorted(edits, key=lambda edit: _SORTS.index(edit.sort))

    def wide_edits(self, statement: Statement) -> Iterator[Edit]:
        """One part more, or the statement in another place."""
        nodes = self._nodes_of(statement)
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            yield from self._edits(call, self._with_an_argument(call))
        yield from self._moves(statement.node)
        values = [node for node in nodes if self._places[node][1] in ("value", "body", "test")]
        values = [n for n in values if isinstance(self._places[n][0], ast.stmt | ast.Lambda)]
        for node in values:
            yield from self._edits(node, self._around(node, _AROUND_A_VALUE))
        for node in nodes:
            yield from self._edits(node, self._around(node, _AROUND_A_PART))
        arguments = [node for node in nodes if self._places[node][1] == "args"]
        for node in (*values, *arguments):
            edits = self._edits(node, self._with_a_variable(node))
            yield from (edit._replace(sort="combines") for edit in edits)

    def _nodes_of(self, statement: Statement) -> list[Any]:
        nodes = (statement.node, *statement.nodes)
        return [node for node in nodes if isinstance(node, ast.expr | ast.stmt)]

    def _edits(self, node: Any, others: Iterator[Any]) -> Iterator[Edit]:
        for other in others:
            if not hasattr(other, "lineno"):
                ast.copy_location(other, node)
            yield Edit(node.lineno, self._places[node], other, node, _sort_of(node, other))

    def _exchanged(self, node: Any) -> Iterator[Any]:
        kind, parent = self._parts.get(node), self._places[node][0]
        if kind and kind.name == "int" and not isinstance(node, ast.UnaryOp):
            yield from (filled(template, node, X=node) for template in ("X + 1", "X - 1"))
        is_number = isinstance(getattr(getattr(node, "operand", node), "value", None), int | float)
        if is_number and self._places[node][1] in ("args", "value", "elts", "right", "comparators"):
            numbers = (name for name, k in self._variables.items() if k.name in ("int", "float"))
            yield from (
                filled(name, node) for name in numbers if not isinstance(parent, ast.UnaryOp)
            )
        if kind and kind.name == "bools" and self._places[node][1] in ("args", "value"):
            yield filled("~X", node, X=node)
        if is_number and isinstance(parent, ast.Assign):
            yield filled("-1e30", node)
        match node:
            case ast.Name(ctx=ast.Store(), id=name) if not isinstance(parent, ast.comprehension):
                own = self._variables.get(name)
                alike = (n for n, k in self._variables.items() if k == own and n != name)
                yield from (ast.Name(n, ast.Store()) for n in alike if n.isidentifier())
            case ast.SetComp():
                yield ast.ListComp(node.elt, node.generators)
            case ast.Constant(value=value) if not isinstance(parent, ast.JoinedStr):
                yield from map(ast.Constant, self._other_constants(value))
            case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()):
                yield from self._other_names(node)
            case ast.BinOp(left=left, op=op, right=right):
                yield from (left, right)
                if not isinstance(op, ast.Add | ast.Mult) or (kind and kind.name == "list"):
                    yield with_fields(node, left=right, right=left)
                yield from (with_fields(node, op=o()) for o in _MORE_OPERATORS.get(type(op), ()))
                if isinstance(left, ast.BinOp):  # Brackets in the wrong place.
                    yield with_fields(left, right=with_fields(node, left=left.right))
                    if isinstance(left.right, ast.BinOp):
                        inner = with_fields(
                            left.right, right=with_fields(node, left=left.right.right)
                        )
                        yield with_fields(left, right=inner)
                if isinstance(left, ast.Call) and len(left.args) == 1:
                    yield with_fields(left, args=[with_fields(node, left=left.args[0])])
                if isinstance(right, ast.BinOp):
                    yield with_fields(right, left=with_fields(node, right=right.left))
            case ast.BoolOp(values=values):
                yield from values
            case ast.IfExp(body=body, orelse=orelse):
                yield from (body, orelse, with_fields(node, body=orelse, orelse=body))
            case ast.Compare(ops=[op]) if isinstance(op, _ORDERINGS):
                others = (o for o in _ORDERINGS if not isinstance(op, o))
                yield from (with_fields(node, ops=[other()]) for other in others)
            case ast.Call():
                yield from self._other_calls(node)
            case ast.Subscript(ctx=ast.Load()):
                yield node.value
            case ast.Slice():
                yield from _other_slices(node)
            case ast.Tuple(elts=[_, _, *_]) | ast.List(elts=[_, _, *_]):
                yield from (with_fields(node, elts=swapped) for swapped in _swaps(node.elts))
            case ast.stmt():
                yield from _other_statements(node)
        if self._places[node][1] in ("test", "ifs"):
            texts = [
                "True",
                "False",
                *["X is not None", "not X"] * (not isinstance(node, ast.Compare)),
            ]
            yield from (filled(text, node, X=node) for text in texts)

    def _other_constants(self, value: Any) -> Sequence[Any]:
        if type(value) is int:
            others = [value - 1, -value, 0, *(self._numbers if abs(value) > 16 else ())]
        elif type(value) is float:
            others = [0.0, 1.0, -value, value * 10, value / 10, *self._numbers]
        elif isinstance(value, str):
            return [_WORDS[value]] if value in _WORDS else _other_subscripts(value)
        else:
            return []
        return [other for other in dict.fromkeys(others) if other != value]

    def _other_names(self, node: ast.Name | ast.Attribute) -> Iterator[Any]:
        text, word = ast.unparse(node), getattr(node, "attr", None) or getattr(node, "id", "")
        for other in (w for group in _SIBLINGS if word in group for w in sorted(group - {word})):
            yield with_fields(node, **{"attr" if isinstance(node, ast.Attribute) else "id": other})
        if word in ("data", "T", "mT", "real") and isinstance(node, ast.Attribute):
            yield node.value
        if kind := self._parts.get(node) or self._variables.get(text):
            for name, other_kind in self._variables.items():
                is_alike = other_kind.name == kind.name and len(other_kind.shape) == len(kind.shape)
                if is_alike and name != text:
                    yield filled(name, node)

    def _other_calls(self, call: ast.Call) -> Iterator[Any]:
        function, arguments = call.func, call.args
        word = getattr(function, "attr", None) or getattr(function, "id", "")
        if isinstance(function, ast.Attribute) and (arguments or call.keywords):
            yield from [function.value] * (
                self._parts.get(function.value, Kind("")).name != "module"
            )
        yield from (a for a in arguments[:1] if not isinstance(a, ast.Starred))
        if arguments:
            yield with_fields(call, args=arguments[:-1])
        yield from (with_fields(call, args=swapped) for swapped in _swaps(arguments))
        if isinstance(function, ast.Attribute) and word.endswith("_") and word[0] != "_":
            yield with_fields(call, func=with_fields(function, attr=word[:-1]))
        if len(arguments) == 1 and isinstance(inner := arguments[0], ast.BinOp):
            yield with_fields(inner, left=with_fields(call, args=[inner.left]))
            yield with_fields(inner, right=with_fields(call, args=[inner.right]))
        if len(arguments) == 1 and isinstance(inner := arguments[0], ast.Call) and inner.args:
            outer = with_fields(call, args=inner.args[:1])
            yield with_fields(inner, args=[outer, *inner.args[1:]])
        if word == "len" and arguments and self._parts.get(arguments[0], Kind("")).shape:
            yield from (filled(text, call, X=arguments[0]) for text in ("X.numel()", "X.shape[-1]"))
        if word == "range" and len(arguments) == 1:
            yield with_fields(call, args=[filled("1", call), *arguments])
        given = {keyword.arg for keyword in call.keywords}
        for text in (text for words, text in _KEYWORDS.items() if word in words.split()):
            for keyword in (k for k in filled(f"f({text})", call).keywords if k.arg not in given):
                yield with_fields(call, keywords=[*call.keywords, keyword])

    def _around(self, node: Any, templates: Mapping[str, str]) -> Iterator[Any]:
        kind = self._parts.get(node)
        for template in filter(None, templates.get(kind.name if kind else "", "").split("; ")):
            yield filled(template, node, X=node)

    def _with_an_argument(self, call: ast.Call) -> Iterator[ast.Call]:
        if not (call.args or call.keywords) and isinstance(call.func, ast.Attribute):
            for axis in sorted(self._variables.keys() & {"dim", "axis"}):
                keep = "keepdim" if axis == "dim" else "keepdims"
                yield with_fields(
                    call, keywords=filled(f"f({axis}={axis}, {keep}=True)", call).keywords
                )
        for name in self._parameters:
            yield with_fields(call, args=[*call.args, filled(name, call)])
            if name not in {keyword.arg for keyword in call.keywords}:
                [keyword] = filled(f"f({name.removeprefix('self.')}={name})", call).keywords
                yield with_fields(call, keywords=[*call.keywords, keyword])

    def _with_a_variable(self, node: Any) -> Iterator[Any]:
        kind = self._parts.get(node)
        for name, other in self._variables.items():
            variable = filled(name, node)
            if kind and kind.name in _NUMERIC and other.name in _WITH_A_VARIABLE:
                for template in _WITH_A_VARIABLE[other.name].split("; "):
                    yield filled(template, node, X=node, Y=variable)

    def _moves(self, node: Any) -> Iterator[Edit]:
        """Past its neighbours, or out of its block."""
        parent, field, index = self._places[node]
        block = getattr(parent, field)
        rest = [other for other in block if other is not node]
        for position in {max(0, index - 2), max(0, index - 1), index + 1, index + 2} - {index}:
            if position <= len(rest):
                moved = [*rest[:position], node, *rest[position:]]
                yield Edit(node.lineno, (parent, field, None), moved, block, "moves")
        if field == "orelse" and isinstance(node, ast.If) and not rest:  # An `elif` for an `if`.
            outer, outer_field, at = self._places[parent]
            around = getattr(outer, outer_field)
            moved = [*around[:at], with_fields(parent, orelse=[]), node, *around[at + 1 :]]
            yield Edit(node.lineno, (outer, outer_field, None), moved, around, "moves")
        if rest and isinstance(parent, ast.For | ast.While | ast.If | ast.With):
            outer, outer_field, at = self._places[parent]
            around, without = getattr(outer, outer_field), with_fields(parent, **{field: rest})
            for pair in ([node, without], [without, node]):
                moved = [*around[:at], *pair, *around[at + 1 :]]
                yield Edit(node.lineno, (outer, outer_field, None), moved, around, "moves")
        for position, loop in enumerate(rest):
            if isinstance(loop, ast.For | ast.While) and abs(position - index) <= 2:
                body = [node, *loop.body] if position >= index else [*loop.body, node]
                moved = [with_fields(loop, body=body) if other is loop else other for other in rest]
                yield Edit(node.lineno, (parent, field, None), moved, block, "moves")


def _sort_of(node: ast.AST, other: ast.AST) -> str:
    if node in ast.iter_child_nodes(other) or node is getattr(
        getattr(other, "func", 0), "value", 0
    ):
        return "adds"
    is_part = other in ast.iter_child_nodes(node) or other is getattr(
        getattr(node, "func", 0), "value", 0
    )
    is_shorter = (
        isinstance(node, ast.Call)
        and isinstance(other, ast.Call)
        and len(other.args) < len(node.args)
    )
    return "removes" if is_part or is_shorter or isinstance(other, ast.Pass) else "exchanges"


def _other_statements(node: Any) -> Iterator[Any]:
    match node:
        case ast.Assign(targets=[ast.Name() | ast.Attribute() | ast.Subscript() as target]):
            yield from (ast.AugAssign(target, op(), node.value) for op in (ast.Add, ast.BitOr))
        case ast.AugAssign(target=target, op=op, value=value):
            combined = ast.BinOp(with_fields(target, ctx=ast.Load()), op, value)
            yield ast.Assign([target], ast.copy_location(combined, node))
        case ast.Expr(value=ast.Call(func=function, args=arguments) as call):
            for name in (getattr(function, "value", None), *arguments[:1]):
                if isinstance(name, ast.Name):
                    yield ast.Assign([with_fields(name, ctx=ast.Store())], call)
        case ast.Expr(value=ast.Attribute() as method):
            yield ast.Expr(filled("X()", node, X=method))
        case ast.Break():
            yield ast.Continue()
        case ast.Continue() | ast.Return(value=None):
            yield from (ast.Break(), ast.Continue())
        case ast.If(orelse=[]):
            yield ast.While(node.test, node.body, [])
        case ast.For():
            yield with_fields(node, iter=filled("list(X)[::-1]", node, X=node.iter))
        case ast.With():
            yield ast.If(filled("True", node), dict(blocks_in(node))["body"], [])


def _other_slices(node: ast.Slice) -> Iterator[ast.Slice]:
    lower, upper = node.lower, node.upper
    yield with_fields(node, lower=None if lower else filled("1", node))
    yield with_fields(node, upper=None if upper else filled("-1", node))
    for bound in filter(None, [lower, upper] if not (lower and upper) else []):
        negated = bound.operand if isinstance(bound, ast.UnaryOp) else filled("-X", node, X=bound)
        yield with_fields(node, lower=upper and negated, upper=lower and negated)
    if node.step:
        yield with_fields(node, step=None)


def _swaps(items: list[Any]) -> Iterator[list[Any]]:
    for n in range(len(items) - 1):
        yield [*items[:n], items[n + 1], items[n], *items[n + 2 :]]


def _other_subscripts(text: str) -> list[str]:
    """Of an einsum or a rearrangement: two neighbouring axes swapped."""
    if "->" not in text or len(text) > 80:
        return []
    axes = list(re.finditer(r"\w+" if re.search(r"\w \w", text) else r"\w", text))
    return [
        text[: a.start()] + b[0] + text[a.end() : b.start()] + a[0] + text[b.end() :]
        for a, b in itertools.pairwise(axes)
        if not text[a.end() : b.start()].strip()
    ]
