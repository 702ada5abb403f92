"""How far one value is from another: by type, then shape, then values."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradeprop.model.codec import TensorArray
from gradeprop.model.trees import Path, largest

Aspect = Literal["type", "dtype", "shape", "length", "keys", "value"]
# One number for all floats, an array with one for each element, or a dict by key or index.
Bounds = Any


class Gap(NamedTuple):
    """The worst disagreement, in multiples of `bound`. Only floats can be a finite way apart."""

    error: float
    aspect: Aspect = "value"
    path: Path = ()
    expected: Any = None
    actual: Any = None
    bound: Bounds = 1.0


NO_GAP = Gap(0.0)


@np.errstate(all="ignore")
def compare(expected: Any, actual: Any, bounds: Bounds = 1.0, *, dtypes: bool = False) -> Gap:
    """With `dtypes`, arrays of different widths differ."""
    return _compare(expected, actual, bounds, dtypes, ())


def bound_of(bounds: Bounds, key: Any) -> Bounds:
    """For one entry of a list or a dict."""
    if type(bounds) is float:
        return bounds
    if type(bounds) is dict:
        return bounds[key] if key in bounds else largest(bounds)
    return float(bounds[key])


def errors(expected: NDArray[Any], actual: NDArray[Any]) -> NDArray[np.float64]:
    """Elementwise distances. Equal infinities agree, as do two NaNs. One NaN is infinitely off."""
    expected, actual = np.asarray(expected), np.asarray(actual)
    agree = (expected == actual) | ((expected != expected) & (actual != actual))
    if expected.dtype.kind not in "fc":
        return np.where(agree, 0.0, np.inf)
    with np.errstate(all="ignore"):
        distance = np.abs(expected.astype(np.result_type(expected, np.float64)) - actual)
    return np.where(agree, 0.0, np.where(np.isnan(distance), np.inf, distance))


def _compare(expected: Any, actual: Any, bounds: Bounds, dtypes: bool, path: Path) -> Gap:
    if isinstance(expected, np.ndarray) and (expected.ndim or type(expected) is TensorArray):
        return _compare_arrays(expected, actual, bounds, dtypes, path)
    if type(expected) in (list, tuple):
        if type(actual) not in (list, tuple):
            return Gap(math.inf, "type", path, expected, actual)
        if len(expected) != len(actual):
            return Gap(math.inf, "length", path, expected, actual)
        return _compare_entries(expected, actual, range(len(expected)), bounds, dtypes, path)
    if type(expected) is dict:
        if type(actual) is not dict:
            return Gap(math.inf, "type", path, expected, actual)
        if expected.keys() != actual.keys():
            return Gap(math.inf, "keys", path, expected, actual)
        return _compare_entries(expected, actual, expected, bounds, dtypes, path)
    return _compare_scalars(_unwrapped(expected), _unwrapped(actual), bounds, path)


def _compare_entries(
    expected: Any, actual: Any, keys: Any, bounds: Bounds, dtypes: bool, path: Path
) -> Gap:
    worst = NO_GAP
    for key in keys:
        wanted, given = expected[key], actual[key]
        if type(wanted) is int and type(given) is int and wanted == given:
            continue
        gap = _compare(wanted, given, bound_of(bounds, key), dtypes, (*path, key))
        if gap.error == math.inf:
            return gap
        if gap.error > worst.error:
            worst = gap
    return worst


def _compare_arrays(
    expected: NDArray[Any], actual: Any, bound: Bounds, dtypes: bool, path: Path
) -> Gap:
    if type(actual) is not type(expected):
        return Gap(math.inf, "type", path, expected, actual)
    is_same = expected.dtype == actual.dtype and expected.dtype.metadata == actual.dtype.metadata
    if not is_same and (dtypes or _kind(expected) != _kind(actual)):
        return Gap(math.inf, "dtype", path, expected, actual)
    if expected.shape != actual.shape:
        return Gap(math.inf, "shape", path, expected, actual)
    error = math.nan
    if type(bound) is float and expected.dtype.kind == "f":
        distances = np.abs(np.subtract(expected, actual, subok=False))
        error = float(np.maximum.reduce(distances, axis=None, initial=0)) / bound
    if math.isnan(error):
        error = float((errors(expected, actual) / bound).max(initial=0))
    return Gap(error, "value", path, expected, actual, bound)


def _compare_scalars(expected: Any, actual: Any, bound: Bounds, path: Path) -> Gap:
    if type(expected) in (float, complex) and type(actual) in (float, int, type(expected)):
        error = abs(expected - actual) if type(expected) is float else math.nan
        if math.isnan(error):
            error = float(errors(np.array(expected), np.array(actual)))
        return Gap(error / bound, "value", path, expected, actual, bound)
    if type(expected) is not type(actual):
        return Gap(math.inf, "type", path, expected, actual)
    return NO_GAP if expected == actual else Gap(math.inf, "value", path, expected, actual)


def _unwrapped(value: Any) -> Any:
    is_scalar = isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim)
    return value.item() if is_scalar else value


def _kind(array: NDArray[Any]) -> str:
    return "i" if array.dtype.kind == "u" else array.dtype.kind
