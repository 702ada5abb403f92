"""The course's checks as a TA writes them today: live hypothesis against the imported reference.

They have the same strategies, observations, probes, bans and number of examples as gradeprop's.
They do less: the tolerance is fixed, nothing is confined, and no mistake is named.
"""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import hypothesis
import msgspec
from hypothesis import strategies as st

from gradeprop.api import Declaration
from gradeprop.kinds.registry import kind_of
from gradeprop.model import codec
from gradeprop.model.messages import Run, Setup
from gradeprop.model.recording import Case, RecordedCheck
from gradeprop.model.trees import is_float_array, largest
from gradeprop.recorder.drawing import as_inputs
from gradeprop.worker.observing import Answerer, Libraries

# Loose enough that the right solutions pass, so that no time goes on shrinking a false alarm.
_TOLERANCE = 0.01


class UsualCheck(msgspec.Struct):
    check: RecordedCheck
    examples: int
    banned: tuple[str, ...]


class Suite(msgspec.Struct):
    """What would be typed into the TA's test file."""

    setup: Setup
    reference: str
    check_files: list[str]
    checks: list[UsualCheck]


class UsualChecks:
    def __init__(self, suite_file: Path) -> None:
        self.suite = msgspec.json.decode(suite_file.read_bytes(), type=Suite)
        self._declared: dict[str, Declaration] = {}
        for path in map(Path, self.suite.check_files):
            self._declared |= vars(load(path))
        self._libraries = Libraries(self.suite.setup)
        self._reference = load(Path(self.suite.reference))

    def test_of(self, usual: UsualCheck, solution: ModuleType) -> Callable[[], None]:
        recorded = usual.check
        check, kind = self._declared[recorded.code.name], kind_of(recorded.kinds)
        on_the_cpu = {name: value for name, value in recorded.kinds.items() if name != "device"}

        def answerer(module: ModuleType, kinds: dict[str, Any]) -> Answerer:
            run = Run(check.name, b"", kinds=kinds, banned=usual.banned)
            return Answerer(self._libraries, functools.partial(check.observe, module), run, "")

        reference, student = (
            answerer(self._reference, on_the_cpu),
            answerer(solution, recorded.kinds),
        )

        @hypothesis.settings(
            max_examples=usual.examples,
            database=None,
            deadline=None,
            derandomize=True,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(
            st.sampled_from(check.cases) if check.strategy is None else check.strategy
        )
        def test(value: Any) -> None:
            inputs = as_inputs(check, value)
            if check.prepare:
                prepared = check.prepare(self._reference, **codec.decode_live(inputs))
                inputs = as_inputs(check, prepared)
            expected = reference.answer(inputs).value
            answer = student.attempt(inputs, with_trace=False)
            scale = max(
                1, largest(codec.decode(expected)), largest(codec.decode(inputs), is_float_array)
            )
            case = Case(inputs, expected, _TOLERANCE * scale)
            assert kind.assess(case, answer).passed

        return test


def load(path: Path) -> ModuleType:
    return module_of(path.stem, path.read_text(encoding="utf-8"), str(path))


def module_of(name: str, source: str, filename: str = "<source>") -> ModuleType:
    sys.modules[name] = module = ModuleType(name)
    exec(compile(source, filename, "exec"), vars(module))
    return module


@functools.cache
def for_otter(suite_file: str) -> UsualChecks:
    return UsualChecks(Path(suite_file))


def main(suite_file: str, submission: str, results_file: str) -> None:
    """unittest and gradescope-utils, in a fresh process."""
    import unittest

    from gradescope_utils.autograder_utils.decorators import weight
    from gradescope_utils.autograder_utils.json_test_runner import JSONTestRunner

    checks = UsualChecks(Path(suite_file))
    solution = load(Path(submission))

    def method_of(usual: UsualCheck) -> Callable[[object], None]:
        return weight(usual.check.points)(lambda self: checks.test_of(usual, solution)())

    methods = {usual.check.id: method_of(usual) for usual in checks.suite.checks}
    tests = unittest.defaultTestLoader.loadTestsFromTestCase(
        type("Checks", (unittest.TestCase,), methods)
    )
    with Path(results_file).open("w") as results:
        JSONTestRunner(results).run(tests)


if __name__ == "__main__":
    main(*sys.argv[1:])
