"""Grading a submission: which checks run, in what order, and with which stand-ins."""

import contextlib
import functools
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from gradeprop.feedback.text import CONTACT_STAFF, describe_import_failure
from gradeprop.judge import variants
from gradeprop.judge.cell_places import in_cells
from gradeprop.judge.data_uploads import refusal_for
from gradeprop.judge.edges import Earlier, examine
from gradeprop.judge.explaining import Explainer
from gradeprop.judge.intake import Submission
from gradeprop.judge.scoring import result_of, score
from gradeprop.judge.session import Session
from gradeprop.judge.verdicts import KeptVerdicts, Verdict, prepared
from gradeprop.kinds.device import gpu_checks
from gradeprop.model.recording import RecordedCheck, Recording
from gradeprop.model.report import CheckResult, Failure, Report
from gradeprop.sandbox.connection import Launcher

# Gets a function that makes the report so far.
OnProgress = Callable[[Callable[[], Report]], None]


def grade(
    recording: Recording,
    launcher: Launcher,
    submission: Submission,
    *,
    gpu: str | None = None,
    kept: KeptVerdicts | None = None,
    on_progress: OnProgress | None = None,
) -> Report:
    """Run every check, and explain what fails. `gpu` names a real device, or "auto", for parity."""
    with Judge(recording, launcher, submission, gpu, kept) as judge:
        report = judge.grade(judge.checks, on_progress)
        if on_progress:
            on_progress(lambda: report)
        return judge.explain(report)


def grader_error(recording: Recording, error: BaseException | None = None) -> Report:
    """The report when nothing could be graded, through no fault of the student's."""
    checks = [result_of(check, Verdict("grader error")) for check in recording.checks]
    trace = "".join(traceback.format_exception(error)) if error else ""
    return _report(recording, [replace(checks[0], staff_trace=trace), *checks[1:]], CONTACT_STAFF)


