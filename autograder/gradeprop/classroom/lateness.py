"""The late policy for a download, from a due date and a table of extensions."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import msgspec

from gradeprop.classroom.dates import Clock, day_comes_first, read_time
from gradeprop.classroom.kept import Entry
from gradeprop.classroom.people import NEEDED_COLUMNS, Directory, Owner, names_a_student
from gradeprop.classroom.tables import Row, Table, number, read_table
from gradeprop.errors import AuthoringError, Problems
from gradeprop.gradescope.policy import late_penalty
from gradeprop.model.config import LatePenalty

_DUE = (
    "due",
    "duedate",
    "newdue",
    "newduedate",
    "extendeddue",
    "extendedduedate",
    "deadline",
    "until",
)
_DAYS = ("days", "extradays")
_SUBMITTED = ("submitted", "submittedat")
# Moodle's worksheet, and GitHub Classroom's grades.
_SUBMITTED_ON_A_ROSTER = (*_SUBMITTED, "lastmodifiedsubmission", "submissiontimestamp")
_MOODLE_EXTENSION = re.compile(r"Extension granted until: (.+?)(?: -|$)")
_MAX_DAYS = 366
_NEEDS = f"{NEEDED_COLUMNS}, and one named due, days or submitted"


class _Extension(NamedTuple):
    due: datetime | None
    submitted: datetime | None


def read_extensions(path: Path) -> Table:
    columns = (*_DUE, *_DAYS, *_SUBMITTED)
    table = read_table(path, lambda name: names_a_student(name) or name in columns, _NEEDS)
    if table.headings.keys().isdisjoint(columns):
        raise AuthoringError(path, f"it needs {_NEEDS}")
    return table


class Lateness:
    def __init__(
        self, policy: LatePenalty, due: str, zone: str | None, roster: Table | None
    ) -> None:
        self._policy, self._typed_due = policy, read_time(due, "--due")
        self._clock = Clock(zone, self._typed_due)
        self._due = self._clock.moment(self._typed_due)
        self._roster_order = _order_in(roster.rows if roster else [], _SUBMITTED_ON_A_ROSTER)
        self._extensions: dict[str, list[_Extension]] = defaultdict(list)

    def grant(self, table: Table, directory: Directory[Owner]) -> None:
        problems, order = Problems(), _order_in(table.rows, (*_DUE, *_SUBMITTED))
        seen: dict[Owner, tuple[_Extension, str]] = {}
        for row in table.rows:
            with problems.gathering():
                extension = _Extension(self._due_in(row, order), self._time(row, _SUBMITTED, order))
                if not any(extension):
                    continue
                owner = directory.owner_of(row)
                earlier, where = seen.setdefault(owner, (extension, row.where))
                if earlier != extension:
                    problems.add(row.where, f"{owner} has another date at {where}; keep one row")
                self._extensions[owner.entry].append(extension)
        problems.raise_if_any()

    def apply(self, entry: Entry, rows: list[Row]) -> Entry:
        """`rows` are the roster's. A group has its latest member's due date."""
        own, origin = self._extensions[entry.id], entry.origin
        due = max([self._due, *(e.due for e in own if e.due), *self._moodles_dates(rows)])
        listed = (self._time(row, _SUBMITTED_ON_A_ROSTER, self._roster_order) for row in rows)
        submitted = (
            max((e.submitted for e in own if e.submitted), default=None)
            or max(filter(None, listed), default=None)
            or (origin.submitted and self._clock.moment(origin.submitted))
        )
        if not submitted:
            is_on_time = origin.layout == "canvas" and not origin.is_marked_late
            return msgspec.structs.replace(entry, has_no_time=not is_on_time)
        days, percent = late_penalty(self._policy, submitted, due)
        return msgspec.structs.replace(entry, days_late=days, penalty_percent=percent)

    def _due_in(self, row: Row, order: bool | None) -> datetime | None:
        due = self._time(row, _DUE, order)
        for text in _filled(row, _DAYS):
            days = number(re.sub(r"(?i) *days?$", "", text))
            if due and due != self._due:
                raise AuthoringError(row.where, "give a due date or a number of days, not both")
            if days is None or not 0 <= days <= _MAX_DAYS:
                raise AuthoringError(row.where, f"{text!r} is not from 0 to {_MAX_DAYS} days")
            return self._clock.moment(self._typed_due + timedelta(days))
        if due and not self._due <= due <= self._due + timedelta(_MAX_DAYS):
            problem = f"{due:%d %B %Y, %H:%M} is not within a year after the due date"
            raise AuthoringError(row.where, problem)
        return due

    def _moodles_dates(self, rows: list[Row]) -> list[datetime]:
        """Its worksheet shows extensions in the status, and overrides in a column."""
        found = []
        for row in (row for row in rows if "lastmodifiedsubmission" in row.cells):
            texts = [
                *_MOODLE_EXTENSION.findall(row.cells.get("status", "")),
                *_filled(row, ["duedate"]),
            ]
            found += [read_time(text, row.where, self._roster_order) for text in texts]
        return [*map(self._clock.moment, found)]

    def _time(self, row: Row, columns: Iterable[str], order: bool | None) -> datetime | None:
        """The latest, as a row may have the old due date beside the new one."""
        times = (read_time(text, row.where, order) for text in _filled(row, columns))
        return max(map(self._clock.moment, times), default=None)


def _filled(row: Row, columns: Iterable[str]) -> list[str]:
    return [text for name in columns if (text := row.cells.get(name, "")).strip("-")]


def _order_in(rows: list[Row], columns: tuple[str, ...]) -> bool | None:
    return day_comes_first(row.cells.get(name, "") for row in rows for name in columns)
