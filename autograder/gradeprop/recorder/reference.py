"""The solution markers in a reference, and the files made by acting on them."""

import ast
import functools
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from gradeprop.errors import AuthoringError, Problems
from gradeprop.files import read_source
from gradeprop.model.solution import HEADING, joined, modules_in

MARKER = re.compile(r"#+\s*(BEGIN|END)[\s_-]*SOLUTION\b", re.IGNORECASE)
# Otter's and nbgrader's. In lower case most are ordinary comments, as in `h = f(x)  # hidden`.
_FOREIGN_MARKER = re.compile(
    r"""(?x)
    (?i: \#+ \s* (BEGIN|END) [\s_-]* (SOLUTION | HIDDEN[\s_-]*TESTS?) \b
       | \#+ \s* (BEGIN|END) [\s_-]* (PROMPT | MARK[\s_-]*SCHEME) [\s\#]* $
       | \#+ \s* SOLUTION \s+ NO \s+ PROMPT
       | [^\s\#"] \s* \#+ \s* SOLUTION \s* $ )
    | [^\s\#"] \s* \#+ \s* (SOLUTION\b | SEED \s* $)
    | ^ [\s"]* \#+ \s* (HIDDEN \s* $ | (BEGIN|END)\ TESTS \b | (HASHED\ )? AUTOTEST \b)
    | === \s* BEGIN\ MARK\ SCHEME
    """
)
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)


class Block(NamedTuple):
    """The line numbers of a pair of markers."""

    begin: int
    end: int


class Reference:
    """`source` may be that of several modules, which lie in the folder of `path`."""

    def __init__(self, path: Path, source: str | None = None) -> None:
        self.path, problems = path, Problems()
        self.source = read_source(path) if source is None else source
        self.lines = self.source.split("\n")
        self.blocks = self._find_blocks(problems)
        marked = {line for block in self.blocks for line in range(block.begin, block.end + 1)}
        lines = enumerate(self.lines, 1)
        with problems.gathering():
            unmarked = (pair for pair in lines if pair[0] not in marked)
            require_no_foreign_markers(self.place, () if problems.messages else unmarked)
        # An assignment that asks only for a file has no code to solve.
        has_code = not re.fullmatch(r'(?s)\s*("""((?!""").)*""")?\s*', self.source)
        if has_code and not self.blocks and not problems.messages:
            problems.add(path, "no `# BEGIN SOLUTION` marker: the stubs would be the solution")
        for name, text in modules_in(self.source, path.stem).items():
            with problems.gathering():
                parse(text, path.parent / name)
        problems.raise_if_any()

    @functools.cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.source)

    def place(self, line: int) -> str:
        """As `path:line`."""
        for number in range(line - 1, 0, -1) if HEADING.match(self.source) else ():
            if heading := HEADING.match(self.lines[number - 1]):
                return f"{self.path.parent / heading[1]}:{line - number}"
        return f"{self.path}:{line}"

    def is_solution(self, line: int) -> bool:
        return any(block.begin < line < block.end for block in self.blocks)

    def solution(self) -> str:
        markers = {line for block in self.blocks for line in block}
        kept = "\n".join(text for line, text in enumerate(self.lines, 1) if line not in markers)
        return joined(modules_in(kept, self.path.stem), self.path.stem)

    def stubs(self) -> str:
        lines = self.lines.copy()
        statements = [node for node in ast.walk(self.tree) if isinstance(node, ast.stmt)]
        for block in reversed(self.blocks):
            marker = lines[block.begin - 1]
            indent = marker[: len(marker) - len(marker.lstrip())]
            start, stop = block.begin - 1, block.end
            if _is_inside_function(block, statements):
                lines[start:stop] = [f"{indent}raise NotImplementedError"]
                continue
            while start and stop < len(lines) and not lines[start - 1] and not lines[stop]:
                stop += 1
            del lines[start:stop]
        stubs = "\n".join(lines).rstrip("\n") + "\n"
        try:
            ast.parse(stubs)
        except SyntaxError as error:
            problem = f"the stubs would not parse ({error.msg}); mark whole statements"
            raise AuthoringError(self.path, problem) from None
        return joined(modules_in(stubs, self.path.stem), self.path.stem)

    def _find_blocks(self, problems: Problems) -> list[Block]:
        blocks, begin = [], None
        for line, text in enumerate(self.lines, 1):
            if begin and HEADING.match(text):
                break
            if not (marker := MARKER.search(text)):
                continue
            where = self.place(line)
            if text[: marker.start()].strip():
                problems.add(where, "a solution marker needs a line of its own")
            if marker[1].upper() == "BEGIN":
                if begin:
                    earlier = self.place(begin).rpartition(":")[2]
                    problems.add(where, f"BEGIN SOLUTION, but line {earlier}'s has no END")
                begin = line
            elif begin:
                blocks.append(Block(begin, line))
                begin = None
            else:
                problems.add(where, "END SOLUTION without a BEGIN SOLUTION")
        if begin:
            problems.add(self.place(begin), "BEGIN SOLUTION without an END SOLUTION")
        return blocks


def _is_inside_function(block: Block, statements: list[ast.stmt]) -> bool:
    first = min((node.lineno for node in statements if node.lineno > block.begin), default=0)
    return any(
        node.lineno < block.begin and first <= (node.end_lineno or 0)
        for node in statements
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    )


def require_no_foreign_markers(
    place: Callable[[int], str], lines: Iterable[tuple[int, str]]
) -> None:
    """For numbered lines that students will get."""
    problems = Problems()
    for number, line in (pair for pair in lines if "#" in pair[1] or "===" in pair[1]):
        # In a notebook, each line is a quoted string.
        if marker := _FOREIGN_MARKER.search(re.sub(r'(\\n)?",?\s*$', "", line)):
            text = marker[0][max(0, marker[0].find("#")) :].strip()
            problems.add(
                place(number),
                f"`{text}` hides nothing here: students would get what it marks. "
                "Solutions go between `# BEGIN SOLUTION` and `# END SOLUTION` in "
                "the reference, and hidden checks in hidden_checks.py",
            )
    problems.raise_if_any()


def parse(source: str, path: Path) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise AuthoringError(f"{path}:{error.lineno}", f"SyntaxError: {error.msg}") from None


@functools.lru_cache(maxsize=8)
def without_docstrings(source: str) -> str:
    """Each is emptied, and every line keeps its number."""
    if HEADING.match(source):
        modules = modules_in(source, "")
        return joined({name: without_docstrings(text) for name, text in modules.items()}, "")
    lines = source.split("\n")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node):
            text, start = node.body[0], getattr(node, "lineno", 0)
            if text.lineno > start and text.end_lineno:
                blank = [""] * (text.end_lineno - text.lineno)
                lines[text.lineno - 1 : text.end_lineno] = [" " * text.col_offset + '""', *blank]
    return "\n".join(lines)


def remove_docstrings(tree: ast.AST) -> bool:
    """Returns whether there were any."""
    documented = [
        node
        for node in ast.walk(tree)
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node, clean=False) is not None
    ]
    for node in documented:
        node.body = node.body[1:] or [ast.Pass()]
    return bool(documented)
