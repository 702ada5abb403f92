"""`gradient_of=scalar`: a backward pass written by hand, against float64 central differences."""

import functools
import math
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gradeprop.errors import MisuseError
from gradeprop.kinds.gradient import GivesGradients
from gradeprop.kinds.match import UnusableCaseError
from gradeprop.model.codec import TensorArray
from gradeprop.model.compare import Bounds, bound_of
from gradeprop.model.precision import DOUBLE, SINGLE
from gradeprop.model.trees import is_real, largest, leaves, map_leaves, map_pairs

_COORDINATES_PER_INPUT = 12
_STEP = 1e-6
# Slopes to the left and right that differ by this share mark a kink or a tie.
_KINK = 1e-3


class GradientOf(GivesGradients):
    name = "gradient_of"
    runs_in_worker = needs_reference = False

    def expected(
        self, exact: Any, inputs: Any, bounds: Bounds, call: Callable[[str, Any], Any]
    ) -> Any:
        def scalar(point: dict[str, Any]) -> float:
            value = call("gradient_of", point)
            if math.prod(getattr(value, "shape", ())) != 1:
                raise MisuseError("the function of `gradient_of` must give one number")
            return float(value.item() if hasattr(value, "item") else value)

        if not (isinstance(exact, dict) and exact.keys() <= inputs.keys()):
            raise MisuseError("the check must give a dict from input names to their gradients")
        return _by_differences(scalar, inputs, exact, bounds)


class _Slope(NamedTuple):
    doubt: float
    spread: float
    value: float


def _by_differences(
    scalar: Callable[[dict[str, Any]], float], inputs: dict[str, Any], claimed: Any, bounds: Any
) -> Any:
    """`claimed` maps input names to gradients. A sample of its entries is measured instead."""
    measured = map_leaves(_writable, claimed)
    point = map_leaves(_writable, inputs)
    gradients, variables = dict(leaves(measured)), dict(leaves(point))

    def evaluate() -> float:
        return scalar(map_pairs(_restored, point, inputs))

    def slope_along(variable: Any, index: int, step: float) -> _Slope:
        original, slopes = variable.flat[index], []
        for direction in (1, -1):
            variable.flat[index] = original + direction * step
            slopes.append((evaluate() - centre) / (direction * step))
        variable.flat[index] = original
        spread = abs(slopes[0] - slopes[1])
        return _Slope(spread + 16 * DOUBLE.ulp * abs(centre) / step, spread, sum(slopes) / 2)

    centre = evaluate()
    for name in claimed:
        coordinates = [
            (path, index)
            for path, variable in variables.items()
            if path[0] == name and is_real(variable) and is_real(gradients.get(path))
            for index in range(variable.size)
        ]
        sample = random.Random(0).sample(coordinates, min(len(coordinates), _COORDINATES_PER_INPUT))
        for path, index in sample:
            variable, gradient = variables[path], gradients[path]
            bound = np.broadcast_to(functools.reduce(bound_of, path, bounds), gradient.shape)
            bound, claim = bound.flat[index], gradient.flat[index]
            slope = slope_along(variable, index, _STEP * max(1, abs(variable.flat[index])))
            if not slope.doubt <= bound / 8 and (step := _STEP * largest(variable)):
                # The inputs may be far from 1.
                other = slope_along(variable, index, step)
                slope = slope if slope.doubt <= other.doubt else other
            scale = max(bound / (SINGLE.safety * SINGLE.ulp), abs(slope.value))
            is_inconclusive = bound / 8 < abs(slope.value - claim) <= slope.doubt + bound
            if not slope.spread <= _KINK * scale or is_inconclusive:
                raise UnusableCaseError
            gradient.flat[index] = slope.value
    return map_pairs(_restored, measured, claimed)


def _writable(leaf: Any) -> Any:
    if not is_real(leaf):
        return leaf
    array = np.array(leaf, dtype=np.float64)
    return array.view(TensorArray) if isinstance(leaf, TensorArray) else array


def _restored(leaf: Any, like: Any) -> Any:
    return float(leaf) if isinstance(like, float) else leaf
