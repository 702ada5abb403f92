"""Grading a submission: which checks run, in what order, and what each failure is blamed on."""

import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence

from gradeprop.errors import SubmissionError, is_leaving_debugger
from gradeprop.feedback.naming import Attempt, name_mistakes
from gradeprop.feedback.patterns import remarks
from gradeprop.judge.assess import Assessor
from gradeprop.judge.empty_answers import earned_by_empty_answers
from gradeprop.judge.intake import Submission
from gradeprop.judge.session import Session
from gradeprop.judge.verdicts import replay, request_for, result_of
from gradeprop.model.config import Config
from gradeprop.model.recording import RecordedCheck, Recording
from gradeprop.model.report import CheckResult, Report, Status
from gradeprop.sandbox.connection import Launcher

CONTACT_STAFF = "The grader itself failed here. This is not your fault: please contact the staff."


def grade(
    recording: Recording,
    launcher: Launcher,
    submission: Submission,
    *,
    gpu: str | None = None,
    on_progress: Callable[[Report], None] | None = None,
) -> Report:
    """Run every check. `gpu` names a real device, or "auto", for the unscored parity checks."""
    with Judge(recording, launcher, submission, gpu) as judge:
        return judge.grade(judge.checks, on_progress)


def grader_error(recording: Recording, error: BaseException | None = None) -> Report:
    """The report when nothing could be graded, through no fault of the student's."""
    checks = [result_of(check, "grader error") for check in recording.checks]
    checks[0].staff_trace = "".join(traceback.format_exception(error)) if error else ""
    return _report(recording, checks, CONTACT_STAFF)


