"""Turning an exception into what the student should read."""

import os
import traceback

from gradeprop.records.messages import Fault, FaultKind
from gradeprop.values.show import clipped
from gradeprop.worker.bans import BannedCall

_MAX_FRAMES = 6

# torch raises a plain RuntimeError for each of these, so only the wording tells them apart.
_KINDS_BY_WORDING: dict[str, FaultKind] = {
    "can't allocate memory": "memory",
    "not enough memory": "memory",
    "Cannot allocate memory": "memory",
    "std::bad_alloc": "memory",
    "Can't call numpy() on Tensor that requires grad": "numpy",
    "modified by an inplace operation": "in_place",
    "used in an in-place operation": "in_place",
    "is being modified inplace": "in_place",
    "MPS framework doesn't support float64": "no_gpu",
    "not currently implemented for the MPS device": "no_gpu",
}


class ProbeError(Exception):
    """A probe's own finding."""

    def __init__(self, kind: FaultKind, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def fault_of(error: BaseException, folder: str, *, with_trace: bool) -> Fault:
    """Only frames from files in `folder`, the student's own, go into the trace."""
    kind, message = _classify(error)
    trace = _trace(error, folder) if with_trace else ""
    return Fault(kind, clipped(message.replace(folder + os.sep, ""), 400), clipped(trace, 1500))


def _classify(error: BaseException) -> tuple[FaultKind, str]:
    if isinstance(error, ProbeError):
        return error.kind, str(error)
    if isinstance(error, BannedCall):
        return "banned", str(error)
    if isinstance(error, SystemExit):
        return "exception", "SystemExit: the code called sys.exit() or exit()"
    if isinstance(error, EOFError) and "reading a line" in str(error):
        return "exception", "EOFError: the code waits for input(), but nobody is there to type"
    detail = error.msg if isinstance(error, SyntaxError) else str(error)
    message = f"{type(error).__name__}: {detail}" if detail else type(error).__name__
    if isinstance(error, MemoryError):
        return "memory", message
    for wording, kind in _KINDS_BY_WORDING.items():
        if wording in message:
            return kind, message
    # torch raises it too, for a dtype that an operation lacks.
    is_stub = isinstance(error, NotImplementedError) and "not implemented for '" not in message
    return "not_started" if is_stub else "exception", message


def _trace(error: BaseException, folder: str) -> str:
    prefix = folder + os.sep
    origin = error.__cause__ if isinstance(error, ProbeError) and error.__cause__ else error
    places = [
        (frame.filename, f"line {frame.lineno}, in {frame.name}", frame.line)
        for frame in traceback.extract_tb(origin.__traceback__)
    ]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, f"line {error.lineno}", (error.text or "").strip()))
    own = [
        f"{filename.removeprefix(prefix)}, {place}\n  {line}"
        for filename, place, line in places
        if filename.startswith(prefix)
    ]
    return "\n".join(list(dict.fromkeys(own))[-_MAX_FRAMES:])
