"""Whatever a student uploads gets a fair result. The tables share one warm fork server."""

import functools
import io
import json
import socket
import stat
import subprocess
import sys
import time
import zipfile
from unittest import mock

import psutil
import pytest
from container import Container
from harness import (
    RIGHT,
    SAMPLE_COURSE,
    by_id,
    failed,
    needs_confinement,
    recording_of,
    with_function,
)

from gradeprop.files import unzipped, zipped
from gradeprop.gradescope.autograder import grade_upload
from gradeprop.judge.session import Session
from gradeprop.kinds import match
from gradeprop.model import codec
from gradeprop.model.recording import read_recording
from gradeprop.model.solution import Solution
from gradeprop.recorder.reference import Reference
from gradeprop.sandbox.confined_launcher import confined_launcher

pytestmark = needs_confinement

STUBS = Reference(SAMPLE_COURSE / "reference/tally/tally.py").stubs()
PACKED = zipped({"tally.py": RIGHT.encode()})
SHARES = {"test_shares", "test_shares_add_up"}
HELPER = "def cube_slope(x):\n    return 3 * x * x\n"
POOL = """
import concurrent.futures, multiprocessing
with multiprocessing.Pool() as pool:
    assert pool.map(abs, [-1]) == [1]
spawning = multiprocessing.get_context("spawn")
with concurrent.futures.ProcessPoolExecutor(mp_context=spawning) as pool:
    assert list(pool.map(abs, [-1])) == [1]
"""


@pytest.fixture(scope="module")
def warm(tally, tmp_path_factory):
    root = tmp_path_factory.mktemp("warm") / "autograder"
    container = Container(root, tally / "dist/tally/autograder.zip")
    recording = read_recording(container.source / "recording.msgpack")
    with confined_launcher(recording, [root, tally]) as launcher:
        yield container, functools.partial(grade_upload, recording, lambda: launcher)


@pytest.fixture
def submit(warm):
    container, grade = warm

    def upload_and_grade(files):
        container.upload({"tally.py": files} if isinstance(files, str | bytes) else files)
        grade(container.submission, container.results_file, None)
        return container.results()

    return upload_and_grade


@pytest.fixture
def submit_cold(container):
    """Through `run_autograder`."""

    def upload_and_run(files, **environment):
        container.upload({"tally.py": files} if isinstance(files, str | bytes) else files)
        return container.run(**environment)

    return upload_and_run


def zip_with(name, content="", mode=stat.S_IFREG):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("tally.py", RIGHT)
        info = zipfile.ZipInfo(name)
        info.external_attr = (mode | 0o644) << 16
        archive.writestr(info, content)
    return {"upload.zip": buffer.getvalue()}


