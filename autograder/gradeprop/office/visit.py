"""`grade --check` and `grade --explore`. Neither changes a score."""

from pathlib import Path

from gradeprop.course.layout import Assignment
from gradeprop.grading.connection import Launcher
from gradeprop.grading.intake import read_submission
from gradeprop.grading.judge import Judge
from gradeprop.office.reproducer import write_reproducer
from gradeprop.outputs.terminal import print_check, print_findings
from gradeprop.records.recording import RecordedCheck, Recording


def look_closely(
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
            from gradeprop.office.exploring import explore

            findings = explore(
                assignment, judge, [check] if check else judge.checks, fresh_examples
            )
            print_findings("On fresh inputs (unscored)", findings)
