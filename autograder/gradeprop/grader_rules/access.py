"""Giving a student's machine the grader's limits on files, connections, cores and memory.

This predicts the grader for honest code. It is no sandbox.
"""

import errno
import functools
import os
import sys
import tempfile
import threading
import traceback
from pathlib import Path
from typing import Any

import psutil

_READING = {"os.listdir", "os.scandir"}
_WRITING = {"os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.truncate", "sqlite3.connect"}
_NETWORK = {"socket.connect", "socket.bind", "socket.getaddrinfo", "socket.gethostbyname"}
_LINKS = {"os.link", "os.symlink"}
_EVENTS = {"open", *_READING, *_WRITING, *_NETWORK, *_LINKS}
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT
# What these do works on the grader too, in one way or another.
_EXEMPT = ("importlib", "_frozen_importlib", "multiprocessing", "asyncio", "linecache")
_KEPT_VARIABLES = ("PATH", "PYTHON", "SYSTEM", "CUDA", "TORCH", "PYTORCH", "OMP", "MKL", "OPENBLAS")


class AccessRules:
    """An audit hook lasts as long as its process, so one serves each submission in turn."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        places = (sys.prefix, sys.base_prefix, *sys.path, "/proc/cpuinfo", "/dev/urandom")
        self._readable = [Path(place).resolve() for place in places if place]
        sys.addaudithook(self._audit)
        for name, value in list(os.environ.items()):
            if not name.upper().startswith(_KEPT_VARIABLES):
                # Gone from Python's view, and still there for the system's own libraries.
                del os.environ[name]
                os.putenv(name, value)
        if torch := sys.modules.get("torch"):
            vars(torch)["save"] = self._checking_saves(torch.save)

    def confine_to(self, folder: Path) -> None:
        """As on the grader, the folder above is the home and the temporary folder."""
        self._folder, tempfile.tempdir = folder, str(folder.parent)
        os.environ.update(dict.fromkeys(["HOME", "USERPROFILE", "TMPDIR"], str(folder.parent)))
        os.environ["USER"] = "student"

    def _checking_saves(self, save: Any) -> Any:
        """torch writes its files from C++, which raises no audit event."""

        @functools.wraps(save)
        def checked(obj: object, f: object, *args: Any, **kwargs: Any) -> Any:
            self._audit("open", (f, "w", os.O_WRONLY))
            return save(obj, f, *args, **kwargs)

        return checked

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or not self._is_the_submissions():
            return
        if event in _NETWORK or event in _LINKS:
            lacking = "no network" if event in _NETWORK else "no links between files"
            raise PermissionError(errno.EPERM, f"The grader allows {lacking}")
        writes = event in _WRITING or (event == "open" and arguments[2] & _WRITE_FLAGS)
        for name in arguments[: 2 if event == "os.rename" else 1]:
            if isinstance(name, str | bytes | os.PathLike) and name != os.devnull:
                self._require_reachable(event, os.fsdecode(name), writes=bool(writes))

    def _require_reachable(self, event: str, name: str, *, writes: bool) -> None:
        assert self._folder
        # Windows and macOS would ignore the letter case, and `resolve` would correct it.
        typed = Path(os.path.abspath(name))  # noqa: PTH100
        if typed.is_relative_to(self._folder) and typed.exists():
            for part in (typed, *typed.parents[: len(typed.parts) - len(self._folder.parts) - 1]):
                if part != self._folder and part.name not in os.listdir(part.parent):  # noqa: PTH208
                    raise FileNotFoundError(
                        errno.ENOENT, "On the grader, letter case matters", name
                    )
        places = [self._folder.parent, *([] if writes else self._readable)]
        is_harmless = event == "os.mkdir" and typed.exists()
        if not (is_harmless or any(map(typed.resolve().is_relative_to, places))):
            problem = (
                "The grader has only your submitted files, and lets you write only beside them or "
                "in tempfile.gettempdir()"
            )
            raise PermissionError(errno.EACCES, problem, name)

    def _is_the_submissions(self) -> bool:
        prefix = f"{self._folder}{os.sep}"
        for frame, _ in traceback.walk_stack(sys._getframe(2)):
            if frame.f_code.co_filename.startswith(prefix):
                return True
            is_own_check = frame.f_code is self._require_reachable.__code__
            if is_own_check or str(frame.f_globals.get("__name__")).startswith(_EXEMPT):
                break
        return False


MAX_FILE_BYTES = 32 * 2**20
MAX_OPEN_FILES = 256

_CORES = 2
_STACK_BYTES = 2 * 2**20
_MAX_STACK_BYTES = 64 * 2**20


def fix_cores_and_stacks() -> None:
    """No score may depend on the core count, and the memory limit counts a whole stack."""
    for name in ("cpu_count", "process_cpu_count"):
        if name in vars(os):
            vars(os)[name] = lambda: _CORES
    if "sched_getaffinity" in vars(os):
        vars(os)["sched_getaffinity"] = lambda pid, /: set(range(_CORES))
    set_size = threading.stack_size
    set_size(_STACK_BYTES)
    threading.stack_size = lambda size=0, /: set_size(min(size or _STACK_BYTES, _MAX_STACK_BYTES))


def limit_like_the_grader(memory_mb: int) -> None:
    """The sandbox's limits, but revocable. Elsewhere than on Linux the watchdog has to do."""
    if sys.platform == "linux":
        process = psutil.Process()
        limits = {
            psutil.RLIMIT_DATA: process.memory_info().data + memory_mb * 2**20,
            psutil.RLIMIT_FSIZE: MAX_FILE_BYTES,
            psutil.RLIMIT_NOFILE: MAX_OPEN_FILES,
        }
        for kind, value in limits.items():
            _, ceiling = process.rlimit(kind)
            process.rlimit(kind, (value if ceiling < 0 else min(value, ceiling), ceiling))
