"""Commands that grade one submission with the usual stack, and with Otter."""

import json
import subprocess
import sys
from pathlib import Path

import msgspec

from bench.usual_checks import Suite, UsualCheck
from gradeprop.model.recording import Recording
from gradeprop.recorder.course import Assignment

OTTER = Path(sys.executable).with_name("otter")

_OTTER_HEAD = """
from otter.test_files import test_case
from bench.usual_checks import for_otter
import types

OK_FORMAT = False
name = "checks"

def run(position, env):
    checks = for_otter({suite!r})
    solution = types.ModuleType("solution")
    vars(solution).update(env)
    checks.test_of(checks.suite.checks[position], solution)()
"""
_OTTER_CASE = """
@test_case(points={points})
def {id}(env):
    run({position}, env)
"""


class Baselines:
    def __init__(self, assignment: Assignment, recording: Recording, folder: Path) -> None:
        self._folder, self._suite = folder, folder / "suite.json"
        checks = [
            UsualCheck(
                msgspec.structs.replace(check, cases=[], mistakes=[], earlier_calls=[]),
                len(check.cases),
                recording.config.exercises[check.exercise].banned,
            )
            for check in recording.checks
        ]
        files = (
            assignment.strategies_file,
            assignment.public_checks_file,
            assignment.hidden_checks_file,
        )
        suite = Suite(
            recording.setup, str(assignment.reference_file), list(map(str, files)), checks
        )
        (folder / "tests").mkdir(parents=True)
        self._suite.write_bytes(msgspec.json.encode(suite))
        cases = (
            _OTTER_CASE.format(points=check.points, id=check.id, position=position)
            for position, check in enumerate(recording.checks)
        )
        head = _OTTER_HEAD.format(suite=str(self._suite))
        (folder / "tests" / "checks.py").write_text(head + "".join(cases))
        subprocess.run([OTTER, "generate"], cwd=folder, check=True, capture_output=True)

    def usual(self, submission: Path) -> float:
        """Grades it, and gives the score."""
        results = self._results_folder(submission) / "results.json"
        return self._score(
            [sys.executable, "-m", "bench.usual_checks", self._suite, submission, results], results
        )

    def otter(self, submission: Path) -> float:
        out, autograder = self._results_folder(submission), self._folder / "autograder.zip"
        return self._score(
            [OTTER, "run", "-a", autograder, "-o", out, submission], out / "results.json"
        )

    def _results_folder(self, submission: Path) -> Path:
        folder = self._folder / submission.parent.name
        folder.mkdir(exist_ok=True)
        return folder

    def _score(self, command: list[str | Path], results: Path) -> float:
        subprocess.run(command, cwd=self._folder, check=True, capture_output=True)
        return sum(test.get("score", 0) for test in json.loads(results.read_bytes())["tests"])
