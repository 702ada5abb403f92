"""Bringing the roster, the late policy and the hand marks to a class's entries."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gradeprop.classroom.export_metadata import Student
from gradeprop.classroom.hand_marks import read_hand_marks
from gradeprop.classroom.kept import Entry
from gradeprop.classroom.lateness import Lateness, read_extensions
from gradeprop.classroom.people import Clue, Directory, Owner
from gradeprop.classroom.roster import Match, Member, Roster, clue_of, clues_of, named
from gradeprop.errors import GradepropError, some_of
from gradeprop.model.config import Config

# Canvas lists the account behind its Student View with the class.
_TEST_STUDENT = "Student, Test"


class MarkingOptions(NamedTuple):
    """Each is named as its option is."""

    roster: Path | None = None
    marks: tuple[Path, ...] = ()
    due: str | None = None
    extensions: Path | None = None
    timezone: str | None = None
    column: str | None = None

    def files(self) -> list[Path]:
        return [path for path in (self.roster, self.extensions, *self.marks) if path]


class Marked(NamedTuple):
    entries: list[Entry]
    # By entry.
    members: dict[str, tuple[Member, ...]]
    absent: tuple[Student, ...]
    warnings: list[str]


class Marking:
    def __init__(self, config: Config, options: MarkingOptions) -> None:
        self._config, self._options = config, options
        if not options.due and (options.extensions or options.timezone):
            raise GradepropError("--extensions and --timezone need --due")
        if options.column and not options.roster:
            raise GradepropError("--column needs --roster")
        if options.due and not config.policy.late:
            raise GradepropError("--due needs `late` under [policy] in assignment.toml")
        self.roster = Roster(options.roster) if options.roster else None

    def with_names(self, entries: list[Entry]) -> list[Entry]:
        return [named(e, self.roster.match_one(e)) for e in entries] if self.roster else entries

    def apply(self, entries: list[Entry]) -> Marked:
        """Raises if a row of the extensions or the marks is not clearly one student's."""
        matches = self.roster.match(entries) if self.roster else [Match()] * len(entries)
        # Nothing stays from an earlier run's tables.
        entries = [
            replace(
                named(e, m), mismatch=m.problem, days_late=0, penalty_percent=0, has_no_time=False
            )
            for e, m in zip(entries, matches)
        ]
        members = {entry.id: match.members for entry, match in zip(entries, matches)}
        others = self._without_an_upload(matches)
        directory = Directory(_owners(entries, members, others))
        warnings, hand_marks = [], defaultdict[str, dict[str, float]](dict)
        for owner, marks in read_hand_marks(self._options.marks, self._config, directory).items():
            hand_marks[owner.entry] |= marks
            if not owner.entry:
                warnings.append(f"{owner} has hand marks but no upload, so they are not counted.")
        entries = [replace(entry, hand_marks=hand_marks[entry.id]) for entry in entries]
        if by_name := [entry.id for entry, match in zip(entries, matches) if match.is_by_name]:
            warnings.append(f"Matched to the roster by name alone: {some_of(by_name)}.")
        if drafts := [id for id, own in members.items() if any(map(_is_draft, own))]:
            warnings.append(f"Graded, though Moodle has them as drafts: {some_of(drafts)}.")
        if self._config.policy.late and not self._options.due:
            warnings.append("No late penalty was taken: that needs --due.")
        unclear = {str(member) for match in matches for member in match.candidates}
        absent = tuple(
            m.student for m in others if str(m) not in unclear and m.student.name != _TEST_STUDENT
        )
        return Marked(self._with_lateness(entries, members, directory), members, absent, warnings)

    def _without_an_upload(self, matches: list[Match]) -> list[Member]:
        taken = {member.row.where for match in matches for member in match.members}
        return [m for m in (self.roster.members if self.roster else ()) if m.row.where not in taken]

    def _with_lateness(
        self,
        entries: list[Entry],
        members: dict[str, tuple[Member, ...]],
        directory: Directory[Owner],
    ) -> list[Entry]:
        options, policy = self._options, self._config.policy.late
        if not (options.due and policy):
            return entries
        table = self.roster.table if self.roster else None
        lateness = Lateness(policy, options.due, options.timezone, table)
        if options.extensions:
            lateness.grant(read_extensions(options.extensions), directory)
        return [lateness.apply(entry, [m.row for m in members[entry.id]]) for entry in entries]


def _is_draft(member: Member) -> bool:
    return member.row.cells.get("status", "").startswith("Draft")


def _owners(
    entries: list[Entry], members: dict[str, tuple[Member, ...]], others: list[Member]
) -> Iterator[tuple[Owner, list[Clue]]]:
    for entry in entries:
        known = [[*member.clues, *clues_of(member.student)] for member in members[entry.id]]
        students = [member.student for member in members[entry.id]] or entry.students
        for position, (student, clues) in enumerate(
            zip(students, known or map(clues_of, students))
        ):
            # These stand for a whole group, and so for its first member.
            shared = [Clue("submission", entry.id), clue_of(entry.origin)] * (position == 0)
            yield Owner(student.name, entry.id), [*clues, *shared]
    for member in others:
        yield Owner(str(member), ""), [*member.clues, *clues_of(member.student)]
