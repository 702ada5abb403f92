"""Grading submissions side by side, on this machine's cores."""

import concurrent.futures
import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec

from gradeprop.errors import CannotConfineError
from gradeprop.judge.grading import grade, grader_error
from gradeprop.judge.intake import Submission
from gradeprop.judge.verdicts import KeptVerdicts
from gradeprop.model.recording import Recording
from gradeprop.model.report import Report
from gradeprop.sandbox.confined_launcher import confined_launcher
from gradeprop.sandbox.connection import Launcher


class PoolOptions(NamedTuple):
    jobs: int | None = None
    scheduler: str | None = None
    tls_ca_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None


class Task:
    """Not a tuple, since Dask would look inside one for tasks to run."""

    def __init__(self, submission: Submission, verdicts: bytes) -> None:
        self.submission, self.verdicts = submission, verdicts


class Finished(NamedTuple):
    """Both encoded."""

    report: bytes
    verdicts: bytes


def finish(recording: Recording, launcher: Launcher, task: Task) -> tuple[Report, Finished]:
    kept = KeptVerdicts(_VERDICTS.decode(task.verdicts) if task.verdicts else None)
    report = grade(recording, launcher, task.submission, kept=kept)
    return report, Finished(msgspec.msgpack.encode(report), msgspec.msgpack.encode(kept.used))


_VERDICTS = msgspec.msgpack.Decoder(dict[str, msgspec.Raw])


class Pool(Protocol):
    size: int

    def submit(self, task: Task) -> concurrent.futures.Future[Finished]: ...

    def close(self) -> None: ...


class ProcessGrader:
    def __init__(self, recording: Recording, private: Sequence[Path]) -> None:
        self._recording, self._private = recording, private
        self._open = contextlib.ExitStack()
        self._launcher: Launcher | None = None

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        return function(self._recording, self._started(), *arguments)

    def grade(self, task: Task) -> Finished:
        """Raises CannotConfineError if this machine cannot confine a worker."""
        launcher = self._started()
        try:
            report, finished = finish(self._recording, launcher, task)
        except CannotConfineError:
            raise
        except Exception as error:
            report = grader_error(self._recording, error)
            finished = Finished(msgspec.msgpack.encode(report), task.verdicts)
        if report.has_grader_error:
            self.close()  # The next submission must not inherit the fault.
        return finished

    def close(self) -> None:
        self._launcher = None
        self._open.close()

    def _started(self) -> Launcher:
        if not self._launcher:
            launcher = confined_launcher(self._recording, self._private)
            self._launcher = self._open.enter_context(launcher)
        return self._launcher


# A pool's initializer has no other way to hand its state to the tasks.
_process = threading.local()


class LocalPool:
    def __init__(self, recording: Recording, private: Sequence[Path], jobs: int | None) -> None:
        self.size = jobs or len(os.sched_getaffinity(0))
        self._executor = concurrent.futures.ProcessPoolExecutor(
            self.size, multiprocessing.get_context("spawn"), _start_grader, (recording, private)
        )

    def submit(self, task: Task) -> concurrent.futures.Future[Finished]:
        return self._executor.submit(_grade, task)

    def call(
        self, function: Callable[..., Any], *arguments: object
    ) -> concurrent.futures.Future[Any]:
        """Runs `function(recording, launcher, *arguments)` in one of the processes."""
        return self._executor.submit(_call, function, *arguments)

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        for process in multiprocessing.active_children():
            process.terminate()
            process.join()


def _start_grader(recording: Recording, private: Sequence[Path]) -> None:
    _process.grader = ProcessGrader(recording, private)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _grade(task: Task) -> Finished:
    return _process.grader.grade(task)


def _call(function: Callable[..., Any], *arguments: object) -> Any:
    return _process.grader.call(function, *arguments)


def _end_with_parent() -> None:
    """A pool's processes would wait for ever after its owner is killed."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
