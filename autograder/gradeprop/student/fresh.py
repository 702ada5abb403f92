"""`gradeprop test --fresh`: laws and finite differences need no reference, so they can run on
inputs that nobody has seen. The student's own answers give the float bound."""

import secrets
from collections.abc import Iterator

from gradeprop.api import Check
from gradeprop.feedback import text as evidence
from gradeprop.judge.assess import Assessor
from gradeprop.judge.verdicts import request_for
from gradeprop.model.messages import Load
from gradeprop.model.recording import Case, RecordedCheck
from gradeprop.model.report import Report
from gradeprop.recorder.answering import Answerer
from gradeprop.recorder.bounds import BoundFinder
from gradeprop.recorder.course import read_source
from gradeprop.recorder.drawing import search
from gradeprop.sandbox.trusted_launcher import InProcessLauncher
from gradeprop.student.handout import Handout
from gradeprop.worker.loading import module_from_source

_SHRINK_STEPS = 100


def try_fresh_inputs(handout: Handout, report: Report) -> Iterator[tuple[RecordedCheck, str]]:
    """Each check that passed and can be tried, with what went wrong or else an empty text."""
    recording, path = handout.recording, handout.checks_file
    passed = {result.id for result in report.checks if result.status == "passed"}
    if not passed:
        return
    launcher = InProcessLauncher(recording.setup, handout.folder)
    launcher.runner.handle(Load(str(handout.folder)))
    declared = vars(module_from_source(path.stem, read_source(path), str(path)))
    assessor = Assessor(recording.laws)
    for row in recording.checks:
        check = declared.get(row.id)
        needs_no_reference = isinstance(check, Check) and not check.prepare
        if check and needs_no_reference and row.id in passed and (row.law or row.by_differences):
            request = request_for(row, recording.config)
            own = Answerer(
                launcher.observer, launcher.runner.solution, str(handout.folder), request
            )
            yield row, _search(check, row, own, assessor)


def _search(check: Check, row: RecordedCheck, own: Answerer, assessor: Assessor) -> str:
    bound_finder = BoundFinder(
        check, row, own, assessor, lambda: (case.inputs for case in row.cases)
    )

    def failure(inputs: bytes) -> str:
        answer = own.answer(inputs)
        case = Case(inputs, b"", 1) if answer.fault else bound_finder.case(inputs)
        if case is None or (found := assessor.assess(row, case, answer)).passed:
            return ""
        return evidence.describe_case(row, case, answer, found)

    seed = secrets.token_hex(8)
    found = search(
        check, seed, check.examples, lambda x: bool(failure(x)), shrink_steps=_SHRINK_STEPS
    )
    return failure(found) if found else ""