class Judge:
    """The verdicts on one submission so far."""

    def __init__(
        self,
        recording: Recording,
        launcher: Launcher,
        submission: Submission,
        gpu: str | None = None,
    ) -> None:
        self.checks = recording.checks + (recording.gpu_checks() if gpu else [])
        self._recording, self._config, self._gpu = recording, recording.config, gpu
        self._by_id = {check.id: check for check in self.checks}
        self._submission = submission
        self._session = Session(recording, launcher, submission)
        self._assessor = Assessor(recording.laws)
        self._results: dict[str, CheckResult] = {}
        self._attempts: dict[str, Attempt] = {}
        self._stand_ins_used: dict[str, tuple[str, ...]] = {}
        self._started = time.monotonic()

    def __enter__(self) -> "Judge":
        return self

    def __exit__(self, *exception: object) -> None:
        self._session.close()

    def grade(
        self, checks: Iterable[RecordedCheck], on_progress: Callable[[Report], None] | None = None
    ) -> Report:
        """Run these checks, and whatever they build on, unless they have run already."""
        checks = list(checks)
        try:
            self._session.start()
        except SubmissionError as error:
            status = self._status_without_a_solution()
            return self._report([result_of(check, status) for check in checks], str(error))
        # Hidden inputs come last: code that has seen one never again says anything that is shown.
        for check in sorted(checks, key=lambda check: (check.on_gpu, check.hidden)):
            self.result(check)
            if on_progress:
                on_progress(self._report([self._so_far(check) for check in checks]))
        self._retry_with_stand_ins(checks)
        return self._report(self._explained(checks))

    def result(self, check: RecordedCheck) -> CheckResult:
        if check.id not in self._results:
            if check.base:
                self.result(self._by_id[check.base])
            # Whether a stand-in is needed depends on the prerequisite's verdict.
            for exercise in self._config.prerequisites(check.exercise):
                for earlier in self.checks:
                    is_due = not earlier.hidden and not earlier.on_gpu
                    if is_due and earlier.exercise == exercise and earlier.id not in self._results:
                        self.result(earlier)
            self._results[check.id] = self._run(check)
        return self._results[check.id]

    def try_cases(self, check: RecordedCheck) -> CheckResult:
        """The result on other cases than the recorded ones. It changes no verdict."""
        return self._replay(check)[0]

    def _run(self, check: RecordedCheck) -> CheckResult:
        base = self._results[check.base] if check.base else None
        if base and base.status != "passed":
            status = "not run" if check.on_gpu else base.status
            advice = [f"This needs {base.number} to pass first."]
            return result_of(check, status, advice=advice, blocked_by=base.id)
        self._stand_ins_used[check.id] = self._stand_ins(check.exercise)
        result, attempt = self._replay(check)
        if attempt:
            self._attempts[check.id] = attempt
        return result

    def _replay(self, check: RecordedCheck) -> tuple[CheckResult, Attempt | None]:
        stand_ins = self._stand_ins(check.exercise)
        result, attempt = self._replay_with(check, stand_ins)
        if stand_ins and result.status == "failed":
            # The student's own version may take arguments, or have habits, that a stand-in lacks.
            if (own := self._replay_with(check, ())[0]).status == "passed":
                return own, None
            result.evidence += f"\nA library stood in for your {' and '.join(stand_ins)} here."
        return result, attempt

    def _replay_with(
        self, check: RecordedCheck, stand_ins: tuple[str, ...]
    ) -> tuple[CheckResult, Attempt | None]:
        gpu = self._gpu if check.on_gpu else None
        try:
            request = request_for(check, self._config, stand_ins=stand_ins, gpu=gpu)
            return replay(check, request, self._session, self._assessor, self._config)
        except SubmissionError as error:
            status = self._status_without_a_solution()
            return result_of(check, status, evidence=str(error)), None
        except Exception as error:
            if is_leaving_debugger(error):
                raise
            self._session.close(spoiled=True)
            trace = traceback.format_exc()
            return result_of(check, "grader error", advice=[CONTACT_STAFF], staff_trace=trace), None

    def _status_without_a_solution(self) -> Status:
        return "not run" if self._session.is_out_of_time else "failed"

    def _failed_prerequisites(self, exercise: str) -> list[str]:
        failing = {
            result.exercise
            for result in self._results.values()
            if result.status != "passed" and not result.on_gpu
        }
        return [name for name in self._config.prerequisites(exercise) if name in failing]

    def _stand_ins(self, exercise: str) -> tuple[str, ...]:
        available = self._recording.stand_ins
        failed = self._failed_prerequisites(exercise)
        return tuple(
            name
            for prerequisite in self._config.prerequisites(exercise)
            if prerequisite in failed or self._config.exercises[prerequisite].drop
            for name in available.get(prerequisite, ())
        )

    def _retry_with_stand_ins(self, checks: list[RecordedCheck]) -> None:
        """A prerequisite can fail a hidden check after its dependants ran with no stand-in."""
        for check in checks:
            result = self._results[check.id]
            if result.status != "failed":
                continue
            is_unblocked = result.blocked_by and self._results[result.blocked_by].status == "passed"
            stand_ins = self._stand_ins(check.exercise)
            if is_unblocked or self._stand_ins_used.get(check.id, stand_ins) != stand_ins:
                again, _ = self._replay(check)
                if is_unblocked or again.status == "passed":
                    again.evidence = ""  # The code has seen hidden inputs by now.
                    self._results[check.id] = again
                    self._attempts.pop(check.id, None)

    def _explained(self, checks: list[RecordedCheck]) -> list[CheckResult]:
        for exercise in dict.fromkeys(check.exercise for check in checks):
            self._discount_empty_answers(exercise)
            self._explain(exercise)
        return [self._results[check.id] for check in checks]

    def _discount_empty_answers(self, exercise: str) -> None:
        """Where a function's answers are empty, neither a law nor a lucky case earns it points."""
        own = [c for c in self.checks if c.exercise == exercise and c.id in self._results]
        for check, shown_by in list(earned_by_empty_answers(own, self._results, self._attempts)):
            self._results[check.id].points = 0
            if self._results[check.id].status == "passed":
                advice = [f"This counts once your answers do more than those in {shown_by.number}."]
                self._results[check.id] = result_of(
                    check, "failed", advice=advice, blocked_by=shown_by.id
                )

    def _explain(self, exercise: str) -> None:
        results = [result for result in self._results.values() if result.exercise == exercise]
        failed = [self._attempts[result.id] for result in results if result.id in self._attempts]
        unsupported = [
            name
            for name in self._failed_prerequisites(exercise)
            if name not in self._recording.stand_ins
        ]
        if unsupported:
            blame_prerequisites(results, unsupported, self._config)
        else:
            passed = [self._by_id[result.id] for result in results if result.status == "passed"]
            diagnose(self._results, failed, passed)

    def _so_far(self, check: RecordedCheck) -> CheckResult:
        return self._results.get(check.id) or result_of(
            check, "grader error", advice=[CONTACT_STAFF]
        )

    def _report(self, results: list[CheckResult], problem: str = "") -> Report:
        report = _report(self._recording, results, problem)
        report.notes = list(self._submission.notes)
        report.is_for_another = self._submission.is_for_another
        report.seconds = round(time.monotonic() - self._started, 3)
        return report


def _report(recording: Recording, results: list[CheckResult], problem: str) -> Report:
    titles = recording.config.exercises
    return Report(
        assignment=recording.name,
        build=recording.build,
        exercises={result.exercise: titles[result.exercise].title for result in results},
        checks=results,
        out_of=recording.config.total,
        problem=problem,
    )


def blame_prerequisites(results: Sequence[CheckResult], failed: list[str], config: Config) -> None:
    """The answers may be wrong through those exercises alone, so no mistake is named."""
    titles = " and ".join(f'"{config.exercises[name].title}"' for name in failed)
    for result in results:
        if result.status == "failed" and not (result.blocked_by or result.follows_from):
            result.advice = [f"This builds on {titles}, which has to work first.", *result.advice]
            result.follows_from = failed


def diagnose(
    results: Mapping[str, CheckResult], failed: Sequence[Attempt], passed: Sequence[RecordedCheck]
) -> None:
    named = name_mistakes(failed, passed)
    for attempt in failed:
        result, mistakes = results[attempt.check.id], named[attempt.check.id]
        result.mistakes = [mistake.name for mistake in mistakes]
        if hints := " Or: ".join(dict.fromkeys(mistake.hint for mistake in mistakes)):
            result.advice = [f"Likely mistake: {hints}"]
        else:
            new = [remark for remark in remarks(attempt) if remark not in result.evidence]
            result.evidence = "\n".join([*new, result.evidence])
