"""`gradeprop hint`: making a known mistake of one submission's bug. Its code runs only confined."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gradeprop.classroom.hint_command import handle_of
from gradeprop.classroom.kept import KEPT_FOLDER, Entry, KeptReports, read_entries
from gradeprop.classroom.report.summary import own_failures
from gradeprop.errors import GradepropError
from gradeprop.files import key_of
from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import Submission
from gradeprop.judge.session import Session
from gradeprop.judge.variants import as_followed
from gradeprop.judge.verdicts import prepared
from gradeprop.model.messages import Answer
from gradeprop.model.recording import Recording
from gradeprop.model.report import CheckResult, Report
from gradeprop.model.solution import Files, Solution, code_in
from gradeprop.recorder import learned
from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment
from gradeprop.recorder.wrong_answers import as_shipped, without_large
from gradeprop.sandbox.confined_launcher import confined_launcher
from gradeprop.sandbox.connection import Launcher
from gradeprop.sandbox.plan import require_confinement

# A shorter line, such as `return x`, could be in an answer by chance.
_TELLING_LINE = 20


class Example(NamedTuple):
    """A submission of the class that has the bug."""

    id: str
    exercise: str
    code: Files
    # How it failed in the regrade.
    failures: list[CheckResult]


class Added(NamedTuple):
    path: Path
    is_new: bool
    # Where the example now gets the hint.
    results: list[CheckResult]


def find_example(assignment: Assignment, out: Path, wanted: str, exercise: str) -> Example:
    if not (out / KEPT_FOLDER / f"{assignment.name}.owner").exists():
        raise GradepropError(f"{out} is not the --out of a regrade of {assignment.name}")
    exercise, store = assignment.config().find_exercise(exercise), KeptReports(out)
    entry = _entry(read_entries(out, store), wanted, out)
    if not (store.holds(entry.report) and (code := store.code(entry.report))):
        raise GradepropError(f"{out} holds no code of {entry.id}; regrade that submission first")
    return Example(entry.id, exercise, code, own_failures(store.get(entry.report), exercise))


def add_hint(assignment: Assignment, out: Path, example: Example, hint: str) -> Added:
    """If a learned mistake names this bug already, it gets the new hint and today's answers."""
    if not (hint := " ".join(hint.split())):
        raise GradepropError("the hint is empty")
    require_confinement()
    built = build(assignment)
    solution = built.grader.solution_of(example.code)
    with confined_launcher(built.grader, [*assignment.private_paths, out.resolve()]) as launcher:
        first, *others = _failures(example, _graded(built.grader, launcher, solution, example))
        earlier = _learned_already(assignment, example, [first, *others])
        stem = f"{example.exercise}-{key_of(first.id, first.signature)[:8]}"
        path = earlier or assignment.learned_folder / f"{stem}.json"
        # Two bugs can share a signature, which is of the first few wrong answers.
        while not earlier and path.exists():
            path = path.with_stem(f"{path.stem}_")
        stand_ins = first.failure.stand_ins if first.failure else ()
        handout, grader = (
            dict(_answered(recording, launcher, solution, first, stand_ins))
            for recording in (built.public, built.grader)
        )
        _require_no_code(example, built.grader.stubs, [*handout.values(), *grader.values()])
        trial = learned.with_answers(built.grader, "trial", hint, grader)
        report = _graded(trial, launcher, solution, example)
    if not (results := [result for result in report.checks if "trial" in result.mistakes]):
        raise GradepropError(
            f"{example.id} does not give the same wrong answers twice, so they cannot name its "
            "bug. Its code may be random, or keep state. Try another submission of the group"
        )
    mistake = learned.LearnedMistake(
        hint=hint, exercise=example.exercise, handout=handout, grader=grader
    )
    learned.save(path, mistake)
    return Added(path, not earlier, results)


