"""Measuring how far rounding moves each of the reference's results, on one input."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradeprop.model.compare import compare, errors
from gradeprop.model.precision import Precision, nudged, precision_of, widened
from gradeprop.model.trees import Path, at, float_arrays, is_floating, varied

Array = NDArray[Any]
# From the inputs to the reference's answer. Raises NoAnswerError if it has none.
Evaluate = Callable[[Any], Any]

_RANDOM_ROUNDINGS = 3


class NoAnswerError(Exception):
    pass


class Result(NamedTuple):
    """One float, array of floats or list of floats in an answer."""

    plain: Array
    exact: Array
    precision: Precision
    # For each element, the bound that the reference's own error and noise in the inputs call for.
    needed: Array
    # The same from rounding each operation at random, once for each try.
    needed_at_random: list[Array]


class Measured(NamedTuple):
    inputs: Any
    plain: Any
    exact: Any
    results: dict[Path, Result]
    # False if noise changes more than floats: a token, an index or a shape.
    is_stable: bool
    # The names of torch's operations that round, if the reference calls any.
    operations: set[str]


@np.errstate(all="ignore")
def measure(evaluate: Evaluate, inputs: Any, finest: Precision, *, uses_torch: bool) -> Measured:
    arrays = float_arrays(inputs)
    plain = evaluate(inputs)
    exact = evaluate(varied(widened, inputs)) if arrays else plain
    own_errors, responses = [(exact, plain)], []
    for direction in (1, -1) if arrays else ():
        nearby = varied(functools.partial(_nudged_input, direction, finest), inputs)
        there = evaluate(varied(widened, nearby))
        responses.append((exact, there))
        # Terms that cancel exactly at one point rarely do at its neighbours.
        own_errors.append((there, evaluate(nearby)))
    is_stable = all(math.isfinite(compare(*pair).error) for pair in own_errors + responses)
    if not is_stable:
        exact, own_errors, responses = plain, [], []

    found = dict(_results_in(plain))
    # Where float32 can hold the inputs, students need not follow a reference into float64.
    fits_single = all(map(_fits_single, arrays or found.values()))
    least_ulp, operations = finest.ulp if fits_single else 0, set[str]()
    at_random = list(
        _rounded_at_random(evaluate, inputs, plain, least_ulp, operations)
        if uses_torch and found
        else ()
    )
    results = {}
    for path, value in found.items():
        precision = precision_of([*arrays, value], finest)
        needs = [
            np.zeros(value.shape),
            *(precision.safety * _distance(path, *pair) for pair in own_errors),
            *(_distance(path, *pair) for pair in responses),
        ]
        results[path] = Result(
            value,
            widened(np.asarray(at(exact, path))),
            precision,
            np.max(needs, axis=0),
            [precision.safety * share * _distance(path, plain, seen) for seen, share in at_random],
        )
    return Measured(inputs, plain, exact, results, is_stable, operations)


def _fits_single(array: Array) -> bool:
    return bool((array.astype(np.complex64) == array).all())


def _nudged_input(direction: int, finest: Precision, array: Any) -> Any:
    precision = precision_of([array], finest)
    return nudged(array, direction * precision.noise_ulps * precision.ulp).astype(array.dtype)


def _rounded_at_random(
    evaluate: Evaluate, inputs: Any, plain: Any, least_ulp: float, operations: set[str]
) -> Iterator[tuple[Any, float]]:
    """Answers, each with the share of its error that real rounding, by half an ulp, would cause."""
    from gradeprop.torch_probes.random_rounding import ULPS, RandomRounding

    for seed in range(_RANDOM_ROUNDINGS):
        # The noise can break code that counts on exact numbers. That says nothing of rounding.
        with contextlib.suppress(NoAnswerError):
            with RandomRounding(seed, least_ulp, operations):
                answer = evaluate(inputs)
            if math.isfinite(compare(plain, answer).error):
                yield answer, 0.5 / ULPS


def _results_in(value: Any, path: Path = ()) -> Iterator[tuple[Path, Array]]:
    is_list = isinstance(value, list)
    if is_floating(value) or (is_list and value and all(type(item) is float for item in value)):
        yield path, np.asarray(value)
    elif is_list or isinstance(value, dict):
        for key, item in enumerate(value) if is_list else value.items():
            yield from _results_in(item, (*path, key))


def _distance(path: Path, one: Any, other: Any) -> Array:
    return errors(widened(np.asarray(at(one, path))), at(other, path))
