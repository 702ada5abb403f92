"""The cores, stacks and limits that a worker has on every machine."""

import os
import sys
import threading

import psutil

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
