"""The memory of a whole family of processes."""

import contextlib
import os
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

_SAMPLE_SECONDS = 0.03


def peak_megabytes(process: subprocess.Popen[bytes], pause: float = _SAMPLE_SECONDS) -> float:
    """Waits for the process, sampling the proportional set size of it and its descendants."""
    leader, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        size = 0
        with contextlib.suppress(psutil.Error):
            for member in (leader, *leader.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    size += member.memory_full_info().pss
        peak = max(peak, size)
        time.sleep(pause)
    return peak / 2**20


@contextlib.contextmanager
def memory_cap(megabytes: int | None) -> Iterator[list[str]]:
    """The start of a command that the kernel holds to this much memory, with its descendants.

    The control group lies inside this process's own, so every other limit still applies.
    """
    if megabytes is None:
        yield []
        return
    own = re.search(r"(?m)^\d+:memory:/(.*)", Path("/proc/self/cgroup").read_text())
    if not own:
        raise SystemExit("A cap on memory needs version 1 of Linux's control groups.")
    group = Path("/sys/fs/cgroup/memory", own[1], f"gradeprop-{os.getpid()}")
    group.mkdir()
    try:
        # The second counts swap too, and not every kernel has it.
        for name in ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes"):
            if (group / name).exists():
                (group / name).write_text(str(megabytes * 2**20))
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(group / "cgroup.procs")]
    finally:
        while (group / "cgroup.procs").read_text():
            time.sleep(_SAMPLE_SECONDS)
        group.rmdir()
