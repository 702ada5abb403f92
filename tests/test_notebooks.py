"""Grading a notebook, or Colab's export of one."""

import json
import sys
import tracemalloc
from pathlib import PurePosixPath

import pytest
from harness import (
    RIGHT,
    listing_of,
    lost,
    needs_confinement,
    recording_of,
    run,
    warm_grader,
    with_function,
)
from sample_notebooks import cells_of, export, notebook, texts_of

from gradeprop.files import unzipped, zipped
from gradeprop.judge.intake import take_in
from gradeprop.judge.uploads import Entry
from gradeprop.notebooks import reading, selecting

CELLS = cells_of(RIGHT)
SOLVED = notebook(*CELLS)
SLOPE = "def slope(x):\n    return FACTOR * x**2"
# Each would spoil `slope` if it ran.
SPOILS = "np.power = slope.__code__ = (lambda x: x).__code__"


@pytest.fixture(scope="module")
def recording(tally):
    return recording_of(tally, "tally")


@pytest.fixture(scope="module")
def grade(recording):
    with warm_grader(recording) as report:
        yield report


@pytest.fixture(scope="module")
def take(recording):
    return lambda files: take_in(lambda: listing_of(files), recording)


@pytest.fixture(scope="module")
def module_of(take):
    """The text of the module that stands for these cells, and its namespace once it has run."""

    def convert(*cells, form=notebook):
        submission = take({"tally.ipynb" if form is notebook else "copy.py": form(*CELLS, *cells)})
        source = submission.solution.files["tally.py"].decode()
        exec(source, names := {"__name__": "tally"})
        return source, names

    return convert


@pytest.mark.parametrize(
    "name",
    [
        "tally.ipynb",
        "Copy of tally.ipynb",
        "Copy_of_tally (1).ipynb",
        "tally.ipynb.json",
        "tally.ipynb (2).txt",
        "tally.ipynb のコピー",
        "Untitled0.IPYNB",
        "Copy of tally",
        "tally.json",
        "tally.py",
        "work/hw1.ipynb",
    ],
)
def test_any_name_will_do(take, name):
    submission = take({name: SOLVED, "tally.ipynb - Colab.pdf": "%PDF"})
    assert b"def slope" in submission.solution.files["tally.py"]
    assert submission.notes == (
        f"Graded the definitions in {name}, without running its other code.",
    )


CLUTTER = [
    "md # Tallies, with $\\underbrace{x}$",
    "!pip install torch's \\\n  numpy\n%matplotlib inline\nimport matplotlib.pyplot as plt",
    "from google.colab import drive\ndrive.mount('/content/drive')\n%cd /content/drive",
    "pip install einops",
    "%%bash\nfor count in 1 2; do echo; done",
    "np.sum?\nfiles = !ls\nawait drive.flush()",
    "%%timeit\ndef count(words): return 1",
    "while True: pass",
    f"for epoch in range(2):\n    {SPOILS}",
    "def plot(:\n    plt.plot()",
    "if __name__ == '__main__':\n    slope = None",
]


@pytest.mark.parametrize(("name", "form"), [("hw.ipynb", notebook), ("copy_of_tally.py", export)])
def test_training_magics_and_mounts_neither_run_nor_cost(grade, name, form):
    timed = (
        "%%capture\n%%time\ndef slope(x):\n    !nvidia-smi\n    %time y = 3 * x**2\n    return y"
    )
    report = grade({name: form(*CLUTTER, *CELLS[:-1], timed, *CLUTTER)})
    assert (lost(report), report.score) == ({}, 100)
    others = [note for note in report.notes[1:] if "it looks like training" not in note]
    # In an export, a line of bad syntax could be a part of any cell.
    assert all(form is export and "pip install einops" in note for note in others)


