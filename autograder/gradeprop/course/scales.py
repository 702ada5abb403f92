"""The scale of a result: the size of number whose rounding errors sound code may leave in it.

That is not the result's own size. A loss that saturates, or a sum whose terms cancel, is tiny on
one input, and code that spells it another way is still off by an ulp of its usual size.
"""

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from gradeprop.course.rounding import (
    Array,
    Evaluate,
    Measured,
    NoAnswerError,
    Result,
    float_arrays,
    varied,
)
from gradeprop.values.precision import is_wide, widened
from gradeprop.values.trees import Path, at, is_floating, largest, leaves, map_leaves

# A result that is small on every input keeps a bound under this share of its largest value.
_WIDEST_SHARE = 0.004
# Enough in float64, and for a formula with no curved function.
_PLAIN_MARGIN = 16
# Other spellings of these are off by an ulp of 1, however small the result.
_CURVED = re.compile(
    "exp|log|soft|sigmoid|sin|cos|tan|erf|elu|silu|mish|entropy|attention|rnn|lstm|gru"
)
_LOGARITHM = re.compile("log1p|logaddexp|log_sigmoid|softplus|with_logits")
# So many values, all small, are no accident.
_ENOUGH_VALUES = 5
_POSITION_MARGIN = 100
_PROPORTIONAL_MARGIN = 32
_FAR_SMALLER = 1000
# Inputs this much smaller saturate nothing.
_SHRINKING = 2.0**-10


class Neighbours:
    """The reference's answers on rescaled inputs, each found when it is first needed."""

    def __init__(self, evaluate: Evaluate, measured: Measured) -> None:
        self._evaluate, self._inputs = evaluate, varied(widened, measured.inputs)
        self._results = measured.results
        self._has_arrays = bool(float_arrays(measured.inputs))

    def unsaturated(self, path: Path, *, at_one: bool = False) -> Array:
        """Its size on much smaller inputs and, with `at_one`, on inputs near 1."""
        return self._sizes(path, [self._shrunk, self._at_one] if at_one else [self._shrunk])

    def uncancelled(self, path: Path) -> Array:
        return self._sizes(path, self._jumbled)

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
            with contextlib.suppress(NoAnswerError):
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
        return np.max([_finite(size) for size in sizes if size is not None], axis=0)


class UsualSizes:
    """How large each of a check's results gets, over its public inputs."""

    @np.errstate(all="ignore")
    def __init__(self, samples: Iterable[tuple[Measured, Neighbours]]) -> None:
        self._sizes: dict[Path, list[Array]] = defaultdict(list)
        residues: dict[Path, int] = defaultdict(int)
        peaks: dict[Path, list[float]] = defaultdict(list)
        self._samples = 0
        for measured, neighbours in samples:
            self._samples += 1
            for path, result in measured.results.items():
                if _is_residue(result):
                    residues[path] += 1
                elif peak := largest(result.exact):
                    self._sizes[path].append(size := neighbours.unsaturated(path))
                    # log(1 + tiny) is 0 in sound code, even if every input saturates the loss.
                    peaks[path].append(largest(size) if _calls(measured, _LOGARITHM) else peak)
        # What is mostly rounding error is 0 in truth, and has no size of its own.
        real = [path for path in peaks if len(peaks[path]) >= residues[path]]
        self._overall = max((max(peaks[path]) for path in real), default=math.inf)
        self._under: dict[Path, list[float]] = defaultdict(list)
        for path in real:
            for length in range(len(path) + 1):
                self._under[path[:length]] += map(largest, self._sizes[path])

    def has_size(self, path: Path) -> bool:
        return path in self._under

    def of(self, path: Path) -> float:
        """A result that few cases have, such as a long list's last, goes by those around it."""
        for length in range(len(path), 0, -1):
            if len(seen := self._under.get(path[:length], [])) >= self._enough:
                return min(max(seen), self._overall)
        return self._overall

    def by_position(self, path: Path, shape: tuple[int, ...]) -> Array:
        """Along an axis of constant length, each position may be a result of its own."""
        sizes, usual = self._sizes.get(path, []), np.full(shape, math.inf)
        rank = min([len(shape), *(size.ndim for size in sizes)])
        for axis in range(-rank, rank) if len(sizes) >= max(1, self._enough) else ():
            if any(size.shape[axis] != shape[axis] for size in sizes):
                continue
            rows = np.hstack([np.moveaxis(s, axis, 0).reshape(shape[axis], -1) for s in sizes])
            if rows.shape[1] >= _ENOUGH_VALUES or shape[axis] < _ENOUGH_VALUES:
                along = np.moveaxis(usual, axis, -1)
                np.minimum(along, np.where(rows.any(axis=1), rows.max(axis=1), math.inf), out=along)
        return usual

    @property
    def _enough(self) -> int:
        return min(_ENOUGH_VALUES, self._samples)


@np.errstate(all="ignore")
def scale_of(path: Path, measured: Measured, neighbours: Neighbours, usual: UsualSizes) -> Array:
    """For each element of one result."""
    result, arrays = measured.results[path], float_arrays(measured.inputs)
    own, peak = _finite(np.abs(result.exact)), largest(result.exact)
    margin = max(1, _WIDEST_SHARE / (result.precision.safety * result.precision.ulp))
    if all(map(is_wide, arrays)) or (measured.operations and not _calls(measured, _CURVED)):
        margin = min(margin, _PLAIN_MARGIN)
    unit = max(1, largest(arrays))
    if usual.of(path) > 4 * max(unit, peak):  # The formula may have a large unit of its own.
        unit = max(unit, min(usual.of(path), largest(neighbours.unsaturated(path, at_one=True))))
    whole = max(peak, min(unit, margin * usual.of(path)))
    if not usual.has_size(path):
        whole = max(whole, min(usual.of(path), largest(measured.exact)))
    scale = np.minimum(whole, _POSITION_MARGIN * usual.by_position(path, own.shape))

    could_narrow = whole > 2 * _PROPORTIONAL_MARGIN * peak or _far_smaller(own).any()
    if peak and could_narrow and neighbours.is_proportional(path):
        sizes = neighbours.uncancelled(path)
        sizes = np.where(_far_smaller(sizes), sizes, sizes.max())
        scale = np.minimum(scale, min(margin, _PROPORTIONAL_MARGIN) * sizes)
    return np.asarray(np.maximum(scale, own))


def _calls(measured: Measured, names: re.Pattern[str]) -> bool:
    return any(map(names.search, measured.operations))


def _far_smaller(sizes: Array) -> Array:
    """The elements that are far below the largest, if they are too many to be so by chance."""
    small = (sizes > 0) & (sizes * _FAR_SMALLER < sizes.max(initial=0))
    return small & (4 * np.count_nonzero(small) >= np.count_nonzero(sizes))


def _is_residue(result: Result) -> bool:
    """Whether a result is what rounding has left of terms that cancel."""
    peak = largest(result.exact)
    noise = [largest(result.needed), *map(largest, result.needed_at_random)]
    if any(noise):
        return peak < 2 * max(noise)
    # Pure Python on whole numbers shows no noise. Cancellation leaves it only a few bits.
    return 0 < peak < 1e-12 and (math.frexp(peak)[0] * 2**10).is_integer()


def _finite(sizes: Array) -> Array:
    return np.where(np.isfinite(sizes), sizes, 0.0)
