"""Keeping honest code working under confinement."""

import ctypes
import mmap
import multiprocessing.context
import multiprocessing.heap
import multiprocessing.synchronize
import os
import stat
import sys
import threading
import types
from pathlib import Path
from typing import Any

_CORES = 2
_STACK_BYTES = 2 * 2**20
_MAX_STACK_BYTES = 64 * 2**20
_SEMAPHORE_BYTES = 64


def reach_libraries_by_descriptor() -> None:
    """Python may be installed under a folder that only root can enter, such as root's home.

    A path through /proc/self/fd starts inside that folder, so imports still work after the change
    of user, and the folder's permissions stay as they are.
    """
    closed = [
        entry for entry in sys.path if Path(entry).is_dir() and not _is_reachable(Path(entry))
    ]
    detours = {entry: f"/proc/self/fd/{os.open(entry, os.O_PATH)}" for entry in closed}

    def detoured(path: str) -> str:
        roots = (root for root in detours if f"{path}/".startswith(f"{root}/"))
        root = max(roots, key=len, default=None)
        return detours[root] + path.removeprefix(root) if root else path

    sys.path[:] = map(detoured, sys.path)
    for module in list(sys.modules.values()):
        search_path = getattr(module, "__dict__", {}).get("__path__")
        if isinstance(search_path, list):
            search_path[:] = map(detoured, search_path)


def keep_multiprocessing_private() -> None:
    """multiprocessing wants /dev/shm, which all submissions would share. Give it its own memory.

    Every start method becomes a fork, and the core count is fixed so that no score depends on it.
    """
    os.cpu_count = lambda: _CORES
    os.process_cpu_count = os.cpu_count  # type: ignore[attr-defined]
    os.sched_getaffinity = lambda pid, /: set(range(_CORES))
    contexts = multiprocessing.context._concrete_contexts  # type: ignore[attr-defined]
    contexts.update(spawn=contexts["fork"], forkserver=contexts["fork"])
    multiprocessing.heap.Arena._dir_candidates = []  # type: ignore[attr-defined]
    module: Any = multiprocessing.synchronize
    native, libc, pages = module._multiprocessing.SemLock, ctypes.CDLL(None), []

    def unnamed_semaphore(kind: int, value: int, maximum: int, *_: object) -> object:
        pages.append(mmap.mmap(-1, _SEMAPHORE_BYTES))
        address = ctypes.addressof(ctypes.c_char.from_buffer(pages[-1]))
        libc.sem_init(ctypes.c_void_p(address), 1, value)
        return native._rebuild(address, kind, maximum, None)

    module._multiprocessing = types.SimpleNamespace(SemLock=unnamed_semaphore)


def keep_thread_stacks_small() -> None:
    """The memory limit counts a whole stack, touched or not. Python's own calls need none."""
    set_size = threading.stack_size
    set_size(_STACK_BYTES)
    threading.stack_size = lambda size=0, /: set_size(min(size or _STACK_BYTES, _MAX_STACK_BYTES))


def _is_reachable(folder: Path) -> bool:
    return all(parent.stat().st_mode & stat.S_IXOTH for parent in folder.resolve().parents)
