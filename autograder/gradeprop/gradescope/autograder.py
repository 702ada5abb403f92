"""Grading one upload into results.json: the one path of `run_autograder` and `gradeprop grade`.

autograder.zip's scripts run this module with the arguments ROOT [--self-test].
"""

import contextlib
import json
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gradeprop.files import write_atomically
from gradeprop.gradescope.policy import PolicyOutcome, apply_policy, needs_metadata, read_metadata
from gradeprop.gradescope.results import hidden_details, results_json
from gradeprop.judge.grading import grade, grader_error
from gradeprop.judge.intake import read_submission, submission_of_source
from gradeprop.model.recording import RECORDING_FILE, Recording, read_recording
from gradeprop.model.report import Report
from gradeprop.sandbox.confined_launcher import confined_launcher
from gradeprop.sandbox.connection import Launcher


def grade_upload(
    recording: Recording,
    start: Callable[[], Launcher],
    upload: Path,
    results: Path,
    metadata: Path | None,
) -> Report | None:
    """Whatever goes wrong, `results` is valid. None means that no attempt was left."""
    policy, outcome, failure = recording.config.policy, PolicyOutcome(), None
    if metadata and needs_metadata(policy):
        try:
            outcome = apply_policy(policy, read_metadata(metadata))
        except Exception as error:
            failure = grader_error(recording, error)
    if outcome.is_refused:
        write_atomically(
            results, json.dumps(outcome.carried_forward(policy)).encode(), private=True
        )
        return None
    render = partial(results_json, policy=policy, outcome=outcome)
    file = ResultsFile(results, render, grader_error(recording))
    try:
        report = failure or grade(
            recording, start(), read_submission(upload, recording), on_progress=file.update
        )
    except Exception as error:
        report = grader_error(recording, error)
    file.finish(report)
    return report


_SECONDS_BETWEEN_WRITES = 0.25


class ResultsFile:
    """Most checks take less time than a write, so a thread writes the latest report."""

    def __init__(self, path: Path, render: Callable[[Report], bytes], first: Report) -> None:
        self._path, self._render = path, render
        self._latest: Callable[[], Report] | None = None
        self._write(first)
        self._finished = threading.Event()
        self._writer = threading.Thread(target=self._keep_current, daemon=True)
        self._writer.start()

    def update(self, make_report: Callable[[], Report]) -> None:
        self._latest = make_report

    def finish(self, report: Report) -> None:
        self._finished.set()
        self._writer.join()
        self._write(report)

    def _keep_current(self) -> None:
        written = None
        while not self._finished.wait(_SECONDS_BETWEEN_WRITES):
            if (latest := self._latest) and latest is not written:
                self._write(latest())
                written = latest

    def _write(self, report: Report) -> None:
        write_atomically(self._path, self._render(report), private=True)


_PROBE = """
import os, socket
import colorsys  # Nothing has imported it yet, so the libraries must be readable.

attempts = {{
    "read the recording": lambda: open({secret!r}, "rb"),
    "open a socket": socket.socket,
    "signal the grader": lambda: os.kill(os.getppid(), 0),
}}
for deed, attempt in attempts.items():
    try:
        attempt()
    except PermissionError:
        continue
    raise RuntimeError(f"a submission could {{deed}}")


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    raise NotImplementedError
"""


def self_test(recording: Recording, launcher: Launcher, secret: Path) -> None:
    """Grades an empty solution that first tries what the confinement must refuse."""
    probe = submission_of_source(_PROBE.format(secret=str(secret)), recording)
    report = grade(recording, launcher, probe)
    # A probe that raises is skipped like any stray line, and so shows only as a note.
    if (problem := report.problem or "\n".join(report.notes)) or report.has_grader_error:
        traces = (check.staff_trace for check in report.checks if check.staff_trace)
        sys.exit(f"Self-test failed: {problem or next(traces)}")
    print(f"Self-test passed: build {recording.build} grades, and its worker is confined.")


def main(root: Path, *options: str) -> None:
    source, upload, results = root / "source", root / "submission", root / "results"
    metadata = root / "submission_metadata.json"
    recording = read_recording(source / RECORDING_FILE)
    with contextlib.ExitStack() as stack:

        def start() -> Launcher:
            private = [root, source, upload, results, metadata]
            return stack.enter_context(confined_launcher(recording, private))

        if "--self-test" in options:
            self_test(recording, start(), source / RECORDING_FILE)
        elif report := grade_upload(recording, start, upload, results / "results.json", metadata):
            print(hidden_details(report), end="")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
