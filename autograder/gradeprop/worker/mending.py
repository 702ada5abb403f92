"""Cutting out of a file what Python cannot read. Every other line keeps its number."""

import re
import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gradeprop.worker.missing import MISSING
from gradeprop.worker.outline import (
    DEFINITION,
    NOTEBOOK_LINE,
    Line,
    head_of,
    lines_of,
    statements_of,
)

_MAX_CUTS = 300
_MAX_LINES = 10_000
_TARGETS = re.compile(r"\s*(?:from\s+\S+\s+)?import\s([^#]*)|([\w ,]+)(?::[^=\n]*)?=")
_METHOD = re.compile(r"\s*def\s+\w+\s*\(\s*(self|cls)\b")

# Raises SyntaxError for source that cannot be read.
Reader = Callable[[str], object]


class Cut(NamedTuple):
    """The lines from `first` to `last` are gone, for an error on `line`."""

    first: int
    last: int
    line: int
    problem: str
    # What they would have defined. A method goes by the name of its class and its own, dotted.
    names: tuple[str, ...] = ()
    stand_in: str = ""


def mended(source: str, read: Reader) -> tuple[str, list[Cut]] | None:
    """None if the file is too long, or has too many errors, to be taken for a solution."""
    if source.count("\n") > _MAX_LINES:
        return None
    source += "\n"
    cuts: list[Cut] = []
    for cut in _cuts(list(lines_of(source)), read):
        cuts.append(cut)
        if len(cuts) > _MAX_CUTS:
            return None
    return _without(source, cuts), sorted(cuts)


def _cuts(lines: list[Line], read: Reader) -> Iterator[Cut]:
    kept: list[Line] = []
    for line, following in zip(lines, [*lines[1:], None]):
        if not (command := NOTEBOOK_LINE.match(line.text)):
            kept.append(line)
            continue
        is_whole_block = bool(kept) and kept[-1].opens_block and line.indent > kept[-1].indent
        is_whole_block &= not following or following.indent < line.indent
        stand_in = f"{line.margin}pass" * is_whole_block
        last = line.number + command[0].count("\n") - 1
        problem = "Lines that start with ! or % work only in a notebook."
        yield Cut(line.number, last, line.number, problem, stand_in=stand_in)
        blank = stand_in + "\n" * line.text.count("\n")
        if stand_in:
            kept.append(line._replace(text=blank, opens_block=False))
        elif kept:
            kept[-1] = kept[-1]._replace(text=kept[-1].text + blank)
    statements = statements_of(kept)
    for index, statement in enumerate(statements):
        # Only these depend on what comes before them.
        is_future = statement[0].text.startswith("from __future__")
        before = "".join(_text(other) for other in statements[: min(index, 9) * is_future])
        if cut := _cut_if_unreadable(statement, read, before):
            yield from _cuts_within_class(statement, read) or [cut]


def _cuts_within_class(statement: list[Line], read: Reader) -> list[Cut]:
    """None, unless they leave a class that can be read."""
    head = head_of(statement)
    kind, body = DEFINITION.match(head.text), statement[statement.index(head) + 1 :]
    if not (kind and kind[1] == "class" and body):
        return []
    methods = (line for line in body if _METHOD.match(line.text))
    margin = statistics.mode(line.margin for line in (*methods, body[0]))
    cuts = []
    for member in statements_of(body, head._replace(margin=margin).indent):
        if cut := _cut_if_unreadable(member, read, f"class _:\n{margin}pass\n"):
            # With the method merely gone, an inherited one would run and nothing would say why.
            method = DEFINITION.match(head_of(member).text)
            names: tuple[str, ...] = ()
            stand_in = "pass"
            if method:
                names = (name := f"{kind[2]}.{method[2]}",)
                stand_in = f"{method[2]} = {MISSING}[{name!r}]"
            cuts.append(cut._replace(names=names, stand_in=margin + stand_in))
    try:
        read(_without(_text(statement), cuts, statement[0].number))
    except SyntaxError:
        return []
    return cuts


def _cut_if_unreadable(statement: list[Line], read: Reader, before: str) -> Cut | None:
    text, first = _text(statement), statement[0].number
    try:
        read(before + text)
    except SyntaxError as error:
        shift, last = first - 1 - before.count("\n"), first + text.rstrip().count("\n")
        message = re.sub(r"(?<=line )\d+", lambda found: str(int(found[0]) + shift), error.msg)
        message = re.sub(r" \(detected at line \d+\)", "", message)
        line = min(max((error.lineno or 1) + shift, first), last)
        return Cut(first, last, line, f"{type(error).__name__}: {message}", _names(statement))
    return None


def _names(statement: list[Line]) -> tuple[str, ...]:
    head = head_of(statement).text
    if definition := DEFINITION.match(head):
        return (definition[2],)
    targets = _TARGETS.match(head)
    return tuple(re.findall(r"\w+", targets[1] or targets[2] or "")) if targets else ()


def _text(statement: list[Line]) -> str:
    return "".join(line.text for line in statement)


def _without(source: str, cuts: list[Cut], first: int = 1) -> str:
    lines = source.split("\n")
    # A notebook's line may lie inside a statement that goes too.
    for cut in sorted(cuts, key=lambda cut: cut.last - cut.first):
        blank = [""] * (cut.last - cut.first)
        lines[cut.first - first : cut.last - first + 1] = [cut.stand_in, *blank]
    return "\n".join(lines)
