"""Fresh inputs, answered by the reference in this process, and tried on a submission's judge."""

import contextlib
import functools
import math
import secrets
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from gradeprop.errors import Problems
from gradeprop.feedback.text import advice, evidence
from gradeprop.judge.grading import Judge
from gradeprop.judge.verdicts import prepared
from gradeprop.model.recording import Case, RecordedCheck
from gradeprop.model.report import CheckResult, Failure
from gradeprop.recorder.build import Built
from gradeprop.recorder.cases import CaseMaker
from gradeprop.recorder.drawing import complexity, listed_inputs
from gradeprop.recorder.found_inputs import rejection
from gradeprop.recorder.recording import Recorder
from gradeprop.recorder.workspace import Workspace
from gradeprop.worker.observing import Libraries

# Each batch has its own time limit, so code that hangs wastes only that one's.
_BATCH = 50
# Fresh inputs can be larger than the grader's.
_TIME_MARGIN = 2
_SHRINK_STEPS = 300
# Shrinking would otherwise end just past the float bound, where rounding decides.
_CLEAR_EXCESS = 8


def is_wrong(result: CheckResult) -> bool:
    """Raising NotImplementedError on a rare input counts; a fault of the grader's does not."""
    return result.status in ("failed", "not started")


def try_trial(judge: Judge, trial: RecordedCheck) -> CheckResult:
    result = judge.try_cases(trial)
    if result.status == "not started" and result.failure and len(trial.cases) == 1:
        # Such a verdict names no input.
        return replace(result, failure=replace(result.failure, inputs=trial.cases[0].inputs))
    return result


def describe(result: CheckResult) -> str:
    return "\n".join([*advice(result), evidence(result)])


@contextlib.contextmanager
def explorers(built: Built, examples: int) -> Iterator[dict[str, "Explorer"]]:
    """One for each check's function, by its name, unless its cases are large or it has variants."""
    config, checks = built.grader.config, built.grader.checks
    left_out = {c.code.name for c in checks if prepared(c).kind.has_large_cases or c.alternatives}
    with tempfile.TemporaryDirectory(dir=built.sources.assignment.cache_folder) as scratch:
        workspace = Workspace(built.sources, Libraries(built.grader.setup), Path(scratch))
        try:
            graded = [name for name, exercise in config.exercises.items() if exercise.is_autograded]
            recorder = Recorder(workspace, config, Problems(), graded)
        finally:
            workspace.enter(None)
        yield {
            check.id: Explorer(recorder, workspace, checks, check.id, examples)
            for check in checks
            if not check.base and check.id not in left_out
        }


class Explorer:
    """For one check, and those that were added to it. They share their drawn inputs."""

    def __init__(
        self,
        recorder: Recorder,
        workspace: Workspace,
        graded: Sequence[RecordedCheck],
        name: str,
        examples: int,
    ) -> None:
        self._recorder, self._workspace, self._name = recorder, workspace, name
        self._graded = {check.id: check for check in graded}
        self._drawer, self._examples = recorder.declared.drawer(name), examples
        self._seed = secrets.token_hex(8)
        # Why the reference could not answer an input that the strategy drew, if that happened.
        self.rejection = ""

    def fresh_trials(self) -> list[RecordedCheck]:
        with self._in_the_course():
            return self._trials(self._drawer.draw(self._seed, self._examples))

    def trials_of(self, drawn: bytes) -> list[RecordedCheck]:
        """Empty if a build would refuse it."""
        with self._in_the_course():
            return self._trials([drawn]) if self._fits(drawn) else []

    def smallest_failure(
        self, judge: Judge, check_id: str, passed: Collection[bytes] = ()
    ) -> tuple[bytes, CheckResult] | None:
        """Tries the inputs of `fresh_trials` one at a time, and shrinks the first that fails.

        `passed` are the inputs of cases that need no second try.
        """
        failures: dict[bytes, CheckResult] = {}
        least_excess, is_stuck = 0.0, False

        @functools.cache
        def exposes(drawn: bytes) -> bool:
            nonlocal least_excess, is_stuck
            maker = self._makers[check_id]
            if is_stuck or not (case := self._case(maker, drawn)) or case.inputs in passed:
                return False
            result = try_trial(judge, self._trial(maker, [case]))
            failure, excess = result.failure or Failure(), result.nearness or math.inf
            # Each further step could take the whole time limit again.
            is_stuck = result.signature == "time" or bool(failure.importing)
            if failure.importing or (is_stuck and failures):
                return False
            if is_wrong(result) and excess >= least_excess and self._fits(drawn):
                failures[drawn], least_excess = result, min(excess, _CLEAR_EXCESS)
            return drawn in failures

        with self._in_the_course():
            self._drawer.search(self._seed, self._examples, exposes, shrink_steps=_SHRINK_STEPS)
        return min(failures.items(), key=lambda pair: complexity(pair[0]), default=None)

    @functools.cached_property
    def _makers(self) -> dict[str, CaseMaker]:
        declaration = self._drawer.declaration
        public = listed_inputs(declaration) + self._drawer.draw_public(declaration.examples)
        reference = self._recorder.load_reference(self._name)
        return {m.check.id: m for m in self._recorder.checks.makers(self._name, public, reference)}

    @contextlib.contextmanager
    def _in_the_course(self) -> Iterator[None]:
        """The course's code changes the working folder, which the caller's paths rely on."""
        try:
            with self._workspace.blaming(self._drawer.declaration.where, f"exploring {self._name}"):
                yield
        finally:
            self._workspace.enter(None)

    def _case(self, maker: CaseMaker, drawn: bytes) -> Case | None:
        reason = rejection(maker, drawn)
        self.rejection = self.rejection or reason
        return None if reason else maker.case(drawn)

    def _fits(self, drawn: bytes) -> bool:
        base, *added = self._makers.values()
        if rejection(base, drawn) or not base.case(drawn):
            return False
        return not any(rejection(maker, drawn) for maker in added)

    def _trials(self, inputs: list[bytes]) -> list[RecordedCheck]:
        trials = []
        for maker in self._makers.values():
            cases = [case for drawn in inputs if (case := self._case(maker, drawn))]
            starts = range(0, len(cases), _BATCH)
            trials += [self._trial(maker, cases[start : start + _BATCH]) for start in starts]
        return trials

    def _trial(self, maker: CaseMaker, cases: list[Case]) -> RecordedCheck:
        graded = self._graded[maker.check.id]
        share = max(1, _TIME_MARGIN * len(cases) / len(graded.cases))
        return replace(maker.check, cases=cases, time_factor=graded.time_factor * share)
