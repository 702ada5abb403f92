"""Grading on Dask, with the commands of docs/gradescope.md, on loopback only."""

import contextlib
import os
import signal
import socket
import subprocess
import time

import psutil
import pytest
from classroom import all_verdicts, slow_class
from harness import ON_PATH, gradeprop, needs_confinement, shown_commands, write_files

pytestmark = needs_confinement

MAKE_KEY, SET_TLS, SCHEDULER, WORKER, REGRADE = shown_commands("docs/gradescope.md", "A cluster")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def start(course, port):
    subprocess.run(MAKE_KEY, shell=True, cwd=course, check=True, capture_output=True)
    with contextlib.ExitStack() as stack:

        def start_command(command):
            command = command.replace("8786", str(port)).replace("norms", "tally")
            process = psutil.Popen(
                ["sh", "-c", f"{SET_TLS}; exec {command}"],
                cwd=course,
                env=ON_PATH | {"HOST": "127.0.0.1"},
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            stack.callback(process.wait)
            stack.callback(
                lambda: process.poll() is None and os.killpg(process.pid, signal.SIGKILL)
            )
            return process

        yield start_command


@pytest.mark.slow
def test_verdicts_are_the_same_when_a_worker_is_killed(course, port, start):
    start(SCHEDULER)
    workers = start(WORKER)
    files = slow_class(16) | {
        "z_socket/tally.py": f"import socket; socket.create_connection(('127.0.0.1', {port}))",
        "z_key/tally.py": f"open({str(course / 'cluster.key')!r})",
    }
    command = ["regrade", "tally", write_files(course / "export", files), "--out"]
    gradeprop(*command, "local", cwd=course)

    process, out = start(REGRADE.replace("export.zip", "export")), course / "class"
    while len(list(out.glob("results/*.json"))) < 2:
        assert process.poll() is None
        time.sleep(0.01)
    next(worker for worker in workers.children() if worker.children()).kill()
    assert len(list(out.glob("results/*.json"))) < len(files) and process.wait() == 0
    assert all_verdicts(out) == all_verdicts(course / "local")
    for name in ("z_socket", "z_key"):
        assert "PermissionError" in (out / "results" / f"{name}.json").read_text()

    without_a_key = ["stranger", "--scheduler", f"tls://127.0.0.1:{port}"]
    assert "cannot connect" in gradeprop(*command, *without_a_key, cwd=course, code=2)


def test_plain_tcp_is_for_loopback_only():
    from gradeprop.classroom.cluster_pool import is_safe_address

    assert is_safe_address("tls://cluster.example:8786") and is_safe_address("127.0.0.1:8786")
    assert not is_safe_address("tcp://cluster.example:8786") and not is_safe_address("192.0.2.1:1")
