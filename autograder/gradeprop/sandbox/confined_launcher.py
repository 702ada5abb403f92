"""Launching confined workers, for other people's code."""

import contextlib
import functools
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil

from gradeprop.errors import CannotConfineError, GradepropError
from gradeprop.model.messages import Setup, receive_reply, send
from gradeprop.model.recording import Recording
from gradeprop.model.solution import Solution, write_files
from gradeprop.sandbox.connection import WORKER_ENVIRONMENT, PipeWorker, Worker
from gradeprop.sandbox.plan import Plan, planned
from gradeprop.sandbox.scratch import Scratch
from gradeprop.sandbox.watchdog import Watchdog

_INHERITED = ("LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_START_SECONDS = 180


@contextlib.contextmanager
def confined_launcher(
    recording: Recording, private: Iterable[Path]
) -> Iterator["ConfinedLauncher"]:
    with (
        planned(recording.config.limits.memory_mb, private) as plan,
        contextlib.closing(ConfinedLauncher(recording.setup, plan)) as launcher,
    ):
        yield launcher


class ConfinedLauncher:
    """Owns a fork server. Every launch is a new process in a new folder."""

    has_limits = True

    def __init__(self, setup: Setup, plan: Plan) -> None:
        self._plan = plan
        Scratch(plan).remove()  # With it goes whatever a killed run left under this user id.
        self._current = contextlib.ExitStack()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control.settimeout(_START_SECONDS)
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-m", "gradeprop.sandbox.fork_server", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                cwd="/",
                env=WORKER_ENVIRONMENT
                | inherited
                | {"CUDA_VISIBLE_DEVICES": "", "USER": "student"},
                start_new_session=True,
            )
        assert self._server.stdin
        with self._server.stdin:
            send(self._server.stdin, (setup, plan))

    def launch(self, solution: Solution, *, on_gpu: bool = False) -> tuple[Worker, str]:
        scratch = Scratch(self._plan)
        self._current.callback(scratch.remove)
        folder = scratch.path / "submission"
        write_files(solution.files, folder)
        scratch.hand_over()

        request_read, request_write = os.pipe()
        reply_read, reply_write = os.pipe()
        pipes = os.fdopen(request_write, "wb"), os.fdopen(reply_read, "rb")
        progress = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        progress.write(bytes(4))
        try:
            pid = self._call(bytes(scratch.path), [request_read, reply_write, progress.fileno()])
        finally:
            os.close(request_read)
            os.close(reply_write)
        is_disk_full = functools.partial(scratch.is_overfull, solution.size)
        watchdog = Watchdog(pid, lambda: _group(pid), lambda: _kill(pid), is_disk_full)
        worker = PipeWorker(pipes, progress, watchdog, lambda: self._call(b"end"))
        self._current.callback(worker.close)
        # No code of the submission has run yet, so this one message can be believed.
        if refusal := receive_reply(pipes[1], 2**16).fault:
            raise CannotConfineError(f"The worker could not be confined. {refusal.message}")
        return worker, str(folder)

    def release(self, *, spoiled: bool) -> None:
        self._current.close()

    def close(self) -> None:
        try:
            self._current.close()
        finally:
            self._control.close()
            self._server.kill()
            self._server.wait()
            self._log.close()

    def _call(self, message: bytes, descriptors: Iterable[int] = ()) -> int:
        try:
            socket.send_fds(self._control, [message], list(descriptors))
            return int(self._control.recv(32))
        except (OSError, ValueError):
            self._log.seek(0)
            log = self._log.read().decode(errors="replace")
            raise GradepropError(f"The fork server stopped.\n{log}") from None


def _group(leader: int) -> list[int]:
    members = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if os.getpgid(pid) == leader:
                members.append(pid)
    return members


def _kill(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
