"""Running functions so that each statement, and each part of an expression, shows its value."""

import ast
import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from gradeprop.locating.functions import OutOfSteps, OwnFunction
from gradeprop.model.code_changes import with_fields

_NOTE, _PART, _LOOP = "_gradeprop_note", "_gradeprop_part", "_gradeprop_loop"
_MAX_ITEMS = 20_000
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_PARTS = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.IfExp, ast.Subscript)
_MORE_PARTS = (ast.Name, ast.Attribute, ast.List, ast.ListComp, ast.DictComp)
_LEFT_ALONE = ("annotation", "returns", "decorator_list", "pattern", "type_params")


class Statement:
    """A simple statement, or the first line of a compound one. A `def` stands for its call."""

    def __init__(self, owner: OwnFunction, node: ast.stmt) -> None:
        self.owner, self.node, self.line = owner, node, node.lineno
        is_definition = isinstance(node, ast.FunctionDef)
        heads = [] if is_definition else [child for _, child in _head_of(node)]
        self.nodes = [found for head in heads for found in ast.walk(head)]
        read = (n for n in self.nodes if isinstance(getattr(n, "ctx", None), ast.Load))
        augmented = [node.target] if isinstance(node, ast.AugAssign) else []
        self.reads = set(map(_name_of, [*read, *augmented])) - {""}
        # What it binds or changes. Only a name that it binds can be given another value.
        self.targets = list(_targets_of(node))
        self.names = [ast.unparse(target) for target in self.targets]
        self.can_rebind = isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and all(
            isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store)
            for target in self.targets
        )
        self.lambda_bodies = {n.body for n in self.nodes if isinstance(n, ast.Lambda)}
        self.last_line = max([self.line, *(getattr(n, "end_lineno", 0) for n in self.nodes)])

    @property
    def is_entry(self) -> bool:
        return isinstance(self.node, ast.FunctionDef)


class Noted(NamedTuple):
    statement: Statement
    values: tuple[Any, ...]
    frame: types.FrameType


# It may return other values for the statement's names.
OnStatement = Callable[[Noted], tuple[Any, ...] | None]
OnPart = Callable[[Statement, ast.expr, Any], None]


class Tracer:
    def __init__(self, functions: Sequence[OwnFunction]) -> None:
        self.functions = functions
        self.statements: list[Statement] = []
        self._notes: dict[Statement, ast.stmt] = {}
        self._parts: list[tuple[Statement, ast.expr]] = []
        self._trees = [self._traced(own, own.tree)[0] for own in functions]
        self._on_statement: OnStatement = lambda _: None
        self._on_part: OnPart | None = None
        self._steps_left = 0
        for own in functions:
            hooks = {_NOTE: self._note, _PART: self._part, _LOOP: self._turn}
            own.function.__globals__.update(hooks)

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for own, tree in zip(self.functions, self._trees):
                stack.enter_context(own.running_as(tree))
            yield

    @contextlib.contextmanager
    def counting_loops(
        self, functions: Sequence[OwnFunction], noted: Statement | None = None
    ) -> Iterator[None]:
        """They run as their trees now are, and one statement at most shows its values.

        Raises what `OwnFunction.running_as` does.
        """

        def counted(node: Any) -> list[Any]:
            new = _with_blocks(node, counted) if hasattr(node, "body") else node
            if isinstance(node, ast.For | ast.While):
                new.body.insert(0, ast.copy_location(ast.Expr(filled(f"{_LOOP}()", node)), node))
            return [new, self._notes[noted]] if noted and node is noted.node else [new]

        with contextlib.ExitStack() as stack:
            for own in functions:
                stack.enter_context(own.running_as(counted(own.tree)[0]))
            yield

    def run(
        self,
        call: Callable[[], Any],
        steps: int,
        on_statement: OnStatement = lambda _: None,
        on_part: OnPart | None = None,
    ) -> Any:
        """Inside either context. None if it takes more than so many statements, or turns."""
        self._steps_left, self._on_statement, self._on_part = steps, on_statement, on_part
        with contextlib.suppress(OutOfSteps):
            return call()
        return None

    def _count(self) -> None:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise OutOfSteps

    def _turn(self) -> None:
        """A changed loop that doubles a list would fill the memory before its turns ran out."""
        self._count()
        if not self._steps_left % 4 and any(map(_is_huge, sys._getframe(1).f_locals.values())):
            raise OutOfSteps

    def _note(self, index: int, values: tuple[Any, ...]) -> tuple[Any, ...]:
        self._count()
        return self._on_statement(Noted(self.statements[index], values, sys._getframe(1))) or values

    def _part(self, index: int, value: Any) -> Any:
        if self._on_part:
            self._on_part(*self._parts[index], value)
        return value

    def _traced(self, own: OwnFunction, node: Any) -> list[Any]:
        """What takes a statement's place."""
        if isinstance(node, ast.ClassDef | ast.AsyncFunctionDef | ast.Global | ast.Nonlocal):
            return [node]
        if not isinstance(node, ast.stmt) or isinstance(node, ast.Try | ast.TryStar):
            return [_with_blocks(node, functools.partial(self._traced, own))]
        self.statements.append(statement := Statement(own, node))
        index, targets = len(self.statements) - 1, statement.targets
        new = _with_blocks(node, functools.partial(self._traced, own))
        for name in dict.fromkeys(name for name, _ in _head_of(node) if not statement.is_entry):
            setattr(new, name, self._with_parts(statement, getattr(node, name)))
        if field := _RESULTS.get(type(node)):
            value = getattr(new, field) or filled("None", node)
            setattr(new, field, filled(f"{_NOTE}({index}, (X,))[0]", node, X=value))
            return [new]
        names = "".join(f"{name}, " for name in statement.names)
        text = f"{names} = " * (statement.can_rebind and bool(targets))
        self._notes[statement] = note = _located(
            ast.parse(f"{text}{_NOTE}({index}, ({names}))").body[0], node
        )
        if hasattr(node, "body"):
            new.body.insert(0, note)
            return [new]
        return (
            [note, new] if isinstance(node, ast.Break | ast.Continue | ast.Raise) else [new, note]
        )

    def _with_parts(self, statement: Statement, node: Any, *, is_called: bool = False) -> Any:
        if isinstance(node, list):
            return [self._with_parts(statement, item) for item in node]
        if not isinstance(node, ast.AST) or not node._fields:
            return node
        fields = {
            name: self._with_parts(statement, value, is_called=name == "func")
            for name, value in ast.iter_fields(node)
            if name not in _LEFT_ALONE
        }
        new = with_fields(node, **fields)
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if is_called or not (is_read and isinstance(node, _PARTS + _MORE_PARTS)):
            return new
        self._parts.append((statement, node))
        function = ast.copy_location(ast.Name(_PART, ast.Load()), node)
        number = ast.copy_location(ast.Constant(len(self._parts) - 1), node)
        return ast.copy_location(ast.Call(function, [number, new], []), node)


