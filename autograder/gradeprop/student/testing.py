"""`gradeprop test`: the public checks as a scoreboard, once or on each save."""

import ast
import contextlib
from collections.abc import Iterator

from gradeprop.feedback.terminal import (
    print_exercise_verdict,
    print_explanations,
    print_for_student,
)
from gradeprop.files import possible_saves
from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import Submission
from gradeprop.model.recording import RecordedCheck, Recording
from gradeprop.model.report import Report
from gradeprop.sandbox.connection import Launcher
from gradeprop.student.handout import Handout


def run_checks(
    handout: Handout, launcher: Launcher, exercise: str | None, *, with_steps: bool = False
) -> Report:
    with Judge(handout.recording, launcher, handout.submission(), gpu="auto") as judge:
        return judge.explain(judge.grade(checks_of(judge, exercise)), with_steps=with_steps)


def checks_of(judge: Judge, exercise: str | None) -> list[RecordedCheck]:
    return [check for check in judge.checks if exercise in (None, check.exercise)]


def watch(handout: Handout, launcher: Launcher, exercise: str | None) -> None:
    users, before = _exercises_by_name(handout.recording), None
    for submission in _versions(handout):
        definitions = _definitions(submission)
        changed: list[str] = [name for name, _ in definitions - before] if before else []
        affected = {users[name] for name in changed if name in users}
        first = next(
            (name for name in handout.recording.config.exercises if name in affected), None
        )
        before = definitions or before
        with Judge(handout.recording, launcher, submission, gpu="auto") as judge:
            if first and exercise in (None, first):
                print_exercise_verdict(report := judge.grade(checks_of(judge, first)))
                print_explanations(judge.explain(report))
            report = judge.explain(judge.grade(checks_of(judge, exercise)))
        print_for_student(report, focus=first)
        print("\nWatching for changes. Ctrl-C stops.", flush=True)


def _versions(handout: Handout) -> Iterator[Submission]:
    yield (current := handout.submission())
    # Other subfolders may hold a whole virtualenv, so their changes wait for the next second.
    folders = {handout.folder, *(path.parent for path in handout.stubs if path.exists())}
    for _ in possible_saves(*folders, recursive=False):
        with contextlib.suppress(FileNotFoundError):  # The editor is still swapping files.
            if (latest := handout.submission()) != current:
                yield (current := latest)


def _definitions(submission: Submission) -> set[tuple[str, str]]:
    found = set()
    for content in (
        content for name, content in submission.solution.files.items() if name.endswith(".py")
    ):
        with contextlib.suppress(SyntaxError, ValueError):
            lines = content.splitlines()
            found |= {
                (node.name, repr(lines[node.lineno - 1 : node.end_lineno]))
                for node in ast.parse(content).body
                if isinstance(node, ast.FunctionDef | ast.ClassDef)
            }
    return found


def _exercises_by_name(recording: Recording) -> dict[str, str]:
    """For each of the solution's names, the first exercise whose checks use it."""
    return {name: check.exercise for check in reversed(recording.checks) for name in check.uses}
