"""`regrade --explore`: the submissions with full marks, on fresh inputs. It changes no score."""

import collections
import concurrent.futures
import contextlib
import functools
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gradeprop.classroom.download import Upload
from gradeprop.classroom.pools import LocalPool
from gradeprop.classroom.regrading import QUEUED_PER_CORE, Graded
from gradeprop.errors import GradepropError
from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import Submission, take_in
from gradeprop.model.recording import RecordedCheck, Recording
from gradeprop.model.report import CheckResult
from gradeprop.recorder.build import Built, progress_bar
from gradeprop.recorder.exploring import Explorer, explorers, is_wrong, try_trial
from gradeprop.recorder.found_inputs import Found
from gradeprop.sandbox.confined_launcher import confined_launcher
from gradeprop.sandbox.connection import Launcher

# Checks with other cases, for one check's function. They are tried until one does not pass.
Trials = list[RecordedCheck]


class Candidate(NamedTuple):
    """A submission with full marks, and the ids of all who handed in the same."""

    upload: Upload
    ids: tuple[str, ...]
    # Checks that are worth no points, and that it fails already.
    skipped: frozenset[str]


class Explored(NamedTuple):
    # Who fails on each input, and how.
    finds: dict[Found, dict[Candidate, CheckResult]]
    # What went wrong among the fresh inputs, but on none of them alone.
    unexplained: list[tuple[Candidate, CheckResult]]
    # Of fresh inputs, by the reference.
    rejections: list[str]


def with_full_marks(recording: Recording, graded: Graded, uploads: list[Upload]) -> list[Candidate]:
    """Among `uploads`: of the rows that are kept from earlier runs, there is no code."""
    reports = {entry.id: entry.report for entry in graded.entries}
    distinct: dict[str, Candidate] = {}
    for upload in uploads:
        report = graded.store.get(reports[upload.id])
        if report.score == report.max_score and not report.problem:
            code = take_in(upload.list_upload, recording).solution.digest()
            skipped = frozenset(check.id for check in report.checks if check.status != "passed")
            first = distinct.get(code, Candidate(upload, (), skipped))
            distinct[code] = first._replace(ids=(*first.ids, upload.id))
    return list(distinct.values())


def explore(
    built: Built,
    candidates: list[Candidate],
    earlier: list[Found],
    examples: int,
    private: Sequence[Path],
    jobs: int | None,
) -> Explored:
    """`earlier` finds are tried too, which spares shrinking the same bug again."""
    with explorers(built, examples) as by_name, contextlib.ExitStack() as stack:
        trials = []
        with progress_bar("Recording fresh inputs", len(by_name)) as bar:
            for explorer in by_name.values():
                trials += explorer.fresh_trials()
                bar.update()
        # Each trial has its own time limit. As a recording, they reach each process only once.
        config = built.grader.config
        config = replace(config, limits=replace(config.limits, total_seconds=math.inf))
        recording = replace(built.grader, config=config, checks=trials)
        pool = stack.enter_context(contextlib.closing(LocalPool(recording, private, jobs)))
        search = _Search(recording, by_name, candidates, pool, private, stack)
        unexplained = search.run([found for found in earlier if found.check in by_name])
    rejections = [explorer.rejection for explorer in by_name.values() if explorer.rejection]
    return Explored({f: who for f, who in search.finds.items() if who}, unexplained, rejections)


