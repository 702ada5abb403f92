"""Float64 central differences: the referee for a backward pass written by hand."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np

from gradeprop.values.codec import TensorArray
from gradeprop.values.trees import is_floating, leaves, map_leaves, map_pairs

_COORDINATES_PER_INPUT = 12
_STEP = 1e-6
# Slopes to the left and right that differ by this share mark a kink or a tie.
_KINK = 1e-3


def by_differences(
    scalar: Callable[[dict[str, Any]], float], inputs: dict[str, Any], claimed: Any, bound: float
) -> Any | None:
    """`claimed`, which maps input names to gradients, with a sample of entries measured instead.

    None means that differences cannot judge this case.
    """
    measured = map_leaves(_writable, claimed)
    point = map_leaves(_writable, inputs)
    gradients, variables = dict(leaves(measured)), dict(leaves(point))

    def evaluate() -> float:
        return scalar(map_pairs(_restored, point, inputs))

    centre = evaluate()
    for name in claimed:
        coordinates = [
            (path, index)
            for path, variable in variables.items()
            if path[0] == name and is_floating(variable) and is_floating(gradients.get(path))
            for index in range(variable.size)
        ]
        sample = random.Random(0).sample(coordinates, min(len(coordinates), _COORDINATES_PER_INPUT))
        for path, index in sample:
            variable, original = variables[path], variables[path].flat[index]
            step = _STEP * max(1, abs(original))
            slopes = []
            for direction in (1, -1):
                variable.flat[index] = original + direction * step
                slopes.append((evaluate() - centre) / (direction * step))
            variable.flat[index] = original
            slope, spread = sum(slopes) / 2, abs(slopes[0] - slopes[1])
            doubt = spread + 16 * np.finfo(float).eps * abs(centre) / step
            is_inconclusive = bound / 8 < abs(slope - gradients[path].flat[index]) <= doubt + bound
            if not spread <= _KINK * max(1, abs(slope)) or is_inconclusive:
                return None
            gradients[path].flat[index] = slope
    return map_pairs(_restored, measured, claimed)


def _writable(leaf: Any) -> Any:
    if not is_floating(leaf):
        return leaf
    array = np.array(leaf, dtype=np.float64)
    return array.view(TensorArray) if isinstance(leaf, TensorArray) else array


def _restored(leaf: Any, like: Any) -> Any:
    return float(leaf) if isinstance(like, float) else leaf
