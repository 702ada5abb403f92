"""Source that this machine's Python reads, and the grader's would not."""

import ast
import io
import sys
import tokenize
from collections.abc import Iterator
from pathlib import Path

_FREE_F_STRINGS = (3, 12)


def require_readable(source: str, path: str, folder: Path, python: tuple[int, int]) -> None:
    """Raises SyntaxError."""
    if python >= sys.version_info[:2] and sys.platform != "win32":
        return
    tree = ast.parse(source, path)
    try:
        if python < sys.version_info[:2]:
            ast.parse(source, path, feature_version=python)
        if python < _FREE_F_STRINGS <= sys.version_info[:2]:
            for line, problem in _newer_f_strings(source):
                raise SyntaxError(problem, (path, line, 0, ""))
    except SyntaxError as error:
        problem = "the grader runs Python {}.{}, which cannot read this: {}".format(
            *python, error.msg
        )
        raise _at(source, path, error.lineno or 1, problem) from None
    for line, name in _windows_paths(tree, folder) if sys.platform == "win32" else ():
        raise _at(source, path, line, f"the grader runs Linux, where this file is written {name!r}")


def _at(source: str, path: str, line: int, problem: str) -> SyntaxError:
    return SyntaxError(problem, (path, line, 0, source.split("\n")[line - 1]))


def _newer_f_strings(source: str) -> Iterator[tuple[int, str]]:
    """Before 3.12, an f-string was read as a plain string first."""
    quotes: list[str] = []
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        kind, text, line = tokenize.tok_name[token.type], token.string, token.start[0]
        if kind == "FSTRING_END":
            quotes.pop()
            continue
        # An f-string's own text is not inside its own braces.
        around = quotes[:-1] if kind == "FSTRING_MIDDLE" else quotes
        if any(quote in text for quote in around):
            yield line, "inside an f-string's braces, use the other kind of quotes"
        elif around and ("\\" in text or kind == "COMMENT"):
            yield line, "inside an f-string's braces there can be no backslash and no comment"
        elif "\n" in text and any(len(quote) == 1 for quote in around):
            yield line, "an f-string's braces must close on the same line"
        if kind == "FSTRING_START":
            quotes.append(text.lstrip("fFrR"))


def _windows_paths(tree: ast.Module, folder: Path) -> Iterator[tuple[int, str]]:
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and "\\" in node.value:
            meant = node.value.replace("\\", "/").removeprefix("./").lstrip("/")
            yield from ((node.lineno, name) for name in names if name == meant)
