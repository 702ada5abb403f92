"""Deciding how this machine can confine a worker, or refusing to run one."""

import contextlib
import ctypes.util
import os
import random
import socket
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from gradeprop.errors import CannotConfineError

# Version 6 (Linux 6.12) is the first that keeps a process from signalling its own user's others.
_LANDLOCK_FOR_USERS = 6
# Version 1 forbids moving a file between folders, which honest code does.
_LANDLOCK_USABLE = 2
# The range that systemd sets aside for users who have no account.
_SPARE_USERS = range(61184, 65520)

_USE_DOCKER = (
    "Grading runs other people's code, so it needs Linux: as root, or as any user on kernel 6.12 "
    "or later with Landlock on. Elsewhere, install Docker and run the same command in the image of "
    "autograder.zip's Dockerfile, as docs/gradescope.md shows."
)


class Plan(msgspec.Struct, frozen=True):
    """The guards to apply. Only the tests ever turn one off."""

    user: int | None
    landlock: bool
    memory_mb: int
    private: tuple[str, ...]
    seccomp: bool = True
    resource_limits: bool = True


def require_confinement() -> None:
    if sys.platform != "linux" or (os.geteuid() and _landlock_version() < _LANDLOCK_FOR_USERS):
        raise CannotConfineError(_USE_DOCKER)
    if not ctypes.util.find_library("seccomp"):
        raise CannotConfineError(
            "Grading needs libseccomp: install the system package libseccomp2."
        )


@contextlib.contextmanager
def planned(memory_mb: int, private: Iterable[Path]) -> Iterator[Plan]:
    """A plan that keeps workers out of the `private` files and folders, and out of the home."""
    require_confinement()
    version = _landlock_version()
    paths = tuple(str(path.resolve()) for path in (*private, Path.home()) if path.exists())
    if os.geteuid() != 0:
        yield Plan(None, True, memory_mb, paths)
        return
    if version < _LANDLOCK_USABLE:
        for path in paths:
            _close_to_others(Path(path))
    with _spare_user() as user:
        yield Plan(user, version >= _LANDLOCK_USABLE, memory_mb, paths)


def _landlock_version() -> int:
    import landlockpy

    try:
        return landlockpy.abi_version()
    except OSError:  # A container's own filter may answer EPERM.
        return 0


def _close_to_others(path: Path) -> None:
    """Without Landlock only permissions keep a worker out. It checks that they do."""
    mode = stat.S_IMODE(path.stat().st_mode)
    is_shared = mode & stat.S_ISVTX or path == path.parent
    if mode & stat.S_IRWXO and not is_shared:
        with contextlib.suppress(OSError):
            path.chmod(mode & ~stat.S_IRWXO)
            print(
                f"Closed {path} to other users, so that submissions cannot read it.",
                file=sys.stderr,
            )


@contextlib.contextmanager
def _spare_user() -> Iterator[int]:
    """A user id that no other judge is using. The kernel drops the claim if this process dies."""
    with socket.socket(socket.AF_UNIX) as claim:
        # The process limit counts a user id across a host, but a claim holds in one container.
        for user in random.SystemRandom().sample(_SPARE_USERS, len(_SPARE_USERS)):
            try:
                claim.bind(f"\0gradeprop-user-{user}")
            except OSError:
                continue
            yield user
            return
    raise CannotConfineError("no spare user id is left for a worker")
