"""Which part of a solution a check can reach, so that an edit elsewhere costs it nothing."""

import ast
import contextlib
import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from gradeprop import cache
from gradeprop.files import digest, environment_digest, key_of
from gradeprop.model.solution import Solution, code_in
from gradeprop.recorder.reference import remove_docstrings

_WORD = re.compile(r"[^\W\d]\w*")
_TOP_LEVEL_LINE = re.compile(r"(?m)^(?=[^\s#)\]}]|\Z)")
# With these, code can reach a definition without spelling its name.
EVERYTHING = frozenset(
    """getattr hasattr globals locals vars dir eval exec __dict__ __globals__ __getattribute__
    attrgetter methodcaller __subclasses__ __init_subclass__ pickle""".split()  # noqa: SIM905
)
# With these, even a docstring or a comment can matter.
_READING_SOURCE = frozenset(["__doc__", "__code__", "inspect", "doctest", "linecache", "traceback"])
_PLAIN_DECORATOR = re.compile(
    r"(torch|functools|dataclasses)\.|(dataclass|cache|lru_cache|property|staticmethod|classmethod)\b"
)


class _Statement(NamedTuple):
    digest: str
    words: frozenset[str]
    # Set for a definition that does nothing until it is used.
    name: str | None = None
    # The names that it imports from a module. That needs them to exist, and runs none of them.
    imports: frozenset[str] = frozenset()


_Pieces = dict[str, tuple[_Statement, ...] | None]
_PIECES: _Pieces = {}
_MAX_PIECES = 1000


def words_in(sources: Iterable[str | bytes]) -> frozenset[str]:
    texts = (s if isinstance(s, str) else s.decode(errors="replace") for s in sources)
    # A model's `eval` is not Python's.
    return frozenset(_WORD.findall("\n".join(texts).replace(".eval(", "(")))


def reads_source(words: frozenset[str]) -> bool:
    return not words.isdisjoint(_READING_SOURCE)


class ReachedCode:
    """Digests of a solution without its comments, docstrings and unreachable definitions."""

    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        own = solution.parts or [solution.filename]
        helpers = {name: content for name, content in solution.files.items() if name not in own}
        self._helpers_digest, self._helpers_words = key_of(helpers), words_in(code_in(helpers))

    def reached_by(self, words: frozenset[str]) -> str:
        """`words` are those of the code that calls the solution."""
        part = _reached(
            self._solution.source, words | self._helpers_words if self._helpers_words else words
        )
        return key_of(self._helpers_digest, part[0])

    def words_reached_by(self, words: frozenset[str]) -> frozenset[str]:
        """Among them is the name of every definition that can be reached."""
        return _reached(self._solution.source, words | self._helpers_words)[1]


def digest_of_code(source: str) -> str:
    return _reached(source, EVERYTHING)[0]


def require_parsable(source: str) -> None:
    """Raises SyntaxError. Unlike `ast.parse`, it skips the statements that it has seen before."""
    _statements(source)


@functools.lru_cache(maxsize=2**12)
def _reached(source: str, words: frozenset[str]) -> tuple[str, frozenset[str]]:
    """A digest of what is reached, and its words."""
    try:
        statements, reached = _statements(source), set[int]()
    except (SyntaxError, ValueError):  # Importing it says so.
        return key_of(source), words
    while new := {
        index
        for index, found in enumerate(statements)
        if index not in reached
        and (not found.name or found.name in words or not words.isdisjoint(EVERYTHING))
    }:
        reached |= new
        words = words.union(*(statements[index].words for index in new))
    imported = frozenset[str]().union(*(found.imports for found in statements))
    parts = [
        found.digest if index in reached else found.name
        for index, found in enumerate(statements)
        if index in reached or found.name in imported
    ]
    return key_of(source if reads_source(words) else parts), words


@functools.lru_cache(maxsize=1024)
def _statements(source: str) -> tuple[_Statement, ...]:
    """A mistake shares all but one piece with the reference, so pieces are parsed one by one."""
    found, pending = list[_Statement](), ""
    for piece in _TOP_LEVEL_LINE.split(source):
        pending += piece
        if (parsed := _parsed_piece(pending)) is not None:
            found, pending = [*found, *parsed], ""
    # What is left did not split at a statement, as before an `else`, or it is not Python.
    return _analysed(ast.parse(source)) if pending else tuple(found)


@contextlib.contextmanager
def keeping_analyses(folder: Path) -> Iterator[None]:
    """Parsing every mistake again would take longer than recording most checks."""
    file = folder / "statements"
    _PIECES.update(cache.load(file, environment_digest(), _Pieces) or {})
    known = len(_PIECES)
    yield
    if len(_PIECES) > known:
        cache.save(file, environment_digest(), dict(list(_PIECES.items())[-_MAX_PIECES:]))


def _parsed_piece(text: str) -> tuple[_Statement, ...] | None:
    if (key := digest([text.encode()], 32)) not in _PIECES:
        try:
            _PIECES[key] = _analysed(ast.parse(text))
        except SyntaxError:
            _PIECES[key] = None
    return _PIECES[key]


def _analysed(tree: ast.Module) -> tuple[_Statement, ...]:
    remove_docstrings(tree)
    return tuple(_statement(node) for node in tree.body if not isinstance(node, ast.Pass))


def _statement(node: ast.stmt) -> _Statement:
    words = words_in([text := ast.unparse(node)])
    if not isinstance(node, ast.ImportFrom):
        return _Statement(key_of(text), words, _name_if_inert(node))
    imports = frozenset(alias.name for alias in node.names if not alias.asname)
    return _Statement(key_of(text), words - imports | words_in([node.module or ""]), None, imports)


def _name_if_inert(node: ast.stmt) -> str | None:
    is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef) and _is_inert(node)
    name = getattr(node, "name", "") if is_definition else ""
    return name if name and not name.startswith("__") else None


def _is_inert(node: ast.AST) -> bool:
    if not isinstance(node, ast.FunctionDef | ast.ClassDef):
        return not any(isinstance(part, ast.Call) for part in ast.walk(node))
    run_at_once = [node.args] if isinstance(node, ast.FunctionDef) else [*node.bases, *node.body]
    return (
        not getattr(node, "keywords", ())
        and all(_PLAIN_DECORATOR.match(ast.unparse(found)) for found in node.decorator_list)
        and all(map(_is_inert, run_at_once))
    )
