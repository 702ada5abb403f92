"""`gradeprop test --fresh`: laws and finite differences need no reference, so they can run on
inputs that nobody has seen. The student's own answers give the float bound."""

from collections.abc import Iterator

from gradeprop.api import Declaration
from gradeprop.feedback.text import describe_failure
from gradeprop.files import read_source
from gradeprop.judge.verdicts import failure_of, prepared
from gradeprop.model.loading import LoadedFolder, compiled
from gradeprop.model.recording import Case, RecordedCheck
from gradeprop.model.report import Report
from gradeprop.recorder.bounds import BoundFinder
from gradeprop.recorder.drawing import Drawer
from gradeprop.recorder.workspace import Answers
from gradeprop.student.handout import Handout
from gradeprop.worker.observing import Libraries, LoadedSolution


def try_fresh_inputs(handout: Handout, report: Report) -> Iterator[tuple[RecordedCheck, str]]:
    """Each check that passed and can be tried, with what went wrong or else an empty text."""
    recording, path = handout.recording, handout.checks_file
    passed = {result.id for result in report.checks if result.status == "passed"}
    if not passed:
        return
    libraries = Libraries(recording.setup)
    with (folder := LoadedFolder(str(handout.folder))):
        solution = LoadedSolution(libraries, folder, recording.name)
        declared = vars(folder.run("checks", compiled(read_source(path), str(path))))
        for check in (check for check in recording.checks if check.id in passed):
            found = declared.get(check.id)
            can_be_drawn = isinstance(found, Declaration) and found.examples and not found.prepare
            if found and can_be_drawn and not prepared(check).kind.needs_reference:
                run = prepared(check).request(recording.config.exercises[check.exercise].banned)
                yield check, _search(found, check, Answers(solution.answerer(run), solution.module))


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