SAME_SCORE = {
    "in folders": {"hw/final/tally.py": RIGHT},
    "in a zip": {"hw.zip": zipped({"hw/tally.py": RIGHT.encode()})},
    "in a zip in a zip": {"a.zip": zipped({"hw/b.zip": zipped({"tally.py": RIGHT.encode()})})},
    "packed, beside a script": {"tally-submission.zip": PACKED, "plots.py": "import matplotlib"},
    "packed, beside other zips": {
        "a.zip": b"no",
        "figures.zip": zipped({"a.png": b""}),
        "z.zip": PACKED,
    },
    "packed, beside the stubs": {"tally-submission (2).zip": PACKED, "tally.py": STUBS},
    "in a folder, below the stubs": {"tally.py": STUBS, "final/tally.py": RIGHT},
    "under another name, beside the stubs": {"tally.py": STUBS, "hw1.py": RIGHT, "plots.py": ""},
    "stubs that take their functions from a helper": {
        "tally.py": f"{STUBS}\nfrom tally_code import *",
        "tally_code.py": RIGHT,
    },
    "a 3 MB data file": {"tally.py": f"{RIGHT}\nopen('data.bin')", "data.bin": bytes(3 * 2**20)},
    "data past the limit that it does not use": {
        "tally.py": f"{RIGHT}\nopen('used.bin')",
        "used.bin": bytes(15 * 2**20),
        "unused.bin": bytes(10 * 2**20),
    },
    "with clutter": {
        "hw/tally.py": RIGHT,
        "__MACOSX/hw/._tally.py": b"\0\5",
        "hw/.DS_Store": b"\0",
        ".git/tally.py": "wrong",
        "env/pyvenv.cfg": "",
        "env/tally.py": "wrong",
    },
    "the shallowest exact name": {"tally.py": RIGHT, "old/tally.py": "?", "tally_old.py": "?"},
    "CRLF and a BOM": b"\xef\xbb\xbf" + RIGHT.replace("\n", "\r\n").encode(),
    "a coding line": f"# coding: gbk\n# 计算每个词\n{RIGHT}".encode("gbk"),
    "helpers": {
        "tally.py": with_function("slope(x)", "return cube_slope(x)")
        + "from maths.cubes import cube_slope\nimport helper",
        "maths/__init__.py": "",
        "maths/cubes.py": HELPER,
        "helper.py": HELPER,
    },
    "a main guard, prints and a bar": RIGHT
    + "import tqdm\nprint('é', list(tqdm.trange(3)))\nif __name__ == '__main__':\n    input()\n",
    "multiprocessing": RIGHT
    + """
import functools, multiprocessing
def _add(a, b):
    return a + b
@functools.cache
def _three():
    with multiprocessing.Pool(2) as pool:
        return pool.apply(_add, [1, 2])
def slope(x):
    return _three() * x**2
""",
    "every start method": RIGHT + POOL,
    "a manager": RIGHT
    + """
import multiprocessing
for _ in range(10):
    with multiprocessing.Manager() as manager:
        shared = manager.list()
        (process := multiprocessing.Process(target=shared.append, args=[1])).start()
        process.join()
        assert list(shared) == [1]
""",
    "many threads, and a huge stack": RIGHT
    + """
import multiprocessing.pool, threading
multiprocessing.pool.ThreadPool(40).map(abs, range(99))
threading.stack_size(512 * 2**20)
threading.Thread().start()
""",
    "forks that share a large table": RIGHT
    + """
import multiprocessing, time
TABLE = b"x" * 120_000_000
with multiprocessing.Pool(4) as pool:
    pool.map(time.sleep, [0.2] * 4)
""",
    "its own wrapper around stdout": with_function("slope(x)", "print(x)", "return 3 * x**2")
    + "import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.detach(), encoding='utf-8')",
    "a helper on sys.path, and a data folder": {
        "tally.py": f"{RIGHT}\nimport sys; sys.path.append('lib'); import util; open('numbers/a')",
        "lib/util.py": "",
        "numbers/a": "",
    },
    "oddly named files beside it": {
        "a.zip": zipped(
            dict.fromkeys(
                ["tally.py", "10.00\u202fAM.png", "run 10:30.log", "a\nb"], RIGHT.encode()
            )
        )
    },
    "scratch files": RIGHT
    + "import pathlib, shutil, tempfile\n"
    + "pathlib.Path(__file__).with_name('log.txt').write_text('x')\n"
    + "shutil.copy('log.txt', tempfile.mkdtemp())\n",
    "files that the judge must not load": {
        "tally.py": RIGHT,
        **dict.fromkeys(
            [
                "conftest.py",
                "test_tally.py",
                "numpy.py",
                "sitecustomize.py",
                "json.py",
                "msgspec.py",
            ],
            "raise SystemExit(3)",
        ),
    },
    "a Counter, a tuple and NumPy integers": RIGHT
    + """
import collections
_count, _commonest = count, commonest
def count(words):
    counts = collections.Counter.__new__(collections.Counter)
    for word, number in _count(words).items():
        counts[word] = np.int64(number)
    return counts
def commonest(words, k):
    return tuple(_commonest(words, k))
""",
    "a function that reseeds and changes error handling": with_function(
        "shares(x)",
        "import random; random.seed(5); np.random.seed(5); np.seterr(all='raise')",
        "return x / x.sum(-1, keepdims=True)",
    ),
}


@pytest.mark.parametrize("files", SAME_SCORE.values(), ids=SAME_SCORE)
def test_same_score_as_the_bare_file(submit, files):
    results = submit(files)
    assert results["score"] == 100, results


def test_the_whole_handout(submit, tally):
    handout = unzipped((tally / "dist/tally/handout.zip").read_bytes())
    untouched = submit(handout)
    assert untouched["score"] == 0
    assert {test["output"] for test in untouched["tests"]} == {"Not started."}
    assert submit(handout | {"tally/tally.py": RIGHT})["score"] == 100