def _entry(entries: list[Entry], wanted: str, out: Path) -> Entry:
    for entry in entries:
        if wanted in (entry.id, handle_of(entry)):
            return entry
    raise GradepropError(
        f"{out} has no submission {wanted!r}; copy the command from {out / 'report.html'}"
    )


def _graded(
    recording: Recording, launcher: Launcher, solution: Solution, example: Example
) -> Report:
    with Judge(recording, launcher, Submission(solution)) as judge:
        return judge.grade(check for check in judge.checks if check.exercise == example.exercise)


def _failures(example: Example, report: Report) -> list[CheckResult]:
    subject = f"{example.id} has nothing to learn from in {example.exercise}"
    if report.problem or report.ungraded:
        raise GradepropError(f"{subject}: {report.problem or 'it could not be graded'}")
    if blamed := next((result.follows_from for result in report.checks if result.follows_from), []):
        raise GradepropError(f"{subject}: it fails through {' and '.join(blamed)}")
    if not (failures := own_failures(report, example.exercise)):
        raise GradepropError(f"{subject}: it gives no wrong answer there")
    now, before = failures[0].failure, example.failures[0].failure if example.failures else None
    if now and now.stop:
        raise GradepropError(
            f"{subject}: it is stopped before it answers. For code that never ends, write a "
            "mistake with `times_out` in mistakes.py"
        )
    if now and now.fault and before and before.mismatch:
        raise GradepropError(
            f"{subject}: it gave answers in the regrade, but now it fails with "
            f"{now.fault.message[:200]!r}. Only its Python files are kept, and it may need others. "
            "Regrade, or try another submission of the group"
        )
    return failures


def _learned_already(
    assignment: Assignment, example: Example, failures: list[CheckResult]
) -> Path | None:
    paths = {learned.name_of(assignment, path): path for path in assignment.learned_files()}
    names = [name for result in failures for name in result.mistakes]
    if known := [name for name in names if name not in paths]:
        raise GradepropError(
            f"{example.id} has the known mistake {known[0]!r} in {example.exercise}; "
            f"edit its hint in {assignment.mistakes_file}"
        )
    return paths[names[0]] if names else None


def _answered(
    recording: Recording,
    launcher: Launcher,
    solution: Solution,
    failed_check: CheckResult,
    stand_ins: tuple[str, ...],
) -> Iterator[tuple[str, learned.Answered]]:
    """Each check that it fails, in a new worker. As in grading, a failed base blocks the rest."""
    failed = set[str]()
    with contextlib.closing(Session(recording, launcher, solution)) as session:
        own = (check for check in recording.checks if check.exercise == failed_check.exercise)
        for recorded in sorted(own, key=lambda check: check.hidden):
            kind = prepared(check := as_followed(recorded, failed_check.variants)).kind
            if kind.has_large_cases or check.base in failed:
                continue
            answers = session.answers(check, stand_ins)
            assessed = enumerate(zip(check.cases, answers, map(kind.assess, check.cases, answers)))
            wrong = without_large(
                (n, as_shipped(case, Answer(fault=found.fault) if found.fault else answer))
                for n, (case, answer, found) in assessed
                if not found.passed
            )
            if wrong:
                failed.add(check.id)
                keys = list(map(learned.key_of_case, check.cases))
                right = [keys[n] for n in range(len(answers)) if n not in wrong]
                yield check.id, learned.Answered(right, {keys[n]: wrong[n] for n in wrong})


def _require_no_code(example: Example, stubs: str, checks: list[learned.Answered]) -> None:
    answers = (answer for check in checks for answer in check.wrong.values() if answer)
    said = b"\0".join(a.fault.message.encode() if a.fault else a.value for a in answers)
    issued = stubs.encode()
    for line in (line.strip() for code in code_in(example.code) for line in code.splitlines()):
        if len(line) >= _TELLING_LINE and line in said and line not in issued:
            raise GradepropError(
                f"the answers of {example.id} hold a line of its code, which must not reach other "
                "students. Try another submission of the group"
            )