_RESULTS = {ast.Return: "value", ast.If: "test", ast.While: "test"}


def _is_huge(value: Any) -> bool:
    if type(value) in (list, str, bytes, tuple, bytearray):
        return len(value) > _MAX_ITEMS
    size = value.bit_length() if type(value) is int else getattr(value, "nbytes", 0) // 8
    return isinstance(size, int) and size > _MAX_ITEMS


def filled(template: str, at: ast.AST, **parts: ast.AST) -> Any:
    """The expression `template`, with those parts in place of its capital names."""

    def fill(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(fill, node))
        if not isinstance(node, ast.AST) or not node._fields:
            return node
        if isinstance(node, ast.Name) and node.id in parts:
            return parts[node.id]
        fields = {name: fill(value) for name, value in ast.iter_fields(node)}
        return ast.copy_location(with_fields(node, **fields), at)

    return fill(_parsed(template))


@functools.lru_cache(maxsize=1024)
def _parsed(template: str) -> ast.expr:
    return ast.parse(template, mode="eval").body


def _located(node: Any, at: ast.AST) -> Any:
    for part in ast.walk(node):
        ast.copy_location(part, at)
    return node


def blocks_in(node: ast.AST) -> Iterator[tuple[str, list[Any]]]:
    return ((name, block) for name in _BLOCKS if (block := getattr(node, name, None)))


def _with_blocks(node: Any, change: Callable[[Any], list[Any]]) -> Any:
    blocks = {
        name: [new for old in block for new in change(old)] for name, block in blocks_in(node)
    }
    return with_fields(node, **blocks)


def _head_of(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    for name, value in ast.iter_fields(node):
        if name not in _BLOCKS + _LEFT_ALONE:
            children = value if isinstance(value, list) else [value]
            yield from ((name, child) for child in children if isinstance(child, ast.AST))


def _name_of(node: ast.AST) -> str:
    """Such as "x" or "self.mean"; empty for any other expression."""
    if isinstance(node, ast.Attribute):
        return (owner := _name_of(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _targets_of(node: Any) -> Iterator[ast.expr]:
    match node:
        case ast.FunctionDef(args=arguments):
            names = (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)
            yield from (ast.Name(argument.arg, ast.Load()) for argument in names)
        case ast.Assign(targets=parts) | ast.Tuple(elts=parts) | ast.List(elts=parts):
            for part in parts:
                yield from _targets_of(part)
        case ast.AnnAssign(value=None):
            pass
        case ast.AugAssign(target=part) | ast.AnnAssign(target=part) | ast.For(target=part):
            yield from _targets_of(part)
        case ast.Subscript(value=part) | ast.Starred(value=part):
            yield from _targets_of(part)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=part))):
            yield from _targets_of(part)
        case ast.Name() | ast.Attribute() if _name_of(node):
            yield node
