"""The yardstick for speed checks: a fixed piece of ordinary Python, timed on this machine, now."""

import statistics
import time

_REPEATS = 3


def calibration_seconds() -> float:
    return statistics.median(_time_workload() for _ in range(_REPEATS))


def _time_workload() -> float:
    started = time.thread_time()
    counts: dict[tuple[int, int], int] = {}
    state = 1
    for _ in range(100_000):
        previous, state = state, (state * 75 + 74) % 65537
        pair = previous % 61, state % 67
        counts[pair] = counts.get(pair, 0) + 1
    # Some systems count CPU time in steps as long as the whole workload.
    return max(time.thread_time() - started, 0.005)
