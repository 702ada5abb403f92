"""What can be seen in wrong answers that match no known mistake. Each remark is a checked fact."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradeprop.feedback.naming import Attempt
from gradeprop.model import codec
from gradeprop.model.compare import Gap
from gradeprop.model.trees import is_real, largest

_MIN_CASES = 3

Pair = tuple[NDArray[Any], NDArray[Any], float]


@np.errstate(all="ignore")
def remarks(attempt: Attempt) -> list[str]:
    failures = [assessment.gap for assessment in attempt.assessments if not assessment.passed]
    if len(failures) < _MIN_CASES or attempt.check.law or attempt.check.probe == "dtype":
        return []
    found = [_only_single_batches(attempt)]
    if all(is_real(gap.expected) and is_real(gap.actual) for gap in failures):
        pairs = [
            (np.asarray(gap.expected, float), np.asarray(gap.actual, float), _bound(gap))
            for gap in failures
        ]
        found = [_transposed(pairs), _constant_factor(pairs), _constant_offset(pairs), *found]
    return [remark for remark in found if remark][:1]


def _bound(gap: Gap) -> float:
    """Results of different shapes were never held to one."""
    return largest(gap.bound) if gap.aspect == "value" else 1e-5 * largest(gap.expected) or 1e-9


def _holds(pairs: list[Pair], predict: Callable[[NDArray[Any]], Any], slack: float = 1) -> bool:
    for expected, actual, bound in pairs:
        predicted = np.asarray(predict(expected))
        if predicted.shape != actual.shape or not (abs(predicted - actual) <= bound * slack).all():
            return False
    return True


def _transposed(pairs: list[Pair]) -> str | None:
    if all(expected.ndim > 1 for expected, _, _ in pairs) and _holds(pairs, lambda x: x.mT):
        return "Every wrong result is the expected one transposed."
    return None


def _constant_factor(pairs: list[Pair]) -> str | None:
    expected, actual, _ = max(pairs, key=lambda pair: abs(pair[0]).max(initial=0) / pair[2])
    if expected.shape != actual.shape or not expected.size:
        return None
    position = abs(expected).argmax()
    factor = float(actual.flat[position] / expected.flat[position])
    if factor and _holds(pairs, lambda x: factor * x, slack=2 * max(1, abs(factor))):
        return f"Every wrong result is the expected one times {factor:.4g}."
    return None


def _constant_offset(pairs: list[Pair]) -> str | None:
    expected, actual, _ = min(pairs, key=lambda pair: pair[2])
    if expected.shape != actual.shape or not expected.size:
        return None
    offset = float((actual - expected).mean())
    if _holds(pairs, lambda x: x + offset, slack=2):
        return f"Every wrong result is the expected one plus {offset:.4g}."
    return None


def _only_single_batches(attempt: Attempt) -> str | None:
    single, several = [], []
    for case, assessment in zip(attempt.check.cases, attempt.assessments):
        name, first = next(iter(codec.decode(case.inputs).items()), ("", None))
        if isinstance(first, np.ndarray) and first.ndim:
            if np.prod(first.shape[:-1]) == 1:
                if not assessment.passed:
                    return None
                single.append(case)
            else:
                several.append(assessment.passed)
    wrong = several.count(False)
    if len(single) >= 2 and several and wrong >= 0.8 * len(several):
        return (
            f"It is right for a batch of one (`{name}` with a single row), "
            f"but wrong for {wrong} of the {len(several)} larger ones."
        )
    return None
