"""The module that stands for a student's notebook."""

import ast
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gradeprop.errors import SubmissionError
from gradeprop.model.cells import heading, is_heading
from gradeprop.model.recording import Recording
from gradeprop.model.solution import Files, defined_in, dotted, modules_in, top_name
from gradeprop.notebooks.magics import without_cell_magics
from gradeprop.notebooks.reading import Cell, too_large
from gradeprop.notebooks.selecting import EXPERIMENT, Selection
from gradeprop.notebooks.statements import (
    DEFINITIONS,
    IMPORTS,
    Statement,
    is_main_guard,
    statements_of,
)

MAX_STATEMENTS = 20_000
MAX_LINES = 20_000
_MAX_NOTES = 5
_HELPER = re.compile(r"(\w+/)*\w+\.py", re.ASCII)


class Module(NamedTuple):
    source: bytes
    # The modules that its `%%writefile` cells make.
    helpers: Files
    notes: list[str]
    # It defines functions, and none of this assignment's.
    is_foreign: bool


class Outline:
    """A notebook's cells as Python. One that writes any of `own_paths` counts as plain code."""

    def __init__(self, cells: list[Cell], name: str, own_paths: Collection[str]) -> None:
        self.lines: list[list[str]] = []
        self.statements: list[Statement] = []
        self.helpers: Files = {}
        for index, cell in enumerate(cells):
            text, path, is_appended = without_cell_magics(cell.text)
            if path and path not in own_paths:
                if _HELPER.fullmatch(path):
                    before = self.helpers.get(path, b"") * is_appended
                    self.helpers[path] = before + text.removeprefix("\n").encode() + b"\n"
                text = "\n" * text.count("\n")
            text, statements = statements_of(text, index)
            self.lines.append(text.split("\n"))
            self.statements += statements
            if len(self.statements) > MAX_STATEMENTS:
                raise SubmissionError(
                    f"{name} has over {MAX_STATEMENTS:,} statements. Remove some."
                )

    def only(self, kept: set[Statement]) -> list[list[str | None]]:
        """Each cell's lines, with None for those of the other statements."""
        cells: list[list[str | None]] = [list(lines) for lines in self.lines]
        for group in self._sharing_lines():
            if not kept.issuperset(group):
                lines, first, last = cells[group[0].cell], group[0].first, group[-1].last
                lines[first - 1 : last] = [None] * len(lines[first - 1 : last])
                nodes = (s.node for s in group if s in kept and s.node)
                lines[first - 1] = "; ".join(map(ast.unparse, nodes)) or None
        return cells

    def _sharing_lines(self) -> Iterator[list[Statement]]:
        group: list[Statement] = []
        for statement in self.statements:
            if group and (statement.cell != group[-1].cell or statement.first > group[-1].last):
                yield group
                group = []
            group.append(statement)
        yield from [group] * bool(group)


def module_of(
    cells: list[Cell],
    name: str,
    recording: Recording,
    beside: Collection[str] = (),
    *,
    is_history: bool = False,
) -> Module:
    """`beside` has the paths of the student's other files. Raises SubmissionError."""
    if not is_history and sum(cell.text.count("\n") + 1 for cell in cells) > MAX_LINES:
        raise SubmissionError(f"{name} has over {MAX_LINES:,} lines of code. Remove some.")
    paths = {f"{recording.name}.py", *modules_in(recording.stubs, recording.name)}
    outline = Outline(cells, name, paths)
    wanted = {*defined_in(recording.stubs), *(n for c in recording.checks for n in c.uses)}
    selves = {dotted(path) for path in paths}
    files = (*beside, *outline.helpers, *recording.given, *recording.offered)
    own = {top_name(path) for path in files if path.endswith(".py")}
    candidates = [s for s in outline.statements if not _never_runs(s, selves)]
    selection = Selection(candidates, wanted, own, is_history=is_history)
    kept = selection.kept
    # In a history, a syntax error has been shown already, and has perhaps been put right.
    kept |= set() if is_history else set(_telling_errors(outline, kept, wanted))

    in_use = {statement.cell for statement in kept}
    lines, starts = [""], []
    for index, own_lines in enumerate(outline.only(kept)):
        starts.append(len(lines) - 1)
        if not (label := cells[index].label):
            lines += [line or "" for line in own_lines]
        elif index in in_use:
            lines += [heading(label, name)]
            lines += ["" if not line or is_heading(line) else line for line in own_lines]
    # An export keeps its lines' numbers, and its first is a comment on the encoding.
    is_export = bool(cells) and not cells[0].label
    lines = lines[1:] if is_export else lines
    if not lines[0] or lines[0].startswith("#"):
        lines[0] = "; ".join(_preamble(outline.statements, selection.undefined, selves))

    notes = [f"{too_large(cell, name)}, and was not run." for cell in cells if cell.is_too_large]
    del notes[_MAX_NOTES:]
    for statement, needed, reason in selection.left_out()[:_MAX_NOTES]:
        cell = f"cell {cells[statement.cell].label}, " * (not is_export)
        line = statement.first + starts[statement.cell] * is_export
        ending = (
            "keeps its earlier value; to change it, do so where it is first set"
            if reason == EXPERIMENT
            else "is graded without it"
        )
        notes.append(f"{name}, {cell}line {line} was not run: {reason}. `{needed}` {ending}.")
    is_foreign = not any(s.binds & {*wanted, "*"} for s in outline.statements) and any(
        isinstance(s.node, DEFINITIONS) for s in outline.statements
    )
    return Module(
        "\n".join(lines).rstrip("\n").encode() + b"\n", outline.helpers, notes, is_foreign
    )


def _never_runs(statement: Statement, selves: set[str]) -> bool:
    """An import of the solution from itself would only undo what the notebook defines."""
    match statement.node:
        case ast.ImportFrom(module, [ast.alias(name, alias)], level):
            is_circular = module in selves and not alias and f"{module}.{name}" not in selves
            return is_circular or bool(level) or module == "__future__"
    return is_main_guard(statement.node)


def _telling_errors(outline: Outline, kept: set[Statement], wanted: set[str]) -> list[Statement]:
    """Unreadable code that defines nothing may still be a mistyped part of a definition."""
    in_use = {s.cell for s in kept if not isinstance(s.node, IMPORTS)}
    found = []
    for statement in (s for s in outline.statements if not (s.node or s.binds)):
        line = outline.lines[statement.cell][statement.first - 1]
        is_near = statement.cell in in_use or not wanted.isdisjoint(re.findall(r"\w+", line))
        # An export's text cells are strings, in which LaTeX can pass for a bad escape.
        found += [statement] * (is_near and not line.startswith('"""'))
    return found


def _preamble(statements: list[Statement], undefined: set[str], selves: set[str]) -> Iterator[str]:
    """A notebook may import from __future__ in any cell, has `display` built in, and stands for
    each module of a package."""
    nodes = (s.node for s in statements if isinstance(s.node, ast.ImportFrom))
    if any(n.module == "__future__" and n.names[0].name == "annotations" for n in nodes):
        yield "from __future__ import annotations"
    if "display" in undefined:
        yield "display = print"
    if len(selves) > 1:
        yield "from sys import modules as _modules; __path__ = [__file__.removesuffix('.py')]"
        yield f"_modules.update(dict.fromkeys({sorted(selves)}, _modules[__name__])); del _modules"
