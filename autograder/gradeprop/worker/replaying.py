"""Wrappers of a check's function, with which the judge asks why a case has failed."""

import contextlib
import sys
import types
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gradeprop.model import codec
from gradeprop.worker.faults import fault_of

Function = Callable[..., Any]


def on_copies(observe: Function) -> Function:
    """What the check would see if the solution left its inputs alone."""
    return lambda solution, /, **inputs: observe(
        _Copying(solution), **{name: _copied(value) for name, value in inputs.items()}
    )


def meeting_defect(observe: Function, names: Collection[str], places: Collection[str]) -> Function:
    """Whether a case crashes at one of `places`, or calls one of `names` and `is_affected`."""

    def meets(solution: Any, /, inputs: dict[str, Any], is_affected: bool) -> bool:
        found = (getattr(solution, name, None) for name in names)
        definitions = (part for own in found for part in getattr(own, "__mro__", [own]))
        with _noting_calls({getattr(own, "__name__", "") for own in definitions}) as called:
            try:
                observe(solution, **inputs)
            except Exception as error:
                folder = str(Path(solution.__file__).parent)
                if fault_of(error, folder, with_trace=True).place in places:
                    return True
        return is_affected and bool(called)

    return meets


def calling(solution: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return getattr(solution, name)(*args, **kwargs)


class _Copying:
    """A check may pass one input to two functions, so each gets its own copy."""

    def __init__(self, solution: types.ModuleType) -> None:
        self._solution = solution

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._solution, name)
        if not isinstance(found, types.FunctionType):
            return found
        return lambda *args, **kwargs: found(
            *map(_copied, args), **{key: _copied(value) for key, value in kwargs.items()}
        )


def _copied(value: Any) -> Any:
    if type(value) is dict:  # A module's weights must stay the tensors that get the gradients.
        return {
            k: v if getattr(v, "requires_grad", False) else _copied(v) for k, v in value.items()
        }
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    if codec.is_tensor(value):
        return value.clone()
    return value.copy() if isinstance(value, np.ndarray) else value


@contextlib.contextmanager
def _noting_calls(names: Collection[str]) -> Iterator[set[str]]:
    called: set[str] = set()

    def note(frame: types.FrameType, event: str, argument: object) -> None:
        if event == "call" and frame.f_code.co_qualname.partition(".")[0] in names:
            called.add(frame.f_code.co_name)
            sys.setprofile(before)

    before = sys.getprofile()
    sys.setprofile(note)
    try:
        yield called
    finally:
        sys.setprofile(before)
