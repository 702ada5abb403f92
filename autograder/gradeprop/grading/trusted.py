"""Launching workers for the user's own code: no fork and no sandbox, so it runs on any system."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from gradeprop.errors import GradepropError
from gradeprop.grading.connection import WORKER_ENVIRONMENT, PipeWorker, Worker
from gradeprop.grading.intake import Submission
from gradeprop.grading.watchdog import Allowance, Watchdog
from gradeprop.records.messages import Load, Reply, Run, Setup, receive_reply, send


class TrustedLauncher:
    """Keeps one worker warm, and has it import each submission in turn, under the time limits."""

    has_limits = True

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._worker: PipeWorker | None = None
        self._scratch = tempfile.TemporaryDirectory(prefix="gradeprop-", ignore_cleanup_errors=True)

    def launch(self, submission: Submission) -> tuple[Worker, str]:
        folder = Path(tempfile.mkdtemp(dir=self._scratch.name)).resolve()
        submission.write_to(folder)
        self._worker = self._worker or self._start()
        return self._worker, str(folder)

    def release(self, *, spoiled: bool) -> None:
        if spoiled and self._worker:
            self._worker.close()
            self._worker = None

    def close(self) -> None:
        self.release(spoiled=True)
        self._scratch.cleanup()

    def _start(self) -> PipeWorker:
        progress_path, log_path = (
            Path(self._scratch.name, "progress"),
            Path(self._scratch.name, "log"),
        )
        progress_path.write_bytes(bytes(4))
        with log_path.open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "gradeprop.worker.serving", progress_path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | WORKER_ENVIRONMENT,
            )
        assert process.stdin and process.stdout
        try:
            send(process.stdin, self._setup)
            receive_reply(process.stdout, 2**16)
        except (EOFError, OSError):
            process.wait()
            cause = (
                log_path.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
            )
            raise GradepropError(f"The checks could not be loaded: {cause}") from None
        leader = psutil.Process(process.pid)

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

        watchdog = Watchdog(process.pid, lambda: [member.pid for member in family()], kill)
        progress = progress_path.open("rb", buffering=0)
        return PipeWorker((process.stdin, process.stdout), progress, watchdog, end)


class InProcessLauncher:
    """Runs the files where they are, in this process and without limits, so debuggers work."""

    has_limits = False

    def __init__(self, setup: Setup, folder: Path) -> None:
        from gradeprop.worker.observing import Observer
        from gradeprop.worker.runner import Runner

        self.observer = Observer(setup)
        self.runner = Runner(self.observer)
        self.seconds_used = 0.0
        self._folder = str(folder)

    def launch(self, submission: Submission) -> tuple[Worker, str]:
        return self, self._folder

    def ask(self, request: Load | Run, allowance: Allowance) -> Reply:
        started = time.process_time()
        reply = self.runner.handle(request)
        self.seconds_used = time.process_time() - started
        return reply

    def release(self, *, spoiled: bool) -> None:
        """There is no process to end."""

    def close(self) -> None:
        """There is no process to end."""
