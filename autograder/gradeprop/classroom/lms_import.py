"""The file of marks that an LMS imports: the roster's own columns for who is who, and one more."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gradeprop.classroom.kept import Entry
from gradeprop.classroom.origin import Layout
from gradeprop.classroom.people import names_a_student
from gradeprop.classroom.roster import Member, Roster
from gradeprop.classroom.tables import as_text, csv_bytes, number, plain
from gradeprop.errors import AuthoringError, some_of
from gradeprop.feedback.text import points_text
from gradeprop.model.config import Config

# Canvas takes these only in this order.
_CANVAS_STUDENT = ("Student", "ID", "SIS User ID", "SIS Login ID", "Section")
# Any other column would overwrite Moodle's comments, or become a new one in Blackboard.
_STUDENT_COLUMNS: dict[Layout | None, tuple[str, ...]] = {
    "moodle": ("identifier", "fullname", "lastmodifiedgrade"),
    "blackboard": ("lastname", "firstname", "username", "studentid"),
}
_ASSIGNMENT = {
    "canvas": re.compile(r"(?P<title>.+) \(\d+\)"),
    "blackboard": re.compile(
        r"(?P<title>.+?) *(?:\[[^\[\]]*?(?P<points>\d[\d.,]*) (?P<shown>[^\[\]]+)\])? *\|\d+"
    ),
}


class _Column(NamedTuple):
    heading: str
    # As the gradebook has them, if it does.
    points: str = ""


class LmsImport:
    def __init__(self, roster: Roster, config: Config, name: str, column: str | None) -> None:
        """Raises unless it is clear which column is this assignment's, and its total is ours."""
        self._roster, self._total = roster, config.total
        self._column = self._find_column([column] if column else [config.title, name])
        if (points := number(self._column.points)) is not None and points != config.total:
            raise AuthoringError(
                roster.table.path,
                f"{self._column.heading!r} is out of {points:g}, and {name} out of "
                f"{config.total:g}. Make them the same, in the LMS or in assignment.toml",
            )

    @property
    def heading(self) -> str:
        return self._column.heading

    def objection(self, member: Member, mark: float) -> str:
        """Why this mark must not, or cannot, be imported."""
        if member.row.cells.get(plain(self._column.heading), "").upper() == "EX":
            return "excused in the gradebook"
        if self._roster.lms == "moodle" and round(mark, 2) > self._total:
            return "above the maximum, which Moodle would skip"
        return ""

    def csv(self, marks: Iterable[tuple[Entry, Member, float]]) -> bytes:
        """Those with no mark have no row, since an empty cell can erase a mark."""
        lms, headings = self._roster.lms, self._roster.table.headings
        if lms == "canvas":
            columns = {plain(heading): heading for heading in _CANVAS_STUDENT}
        else:
            wanted = _STUDENT_COLUMNS.get(lms) or [*filter(names_a_student, headings)]
            columns = {name: heading for name, heading in headings.items() if name in wanted}
        rows = [[*map(as_text, [*columns.values(), self._column.heading])]]
        if lms == "canvas":
            rows.append(["    Points Possible", *[""] * (len(columns) - 1), f"{self._total:g}"])
        for entry, member, mark in marks:
            cells = {"student": member.student.name} | member.row.cells
            account = entry.origin.account
            if entry.origin.layout == "blackboard" and cells.get("username") == account.lstrip("0"):
                cells["username"] = account  # With the zeros that a spreadsheet dropped.
            texts = (cells.get(name, "") for name in columns)
            rows.append([*(t if t == "-" else as_text(t) for t in texts), points_text(mark)])
        return csv_bytes(rows, quotes_all=lms == "blackboard")

    def _find_column(self, titles: list[str]) -> _Column:
        lms, table = self._roster.lms, self._roster.table
        if lms == "moodle":
            if "lastmodifiedgrade" not in table.headings:
                problem = 'Moodle takes no worksheet without "Last modified (grade)"'
                raise AuthoringError(table.path, f"{problem}; download it again")
            return _Column(table.headings["grade"], table.rows[0].cells.get("maximumgrade", ""))
        pattern = _ASSIGNMENT.get(lms or "")
        offered = [m for h in table.headings.values() if pattern and (m := pattern.fullmatch(h))]
        if not offered:
            return _Column(titles[0])
        wanted = {*map(plain, titles)}
        fitting = [m for m in offered if not wanted.isdisjoint(map(plain, (m[0], m["title"])))]
        if len(fitting) != 1:
            raise AuthoringError(
                table.path,
                f"{len(fitting) or 'no'} columns are named {' or '.join(map(repr, titles))}. Pass "
                f"--column with one of: {some_of((repr(m[0]) for m in fitting or offered), 40)}",
            )
        [found] = fitting
        if lms == "canvas":
            about = (r for r in table.rows if "pointspossible" in map(plain, r.cells.values()))
            return _Column(found[0], next((row.cells[plain(found[0])] for row in about), ""))
        if (found["shown"] or "").startswith(("Percentage", "Letter", "Complete")):
            problem = f"{found[0]!r} does not take points; make its primary display Score"
            raise AuthoringError(table.path, problem)
        return _Column(found[0], found["points"] or "")
