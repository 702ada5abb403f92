"""Which exercises a change to the reference can affect, so that `verify` can skip the others."""

import ast
import functools
from collections.abc import Callable, Iterator

from gradeprop.records.report import Report


class Reach:
    """Found by experiment: make the changed functions raise, and see which exercises fail."""

    def __init__(self, reference: str, grade: Callable[[str], Report]) -> None:
        self._reference, self._grade = reference, grade
        tree = ast.parse(reference)
        self._parts = dict(_parts(tree, ""))
        self._functions = {name for name, _ in _functions(tree, "")}
        self._exercises = functools.cache(self._failing_without)

    def of(self, source: str) -> set[str] | None:
        """None means any exercise."""
        parts = dict(_parts(ast.parse(source), ""))
        changed = frozenset(name for name in self._parts if parts.get(name) != self._parts[name])
        return self._exercises(changed) if changed and changed <= self._functions else None

    def _failing_without(self, broken: frozenset[str]) -> set[str]:
        tree = ast.parse(self._reference)
        for name, function in _functions(tree, ""):
            if name in broken:
                function.body = ast.parse("raise NotImplementedError").body
        report = self._grade(ast.unparse(tree))
        return {check.exercise for check in report.checks if check.status != "passed"}


def _functions(
    node: ast.Module | ast.ClassDef, scope: str
) -> Iterator[tuple[str, ast.FunctionDef]]:
    for child in node.body:
        if isinstance(child, ast.FunctionDef):
            yield scope + child.name, child
        elif isinstance(child, ast.ClassDef):
            yield from _functions(child, f"{scope}{child.name}.")


def _parts(node: ast.Module | ast.ClassDef, scope: str) -> Iterator[tuple[str, str]]:
    """Each function by name, and each other statement by its own text, docstrings aside."""
    for child in node.body:
        if isinstance(child, ast.ClassDef):
            yield from _parts(child, f"{scope}{child.name}.")
        elif isinstance(child, ast.FunctionDef):
            code = child.body[ast.get_docstring(child) is not None :]
            yield scope + child.name, repr([ast.dump(part) for part in (child.args, *code)])
        elif not isinstance(child, ast.Expr):
            yield scope + ast.dump(child), ""
