"""A process's own judge and fork server, kept from one submission to the next."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from gradeprop.errors import CannotConfineError
from gradeprop.grading.confined import confined_launcher
from gradeprop.grading.connection import Launcher
from gradeprop.grading.intake import Submission
from gradeprop.grading.judge import grade, grader_error
from gradeprop.records.recording import Recording


class Desk:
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