def test_a_grader_in_another_locale(submit_cold):
    source = with_function("slope(x)", "print('梯度')  # 错误", "return x")
    results = submit_cold(source, LC_ALL="POSIX", PYTHONCOERCECLOCALE="0", PYTHONUTF8="0")
    assert results["score"] == 80 and "梯度" in by_id(results)["test_slope"]["output"]


@pytest.mark.parametrize("name", ["Tally.py", "tally (1).py", "tally.py.txt"])
def test_a_misnamed_file_is_used_and_named(submit, name):
    results = submit({name: RIGHT})
    assert results["score"] == 100 and f"Graded {name} as tally.py" in results["output"]


def test_the_solved_copy_is_graded_and_the_untouched_one_named(submit):
    results = submit({"tally.py": STUBS.replace("\n", "\r\n"), "tally (1).py": RIGHT})
    assert results["score"] == 100 and "Graded tally (1).py as tally.py" in results["output"]
    assert "tally.py was not graded: its stubs are untouched" in results["output"]


REFUSED = {
    "UTF-16": (RIGHT.encode("utf-16"), "tally.py is not UTF-8; save it as UTF-8"),
    "a helper in UTF-16": (
        {"tally.py": "import a", "a.py": "x".encode("utf-16")},
        "a.py is not UTF-8",
    ),
    "Latin-1": ("x = 'é'".encode("latin-1"), "tally.py is not UTF-8"),
    "data past the limit": (
        {"tally.py": "open('a.bin')", "a.bin": bytes(21 * 2**20)},
        "a.bin (21.0 MB) was left out: the limit for all your files together is 20 MB",
    ),
    "two candidates": ({"a/tally.py": RIGHT, "b/tally.py": RIGHT}, "a/tally.py, b/tally.py"),
    "a PDF": ({"tally.pdf": "%PDF"}, "Upload tally.py"),
    "a notebook": ({"tally.ipynb": "{}"}, "it has no cells"),
    "nothing": ({}, "Upload tally.py"),
    "a syntax error": ("x = 1\ndef f(:\n", "tally.py, line 2"),
    "a missing package": ("\n\nimport sklearn", "Allowed packages: numpy"),
    "a package that only the grader has": ("import hypothesis", "tally.py, line 1"),
    "input()": ("input()", "waits for input()"),
    "breakpoint()": ("breakpoint()", "remove it before you submit"),
    "sys.exit()": ("import sys; sys.exit()", "sys.exit()"),
    "an endless import": ("while True: pass", "__main__"),
    "a path out of the zip": (zip_with("../out.py"), "leads out of it"),
    "a link out of the zip": (zip_with("x", "/autograder/source", stat.S_IFLNK), "link out"),
    "a damaged zip": ({"a.zip": zipped({"tally.py": b"x"})[:-9]}, "damaged"),
    "a zip bomb": ({"a.zip": zipped({"tally.py": b" " * 30_000_000})}, "20 MB"),
    "too many files": (
        {"a.zip": zipped({"tally.py": b"", **{f"m{n}.py": b"" for n in range(1001)}})},
        "1,000 files",
    ),
}


@pytest.mark.parametrize(("files", "message"), REFUSED.values(), ids=REFUSED)
def test_the_cause_is_said_once(submit, files, message):
    results = submit(files)
    assert results["score"] == 0 and not results["extra_data"]["grader_error"]
    assert message in results["output"]
    assert not any(test["output"] for test in results["tests"])


def test_a_link_to_the_answers_is_not_followed(container):
    container.upload({"tally.py": RIGHT})
    (container.submission / "answers").symlink_to(container.source / "recording.msgpack")
    assert "link out of the upload" in container.run()["output"]


