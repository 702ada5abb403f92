"""The memory of a whole family of processes."""

import contextlib
import subprocess
import time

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
