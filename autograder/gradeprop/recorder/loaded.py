"""An assignment's checks and its reference, live in this process."""

import ast
import contextlib
import sys
import types
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import msgspec

from gradeprop.judge.assess import Assessor
from gradeprop.judge.verdicts import request_for
from gradeprop.model.recording import RecordedCheck
from gradeprop.recorder.answering import Answerer
from gradeprop.recorder.cases import CaseMaker
from gradeprop.recorder.course import Assignment
from gradeprop.recorder.declarations import Declared, blaming
from gradeprop.recorder.reference import Reference
from gradeprop.worker.loading import module_from_source
from gradeprop.worker.observing import Observer


class LoadedAssignment:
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

    def subject(self, solution: types.ModuleType, row: RecordedCheck) -> Answerer:
        folder = str(self.assignment.staff_folder)
        run = request_for(row, self.declared.config)
        # What only a mistake imports is not worth every submission's wait.
        around = self.late_imports.watching if solution is self._solution else nullcontext
        return Answerer(self._observer, solution, folder, run, around)

    def case_makers(self, function: str, public: Sequence[bytes]) -> list[CaseMaker]:
        """For a check, and then for each that was added to it."""
        check, makers = self.declared.checks[function], list[CaseMaker]()

        def maker_of(row: RecordedCheck) -> CaseMaker:
            subject = self.subject(self._solution, row)
            return CaseMaker(check, row, subject, self._assessor, public, *makers[:1])

        for row in (row for row in self.declared.rows if row.function == function):
            maker = maker_of(msgspec.structs.replace(row, keeps_digits=row.probe == "dtype"))
            # A reference that computes in float32 itself cannot ask for more.
            answers = (maker.reference.answer(maker.inputs(drawn)) for drawn in public)
            if row.probe == "dtype" and any(
                a.fault and a.fault.kind == "narrowed" for a in answers
            ):
                maker = maker_of(row)
            makers.append(maker)
        return makers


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


class LateImports:
    def __init__(self, packages: Collection[str]) -> None:
        self._packages = packages
        self.names: tuple[str, ...] = ()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        known = len(sys.modules)
        yield
        if len(sys.modules) > known:
            # A module is listed once it has loaded. Starting with an inner one could meet a cycle.
            outermost_first = reversed(list(sys.modules)[known:])
            self.names += tuple(
                name for name in outermost_first if name.partition(".")[0] in self._packages
            )
