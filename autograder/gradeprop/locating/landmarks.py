"""Landmarks: the values that right solutions compute on the way to one case's answer.

They are kept in no order, and with nothing of the code that made them.
"""

import types
import zlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from gradeprop.model import codec
from gradeprop.model.trees import leaves

# Numbers, or a checksum of other plain data.
Value = NDArray[Any] | int

_MAX_ELEMENTS = 600
_MAX_ITEMS = 8
# A score that is masked by -1e9 is as good as one that is masked by -inf.
_HUGE = 1e8
_TOLERANCE = 2e-4
# So few that a name cannot be read back from its number.
_NAME_NUMBERS = 4093
_PLAIN = (int, str, bytes, bool, type(None))


def values_in(value: Any, depth: int = 2) -> list[Value]:
    """Copies, since code may change them later. A lone integer could be anything: it has none."""
    kind = type(value)
    if kind is float or isinstance(value, np.floating):
        return [np.array(value, np.float64)]
    if isinstance(value, np.ndarray) or codec.is_tensor(value):
        if not 0 < np.prod(value.shape) <= _MAX_ELEMENTS:
            return []
        array = codec.decode(codec.encode(value))
        return [np.asarray(array)] if isinstance(array, np.ndarray) else []
    if isinstance(value, list | tuple | dict | set | str | bytes):
        return _in_container(value, depth) if 0 < len(value) <= _MAX_ELEMENTS else []
    if depth and not callable(value) and not isinstance(value, types.ModuleType):
        # A student's own kind of tensor keeps its numbers in its first attribute.
        return values_in(next(iter(getattr(value, "__dict__", {}).values()), None), 0)
    return []


def _in_container(value: Any, depth: int) -> list[Value]:
    if isinstance(value, str):
        return [zlib.crc32(value.encode(errors="replace"))]
    items = list(value.values() if isinstance(value, dict) else value)
    if isinstance(value, list | tuple | bytes) and set(map(type, items)) <= {int, float}:
        return [np.array(items, np.float64 if float in map(type, items) else np.float32)]
    if not depth:
        return []
    if all(type(leaf) in _PLAIN for item in items for _, leaf in leaves(item)):
        entries = leaves(sorted(items, key=repr) if isinstance(value, set) else value)
        return [zlib.crc32(ascii(sorted(entries, key=repr)).encode())]
    return [found for item in items[-_MAX_ITEMS:] for found in values_in(item, depth - 1)]


def name_number(name: str) -> int:
    return zlib.crc32(name.lower().encode()) % _NAME_NUMBERS


def identity_of(value: Value) -> bytes | int:
    """Equal for values that differ only by rounding, most of the time."""
    if isinstance(value, int):
        return value
    return repr(value.shape).encode() + _clamped(value).astype(np.float16).tobytes()


class _Stored(msgspec.Struct, array_like=True):
    arrays: bytes
    summaries: bytes
    # For each array, and by each checksum, the numbers of the names that it was given.
    names: list[list[int]]
    checksums: dict[int, list[int]]


@np.errstate(all="ignore")
def encode_landmarks(found: Iterable[tuple[Value, Collection[int]]]) -> bytes:
    found = list(found)
    arrays = [(v, sorted(names)) for v, names in found if not isinstance(v, int)]
    arrays.sort(key=lambda pair: zlib.crc32(pair[0].tobytes()))
    narrow = [a.astype(np.float32) if a.dtype == np.float64 else a for a, _ in arrays]
    stored = _Stored(
        codec.encode(narrow),
        np.array([_summary(array) for array in narrow], np.float32).tobytes(),
        [names for _, names in arrays],
        dict(sorted((v, sorted(names)) for v, names in found if isinstance(v, int))),
    )
    return zlib.compress(msgspec.msgpack.encode(stored))


class Match(NamedTuple):
    """The landmarks that a value is, and whether it at least holds some landmark's numbers."""

    indexes: list[int]
    names: set[int]
    is_exact: bool
    is_rearranged: bool = False


class Landmarks:
    def __init__(self, blob: bytes) -> None:
        stored = msgspec.msgpack.decode(zlib.decompress(blob), type=_Stored)
        self.arrays: list[NDArray[Any]] = codec.decode(stored.arrays)
        self.names, self._checksums = stored.names, stored.checksums
        self._summaries = np.frombuffer(stored.summaries, np.float32).reshape(-1, 4)
        self.all_names = {n for names in (*self.names, *self._checksums.values()) for n in names}

    @np.errstate(all="ignore")
    def match(self, value: Value) -> Match:
        if isinstance(value, int):
            return Match([], set(self._checksums.get(value, ())), value in self._checksums)
        summary = _summary(value)
        near = np.abs(self._summaries - summary) <= _TOLERANCE * max(map(abs, summary)) + 1e-7
        alike = np.flatnonzero(near.all(axis=1)).tolist()
        same = [index for index in alike if are_equal(self.arrays[index], value)]
        names = {name for index in same for name in self.names[index]}
        # Small integers, and masks, hold the same numbers by chance.
        return Match(same, names, bool(same), bool(alike) and value.dtype.kind == "f")

    def like(self, value: NDArray[Any]) -> Iterator[int]:
        """Those that could take its place: first of its shape, and then with other axes of 1."""
        kind = value.dtype.kind
        fitting = [(n, a.shape) for n, a in enumerate(self.arrays) if a.dtype.kind == kind]
        yield from (n for n, shape in fitting if shape == value.shape)
        yield from (n for n, s in fitting if s != value.shape and np.prod(s) == value.size)


def _clamped(array: NDArray[Any]) -> NDArray[np.float64]:
    values = np.asarray(array.real, np.float64)
    return np.where(np.abs(values) < _HUGE, values, np.sign(values) * np.inf)


def _summary(array: NDArray[Any]) -> tuple[float, ...]:
    """It stays the same under reshaping, transposing, broadcasting and padding with zeros."""
    values = np.asarray(array.real, np.float64).ravel()
    if np.isnan(values).any():
        return (np.nan,) * 4
    values = values[(values != 0) & (np.abs(values) < _HUGE)]
    if not values.size:
        return (0.0,) * 4
    return (
        values.min(),
        values.max(),
        values.sum() / values.size,
        np.abs(values).sum() / values.size,
    )


def are_equal(known: NDArray[Any], value: NDArray[Any]) -> bool:
    if known.size != value.size or known.squeeze().shape != value.squeeze().shape:
        return False
    first, second = _clamped(known).ravel(), _clamped(value).ravel()
    scale = np.abs(first).max(initial=0, where=np.isfinite(first))
    return bool(((first == second) | (np.abs(first - second) <= _TOLERANCE * scale)).all())
