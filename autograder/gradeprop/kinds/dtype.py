"""`dtype=POINTS`: float32 and float64 inputs keep their dtype and their digits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradeprop.errors import ProbeError
from gradeprop.kinds.match import Match
from gradeprop.model import codec
from gradeprop.model.compare import compare
from gradeprop.model.messages import Fault
from gradeprop.model.precision import is_wide, narrowed, nudged, widened
from gradeprop.model.trees import is_float_array, largest, leaves, map_leaves, varied

# float32 cannot hold the first change, and can the second.
_FINE, _COARSE = 2.0**-36, 2.0**-20
# A result that follows an input less than this could lose the fine change to float64's rounding.
_LEAST_RESPONSE = 2.0**-6


class Dtype(Match):
    """Its settings say whether float64 inputs must keep all their digits."""

    name = "dtype"
    added_title = "it keeps the dtype"
    position = 3
    forbids_changed_inputs = False
    sample = 8
    judges_float64 = True
    compares_dtypes = True

    def inspect(self, blob: bytes, value: bytes, answer_to: Callable[[bytes], bytes]) -> None:
        if self.settings["dtype"] and (name := _narrowed_input(answer_to, blob, value)):
            raise ProbeError("narrowed", name)

    def inputs_for(self, inputs: bytes, drawn: bytes) -> bytes:
        width = widened if sum(drawn) % 2 else narrowed
        return codec.encode_exactly(varied(width, codec.decode(inputs)))

    def relaxed(self, fault: Fault) -> dict[str, Any] | None:
        """A reference that computes in float32 itself cannot ask for more."""
        return {"dtype": False} if fault.kind == "narrowed" else None

    def describe_fault(self, fault: Fault) -> str:
        said = super().describe_fault(fault)
        if fault.kind != "narrowed":
            return said
        return (
            f"Your code rounds `{said}` to float32 on the way, so float64 input loses its digits."
        )


def _narrowed_input(observe: Callable[[bytes], bytes], blob: bytes, answer: bytes) -> str | None:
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
