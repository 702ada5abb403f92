"""Launching workers for the user's own code: no fork and no sandbox, so it runs on any system."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from gradeprop.errors import GradepropError
from gradeprop.model.messages import Reply, Request, Setup, receive, send
from gradeprop.model.solution import Solution, write_files
from gradeprop.sandbox.connection import WORKER_ENVIRONMENT, PipeWorker, Worker
from gradeprop.sandbox.scratch import is_overfull
from gradeprop.sandbox.watchdog import Allowance, Watchdog

# Windows takes an empty variable for none.
_NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}


class TrustedLauncher:
    """Keeps a worker warm, and has it import each submission in turn, under the grader's limits.

    Like the grader, that worker sees no GPU. The unscored checks on a real one get another.
    """

    has_limits = True

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._workers: dict[bool, PipeWorker] = {}
        self._processes: dict[bool, subprocess.Popen[bytes]] = {}
        self._on_gpu = False
        self._homes: list[Path] = []
        self._scratch = tempfile.TemporaryDirectory(prefix="gradeprop-", ignore_cleanup_errors=True)
        self._is_disk_full: Callable[[], bool] = lambda: False

    def launch(self, solution: Solution, *, on_gpu: bool = False) -> tuple[Worker, str]:
        # The last one may still be the worker's directory.
        while len(self._homes) > 1:
            shutil.rmtree(self._homes.pop(0), ignore_errors=True)
        self._homes.append(home := Path(tempfile.mkdtemp(dir=self._scratch.name)).resolve())
        write_files(solution.files, home / "submission")
        self._on_gpu, self._is_disk_full = on_gpu, lambda: is_overfull([home], solution.size)
        if (idle := self._processes.get(on_gpu)) and idle.poll() is not None:
            self.release(spoiled=True)  # To interrupt a notebook's cell also ends its workers.
        self.warm_up()
        return self._workers[on_gpu], str(home / "submission")

    def warm_up(self) -> None:
        if self._on_gpu not in self._workers:
            self._workers[self._on_gpu] = self._start()

    def release(self, *, spoiled: bool) -> None:
        if spoiled and (worker := self._workers.pop(self._on_gpu, None)):
            worker.close()

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()
        self._scratch.cleanup()

    def _start(self) -> PipeWorker:
        # New files each time: Windows cannot truncate one that a dying worker still has open.
        own = Path(tempfile.mkdtemp(dir=self._scratch.name))
        progress_path, log_path = own / "progress", own / "log"
        progress_path.write_bytes(bytes(4))
        mode = "gpu" if self._on_gpu else "graded"
        with log_path.open("wb") as log:
            process = self._processes[self._on_gpu] = subprocess.Popen(
                [sys.executable, "-P", "-m", "gradeprop.worker.serving", progress_path, mode],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, **WORKER_ENVIRONMENT, **({} if self._on_gpu else _NO_GPU)},
            )
        assert process.stdin and process.stdout
        try:
            send(process.stdin, self.setup)
            # In a Windows venv the process that was started is a launcher, and this is its child.
            pid = int.from_bytes(receive(process.stdout)[-8:], "big")
            receive(process.stdout)
        except (EOFError, OSError):
            process.wait()
            cause = (
                log_path.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
            )
            raise GradepropError(f"The checks could not be loaded: {cause}") from None
        leader = psutil.Process(pid)

        def family() -> list[psutil.Process]:
            with contextlib.suppress(psutil.Error):
                return [leader, *leader.children(recursive=True)]
            return []

        def kill() -> None:
            for member in family():
                with contextlib.suppress(psutil.Error):
                    member.kill()

        def end() -> int:
            kill()
            return process.wait()

        def members() -> list[int]:
            return [member.pid for member in family()]

        watchdog = Watchdog(pid, members, kill, lambda: self._is_disk_full())
        progress = progress_path.open("rb", buffering=0)
        return PipeWorker((process.stdin, process.stdout), progress, watchdog, end)


class InProcessLauncher:
    """Runs the files where they are, in this process and without limits, so debuggers work."""

    has_limits = False

    def __init__(self, setup: Setup, folder: Path) -> None:
        from gradeprop.worker.observing import Libraries
        from gradeprop.worker.serving import Runner

        self.runner = Runner(Libraries(setup))
        self.seconds_used = 0.0
        self._folder = str(folder)

    def launch(self, solution: Solution, *, on_gpu: bool = False) -> tuple[Worker, str]:
        return self, self._folder

    def ask(self, request: Request, allowance: Allowance) -> Reply:
        started = time.process_time()
        with contextlib.chdir(self._folder):
            reply = self.runner.handle(request)
        self.seconds_used = time.process_time() - started
        return reply

    def release(self, *, spoiled: bool) -> None:
        """There is no process to end."""

    def close(self) -> None:
        """There is no process to end."""
