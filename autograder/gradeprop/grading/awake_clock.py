"""A clock that stands still while this process is suspended, or its machine sleeps."""

import functools
import threading
import time

_TICK_SECONDS = 0.25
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
            self._seconds += gap if gap < _LONGEST_GAP else _TICK_SECONDS
            return self._seconds

    def _keep_reading(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            self.read()


_clock = functools.cache(_Clock)


def awake_seconds() -> float:
    return _clock().read()
