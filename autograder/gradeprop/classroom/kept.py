"""What an --out folder keeps from earlier runs, so that nothing is graded twice or lost."""

import contextlib
import csv
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from gradeprop import cache
from gradeprop.classroom.export_metadata import Student
from gradeprop.classroom.origin import Origin
from gradeprop.classroom.people import PLACEHOLDER
from gradeprop.errors import GradepropError
from gradeprop.files import environment_digest, write_atomically
from gradeprop.model.report import Report, decode_report
from gradeprop.model.solution import Files

KEPT_FOLDER = ".reports"


class KeptReports:
    def __init__(self, out: Path) -> None:
        self.folder = out / KEPT_FOLDER

    def holds(self, name: str, *, final: bool = False) -> bool:
        """A report that the grader or the clock spoiled is not final: it is graded again."""
        try:
            report = self.get(name)
        except (OSError, msgspec.DecodeError):
            return False
        return not (final and report.ungraded)

    def get(self, name: str) -> Report:
        return decode_report((self.folder / name).read_bytes(), self.folder / name)

    def put(self, name: str, report: bytes) -> None:
        write_atomically(self.folder / name, report)

    def all(self) -> Iterator[tuple[str, Report]]:
        for path in self.folder.glob("*-*"):
            with contextlib.suppress(OSError, msgspec.DecodeError):
                yield path.name, self.get(path.name)

    def code(self, name: str) -> Files:
        """The student's own modules behind that report. Earlier releases kept none."""
        return cache.load(self._code_file(name), "code", Files) or {}

    def keep_code(self, name: str, files: Files) -> None:
        if not self._code_file(name).exists():
            modules = {path: content for path, content in files.items() if path.endswith(".py")}
            cache.save(self._code_file(name), "code", modules)

    def _code_file(self, name: str) -> Path:
        return self.folder / "code" / name.partition("-")[2]

    def verdicts(self, solution: str) -> bytes:
        """Encoded, from the last time that the solution with this digest was graded."""
        return cache.load(self.folder / "verdicts" / solution, environment_digest(), bytes) or b""

    def keep_verdicts(self, solution: str, verdicts: bytes) -> None:
        cache.save(self.folder / "verdicts" / solution, environment_digest(), verdicts)


_INDEX = "index.json"
_COLUMNS = ("submission", "name", "SID", "email")


class Entry(msgspec.Struct, frozen=True):
    id: str
    students: tuple[Student, ...]
    earlier_score: float | None
    # The report's name in the store.
    report: str
    # The parts of `earlier_score`, by check.
    earlier_points: tuple[tuple[str, float], ...] = ()
    # What is not the autograder's: lateness, and by exercise the marks for written questions.
    days_late: int = 0
    penalty_percent: float = 0
    hand_marks: dict[str, float] = {}
    origin: Origin = Origin()
    # Why the roster has no row for it.
    mismatch: str = ""
    # The late policy applies, but nobody knows when it was handed in.
    has_no_time: bool = False


class _Index(msgspec.Struct, kw_only=True):
    format: int = 1
    entries: list[Entry]


def save_entries(store: KeptReports, entries: list[Entry]) -> None:
    write_atomically(store.folder / _INDEX, msgspec.json.encode(_Index(entries=entries)))


def entries_to_keep(
    out: Path, store: KeptReports, earlier: list[Entry], uploads: list[Entry]
) -> list[Entry]:
    """Those of students who are not among `uploads`. A newer upload replaces a student's row."""
    incoming = [student for upload in uploads for student in upload.students]
    placeholders = _placeholder_ids([s for entry in earlier for s in entry.students], incoming)

    def keys_of(student: Student) -> set[str]:
        sid = "" if student.sid.lower() in placeholders else student.sid
        return {f"{kind} {v.lower()}" for kind, v in (("sid", sid), ("@", student.email)) if v}

    present = {key for student in incoming for key in keys_of(student)}
    ids, kept = {upload.id.lower() for upload in uploads}, []
    taken = ids | {entry.id.lower() for entry in earlier}
    accounts = {(u.origin.layout, u.origin.account) for u in uploads if u.origin.account}
    for entry in (e for e in earlier if (e.origin.layout, e.origin.account) not in accounts):
        students = tuple(s for s in entry.students if present.isdisjoint(keys_of(s)))
        id = entry.id
        if id.lower() in ids:  # Two exports can number their submissions alike.
            students = tuple(student for student in students if keys_of(student))
            while id.lower() in taken:
                id += "_"
        if students and not store.holds(entry.report):
            raise GradepropError(
                f"{out} holds the grade of {entry.id}, which this run would lose: its report, or "
                "grades.csv, has been changed. Grade the whole class, or choose another --out"
            )
        if students:
            taken.add(id.lower())
            kept.append(msgspec.structs.replace(entry, id=id, students=students))
    return kept


def _placeholder_ids(*runs: list[Student]) -> set[str]:
    """Such as N/A or 000: SIDs that two people have in one run, or that look like nobody's."""
    found = set()
    for students in runs:
        counts = Counter(student.sid.lower() for student in set(students))
        found |= {sid for sid in counts if counts[sid] > 1 or PLACEHOLDER.fullmatch(sid)}
    return found


def read_entries(out: Path, store: KeptReports) -> list[Entry]:
    try:
        index = msgspec.json.decode((store.folder / _INDEX).read_bytes(), type=_Index)
    except (FileNotFoundError, msgspec.DecodeError):
        return _entries_from_outputs(out, store)
    if index.format > 1:
        raise GradepropError(f"{out} has format {index.format}: it needs a newer gradeprop")
    return index.entries


def _entries_from_outputs(out: Path, store: KeptReports) -> list[Entry]:
    """With no index, as in the first release, each result is matched to its kept report.

    An entry that cannot be rebuilt has no report. That matters unless this run replaces it.
    """
    reports = {_fingerprint_of(report): name for name, report in store.all()}
    students: dict[str, list[Student]] = defaultdict(list)
    try:
        with (out / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file, restval=""):
                id, *cells = (row[column].removeprefix("'") for column in _COLUMNS)
                students[id].append(Student(*cells))
    except FileNotFoundError:
        pass  # The run was killed before it wrote one.
    except (KeyError, ValueError, csv.Error):
        reports = {}
    entries = []
    for path in sorted(out.glob("results/*.json")):
        id, report = path.stem, ""
        with contextlib.suppress(KeyError, ValueError, TypeError):
            report = reports[_fingerprint_in(json.loads(path.read_bytes()))]
        entries.append(Entry(id, tuple(students[id] or [Student(id)]), None, report))
    return entries


def _fingerprint_of(report: Report) -> tuple[object, ...]:
    verdicts = ((check.status, round(check.points, 6)) for check in report.checks)
    return report.build, report.seconds, *verdicts


def _fingerprint_in(results: Any) -> tuple[object, ...]:
    tests = (test for test in results["tests"] if "extra_data" in test)
    verdicts = ((test["extra_data"]["outcome"], test["score"]) for test in tests)
    return results["extra_data"]["build"], results["execution_time"], *verdicts
