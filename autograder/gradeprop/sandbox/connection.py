"""The judge's end of a worker."""

import contextlib
import signal
from collections.abc import Callable
from typing import IO, Protocol

import psutil

from gradeprop.model.messages import (
    MAX_PRINTED,
    Explain,
    FramingError,
    Load,
    Reply,
    Request,
    Run,
    receive_reply,
    send,
)
from gradeprop.model.report import StopCause
from gradeprop.model.solution import Solution
from gradeprop.sandbox.watchdog import Allowance, Watchdog

# Set before Python starts, so that neither the machine nor its locale can change an answer.
WORKER_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "PYTORCH_JIT": "0",
    "TORCHDYNAMO_DISABLE": "1",
}

_REPLY_OVERHEAD = 2**16
_FINDING_BYTES = 2**20


class WorkerLostError(Exception):
    """The worker was stopped, or died, during the case with that index or, in an import, during
    the statement with that mark."""

    def __init__(self, cause: StopCause, case: int, detail: str = "") -> None:
        super().__init__(cause)
        self.cause, self.case, self.detail = cause, case, detail


class Worker(Protocol):
    @property
    def seconds_used(self) -> float:
        """What the last request was charged."""

    def ask(self, request: Request, allowance: Allowance) -> Reply: ...

    def close(self) -> None: ...


class Launcher(Protocol):
    has_limits: bool

    def launch(self, solution: Solution, *, on_gpu: bool = False) -> tuple[Worker, str]:
        """A worker that has imported nothing yet, and the folder where it finds the files."""

    def release(self, *, spoiled: bool) -> None:
        """Finish with the last worker. A spoiled one must not be used again."""


class PipeWorker:
    """A worker in another process. Nothing that it sends is trusted."""

    def __init__(
        self,
        pipes: tuple[IO[bytes], IO[bytes]],
        progress: IO[bytes],
        watchdog: Watchdog,
        end: Callable[[], int],
    ) -> None:
        self._requests, self._replies = pipes
        self._progress, self._watchdog, self._end = progress, watchdog, end
        self._exit_status: int | None = None

    @property
    def seconds_used(self) -> float:
        return self._watchdog.charged

    def ask(self, request: Request, allowance: Allowance) -> Reply:
        run = request.run if isinstance(request, Explain) else request
        sizes = run.max_sizes if isinstance(run, Run) else []
        spare = (
            _REPLY_OVERHEAD + 5 * MAX_PRINTED * len(sizes) + _FINDING_BYTES * (run is not request)
        )
        if isinstance(request, Load):
            self._watchdog.reset_memory()
        cause: StopCause = "crash"
        try:
            with self._watchdog.enforcing(allowance):
                send(self._requests, request)
                reply = receive_reply(self._replies, sum(sizes) + spare)
            _require_fitting(reply, sizes)
            if isinstance(request, Run) and request.gpu:  # A GPU's context is not the code's.
                self._watchdog.reset_memory()
            if not self._watchdog.breach:
                return reply
        except FramingError:
            cause = "garbled"
        except (EOFError, OSError, psutil.Error):
            pass
        self._progress.seek(0)
        case = int.from_bytes(self._progress.read(4), "big")
        if isinstance(request, Run):
            case = min(case, max(len(sizes) - 1, 0))
        self.close()
        raise WorkerLostError(self._watchdog.breach or cause, case, _ending(self._exit_status or 0))

    def close(self) -> None:
        if self._exit_status is None:
            self._watchdog.stop()
            self._exit_status = self._end()
            for file in (self._requests, self._replies, self._progress):
                with contextlib.suppress(OSError):
                    file.close()


def _require_fitting(reply: Reply, sizes: list[int]) -> None:
    count = len(reply.answers)
    has_right_count = count < max(len(sizes), 1) if reply.fault else count == len(sizes)
    if not has_right_count or any(len(a.value) > size for a, size in zip(reply.answers, sizes)):
        raise FramingError("the reply does not fit the request")


def _ending(status: int) -> str:
    return (signal.strsignal(-status) or "a signal") if status < 0 else "by exiting"
