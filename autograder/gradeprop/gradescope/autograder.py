"""What autograder.zip's scripts run, with the arguments ROOT [--self-test]."""

import contextlib
import sys
from pathlib import Path

from gradeprop.gradescope.results import hidden_details
from gradeprop.gradescope.run import grade_upload
from gradeprop.grading.confined import confined_launcher
from gradeprop.grading.connection import Launcher
from gradeprop.records.recording import RECORDING_FILE, read_recording


def main(root: Path, *options: str) -> None:
    source, upload, results = root / "source", root / "submission", root / "results"
    metadata = root / "submission_metadata.json"
    recording = read_recording(source / RECORDING_FILE)
    with contextlib.ExitStack() as stack:

        def start() -> Launcher:
            private = [root, source, upload, results, metadata]
            return stack.enter_context(confined_launcher(recording, private))

        if "--self-test" in options:
            from gradeprop.gradescope.self_test import self_test

            self_test(recording, start(), source / RECORDING_FILE)
        elif report := grade_upload(recording, start, upload, results / "results.json", metadata):
            print(hidden_details(report), end="")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