class _Search:
    def __init__(
        self,
        recording: Recording,
        by_name: dict[str, Explorer],
        candidates: list[Candidate],
        pool: LocalPool,
        private: Sequence[Path],
        stack: contextlib.ExitStack,
    ) -> None:
        self._recording, self._explorers, self._candidates = recording, by_name, candidates
        self._pool, self._private, self._stack = pool, private, stack
        self._names = {check.id: check.code.name for check in recording.checks}
        self.finds: dict[Found, dict[Candidate, CheckResult]] = {}

    def run(self, earlier: list[Found]) -> list[tuple[Candidate, CheckResult]]:
        """Fills `finds`, and returns the failures that none of them explains."""
        failures = [(who, result) for who, _, result in self._replay_on_all(None)]
        self._try_on_all(earlier)
        waiting = [failure for failure in failures if is_wrong(failure[1])]
        while waiting := list(itertools.filterfalse(self._is_explained, waiting)):
            # Those that first fail on the same input probably share a bug, so one stands for all.
            alike = {(r.id, r.failure and r.failure.inputs): (who, r) for who, r in waiting}
            new: list[Found] = []
            for failure in alike.values():
                waiting.remove(failure)
                new += self._shrink(*failure, new)
            self._try_on_all(new)
        return list(itertools.filterfalse(self._is_explained, failures))

    def _is_explained(self, failure: tuple[Candidate, CheckResult]) -> bool:
        who, name = failure[0], self._names[failure[1].id]
        return any(found.check == name and who in failing for found, failing in self.finds.items())

    def _shrink(self, who: Candidate, result: CheckResult, new: list[Found]) -> list[Found]:
        """Nothing, if one of the `new` finds exposes it already."""
        explorer = self._explorers[name := self._names[result.id]]
        inputs = (c.inputs for t in self._recording.checks if t.id == result.id for c in t.cases)
        first = result.failure and result.failure.inputs
        passed = set(itertools.takewhile(lambda blob: blob != first, inputs) if first else ())
        known = [t for found in new if found.check == name for t in explorer.trials_of(found.drawn)]
        with Judge(self._recording, self._launcher, self._submission_of(who)) as judge:
            if _first_failure(judge, known, who.skipped):
                return []
            smallest = explorer.smallest_failure(judge, result.id, passed)
        return [Found(name, smallest[0])] if smallest else []

    def _try_on_all(self, finds: list[Found]) -> None:
        """A shrunk input can expose code that was right on all the fresh ones."""
        if finds := [found for found in dict.fromkeys(finds) if found not in self.finds]:
            self.finds |= {found: {} for found in finds}
            groups = [self._explorers[found.check].trials_of(found.drawn) for found in finds]
            for who, index, result in self._replay_on_all(groups):
                if is_wrong(result):
                    self.finds[finds[index]][who] = result

    def _replay_on_all(
        self, groups: list[Trials] | None
    ) -> Iterator[tuple[Candidate, int, CheckResult]]:
        """Each candidate's first failure in each group, with the group's index."""
        futures = (
            (who, self._pool.call(_replay, self._submission_of(who), groups, who.skipped))
            for who in self._candidates
        )
        try:
            queue = collections.deque(itertools.islice(futures, QUEUED_PER_CORE * self._pool.size))
            with progress_bar("Exploring", len(self._candidates)) as bar:
                while queue:
                    who, future = queue.popleft()
                    yield from ((who, n, found) for n, found in enumerate(future.result()) if found)
                    queue.extend(itertools.islice(futures, 1))
                    bar.update()
        except concurrent.futures.BrokenExecutor:
            raise GradepropError("a process was lost while exploring; run this again") from None

    def _submission_of(self, who: Candidate) -> Submission:
        """Read again each time, so that memory does not grow with the class."""
        return take_in(who.upload.list_upload, self._recording)

    @functools.cached_property
    def _launcher(self) -> Launcher:
        return self._stack.enter_context(confined_launcher(self._recording, self._private))


def _replay(
    recording: Recording,
    launcher: Launcher,
    submission: Submission,
    groups: list[Trials] | None,
    skipped: Collection[str],
) -> list[CheckResult | None]:
    """In a process of the pool. Without `groups`, it tries the recording's checks."""
    if groups is None:
        groups = [[*own] for _, own in itertools.groupby(recording.checks, lambda c: c.code.name)]
    with Judge(recording, launcher, submission) as judge:
        return [_first_failure(judge, trials, skipped) for trials in groups]


def _first_failure(judge: Judge, trials: Trials, skipped: Collection[str]) -> CheckResult | None:
    results = (try_trial(judge, trial) for trial in trials if trial.id not in skipped)
    return next((result for result in results if result.status != "passed"), None)
