"""Finding the student whom a file's name, or a row of a table, stands for."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Generic, Literal, NamedTuple, TypeVar

from gradeprop.classroom.tables import Row, plain
from gradeprop.errors import AuthoringError, some_of

# An account is an LMS's own number for a student. "any" is whichever kind fits.
Kind = Literal["sid", "email", "login", "account", "github", "submission", "name", "any"]
Person = TypeVar("Person")

NEEDED_COLUMNS = "a column named SID, email, username, ID, submission or name"
PLACEHOLDER = re.compile(r"[\W0x]*|n\W?a|none|null|unknown|tbd")

_HEADINGS: dict[Kind, str] = {
    "sid": "sid studentid sisuserid idnumber studentnumber studentno",
    "email": "email emailaddress mail",
    "login": "username login loginid sisloginid netid",
    "github": "github githubusername",
    "submission": "submission",
    "name": "name fullname studentname",
    "any": "student id userid identifier rosteridentifier",
}
_KINDS = {heading: kind for kind, headings in _HEADINGS.items() for heading in headings.split()}
_NAME_PARTS = ("firstname", "givenname", "lastname", "surname", "familyname")


class Clue(NamedTuple):
    kind: Kind
    text: str


class Owner(NamedTuple):
    """A student, and the id of their entry if they have one."""

    name: str
    entry: str

    def __str__(self) -> str:
        return f"{self.name} ({self.entry})" if self.entry not in ("", self.name) else self.name


class NoMatchError(Exception):
    """Its text goes after the clues: "matches nobody"."""

    def __init__(self, text: str, candidates: Iterable[object] = ()) -> None:
        super().__init__(text)
        self.candidates = tuple(candidates)


def names_a_student(heading: str) -> bool:
    return heading in _KINDS or heading in _NAME_PARTS


def clues_in(row: Row) -> list[Clue]:
    clues = [
        Clue(_KINDS[heading], text) for heading, text in row.cells.items() if heading in _KINDS
    ]
    clues.append(Clue("name", " ".join(row.cells.get(part, "") for part in _NAME_PARTS)))
    for clue in clues:
        if re.fullmatch(r"\d([.,]\d+)?E\+\d+", clue.text):
            raise AuthoringError(
                row.where,
                f"a spreadsheet has rounded an ID to {clue.text}. "
                "Format that column as text, and fill it in again",
            )
    return [Clue(kind, " ".join(text.split())) for kind, text in clues if text.strip()]


def name_key(name: str) -> str:
    """The same for "Last, First" and "First Last"."""
    return " ".join(sorted(filter(None, map(plain, re.split(r"[\s,_]+", name)))))


def _key(kind: Kind, text: str) -> str:
    if kind == "name":
        return name_key(text)
    key = unicodedata.normalize("NFKC", text).casefold()
    if kind == "sid" and PLACEHOLDER.fullmatch(key):
        return ""
    # A spreadsheet takes an ID for a number: it drops leading zeros, and may add a point.
    return number[1] if (number := re.fullmatch(r"0*(\d+)(?:[.,]0+)?", key)) else key


class Directory(Generic[Person]):
    def __init__(self, people: Iterable[tuple[Person, Iterable[Clue]]]) -> None:
        self._people: list[Person] = []
        self._index: dict[Kind, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for position, (person, clues) in enumerate(people):
            self._people.append(person)
            for clue in clues:
                kinds: list[Kind] = ["any", "name"] if clue.kind == "any" else [clue.kind]
                for kind in (kind for kind in kinds if _key(kind, clue.text)):
                    self._index[kind][_key(kind, clue.text)].add(position)

    def find(self, clues: list[Clue]) -> tuple[Person, bool]:
        """The one person whom the clues agree on, and whether only a name says so."""
        by_id, by_name, unknown = [], [], []
        for clue in (clue for clue in clues if _key(clue.kind, clue.text)):
            hits = dict(self._hits(clue))
            named = hits.pop("name", None)
            if hits:
                by_id.append(set[int]().union(*hits.values()))
            elif named:
                by_name.append(named)
            elif clue.kind != "name" and clue.kind in self._index:
                unknown.append(clue.text)
        # An ID that nobody has is a slip or a namesake's, and a name cannot tell which.
        if not by_id and (unknown or not by_name):
            raise NoMatchError(f"matches nobody{f': {unknown[0]} is unknown' if by_name else ''}")
        agreed = set.intersection(*by_id, *by_name)
        if len(agreed) != 1:
            several = [
                self._people[n] for n in sorted(agreed or set[int]().union(*by_id, *by_name))
            ]
            listed = some_of((f"[{person}]" for person in several), 3)
            raise NoMatchError(f"matches {len(several)} students: {listed}", several)
        return self._people[agreed.pop()], not by_id

    def owner_of(self, row: Row) -> Person:
        clues = clues_in(row)
        try:
            return self.find(clues)[0]
        except NoMatchError as error:
            said = ", ".join(repr(clue.text) for clue in clues) or "this row"
            raise AuthoringError(row.where, f"{said} {error}") from None

    def _hits(self, clue: Clue) -> Iterator[tuple[Kind, set[int]]]:
        """One course's SID is another's username, so a kind that nobody has stands for any."""
        kinds: list[Kind] = [*self._index]
        if clue.kind == "name":
            kinds = ["name"]
        elif clue.kind != "any":
            is_held = clue.kind in self._index
            kinds = [clue.kind, "any"] if is_held else [k for k in kinds if k != "account"]
        for kind in kinds:
            if found := self._index.get(kind, {}).get(_key(kind, clue.text)):
                yield kind, found
