"""The notebook that `build` makes of a handout, and a reference that is a notebook."""

import re
import shutil

import nbformat
import pytest
from harness import (
    RIGHT,
    code_blocks,
    edit,
    gradeprop,
    listing_of,
    recording_of,
    warm_grader,
    write_files,
)
from notebook_kernel import kernel
from sample_notebooks import cells_of, notebook, solved, texts_of
from test_packages import COURSE, FLAT

from gradeprop.errors import AuthoringError
from gradeprop.files import unzipped
from gradeprop.judge.intake import take_in
from gradeprop.notebooks.flattening import in_order_of, pieces_of
from gradeprop.staff.leaks import require_no_solutions

WRONG_SLOPE = "def slope(x):\n    y = x**2\n    return y * -3"
NOTEBOOK = "reference/tally/tally.ipynb"
DRAFT = "def shares(x):\n    return x / np.add.reduce(x, -1)[..., None]"
TA_CELLS = [
    "md The answer is a secret remark.",
    "%pip install matplotlib\nimport matplotlib.pyplot as plt",
    DRAFT + "\n\n" + cells_of(RIGHT)[-1].replace("3 *", "4 *"),
    *cells_of(RIGHT),
    "# Another secret remark.\nx = np.ones(3)\nplt.plot(slope(x))\nraise SystemExit",
]


def edition_of(course, name="tally"):
    return texts_of((course / f"dist/{name}/{name}.ipynb").read_bytes())


def test_the_edition_has_the_lesson_and_each_stub_with_its_check(tally):
    content = unzipped((tally / "dist/tally/handout.zip").read_bytes())["tally/tally.ipynb"]
    nbformat.validate(nbformat.reads(content.decode(), 4))
    cells = texts_of(content)
    assert cells == edition_of(tally) and '"pip", "install"' in cells[0]
    assert "A small assignment" in cells[1] and cells[-1].startswith("md ## What to upload")
    for name in ("count", "commonest", "shares", "slope"):
        [place] = [n for n, text in enumerate(cells) if text.startswith(f"def {name}(")]
        assert cells[place].endswith("raise NotImplementedError")
        assert cells[place + 1] == f"%gradeprop test {name}"


def test_a_numbered_section_comes_before_its_stub_and_the_end_names_the_upload(course):
    lesson = "# T\n## 1 and 2. Words\n```\n# 3 is no heading\n```\n## 4. Slope\n## Afterwards\n"
    write_files(course, {"assignments/tally/README.md": lesson, "reference/tally/w.npy": "1"})
    edit(course / "assignments/tally/assignment.toml", '"Shares"', '"Shares"\nupload = "w.npy"')
    gradeprop("build", cwd=course)
    cells = edition_of(course)
    starts = [found[1] for t in cells if (found := re.match(r"(?:md #+|def) (\w+)", t))]
    assert starts[:9] == "T Working 1 count commonest shares 4 slope Afterwards".split()  # noqa: SIM905
    assert "`w.npy`, of 10 MB at most" in cells[-1]
    assert "w.npy" in unzipped((course / "dist/tally/solution.zip").read_bytes())


def test_a_student_who_works_in_the_notebook_tests_packs_and_updates(course, handout):
    cells = solved(edition_of(course), RIGHT, "tally")
    reads_a_file = "def slope(x):\n    return int(open('n.txt').read()) * x**2"
    work = notebook(*cells, reads_a_file, "open('big.txt')")
    write_files(handout, {"tally.ipynb": work, "n.txt": "3", "big.txt": ""})
    assert "90 / 90" in gradeprop("pack", cwd=handout)
    packed = unzipped((handout / "tally-submission.zip").read_bytes())
    assert packed.keys() == {"tally.py", "n.txt", "handout_version.txt"}

    edit(course / "reference/tally/tally.py", "sum of cubes", "cubes' sum")
    gradeprop("build", cwd=course)
    output = gradeprop("update", course / "dist/tally/handout.zip", cwd=handout)
    assert "The new one is tally.new.ipynb" in output
    assert (handout / "tally.ipynb").read_text() == work
    assert "cubes' sum" in (handout / "tally.new.ipynb").read_text()
    write_files(handout, {"tally.ipynb": notebook(*cells_of(RIGHT), WRONG_SLOPE)})
    output = gradeprop("explain", "slope", cwd=handout, code=1)
    assert "cell 7, line 3  return y * -3    <- the trouble starts here" in output


