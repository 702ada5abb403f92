"""The scale of a result: the size of number whose rounding errors sound code may leave in it.

That is not the result's own size. A loss that saturates, or a sum whose terms cancel, is tiny on
one input, and code that spells it another way is still off by an ulp of its usual size.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from gradeprop.model.precision import is_wide
from gradeprop.model.trees import Path, float_arrays, largest
from gradeprop.recorder.neighbours import Neighbours, finite
from gradeprop.recorder.rounding import (
    Array,
    Measured,
    Result,
)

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


class UsualSizes:
    """How large each of a check's results gets, over its public inputs."""

    @np.errstate(all="ignore")
    def __init__(self, samples: Iterable[tuple[Measured, Neighbours]]) -> None:
        self._sizes: dict[Path, list[Array]] = defaultdict(list)
        whole: dict[Path, list[float]] = defaultdict(list)
        residues: dict[Path, int] = defaultdict(int)
        peaks: dict[Path, list[float]] = defaultdict(list)
        self._samples = 0
        for measured, neighbours in samples:
            self._samples += 1
            for path, result in measured.results.items():
                if _is_residue(result):
                    residues[path] += 1
                elif peak := largest(result.exact):
                    whole[path].append(largest(size := neighbours.unsaturated(path)))
                    self._sizes[path].append(np.where(_residues_in(result), math.inf, size))
                    # log(1 + tiny) is 0 in sound code, even if every input saturates the loss.
                    peaks[path].append(largest(size) if _calls(measured, _LOGARITHM) else peak)
        # What is mostly rounding error is 0 in truth, and has no size of its own.
        real = [path for path in peaks if len(peaks[path]) >= residues[path]]
        self._overall = max((max(peaks[path]) for path in real), default=math.inf)
        self._under: dict[Path, list[float]] = defaultdict(list)
        for path in real:
            for length in range(len(path) + 1):
                self._under[path[:length]] += whole[path]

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
    own, peak = finite(np.abs(result.exact)), largest(result.exact)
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
        is_apart = _far_smaller(np.where(neighbours.moves_smoothly(path), sizes, sizes.max()))
        sizes = np.where(is_apart, sizes, sizes.max())
        scale = np.minimum(scale, min(margin, _PROPORTIONAL_MARGIN) * sizes)
    return np.asarray(np.maximum(scale, own))


def _calls(measured: Measured, names: re.Pattern[str]) -> bool:
    return any(map(names.search, measured.operations))


def _far_smaller(sizes: Array) -> Array:
    """The elements that are far below the largest, if they are too many to be so by chance."""
    small = (sizes > 0) & (sizes * _FAR_SMALLER < sizes.max(initial=0))
    return small & (4 * np.count_nonzero(small) >= np.count_nonzero(sizes))


def _is_residue(result: Result) -> bool:
    """Whether a whole result is what rounding has left of terms that cancel."""
    noise = max([largest(result.needed), *map(largest, result.needed_at_random)])
    return bool(_are_residues(np.asarray(largest(result.exact)), np.asarray(noise)))


def _residues_in(result: Result) -> Array:
    noise = np.max([result.needed, *result.needed_at_random], axis=0)
    return _are_residues(finite(np.abs(result.exact)), noise)


def _are_residues(sizes: Array, noise: Array) -> Array:
    # Pure Python on whole numbers shows no noise. Cancellation leaves it only a few bits.
    has_few_bits = (sizes > 0) & (sizes < 1e-12) & (np.frexp(sizes)[0] * 2**10 % 1 == 0)
    return np.where(noise > 0, sizes < 2 * noise, has_few_bits)
