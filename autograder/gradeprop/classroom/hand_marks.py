"""Marks for written exercises, from the markers' spreadsheets."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from gradeprop.classroom.people import NEEDED_COLUMNS, Directory, Owner, names_a_student
from gradeprop.classroom.tables import Row, number, plain, read_table
from gradeprop.errors import AuthoringError, GradepropError, Problems
from gradeprop.model.config import Config


def read_hand_marks(
    paths: Iterable[Path], config: Config, directory: Directory[Owner]
) -> dict[Owner, dict[str, float]]:
    """The members of a group share an upload, so their marks must agree."""
    columns = {plain(config.exercises[name].title): name for name in config.written}
    columns |= {plain(name): name for name in config.written}
    needs = f"{NEEDED_COLUMNS}, and one named {' or '.join(config.written)}"
    marks: dict[Owner, dict[str, float]] = defaultdict(dict)
    first: dict[tuple[object, str], tuple[float, str]] = {}
    problems = Problems()
    for path in paths:
        if not columns:
            raise GradepropError("--marks needs an exercise with `written = true`")
        table = read_table(path, lambda name: names_a_student(name) or name in columns, needs)
        if columns.keys().isdisjoint(table.headings):
            raise AuthoringError(path, f"it needs {needs}")
        for row in table.rows:
            for column in (column for column in columns if row.cells.get(column)):
                with problems.gathering():
                    owner, exercise = directory.owner_of(row), columns[column]
                    mark = _mark(row, column, config.written[exercise])
                    key = (owner.entry or owner, exercise)
                    earlier, where = first.setdefault(key, (mark, row.where))
                    if earlier != mark:
                        problem = f"{owner} has {mark:g} for {exercise}, but {earlier:g} at {where}"
                        raise AuthoringError(row.where, problem)
                    marks[owner][exercise] = mark
    problems.raise_if_any()
    return marks


def _mark(row: Row, column: str, points: float) -> float:
    mark = number(row.cells[column])
    if mark is None or not 0 <= mark <= points:
        problem = f"{row.cells[column]!r} is not a mark from 0 to {points:g}"
        raise AuthoringError(row.where, f"{problem}; leave a cell empty until it is marked")
    return mark