def test_a_packages_modules_become_cells_in_an_order_that_runs():
    stubs = """__file__ = 'p/__init__.py'
from .b import g as h
__file__ = 'p/a.py'
from . import b
from .b import K
def f(k=K):
    from .b import g
if __name__ == "__main__":
    f()
__file__ = 'p/b.py'
"Rules."
K = 1
# On g.
def g(): ...
"""
    assert [piece.text for piece in pieces_of(stubs, "p")] == [
        "Rules.",
        "K = 1",
        "# On g.\ndef g(): ...",
        "from p.b import g as h",
        "from p import b",
        "def f(k=K):\n    from p.b import g",
    ]
    more = pieces_of(f"{stubs}def last(): ...", "p")
    ordered = in_order_of(more, {"f": 1, "g": 2, "last": 3})
    assert [p.defines or p.text for p in ordered if "import" not in p.text[:20]] == [
        "Rules.",
        "K = 1",
        "f",
        "g",
        "last",
    ]
    with pytest.raises(AuthoringError, match=r"p/a\.py and p/b\.py: each define g"):
        pieces_of(stubs.replace("def f", "def g"), "p")


def test_a_notebook_does_for_a_package(once):
    stats = once("stats", lambda path: gradeprop("build", cwd=write_files(path, COURSE)))
    cells = edition_of(stats, "stats")
    issued = {
        name: content
        for name, content in unzipped((stats / "dist/stats/handout.zip").read_bytes()).items()
        if name.endswith((".py", ".ipynb"))
    }
    inner = "def mean(xs):\n    from stats.sums import add_up\n    return add_up(xs) / len(xs)"
    work = notebook(*cells, FLAT, inner, "from stats.means import spread")
    assert any("Your answer to 3. Why divide?" in text for text in cells)
    with warm_grader(recording_of(stats, "stats")) as grade:
        assert grade(issued | {"stats/Untitled.ipynb": work}).score == 95
        assert "ends too early" in grade(issued | {"stats/stats.ipynb": work[:-9]}).problem
        assert {check.status for check in grade(issued).checks} == {"not started"}


@pytest.fixture
def in_a_notebook(course):
    """The sample course, with its reference as a notebook whose outputs show a solution."""
    (course / "reference/tally/tally.py").unlink()
    return write_files(course, {NOTEBOOK: notebook(*TA_CELLS, outputs=["secret output", RIGHT])})


def test_a_reference_as_a_notebook_gives_the_same_handout_and_nothing_more(tally, in_a_notebook):
    gradeprop("build", cwd=in_a_notebook)
    for name in ("handout.zip", "autograder.zip", "solution.zip"):
        files = unzipped((in_a_notebook / "dist/tally" / name).read_bytes())
        own = b"".join(data for name, data in files.items() if not name.endswith(".whl"))
        assert not re.search(rb"secret (remark|output)|add\.reduce|plt", own)
    stubs = [(c / "assignments/tally/tally.py").read_text() for c in (tally, in_a_notebook)]
    assert stubs[0].split() == stubs[1].split() and edition_of(tally) == edition_of(in_a_notebook)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3 * x**2", "3 * x**", "tally.ipynb:cell 9:4: SyntaxError"),
        ("import numpy as np", "import nothing as np", "tally.ipynb:cell 5:1: the file raised"),
        ("3 * x**2\\n", "3 * x**2 # END SOLUTION\\n", "tally.ipynb:cell 9:4: a solution marker"),
        ('"cells"', "cells", "tally.ipynb cannot be read"),
    ],
)
def test_a_fault_in_such_a_reference_names_its_cell(in_a_notebook, old, new, message):
    cells = [cell.replace(old.replace("\\n", "\n"), new.replace("\\n", "\n")) for cell in TA_CELLS]
    write_files(in_a_notebook, {NOTEBOOK: notebook(*cells).replace('"cells"', new, old[0] == '"')})
    assert message in gradeprop("build", cwd=in_a_notebook, code=2)


