"""`grade --check` and `grade --explore`. Neither changes a score."""

import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from gradeprop.feedback.terminal import print_check, print_findings
from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import read_submission
from gradeprop.model.recording import RecordedCheck, Recording
from gradeprop.recorder.course import Assignment
from gradeprop.recorder.declarations import blaming
from gradeprop.recorder.drawing import PUBLIC_SEED, as_inputs, draw, search
from gradeprop.recorder.loaded import LoadedAssignment
from gradeprop.sandbox.connection import Launcher
from gradeprop.staff.reproducer import write_reproducer


def inspect_submission(
    assignment: Assignment,
    recording: Recording,
    launcher: Launcher,
    path: Path,
    check: RecordedCheck | None,
    fresh_examples: int,
) -> None:
    with Judge(recording, launcher, read_submission(path, recording)) as judge:
        report = judge.grade(judge.checks)
        if report.problem:
            print(f"Nothing can be checked: {report.problem}")
            return
        if check:
            print_check(result := judge.result(check))
            while result.blocked_by:
                print_check(
                    result := judge.result(check := recording.find_check(result.blocked_by))
                )
            if result.failing_case is not None:
                script = write_reproducer(recording, check, result.failing_case, path)
                print(f"Wrote {script}. It runs the submission unconfined, so read the code first.")
        if fresh_examples:
            findings = explore(
                assignment, judge, [check] if check else judge.checks, fresh_examples
            )
            print_findings("On fresh inputs (unscored)", findings)


_SHRINK_STEPS = 300


def explore(
    assignment: Assignment, judge: Judge, rows: Iterable[RecordedCheck], examples: int
) -> Iterator[tuple[RecordedCheck, str]]:
    """For each check, the smallest failure among fresh inputs, or else an empty text."""
    bench, seed = LoadedAssignment(assignment), secrets.token_hex(8)
    for row in rows:
        result = judge.result(row)
        # Shrinking an input that runs out of time would take that time at every step.
        is_quick = not row.speed and result.signature != "time"
        if is_quick and result.status in ("passed", "failed") and not result.blocked_by:
            with blaming(assignment.root, assignment.staff_folder, f"exploring {row.id}"):
                finding = _search(bench, judge, row, seed, examples)
            yield row, finding


def _search(
    bench: LoadedAssignment, judge: Judge, row: RecordedCheck, seed: str, examples: int
) -> str:
    check, findings = bench.declared.checks[row.function], dict[bytes, str]()
    public = [*(as_inputs(check, dict(case)) for case in check.cases)]
    public += draw(check, PUBLIC_SEED, check.examples)
    [maker] = [maker for maker in bench.case_makers(row.function, public) if maker.row.id == row.id]

    def fails(drawn: bytes) -> bool:
        if case := maker.case(drawn):
            result = judge.try_cases(msgspec.structs.replace(row, cases=[case], mistakes=[]))
            if result.status == "failed":
                findings[drawn] = "\n".join([*result.advice, result.evidence])
        return drawn in findings

    smallest = search(maker.check, seed, examples, fails, shrink_steps=_SHRINK_STEPS)
    return findings[smallest] if smallest else ""
