"""An assignment's checks and its reference, live in this process."""

import ast
import types
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import msgspec

from gradeprop.course.case_book import CaseBook
from gradeprop.course.declared import Declared
from gradeprop.course.late_imports import LateImports
from gradeprop.course.layout import Assignment
from gradeprop.course.markers import Reference
from gradeprop.course.staff_code import blaming
from gradeprop.course.subject import Subject
from gradeprop.grading.assess import Assessor
from gradeprop.grading.replay import request_for
from gradeprop.records.recording import RecordedCheck
from gradeprop.worker.loading import module_from_source
from gradeprop.worker.observing import Observer


class Workbench:
    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self.reference = Reference(assignment.reference_file)
        self.given = _given_files(assignment, self.reference)
        for filename, content in self.given.items():
            path = assignment.public_folder / filename
            self.load(path.stem, content.decode("utf-8-sig"), path)
        self.declared = Declared(assignment)
        with blaming(assignment.root, assignment.config_file, "importing the packages"):
            self._observer = Observer(self.declared.setup(hidden=True))
        self._assessor = Assessor(self.declared.laws(hidden=True))
        self.late_imports = LateImports(self.declared.config.packages)
        with self.late_imports.watching():
            self._solution = self.load(assignment.name, self.reference.source, self.reference.path)

    def load(self, name: str, source: str, path: Path) -> types.ModuleType:
        with blaming(self.assignment.root, path, "the file"):
            return module_from_source(name, source, str(path))

    def subject(self, solution: types.ModuleType, row: RecordedCheck) -> Subject:
        folder = str(self.assignment.staff_folder)
        run = request_for(row, self.declared.config)
        # What only a mistake imports is not worth every submission's wait.
        around = self.late_imports.watching if solution is self._solution else nullcontext
        return Subject(self._observer, solution, folder, run, around)

    def case_books(self, function: str, public: Sequence[bytes]) -> list[CaseBook]:
        """For a check, and then for each that was added to it."""
        check, books = self.declared.checks[function], list[CaseBook]()

        def book_of(row: RecordedCheck) -> CaseBook:
            subject = self.subject(self._solution, row)
            return CaseBook(check, row, subject, self._assessor, public, *books[:1])

        for row in (row for row in self.declared.rows if row.function == function):
            book = book_of(msgspec.structs.replace(row, keeps_digits=row.probe == "dtype"))
            # A reference that computes in float32 itself cannot ask for more.
            answers = (book.reference.answer(book.inputs(drawn)) for drawn in public)
            if row.probe == "dtype" and any(
                a.fault and a.fault.kind == "narrowed" for a in answers
            ):
                book = book_of(row)
            books.append(book)
        return books


def _given_files(assignment: Assignment, reference: Reference) -> dict[str, bytes]:
    """The handout's own modules that the reference imports. The grader supplies them."""
    imported = {
        name
        for node in ast.walk(reference.tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in (getattr(node, "module", None), *(alias.name for alias in node.names))
    }
    files = assignment.public_files()
    return {name: files[name] for name in sorted(files.keys() & {f"{m}.py" for m in imported})}
