"""Passing all of a check's answers at once, without decoding them.

Right answers nearly always have the expected ones' bytes, but for the digits of their floats.
"""

import functools
import struct
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradeprop.model import codec
from gradeprop.model.compare import Bounds, bound_of
from gradeprop.model.trees import leaves, map_leaves

# Anything nearer to the bound is left to `compare`.
_SURELY_INSIDE = 0.99


class BulkComparer:
    def __init__(self, expected: Sequence[bytes], bounds: Sequence[Bounds]) -> None:
        self._lengths = list(map(len, expected))
        content = np.frombuffer(b"".join(expected), np.uint8)
        values = list(map(codec.decode, expected))
        # Inverting every float shows where in the bytes they are.
        inverted = b"".join(codec.encode(map_leaves(_inverted, value)) for value in values)
        is_float = content != np.frombuffer(inverted, np.uint8)
        places, start = np.flatnonzero(is_float), 0
        masks: dict[str, Any] = defaultdict(lambda: np.zeros(len(content), bool))
        limits = defaultdict(list)
        for value, tree in zip(values, bounds):
            for path, leaf in leaves(value):
                if dtype := _dtype_of(leaf):
                    end = start + np.size(leaf) * np.dtype(dtype).itemsize
                    masks[dtype][places[start:end]], start = True, end
                    bound = functools.reduce(bound_of, path, tree)
                    limits[dtype].append(np.broadcast_to(bound, np.shape(leaf)).ravel())
        self._is_fixed, self._fixed = ~is_float, content[~is_float].tobytes()
        self._floats = [
            (mask, content[mask].view(dtype), np.concatenate(limits[dtype]))
            for dtype, mask in masks.items()
        ]

    @np.errstate(all="ignore")
    def worst_error(self, answers: Sequence[bytes]) -> float | None:
        """As a share of its bound, if all surely pass. None says nothing."""
        if list(map(len, answers)) != self._lengths:
            return None
        content, worst = np.frombuffer(b"".join(answers), np.uint8), 0.0
        if content[self._is_fixed].tobytes() != self._fixed:
            return None
        for mask, expected, bounds in self._floats:
            actual = content[mask].view(expected.dtype)
            error = (np.abs(expected - actual) / bounds).max(initial=0, where=expected != actual)
            if not error <= _SURELY_INSIDE:
                return None
            worst = max(worst, float(error))
        return worst


def _dtype_of(leaf: object) -> str | None:
    if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f":
        return leaf.dtype.str
    return ">f8" if type(leaf) is float else None  # As msgpack writes one.


def _inverted(leaf: Any) -> Any:
    if type(leaf) is float:
        return struct.unpack("d", bytes(255 - byte for byte in struct.pack("d", leaf)))[0]
    if not _dtype_of(leaf):
        return leaf
    return (~leaf.reshape(-1).view(np.uint8)).view(leaf.dtype).reshape(leaf.shape)
