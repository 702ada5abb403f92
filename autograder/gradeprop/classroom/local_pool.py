"""Grading on this machine's cores."""

import concurrent.futures
import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from pathlib import Path

from gradeprop.classroom.desk import Desk
from gradeprop.grading.intake import Submission
from gradeprop.records.recording import Recording

# A pool's initializer has no other way to hand its state to the tasks.
_process = threading.local()


class LocalPool:
    def __init__(self, recording: Recording, private: Sequence[Path], jobs: int) -> None:
        self.size = jobs
        self._executor = concurrent.futures.ProcessPoolExecutor(
            jobs, multiprocessing.get_context("spawn"), _open_desk, (recording, private)
        )

    def submit(self, submission: Submission) -> concurrent.futures.Future[bytes]:
        return self._executor.submit(_grade, submission)

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        for process in multiprocessing.active_children():
            process.terminate()
            process.join()


def _open_desk(recording: Recording, private: Sequence[Path]) -> None:
    _process.desk = Desk(recording, private)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _grade(submission: Submission) -> bytes:
    return _process.desk.grade(submission)


def _end_with_parent() -> None:
    """A pool's processes would wait for ever after its owner is killed."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
