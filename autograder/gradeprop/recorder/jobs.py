"""The processes that run a course's own code, so that no earlier import affects a recording.

Each imports the libraries as soon as it starts, then does one job and ends.
"""

import contextlib
import functools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import msgspec

from gradeprop.api import Equivalent, Mistake, Variant
from gradeprop.errors import AuthoringError, AuthoringErrors, GradepropError
from gradeprop.model.config import Config
from gradeprop.model.messages import Setup, receive, send
from gradeprop.model.recording import Recording
from gradeprop.recorder.course import Sources
from gradeprop.sandbox.connection import WORKER_ENVIRONMENT


class Record(msgspec.Struct):
    sources: Sources
    config: Config
    exercises: list[str]
    # Besides the course's.
    seeds: list[str]
    scratch: str


class Progress(msgspec.Struct, tag=True):
    starting: str
    total: int


class Recorded(msgspec.Struct, tag=True):
    # The handout's, the grader's, and the grader's under each other seed.
    editions: list[Recording]
    # Their places are relative to the course, which may be moved.
    mistakes: list[Mistake]
    equivalents: list[Equivalent]
    variants: list[Variant]


class Described(msgspec.Struct, tag=True):
    """What the grader's libraries offer, encoded, and what they load only when the checks run."""

    libraries: bytes
    late_imports: tuple[str, ...]


class Failed(msgspec.Struct, tag=True):
    messages: list[str]


_REPLIES = msgspec.msgpack.Decoder(Progress | Recorded | Described | Failed)


class JobProcess:
    def __init__(self, module: str, setup: Setup) -> None:
        self.setup, self._log = setup, tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-B", "-Wignore", "-m", f"{__package__}.{module}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # Not the workers' hash seed, so that `verify` catches a reference that depends on it.
            env=os.environ | WORKER_ENVIRONMENT | {"PYTHONHASHSEED": "1"},
        )
        assert self._process.stdin
        send(self._process.stdin, setup)

    def do(self, job: object, on_progress: Callable[[Progress], None] = lambda _: None) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            send(self._process.stdin, job)
            while isinstance(reply := _REPLIES.decode(receive(self._process.stdout)), Progress):
                on_progress(reply)
        except (EOFError, OSError):
            raise self._ending() from None
        finally:
            self.close()
        if isinstance(reply, Failed):
            raise AuthoringErrors(*reply.messages)
        return reply

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(OSError), self._log, self._process:
            pass  # Leaving closes the pipes, and waits.

    def _ending(self) -> GradepropError:
        self._process.wait()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace")
        place = re.search(r'File ".*\.gradeprop\W.*\W\d+\W(\w+)\W(.*)", line (\d+)', log)
        if "Timeout (" in log and place:
            problem = "this never finishes; if it is a mistake, mark it times_out=True"
            return AuthoringError("{}, {}:{}".format(*place.groups()), problem)
        return GradepropError(f"recording stopped:\n{log[-3000:]}")


def serve_job(
    work: Callable[[Setup, Callable[[Any], Any], Callable[[object], None]], object],
) -> None:
    """A job process's `main`. `work` gets the setup, and ways to await its job and to report."""
    jobs, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)

    def wait_for(kind: Any) -> Any:
        return msgspec.msgpack.decode(receive(jobs), type=kind)

    say = functools.partial(send, replies)
    say(work(wait_for(Setup), wait_for, say))
    os._exit(0)
