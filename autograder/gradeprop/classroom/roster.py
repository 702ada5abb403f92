"""Who is in the class, from an LMS's gradebook or any list, and which upload is whose."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import msgspec

from gradeprop.classroom.export_metadata import Student
from gradeprop.classroom.kept import Entry
from gradeprop.classroom.origin import Layout, Origin
from gradeprop.classroom.people import (
    NEEDED_COLUMNS,
    Clue,
    Directory,
    Kind,
    NoMatchError,
    clues_in,
    name_key,
    names_a_student,
)
from gradeprop.classroom.tables import Row, Table, plain, read_table
from gradeprop.errors import AuthoringError, some_of

# Columns that name an upload. Several rows may name the same one.
_SHARED_COLUMNS = ("submission", "studentrepositoryname", "group")


class Member(NamedTuple):
    student: Student
    clues: tuple[Clue, ...]
    row: Row

    def __str__(self) -> str:
        return f"{self.student.name}, {self.row.where}"


class Match(NamedTuple):
    """An entry's rows, or why it has none."""

    members: tuple[Member, ...] = ()
    problem: str = ""
    is_by_name: bool = False
    # The rows that it may be, if it is none for certain.
    candidates: tuple[object, ...] = ()


class Roster:
    def __init__(self, path: Path) -> None:
        self.table = read_table(path, names_a_student, f"{NEEDED_COLUMNS}, in English")
        self.lms = _lms_of(self.table)
        distinct: dict[object, Member] = {}
        for member in filter(None, map(self._member, self.table.rows)):
            # A student may be listed for each section. Two rows with only a name may be two people.
            has_id = any(clue.kind != "name" for clue in member.clues)
            distinct.setdefault(member.clues if has_id else member.row.where, member)
        self.members = list(distinct.values())
        if not self.members:
            raise AuthoringError(path, "it lists no students")
        self._directory = Directory((member, member.clues) for member in self.members)
        self._groups: dict[tuple[str, str], list[Member]] = defaultdict(list)
        for member in self.members:
            for column in _SHARED_COLUMNS:
                if text := member.row.cells.get(column):
                    self._groups[column, _group_key(text)].append(member)

    def match(self, entries: list[Entry]) -> list[Match]:
        """If two uploads match one row, neither gets it."""
        matches = [self.match_one(entry) for entry in entries]
        claims = defaultdict(list)
        for entry, match in zip(entries, matches):
            for member in match.members:
                claims[member.row.where].append(entry.id)
        for position, match in enumerate(matches):
            for member in (m for m in match.members if len(claims[m.row.where]) > 1):
                uploads = some_of(claims[member.row.where], 3)
                matches[position] = Match(
                    problem=f"{uploads} all match [{member}]", candidates=match.members
                )
        return matches

    def match_one(self, entry: Entry) -> Match:
        origin = entry.origin
        if group := self._group_of(entry):
            return Match(tuple(group))
        try:
            found = [self._directory.find(clues) for clues in self._clues_of(entry)]
        except NoMatchError as error:
            return Match(problem=f"on the roster it {error}", candidates=error.candidates)
        members = tuple(member for member, _ in found)
        if origin.layout == self.lms == "moodle" and not _is_named_in(members[0], origin):
            return Match(problem=f"its number is that of [{members[0]}], but its name is not")
        # Anyone can take a GitHub name that is another student's login.
        is_guess = origin.layout == "git" and all(c.kind != "github" for c in members[0].clues)
        return Match(members, is_by_name=is_guess or any(by_name for _, by_name in found))

    def _group_of(self, entry: Entry) -> list[Member]:
        origin, keys = entry.origin, [("submission", entry.id)]
        keys += [("studentrepositoryname", origin.account)] * (origin.layout == "git")
        keys += [("group", origin.name)] * (origin.layout == "moodle")
        groups = (self._groups.get((column, _group_key(text))) for column, text in keys)
        return next(filter(None, groups), [])

    def _clues_of(self, entry: Entry) -> list[list[Clue]]:
        origin = entry.origin
        if origin.layout == "canvas" and self.lms != "canvas":
            raise AuthoringError(
                self.table.path,
                "a Canvas download has only Canvas's own IDs, so pass the export of its gradebook, "
                "with the columns Student, ID and Section",
            )
        if origin.layout == "moodle" and self.lms != "moodle":
            return [[Clue("name", origin.name)]]
        if origin.layout == "gradescope":
            return [clues_of(student) for student in entry.students]
        return [[clue_of(origin)]]

    def _member(self, row: Row) -> Member | None:
        clues = clues_in(row)
        if self.lms == "canvas":
            # Its first rows, such as "Points Possible", are about the assignments.
            if not row.cells["id"]:
                return None
            clues = [clue for clue in clues if clue.kind != "any"]
            clues += [Clue("account", row.cells["id"]), Clue("name", row.cells.get("student", ""))]
        elif self.lms == "moodle" and (id := re.search(r"\d+$", row.cells["identifier"])):
            clues.append(Clue("account", id[0]))

        def first(*kinds: Kind, having: str = "") -> str:
            texts = (c.text for kind in kinds for c in clues if c.kind == kind and having in c.text)
            return next(filter(None, texts), "")

        # In GitHub Classroom's roster the staff wrote the identifier, and the student the name.
        is_githubs = "githubid" in row.cells or "rosteridentifier" in row.cells
        name = first("any") if is_githubs else row.cells.get("student", "")
        student = Student(
            name or first("name", "any", "login", "github", "email", "sid"),
            first("sid") or row.cells.get("id", "") * (self.lms != "canvas"),
            first("email", "login", "any", having="@"),
        )
        return Member(student, tuple(clues), row) if plain(student.name) else None


def clues_of(student: Student) -> list[Clue]:
    return [Clue("name", student.name), Clue("sid", student.sid), Clue("email", student.email)]


def clue_of(origin: Origin) -> Clue:
    if origin.layout == "git":
        return Clue("github", origin.name)
    if origin.layout == "folders":
        return Clue("any", origin.account)
    return Clue("login" if origin.layout == "blackboard" else "account", origin.account)


def named(entry: Entry, match: Match) -> Entry:
    """Gradescope's export names its own students."""
    if entry.origin.layout == "gradescope":
        return entry
    students = tuple(member.student for member in match.members) or (Student(entry.origin.name),)
    return msgspec.structs.replace(entry, students=students)


def _group_key(text: str) -> str:
    """Moodle's download has spaces for the underscores in a group's name."""
    return unicodedata.normalize("NFC", text).casefold().replace("_", " ")


def _lms_of(table: Table) -> Layout | None:
    headings = table.headings.keys()
    if {"id", "section"} <= headings and not headings.isdisjoint({"student", "lastname"}):
        return "canvas"
    if {"identifier", "grade"} <= headings:
        return "moodle"
    has_its_columns = "lastaccess" in headings or any("|" in h for h in table.headings.values())
    return "blackboard" if "username" in headings and has_its_columns else None


def _is_named_in(member: Member, origin: Origin) -> bool:
    """Moodle numbers groups too, and each assignment afresh. Blind marking gives no names."""
    name = member.row.cells.get("fullname", "")
    return plain(name) in plain(origin.name) or name_key(name) == name_key(origin.name)
