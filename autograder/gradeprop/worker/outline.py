"""Where the statements of a file begin and end, when Python cannot read it.

`ast` stops at the first error, and `tokenize` recovers differently in each version of Python. This
goes by quotes, brackets and indentation alone, so every machine divides a file in the same way.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

DEFINITION = re.compile(r"\s*(?:async\s+)?(def|class)\s+(\w+)")
NOTEBOOK_LINE = re.compile(r"[ \t]*[!%](?:.*\\\n)*.*\n")

_TOKEN = re.compile(
    r"""("{3}|'{3})(?:(?:\\.|[^\\])*?\1|[^\n]*)"""
    r"""|"(?:\\.|[^\\"\n])*"?|'(?:\\.|[^\\'\n])*'?|#[^\n]*|\\\n|[][(){}\n]""",
    re.DOTALL,
)
_BLANK_LINES = re.compile(r"(?:[ \t\f]*(?:#.*)?\n)*")
_MARGIN = re.compile(r"[ \t]*")
_COLON_AT_END = re.compile(r":[ \t]*(#.*)?\n\Z")
_BEFORE_A_DOCSTRING = re.compile(r":[ \t]*\n[ \t]+r?['\"]{3}\Z")
_COMPOUND = re.compile(r"\s*(async|class|def|for|if|try|while|with)\b")
_CLAUSE = re.compile(r"\s*(elif|else|except|finally)\b")
_ONLY_IN_A_FUNCTION = re.compile(r"\b(return|self)\b")
# These keep the time linear, whatever the file holds.
_MAX_OPEN_BRACKETS = 20
_MAX_DECORATORS = 20


class Line(NamedTuple):
    """A logical line. Its text runs on over the blank lines and the comments that follow it."""

    number: int
    text: str
    margin: str
    opens_block: bool

    @property
    def indent(self) -> int:
        return _width(self.margin)

    @property
    def is_decorator(self) -> bool:
        return self.text.startswith("@", len(self.margin))


def lines_of(source: str) -> Iterator[Line]:
    """The source must end with a newline."""
    start = _end_of(_BLANK_LINES, source, 0)
    number = source.count("\n", 0, start) + 1
    while start < len(source):
        end = _end_of_line(source, start)
        text = source[start : _end_of(_BLANK_LINES, source, end)]
        opens_block = bool(_COLON_AT_END.search(source, start, end))
        yield Line(number, text, _margin_at(source, start), opens_block)
        start, number = start + len(text), number + text.count("\n")


def statements_of(lines: list[Line], indent: int = 0) -> list[list[Line]]:
    """Those of a file or, at the indentation of its methods, those of a class's body."""
    divided: list[list[Line]] = []
    for line in lines:
        if divided and _continues(divided[-1], line, indent):
            divided[-1].append(line)
        else:
            divided.append([line])
    statements: list[list[Line]] = []
    for statement in divided:
        # A line that has lost its indentation cuts a function in two.
        is_rest = statement[0].indent > indent and not DEFINITION.match(head_of(statement).text)
        is_rest &= any(_ONLY_IN_A_FUNCTION.search(line.text) for line in statement)
        if is_rest and len(statements) > 1 and DEFINITION.match(head_of(statements[-2]).text):
            rest = statements.pop() + statement
            statements[-1] += rest
        else:
            statements.append(statement)
    return statements


def head_of(statement: list[Line]) -> Line:
    start = statement[: _MAX_DECORATORS + 1]
    return next((line for line in start if not line.is_decorator), start[-1])


def _continues(statement: list[Line], line: Line, indent: int) -> bool:
    head = head_of(statement)
    starts_definition = line.is_decorator or bool(DEFINITION.match(line.text))
    if head.is_decorator:
        return starts_definition
    if line.indent <= indent:
        return bool(_CLAUSE.match(line.text)) or (line.indent < indent and not starts_definition)
    kind, body = DEFINITION.match(head.text), statement.index(head) + 1
    if starts_definition and kind and kind[1] == "def" and body < len(statement):
        return line.indent >= statement[body].indent
    return head.opens_block or bool(_COMPOUND.match(head.text)) or head.indent > indent


def _end_of_line(source: str, start: int) -> int:
    if command := NOTEBOOK_LINE.match(source, start):
        return command.end()
    indent, position, depth = _width(_margin_at(source, start)), start, 0
    # Where the line ends if a bracket proves never to be closed.
    fallback = 0
    while token := _TOKEN.search(source, position):
        text, position = token[0], token.end()
        if token[1] and _BEFORE_A_DOCSTRING.search(text) and re.search(r"\n\s*(def|class) ", text):
            # It was never closed: these quotes open the next definition's docstring.
            position = source.index("\n", token.start())
        depth += (text in "([{") - (text in ")]}")
        if text != "\n":
            continue
        if depth <= 0:
            return position
        following = _end_of(_BLANK_LINES, source, position)
        margin = _margin_at(source, following)
        closes = source.startswith((")", "]", "}"), following + len(margin))
        if not (fallback or closes) and _width(margin) <= indent:
            fallback = position
        if depth > _MAX_OPEN_BRACKETS or DEFINITION.match(source, following):
            return fallback or position
        position = following
    return fallback or len(source)


def _end_of(pattern: re.Pattern[str], source: str, start: int) -> int:
    return found.end() if (found := pattern.match(source, start)) else start


def _margin_at(source: str, start: int) -> str:
    return source[start : _end_of(_MARGIN, source, start)]


def _width(margin: str) -> int:
    return len(margin.expandtabs(4))
