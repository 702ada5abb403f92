"""`grade --check` and `grade --explore`. Neither changes a score."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from gradeprop.feedback.terminal import print_check, print_findings
from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import read_submission
from gradeprop.model.recording import RecordedCheck
from gradeprop.recorder.build import Built
from gradeprop.recorder.exploring import describe, explorers
from gradeprop.sandbox.connection import Launcher
from gradeprop.staff.reproducer import write_reproducer


def inspect_submission(
    built: Built, launcher: Launcher, path: Path, check: RecordedCheck | None, fresh_examples: int
) -> None:
    with Judge(built.grader, launcher, read_submission(path, built.grader)) as judge:
        report = judge.grade(judge.checks)
        if report.problem:
            print(f"Nothing can be checked: {report.problem}")
            return
        if check:
            *blocked, (check, result) = judge.causes(check)
            for _, other in blocked:
                print_check(other)
            print_check(result := judge.explain_check(result, with_steps=True))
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
    with explorers(built, examples) as by_name:
        for check in checks:
            result, explorer = judge.result(check), by_name.get(check.code.name)
            has_run = result.status in ("passed", "failed") and not result.blocked_by
            if explorer and has_run and result.signature != "time":
                smallest = explorer.smallest_failure(judge, check.id)
                yield check, describe(smallest[1]) if smallest else ""
        for explorer in by_name.values():
            if explorer.rejection:
                print(f"Note: fresh inputs were left out, since {explorer.rejection}")
