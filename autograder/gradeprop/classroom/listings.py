"""A submission's code as the report shows it: highlighted, and with its functions found."""

import ast
import functools
import importlib.util
import warnings
from collections.abc import Iterator
from itertools import pairwise

import msgspec
import pygments
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from gradeprop import cache
from gradeprop.classroom.kept import KeptReports
from gradeprop.classroom.similarity import FunctionNode, form_of
from gradeprop.files import environment_digest, key_of
from gradeprop.model.recording import Recording
from gradeprop.model.show import clipped
from gradeprop.model.solution import Files

# One upload must not make the whole class's report slow.
_MAX_BYTES, _MAX_LINE = 300_000, 1000
_LEXER, _FORMATTER = PythonLexer(stripnl=False), HtmlFormatter(nowrap=True)


class Function(msgspec.Struct):
    # With its class, if it has one.
    name: str
    first: int
    last: int
    # Its first and last lines.
    docstring: tuple[int, int] | None
    # The names that it mentions, by which its helpers are found.
    mentions: list[str]
    # Empty if it is trivial, or was handed out.
    form: str
    # Its lines of code.
    size: int


class Listing(msgspec.Struct):
    name: str
    # As HTML, in which all of the student's text is escaped.
    lines: list[str]
    functions: list[Function]
    is_cut: bool


class Listings:
    """They are kept beside the reports, since highlighting would slow every later regrade."""

    def __init__(self, recording: Recording, store: KeptReports) -> None:
        self._store, self._stubs = store, recording.stubs
        issued = [_decoded(data) for data in _modules(recording.offered | recording.given).values()]
        functions = [f for text in (self._stubs, *issued) for f in _functions(_parsed(text))]
        self._names = frozenset(part for name, _ in functions for part in name.split("."))
        self._given = {form_of(node, self._names) for _, node in functions}
        self._key = key_of(environment_digest(), self._stubs, issued)

    def of(self, report_name: str) -> list[Listing]:
        if not (files := _modules(self._store.code(report_name))):
            return []
        path = self._store.folder / "listings" / key_of(files)
        if (listings := cache.load(path, self._key, list[Listing])) is None:
            cache.save(path, self._key, listings := list(self._made(files)))
        return listings

    def _made(self, files: Files) -> Iterator[Listing]:
        """What the handout asks for comes first, so that a large helper cannot crowd it out."""
        room = _MAX_BYTES
        for name in sorted(files, key=lambda name: (-self._issued_in(files[name]), name)):
            text = _decoded(files[name][:room])
            tree = _parsed(text)
            functions = [self._function(*found) for found in _functions(tree)]
            yield Listing(name, _highlighted(text, tree), functions, len(files[name]) > room)
            room = max(0, room - len(files[name]))

    def _issued_in(self, content: bytes) -> int:
        return sum(f"def {name}(".encode() in content for name in self._names)

    def _function(self, name: str, node: FunctionNode) -> Function:
        start, has_docstring = node.body[0], ast.get_docstring(node, clean=False) is not None
        parts = [part for statement in node.body[has_docstring:] for part in ast.walk(statement)]
        words = (getattr(part, "id", getattr(part, "attr", "")) for part in parts)
        try:
            form = form_of(node, self._names)
        except RecursionError:
            form = ""
        return Function(
            name,
            _first_line(node),
            node.end_lineno or node.lineno,
            (start.lineno, start.end_lineno or 0) if has_docstring else None,
            sorted({*words} - {""}),
            "" if form in self._given else form,
            len({part.lineno for part in parts if isinstance(part, ast.stmt | ast.expr)}),
        )


def token_styles(style: str) -> str:
    return "\n".join(HtmlFormatter(style=style).get_token_style_defs(".code"))


def _modules(files: Files) -> Files:
    return {name: content for name, content in files.items() if name.endswith(".py")}


def _decoded(content: bytes) -> str:
    try:
        return importlib.util.decode_source(content)
    except (SyntaxError, ValueError, LookupError):
        return content.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def _parsed(text: str) -> list[ast.stmt]:
    """Its statements, or none if it is not Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _functions(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, FunctionNode]]:
    for node in body:
        if isinstance(node, FunctionNode):
            yield prefix + node.name, node
        elif isinstance(node, ast.ClassDef):
            yield from _functions(node.body, f"{prefix}{node.name}.")


def _first_line(node: FunctionNode) -> int:
    return min(part.lineno for part in (node, *node.decorator_list))


def _highlighted(text: str, tree: list[ast.stmt]) -> list[str]:
    """Function by function, since a class has many of them in common."""
    # The lexer takes quadratic time over lines of nothing but spaces.
    lines = [clipped(line.rstrip(), _MAX_LINE) for line in text.rstrip().split("\n")]
    starts = sorted({0, len(lines), *(_first_line(node) - 1 for _, node in _functions(tree))})
    parts = ("\n".join([*lines[start:stop], ""]) for start, stop in pairwise(starts))
    return [line for part in parts for line in _highlighted_part(part)]


@functools.lru_cache(maxsize=512)
def _highlighted_part(text: str) -> list[str]:
    return pygments.highlight(text, _LEXER, _FORMATTER).split("\n")[:-1]
