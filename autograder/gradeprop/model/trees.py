"""Walking nested lists, tuples and dicts."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gradeprop.model.codec import Opaque

Path = tuple[Any, ...]

_CONTAINERS = (list, tuple, dict, set, frozenset)


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, (*path, key))
    elif isinstance(value, list | tuple) and not isinstance(value, Opaque):
        for index, item in enumerate(value):
            yield from leaves(item, (*path, index))
    else:
        yield path, value


def at(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key]
    return value


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: map_leaves(change, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)([map_leaves(change, item) for item in value])
    return change(value)


def map_pairs(change: Callable[[Any, Any], Any], value: Any, other: Any) -> Any:
    """`value` with each leaf changed, given the leaf that `other` has in the same place."""
    if isinstance(value, dict):
        return {key: map_pairs(change, item, other[key]) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)([map_pairs(change, *pair) for pair in zip(value, other)])
    return change(value, other)


def holds_set(value: object) -> bool:
    if not isinstance(value, _CONTAINERS):
        return False
    items = value.values() if isinstance(value, dict) else value
    has_containers = any(issubclass(kind, _CONTAINERS) for kind in set(map(type, items)))
    return isinstance(value, set | frozenset) or (has_containers and any(map(holds_set, items)))


def is_float_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fc"


def is_floating(value: object) -> bool:
    return isinstance(value, float | complex) or is_float_array(value)


def is_real(value: Any) -> bool:
    return is_floating(value) and not np.iscomplexobj(value)


def largest(value: Any, counts: Callable[[object], bool] = is_floating) -> float:
    """The largest finite magnitude among the leaves that count."""
    magnitudes = (np.abs(np.asarray(leaf)) for _, leaf in leaves(value) if counts(leaf))
    return max((float(m.max(initial=0, where=np.isfinite(m))) for m in magnitudes), default=0.0)


def float_arrays(value: Any) -> list[Any]:
    return [leaf for _, leaf in leaves(value) if is_float_array(leaf)]


def varied(vary: Callable[[Any], Any], value: Any) -> Any:
    """The value, with each float array changed."""
    return map_leaves(lambda leaf: vary(leaf) if is_float_array(leaf) else leaf, value)


def path_name(path: Path) -> str:
    """("weights", "bias", 2) as weights['bias'][2]."""
    return "".join(
        key if position == 0 and isinstance(key, str) else f"[{key!r}]"
        for position, key in enumerate(path)
    )