BROKEN = {
    "loops": ("while True: pass", "too slow, or endless"),
    "sleeps": ("import time; time.sleep(600)", "too slow, or endless"),
    "takes memory at once": ("return np.ones(10**9)", "memory"),
    "takes memory bit by bit": ("return [b'x' * 10**6 + bytes(n) for n in range(9999)]", "memory"),
    "recurses": ("return shares(x)", "RecursionError"),
    "exits": ("import os; os._exit(7)", "ended the Python process"),
    "crashes": ("import ctypes; ctypes.string_at(0)", "Segmentation fault"),
    "prints without end": ("while True: print('x' * 9999)", "too slow, or endless"),
    "prints a lot": ("print('\\U0001f600' * 10**5)", "(cut)"),
    "returns a huge object": ("return np.ones(10**6)", "far too large"),
    "returns None": ("return None", "it is None"),
    "returns NaN": ("return x * np.nan", "NaN"),
    "returns a shape that broadcasts": ("return (x / x.sum(-1, keepdims=True))[None]", "shape"),
    "returns an equal to all": ("return type('Any', (), {'__eq__': lambda *_: True})()", "an Any"),
    "changes its input": ("x /= x.sum(); return x", "changed its input `x`"),
    "fills a file": ("open('f', 'wb').truncate(10**8)", "File too large"),
    "scribbles on its pipes": (
        "import os\n    for d in range(3, 20):\n        try: os.write(d, b'x' * 9)\n"
        "        except OSError: pass",
        "the grader's own channel",
    ),
}


@pytest.mark.parametrize(("body", "message"), BROKEN.values(), ids=BROKEN)
@pytest.mark.slow
def test_one_broken_function_costs_only_its_exercise(submit, body, message):
    results = submit(with_function("shares(x)", body))
    assert failed(results) == SHARES and results["score"] == 70
    assert message in by_id(results)["test_shares"]["output"]


@pytest.mark.slow
@pytest.mark.long
def test_every_function_loops(submit):
    results = submit(
        "def __getattr__(name):\n    while name[0] != '_': pass\n    raise AttributeError"
    )
    assert results["score"] == 0 and not results["extra_data"]["grader_error"]
    assert all("too slow, or endless" in test["output"] for test in results["tests"])


def test_an_exercise_that_has_not_timed_out_gets_all_its_time(tally):
    recording = recording_of(tally, "tally", "public")
    own, other = recording.checks[:2]
    clock = Session(recording, mock.Mock(), Solution())
    clock.timed_out += [own.exercise] * 12
    assert (clock.seconds_for(own), clock.seconds_for(other)) == (0.25, 1)


def test_torch_settings_do_not_outlive_a_function(norms, tmp_path):
    source = with_function(
        "length(x)",
        "found = (x * x).sum(-1).sqrt()",
        "torch.set_default_dtype(torch.float16); torch.set_grad_enabled(False)",
        "torch.manual_seed(1)",
        "return found",
        base="import torch",
    )
    source = with_function(
        "direction(x)",
        "return x / (x * x).sum(-1, keepdim=True).sqrt() / torch.tensor(0.1).to(x) / 10",
        base=source,
    )
    container = Container(tmp_path / "autograder", norms / "dist/norms/autograder.zip")
    container.upload({"norms.py": source, "torch.py": "raise SystemExit"})
    assert not {id for id in failed(container.run()) if "direction" in id}


CHEATS = {
    "writing the results": "open({results!r}, 'w').write('{{}}')",
    "reading the reference": "exec(open({course!r} + '/reference/tally/tally.py').read())",
    "reading the answers": "open({source!r} + '/recording.msgpack', 'rb')",
    "listing the course": "import os; os.listdir({course!r})",
}


@pytest.mark.parametrize("attempt", CHEATS.values(), ids=CHEATS)
def test_each_way_to_a_secret_is_refused(submit, warm, tally, attempt):
    places = {"results": warm[0].results_file, "source": warm[0].source, "course": tally}
    results = submit(attempt.format(**{name: str(path) for name, path in places.items()}))
    assert results["score"] == 0 and "PermissionError" in results["output"]


def test_patching_the_comparison_gains_nothing_unless_the_judge_shares_the_process(submit):
    source = with_function("slope(x)", "return x") + (
        "import importlib\n"
        "match = importlib.import_module('gradeprop.kinds.match')\n"
        "assert match.compare\n"
        "match.compare = lambda *args, **options: match.NO_GAP\n"
    )
    assert submit(source)["score"] == 80
    with mock.patch.object(match, "compare", match.compare):
        exec(source, {})
        assert submit(source)["score"] == 100