def test_the_leak_scan_reads_notebooks_on_both_sides(in_a_notebook):
    short_lines = "    for word in words:\n        counts[word] = counts.get(word, 0) + 1\n"
    coloured = short_lines.replace("for", "\x1b[31mfor\x1b[0m").replace("get", "\x1b[1mget")
    for content in (short_lines, notebook(short_lines), notebook("f??", outputs=[coloured])):
        with pytest.raises(AuthoringError, match=r"tally\.ipynb:cell 6:\d: this solution text"):
            require_no_solutions(in_a_notebook, "handout.zip", {"demo": content.encode()})
    copy = {"copy": (in_a_notebook / NOTEBOOK).read_bytes()}
    with pytest.raises(AuthoringError, match="a copy of this"):
        require_no_solutions(in_a_notebook, "handout.zip", copy)


@pytest.mark.slow
def test_the_commands_in_a_kernel(tally, tmp_path):
    shutil.copy(tally / "dist/tally/handout.zip", tmp_path / "handout (1).zip")
    with kernel(tmp_path) as run:
        ready, *_ = run(edition_of(tally)[0], "import numpy as np")
        folder = tmp_path / "tally"
        assert str(folder) in ready and "Installing" not in ready
        assert run("%gradeprop test slope") == ["The checks will run after the cell of slope.\n"]
        write_files(folder, {"tally_old.py": RIGHT})
        stub = "def slope(x): raise NotImplementedError"
        assert "(not started)" in run(f"{stub}\n%gradeprop test 4")[0]

        *_, shown, steps = run(WRONG_SLOPE, "%gradeprop test 4", "gradeprop explain 4")
        assert "Look at line 3 of cell [5] of this notebook" in shown and "pytest" not in shown
        assert "cell [5], line 3  return y * -3    <- the trouble starts here" in steps
        assert "'x': array" in run("import gradeprop\ngradeprop.failing_input('test_slope')")[0]
        assert "too slow, or endless" in run("def slope(x):\n  while 1: 0", "%gradeprop test 4")[1]

        # A cell that is edited and run again counts, and an experiment does not.
        run("FACTOR = 2", *cells_of(RIGHT), "def slope(x): return FACTOR * x**2", "FACTOR = 3")
        shown = run("FACTOR, a, b = 4, 5, 6", "slope(1)", "%gradeprop test")[-1]
        assert "90 / 90" in shown and "`FACTOR` keeps its earlier value" in shown
        # A stop button's signal goes to the idle worker too.
        run("import psutil\nfor p in psutil.Process().children(): p.send_signal(2); p.wait()")
        assert "90 / 90" in run("%gradeprop pack")[0]
        write_files(folder, {"script.py": "from tally import *\nprint(slope(2))"})
        assert run("%run script.py") == ["16\n"]
    assert "raise NotImplementedError" in (folder / "tally.py").read_text()
    with warm_grader(recording_of(tally, "tally")) as grade:
        assert grade({"a.zip": (folder / "tally-submission.zip").read_bytes()}).score == 100


@pytest.mark.slow
def test_the_students_page_on_what_runs(norms):
    [example] = code_blocks("docs/students.md", "python", "Notebooks")
    files = listing_of({"a.ipynb": notebook(*cells_of(example))})
    source = take_in(lambda: files, recording_of(norms, "norms")).solution.files["norms.py"]
    exec(source, names := {})
    assert names["EPSILON"] == 1e-6 and "length" in names


@pytest.mark.slow
def test_the_authoring_guides_notebook(tmp_path):
    blocks = code_blocks("docs/authoring.md", "(?:python|toml)", "Tutorial")
    files = {block.split()[1]: block for block in blocks}
    del files["reference/signals/signals.py"]
    example, *_ = code_blocks("docs/authoring.md", "python", "A reference as a notebook")
    files["reference/signals/signals.ipynb"] = notebook(*example.split("# %%\n")[1:])
    files["reference/signals/solutions/again.ipynb"] = files["reference/signals/signals.ipynb"]
    output = gradeprop("verify", cwd=write_files(tmp_path, files))
    assert "✓ signals: 2 right solutions, 1 mistake" in output
