"""The course's checks as a TA writes them today: live hypothesis against the imported reference.

They have the same strategies, observations, probes, bans and number of examples as gradeprop's.
They do less: the tolerance is fixed, nothing is confined, and no mistake is named.
"""

import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import hypothesis
import msgspec

from gradeprop.api import Check
from gradeprop.judge.assess import Assessor
from gradeprop.model import codec
from gradeprop.model.messages import Run, Setup
from gradeprop.model.recording import Case, RecordedCheck
from gradeprop.model.trees import is_float_array, largest
from gradeprop.recorder.cases import prepared
from gradeprop.recorder.drawing import as_inputs
from gradeprop.worker.loading import module_from_source
from gradeprop.worker.observing import Observer

# Loose enough that the right solutions pass, so that no time goes on shrinking a false alarm.
_TOLERANCE = 0.01


class Row(msgspec.Struct):
    check: RecordedCheck
    examples: int
    banned: tuple[str, ...]


class Suite(msgspec.Struct):
    """What would be typed into the TA's test file."""

    setup: Setup
    laws: str
    reference: str
    check_files: list[str]
    rows: list[Row]


class UsualChecks:
    def __init__(self, suite_file: Path) -> None:
        self.suite = msgspec.convert(json.loads(suite_file.read_bytes()), Suite)
        self._declared: dict[str, Check] = {}
        for path in map(Path, self.suite.check_files):
            self._declared |= vars(load(path.stem, path))
        self._observer, self._assessor = Observer(self.suite.setup), Assessor(self.suite.laws)
        self._reference = load("reference", Path(self.suite.reference))

    def test_of(self, row: Row, solution: ModuleType) -> Callable[[], None]:
        check, recorded = self._declared[row.check.function], row.check
        run = Run(
            recorded.function,
            recorded.probe,
            constants=recorded.constants,
            banned=row.banned,
            keeps_digits=recorded.keeps_digits,
        )
        plain = msgspec.structs.replace(run, probe="value") if run.probe == "device" else run

        @hypothesis.settings(
            max_examples=row.examples,
            database=None,
            deadline=None,
            derandomize=True,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(check.strategy)
        def test(value: Any) -> None:
            inputs = prepared(check, self._reference, as_inputs(check, value))
            expected = self._observer.answer(self._reference, plain, inputs).value
            answer = self._observer.attempt(solution, "", run, inputs, with_trace=False)
            scale = max(
                1, largest(codec.decode(expected)), largest(codec.decode(inputs), is_float_array)
            )
            case = Case(inputs, expected, _TOLERANCE * scale)
            assert self._assessor.assess(recorded, case, answer).passed

        return test


def load(name: str, path: Path) -> ModuleType:
    return module_from_source(name, path.read_text(encoding="utf-8"), str(path))


@functools.cache
def for_otter(suite_file: str) -> UsualChecks:
    return UsualChecks(Path(suite_file))


def main(suite_file: str, submission: str, results_file: str) -> None:
    """unittest and gradescope-utils, in a fresh process."""
    import unittest

    from gradescope_utils.autograder_utils.decorators import weight
    from gradescope_utils.autograder_utils.json_test_runner import JSONTestRunner

    checks = UsualChecks(Path(suite_file))
    solution = load(checks.suite.setup.module, Path(submission))

    def method_of(row: Row) -> Callable[[object], None]:
        return weight(row.check.points)(lambda self: checks.test_of(row, solution)())

    methods = {row.check.id: method_of(row) for row in checks.suite.rows}
    tests = unittest.defaultTestLoader.loadTestsFromTestCase(
        type("Checks", (unittest.TestCase,), methods)
    )
    with Path(results_file).open("w") as results:
        JSONTestRunner(results).run(tests)


if __name__ == "__main__":
    main(*sys.argv[1:])
