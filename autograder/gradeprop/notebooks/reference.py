"""A staff solution that is written as a notebook, as a module. No output or text cell is read."""

import ast
import functools
import itertools
import re
import sys
from typing import NamedTuple

from gradeprop.errors import SubmissionError
from gradeprop.notebooks.modules import Outline
from gradeprop.notebooks.reading import cells_of_notebook, too_large
from gradeprop.notebooks.selecting import Selection
from gradeprop.notebooks.statements import DEFINITIONS, Statement, is_main_guard


class Converted(NamedTuple):
    source: str
    # For each of its lines: the cell, and the line within that.
    origins: list[tuple[str, int]]


@functools.lru_cache(maxsize=8)
def converted(
    content: bytes, name: str, marker: re.Pattern[str], used: frozenset[str]
) -> Converted:
    """It has the definitions, the CONSTANTS, the `used` names, and all that those need."""
    cells = cells_of_notebook(content, name)
    for cell in (cell for cell in cells if cell.is_too_large):
        raise SubmissionError(f"{too_large(cell, name)}. Move its data into a file.")
    outline = Outline(cells, name, ())
    statements = [s for s in outline.statements if not is_main_guard(s.node)]
    wanted = {
        name
        for statement in statements
        for name in statement.binds
        if isinstance(statement.node, DEFINITIONS) or (name.isupper() and len(name) > 1)
    }
    kept = Selection(statements, wanted | used).kept
    # Students may want an import that this solution does not, but the grader must have it.
    packages = {_package_of(statement) for statement in kept} | sys.stdlib_module_names
    kept |= {s for s in statements if not s.node or _package_of(s) in packages - {""}}
    opening = itertools.takewhile(lambda statement: statement not in kept, statements)
    kept |= set(itertools.islice(filter(_is_text, opening), 1))  # The module's docstring.

    in_use = {statement.cell for statement in kept}
    lines: list[str] = []
    origins: list[tuple[str, int]] = []
    for index, own in enumerate(outline.only(kept)):
        numbered = [
            (number, line)
            for number, line in enumerate(own, 1)
            if line is not None and (index in in_use or marker.search(line))
        ]
        if written := [place for place, (_, line) in enumerate(numbered) if line.strip()]:
            gap = [(1, "")] * (2 * bool(lines))
            for number, line in gap + numbered[written[0] : written[-1] + 1]:
                lines.append(line)
                origins.append((cells[index].label, number))
    return Converted("\n".join([*lines, ""]), origins)


def _package_of(statement: Statement) -> str:
    match statement.node:
        case ast.Import([ast.alias(module)]) | ast.ImportFrom(str(module)):
            return module.partition(".")[0]
    return ""


def _is_text(statement: Statement) -> bool:
    return isinstance(statement.node, ast.Expr) and isinstance(statement.node.value, ast.Constant)
