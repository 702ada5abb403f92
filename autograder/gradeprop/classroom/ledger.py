"""Reports on disk, named by build and by content, so that nothing is graded twice."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from gradeprop.files import write_atomically
from gradeprop.records.report import Report

LEDGER_FOLDER = ".reports"

_DECODER = msgspec.msgpack.Decoder(Report)


class Ledger:
    def __init__(self, out: Path) -> None:
        self.folder = out / LEDGER_FOLDER

    def holds(self, name: str, *, final: bool = False) -> bool:
        """A report that the grader or the clock spoiled is not final: it is graded again."""
        try:
            report = self.get(name)
        except (OSError, msgspec.DecodeError):
            return False
        return not (final and report.ungraded)

    def get(self, name: str) -> Report:
        return _DECODER.decode((self.folder / name).read_bytes())

    def put(self, name: str, report: bytes) -> None:
        write_atomically(self.folder / name, report)

    def all(self) -> Iterator[tuple[str, Report]]:
        names = (path.name for path in self.folder.glob("*-*"))
        return ((name, self.get(name)) for name in names if self.holds(name))
