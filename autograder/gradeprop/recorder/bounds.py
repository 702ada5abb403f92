"""From an input to a case: the expected answer, and how far from it sound float code can be."""

import contextlib
import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from gradeprop.api import Declaration
from gradeprop.kinds.match import Match, UnusableCaseError
from gradeprop.model import codec
from gradeprop.model.precision import DOUBLE, SINGLE, Precision, is_wide
from gradeprop.model.recording import Case
from gradeprop.model.trees import Path, is_float_array, largest, map_pairs
from gradeprop.recorder.neighbours import Neighbours
from gradeprop.recorder.rounding import Array, Measured, NoAnswerError, Result, measure
from gradeprop.recorder.scales import UsualSizes, scale_of
from gradeprop.recorder.workspace import Answers

# A case whose own rounding would need a bound past this share of its result says too little.
_ILL_CONDITIONED = 0.01

_OBSERVED, _LEFT, _RIGHT = "observed", "left", "right"


class BoundFinder:
    """Makes one check's cases. `sample` gives the inputs that show how large its results get.

    `base` has measured the same observation already, on the CPU and in the drawn dtypes.
    """

    def __init__(
        self,
        declaration: Declaration,
        kind: Match,
        reference: Answers,
        sample: Callable[[], Iterable[bytes]],
        base: "BoundFinder | None" = None,
    ) -> None:
        self._declaration, self._kind, self._reference = declaration, kind, reference
        self._sample, self._base = sample, base
        self._measured: dict[tuple[bytes, Precision], tuple[Measured, Neighbours] | None] = {}

    def case(self, inputs: bytes, finest: Precision = SINGLE) -> Case | None:
        """The case for inputs that the reference can answer, or None if it is ill-conditioned."""
        if not (found := self._measure(inputs, finest)):
            return None
        measured = found[0]
        bounds, is_sound = self._bounds(inputs, *found)
        # A law can hold where the values themselves are chaotic, as after training.
        is_usable = is_sound or not self._kind.compares_values
        if not is_usable or not math.isfinite(_widest(bounds.values())):
            return None
        plain = measured.plain[_OBSERVED]
        exact = measured.exact[_OBSERVED] if is_sound else plain
        tree = _bounds_tree(plain, (_OBSERVED,), bounds)
        try:
            exact = self._kind.expected(exact, measured.inputs, tree, self._call_option)
        except UnusableCaseError:
            return None
        widest = largest(tree) or SINGLE.safety * SINGLE.ulp
        if _RIGHT in measured.plain:
            tree = _bounds_tree(measured.plain[_RIGHT], (_RIGHT,), _of_either_side(bounds))
        expected = codec.encode(map_pairs(_narrowed, exact, plain))
        is_uniform = tree is None or (isinstance(tree, float) and tree == widest)
        return Case(inputs, expected, widest, b"" if is_uniform else codec.encode_exactly(tree))

    @cached_property
    def _usual(self) -> UsualSizes:
        if self._base:
            return self._base._usual
        measured = (self._measure(inputs, SINGLE) for inputs in self._sample())
        return UsualSizes(filter(None, measured))

    def _measure(self, inputs: bytes, finest: Precision) -> tuple[Measured, Neighbours] | None:
        base, answer = self._base, self._reference.answer(inputs)
        is_alike = base and base._kind.compares_values == self._kind.compares_values
        if base and is_alike and base._reference.answer(inputs) == answer:
            return base._measure(inputs, finest)
        if (inputs, finest) not in self._measured:
            self._measured[inputs, finest] = None
            with contextlib.suppress(NoAnswerError):
                uses_torch = self._reference.uses_torch
                found = measure(self._evaluate, codec.decode(inputs), finest, uses_torch=uses_torch)
                self._measured[inputs, finest] = found, Neighbours(self._evaluate, found)
        return self._measured[inputs, finest]

    def _evaluate(self, values: Any) -> dict[str, Any]:
        """The reference's observation and, under a law that gives a pair, its two sides."""
        inputs = codec.encode_exactly(values)
        answer = self._reference.bare_answer(inputs)
        if answer.fault:
            raise NoAnswerError
        parts = {_OBSERVED: codec.decode(answer.value)}
        if not self._kind.compares_values and (
            sides := self._kind.sides(inputs, codec.decode(answer.value))
        ):
            parts[_LEFT], parts[_RIGHT] = sides
        return parts

    @np.errstate(all="ignore")
    def _bounds(
        self, inputs: bytes, measured: Measured, neighbours: Neighbours
    ) -> tuple[dict[Path, Array], bool]:
        """Each result's bound, and whether the case is well-conditioned."""
        magnitude = self._declaration.magnitude
        inner = float(magnitude(**codec.decode_live(inputs))) if magnitude else 0
        scales = {
            path: np.maximum(scale_of(path, measured, neighbours, self._usual), inner)
            for path in measured.results
        }
        is_sound = measured.is_stable and not any(
            _is_ill_conditioned(result, scales[path], self._usual.of(path))
            for path, result in measured.results.items()
            if self._usual.has_size(path)
        )
        bounds = {
            path: _bound(result, scales[path], self._usual.of(path), is_chaotic=not is_sound)
            for path, result in measured.results.items()
        }
        return bounds, is_sound

    def _call_option(self, option: str, inputs: dict[str, Any]) -> Any:
        function = self._declaration.options[option]
        return self._reference.call(function, codec.encode_exactly(inputs))


