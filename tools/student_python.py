"""A student's Python, which is another than the one that runs these tools."""

import contextlib
import functools
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

# They would lend a student this checkout's engine, or hide how the system encodes a pipe.
HIDDEN_PREFIXES = ("PYTHON", "PYTEST", "FORCE_COLOR")
LIMIT_SECONDS = 900
VERSIONS = """
import platform
from importlib.metadata import distributions
torch = next((found.version for found in distributions(name="torch")), "absent")
print(f"Python {platform.python_version()}, torch {torch}, {platform.system()}", platform.release())
"""
ABSENT = """
import sys
from importlib.metadata import distributions
print(*(name for name in sys.argv[1:] if not list(distributions(name=name))))
"""


class StepError(Exception):
    """What was expected, and on the lines after it what was printed."""


class Finished(NamedTuple):
    code: int
    output: str


@dataclass(frozen=True)
class StudentPython:
    executable: Path
    # What starts its programs, such as Wine, and that runner's version.
    runner: tuple[str, ...] = ()
    runner_version: str = ""
    variables: dict[str, str] = field(default_factory=dict)

    def run(self, *arguments: str | Path) -> str:
        with self._start([self.executable, *arguments], Path.cwd()) as process:
            code, output = finish(process)
        if code:
            raise StepError(f"{self.executable} exited with {code}\n{output}")
        return output.strip()

    def install(self, *arguments: str | Path) -> None:
        # Compiling all of torch takes minutes, and little of it is ever imported.
        self.run("-m", "pip", "install", "--quiet", "--no-compile", *arguments)

    def absent(self, distributions: list[str]) -> list[str]:
        return self.run("-c", ABSENT, *distributions).split()

    def versions(self) -> str:
        under = f" under {self.runner_version}" if self.runner else ""
        return self.run("-c", VERSIONS) + under

    def start_script(
        self, name: str, *arguments: str, cwd: Path
    ) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
        """By the launcher that pip wrote, as when a student types its name."""
        return self._start([f"{self._scripts}/{name}{self._suffix}", *arguments], cwd)

    @functools.cached_property
    def _scripts(self) -> str:
        return self.run("-X", "utf8", "-c", "import sysconfig as s; print(s.get_path('scripts'))")

    @property
    def _suffix(self) -> str:
        return ".exe" if self.executable.suffix == ".exe" else ""

    @contextlib.contextmanager
    def _start(self, command: list[str | Path], cwd: Path) -> Iterator[subprocess.Popen[bytes]]:
        kept = {k: v for k, v in os.environ.items() if not k.startswith(HIDDEN_PREFIXES)}
        with (
            tempfile.TemporaryDirectory() as scratch,  # A killed program cannot clear up.
            subprocess.Popen(
                [*self.runner, *command],
                cwd=cwd,
                env=kept | {"TMPDIR": scratch} | self.variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            ) as process,
        ):
            limit = threading.Timer(LIMIT_SECONDS, kill, [process])
            limit.start()
            try:
                yield process
            finally:
                limit.cancel()
                kill(process)


def kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def finish(process: subprocess.Popen[bytes]) -> Finished:
    assert process.stdout
    output = "".join(lines_of(process.stdout))
    return Finished(process.wait(), output)


def lines_of(pipe: IO[bytes]) -> Iterator[str]:
    for line in pipe:
        try:
            text = line.decode()
        except UnicodeDecodeError:  # Windows writes to a pipe in its code page.
            text = line.decode("cp1252", errors="replace")
        yield text.rstrip("\r\n") + "\n"
