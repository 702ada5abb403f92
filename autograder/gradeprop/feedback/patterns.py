"""What can be seen in wrong answers that match no known mistake. Each pattern is a checked fact."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradeprop.feedback.naming import Attempt
from gradeprop.model.compare import Gap
from gradeprop.model.report import Pattern
from gradeprop.model.trees import is_real, largest

_MIN_CASES = 3

Pair = tuple[NDArray[Any], NDArray[Any], float]


@np.errstate(all="ignore")
def find_pattern(attempt: Attempt) -> Pattern | None:
    kind = attempt.kind
    failures = [assessment.gap for assessment in attempt.assessments if not assessment.passed]
    if len(failures) < _MIN_CASES or not kind.compares_values or kind.compares_dtypes:
        return None
    if all(is_real(gap.expected) and is_real(gap.actual) for gap in failures):
        pairs = [
            (np.asarray(gap.expected, float), np.asarray(gap.actual, float), _bound(gap))
            for gap in failures
        ]
        return _transposed(pairs) or _constant_factor(pairs) or _constant_offset(pairs)
    return None


def _bound(gap: Gap) -> float:
    """Results of different shapes were never held to one."""
    return largest(gap.bound) if gap.aspect == "value" else 1e-5 * largest(gap.expected) or 1e-9


def _holds(pairs: list[Pair], predict: Callable[[NDArray[Any]], Any], slack: float = 1) -> bool:
    for expected, actual, bound in pairs:
        predicted = np.asarray(predict(expected))
        if predicted.shape != actual.shape or not (abs(predicted - actual) <= bound * slack).all():
            return False
    return True


def _transposed(pairs: list[Pair]) -> Pattern | None:
    if all(expected.ndim > 1 for expected, _, _ in pairs) and _holds(pairs, lambda x: x.mT):
        return Pattern("transposed")
    return None


def _constant_factor(pairs: list[Pair]) -> Pattern | None:
    expected, actual, _ = max(pairs, key=lambda pair: abs(pair[0]).max(initial=0) / pair[2])
    if expected.shape != actual.shape or not expected.size:
        return None
    position = abs(expected).argmax()
    factor = float(actual.flat[position] / expected.flat[position])
    if factor and _holds(pairs, lambda x: factor * x, slack=2 * max(1, abs(factor))):
        return Pattern("factor", (factor,))
    return None


def _constant_offset(pairs: list[Pair]) -> Pattern | None:
    expected, actual, _ = min(pairs, key=lambda pair: pair[2])
    if expected.shape != actual.shape or not expected.size:
        return None
    offset = float((actual - expected).mean())
    if _holds(pairs, lambda x: x + offset, slack=2):
        return Pattern("offset", (offset,))
    return None