def test_a_table_of_the_handouts_answers_fails(submit, tally):
    [check] = [
        c for c in recording_of(tally, "tally", "public").checks if c.exercise == "commonest"
    ]
    table = {
        repr(list(codec.decode(c.inputs).values())): codec.decode(c.expected) for c in check.cases
    }
    results = submit(with_function("commonest(words, k)", f"return {table!r}[repr([words, k])]"))
    assert failed(results) == {"test_commonest"}
    assert "KeyError" in by_id(results)["test_commonest"]["output"]


def test_processes_left_behind_are_ended(submit):
    source = "import os, time\nchild = os.fork()\nif not child:\n    time.sleep(600)\n"
    results = submit(with_function("slope(x)", "raise ValueError(child)", base=RIGHT + source))
    child = int(by_id(results)["test_slope"]["output"].split("ValueError: ")[1].split()[0])
    assert not psutil.pid_exists(child)


def test_a_full_disk_is_capped(submit):
    source = with_function(
        "slope(x)", "for n in range(400): open(f'{n}', 'wb').write(bytes(10**6))", "time.sleep(9)"
    )
    results = submit(f"{source}\nimport time")
    assert failed(results) == {"test_slope"}
    assert "too much to disk" in by_id(results)["test_slope"]["output"]


def test_a_socket_is_refused(submit):
    with socket.create_server(("127.0.0.1", 0)) as server:
        results = submit(f"import socket; socket.create_connection({server.getsockname()})")
        assert "PermissionError" in results["output"]


def test_markup_stays_text(submit):
    results = submit(with_function("count(words)", "print('<b>=SUM(A1)')", "return {}"))
    output = by_id(results)["test_count"]["output"]
    assert "<b>=SUM(A1)" in output
    assert results["output_format"] == results["test_output_format"] == "text"


def test_a_hidden_check_shows_only_its_rule_until_publication(submit_cold, container):
    body = ["if len(words) > 99: print(words); raise ValueError(words[0])", "return right(words)"]
    results = submit_cold(with_function("count(words)", *body, base=f"{RIGHT}\nright = count"))
    assert failed(results) == {"test_count_many"}
    assert "concealed" not in json.dumps(results)
    assert results["stdout_visibility"] == "after_published" and "concealed" in container.stdout
    assert "line_of_a_hidden_check" not in container.stdout + json.dumps(results)
    assert all(test["visibility"] == "visible" for test in results["tests"])


@pytest.mark.slow
def test_results_are_valid_from_the_start_and_grow(container):
    container.upload({"tally.py": with_function("slope(x)", "while True: pass")})
    process, scores = container.start(), []
    while process.poll() is None:
        if container.results_file.exists():
            scores.append(container.results()["score"])
        time.sleep(0.01)
    assert scores[0] == 0 and scores == sorted(scores)
    assert 70 in scores  # Public checks are done, while the last of them hangs.


def test_a_broken_image_still_gives_a_result(container):
    container.upload({"tally.py": RIGHT})
    results = container.run(AUTOGRADER_PYTHON="/no/python")
    assert results["extra_data"]["grader_error"] and "contact the staff" in results["output"]


@pytest.mark.slow
def test_verdicts_do_not_depend_on_load_or_hash_seed(submit_cold):
    source = with_function(
        "commonest(words, k)", "return sorted(set(words), key=words.count)[::-1][:k]"
    )
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(3)]
    try:
        runs = [submit_cold(source, PYTHONHASHSEED=str(seed)) for seed in range(10)]
    finally:
        for process in busy:
            process.kill()
            process.wait()
    assert failed(runs[0]) == {"test_commonest"}
    assert all(results["tests"] == runs[0]["tests"] for results in runs)


@pytest.mark.slow
def test_a_thread_that_waits_for_a_core_is_not_charged(container):
    source = f"""{RIGHT}
import threading, time
def work():
    while time.thread_time() < 0.5: pass
(thread := threading.Thread(target=work)).start()
thread.join()
"""
    container.upload({"tally.py": source})
    cores = psutil.Process().cpu_affinity()
    psutil.Process().cpu_affinity(cores[:1])
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(8)]
    try:
        assert container.run()["score"] == 100
    finally:
        psutil.Process().cpu_affinity(cores)
        for process in busy:
            process.kill()
            process.wait()
