"""Holding a worker's processes to their limits, from outside."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import psutil

from gradeprop.grading.awake_clock import awake_seconds
from gradeprop.grading.usage import resident_bytes, unshared_bytes, wants_a_core

Breach = Literal["time", "deadline", "memory", "processes", "disk"]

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

    def _inspect(self, allowance: Allowance) -> Breach | None:
        members = self._members()
        cpu, is_busy = 0.0, False
        for pid in members[:MAX_PROCESSES]:
            with contextlib.suppress(psutil.Error, OSError):
                used = sum(psutil.Process(pid).cpu_times()[:2])
                cpu += max(0.0, used - self._cpu_seen.get(pid, 0.0))
                self._cpu_seen[pid] = used
                is_busy = is_busy or wants_a_core(pid)
        self.charged += cpu if is_busy else max(cpu, _TICK_SECONDS)
        breaches: dict[Breach, bool] = {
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
