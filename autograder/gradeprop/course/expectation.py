"""From an input to a case: the expected answer, and how far from it sound float code can be."""

import functools
import math
import types
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gradeprop.authoring.checks import Check
from gradeprop.course.differences import by_differences
from gradeprop.errors import AuthoringError
from gradeprop.records.messages import Answer, Run
from gradeprop.records.recording import Case, RecordedCheck
from gradeprop.values import codec
from gradeprop.values.compare import compare
from gradeprop.values.trees import is_float_array, largest, leaves, map_leaves, map_pairs
from gradeprop.worker.observing import Observer

ULP = float(np.finfo(np.float32).eps)
SAFETY_FACTOR = 32
# Noise this many times one ulp also trips any tie or threshold that rounding could.
_NOISE_ULPS = 64
# A case whose own rounding would need a bound past this share of its output says too little.
_ILL_CONDITIONED = 0.01


class _NoAnswerError(Exception):
    pass


class Subject:
    """One solution answering one check's inputs in this process. Answers are remembered."""

    def __init__(
        self,
        observer: Observer,
        solution: types.ModuleType,
        folder: str,
        run: Run,
        around: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self.solution = solution
        self._observer, self._folder, self._run, self._around = observer, folder, run, around
        self.answer = functools.cache(self.answer_again)

    def answer_again(self, inputs: bytes) -> Answer:
        with self._around():
            return self._observer.attempt(self.solution, self._folder, self._run, inputs)


def expect(check: Check, row: RecordedCheck, reference: Subject, inputs: bytes) -> Case | None:
    """The case for inputs that `reference` can answer, or None if it is ill-conditioned."""
    values, plain = codec.decode(inputs), codec.decode(reference.answer(inputs).value)
    exact, rounding = plain, 0.0
    if any(is_float_array(leaf) for _, leaf in leaves(values)):
        try:
            exact, rounding = _exact_and_rounding(reference, values, plain)
        except _NoAnswerError:
            return None

    output = largest(plain)
    if SAFETY_FACTOR * rounding > _ILL_CONDITIONED * max(1, output):
        if not row.law:
            return None
        # A law can hold where the values themselves are chaotic, as after training.
        exact, rounding = plain, 0.0
    inner = float(check.magnitude(**codec.decode_live(inputs))) if check.magnitude else 0
    scale = max(1, output, largest(values, is_float_array), inner)
    bound = SAFETY_FACTOR * max(rounding, ULP * scale)
    if not math.isfinite(bound):
        return None

    if row.by_differences:
        exact = by_differences(_scalar(check, reference), values, exact, bound)
        if exact is None:
            return None
    return Case(inputs, codec.encode(map_pairs(_narrowed, exact, plain)), bound)


def _exact_and_rounding(reference: Subject, values: Any, plain: Any) -> tuple[Any, float]:
    """The float64 answer, and the largest error that one rounding step was seen to cause."""

    def answer(vary: Callable[[Any], Any], point: Any) -> Any:
        given = reference.answer_again(varied(vary, point))
        if given.fault:
            raise _NoAnswerError
        return codec.decode(given.value)

    exact = answer(_widened, values)
    errors = [compare(exact, plain).error]
    for direction in (1, -1):
        nearby = codec.decode(varied(functools.partial(_nudged, direction), values))
        there = answer(_widened, nearby)
        errors.append(compare(exact, there).error / _NOISE_ULPS)
        # Terms that cancel exactly at one point rarely do at its neighbours.
        errors.append(compare(there, answer(lambda array: array, nearby)).error)
    return exact, max(errors)


def varied(vary: Callable[[Any], Any], values: Any) -> bytes:
    """The inputs, with each float array changed."""
    changed = map_leaves(lambda leaf: vary(leaf) if is_float_array(leaf) else leaf, values)
    return codec.encode_exactly(changed)


def _widened(array: Any) -> Any:
    return array.astype(np.float64)


def _nudged(direction: int, array: Any) -> Any:
    """The noise is a hash of the value, so ties stay ties and zeros stay zero."""
    wide = array.astype(np.float64)
    bits = np.asarray(wide).reshape(-1).view(np.uint64)
    mixed = (bits ^ (bits >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
    uniform = (mixed >> np.uint64(40)) / 2**23 - 1
    noise = (np.sign(uniform) + uniform).reshape(wide.shape) / 2
    wide *= 1 + direction * _NOISE_ULPS * ULP * noise
    return wide.astype(array.dtype)


def _narrowed(exact: Any, plain: Any) -> Any:
    return exact.astype(plain.dtype) if is_float_array(exact) and is_float_array(plain) else exact


def _scalar(check: Check, reference: Subject) -> Callable[[dict[str, Any]], float]:
    def evaluate(inputs: dict[str, Any]) -> float:
        assert check.gradient_of
        live = codec.decode_live(codec.encode_exactly(inputs))
        value = check.gradient_of(reference.solution, **live)
        if math.prod(getattr(value, "shape", ())) != 1:
            raise AuthoringError(check.where, "the function of `gradient_of` must give one number")
        return float(value.item() if hasattr(value, "item") else value)

    return evaluate
