"""The last step of setup.sh, so that a broken image fails when it is built."""

import sys
from pathlib import Path

from gradeprop.grading.connection import Launcher
from gradeprop.grading.intake import submission_of_source
from gradeprop.grading.judge import grade
from gradeprop.records.recording import Recording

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
    if report.problem or report.has_grader_error:
        traces = (check.staff_trace for check in report.checks if check.staff_trace)
        sys.exit(f"Self-test failed: {report.problem or next(traces)}")
    print(f"Self-test passed: build {recording.build} grades, and its worker is confined.")
