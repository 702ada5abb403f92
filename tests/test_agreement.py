"""What passes on a student's machine passes on the grader."""

import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import msgspec
import pytest
from harness import (
    RIGHT,
    gradeprop,
    lost,
    needs_confinement,
    new_environment,
    pip,
    recording_of,
    run,
    warm_grader,
    with_function,
    write_files,
)
from msgspec.structs import replace

from gradeprop.grader_rules import syntax
from gradeprop.grader_rules.libraries import Grader
from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment
from gradeprop.sandbox import trusted_launcher as trusted
from gradeprop.sandbox.confined_launcher import confined_launcher

pytestmark = [needs_confinement, pytest.mark.xdist_group("agreement")]

LENGTH = "return (x * x).sum(-1).sqrt()"
DIRECTION = with_function("direction(x)", "return x / x.norm(2, -1, True)", base="import torch")


@pytest.fixture(scope="module")
def both(norms):
    """The reports of the student's machine and of the grader, on `length` alone."""
    public = recording_of(norms, "norms", "public")
    checks = [replace(check, cases=check.cases[:3], mistakes=[]) for check in public.checks[:1]]
    public = replace(public, checks=checks)
    with (
        warm_grader(public) as local,
        warm_grader(public, confined_launcher(public, [norms])) as graded,
    ):
        yield lambda *body: [
            lost(report(with_function("length(x)", *body, LENGTH, base=DIRECTION)))
            for report in (local, graded)
        ]


WORKS = {
    "a DataLoader with a worker": "[[x]] = torch.utils.data.DataLoader(x[None], num_workers=1)",
    "a shared tensor": "import os; t = torch.zeros(1).share_memory_()\n"
    "    if not (pid := os.fork()): t += 1; os._exit(0)\n"
    "    os.waitpid(pid, 0); assert t.item() == 1",
    "a temporary file": "import tempfile; open(tempfile.gettempdir() + '/log', 'a').close()",
    "a file in the home": "import os; torch.save(x, os.path.expanduser('~/x')); torch.load('../x')",
    "a pool of all cores": "import multiprocessing; multiprocessing.Pool().terminate()",
}


@pytest.mark.parametrize("line", WORKS.values(), ids=WORKS)
def test_it_works_in_both_places(both, line):
    assert both(line) == [{}, {}]


def test_what_the_grader_refuses_fails_locally_too(both, tmp_path, monkeypatch):
    data = write_files(tmp_path, {"data.txt": ""}) / "data.txt"
    with socket.create_server(("127.0.0.1", 0)) as server, tempfile.TemporaryDirectory() as shared:
        for line, message in [
            (f"import logging; logging.FileHandler({shared + '/log'!r})", "PermissionError"),
            (f"torch.save(x, {shared + '/x.pt'!r})", "Error"),
            (f"open({str(data)!r})", "PermissionError"),
            (f"import socket; socket.create_connection({server.getsockname()})", "PermissionError"),
            ("import os; os.environ['PYTEST_VERSION'] + os.environ['PWD']", "KeyError"),
            ("torch.empty(10**8)", "memory"),
            ("open('big', 'wb').truncate(10**8)", "File too large"),
        ]:
            assert [message in told.get("test_length", "") for told in both(line)] == [True] * 2, (
                line
            )


@pytest.fixture(scope="module")
def beside_another_grader(norms):
    """The grader has a later Python, and a torch and a NumPy that lack a few names."""
    grader = msgspec.msgpack.decode(build(Assignment(norms, "norms")).libraries, type=Grader)
    for owner, name in [
        ("torch", "hypot"),
        ("torch.Tensor", "ldexp"),
        ("torch.utils", "data"),
        ("numpy.ndarray", "trace"),
    ]:
        del grader.names[owner][name]
    grader.names["numpy"]["tile"] = ["A"]
    grader = replace(grader, python=(3, 13), versions={"torch": "9.9", "numpy": "9.9"})
    public = recording_of(norms, "norms", "public")
    setup = replace(public.setup, grader=msgspec.msgpack.encode(grader))
    with warm_grader(replace(public, setup=setup, checks=public.checks[:1])) as report:
        yield lambda *body: lost(report(with_function("length(x)", *body, LENGTH, base=DIRECTION)))


LACKING = {
    "torch.hypot(x, x)": "torch 9.9, which has no torch.hypot",
    "from torch import hypot": "no torch.hypot",
    "x.numpy().trace": "no ndarray.trace",
    "x.ldexp(x)": "no Tensor.ldexp",
    "import torch.utils.data": "no torch.utils.data",
    "import numpy as np; np.tile(1, reps=2)": "no argument 'reps' in numpy.tile",
}
if sys.version_info < (3, 12):
    LACKING |= {
        "import imghdr": "Python 3.13 on Linux, which has no imghdr",
        "import locale; locale.resetlocale": "no locale.resetlocale",
        "from pathlib import Path; Path().link_to": "no Path.link_to",
    }


@pytest.mark.parametrize(("line", "message"), LACKING.items())
def test_what_the_graders_versions_lack_is_named(beside_another_grader, line, message):
    assert message in beside_another_grader(line)["test_length"]


def test_libraries_keep_those_names_and_a_fallback_works(beside_another_grader):
    assert not beside_another_grader(
        "assert not hasattr(torch, 'hypot') and not hasattr(x, 'ldexp')",
        "import operator, numpy as np, os.path, typing, collections, itertools, math, random",
        "operator.attrgetter('nn')(torch), np.tile(1, 2), eval('torch.hypot(x, x)')",
    )


