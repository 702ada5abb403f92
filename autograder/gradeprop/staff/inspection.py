"""`grade --check` and `grade --explore`. Neither changes a score."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from gradeprop.errors import Problems
from gradeprop.feedback.terminal import print_check, print_findings
from gradeprop.feedback.text import advice, evidence
from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import read_submission
from gradeprop.judge.verdicts import prepared
from gradeprop.model.recording import RecordedCheck
from gradeprop.recorder.build import Built
from gradeprop.recorder.drawing import listed_inputs
from gradeprop.recorder.recording import Recorder
from gradeprop.recorder.workspace import Workspace
from gradeprop.sandbox.connection import Launcher
from gradeprop.staff.reproducer import write_reproducer
from gradeprop.worker.observing import Libraries


def inspect_submission(
    built: Built, launcher: Launcher, path: Path, check: RecordedCheck | None, fresh_examples: int
) -> None:
    with Judge(built.grader, launcher, read_submission(path, built.grader)) as judge:
        report = judge.grade(judge.checks)
        if report.problem:
            print(f"Nothing can be checked: {report.problem}")
            return
        if check:
            for _, result in (causes := list(judge.causes(check))):
                print_check(result)
            check, result = causes[-1]
            if result.failing_case is not None:
                script = write_reproducer(built.grader, check, result.failing_case, path)
                print(f"Wrote {script}. It runs the submission unconfined, so read the code first.")
        if fresh_examples:
            findings = _explore(built, judge, [check] if check else judge.checks, fresh_examples)
            print_findings("On fresh inputs (unscored)", findings)


def _explore(
    built: Built, judge: Judge, checks: Iterable[RecordedCheck], examples: int
) -> Iterator[tuple[RecordedCheck, str]]:
    """For each check, the smallest failure among fresh inputs, or else an empty text."""
    config, private = built.grader.config, built.sources.assignment.cache_folder
    with tempfile.TemporaryDirectory(dir=private) as scratch:
        workspace = Workspace(built.sources, Libraries(built.grader.setup), Path(scratch))
        try:
            graded = [name for name, exercise in config.exercises.items() if not exercise.drop]
            recorder = Recorder(workspace, config, Problems(), graded)
            for check in checks:
                result = judge.result(check)
                # Shrinking an input that runs out of time would take that time at every step.
                is_quick = not prepared(check).kind.is_timed and result.signature != "time"
                if is_quick and result.status in ("passed", "failed") and not result.blocked_by:
                    with workspace.blaming(built.reference.path, f"exploring {check.id}"):
                        finding = _search(recorder, judge, check, examples)
                    yield check, finding
        finally:
            workspace.enter(None)


def _search(recorder: Recorder, judge: Judge, check: RecordedCheck, examples: int) -> str:
    name = check.code.name
    drawer = recorder.declared.drawer(name)
    public = listed_inputs(drawer.declaration) + drawer.draw_public(drawer.declaration.examples)
    makers = recorder.makers(name, public, recorder.load_reference(name))
    [maker] = [maker for maker in makers if maker.check.id == check.id]

    def failure(drawn: bytes) -> str:
        if not (case := maker.case(drawn)):
            return ""
        result = judge.try_cases(replace(check, cases=[case], mistakes=[]))
        return "\n".join([*advice(result), evidence(result)]) if result.status == "failed" else ""

    return drawer.smallest_fresh_failure(examples, failure)
