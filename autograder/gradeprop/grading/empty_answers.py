"""Recognising answers that hold no work: a constant, or an input handed back.

Such answers satisfy many laws. A sigmoid of 0.5 is symmetric, and the identity keeps distances.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradeprop.grading.naming import Attempt
from gradeprop.records.recording import RecordedCheck
from gradeprop.values import codec
from gradeprop.values.compare import compare
from gradeprop.values.trees import leaves


def is_empty(attempt: Attempt) -> bool:
    """Whether a failed check's answers are empty, where the right ones are not."""
    answered = [
        (case.inputs, answer.value)
        for case, answer, found in zip(attempt.check.cases, attempt.answers, attempt.assessments)
        if not found.fault
    ]
    return len(answered) > 1 and _are_empty(answered) and is_telling(attempt.check)


def is_telling(check: RecordedCheck) -> bool:
    """Whether no empty answer could pass it."""
    return not check.law and not _are_empty([(case.inputs, case.expected) for case in check.cases])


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
