"""Grading submissions side by side, on this machine's cores."""

import concurrent.futures
import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from gradeprop.errors import CannotConfineError
from gradeprop.judge.grading import grade, grader_error
from gradeprop.judge.intake import Submission
from gradeprop.model.recording import Recording
from gradeprop.sandbox.confined_launcher import confined_launcher
from gradeprop.sandbox.connection import Launcher


class PoolOptions(NamedTuple):
    jobs: int | None = None
    scheduler: str | None = None
    tls_ca_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None


class Pool(Protocol):
    size: int

    def submit(self, submission: Submission) -> concurrent.futures.Future[bytes]:
        """The encoded report, in time."""

    def close(self) -> None: ...


class ProcessGrader:
    def __init__(self, recording: Recording, private: Sequence[Path]) -> None:
        self._recording, self._private = recording, private
        self._open = contextlib.ExitStack()
        self._launcher: Launcher | None = None

    def grade(self, submission: Submission) -> bytes:
        """The encoded report. Raises CannotConfineError if this machine cannot confine a worker."""
        if not self._launcher:
            launcher = confined_launcher(self._recording, self._private)
            self._launcher = self._open.enter_context(launcher)
        try:
            report = grade(self._recording, self._launcher, submission)
        except CannotConfineError:
            raise
        except Exception as error:
            report = grader_error(self._recording, error)
        if report.has_grader_error:
            self.close()  # The next submission must not inherit the fault.
        return msgspec.msgpack.encode(report)

    def close(self) -> None:
        self._launcher = None
        self._open.close()


# A pool's initializer has no other way to hand its state to the tasks.
_process = threading.local()


class LocalPool:
    def __init__(self, recording: Recording, private: Sequence[Path], jobs: int) -> None:
        self.size = jobs
        self._executor = concurrent.futures.ProcessPoolExecutor(
            jobs, multiprocessing.get_context("spawn"), _start_grader, (recording, private)
        )

    def submit(self, submission: Submission) -> concurrent.futures.Future[bytes]:
        return self._executor.submit(_grade, submission)

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        for process in multiprocessing.active_children():
            process.terminate()
            process.join()


def _start_grader(recording: Recording, private: Sequence[Path]) -> None:
    _process.grader = ProcessGrader(recording, private)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _grade(submission: Submission) -> bytes:
    return _process.grader.grade(submission)


def _end_with_parent() -> None:
    """A pool's processes would wait for ever after its owner is killed."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
