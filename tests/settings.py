"""Runs a command in one of the two places where others' code runs: settings.py SETTING COMMAND...

`container`: root, with Landlock and namespaces refused as a container's filter refuses them.
`user`: an ordinary user. Root becomes one, in a mount namespace where Python can be reached.
"""

import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import pyseccomp

NOBODY = 65534
NO_LANDLOCK_OR_NAMESPACES = ("landlock_create_ruleset", "unshare", "setns", "mount")


def enter_container():
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for name in NO_LANDLOCK_OR_NAMESPACES:
        rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), name)
    rules.load()


def become_user():
    needed = [
        Path(path).resolve() for path in (sys.base_prefix, sys.prefix, Path(__file__).parents[1])
    ]
    handles = {path: os.open(path, os.O_PATH) for path in needed}
    for path, handle in handles.items():
        closed = [folder for folder in path.parents if not folder.stat().st_mode & stat.S_IXOTH]
        if closed:  # Cover it, for this process alone. Its permissions stay as they are.
            subprocess.run(
                ["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", closed[-1]], check=True
            )
        if not path.exists():
            path.mkdir(parents=True)
            command = ["mount", "--no-canonicalize", "--bind", f"/proc/self/fd/{handle}", path]
            subprocess.run(command, check=True, pass_fds=[handle])
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)


if __name__ == "__main__":
    setting, *command = sys.argv[1:]
    if setting == "container":
        enter_container()
    elif setting == "user" and os.geteuid() == 0:
        command = ["unshare", "--mount", sys.executable, __file__, "unshared", *command]
    elif setting == "unshared":
        become_user()
    os.execvp(command[0], command)
