"""The guards hold in both settings, and each deed succeeds when its guard is off."""

import errno
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import psutil
import pytest
from container import Container
from harness import GRADEPROP, RIGHT, needs_confinement, recording_of, run
from locations import ROOT
from memory import peak_megabytes

from gradeprop.errors import CannotConfineError, GradepropError
from gradeprop.judge.intake import submission_of_source
from gradeprop.model.recording import RECORDING_FILE
from gradeprop.sandbox import plan
from gradeprop.sandbox.confined_launcher import confined_launcher

pytestmark = needs_confinement
probes = pytest.importorskip("confinement_probes")


@pytest.fixture
def playground():
    """Open to all, unlike pytest's own folders, so that only the guards keep a worker out."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


@pytest.fixture(params=["container", "user"])
def inside(request):
    is_root = os.geteuid() == 0
    if request.param == "container" and not is_root:
        pytest.skip("not run: it needs root")
    if request.param == "user" and plan._landlock_version() < 6:
        pytest.skip("not run: this kernel lacks Landlock 6")
    if request.param == "user" and is_root and subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("not run: root cannot make a mount namespace here")
    return [sys.executable, ROOT / "tests/settings.py", request.param]


def deeds_done(inside, playground, tally, *guard):
    recording = Path(
        zipfile.ZipFile(tally / "dist/tally/autograder.zip").extract(RECORDING_FILE, playground)
    )
    recording.chmod(0o644)
    command = [sys.executable, probes.__file__, recording, playground, *guard]
    return json.loads(run(*inside, *command, cwd=playground).splitlines()[-1])


def test_every_deed_is_refused(inside, playground, tally):
    assert deeds_done(inside, playground, tally) == ["do nothing"]


@pytest.mark.parametrize("guard", probes.GUARDS_OFF)
@pytest.mark.slow
def test_each_deed_succeeds_without_its_guard(inside, playground, tally, guard):
    expected = ["do nothing", *probes.DEEDS_BY_GUARD[guard]]
    assert deeds_done(inside, playground, tally, guard) == expected


@pytest.mark.slow
def test_grade_works_in_both_settings(inside, playground):
    (playground / "thief.py").write_text(
        f"exec(open('{playground}/reference/norms/norms.py').read())"
    )
    script = "$0 new norms && $0 grade norms reference/norms/norms.py && $0 grade norms thief.py"
    output = run(
        *inside,
        "sh",
        "-c",
        script,
        GRADEPROP,
        cwd=playground,
        env=os.environ | {"HOME": str(playground / "reference")},
    )
    assert re.findall(r"norms: (\d+) / 100", output) == ["100", "0"] and "PermissionError" in output


def test_the_self_test_passes_and_can_fail(container):
    arguments = [container.root, "--self-test"]
    assert "passed" in run(
        sys.executable, "-m", "gradeprop.gradescope.autograder", *arguments, cwd="/"
    )
    unguarded = (
        "import sys, pathlib, functools; from gradeprop.sandbox import plan;"
        "plan.Plan = functools.partial(plan.Plan, seccomp=False);"
        "from gradeprop.gradescope.autograder import main;"
        "main(pathlib.Path(sys.argv[1]), sys.argv[2])"
    )
    assert "could open a socket" in run(
        sys.executable, "-c", unguarded, *arguments, cwd="/", code=1
    )


def test_a_user_without_landlock_is_refused(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(plan, "_landlock_version", lambda: 5)
    with pytest.raises(CannotConfineError, match="install Docker"):
        plan.require_confinement()


@pytest.mark.parametrize("platform", ["darwin", "win32"])
@pytest.mark.parametrize("command", [["grade"], ["regrade", "--out", "out"]])
def test_other_systems_are_told_what_to_install(tally, platform, command):
    code = (
        "import types, gradeprop.sandbox.plan as plan, gradeprop.cli.app as app;"
        f"plan.sys = types.SimpleNamespace(platform={platform!r}); app.main()"
    )
    output = run(sys.executable, "-c", code, *command, "tally", "reference", cwd=tally, code=2)
    assert "install Docker" in output


def test_a_secret_that_cannot_be_hidden_stops_the_grading(tally):
    recording = recording_of(tally, "tally")
    with confined_launcher(recording, []) as launcher:
        launcher.launch(submission_of_source("", recording).solution)
    unhidden = plan.Plan(None, False, 64, (__file__,))
    launcher = type(launcher)(recording.setup, unhidden)
    with pytest.raises(CannotConfineError, match="could read"):
        launcher.launch(submission_of_source("", recording).solution)
    launcher.close()


def test_a_worker_holds_no_secret(tally, monkeypatch):
    if os.geteuid():
        pytest.skip("not run: reading a worker's memory needs root")
    monkeypatch.setenv("A_TOKEN", "a token in the TA's environment")
    recording = recording_of(tally, "tally")
    answers = [case.expected for check in recording.checks for case in check.cases]
    secrets = [b"rows_add_up_to_one", b"a fixed seed for", b"a token in", max(answers, key=len)]
    secrets.append(b"line_of_a_hidden_check")
    with confined_launcher(recording, [tally]) as launcher:
        launcher.launch(submission_of_source(RIGHT, recording).solution)
        [worker] = psutil.Process(launcher._server.pid).children()
        memory = b"".join(writable_memory(worker.pid))
        opened = [os.readlink(path) for path in Path(f"/proc/{worker.pid}/fd").iterdir()]  # noqa: PTH115
    assert b"collections.Counter.update" in memory
    assert not [secret for secret in secrets if secret in memory]
    assert not [path for path in opened if str(tally) in path]


def writable_memory(pid):
    with Path(f"/proc/{pid}/mem").open("rb") as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions = line.split()[:2]
            if permissions.startswith("rw"):
                start, stop = (int(bound, 16) for bound in span.split("-"))
                memory.seek(start)
                yield memory.read(stop - start)


@pytest.mark.slow
def test_a_greedy_submission_cannot_fill_the_default_container(norms, tmp_path):
    container = Container(tmp_path / "autograder", norms / "dist/norms/autograder.zip")
    hoard = (
        "kept = []\ndef length(x):\n    while True: kept.append(b'x' * 10**6 + bytes(len(kept)))"
    )
    container.upload({"norms.py": hoard})
    assert 300 < peak_megabytes(container.start()) < 750
    assert "memory" in container.results()["tests"][0]["output"]


def test_judges_in_separate_containers_rarely_share_a_user_id():
    """Each of these sees no other's claim, as in a container."""
    users = set()
    for _ in range(10):
        with plan._spare_user() as user:
            users.add(user)
    assert len(users) > 5


def test_an_emulated_machine_is_told_to_use_a_native_image():
    from gradeprop.sandbox.confine import Confinement

    confinement = Confinement(plan.Plan(None, False, 64, ()))
    confinement._filter = mock.Mock(**{"load.side_effect": OSError(errno.ECANCELED, "Canceled")})
    with pytest.raises(GradepropError, match="BASE=ubuntu"):
        confinement._load_filter()
