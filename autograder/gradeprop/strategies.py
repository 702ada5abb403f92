"""Hypothesis strategies for numerical inputs.

An array costs hypothesis a few choices (a style and a seed), not one for each element. That keeps
large inputs cheap to draw, and shrinking still ends at small shapes of small whole numbers.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np
from hypothesis import strategies as st
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch

__all__ = [
    "arrays",
    "broadcastable",
    "generators",
    "inputs",
    "integer_tensors",
    "masks",
    "next_token_cases",
    "shapes",
    "sizes",
    "tensors",
    "weights",
]

Shape = tuple[int, ...]

# Set while the recorder looks for ordinary inputs, which would be too rare by chance alone.
AVOIDING_EDGES = ContextVar("avoiding_edges", default=False)

_SEEDS = st.integers(0, 2**20)
_ONE_IN_EIGHT = st.sampled_from([False] * 7 + [True])
_LAYOUTS = st.sampled_from(["contiguous", "contiguous", "transposed", "strided"])


def inputs(**strategies: st.SearchStrategy[Any]) -> st.SearchStrategy[dict[str, Any]]:
    """Independent inputs, by the names of the check's parameters."""
    names = list(strategies)
    return st.tuples(*strategies.values()).map(lambda values: dict(zip(names, values)))


def generators() -> st.SearchStrategy[np.random.Generator]:
    """A seeded NumPy generator, for building inputs too large to draw piece by piece."""
    return _SEEDS.map(np.random.default_rng)


@st.composite
def sizes(draw: st.DrawFn, low: int = 1, high: int = 5, *, rare: int | None = None) -> int:
    """A size from `low` to `high`; about one time in eight, from the upper half up to `rare`."""
    if rare is not None and draw(_ONE_IN_EIGHT):
        return draw(st.integers(max(high, rare // 2), rare))
    return draw(st.integers(_least(low, high), high))


@st.composite
def shapes(
    draw: st.DrawFn,
    min_rank: int = 0,
    max_rank: int = 3,
    *,
    max_side: int = 4,
    rare_side: int | None = None,
) -> Shape:
    """A shape, at times with all axes equal, at times with one axis as long as `rare_side`."""
    ranks = st.integers(min_rank, max_rank)
    if AVOIDING_EDGES.get():
        ranks = st.sampled_from([*[min(min_rank + 1, max_rank)] * 3, min_rank])
    sides = [draw(st.integers(_least(1, max_side), max_side)) for _ in range(draw(ranks))]
    if len(sides) > 1 and draw(_ONE_IN_EIGHT):
        return (max(sides),) * len(sides)
    if sides and rare_side is not None:
        axis = draw(st.integers(0, len(sides) - 1))
        sides[axis] = draw(sizes(1, max_side, rare=rare_side))
    return tuple(sides)


@st.composite
def broadcastable(draw: st.DrawFn, shape: Shape, *, min_rank: int = 0) -> Shape:
    """A shape that broadcasts to `shape`: leading axes dropped, others cut to 1."""
    if AVOIDING_EDGES.get():
        return shape
    kept = shape[draw(st.integers(0, len(shape) - min_rank)) :]
    return tuple(1 if draw(st.booleans()) else side for side in kept)


@st.composite
def arrays(
    draw: st.DrawFn,
    shape: Shape | st.SearchStrategy[Shape],
    *,
    scales: Sequence[float] = (1, 5),
    extremes: Sequence[float] = (),
) -> NDArray[np.float64]:
    """Float64 arrays: small whole numbers (ties and zeros), or normal values times a scale.

    About half of the arrays have some elements replaced by `extremes`, if any are given.
    """
    shape = _drawn(draw, shape)
    scale = draw(st.sampled_from([None, *scales, *scales]))
    rng = draw(generators())
    values = rng.integers(-3, 4, shape) if scale is None else rng.normal(0, scale, shape)
    has_extremes = len(extremes) > 0 and draw(st.booleans())
    if has_extremes:
        values = np.where(rng.random(shape) < 0.5, rng.choice(extremes, shape), values)
    return np.array(values, dtype=np.float64)


@st.composite
def tensors(
    draw: st.DrawFn,
    shape: Shape | st.SearchStrategy[Shape],
    *,
    scales: Sequence[float] = (1, 5),
    extremes: Sequence[float] = (),
) -> torch.Tensor:
    """Float32 tensors with the values of `arrays`, half of them not contiguous in memory."""
    values = draw(arrays(shape, scales=scales, extremes=extremes))
    return _laid_out(values.astype(np.float32), draw(_LAYOUTS))


@st.composite
def integer_tensors(
    draw: st.DrawFn, shape: Shape | st.SearchStrategy[Shape], low: int, high: int
) -> torch.Tensor:
    """Int64 tensors with values from `low` up to, but not including, `high`."""
    values = draw(generators()).integers(low, high, _drawn(draw, shape))
    return _laid_out(np.array(values, dtype=np.int64), draw(_LAYOUTS))


@st.composite
def masks(draw: st.DrawFn, shape: Shape | st.SearchStrategy[Shape]) -> torch.Tensor:
    """Boolean tensors with at least one True along the last axis."""
    shape = _drawn(draw, shape)
    noise = np.array(draw(generators()).random(shape))
    chosen = (noise < 0.5) | (noise == noise.min(axis=-1 if shape else None, keepdims=True))
    return _laid_out(np.array(chosen), draw(_LAYOUTS))


@st.composite
def weights(
    draw: st.DrawFn, named_shapes: Mapping[str, Shape], *, scale: float = 0.5
) -> dict[str, torch.Tensor]:
    """A module's parameters for `load_weights`: normal values, rounded so that they print well."""
    rng = draw(generators())
    return {
        name: _laid_out(np.array(rng.normal(0, scale, shape).round(2), np.float32), "contiguous")
        for name, shape in named_shapes.items()
    }


def _least(low: int, high: int) -> int:
    return max(low, min(2, high)) if AVOIDING_EDGES.get() else low


def _drawn(draw: st.DrawFn, shape: Shape | st.SearchStrategy[Shape]) -> Shape:
    return tuple(draw(shape) if isinstance(shape, st.SearchStrategy) else shape)


def _laid_out(values: NDArray[Any], layout: str) -> torch.Tensor:
    import torch

    if values.ndim and layout == "transposed":
        values = np.asfortranarray(values)
    elif values.ndim and layout == "strided":
        values = np.repeat(values, 2, axis=-1)[..., ::2]
    return torch.from_numpy(values)


def next_token_cases(
    tokens: Sequence[int], lengths: Iterable[int] = range(8, 65, 8), batch: int = 64
) -> list[dict[str, Any]]:
    """Cases for a language model's metric: `prefixes` (B, T), and the next tokens as `labels` (B,).

    The windows do not overlap and are sorted, so no input holds a label or shows what follows it.
    """
    import torch

    windows, start = defaultdict(list), 0
    for length in itertools.cycle(lengths):
        if start + length >= len(tokens):
            break
        windows[length].append([*map(int, tokens[start : start + length + 1])])
        start += length + 1
    tables = (torch.tensor(sorted(own, key=lambda row: row[:-1])) for own in windows.values())
    parts = (part for table in tables for part in table.split(batch))
    return [
        {"prefixes": part[:, :-1].contiguous(), "labels": part[:, -1].clone()} for part in parts
    ]
