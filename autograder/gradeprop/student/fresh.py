"""`gradeprop test --fresh`: laws and finite differences need no reference, so they can run on
inputs that nobody has seen. The student's own answers give the float bound."""

import contextlib
import math
from collections.abc import Iterator

from msgspec.structs import replace

from gradeprop.api import Declaration
from gradeprop.feedback.text import describe_failure
from gradeprop.files import read_source
from gradeprop.judge.importing import Importer
from gradeprop.judge.verdicts import failure_of, prepared
from gradeprop.model.loading import LoadedFolder, compiled
from gradeprop.model.messages import Load
from gradeprop.model.recording import Case, RecordedCheck
from gradeprop.model.report import Report
from gradeprop.recorder.bounds import BoundFinder
from gradeprop.recorder.drawing import Drawer
from gradeprop.recorder.workspace import Answers
from gradeprop.sandbox.trusted_launcher import TrustedLauncher
from gradeprop.sandbox.watchdog import Allowance
from gradeprop.student.handout import Handout
from gradeprop.worker.observing import Libraries, LoadedSolution
from gradeprop.worker.skipping import Skipper


def try_fresh_inputs(handout: Handout, report: Report) -> Iterator[tuple[RecordedCheck, str]]:
    """Each check that passed and can be tried, with what went wrong or else an empty text."""
    recording, path = handout.recording, handout.checks_file
    passed = {result.id for result in report.checks if result.status == "passed"}
    if not passed:
        return
    libraries = Libraries(recording.setup)
    folder = LoadedFolder(str(handout.folder_for(handout.submission().solution)))
    skipper = Skipper(folder, load := _as_graded(handout, report))
    with folder, skipper.finding_helpers():
        solution = LoadedSolution(libraries, folder, recording.name, load.parts, skipper.loader_for)
        declared = vars(folder.run("checks", compiled(read_source(path), str(path))))
        for check in (check for check in recording.checks if check.id in passed):
            found = declared.get(check.id)
            can_be_drawn = isinstance(found, Declaration) and found.examples and not found.prepare
            if found and can_be_drawn and not prepared(check).kind.needs_reference:
                run = prepared(check).request(recording.config.exercises[check.exercise].banned)
                yield check, _search(found, check, Answers(solution.answerer(run), solution.module))


def _as_graded(handout: Handout, report: Report) -> Load:
    """This process has no limits, so a worker has to find the statements that run on."""
    recording = handout.recording
    with contextlib.closing(TrustedLauncher(recording.setup)) as launcher:
        importer = Importer(recording, launcher, handout.submission().solution)
        if report.notes:
            memory_mb = recording.config.limits.memory_mb
            importer.start(lambda seconds: Allowance(seconds, memory_mb, math.inf))
    return replace(importer.load, can_restart=False)


def _search(declaration: Declaration, check: RecordedCheck, own: Answers) -> str:
    kind = prepared(check).kind
    finder = BoundFinder(declaration, kind, own, lambda: (case.inputs for case in check.cases))

    def failure(inputs: bytes) -> str:
        answer = own.answer(inputs)
        case = Case(inputs, b"", 1) if answer.fault else finder.case(inputs)
        if case is None or (found := kind.assess(case, answer)).passed:
            return ""
        return describe_failure(failure_of(kind, case, answer, found), check.kinds)

    return Drawer(declaration).smallest_fresh_failure(declaration.examples, failure)
