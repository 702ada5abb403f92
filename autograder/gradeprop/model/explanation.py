"""The facts that explain a failed exercise. All that a worker says is text, and is not trusted."""

from typing import Annotated, Any

import msgspec

MAX_STEPS = 80

_Text = Annotated[str, msgspec.Meta(max_length=2000)]


class Place(msgspec.Struct, frozen=True):
    file: _Text
    line: int
    code: _Text
    # What was seen there: "modified", "non_finite", "cuts_graph", "loses_dtype", "endless" or "".
    sign: _Text = ""
    # A change to it that makes public cases pass. For the staff alone.
    edit: _Text = ""
    # How the line is named, if the file was made of a notebook.
    in_notebook: _Text = ""


class Step(msgspec.Struct, frozen=True):
    """One statement that ran, and what it made."""

    line: int
    depth: int
    code: _Text
    made: Annotated[list[_Text], msgspec.Meta(max_length=8)]
    is_at_fault: bool = False
    # How many steps are left out before it.
    after_gap: int = 0
    in_notebook: _Text = ""


class Finding(msgspec.Struct, frozen=True):
    """What a worker has found out about the case with that index."""

    case: int
    # As Python. Empty if the student's function takes something that cannot be written down.
    call: _Text = ""
    # Where that call's result is in what the check observed, if it is there as it came.
    within: Annotated[list[Any], msgspec.Meta(max_length=4)] = []
    printed: _Text = ""
    place: Place | None = None
    steps: Annotated[list[Step], msgspec.Meta(max_length=MAX_STEPS)] = []


class Condition(msgspec.Struct, frozen=True):
    """Every public input that fails meets it. The `others` do not, and pass."""

    text: str
    failing: int
    meeting: int
    others: int