NEEDED = {
    "a constant": ["FACTOR = 3", SLOPE],
    "a later constant": [SLOPE, "FACTOR = 3", "print(slope(1))"],
    "a corrected constant": ["FACTOR = 2", SLOPE, "FACTOR = 3"],
    "the last definition": ["FACTOR = 3", "def slope(x): return unknown(RAN)", SLOPE],
    "a helper's result": ["N = 3", "def f(): return N", "FACTOR = f()", "N = 4", SLOPE],
    "a loop": ["FACTOR = 0\nfor i in range(3):\n    FACTOR += 1", SLOPE],
    "a table": ["T = {}", "def slope(x): return T[1] * x**2", "T[1] = 3", "print(slope(1))"],
    "a filled list": ["T = []\nT.append(3)", "def slope(x): return T[0] * x**2"],
    "a set-up function": ["def init():\n    global FACTOR\n    FACTOR = 3", SLOPE, "init()"],
    "a filling function": ["def fill(t): t.append(3)", "T = []; fill(T); FACTOR = T[0]", SLOPE],
    "an added method": ["class A: ...", "def slope(x): return A().f(x)", "A.f = lambda _, x: 12"],
    "a registry": [
        "OPS = {}\ndef register(f): OPS[f.__name__] = f",
        "@register\ndef cube(x): return 3 * x**2",
        "def slope(x): return OPS['cube'](x)",
    ],
    "a decorator that adds a method": [
        "def add_to(c): return lambda f: setattr(c, f.__name__, f)\nclass A: ...",
        "@add_to(A)\ndef f(self, x): return 3 * x**2",
        "def slope(x): return A().f(x)",
    ],
    "a wrapper": ["def slope(x): return x**2\nold = slope", "def slope(x): return 3 * old(x)"],
    "an alias": ["def mine(x): return 3 * x**2", "def slope(x): return 0", "slope = mine"],
    "a lambda": ["def slope(x): return 0", "slope = lambda x: 3 * x**2"],
    "a fallback": [
        "try:\n    from google import FACTOR\nexcept ImportError:\n    FACTOR = 3",
        SLOPE,
    ],
    "a star": ["from math import *", "def slope(x): return floor(3.5) * x**2"],
    "a name in a string": ["def f(): return 3", "def slope(x): return globals()['f']() * x**2"],
    "one line": ["import math, RAN; print('RAN'); FACTOR = math.floor(3.5)", SLOPE],
    "an indented cell": ["  FACTOR = 3", SLOPE],
    "a late __future__": ["from __future__ import annotations", "def slope(x: No): return 12"],
    "display": ["def slope(x):\n    display(x)\n    return 12"],
    "a line that starts with %": ["!ls\nFACTOR = (7\n  % 4)", SLOPE],
    "the file itself": ["%%writefile tally.py\nFACTOR = 3\n" + SLOPE, "from tally import *"],
}
EXPERIMENTS = {
    "a constant": "FACTOR = len('RAN') + 1\nprint(slope(1))",
    "a loop's variable": "for FACTOR in (1, 2): print('RAN')",
    "a result": "slope = slope(len('RAN'))",
    "data": "count, slope = 'RAN', None",
    "a library's version": "from math import sqrt as slope  # RAN",
    "a module's name": "np = 'RAN'",
    "a builtin": "sorted = 'RAN'",
    "a compiled version": "slope = torch.compile(slope)  # RAN",
    "training": "def fit_it(): loss.backward()\ndef go(): return fit_it()\nFACTOR = go()  # RAN",
}


@pytest.mark.parametrize("form", [notebook, export])
@pytest.mark.parametrize("case", NEEDED)
def test_what_the_definitions_need_is_run(module_of, case, form):
    form = notebook if case == "an indented cell" else form  # An export shows no cells.
    source, names = module_of(*NEEDED[case], form=form)
    assert names["slope"](2) == 12 and "print(" not in source and "RAN" not in source


@pytest.mark.parametrize("case", EXPERIMENTS)
def test_an_experiment_that_rebinds_a_name_leaves_the_definitions_alone(module_of, case):
    source, names = module_of("FACTOR = 3", SLOPE, EXPERIMENTS[case], "print(slope(2))")
    assert names["slope"](2) == 12 and names["commonest"](["a"], 1) == ["a"]
    assert "RAN" not in source


def test_a_rebinding_that_is_left_out_is_told(take):
    cells = [*CELLS, "FACTOR = 3", SLOPE, "# Try it.\nFACTOR = 4", "print(slope(1))"]
    assert take({"a.ipynb": notebook(*cells)}).notes[1] == (
        "a.ipynb, cell 9, line 2 was not run: it looks like part of an experiment. "
        "`FACTOR` keeps its earlier value; to change it, do so where it is first set."
    )
    line = export(*cells).split("\n").index("FACTOR = 4") + 1
    assert take({"a.py": export(*cells)}).notes[1].startswith(f"a.py, line {line} was not run")


