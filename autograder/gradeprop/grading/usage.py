"""What a process is using, as far as this system tells."""

import mmap
import re
import sys
from pathlib import Path

import psutil


def resident_bytes(pid: int) -> int:
    if sys.platform == "linux":
        # Pages of the libraries' own files are shared and can be dropped, so they do not count.
        status = Path(f"/proc/{pid}/status").read_bytes()
        if sizes := re.findall(rb"Rss(?:Anon|Shmem):\s*(\d+)", status):
            return 1024 * sum(map(int, sizes))
    return psutil.Process(pid).memory_info().rss


def unshared_bytes(pid: int, parents_bytes: int) -> int:
    """At most how much of a fork's memory is its own: each such page cost it a page fault."""
    resident = resident_bytes(pid)
    if sys.platform != "linux":
        return resident
    faults = int(_stat_fields(Path(f"/proc/{pid}/stat"))[7])
    return min(resident, max(resident - parents_bytes, faults * mmap.PAGESIZE))


def wants_a_core(pid: int) -> bool:
    """Other systems call a sleeping process running, so there the clock has to do."""
    threads = Path(f"/proc/{pid}/task").glob("*/stat") if sys.platform == "linux" else ()
    return any(_stat_fields(thread)[0] in (b"R", b"D") for thread in threads)


def _stat_fields(path: Path) -> list[bytes]:
    """Those after the name, which may hold spaces."""
    return path.read_bytes().rpartition(b")")[2].split()
