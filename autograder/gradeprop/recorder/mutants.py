"""Small automatic changes to a reference."""

import ast
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from gradeprop.model.code_changes import changes, put
from gradeprop.recorder.reference import Reference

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
        put(*self.place, self.changed)
        try:
            return ast.unparse(part)
        finally:
            put(*self.place, self.node)


def mutants(reference: Reference) -> Iterator[Mutant]:
    tree, seen = reference.tree, Counter[str]()
    for scope, parent, field, index, node in list(_places(tree, "")):
        if not reference.is_solution(node.lineno):
            continue
        for changed in changes(node):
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


def _brief(text: str) -> str:
    half = _LABEL_WIDTH // 2
    return text if len(text) <= _LABEL_WIDTH else f"{text[:half]}...{text[-half:]}"
