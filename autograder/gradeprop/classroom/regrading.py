"""Grading a whole class."""

import concurrent.futures
import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import msgspec
from tqdm import tqdm

from gradeprop.classroom.download import Upload
from gradeprop.classroom.export_metadata import Student
from gradeprop.classroom.kept import Entry, KeptReports, save_entries
from gradeprop.classroom.pools import Finished, Pool, Task, finish
from gradeprop.errors import GradepropError
from gradeprop.files import digest, environment_digest, key_of, write_atomically
from gradeprop.gradescope.results import results_json
from gradeprop.judge.grading import grader_error
from gradeprop.judge.intake import Submission, take_in
from gradeprop.model.recording import Recording
from gradeprop.model.report import Report
from gradeprop.model.solution import Solution, digest_of_files

# Enough waiting that no core idles, and few enough that memory does not grow with the class.
QUEUED_PER_CORE = 4


class Graded(NamedTuple):
    """Reports are read from disk one at a time, as often as an output needs them."""

    entries: list[Entry]
    store: KeptReports
    newly_graded: int
    # How many entries are from earlier runs, of students who were not in this one.
    kept: int
    # Those on the roster who handed in nothing.
    absent: tuple[Student, ...] = ()

    def reports(self) -> Iterator[tuple[Entry, Report]]:
        return ((entry, self.store.get(entry.report)) for entry in self.entries)


def regrade(
    recording: Recording,
    uploads: list[Upload],
    entries: list[Entry],
    out: Path,
    start: Callable[[], Pool],
) -> Graded:
    """Writes out/results/ID.json as each submission is done. `start` is called if any needs it.

    `entries` are those of the uploads, which have no report yet, and those from earlier runs.
    """
    store = KeptReports(out)
    kept = [entry for entry in entries if entry.report]
    with contextlib.ExitStack() as stack:
        progress = stack.enter_context(tqdm(total=len(uploads), unit=" submissions", disable=None))
        run = _Run(recording, out, store, progress)
        for entry in kept:
            if not (out / "results" / f"{entry.id}.json").exists():
                run.write_result(entry.report, entry.id)
        pool: Pool | None = None
        for upload in uploads:
            if task := run.take(upload):
                pool = pool or stack.enter_context(contextlib.closing(start()))
                run.pending[pool.submit(task)] = run.names[upload.id], task
                run.collect(leaving=QUEUED_PER_CORE * pool.size)
        run.collect(leaving=0)
    entries = [msgspec.structs.replace(e, report=e.report or run.names[e.id]) for e in entries]
    entries.sort(key=lambda entry: entry.id)
    save_entries(store, entries)
    return Graded(entries, store, run.newly_graded, len(kept))


class _WorkerNeeded(BaseException):
    """Not an Exception, which the judge would report as a grader error."""


class _NoLauncher:
    has_limits = True

    def launch(self, solution: Solution, *, on_gpu: bool = False) -> NoReturn:
        raise _WorkerNeeded

    def release(self, *, spoiled: bool) -> None:
        """Nothing was launched."""


class _Run:
    def __init__(
        self, recording: Recording, out: Path, store: KeptReports, progress: "tqdm[Any]"
    ) -> None:
        self._recording, self._out, self.store, self._progress = recording, out, store, progress
        # Of each submission's report, by id.
        self.names: dict[str, str] = {}
        self.pending: dict[concurrent.futures.Future[Finished], tuple[str, Task]] = {}
        self.newly_graded = 0
        self._waiting: dict[str, list[str]] = {}

    def take(self, upload: Upload) -> Task | None:
        """None if the same submission is being graded, or all of its verdicts are known."""
        try:
            submission = take_in(upload.list_upload, self._recording)
        except OSError as error:
            name = self.names[upload.id] = f"{self._recording.build}-{digest([upload.id.encode()])}"
            self.store.put(name, msgspec.msgpack.encode(grader_error(self._recording, error)))
            self._write(name, [upload.id])
            return None
        key = key_of(submission, environment_digest())
        name = self.names[upload.id] = f"{self._recording.build}-{key}"
        self.store.keep_code(name, self._recording.own_files(submission.solution))
        if name in self._waiting:
            self._waiting[name].append(upload.id)
        elif self.store.holds(name, final=True):
            self._write(name, [upload.id])
        else:
            task = Task(submission, self.store.verdicts(self._own_digest(submission)))
            try:
                self.store.put(name, finish(self._recording, _NoLauncher(), task)[1].report)
            except _WorkerNeeded:
                self._waiting[name] = [upload.id]
                return task
            self.newly_graded += bool(submission.problem)
            self._write(name, [upload.id])
        return None

    def write_result(self, name: str, *ids: str) -> None:
        results = results_json(self.store.get(name), self._recording.config.policy)
        for id in ids:
            write_atomically(self._out / "results" / f"{id}.json", results)

    def collect(self, *, leaving: int) -> None:
        while len(self.pending) > leaving:
            done, _ = concurrent.futures.wait(self.pending, return_when="FIRST_COMPLETED")
            for future in done:
                name, task = self.pending.pop(future)
                report, verdicts = self._result_of(future)
                self.store.keep_verdicts(self._own_digest(task.submission), verdicts)
                self.store.put(name, report)
                self.newly_graded += 1
                self._write(name, self._waiting.pop(name))

    def _result_of(self, future: concurrent.futures.Future[Finished]) -> Finished:
        try:
            return future.result()
        except GradepropError:
            raise
        except (concurrent.futures.BrokenExecutor, concurrent.futures.CancelledError):
            raise GradepropError("a grading process was lost; run this again to resume") from None
        except Exception as error:
            return Finished(msgspec.msgpack.encode(grader_error(self._recording, error)), b"")

    def _own_digest(self, submission: Submission) -> str:
        """It stays the same when a file of the handout's changes."""
        return digest_of_files(self._recording.own_files(submission.solution))

    def _write(self, name: str, ids: list[str]) -> None:
        self.write_result(name, *ids)
        self._progress.update(len(ids))
