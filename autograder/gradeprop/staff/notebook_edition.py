"""The handout as a notebook. It is made of the README and the stubs, so it holds nothing else."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt

from gradeprop.model.recording import Recording
from gradeprop.notebooks.flattening import Piece, in_order_of, pieces_of

_NUMBERED = re.compile(r"(?:Exercise )?(\d+)\b")
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
# For Jupyter, and for Colab. Each then shows only the cell's first line.
_FOLDED = {"jupyter": {"source_hidden": True}, "cellView": "form"}


class Texts(NamedTuple):
    set_up: str
    # How to work in the notebook.
    guide: str
    lesson: str
    # What to upload.
    ending: str


class _Cell(NamedTuple):
    is_code: bool
    text: str


def notebook_edition(public: Recording, texts: Texts) -> bytes:
    from nbformat import v4, writes

    cells = [
        # The same handout must give the same bytes.
        (v4.new_code_cell if is_code else v4.new_markdown_cell)(text.strip("\n"), id=f"cell-{n}")
        for n, (is_code, text) in enumerate(_cells(public, texts), 1)
    ]
    cells[0].metadata.update(_FOLDED)
    return f"{writes(v4.new_notebook(cells=cells, metadata=_METADATA))}\n".encode()


def _cells(public: Recording, texts: Texts) -> Iterator[_Cell]:
    numbers = {name: number for number, name in enumerate(public.config.exercises, 1)}
    uses = sorted((numbers[c.exercise], name) for c in public.checks for name in c.needs)
    first_use = {name: number for number, name in reversed(uses)}
    pieces = in_order_of(pieces_of(public.stubs, public.name), first_use)
    sections = _sections(texts.lesson)
    for name in public.config.written:
        title = f"{numbers[name]}. {public.config.exercises[name].title}"
        asking = (n for n, (number, _) in enumerate(sections, 1) if number == numbers[name])
        answer = f"### Your answer to {title}\n\nWrite it here, unless the question says where."
        sections.insert(max(asking, default=len(sections)), (numbers[name], answer))
    checked = _checked_after(pieces, public)
    yield _Cell(True, texts.set_up)
    opening = _take(sections, _length_of_opening(sections))
    yield from (*opening[:1], _Cell(False, texts.guide), *opening[1:])
    for index, piece in enumerate(pieces):
        reached = max((numbers[exercise] for exercise in checked[index]), default=0)
        due = (place for place, (number, _) in enumerate(sections, 1) if 0 < number <= reached)
        yield from _take(sections, max(due, default=0))
        text = f"```text\n{piece.text}\n```" if piece.is_docstring else piece.text
        yield _Cell(not piece.is_docstring, text)
        if checked[index]:
            yield _Cell(True, f"%gradeprop test {' '.join(checked[index])}")
    yield from _take(sections, len(sections))
    yield _Cell(False, "## Everything together")
    yield _Cell(True, "%gradeprop test")
    yield _Cell(False, texts.ending)


def _checked_after(pieces: list[Piece], public: Recording) -> dict[int, list[str]]:
    """An exercise follows each stub that it is the first to need, and the last piece it needs."""
    places = {piece.defines: index for index, piece in enumerate(pieces) if piece.defines}
    needs: dict[str, set[str]] = {exercise: set() for exercise in public.config.exercises}
    for check in public.checks:
        needs[check.exercise] |= {*check.uses, *check.traces.reaches}
    found: dict[int, list[str]] = defaultdict(list)
    taken: set[str] = set()
    for exercise, names in needs.items():
        # A method goes by its class's name and its own, and several exercises may share a class.
        homes = {n: places[top] for n in names if (top := n.partition(".")[0]) in places}
        new = {index for name, index in homes.items() if name not in taken}
        stubs = {index for index in new if "NotImplementedError" in pieces[index].text}
        for index in stubs | set(sorted(homes.values())[-1:]):
            found[index].append(exercise)
        taken |= names
    return found


def _sections(lesson: str) -> list[tuple[int, str]]:
    """Each with the number of the exercise that its heading, or its chapter's, starts with."""
    lines, starts, of_chapter = lesson.split("\n"), {0: 0}, 0
    for opening, inline in itertools.pairwise(MarkdownIt().parse(lesson)):
        if opening.type == "heading_open" and opening.tag <= "h3" and opening.map:
            number = int(found[1]) if (found := _NUMBERED.match(inline.content)) else 0
            of_chapter = of_chapter if opening.tag == "h3" else number
            starts[opening.map[0]] = number or of_chapter
    bounds = itertools.pairwise([*starts, len(lines)])
    return [(starts[start], "\n".join(lines[start:end])) for start, end in bounds]


def _length_of_opening(sections: list[tuple[int, str]]) -> int:
    """How many come before the first line of code."""
    numbered = (place for place, (number, _) in enumerate(sections) if number)
    listing = (n for n, (_, text) in enumerate(sections, 1) if re.match(r"#+ Exercises\b", text))
    return next(itertools.chain(numbered, listing), len(sections))


def _take(sections: list[tuple[int, str]], count: int) -> list[_Cell]:
    taken, sections[:count] = sections[:count], []
    return [_Cell(False, text) for _, text in taken if text.strip()]
