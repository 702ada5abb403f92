"""Holding a worker's processes to their limits, from outside."""

import contextlib
import functools
import mmap
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from gradeprop.model.report import StopCause

MAX_PROCESSES = 32
_TICK_SECONDS = 0.05
# Above the worker's own limit, so that one greedy function meets a MemoryError with a trace first.
# Only Linux has that limit.
_MEMORY_SLACK = 1.15 if sys.platform == "linux" else 1


class Allowance(NamedTuple):
    seconds: float
    memory_mb: float
    deadline: float
    is_timed: bool = True


class Watchdog:
    """Charges CPU time and time asleep, but not waiting for a core, so load costs nothing."""

    def __init__(
        self,
        pid: int,
        members: Callable[[], list[int]],
        kill: Callable[[], None],
        is_disk_full: Callable[[], bool] = lambda: False,
    ) -> None:
        self.breach: StopCause | None = None
        self.charged = 0.0
        self._leader = psutil.Process(pid)
        self._members, self._kill, self._is_disk_full = members, kill, is_disk_full
        self._allowance: Allowance | None = None
        self._cpu_seen: dict[int, float] = {}
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self.reset_memory()
        threading.Thread(target=self._watch, daemon=True).start()

    def reset_memory(self) -> None:
        """From here on, only growth counts."""
        self._resident_at_start = resident_bytes(self._leader.pid)

    @contextlib.contextmanager
    def enforcing(self, allowance: Allowance) -> Iterator[None]:
        """`charged` is right to within a tick or, for a timed request, exactly."""
        with self._lock:
            if allowance.is_timed:
                times = self._leader.cpu_times()
                self._cpu_seen[self._leader.pid] = times.user + times.system
            self.charged, self._allowance = 0.0, allowance
        try:
            yield
        finally:
            with self._lock, contextlib.suppress(psutil.Error):
                self._allowance = None
                if allowance.is_timed:
                    used = sum(self._leader.cpu_times()[:4]) - sum(times[:4])
                    self.charged = max(self.charged, used)

    def stop(self) -> None:
        with self._lock:
            self._allowance = None
            self._stopped.set()

    def _watch(self) -> None:
        while not self._stopped.wait(_TICK_SECONDS):
            with self._lock:
                if self._allowance:
                    self.breach = self.breach or self._inspect(self._allowance)
                    # A dead worker's children may still hold its pipe open.
                    if self.breach or self._has_died():
                        self._kill()

    def _inspect(self, allowance: Allowance) -> StopCause | None:
        members = self._members()
        cpu, is_busy = 0.0, False
        for pid in members[:MAX_PROCESSES]:
            with contextlib.suppress(psutil.Error, OSError):
                used = sum(psutil.Process(pid).cpu_times()[:2])
                cpu += max(0.0, used - self._cpu_seen.get(pid, 0.0))
                self._cpu_seen[pid] = used
                is_busy = is_busy or wants_a_core(pid)
        self.charged += cpu if is_busy else max(cpu, _TICK_SECONDS)
        breaches: dict[StopCause, bool] = {
            "processes": len(members) > MAX_PROCESSES,
            "memory": self._growth(members) > allowance.memory_mb * 2**20 * _MEMORY_SLACK,
            "disk": self._is_disk_full(),
            "time": self.charged > allowance.seconds,
            "deadline": awake_seconds() > allowance.deadline,
        }
        return next((breach for breach, happened in breaches.items() if happened), None)

    def _growth(self, members: list[int]) -> int:
        leader, start, growth = self._leader.pid, self._resident_at_start, 0
        for pid in members[:MAX_PROCESSES]:
            with contextlib.suppress(psutil.Error, OSError):
                own = unshared_bytes(pid, resident_bytes(leader)) if pid != leader else sys.maxsize
                growth += max(0, min(own, resident_bytes(pid) - start))
        return growth

    def _has_died(self) -> bool:
        try:
            return self._leader.status() == psutil.STATUS_ZOMBIE
        except psutil.Error:
            return True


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


_READING_SECONDS = 0.25
# No load delays a thread for this long.
_LONGEST_GAP = 1.0


class _Clock:
    def __init__(self) -> None:
        self._seconds, self._last_read = 0.0, time.monotonic()
        self._lock = threading.Lock()
        threading.Thread(target=self._keep_reading, daemon=True).start()

    def read(self) -> float:
        with self._lock:
            before, self._last_read = self._last_read, time.monotonic()
            gap = self._last_read - before
            self._seconds += gap if gap < _LONGEST_GAP else _READING_SECONDS
            return self._seconds

    def _keep_reading(self) -> None:
        while True:
            time.sleep(_READING_SECONDS)
            self.read()


_clock = functools.cache(_Clock)


def awake_seconds() -> float:
    return _clock().read()
