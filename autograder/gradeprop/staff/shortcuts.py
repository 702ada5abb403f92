"""Submissions that do none of the work, and so must earn nothing."""

import ast
import functools
from collections.abc import Iterator

from gradeprop.model.recording import Recording
from gradeprop.model.solution import joined, modules_in

_HELPERS = """
def _filled(like, value):
    return like * 0 + value if hasattr(like, "shape") else value
"""
_EMPTY_ANSWERS = {
    "0": "_filled(FIRST, 0)",
    "0.5": "_filled(FIRST, 0.5)",
    "1": "_filled(FIRST, 1)",
    "a single 0": "_filled(FIRST.sum() if hasattr(FIRST, 'sum') else None, 0.0)",
    "its first argument": "FIRST",
    "an empty list": "[]",
    "None": "None",
}
# By the path that the ban gives, and by the name that the function has where it is defined.
_BANNED_CALL = """
import pkgutil as _pkgutil, sys as _sys
_named = _pkgutil.resolve_name({path!r})
_home = _sys.modules.get(getattr(_named, "__module__", None))
_is_method = "." in getattr(_named, "__qualname__", "")
_banned = getattr(_home, _named.__name__, _named) if {at_home} and not _is_method else _named
"""


def empty_solutions(stubs: str) -> Iterator[tuple[str, str]]:
    """What every stub returns, and the source."""
    for label, expression in _EMPTY_ANSWERS.items():
        yield label, _appended(_with_bodies(stubs, expression), _HELPERS)


def calling(stubs: str, path: str) -> Iterator[str]:
    """Sources in which every stub calls a banned function, imported in one way or another."""
    for at_home in (False, True):
        finding = _BANNED_CALL.format(path=path, at_home=at_home)
        yield _appended(_with_bodies(stubs, "_banned()"), finding)


def function_changed(right: str, wrong: str) -> tuple[int, int] | None:
    """The first and last line of the body, in `right`, of the first function that differs."""
    pairs = enumerate(zip(right.split("\n"), wrong.split("\n")), 1)
    line = next((number for number, (one, other) in pairs if one != other), 0)
    return next((span for span in _bodies(right) if span[0] <= line <= span[1] + 1), None)


def left_unwritten(source: str, body: tuple[int, int]) -> str:
    lines = source.split("\n")
    first = lines[body[0] - 1]
    stub = f"{first[: len(first) - len(first.lstrip())]}raise NotImplementedError"
    return "\n".join([*lines[: body[0] - 1], stub, *lines[body[1] :]])


@functools.lru_cache(maxsize=8)
def _bodies(source: str) -> list[tuple[int, int]]:
    """Outermost first."""
    functions = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
    return [(f.body[0].lineno, f.end_lineno or 0) for f in functions if f.body[0].lineno > f.lineno]


def with_stand_ins_pasted(recording: Recording, exercise: str) -> str:
    """The stubs, with the exercise's own stand-ins as a student would copy them."""
    names = ", ".join(recording.stand_ins[exercise])
    code = f"compile({recording.stand_in_source!r}, __file__, 'exec')"
    pasted = f"exec({code}, _pasted := dict(__file__=__file__))"
    taken = f"[{names}] = map(_pasted.get, {recording.stand_ins[exercise]!r})"
    return _appended(recording.stubs, f"\n{pasted}\n{taken}\n")


def _appended(source: str, code: str) -> str:
    """To each of its modules."""
    return joined({name: text + code for name, text in modules_in(source, "").items()}, "")


@functools.lru_cache(maxsize=64)
def _with_bodies(stubs: str, expression: str) -> str:
    tree = ast.parse(stubs)
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef):
            names = [argument.arg for argument in function.args.posonlyargs + function.args.args]
            first = next((name for name in names if name not in ("self", "cls")), "None")
            keyword = "" if function.name == "__init__" else "return "
            [body] = ast.parse(keyword + expression.replace("FIRST", first)).body
            function.body = [body if _is_stub(node) else node for node in function.body]
    return ast.unparse(tree) + "\n"


def _is_stub(node: ast.stmt) -> bool:
    return isinstance(node, ast.Raise) and ast.unparse(node) == "raise NotImplementedError"
