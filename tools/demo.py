"""Builds two assignments, and grades three submissions to each through the built autograder."""

import argparse
import contextlib
import io
import sys
import tempfile
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any

from container import Container

from gradeprop.errors import CannotConfineError
from gradeprop.files import unzipped
from gradeprop.gradescope.autograder import grade_upload
from gradeprop.model.recording import RECORDING_FILE, read_recording
from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment, find_assignment
from gradeprop.sandbox.plan import require_confinement
from gradeprop.sandbox.trusted_launcher import TrustedLauncher
from gradeprop.staff.publish import publish

MISTAKES = {"cross_entropy": "cross_entropy_counts_ignored", "bpe": "decodes_token_by_token"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--portable", action="store_true", help="as on a Mac or Windows")
    parser.add_argument("--course", type=Path, default=Path(__file__).parents[1])
    options = parser.parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace", line_buffering=True)
    is_portable = options.portable or not can_confine()
    if is_portable:
        print("No sandbox here, which is safe: the demo runs only the course's own code.")
    for name in MISTAKES:
        print(f"\nBuilding {name} (the first time takes about half a minute)")
        assignment = find_assignment(options.course, name)
        folder = publish(assignment, assignment.root / "dist").folder
        with tempfile.TemporaryDirectory() as root:
            container = Container(Path(root), folder / "autograder.zip")
            for label, files in submissions(assignment, folder).items():
                container.upload(files)
                print(f"\n=== {name}: {label} ===")
                show(run_portably(container) if is_portable else container.run())


def can_confine() -> bool:
    try:
        require_confinement()
    except CannotConfineError:
        return False
    return True


def submissions(assignment: Assignment, folder: Path) -> dict[str, dict[str, bytes]]:
    built = build(assignment)
    [mistake] = [found for found in built.mistakes if found.name == MISTAKES[assignment.name]]
    wrong = built.source_with(mistake).encode()
    return {
        "the untouched handout": unzipped((folder / "handout.zip").read_bytes()),
        "a partly wrong submission": {assignment.stubs_file.name: wrong},
        "the reference": unzipped((folder / "solution.zip").read_bytes()),
    }


def run_portably(container: Container) -> dict[str, Any]:
    recording = read_recording(container.source / RECORDING_FILE)
    with contextlib.closing(TrustedLauncher(recording.setup)) as launcher:
        grade_upload(
            recording, lambda: launcher, container.submission, container.results_file, None
        )
    return container.results()


def show(results: dict[str, Any]) -> None:
    """results.json by exercise, and its first failure."""
    exercises = defaultdict(list)
    for test in results["tests"]:
        exercises[test.get("tags", ["Grader error"])[0]].append(test)
    for title, tests in exercises.items():
        outcomes = {test.get("extra_data", {}).get("outcome", "grader error") for test in tests}
        outcome = outcomes.pop() if len(outcomes) == 1 else "failed"
        earned, possible = (sum(t.get(key, 0) for t in tests) for key in ("score", "max_score"))
        print(f"{title:<50}{outcome:<14}{earned:>5g} / {possible:g}")
    for test in results["tests"]:
        if test["status"] == "failed" and test["output"] != "Not started.":
            print(f"\n✗ {test.get('number', '')} {test['name']}")
            print(textwrap.indent(test["output"], "  "))
            break
    print(f"\nScore: {results['score']:g}")


if __name__ == "__main__":
    main()
