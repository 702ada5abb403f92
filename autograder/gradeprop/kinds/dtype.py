"""`dtype=POINTS`: float32 and float64 inputs keep their dtype and their digits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradeprop.errors import ProbeError
from gradeprop.kinds.match import Call, Function, Match
from gradeprop.model import codec
from gradeprop.model.compare import compare
from gradeprop.model.messages import Fault
from gradeprop.model.precision import is_wide, narrowed, nudged, widened
from gradeprop.model.trees import float_arrays, largest, map_leaves, varied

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

    def observe_random(
        self, function: Function, inputs: dict[str, Any], blob: bytes, reseed: Callable[[], None]
    ) -> tuple[Any, dict[str, Any]]:
        """Only the shapes and the dtypes."""
        observed = codec.decode(codec.encode_observed(function(**inputs)))
        return map_leaves(
            lambda x: np.zeros_like(x) if isinstance(x, np.ndarray) else 0, observed
        ), {}

    def prepare(self, blob: bytes) -> Any:
        """For each float64 input, all the inputs with that one changed finely."""
        inputs = codec.decode(blob) if self.settings["dtype"] else {}
        names = (n for n, value in inputs.items() if any(map(is_wide, float_arrays(value))))
        return {name: _with_nudged(inputs, name, _FINE) for name in names}

    def inspect(self, call: Call) -> None:
        """Finds an input that the answer depends on, though not on its digits beyond float32's.

        Unlike a tight bound, this lets code keep its own constants and tables in float32.
        """
        for name, changed in call.prepared.items():
            if call.value_for(changed) != call.value:
                continue
            inputs, before = codec.decode(call.blob), codec.decode(call.value)
            if not all(map(is_wide, float_arrays(before))):
                return  # The result's own dtype tells.
            after = codec.decode(call.value_for(_with_nudged(inputs, name, _COARSE)))
            least = _COARSE * _LEAST_RESPONSE * max(largest(before), largest(inputs[name]))
            if least < compare(before, after).error < np.inf:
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


def _with_nudged(inputs: dict[str, Any], name: str, size: float) -> bytes:
    changed = varied(lambda array: nudged(array, size) if is_wide(array) else array, inputs[name])
    return codec.encode_exactly(inputs | {name: changed})
