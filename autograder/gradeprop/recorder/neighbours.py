"""The reference's answers on rescaled inputs, which show how a result comes by its size."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gradeprop.model.precision import widened
from gradeprop.model.trees import (
    Path,
    at,
    float_arrays,
    is_floating,
    largest,
    leaves,
    map_leaves,
    varied,
)
from gradeprop.recorder.rounding import Array, Evaluate, Measured, NoAnswerError

# Inputs this much smaller saturate nothing.
_SHRINKING = 2.0**-10
_MAX_LINES = 1_000_000


class Neighbours:
    """Each answer is found when it is first needed."""

    def __init__(self, evaluate: Evaluate, measured: Measured) -> None:
        self._evaluate, self._inputs = evaluate, varied(widened, measured.inputs)
        self._results = measured.results
        self._has_arrays = bool(float_arrays(measured.inputs))

    def unsaturated(self, path: Path, *, at_one: bool = False) -> Array:
        """Its size on much smaller inputs and, with `at_one`, on inputs near 1."""
        return self._sizes(path, [self._shrunk, self._at_one] if at_one else [self._shrunk])

    def uncancelled(self, path: Path) -> Array:
        return self._sizes(path, self._jumbled)

    def moves_smoothly(self, path: Path) -> Array:
        """For each element. What rounding has left of a 0 either stays or jumps."""
        own = np.abs(self._results[path].exact)
        sizes = (self._size(path, answer) for answer in self._nudged)
        moves = [np.abs(size - own) if size is not None else 0 * own for size in sizes]
        return np.all([(move > 0) & (move < 1e-3 * own) for move in moves], axis=0)

    def is_proportional(self, path: Path) -> bool:
        """Whether the result goes as a power of its inputs, like a product or a norm.

        Such a formula has no unit of its own, so its errors shrink with it however it is spelt.
        """
        own = np.abs(self._results[path].exact)
        doubled, far = (self._size(path, answer) for answer in self._magnified)
        if doubled is None or far is None:
            return False
        power = np.log2(doubled / own)
        fits = np.abs(np.log2(far / own) - power * self._far_doublings) < 1e-6
        # A saturated softmax does not grow with its inputs either, but nothing else moves it.
        fits &= (np.abs(power) > 0.1) | (self._sizes(path, self._nudged) != own)
        return bool(own.any() and np.where(own > 0, fits, far == 0).all())

    @cached_property
    def _shrunk(self) -> Any:
        return self._answer(lambda leaf: _SHRINKING)

    @cached_property
    def _at_one(self) -> Any:
        return self._answer(lambda leaf: 1 / (largest(leaf) or 1))

    @cached_property
    def _jumbled(self) -> list[Any]:
        rng = np.random.default_rng(0)
        return [self._answer(lambda leaf: rng.uniform(0.5, 1.5, np.shape(leaf))) for _ in range(2)]

    @cached_property
    def _nudged(self) -> list[Any]:
        def factor(size: float) -> Callable[[Any], Any]:
            return lambda leaf: 1 + size * np.sin(1000 * np.frexp(np.abs(leaf))[0])

        return [self._answer(factor(size)) for size in (1e-6, -1e-6)]

    @cached_property
    def _magnified(self) -> tuple[Any, Any]:
        return self._answer(lambda leaf: 2.0), self._answer(lambda leaf: 2.0**self._far_doublings)

    @cached_property
    def _far_doublings(self) -> int:
        """Enough to take every input past 8: near 0, tanh is proportional too."""
        sizes = (np.abs(np.asarray(leaf)) for _, leaf in leaves(self._inputs) if self._varies(leaf))
        smallest = min((size.min(initial=1, where=size > 0) for size in sizes), default=1)
        return min(3 - math.floor(math.log2(smallest)), 1000)

    def _varies(self, leaf: object) -> bool:
        """Beside arrays, a bare float is a setting, such as a rate."""
        return is_floating(leaf) and isinstance(leaf, np.ndarray) == self._has_arrays

    def _answer(self, factor: Callable[[Any], Any]) -> Any:
        def scaled(leaf: Any) -> Any:
            if not self._varies(leaf):
                return leaf
            product = leaf * factor(leaf)
            return np.asarray(product).view(type(leaf)) if self._has_arrays else product

        if any(self._varies(leaf) for _, leaf in leaves(self._inputs)):
            with contextlib.suppress(NoAnswerError), _bounded():
                return self._evaluate(map_leaves(scaled, self._inputs))
        return None

    def _size(self, path: Path, answer: Any) -> Array | None:
        try:
            size = np.abs(widened(np.asarray(at(answer, path))))
        except (LookupError, TypeError, ValueError):
            return None
        return (
            size if answer is not None and size.shape == self._results[path].exact.shape else None
        )

    def _sizes(self, path: Path, answers: list[Any]) -> Array:
        sizes = [np.abs(self._results[path].exact), *(self._size(path, a) for a in answers)]
        return np.max([finite(size) for size in sizes if size is not None], axis=0)


def finite(sizes: Array) -> Array:
    return np.where(np.isfinite(sizes), sizes, 0.0)


@contextlib.contextmanager
def _bounded() -> Iterator[None]:
    """A loop that runs until it converges may never end on inputs that no strategy draws.

    Counting lines, unlike a clock, gives the same recording on every machine.
    """
    lines, earlier = iter(range(_MAX_LINES, 0, -1)), sys.gettrace()

    def count(*_: object) -> Any:
        if not next(lines, 0):
            raise NoAnswerError
        return count

    sys.settrace(count)
    try:
        yield
    finally:
        sys.settrace(earlier)
