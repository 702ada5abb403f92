"""Holding a worker's processes to their limits, from outside."""

import contextlib
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

Breach = Literal["time", "deadline", "memory", "processes", "disk"]

MAX_PROCESSES = 32
_TICK_SECONDS = 0.05
# Above the worker's own limit, so that one greedy function meets a MemoryError with a trace first.
_MEMORY_SLACK = 1.15
_BUSY = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)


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
        self.breach: Breach | None = None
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
        # On Windows the leader is a small launcher, and the worker is its child.
        pids = [self._leader.pid] if sys.platform == "linux" else self._members()
        self._resident_at_start = max(_resident_bytes(psutil.Process(pid)) for pid in pids)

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

    def _inspect(self, allowance: Allowance) -> Breach | None:
        members = self._members()
        cpu, growth, is_busy = 0.0, 0, False
        for pid in members[:MAX_PROCESSES]:
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                is_busy |= process.status() in _BUSY
                used = sum(process.cpu_times()[:2])
                cpu += max(0.0, used - self._cpu_seen.get(pid, 0.0))
                self._cpu_seen[pid] = used
                growth += max(0, _resident_bytes(process) - self._resident_at_start)
        # Other systems call a sleeping process running, so there the clock has to do.
        is_busy &= sys.platform == "linux"
        self.charged += cpu if is_busy else max(cpu, _TICK_SECONDS)
        breaches: dict[Breach, bool] = {
            "processes": len(members) > MAX_PROCESSES,
            "memory": growth > allowance.memory_mb * 2**20 * _MEMORY_SLACK,
            "disk": self._is_disk_full(),
            "time": self.charged > allowance.seconds,
            "deadline": time.monotonic() > allowance.deadline,
        }
        return next((breach for breach, happened in breaches.items() if happened), None)

    def _has_died(self) -> bool:
        try:
            return self._leader.status() == psutil.STATUS_ZOMBIE
        except psutil.Error:
            return True


def _resident_bytes(process: psutil.Process) -> int:
    if sys.platform == "linux":
        # Pages of the libraries' own files are shared and can be dropped, so they do not count.
        status = Path(f"/proc/{process.pid}/status").read_bytes()
        if sizes := re.findall(rb"Rss(?:Anon|Shmem):\s*(\d+)", status):
            return 1024 * sum(map(int, sizes))
    return process.memory_info().rss