def test_a_windows_path_to_a_submitted_file_is_named(tmp_path, monkeypatch):
    source = "'a\\\\b'\nopen(r'data\\words.txt')"
    write_files(tmp_path, {"data/words.txt": ""})
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(SyntaxError, match=r"written 'data/words.txt' \(a.py, line 2\)"):
        syntax.require_readable(source, "a.py", tmp_path, sys.version_info[:2])


def test_the_grader_gives_time_for_its_extra_cases_and_pack_wants_a_margin(tally, handout):
    public, graded = (
        recording_of(tally, "tally", edition).checks[-1] for edition in ("public", "grader")
    )
    assert graded.time_factor >= len(graded.cases) / len(public.cases) - 0.05 > 1
    slow = with_function("slope(x)", f"time.sleep({0.75 / len(public.cases)})", "return 3 * x**2")
    write_files(handout, {"tally.py": f"import time\n{slow}"})
    assert "of its time limit here" in gradeprop("pack", cwd=handout, code=1)
    assert "100 / 100" in gradeprop("grade", "tally", handout / "tally-submission.zip", cwd=tally)


def test_data_is_packed_up_to_the_limit_and_named_past_it(handout):
    write_files(handout, {"tally.py": f"{RIGHT}\nopen('a.bin')", "a.bin": bytes(3 * 2**20)})
    assert "90 / 90" in gradeprop("pack", cwd=handout)
    write_files(handout, {"a.bin": bytes(21 * 2**20)})
    for command in ("test", "pack"):
        assert "a.bin (21.0 MB) was left out" in gradeprop(command, cwd=handout)


def test_a_launchers_slow_child_is_not_charged_for_its_start(tally, tmp_path, monkeypatch):
    """As in a Windows venv, whose python.exe starts the real one."""
    slow = "import time\nwhile time.process_time() < 1.5: pass"
    write_files(
        tmp_path, {"python": f'#!/bin/sh\n{sys.executable} "$@"\nexit', "sitecustomize.py": slow}
    )
    (tmp_path / "python").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with warm_grader(recording_of(tally, "tally")) as report:
        assert (
            report(
                with_function("slope(x)", "__import__('time').sleep(0.01)", "return 3 * x**2")
            ).score
            == 100
        )


def test_a_new_worker_reuses_no_file_of_a_dying_one(tally, monkeypatch):
    """Windows could not truncate it."""
    popen, commands = trusted.subprocess.Popen, []
    monkeypatch.setattr(
        trusted.subprocess,
        "Popen",
        lambda command, **kw: commands.append(tuple(command)) or popen(command, **kw),
    )
    with warm_grader(recording_of(tally, "tally")) as report:
        assert report(with_function("shares(x)", "__import__('os')._exit(1)")).score == 70
    assert len(set(commands)) == len(commands) > 1


NEWER = {
    'f"{ {"a": 1}["a"] }"': "use the other kind of quotes",
    "f\"{'\\n'.join([])}\"": "no backslash",
    'f"{1 +\n1}"': "SyntaxError",
    "type Words = list[str]": "cannot read this",
    "def first[T](items: list[T]): ...": "cannot read this",
    "from itertools import batched": "no itertools.batched",
    "from itertools import *; batched": "NameError",
    "import math; math.sumprod([1], [1])": "no math.sumprod",
    "import pathlib; pathlib.Path().walk()": "no Path.walk",
    "import shutil; shutil.rmtree('a', True, onexc=print)": "no argument 'onexc'",
    "(3).is_integer()": "no int.is_integer",
    "import helper": "helper.py, line 1",
}
PORTABLE = """
import itertools, typing, dataclasses
batched = getattr(itertools, "batched", None)
print(f"{ {'a': 1}['a'] }\\n {1:{2}}", f'''{"a"} {'b'}''', rf"\\d{1}")
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="not run: the grader is not on 3.11")
@pytest.mark.parametrize("version", [pytest.param("3.12", marks=pytest.mark.long), "3.13"])
def test_pack_on_a_later_python_skips_what_the_grader_would(handout, tally, tmp_path, version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    python = next(pyenv.glob(f"versions/{version}*/bin/python"), shutil.which(f"python{version}"))
    if not python:
        pytest.skip(f"not run: Python {version} is not installed")
    bin = new_environment(tmp_path / "env", python=python)
    pip(bin, "install", "-r", "requirements.txt", cwd=handout)
    for line, message in NEWER.items():
        write_files(handout, {"tally.py": f"{RIGHT}\n{line}", "helper.py": "type A = int"})
        assert message in run(bin / "gradeprop", "pack", cwd=handout)
    newer = RIGHT.replace("return 3", 'f"{ {"a": 1}["a"] }"\n    return 3')
    write_files(handout, {"tally.py": newer})
    assert "70 / 90" in run(bin / "gradeprop", "pack", cwd=handout)
    assert "80 / 100" in gradeprop("grade", "tally", handout / "tally-submission.zip", cwd=tally)
    write_files(handout, {"tally.py": RIGHT + PORTABLE})
    assert "90 / 90" in (said := run(bin / "gradeprop", "pack", cwd=handout))
    assert "Skipped" not in said
    assert "100 / 100" in gradeprop("grade", "tally", handout / "tally-submission.zip", cwd=tally)