def test_what_is_only_said_again_is_no_experiment(take):
    again = "from numpy import linalg as la\nFACTOR = 3\nprint(slope(1))"
    cells = ["import numpy.linalg as la\nFACTOR = 3", f"{SLOPE} * la.norm([1])", again]
    assert len(take({"a.ipynb": notebook(*CELLS, *cells)}).notes) == 1


def test_helper_modules_are_those_beside_it_and_those_that_it_writes(grade):
    cells = ["%%writefile three.py\nONE = 1", "%%writefile -a three.py\nFACTOR = 3 * ONE"]
    cells += [
        "%%writefile ../out.py\n",
        "from three import FACTOR",
        SLOPE,
        "from mine import count",
    ]
    others = {"mine.py": RIGHT, "plots.ipynb": notebook("1", outputs=["x" * 21 * 2**20])}
    report = grade({"tally.ipynb": notebook(*CELLS, "def count(words): ...", *cells)} | others)
    assert (report.score, len(report.notes)) == (100, 1)


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("# A note.\ndef slope(x):\n    return x.nothing", "a b.ipynb, cell 7, line 3, in slope"),
        (
            "def slope(x):\n    y = x**2\n    return y * -3",
            "Look at line 3 of cell 7 of a b.ipynb:",
        ),
        ("\ndef slope(x):\n    return (x", "the code at a b.ipynb, cell 7, line 3 was skipped"),
        ("def slope(x):\n    if x:\n    return x", "after 'if' statement in cell 7, line 2"),
        (f"import scipy as s\nFACTOR = s.e\n{SLOPE}", "Skipped with it: cell 7, line 2."),
        ("de slope(x):\n    return x", "Skipped the code at a b.ipynb, cell 7, line 1"),
    ],
)
def test_messages_give_the_cell_and_the_line(grade, cell, said):
    report = grade({"a b.ipynb": notebook("md Text.", *CELLS[:-1], cell)})
    told = "\n".join([*lost(report).values(), *report.notes])
    assert report.score == 80 and said in told and "tally.py" not in told


def test_the_work_is_found_among_the_handouts_files(tally, take):
    issued = unzipped((tally / "dist/tally/handout.zip").read_bytes())
    stubs, edition = issued["tally/tally.py"].decode(), issued["tally/tally.ipynb"]
    begun = with_function("slope(x)", "return 1", base=stubs)
    marked = notebook(*texts_of(edition), *CELLS, "FACTOR = 3  # chosen", SLOPE)
    for files, notes in [
        ({"tally/tally.py": RIGHT + "# chosen"}, 0),
        ({"tally/Untitled.ipynb": marked}, 2),
        ({"tally/tally.ipynb": marked, "tally/tally.py": begun}, 2),
        ({"tally/tally (1).ipynb": marked, "tally/tally_1.py": export(*CELLS)}, 3),
        ({"tally/tally.py": RIGHT + "# chosen", "tally/tally.ipynb": SOLVED}, 2),
        ({"tally/tally.py": RIGHT + "# chosen", "tally/tally.ipynb": "{"}, 2),
    ]:
        texts = {name: text.encode() for name, text in files.items()}
        submission = take({"upload.zip": zipped(issued | texts)})
        assert b"# chosen" in submission.solution.files["tally.py"], files.keys()
        assert len(submission.notes) == notes, submission.notes
    assert "Several files" in take({"a.ipynb": SOLVED, "b.ipynb": SOLVED}).problem
    assert take({"bpe.ipynb": notebook("def encode(text): ...")}).is_for_another


