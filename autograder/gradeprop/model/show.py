"""Values as short text for a student."""

import re
import reprlib
from typing import Any

import numpy as np

from gradeprop.model.codec import Opaque, TensorArray
from gradeprop.model.trees import largest

_MAX_CHARACTERS = 600
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class _ShortRepr(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlist = self.maxtuple = 24
        self.maxdict = 12
        self.maxstring = self.maxother = 160

    def repr1(self, value: Any, level: int) -> str:
        if isinstance(value, Opaque):
            return f"<{value.type_name}>"
        if isinstance(value, np.ndarray):
            return _show_array(value)
        if _is_many_arrays(value):
            shapes = ", ".join(f"{name} {array.shape}" for name, array in value.items())
            return f"arrays of the shapes {shapes}"
        if isinstance(value, float):
            return repr(float(f"{value:.7g}"))
        return super().repr1(value, level)


def show(value: object) -> str:
    return clipped(_ShortRepr().repr(value), _MAX_CHARACTERS)


def kind_of(value: object) -> str:
    """What a value is, to finish the sentence "Expected ..."."""
    if value is None:
        return "None"
    if isinstance(value, np.ndarray):
        return "a tensor" if isinstance(value, TensorArray) else "a NumPy array"
    name = value.type_name if isinstance(value, Opaque) else type(value).__name__
    return f"{'an' if name[:1].lower() in 'aeiou' else 'a'} {name}"


def clipped(text: str, limit: int) -> str:
    """Text from outside, made short and free of terminal control codes."""
    kept = _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text[:limit])
    return kept if len(text) <= limit else f"{kept}... (cut)"


def _is_many_arrays(value: object) -> bool:
    """A module's weights, when nobody could follow them by hand."""
    arrays = list(value.values()) if isinstance(value, dict) else []
    return len(arrays) > 4 and all(isinstance(array, np.ndarray) for array in arrays)


def _show_array(array: np.ndarray[Any, Any]) -> str:
    text = np.array2string(
        np.asarray(array),
        precision=4,
        suppress_small=largest(array) >= 0.1,
        threshold=36,
        edgeitems=2,
        separator=", ",
        max_line_width=999,
    )
    text = re.sub(r"\s+", " ", text).replace("[ ", "[").replace(" ]", "]").replace(" ,", ",")
    remarks = []
    if array.ndim > 2 or not 0 < array.size <= 12:
        remarks.append(f"shape {array.shape}")
    if getattr(array, "is_strided", False):
        remarks.append("not contiguous")
    return f"{text} ({', '.join(remarks)})" if remarks else text
