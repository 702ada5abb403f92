"""How finely each kind of float rounds, and noise that is the same on every machine."""

import random
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradeprop.model.codec import dtype_name


class Precision(NamedTuple):
    ulp: float
    # Sound code may be this many rounding errors from the exact answer.
    safety: float
    # Noise of this many ulps in the inputs also trips any tie or threshold that rounding could.
    noise_ulps: float
    # Below this, numbers lose their digits.
    tiny: float


DOUBLE = Precision(2.0**-52, 1024, 2048, 2.0**-1022)
SINGLE = Precision(2.0**-23, 32, 64, 2.0**-126)
# These have few digits to spare, and torch sums them in float32.
_NARROW = {
    "float16": Precision(2.0**-10, 4, 4, 2.0**-24),
    "bfloat16": Precision(2.0**-7, 4, 4, 2.0**-126),
}


def is_wide(array: NDArray[Any]) -> bool:
    return array.dtype in (np.float64, np.complex128)


def precision_of(arrays: Iterable[NDArray[Any]], finest: Precision) -> Precision:
    """The coarsest among the arrays' own and `finest`."""
    own = (_NARROW.get(dtype_name(a.dtype), SINGLE) for a in arrays if not is_wide(a))
    return max([finest, *own])


def widened(array: Any) -> Any:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def narrowed(array: Any) -> Any:
    return array.astype(np.complex64 if array.dtype.kind == "c" else np.float32)


def nudged(array: Any, size: float, salt: int = 0) -> Any:
    """Each element moved by a half to the whole of `size`, relatively, in float64.

    The noise is a hash of the value, so ties stay ties and zeros stay zero.
    """
    wide = widened(array)
    bits = np.abs(np.asarray(wide)).reshape(-1).view(np.uint64) + np.uint64(salt << 29)
    for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(multiplier)
    uniform = (bits >> np.uint64(40)) / 2**23 - 1
    wide *= 1 + size * (np.sign(uniform) + uniform).reshape(wide.shape) / 2
    return wide


def upstream_values(count: int) -> list[float]:
    """The random upstream gradients of every gradient check, the same on every machine."""
    # Python promises that `random()` gives the same numbers in every version; torch does not.
    rng = random.Random(0)
    return [round(0.2 + 1.8 * rng.random(), 2) * (-1) ** (rng.random() < 0.5) for _ in range(count)]
