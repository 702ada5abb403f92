"""Keeping results.json valid and current while a submission is graded."""

import threading
from collections.abc import Callable
from pathlib import Path

from gradeprop.files import write_atomically
from gradeprop.records.report import Report

_SECONDS_BETWEEN_WRITES = 0.25


class ResultsFile:
    """Most checks take less time than a write, so a thread writes the latest report."""

    def __init__(self, path: Path, render: Callable[[Report], bytes], first: Report) -> None:
        self._path, self._render = path, render
        self._latest = self._written = first
        self._write(first)
        self._finished = threading.Event()
        self._writer = threading.Thread(target=self._keep_current, daemon=True)
        self._writer.start()

    def update(self, report: Report) -> None:
        self._latest = report

    def finish(self, report: Report) -> None:
        self._finished.set()
        self._writer.join()
        self._write(report)

    def _keep_current(self) -> None:
        while not self._finished.wait(_SECONDS_BETWEEN_WRITES):
            if self._latest is not self._written:
                self._write(self._latest)

    def _write(self, report: Report) -> None:
        write_atomically(self._path, self._render(report), private=True)
        self._written = report
