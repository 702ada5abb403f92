"""Recognising answers that hold no work: a constant, or an input handed back.

Such answers satisfy many laws. A sigmoid of 0.5 is symmetric, and the identity keeps distances.
"""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from gradeprop.feedback.naming import Attempt
from gradeprop.kinds.registry import kind_of
from gradeprop.model import codec
from gradeprop.model.compare import compare
from gradeprop.model.recording import RecordedCheck
from gradeprop.model.trees import leaves


def are_empty(attempt: Attempt) -> bool | None:
    """None if there was no answer at all."""
    cases = zip(attempt.check.cases, attempt.answers, attempt.assessments)
    answered = [(case.inputs, answer.value) for case, answer, found in cases if not found.fault]
    return (len(answered) > 1 and _are_empty(answered)) if answered else None


@functools.lru_cache(maxsize=1024)
def is_telling(check: RecordedCheck) -> bool:
    """Whether no empty answer could pass it."""
    expected = [(case.inputs, case.expected) for case in check.cases]
    return kind_of(check.kinds).compares_values and not _are_empty(expected)


def are_telling(check: RecordedCheck, right: Collection[int]) -> bool:
    """Whether being right in these cases takes more than empty answers, or the handout's."""
    unseen = set(right).intersection(check.secret_cases) if check.secret_cases else right
    expected = [(check.cases[n].inputs, check.cases[n].expected) for n in sorted(unseen)]
    return bool(expected) and not (is_telling(check) and _are_empty(expected))


def _are_empty(answered: Sequence[tuple[bytes, bytes]]) -> bool:
    values = [codec.decode_untrusted(value) for _, value in answered]
    return _hold_no_work(values, [inputs for inputs, _ in answered])


def _hold_no_work(values: list[Any], inputs: list[bytes]) -> bool:
    """`values` are one part of the answer, from each case."""
    first = values[0]
    if all(compare(first, value).error == 0 for value in values[1:]):
        return True
    keys = _keys(first)
    if keys and all(_keys(value) == keys for value in values):
        return all(_hold_no_work([value[key] for value in values], inputs) for key in keys)
    # A lone number is as even as can be, and says nothing.
    are_even = all(map(_is_even, values)) and any(len(_elements(value)) > 1 for value in values)
    return are_even or all(map(_is_an_input, values, inputs))


def _keys(value: Any) -> list[Any]:
    return list(range(len(value)) if type(value) is list else value if type(value) is dict else ())


def _elements(value: Any) -> Any:
    return value.ravel() if isinstance(value, np.ndarray) else value if type(value) is list else ()


def _is_even(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return bool((value == value.ravel()[:1]).all())
    return type(value) is list and all(compare(value[0], item).error == 0 for item in value)


def _is_an_input(value: Any, blob: bytes) -> bool:
    inputs = codec.decode(blob)
    arrays = (leaf for _, leaf in leaves(inputs) if isinstance(leaf, np.ndarray))
    return any(compare(given, value).error == 0 for given in (*inputs.values(), *arrays))
