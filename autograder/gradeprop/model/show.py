"""Values as short text for a student."""

import re
import reprlib
import unicodedata
from typing import Any

import numpy as np

from gradeprop.model.codec import Opaque, TensorArray, decode, dtype_name, encode, is_tensor
from gradeprop.model.compare import compare, errors
from gradeprop.model.trees import largest

_MAX_CHARACTERS = 600
_FEW_NUMBERS = 12
_DIGITS = (4, 6, 9, 14)
# What is shown of a long sequence: so many items before the first difference, and in all.
_BEFORE, _WINDOW = 4, 12
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class _ShortRepr(reprlib.Repr):
    def __init__(self, digits: int = 4) -> None:
        super().__init__()
        self.digits = digits
        self.maxlist = self.maxtuple = 24
        self.maxdict = 12
        self.maxstring = self.maxother = 160

    def repr1(self, value: Any, level: int) -> str:
        if isinstance(value, Opaque):
            return f"<{value.type_name}>"
        if isinstance(value, np.ndarray):
            return _show_array(value, self.digits)
        if _is_many_arrays(value):
            shapes = ", ".join(f"{name} {array.shape}" for name, array in value.items())
            return f"arrays of the shapes {shapes}"
        if isinstance(value, float):
            return repr(float(f"{value:.{self.digits + 3}g}"))
        return super().repr1(value, level)


def show(value: object, digits: int = 4) -> str:
    return clipped(_ShortRepr(digits).repr(value), _MAX_CHARACTERS)


def show_apart(expected: Any, actual: Any) -> tuple[str, str]:
    """Two values that differ, as texts that visibly do."""
    is_table = (
        isinstance(expected, np.ndarray) and expected.ndim > 1 and expected.size > _FEW_NUMBERS
    )
    if is_table and compare(expected, actual).aspect == "value":
        *row, _ = map(int, np.unravel_index(errors(expected, actual).argmax(), expected.shape))
        first, second = show_apart(expected[tuple(row)], actual[tuple(row)])
        return f"{first} (at {row}, in shape {expected.shape})", second
    for digits in _DIGITS:
        texts = show(expected, digits), show(actual, digits)
        if _as_seen(texts[0]) != _as_seen(texts[1]):
            return texts
        if texts[0] != texts[1]:
            return _escaped(texts[0]), _escaped(texts[1])
        if "..." in texts[0] and (parts := _where_they_differ(expected, actual)):
            first, second = show_apart(*parts[1:])
            return f"{first} {parts[0]}", f"{second} {parts[0]}"
    return f"{show(expected)} ({_type_of(expected)})", f"{show(actual)} ({_type_of(actual)})"


def _where_they_differ(expected: Any, actual: Any) -> tuple[str, Any, Any] | None:
    """Which part it is, and that part of each."""
    gap = compare(expected, actual)
    if isinstance(expected, np.ndarray) and gap.aspect == "value" and expected.size:
        index = np.unravel_index(errors(expected, actual).argmax(), expected.shape)
        return f"(at index {[int(i) for i in index]})", expected[index].item(), actual[index].item()
    if type(expected) is type(actual) and isinstance(expected, list | str | bytes):
        differences = (n for n, pair in enumerate(zip(expected, actual)) if compare(*pair).error)
        first = next(differences, min(len(expected), len(actual)))
        if max(len(expected), len(actual)) > _WINDOW:
            part = slice(start := max(0, first - _BEFORE), start + _WINDOW)
            return f"(from index {start})", expected[part], actual[part]
    return (f"(at {list(gap.path)})", gap.expected, gap.actual) if gap.path else None


def _as_seen(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _escaped(text: str) -> str:
    return text.encode("ascii", "backslashreplace").decode()


def _type_of(value: Any) -> str:
    return dtype_name(value.dtype) if isinstance(value, np.ndarray) else type(value).__name__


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


def _show_array(array: np.ndarray[Any, Any], digits: int) -> str:
    text = np.array2string(
        np.asarray(array),
        precision=digits,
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


def describe_value(value: Any, *, with_numbers: bool = True) -> str:
    """A live value: its shape, its dtype and, if they are few, its numbers."""
    if isinstance(value, np.ndarray) or is_tensor(value):
        text = f"{str(value.dtype).removeprefix('torch.')} {tuple(value.shape)}"
        is_small = with_numbers and np.prod(value.shape) <= _FEW_NUMBERS
        return f"{text} {show(decode(encode(value))).partition(' (')[0]}" if is_small else text
    if type(value) in (list, tuple) and any(hasattr(item, "shape") for item in value[:1]):
        items = ", ".join(describe_value(item, with_numbers=with_numbers) for item in value[:3])
        return f"[{items}{', ...' * (len(value) > 3)}]"
    if callable(value):
        return f"<{getattr(value, '__name__', type(value).__name__)}>"
    # An address would differ from run to run.
    return re.sub(r" at 0x[0-9A-Fa-f]+", "", show(value)) if with_numbers else kind_of(value)
