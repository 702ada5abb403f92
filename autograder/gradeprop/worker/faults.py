"""Turning an exception into what the student should read."""

import ast
import contextlib
import dis
import importlib.util
import inspect
import os
import re
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from gradeprop.errors import ProbeError
from gradeprop.model.messages import Fault
from gradeprop.model.show import clipped
from gradeprop.model.solution import dotted
from gradeprop.worker.bans import BannedCall
from gradeprop.worker.missing import Missing, missing_behind

_MAX_FRAMES = 6
_ASKING_FOR_A_GPU = ("is_available", "device_count", "current_accelerator")

# torch raises a plain RuntimeError for each of these, so only the wording tells them apart.
_KINDS_BY_WORDING: dict[str, str] = {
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


def fault_of(error: BaseException, folder: str, *, with_trace: bool) -> Fault:
    """Only frames from files in `folder`, the student's own, go into the trace."""
    if missing := missing_behind(error):
        return _needing(missing, error, with_trace=with_trace)
    kind, message = _classify(error, folder)
    frames = _frames(error, folder) if with_trace else []
    trace = "\n".join(f"{place}\n  {line}" for place, line in frames)
    place = clipped(frames[-1][0], 300) if frames else ""
    own_device = _device_choice(folder) if with_trace and kind == "device" else ""
    message = clipped(message.replace(folder + os.sep, ""), 400)
    return Fault(kind, message, clipped(trace, 1500), clipped(own_device, 300), place)


def _needing(missing: Missing, error: BaseException, *, with_trace: bool) -> Fault:
    """The fault of the skipped statement, in place of the NameError that it led to."""
    cause = missing.cause
    lead = f"This needs `{missing.name}`, but"
    if missing.name == "*":
        lead = f"`{getattr(error, 'name', '')}` is not defined, perhaps because"
    message = clipped(f"{lead} the code at {cause.place} was skipped. {cause.message}", 400)
    return Fault("exception", message, cause.trace * with_trace, place=cause.place * with_trace)


def _classify(error: BaseException, folder: str) -> tuple[str, str]:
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
    if isinstance(error, SyntaxError | ValueError) and (name := _misencoded(error, folder)):
        return "exception", f"{name} is not UTF-8; save it as UTF-8."
    return "not_started" if _is_stub(error, folder) else "exception", message


def _is_stub(error: BaseException, folder: str) -> bool:
    """torch raises NotImplementedError too, for a missing `forward` or a mode that it lacks."""
    if not isinstance(error, NotImplementedError) or not (last := error.__traceback__):
        return False
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    if code.co_name == "_forward_unimplemented":
        # A stub can leave out the whole method. Any other method may be `forward`, misspelt.
        own = vars(type(last.tb_frame.f_locals["self"]))
        is_torchs = own["__module__"].startswith("torch.")
        return not is_torchs and all(name.startswith("__") for name in own)
    is_raised_there = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_raised_there and code.co_filename.startswith(folder + os.sep)


def _misencoded(error: BaseException, folder: str) -> str:
    if not re.search("null bytes|codec can't decode|Non-UTF-8|encoding", str(error)):
        return ""
    # Python does not always say which file it was reading.
    blamed = getattr(error, "filename", None)
    for path in [Path(blamed)] if blamed else sorted(Path(folder).rglob("*.py")) if folder else ():
        try:
            if "\0" not in importlib.util.decode_source(path.read_bytes()):
                continue
        except OSError:
            continue
        except (SyntaxError, UnicodeError):
            pass
        return path.name
    return ""


def _device_choice(folder: str) -> str:
    """The line, if any, whose answer to "is there a GPU?" reaches a function."""
    names = {path: path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.py")}
    for path in (path for path in sorted(names) if dotted(names[path]) in sys.modules):
        with contextlib.suppress(SyntaxError, ValueError, OSError):
            for number in _lines_asking_for_a_gpu(ast.parse(source := path.read_bytes())):
                line = source.splitlines()[number - 1].decode(errors="replace").strip()
                return f"{names[path]}, line {number}\n  {line}"
    return ""


def _lines_asking_for_a_gpu(tree: ast.Module) -> Iterator[int]:
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    inside = {node for function in functions for node in ast.walk(function)}
    used = {node.id for node in inside if isinstance(node, ast.Name)}
    for statement in tree.body:
        nodes = list(ast.walk(statement))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        if all(name.id != "__name__" for name in names):
            for node in nodes:
                asks = isinstance(node, ast.Attribute) and node.attr in _ASKING_FOR_A_GPU
                if asks and (bound & used or node in inside):
                    yield getattr(node, "lineno", 1)


def _frames(error: BaseException, folder: str) -> list[tuple[str, str | None]]:
    """Each place, with its line of code."""
    prefix = folder + os.sep
    origin = error.__cause__ if isinstance(error, ProbeError) and error.__cause__ else error
    places = [
        (frame.filename, f"line {frame.lineno}, in {frame.name}", frame.line)
        for frame in traceback.extract_tb(origin.__traceback__)
    ]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, f"line {error.lineno}", (error.text or "").strip()))
    own = [
        (f"{filename.removeprefix(prefix)}, {place}", line)
        for filename, place, line in places
        if filename.startswith(prefix)
    ]
    return list(dict.fromkeys(own))[-_MAX_FRAMES:] or _class_at_fault(origin, prefix)


def _class_at_fault(error: BaseException, prefix: str) -> list[tuple[str, str | None]]:
    """With `forward` misspelt, no line of the student's runs. Their class is the place."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        with contextlib.suppress(TypeError, OSError):
            kind = type(frame.f_locals.get("self"))
            if (filename := inspect.getfile(kind)).startswith(prefix):
                lines, number = inspect.getsourcelines(kind)
                return [(f"{filename.removeprefix(prefix)}, line {number}", lines[0].strip())]
    return []
