"""A process that imports the libraries once, then forks a confined worker for each submission.

It is started afresh, never forked from the judge, so workers inherit no secret in memory.
"""

import contextlib
import ctypes
import gc
import mmap
import os
import signal
import socket
import sys
import tempfile
from typing import NoReturn

import msgspec

from gradeprop.errors import GradepropError
from gradeprop.grader_rules.access import fix_cores_and_stacks
from gradeprop.model.messages import Fault, Reply, Setup, receive, send
from gradeprop.sandbox.compatibility import (
    keep_multiprocessing_private,
    keep_tensors_private,
    let_managers_connect,
    reach_libraries_by_descriptor,
)
from gradeprop.sandbox.confine import Confinement, require_readable
from gradeprop.sandbox.plan import Plan
from gradeprop.worker.observing import Libraries
from gradeprop.worker.serving import serve, silence_standard_streams

_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    """For each scratch folder sent: fork, send the pid, await any byte, kill, send the status."""
    control = socket.socket(fileno=int(sys.argv[1]))
    setup, plan = msgspec.msgpack.decode(receive(sys.stdin.buffer), type=tuple[Setup, Plan])
    gc.disable()
    libraries = Libraries(setup)
    keep_multiprocessing_private()
    if "torch" in setup.packages:
        keep_tensors_private()
    fix_cores_and_stacks()
    confinement = Confinement(plan)
    if plan.user:
        reach_libraries_by_descriptor()
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # A collection in a worker would otherwise touch, and so copy, every page of the libraries.
    gc.freeze()
    gc.enable()
    while True:
        scratch, descriptors, _, _ = socket.recv_fds(control, 4096, 3)
        if not scratch:
            os._exit(0)
        pid = os.fork()
        if pid == 0:
            control.close()
            _become_worker(libraries, confinement, os.fsdecode(scratch), descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        try:
            control.send(b"%d" % pid)
            control.recv(1)
        finally:
            status = _end_group(pid)
        control.send(b"%d" % status)


def _become_worker(
    libraries: Libraries, confinement: Confinement, scratch: str, descriptors: list[int]
) -> NoReturn:
    try:
        requests, replies = os.fdopen(descriptors[0], "rb"), os.fdopen(descriptors[1], "wb")
        progress = mmap.mmap(descriptors[2], 4)
        os.setsid()
        silence_standard_streams()
        let_managers_connect()
        os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = scratch
        try:
            confinement.apply(scratch)
            require_readable(["importlib", *libraries.setup.packages])
        except (GradepropError, OSError) as error:
            send(replies, Reply(fault=Fault("exception", str(error))))
        else:
            serve(libraries, requests, replies, progress)
    finally:
        os._exit(1)


def _end_group(pid: int) -> int:
    """Workers cannot leave their process group, so this ends all that one left behind."""
    os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    _, status = os.waitpid(pid, 0)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-pid, 0)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    main()
