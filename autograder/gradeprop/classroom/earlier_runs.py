"""Who was graded into an --out folder before, so that a run on part of a class keeps the rest."""

import csv
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import msgspec

from gradeprop.classroom.export_metadata import Student
from gradeprop.classroom.ledger import Ledger
from gradeprop.classroom.roster import Hand
from gradeprop.errors import GradepropError
from gradeprop.files import write_atomically
from gradeprop.records.report import Report

_INDEX = "index.json"


class Entry(msgspec.Struct, frozen=True):
    id: str
    students: tuple[Student, ...]
    earlier_score: float | None
    # The report's name in the ledger.
    report: str


class _Index(msgspec.Struct, kw_only=True):
    format: int = 1
    entries: list[Entry]


def save_entries(ledger: Ledger, entries: list[Entry]) -> None:
    write_atomically(ledger.folder / _INDEX, msgspec.json.encode(_Index(entries=entries)))


def entries_to_keep(
    out: Path, ledger: Ledger, earlier: list[Entry], hands: list[Hand]
) -> list[Entry]:
    """Those of students who are not among `hands`. A newer upload replaces a student's row."""
    present = {key for hand in hands for student in hand.students for key in _keys(student)}
    ids, kept = {hand.id.lower() for hand in hands}, []
    taken = ids | {entry.id.lower() for entry in earlier}
    for entry in earlier:
        students = tuple(s for s in entry.students if present.isdisjoint(_keys(s)))
        id = entry.id
        if id.lower() in ids:  # Two exports can number their submissions alike.
            students = tuple(student for student in students if _keys(student))
            while id.lower() in taken:
                id += "_"
        if students and not ledger.holds(entry.report):
            raise _unreadable(out, f"the report of {entry.id} is missing or damaged")
        if students:
            taken.add(id.lower())
            kept.append(msgspec.structs.replace(entry, id=id, students=students))
    return kept


def _keys(student: Student) -> set[str]:
    return {f"{kind} {v.lower()}" for kind, v in (("sid", student.sid), ("@", student.email)) if v}


def read_entries(out: Path, ledger: Ledger) -> list[Entry]:
    try:
        index = msgspec.json.decode((ledger.folder / _INDEX).read_bytes(), type=_Index)
    except (FileNotFoundError, msgspec.DecodeError):
        return _entries_from_outputs(out, ledger)
    if index.format > 1:
        raise GradepropError(f"{out} has format {index.format}: it needs a newer gradeprop")
    return index.entries


def _entries_from_outputs(out: Path, ledger: Ledger) -> list[Entry]:
    """With no index, as in the first release, each result is matched to its kept report."""
    students: dict[str, list[Student]] = defaultdict(list)
    reports = {_fingerprint(report): name for name, report in ledger.all()}
    try:
        if (out / "grades.csv").exists():
            with (out / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
                for row in csv.DictReader(file, restval=""):
                    id, *cells = (
                        row[c].removeprefix("'") for c in ("submission", "name", "SID", "email")
                    )
                    students[id].append(Student(*cells))
        entries = []
        for path in sorted(out.glob("results/*.json")):
            results, id = json.loads(path.read_bytes()), path.stem
            tests = [
                (t["extra_data"]["outcome"], t["score"])
                for t in results["tests"]
                if "extra_data" in t
            ]
            found = repr(
                (results["extra_data"]["build"], float(results["execution_time"]), _plain(tests))
            )
            entries.append(
                Entry(id, tuple(students[id] or [Student(id)]), None, reports.get(found, ""))
            )
    except (KeyError, ValueError, TypeError, csv.Error) as error:
        raise _unreadable(out, f"grades.csv or results/ has been changed ({error!r})") from None
    return entries


def _fingerprint(report: Report) -> str:
    tests = [(check.status, check.points) for check in report.checks]
    return repr((report.build, float(report.seconds), _plain(tests)))


def _plain(tests: Sequence[tuple[str, float]]) -> list[tuple[str, float]]:
    return [(outcome, round(float(points), 6)) for outcome, points in tests]


def _unreadable(out: Path, cause: str) -> GradepropError:
    return GradepropError(
        f"{out} holds earlier grades that this run would lose: {cause}. Nothing was changed. "
        "Choose another --out"
    )