DAMAGED = {
    "it is empty": "",
    "it ends too early": SOLVED[:-200],
    "git's conflict markers": SOLVED.replace("\n", "\n<<<<<<< HEAD\n", 1),
    "it is not UTF-8": SOLVED.encode("utf-16"),
    "a web page": "<!DOCTYPE html><html>",
    "from before 2015": '{"nbformat": 3, "worksheets": []}',
    "malformed: expected ',' or '}' (byte": SOLVED.replace(",", "", 1),
    "got `int`": '{"cells": [{"cell_type": "code", "source": 1}]}',
    "nested too deeply": '{"metadata": ' + "[" * 10**6,
    "over 5,000 cells": notebook(*["1"] * 5001),
    "over 256 KB of code": notebook(*["#" * 2**16] * 4),
    "over 20,000 lines": json.dumps({"cells": [{"cell_type": "code", "source": "\n" * 20_001}]}),
    "over 20,000 statements": notebook("import " + ", ".join(["a"] * 20_001)),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_notebook_is_told_the_cause(take, recording, cause):
    problem = take({"hw.ipynb": DAMAGED[cause], "tally.py": recording.stubs}).problem
    assert problem.startswith("hw.ipynb") and cause in problem


def test_pasted_data_and_pictures_do_not_count_as_code(grade):
    report = grade({"a.ipynb": notebook(f"TEXT = '{'x' * 2**20}'", *CELLS)})
    assert report.score == 100 and "Cell 1 of a.ipynb has over 128 KB" in report.notes[1]
    picture = f"md ![a](data:image/png;base64,{'A' * 2**20})"
    assert grade({"untitled0.py": export(picture, *CELLS)}).score == 100


def test_the_limits_on_size_and_on_work(take, recording, monkeypatch):
    read = []
    entry = Entry(9, lambda: read.append(1) or b"{}")
    many = {PurePosixPath(f"tally{n}.{end}"): entry for n in range(99) for end in ("py", "ipynb")}
    assert take_in(lambda: many, recording).problem and len(read) <= 50
    monkeypatch.setattr(selecting, "MAX_STEPS", 10)
    assert "in too many ways" in take({"hw.ipynb": SOLVED}).problem
    monkeypatch.setattr(reading, "MAX_NOTEBOOK_BYTES", 100)
    assert "Clear its outputs" in take({"hw.ipynb": SOLVED}).problem


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + SOLVED.replace("\n", "\r\n").encode(),
        SOLVED.replace("\\n", "\\r\\n"),
        json.dumps({"cells": [{"cell_type": "code", "source": RIGHT}]}),
        notebook(*CELLS, outputs=["half of an emoji"]).replace("emoji", "\\ud83d"),
        notebook(*CELLS, outputs=["nan"]).replace('"nan"', "NaN"),
        notebook(*CELLS, "x = '\0'", "x = " + "(" * 500, "x = " + "1+" * 20_000 + "1"),
    ],
    ids=["BOM", "CRLF", "one string", "a lone surrogate", "NaN", "cells that cannot be parsed"],
)
def test_what_jupyter_would_open_is_read(take, content):
    assert b"def slope" in take({"hw.ipynb": content}).solution.files.get("tally.py", b"")


@needs_confinement
def test_50_mb_of_outputs_are_graded_on_gradescope_and_never_built(container, take):
    lines = json.dumps(["loss 0.123\n"] * 750_000)
    content = notebook(*CELLS, outputs=["LINES"]).replace('"LINES"', lines).encode()
    assert len(content) > 50 * 2**20
    tracemalloc.start()
    take({"hw.ipynb": content})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * 2**20
    container.upload({"Copy of tally.ipynb": content})
    assert container.run()["score"] == 100


def test_the_judge_loads_no_library_for_notebooks_without_need(tally, tmp_path):
    edition = texts_of((tally / "dist/tally/tally.ipynb").read_bytes())
    (tmp_path / "a.ipynb").write_text(notebook(*edition, *CELLS))
    (tmp_path / "b.ipynb").write_text(notebook(*CELLS, "files = !ls"))
    (tmp_path / "recording").write_bytes(
        unzipped((tally / "dist/tally/autograder.zip").read_bytes())["recording.msgpack"]
    )
    script = """
import sys
from gradeprop.gradescope.autograder import Path, read_recording, read_submission
for name in ("a.ipynb", "b.ipynb"):
    read_submission(Path(name), read_recording(Path("recording")))
    print(sorted({"IPython", "nbformat"} & sys.modules.keys()))
"""
    assert run(sys.executable, "-c", script, cwd=tmp_path) == "[]\n['IPython']\n"
