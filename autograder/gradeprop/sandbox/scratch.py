"""The only place where a worker may write, and what it has written."""

import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from gradeprop.sandbox.plan import Plan

MAX_BYTES = 128 * 2**20
MAX_ENTRIES = 5000

# Without Landlock, any user can write in these.
_SHARED_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm", "/run/lock", "/dev/mqueue")


class Scratch:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.path = Path(tempfile.mkdtemp(prefix="gradeprop-", dir="/tmp")).resolve()

    def hand_over(self) -> None:
        if self._plan.user:
            for path in [*self.path.rglob("*"), self.path]:
                os.chown(path, self._plan.user, self._plan.user)

    def is_overfull(self, uploaded: int) -> bool:
        return is_overfull(self._roots(), uploaded)

    def remove(self) -> None:
        for path in self._roots():
            try:
                shutil.rmtree(path)
            except (OSError, RecursionError):
                for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
                    subprocess.run([*command, "--", path], check=False, capture_output=True)

    def _roots(self) -> Iterator[Path]:
        yield self.path
        if self._plan.user and not self._plan.landlock:
            for path in (path for folder in _SHARED_FOLDERS for path in Path(folder).glob("*")):
                try:
                    if path != self.path and path.lstat().st_uid == self._plan.user:
                        yield path
                except FileNotFoundError:
                    continue


def is_overfull(roots: Iterable[Path], uploaded: int) -> bool:
    """`uploaded` bytes were there from the start."""
    size, pending = 0, list(roots)
    for count, path in enumerate(pending):
        try:
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                pending.extend(path.iterdir())
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:  # A folder made too deep or unlistable could hide any amount.
            return True
        size += status.st_size
        if size > MAX_BYTES + uploaded or count > MAX_ENTRIES:
            return True
    return False
