"""Grading on Dask, with TLS, on loopback only."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import trustme
from classroom import all_verdicts, slow_class
from harness import GRADEPROP, gradeprop, needs_confinement, write_files

pytestmark = needs_confinement

DASK = Path(sys.executable).with_name("dask")


@pytest.fixture
def cluster(tmp_path):
    authority, ca, key = trustme.CA(), tmp_path / "ca.pem", tmp_path / "key.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(key)
    tls = ["--tls-ca-file", ca, "--tls-cert", key, "--tls-key", key]
    common = [
        *tls,
        "--host",
        "127.0.0.1",
        "--protocol",
        "tls",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    found = tmp_path / "scheduler.json"
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            process = psutil.Popen(
                [DASK, *arguments, *common], cwd=tmp_path, stderr=subprocess.DEVNULL
            )
            stack.callback(process.wait)
            stack.callback(lambda: process.poll() is None and process.kill())
            return process

        scheduler = start("scheduler", "--port", "0", "--scheduler-file", found)
        while not (found.exists() and found.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads(found.read_text())["address"]
        yield (
            address,
            tls,
            [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)],
        )


def test_verdicts_are_the_same_when_a_worker_is_killed(tally, tmp_path, cluster):
    address, tls, workers = cluster
    port = int(address.rpartition(":")[2])
    files = slow_class(16) | {
        "z_socket/tally.py": f"import socket; socket.create_connection(('127.0.0.1', {port}))",
        "z_key/tally.py": f"open({str(tls[-1])!r})",
    }
    command = ["regrade", "tally", write_files(tmp_path / "class", files), "--out"]
    gradeprop(*command, tmp_path / "local", cwd=tally)

    out = tmp_path / "dask"
    process = subprocess.Popen([GRADEPROP, *command, out, "--scheduler", address, *tls], cwd=tally)
    while not (list(out.glob("results/*.json")) and (busy := [w for w in workers if w.children()])):
        assert process.poll() is None
        time.sleep(0.01)
    busy[0].kill()
    assert process.wait() == 0
    assert all_verdicts(out) == all_verdicts(tmp_path / "local")
    for name in ("z_socket", "z_key"):
        assert "PermissionError" in (out / "results" / f"{name}.json").read_text()

    output = gradeprop(*command, tmp_path / "stranger", "--scheduler", address, cwd=tally, code=2)
    assert "cannot connect" in output


def test_plain_tcp_is_for_loopback_only():
    from gradeprop.classroom.cluster_pool import is_safe_address

    assert is_safe_address("tls://cluster.example:8786") and is_safe_address("127.0.0.1:8786")
    assert not is_safe_address("tcp://cluster.example:8786") and not is_safe_address("192.0.2.1:1")
