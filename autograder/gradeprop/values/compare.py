"""How far one value is from another: by type, then shape, then values."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradeprop.values.codec import TensorArray
from gradeprop.values.trees import Path

Aspect = Literal["type", "dtype", "shape", "length", "keys", "value"]


class Gap(NamedTuple):
    """The worst disagreement. Only floats can be a finite distance apart."""

    error: float
    aspect: Aspect = "value"
    path: Path = ()
    expected: Any = None
    actual: Any = None


NO_GAP = Gap(0.0)


@np.errstate(all="ignore")
def compare(expected: Any, actual: Any, *, dtypes: bool = False) -> Gap:
    """With `dtypes`, arrays of different widths differ."""
    return _compare(expected, actual, dtypes, ())


def _compare(expected: Any, actual: Any, dtypes: bool, path: Path) -> Gap:
    if isinstance(expected, np.ndarray) and (expected.ndim or type(expected) is TensorArray):
        return _compare_arrays(expected, actual, dtypes, path)
    if type(expected) in (list, tuple):
        if type(actual) not in (list, tuple):
            return Gap(math.inf, "type", path, expected, actual)
        if len(expected) != len(actual):
            return Gap(math.inf, "length", path, expected, actual)
        return _compare_entries(expected, actual, range(len(expected)), dtypes, path)
    if type(expected) is dict:
        if type(actual) is not dict:
            return Gap(math.inf, "type", path, expected, actual)
        if expected.keys() != actual.keys():
            return Gap(math.inf, "keys", path, expected, actual)
        return _compare_entries(expected, actual, expected, dtypes, path)
    return _compare_scalars(_unwrapped(expected), _unwrapped(actual), path)


def errors(expected: NDArray[Any], actual: NDArray[Any]) -> NDArray[np.float64]:
    """Elementwise distances. Equal infinities agree, as do two NaNs. One NaN is infinitely off."""
    expected, actual = np.asarray(expected), np.asarray(actual)
    agree = (expected == actual) | ((expected != expected) & (actual != actual))
    if expected.dtype.kind != "f":
        return np.where(agree, 0.0, np.inf)
    with np.errstate(all="ignore"):
        distance = np.abs(expected.astype(np.float64) - actual)
    return np.where(agree, 0.0, np.where(np.isnan(distance), np.inf, distance))


def _compare_entries(expected: Any, actual: Any, keys: Any, dtypes: bool, path: Path) -> Gap:
    worst = NO_GAP
    for key in keys:
        wanted, given = expected[key], actual[key]
        if type(wanted) is int and type(given) is int and wanted == given:
            continue
        gap = _compare(wanted, given, dtypes, (*path, key))
        if gap.error == math.inf:
            return gap
        if gap.error > worst.error:
            worst = gap
    return worst


def _compare_arrays(expected: NDArray[Any], actual: Any, dtypes: bool, path: Path) -> Gap:
    if type(actual) is not type(expected):
        return Gap(math.inf, "type", path, expected, actual)
    if expected.dtype != actual.dtype and (dtypes or _kind(expected) != _kind(actual)):
        return Gap(math.inf, "dtype", path, expected, actual)
    if expected.shape != actual.shape:
        return Gap(math.inf, "shape", path, expected, actual)
    error = math.nan
    if expected.dtype.kind == "f":
        distances = np.abs(np.subtract(expected, actual, subok=False))
        error = float(np.maximum.reduce(distances, axis=None, initial=0))
    if math.isnan(error):
        error = float(errors(expected, actual).max(initial=0))
    return Gap(error, "value", path, expected, actual)


def _compare_scalars(expected: Any, actual: Any, path: Path) -> Gap:
    if type(expected) is float and type(actual) in (float, int):
        error = abs(expected - actual)
        if math.isnan(error):
            error = float(errors(np.array(expected), np.array(actual)))
        return Gap(error, "value", path, expected, actual)
    if type(expected) is not type(actual):
        return Gap(math.inf, "type", path, expected, actual)
    return NO_GAP if expected == actual else Gap(math.inf, "value", path, expected, actual)


def _unwrapped(value: Any) -> Any:
    is_scalar = isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim)
    return value.item() if is_scalar else value


def _kind(array: NDArray[Any]) -> str:
    return "i" if array.dtype.kind == "u" else array.dtype.kind
