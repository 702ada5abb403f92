"""Catching banned library calls as they run."""

import functools
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import Any

STAND_IN_FILE = "<stand-ins>"


class BannedCall(BaseException):
    """Not an Exception, so that a student's `except Exception` does not hide it."""


class Bans:
    """Wraps each bannable function before a submission is imported, so every alias is wrapped."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.active: tuple[str, ...] = ()
        for path in paths:
            owner, attribute, original = resolve(path)
            setattr(owner, attribute, self._guarded(path, original))

    def _guarded(self, path: str, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def guard(*args: Any, **kwargs: Any) -> Any:
            if path in self.active and not _inside_stand_in():
                raise BannedCall(path)
            return original(*args, **kwargs)

        return guard


def resolve(path: str) -> tuple[object, str, Callable[..., Any]]:
    """The owner, name and value of a dotted path. Raises ValueError unless it is a function."""
    owner_path, _, attribute = path.rpartition(".")
    try:
        owner = pkgutil.resolve_name(owner_path)
        original = getattr(owner, attribute)
    except (ImportError, AttributeError, ValueError):
        raise ValueError(f"the banned call {path!r} does not exist") from None
    if isinstance(original, type) or not callable(original):
        raise ValueError(f"{path!r} is not a function; for a class, ban a method such as forward")
    return owner, attribute, original


def _inside_stand_in() -> bool:
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_code.co_filename == STAND_IN_FILE for frame, _ in frames)