def _widest(bounds: Iterable[Array]) -> float:
    return float(np.max([bound.max(initial=0) for bound in bounds], initial=0))


def _is_ill_conditioned(result: Result, scale: Array, usual: float) -> bool:
    size = min(largest(scale), max(1, usual, largest(result.exact)))
    if largest(result.exact) <= largest(result.needed):  # A 0 has no size of its own.
        size = max(size, usual)
    share = max(_ILL_CONDITIONED, 16 * result.precision.safety * result.precision.ulp)
    return largest(result.needed) > share * size


def _bound(result: Result, scale: Array, usual: float, *, is_chaotic: bool) -> Array:
    """A few samples say little of one element, so elements of one scale share their worst."""
    precision, widest = result.precision, largest(scale)
    # Random rounding that calls for a bound as large as the result has broken a tie.
    smooth = [n for n in result.needed_at_random if largest(n) <= max(widest, usual)]
    needed = np.zeros_like(scale) if is_chaotic else np.max([result.needed, *smooth], axis=0)
    least, is_narrow = precision.safety * precision.ulp, scale < widest
    share = np.max(needed / scale, where=is_narrow & (scale > 0), initial=least)
    wide = max(least * widest, largest(needed))
    tiny = precision.safety * (DOUBLE if is_wide(result.plain) else precision).tiny
    return np.asarray(np.maximum(np.where(is_narrow, np.minimum(share * scale, wide), wide), tiny))


def _of_either_side(bounds: dict[Path, Array]) -> dict[Path, Array]:
    """One number for each result, since a law may be met by answers of any shape."""
    return {
        path: np.asarray(_widest([bound, bounds.get((_LEFT, *path[1:]), bound)]))
        for path, bound in bounds.items()
        if path[0] == _RIGHT
    }


def _bounds_tree(value: Any, path: Path, bounds: dict[Path, Array]) -> Any:
    """The bounds in the shape of `value`, where one number stands for all that are equal."""
    if path in bounds:
        bound = bounds[path]
        if not bound.size:
            return None
        return float(bound.max()) if bound.min() == bound.max() else bound
    if not isinstance(value, list | dict) or not bounds:
        return None
    keys = range(len(value)) if isinstance(value, list) else value
    parts = {key: _bounds_tree(value[key], (*path, key), bounds) for key in keys}
    parts = {key: part for key, part in parts.items() if part is not None}
    if all(isinstance(part, float) for part in parts.values()) and len(set(parts.values())) < 2:
        return next(iter(parts.values()), None)
    return parts


def _narrowed(exact: Any, plain: Any) -> Any:
    if not (is_float_array(exact) and is_float_array(plain)):
        return exact
    with np.errstate(over="ignore"):
        return exact.astype(plain.dtype)
