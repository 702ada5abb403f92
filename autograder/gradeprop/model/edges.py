"""Edges: the kinds of input, and of slip, that cost a small price once, and not a whole check."""

import msgspec

BATCH_AXES = "no batch axis, or several"
AXIS_OF_ONE = "an axis of 1"
BROADCAST = "an input that must be broadcast"
EMPTY = "empty input"
SINGLE_ITEM = "a single item"
LEFT_OUT = "an argument left out"
STRIDES = "non-contiguous memory"
MODIFIED = "a modified input"

# Those that the recorder sees in an input, and those that the judge finds by running a case again.
SEEN = (BATCH_AXES, AXIS_OF_ONE, BROADCAST, EMPTY, SINGLE_ITEM, LEFT_OUT)
AUTOMATIC = (*SEEN, STRIDES, MODIFIED)

_SHARE_OF_TOTAL = 0.01
_SHARE_OF_EXERCISE = 0.25


class EdgeCases(msgspec.Struct, array_like=True, frozen=True):
    """The cases that meet an edge in one way, such as having 1 as the last axis of `x`."""

    edge: str
    cases: tuple[int, ...]


def default_price(total: float, exercise_points: float = float("inf")) -> float:
    return round(min(_SHARE_OF_TOTAL * total, _SHARE_OF_EXERCISE * exercise_points), 6)
