"""A handout's recorded checks as pytest items."""

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from gradeprop.errors import GradepropError
from gradeprop.feedback.text import debugging_tip, feedback
from gradeprop.judge.grading import Judge
from gradeprop.judge.verdicts import prepared
from gradeprop.kinds.device import gpu_checks
from gradeprop.model import codec
from gradeprop.model.recording import RecordedCheck
from gradeprop.sandbox.trusted_launcher import InProcessLauncher, TrustedLauncher
from gradeprop.student.handout import Handout
from gradeprop.worker.bans import BannedCall
from gradeprop.worker.missing import MissingMethod

_BREAKPOINT = re.compile(rb"(?m)^[^#\n]*\b(breakpoint|set_trace)\(")


class CheckFailedError(Exception):
    """Its message is the whole feedback."""


class ChecksFile(pytest.File):
    """The file is never imported: the checks come from the recording, as they were issued."""

    def collect(self) -> Iterator["CheckItem"]:
        try:
            self.handout = Handout(self.path.parent)
        except GradepropError as error:
            raise self.CollectError(str(error)) from None
        self._told: set[str] = set()
        self.tell(self.handout.edit_notes())
        recording = self.handout.recording
        for check in (*recording.checks, *gpu_checks(recording.checks)):
            yield CheckItem.from_parent(self, name=check.id, check=check)

    def tell(self, notes: list[str]) -> None:
        """Each once, in pytest's summary of warnings."""
        for note in (note for note in notes if note not in self._told):
            self._told.add(note)
            warnings.warn_explicit(note, UserWarning, str(self.path), 1)

    def setup(self) -> None:
        recording, submission = self.handout.recording, self.handout.submission()
        has_breakpoint = any(map(_BREAKPOINT.search, submission.solution.files.values()))
        self.launcher: InProcessLauncher | TrustedLauncher
        if has_breakpoint or self._is_debugging():
            folder = self.handout.folder_for(submission.solution)
            self.launcher = InProcessLauncher(recording.setup, folder)
        else:  # A process of its own has Gradescope's limits, so an endless loop ends.
            self.launcher = TrustedLauncher(recording.setup)
        self.judge = Judge(recording, self.launcher, submission, gpu="auto")
        self.addfinalizer(self.launcher.close)

    def _is_debugging(self) -> bool:
        option = self.config.getoption
        by_option = option("usepdb", False) or option("trace", False) or option("capture") == "no"
        return bool(by_option or sys.gettrace() or "pydevd" in sys.modules)


class CheckItem(pytest.Item):
    parent: ChecksFile

    def __init__(self, *, check: RecordedCheck, **options: Any) -> None:
        super().__init__(**options)
        self.check = check
        self.extra_keyword_matches.add(check.exercise)
        self._feedback = ""

    def runtest(self) -> None:
        judge, check = self.parent.judge, self.check
        # A mistake is named from all of its exercise's answers, whichever checks were selected.
        together = [
            c for c in judge.checks if (c.exercise, c.on_gpu) == (check.exercise, check.on_gpu)
        ]
        try:
            report = judge.explain(judge.grade(together))
        except GradepropError as error:
            pytest.exit(str(error), returncode=pytest.ExitCode.INTERNAL_ERROR)
        self.parent.tell(report.notes)
        if report.problem:
            self.session.shouldfail = "the solution cannot be imported"
            self._feedback = report.problem
            raise CheckFailedError(report.problem)
        result = next(result for result in report.checks if result.id == check.id)
        text = feedback(result, reveal_hidden=True)
        if result.status == "not run" and check.on_gpu:
            pytest.skip(" ".join(text.split()))
        if result.status != "passed":
            self._feedback = "\n".join(
                filter(None, [text, debugging_tip(result), result.staff_trace])
            )
            if result.failing_case is not None and self.config.getoption("usepdb", False):
                self._fail_in_the_open(result.failing_case)
            raise CheckFailedError(self._feedback)

    def _fail_in_the_open(self, index: int) -> None:
        """For --pdb: stop where the student's code raises or, if it does not, here."""
        launcher, case = self.parent.launcher, self.check.cases[index]
        assert isinstance(launcher, InProcessLauncher)
        loaded, exercises = launcher.runner.solution, self.parent.handout.recording.config.exercises
        solution = loaded.module  # noqa: F841
        request = prepared(self.check).request(exercises[self.check.exercise].banned)
        inputs, expected = map(codec.decode_live, (case.inputs, case.expected))  # noqa: RUF059
        with contextlib.suppress(BannedCall, MissingMethod):
            answer = loaded.answerer(request).answer(case.inputs)
            yours = codec.decode_live(answer.value)  # noqa: F841
        self._feedback += "\nIn the debugger: inputs, expected, yours, solution."
        raise CheckFailedError(self._feedback)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        return self._feedback or super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        before, found, _ = self.path.read_bytes().partition(f"def {self.check.code.name}(".encode())
        return (
            self.path,
            before.count(b"\n") if found else 0,
            f"{self.check.number} {self.check.title}",
        )