class Judge:
    """The verdicts on one submission so far."""

    def __init__(
        self,
        recording: Recording,
        launcher: Launcher,
        submission: Submission,
        gpu: str | None = None,
        kept: KeptVerdicts | None = None,
    ) -> None:
        self.checks = recording.checks + (gpu_checks(recording.checks) if gpu else [])
        self._recording, self._config, self._submission = recording, recording.config, submission
        self._as_recorded = {check.id: check for check in self.checks}
        # Once a check is decided, this has the alternative that it was judged by.
        self._by_id = dict(self._as_recorded)
        self._options, self._choices = variants.options_in(self.checks), dict[str, str]()
        self._session = Session(recording, launcher, submission.solution, gpu, kept)
        self._verdicts: dict[str, Verdict] = {}
        self._failing: set[str] = set()
        self._stand_ins_used: dict[str, tuple[str, ...]] = {}
        self._prepared_for: set[str] = set()
        self._explained: dict[str, CheckResult | None] = {}
        self._started = time.monotonic()
        # Without limits the code runs under a debugger, in the student's own folder.
        self._can_explain = launcher.has_limits

    def __enter__(self) -> "Judge":
        return self

    def __exit__(self, *exception: object) -> None:
        self._session.close()

    def grade(
        self, checks: Iterable[RecordedCheck], on_progress: OnProgress | None = None
    ) -> Report:
        """Run these checks, and whatever they build on, unless they have run already."""
        checks, problem, status = list(checks), self._submission.problem, Verdict("failed")
        if not problem and (imported := self._session.import_verdict).failure:
            problem, status = describe_import_failure(imported.failure), Verdict(imported.status)
        if problem:
            return self._report([result_of(check, status) for check in checks], problem)
        # Hidden inputs come last: code that has seen one never again says anything that is shown.
        for check in sorted(checks, key=lambda check: (check.on_gpu, check.hidden)):
            self._decide(check)
            if on_progress:
                on_progress(functools.partial(self._scored, checks, dict(self._verdicts)))
        self._retry_with_stand_ins(checks)
        return self._scored(checks, self._verdicts)

    def explain(self, report: Report, *, with_steps: bool = False) -> Report:
        """With one explanation for each failed exercise. No score changes."""
        failed = dict.fromkeys(r.exercise for r in report.checks if r.status == "failed")
        if report.problem or not failed or not self._can_explain:
            return report
        explainer, started = self._explainer(), time.monotonic()
        for exercise in (name for name in failed if name not in self._explained):
            # The marks stand, whatever a worker has said or whatever goes wrong in explaining.
            with contextlib.suppress(Exception):
                self._explained[exercise] = explainer.explained(exercise, with_steps=with_steps)
        located = (in_cells(r, self._session.cells) for r in self._explained.values() if r)
        found = {result.id: result.explanation for result in located}
        return replace(
            report,
            checks=[replace(result, explanation=found.get(result.id)) for result in report.checks],
            seconds=round(time.monotonic() - self._started, 3),
            seconds_explaining=round(time.monotonic() - started, 3),
        )

    def explain_check(self, result: CheckResult, *, with_steps: bool = False) -> CheckResult:
        """From this check, whether or not it is the one that shows its exercise's failure best."""
        if result.on_gpu or not self._can_explain:
            return result
        explained = self._explainer().with_explanation(result, with_steps=with_steps)
        return in_cells(explained or result, self._session.cells)

    def _explainer(self) -> Explainer:
        decided = [self._by_id[id] for id in self._verdicts]
        results = self._scored(decided, self._verdicts).checks
        recording = replace(
            self._recording, checks=[self._by_id[c.id] for c in self._recording.checks]
        )
        return Explainer(recording, results, self._verdicts, self._session.explanation)

    def result(self, check: RecordedCheck) -> CheckResult:
        if self._submission.problem:
            return result_of(check, Verdict("failed"))
        self._decide(self._by_id[check.id])
        return self._scored([check], self._verdicts).checks[0]

    def causes(self, check: RecordedCheck) -> Iterator[tuple[RecordedCheck, CheckResult]]:
        """The check, and then each through which the one before it failed."""
        result = self.result(check)
        yield self._by_id[check.id], result
        if result.blocked_by:
            yield from self.causes(self._by_id[result.blocked_by.id])

    def try_cases(self, check: RecordedCheck) -> CheckResult:
        """The result of this check alone, which may have other cases. It changes no verdict."""
        return result_of(check, self._replay(check, as_it_is=True))

    def _decide(self, check: RecordedCheck) -> None:
        if check.id in self._verdicts:
            return
        if check.base:
            self._decide(self._by_id[check.base])
        # Whether a stand-in is needed depends on the prerequisite's verdict.
        for exercise in self._config.prerequisites[check.exercise]:
            if exercise not in self._prepared_for:
                self._prepared_for.add(exercise)
                for earlier in self.checks:
                    if earlier.exercise == exercise and not (earlier.hidden or earlier.on_gpu):
                        self._decide(earlier)
        if self._options:
            self._by_id[check.id] = check = self._as_followed(check)
            if check.id in self._verdicts:  # It has helped to choose.
                return
        base = self._verdicts.get(check.base or "")
        if base and not (base.status == "passed" if check.on_gpu else base.holds):
            verdict = Verdict("not run" if check.on_gpu else base.status, blocked_by=check.base)
        else:
            self._stand_ins_used[check.id] = self._stand_ins(check.exercise)
            verdict = self._replay(check, as_it_is=check.on_gpu)
        self._verdicts[check.id] = verdict
        if verdict.status != "passed" and not check.on_gpu:
            self._failing.add(check.id)

    def _as_followed(self, check: RecordedCheck) -> RecordedCheck:
        """A stand-in is taken to follow the reference."""
        check, stand_ins = self._as_recorded[check.id], self._stand_ins(check.exercise)
        for exercise in variants.options_in([check]):
            if exercise not in self._choices:
                self._choose_variant(exercise)
        replaced = {name for name, own in self._recording.stand_ins.items() if own[0] in stand_ins}
        own = {
            exercise: name for exercise, name in self._choices.items() if exercise not in replaced
        }
        return variants.as_followed(check, own)

    def _choose_variant(self, exercise: str) -> None:
        """By the exercise's public checks, whose verdicts under the best choice are kept."""
        own = [c for c in self._recording.checks if c.exercise == exercise and not c.hidden]
        telling = [check for check in own if exercise in variants.options_in([check])]
        tried: dict[str, dict[RecordedCheck, Verdict]] = {}
        for name in self._options[exercise]:
            self._choices[exercise] = name
            for check in telling:
                self._decide(check)
            found = {self._by_id[check.id]: self._verdicts.pop(check.id) for check in telling}
            self._failing -= {check.id for check in telling}
            tried[name] = found
            if all(verdict.status != "failed" for verdict in found.values()):
                break
        self._choices[exercise] = best = max(tried, key=lambda name: variants.nearness(tried[name]))
        for check, verdict in tried[best].items():
            self._by_id[check.id], self._verdicts[check.id] = check, verdict
            self._failing |= {check.id} if verdict.status != "passed" else set()

    def _replay(self, check: RecordedCheck, *, as_it_is: bool = False) -> Verdict:
        """`as_it_is` looks for no edge behind a failure."""
        upload = self._config.exercises[check.exercise].upload
        if refusal := self._submission.refused.get(upload):
            return Verdict("failed", Failure(refusal=refusal))
        if upload and upload not in self._submission.solution.files:
            return Verdict("not started", Failure(refusal=f"Hand in {upload} beside your code."))
        verdict = self._best_verdict(check, as_it_is or prepared(check).kind.has_labels)
        if upload and verdict.failure and (refusal := refusal_for(upload, verdict.failure)):
            return replace(verdict, failure=replace(verdict.failure, refusal=refusal))
        return verdict

    def _best_verdict(self, check: RecordedCheck, as_it_is: bool) -> Verdict:
        def verdict_with(stand_ins: tuple[str, ...]) -> Verdict:
            run = functools.partial(self._session.verdict, stand_ins=stand_ins)
            return run(check) if as_it_is else examine(check, run, self._earlier(check))

        verdict = verdict_with(stand_ins := self._stand_ins(check.exercise))
        if not (stand_ins and verdict.status == "failed"):
            return verdict
        # The student's own version may take arguments, or have habits, that a stand-in lacks.
        if _rank(own := verdict_with(())) > _rank(verdict):
            return own
        failure = verdict.failure and replace(verdict.failure, stand_ins=stand_ins)
        return replace(verdict, failure=failure)

    def _earlier(self, check: RecordedCheck) -> Earlier:
        if not self._failing:
            return Earlier()
        unsupported = set(self._config.prerequisites[check.exercise]) - {*self._recording.stand_ins}
        failed = {self._by_id[id]: self._verdicts[id] for id in self._failing if id != check.id}
        defects = {c: verdict for c, verdict in failed.items() if c.exercise in unsupported}
        faults = (verdict.failure and verdict.failure.fault for verdict in defects.values())
        base = self._verdicts.get(check.base or "")
        return Earlier(
            edges={edge for verdict in failed.values() for edge in verdict.missed},
            functions={name for earlier in defects for name in earlier.uses},
            places={fault.place for fault in faults if fault and fault.place},
            mistakes={name for verdict in defects.values() for name in verdict.matches},
            base=base if base and base.status != "passed" else None,
        )

    def _stand_ins(self, exercise: str) -> tuple[str, ...]:
        failed = {self._by_id[id].exercise for id in self._failing}
        return tuple(
            name
            for prerequisite in self._config.prerequisites[exercise]
            if prerequisite in failed or self._config.exercises[prerequisite].drop
            for name in self._recording.stand_ins.get(prerequisite, ())
        )

    def _retry_with_stand_ins(self, checks: list[RecordedCheck]) -> None:
        """A prerequisite can fail a hidden check after its dependants ran with no stand-in."""
        for check in checks:
            verdict = self._verdicts[check.id]
            if verdict.status != "failed":
                continue
            blocker = verdict.blocked_by
            is_unblocked = blocker and self._verdicts[blocker].holds
            stand_ins = self._stand_ins(check.exercise)
            if is_unblocked or self._stand_ins_used.get(check.id, stand_ins) != stand_ins:
                again = self._replay(check := self._as_followed(check))
                if is_unblocked or _rank(again) > _rank(verdict):
                    # The code has seen hidden inputs by now, so nothing that it said is kept.
                    failure = again.failure and Failure(
                        case=again.failure.case, stop=again.failure.stop
                    )
                    self._by_id[check.id] = check
                    self._verdicts[check.id] = replace(again, failure=failure, matches=[])
                    self._failing -= {check.id} if again.status == "passed" else set()

    def _scored(self, checks: Sequence[RecordedCheck], verdicts: Mapping[str, Verdict]) -> Report:
        decided = [(self._by_id[id], verdict) for id, verdict in verdicts.items()]
        results = score(self._recording, decided, self._session.import_time_used)
        missing = Verdict("grader error")
        return self._report([results.get(c.id) or result_of(c, missing) for c in checks])

    def _report(self, results: list[CheckResult], problem: str = "") -> Report:
        cells = self._session.cells
        return replace(
            _report(self._recording, [in_cells(r, cells) for r in results], cells.located(problem)),
            notes=[*self._submission.notes, *self._session.notes],
            is_for_another=self._submission.is_for_another,
            seconds=round(time.monotonic() - self._started, 3),
        )


def _rank(verdict: Verdict) -> tuple[bool, bool, float]:
    tier = -1 if verdict.figure is None else verdict.share_right
    return verdict.status == "passed", verdict.holds, tier


def _report(recording: Recording, results: list[CheckResult], problem: str) -> Report:
    titles = recording.config.exercises
    return Report(
        assignment=recording.name,
        build=recording.build,
        exercises={result.exercise: titles[result.exercise].title for result in results},
        checks=results,
        out_of=recording.config.autograded_total,
        written={titles[name].title: points for name, points in recording.config.written.items()},
        problem=problem,
    )
