"""Finding code that takes float64 and gives float64, but computes in float32."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradeprop.model import codec
from gradeprop.model.compare import compare
from gradeprop.model.precision import is_wide, nudged
from gradeprop.model.trees import is_float_array, largest, leaves, map_leaves

# float32 cannot hold the first change, and can the second.
_FINE, _COARSE = 2.0**-36, 2.0**-20
# A result that follows an input less than this could lose the fine change to float64's rounding.
_LEAST_RESPONSE = 2.0**-6


def narrowed_input(observe: Callable[[bytes], bytes], blob: bytes, answer: bytes) -> str | None:
    """The first input that the answer depends on, though not on its digits beyond float32's.

    Unlike a tight bound, this lets code keep its own constants and tables in float32.
    """
    inputs, before = codec.decode(blob), codec.decode(answer)
    if any(is_float_array(leaf) and not is_wide(leaf) for _, leaf in leaves(before)):
        return None  # The result's own dtype tells.

    def with_nudged(name: str, size: float) -> bytes:
        changed = map_leaves(lambda x: nudged(x, size) if _is_wide(x) else x, inputs[name])
        return observe(codec.encode_exactly(inputs | {name: changed}))

    for name, value in inputs.items():
        if any(_is_wide(leaf) for _, leaf in leaves(value)) and with_nudged(name, _FINE) == answer:
            moved = compare(before, codec.decode(with_nudged(name, _COARSE))).error
            if _COARSE * _LEAST_RESPONSE * max(largest(before), largest(value)) < moved < np.inf:
                return name
    return None


def _is_wide(leaf: Any) -> bool:
    return is_float_array(leaf) and is_wide(leaf)
