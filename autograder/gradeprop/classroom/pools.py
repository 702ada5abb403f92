"""Where a class is graded."""

import concurrent.futures
from pathlib import Path
from typing import NamedTuple, Protocol

from gradeprop.grading.intake import Submission


class Placement(NamedTuple):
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
