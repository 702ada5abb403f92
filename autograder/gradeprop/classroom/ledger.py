"""A run's reports on disk, by build and by content, so that nothing is graded twice."""

from pathlib import Path

import msgspec

from gradeprop.files import write_atomically
from gradeprop.records.report import Report

_DECODER = msgspec.msgpack.Decoder(Report)


class Ledger:
    def __init__(self, folder: Path, build: str) -> None:
        self._folder, self._build = folder, build

    def has(self, digest: str) -> bool:
        """A report that the grader or the clock spoiled does not count: it is graded again."""
        try:
            statuses = {check.status for check in self.get(digest).checks}
        except (FileNotFoundError, msgspec.DecodeError):
            return False
        return statuses.isdisjoint({"grader error", "not run"})

    def get(self, digest: str) -> Report:
        return _DECODER.decode(self._path(digest).read_bytes())

    def put(self, digest: str, report: bytes) -> None:
        write_atomically(self._path(digest), report)

    def _path(self, digest: str) -> Path:
        return self._folder / f"{self._build}-{digest}"
