"""Noticing when a check leaves something behind in a solution: a cache, a counter or a file.

A check that left nothing can be skipped, its verdict known, with no effect on the next one.
"""

import builtins
import contextlib
import gc
import operator
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from gradeprop.model import codec
from gradeprop.model.loading import LoadedFolder

_MAX_OBJECTS = 20_000
_MAX_BYTES = 2**20
_MAX_FILES = 100
_PLAIN = {dict, list, tuple, set, frozenset}
_UNCHANGING = {str, int, float, bool, bytes, type(None), types.CodeType, types.BuiltinFunctionType}
# Iterators, random generators and `array`s change where the garbage collector cannot see.
_SIGNS_OF_HIDDEN_STATE = ("__next__", "getstate", "get_state", "bit_generator", "typecode")


class StateWatcher:
    def __init__(self, folder: LoadedFolder) -> None:
        self._folder = folder
        self._can_tell = self._take_snapshot()

    def has_changed(self) -> bool:
        """Since the last call. If that cannot be told, it has."""
        if self._can_tell:
            with contextlib.suppress(Exception):
                now = gc.get_referents(*self._holders)
                is_same = len(now) == len(self._held) and all(map(operator.is_, now, self._held))
                if is_same and self._measure() == self._measured:
                    return False
            self._can_tell = self._take_snapshot()
        return True

    def _take_snapshot(self) -> bool:
        try:
            self._holders = list(_mutable_objects(self._folder.modules()))
            self._arrays = [value for value in self._holders if _is_array(value)]
            self._held, self._measured = gc.get_referents(*self._holders), self._measure()
        except Exception:  # Whatever a solution holds, looking at it must not cost it anything.
            self._holders = self._arrays = self._held = []
            return False
        return True

    def _measure(self) -> tuple[object, ...]:
        if sum(getattr(own, "nbytes", 0) for own in self._arrays) > _MAX_BYTES:
            raise _CannotTellError
        arrays = [(own, getattr(own, "grad", None)) for own in self._arrays]
        # The folder above is the solution's home, and its temporary folder.
        entries = [e for end in ("", os.pardir) for e in os.scandir(self._folder.prefix + end)]
        if len(entries) > _MAX_FILES:
            raise _CannotTellError
        files = [(entry.path, entry.stat().st_size, entry.stat().st_mtime_ns) for entry in entries]
        process = os.getcwd(), sys.getrecursionlimit(), len(self._folder.modules())  # noqa: PTH109
        return codec.encode(arrays), files, process


class _CannotTellError(Exception):
    pass


def _mutable_objects(modules: dict[str, types.ModuleType]) -> Iterator[Any]:
    """All that the modules hold, down to the libraries' own modules, classes and globals."""
    pending: list[Any] = list(modules.values())
    machinery = [getattr(m, name) for m in pending for name in ("__spec__", "__loader__")]
    seen = set(map(id, [*pending, *machinery, vars(builtins)]))
    pending += map(vars, modules.values())
    seen |= set(map(id, pending))
    for value in pending:
        kind = type(value)
        if kind is types.FunctionType:
            seen.add(id(value.__globals__))
        elif kind not in _PLAIN and any(hasattr(kind, sign) for sign in _SIGNS_OF_HIDDEN_STATE):
            raise _CannotTellError
        if len(pending) > _MAX_OBJECTS or (kind in _PLAIN and len(value) > _MAX_OBJECTS):
            raise _CannotTellError
        if kind is not tuple:
            yield value
        for part in gc.get_referents(value):
            if type(part) not in _UNCHANGING and id(part) not in seen:
                seen.add(id(part))
                is_named = isinstance(part, type | types.ModuleType)
                if not is_named or vars(part).get("__module__") in modules:
                    pending.append(part)


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray | bytearray) or codec.is_tensor(value)
