"""The student's functions that a case runs, and running them with other code."""

import __future__

import ast
import contextlib
import inspect
import linecache
import sys
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from gradeprop.model.code_changes import with_fields

# Some milliseconds' worth. A longer run is not worth tracing, or is endless.
MAX_LINES = 20_000
_MAX_FUNCTION_LINES = 300


class OutOfSteps(BaseException):
    """Not an Exception, so that no `except` of the student's hides it."""


@dataclass
class Coverage:
    """What one run did in the student's files."""

    lines: set[tuple[str, int]] = field(default_factory=set)
    count: int = 0
    # Each function that ran, with the function of the student's that called it, or with None.
    calls: dict[tuple[types.CodeType, types.CodeType | None], None] = field(default_factory=dict)

    @property
    def is_cut_short(self) -> bool:
        return self.count > MAX_LINES


def covered(run: Callable[[], object], files: Collection[str]) -> Coverage:
    coverage = Coverage()

    def on_line(frame: types.FrameType, event: str, argument: object) -> Any:
        if event == "line":
            coverage.lines.add((frame.f_code.co_filename, frame.f_lineno))
            coverage.count += 1
            if coverage.count > MAX_LINES:
                raise OutOfSteps
        return on_line

    def on_call(frame: types.FrameType, event: str, argument: object) -> Any:
        if frame.f_code.co_filename not in files:
            return None
        if "<" not in frame.f_code.co_qualname:
            caller = frame.f_back
            while caller and (
                caller.f_code.co_filename not in files or "<" in caller.f_code.co_qualname
            ):
                caller = caller.f_back
            coverage.calls[frame.f_code, caller.f_code if caller else None] = None
        return on_line

    before = sys.gettrace()
    sys.settrace(on_call)
    try:
        with contextlib.suppress(OutOfSteps):
            run()
    finally:
        sys.settrace(before)
    return coverage


def functions_in(modules: Iterable[types.ModuleType]) -> Iterator[tuple[str, types.FunctionType]]:
    """With the name by which each is reached, such as "Adam.step"."""
    for module in modules:
        for name, value in list(vars(module).items()):
            is_own_class = isinstance(value, type) and value.__module__ == module.__name__
            members = {f"{name}.{n}": m for n, m in vars(value).items()} if is_own_class else {}
            for path, member in (members or {name: value}).items():
                member = member.fget if isinstance(member, property) else member
                if callable(member) or isinstance(member, classmethod):
                    with contextlib.suppress(ValueError):
                        if isinstance(
                            found := inspect.unwrap(cast(Any, member)), types.FunctionType
                        ):
                            yield path, found


class OwnFunction:
    """A function or a method, with all that is nested in it. Raises SyntaxError."""

    def __init__(self, function: types.FunctionType) -> None:
        self.function, self._original = function, function.__code__
        self.path = self._original.co_filename
        self.lines = _source_of(self._original)
        is_indented = self.lines[0][:1].isspace()
        head = "\n" * (self._original.co_firstlineno - 1 - is_indented) + "if 1:\n" * is_indented
        node: Any = ast.parse(head + "".join(self.lines)).body[0]
        node = node.body[0] if is_indented else node
        if not isinstance(node, ast.FunctionDef):
            raise SyntaxError("it is not a plain function")
        # Decorators, defaults and annotations belong to the function object, which stays.
        for argument in (a for a in ast.walk(node.args) if isinstance(a, ast.arg)):
            argument.annotation = None
        node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
        node.decorator_list, node.returns = [], None
        if ast.get_docstring(node, clean=False) is not None and len(node.body) > 1:
            node.body = node.body[1:]
        self.tree = node

    def text_at(self, line: int) -> str:
        return linecache.getline(self.path, line).strip()

    @contextlib.contextmanager
    def running_as(self, tree: ast.FunctionDef) -> Iterator[None]:
        """Raises SyntaxError, TypeError or ValueError if the tree is no such function."""
        original, node = self._original, tree
        if owner := original.co_qualname.rpartition(".")[0]:  # For `super()` and private names.
            name = owner.rpartition(".")[2]
            node = with_fields(_CLASS, name=name, body=[tree])
        flags = original.co_flags & __future__.annotations.compiler_flag
        code = compile(ast.Module([node], []), self.path, "exec", flags, dont_inherit=True)
        for _ in range(1 + bool(owner)):
            code = next(found for found in code.co_consts if isinstance(found, types.CodeType))
        before, self.function.__code__ = self.function.__code__, code
        try:
            yield
        finally:
            self.function.__code__ = before


_CLASS = ast.parse("class Owner: pass").body[0]


def own_functions(functions: Iterable[types.FunctionType]) -> list[OwnFunction]:
    """Those whose source can be read back, and is of a reasonable length."""
    found = []
    for function in dict.fromkeys(functions):
        with contextlib.suppress(SyntaxError, IndexError, ValueError):
            found.append(OwnFunction(function))
    return [own for own in found if len(own.lines) <= _MAX_FUNCTION_LINES]


def _source_of(code: types.CodeType) -> list[str]:
    """By indentation, since another part of the file may not parse."""
    lines, start = linecache.getlines(code.co_filename), code.co_firstlineno - 1
    end = max(last or 0 for _, last, _, _ in code.co_positions())
    margin = len(lines[start]) - len(lines[start].lstrip())
    while end < len(lines) and (
        lines[end][: margin + 1].isspace() or lines[end].lstrip().startswith(("#", ")", "]", "}"))
    ):
        end += 1
    return lines[start:end]
