"""A stray line costs only the exercises that need it, and the student is told of it."""

import contextlib
import json
import sys
from unittest import mock

import msgspec
import pytest
from harness import (
    RIGHT,
    copy_of,
    edit,
    gradeprop,
    lost,
    needs_confinement,
    recording_of,
    run,
    warm_grader,
    with_function,
    write_files,
)
from msgspec.structs import replace

from gradeprop.grader_rules.libraries import Grader
from gradeprop.judge.verdicts import KeptVerdicts
from gradeprop.model.messages import MAX_SKIPPED
from gradeprop.sandbox.confined_launcher import confined_launcher
from gradeprop.sandbox.trusted_launcher import InProcessLauncher

pytestmark = [needs_confinement, pytest.mark.xdist_group("stray lines")]

NEXT_LINE = RIGHT.count("\n") + 1
SHARES = {"test_shares", "test_shares_add_up"}
SHARES_BODY = "return x / x.sum(-1, keepdims=True)"


def with_limits(recording, **limits):
    config = replace(recording.config, limits=replace(recording.config.limits, **limits))
    return replace(recording, config=config)


def line_of(text, source):
    return source[: source.index(text)].count("\n") + 1


@pytest.fixture(scope="module")
def recording(tally):
    return recording_of(tally, "tally")


@pytest.fixture(scope="module")
def launcher(recording, tally):
    with confined_launcher(recording, [tally]) as started:
        yield contextlib.nullcontext(started)


@pytest.fixture(scope="module")
def graded(recording, launcher):
    with warm_grader(recording, launcher) as report:
        yield report


@pytest.fixture(scope="module")
def local(recording):
    with warm_grader(recording) as report:
        yield report


UNNEEDED = {
    "import matplotlib": "no module named 'matplotlib'",
    "import pandas as pd": "no module named 'pandas'",
    "import gradeprop": "no module named 'gradeprop'",
    "from google.colab import drive": "no module named 'google'",
    "from math import nothing": "cannot import name 'nothing'",
    "!pip install torch's \\\n  numpy": "only in a notebook",
    "%matplotlib inline": "only in a notebook",
    "%%time": "only in a notebook",
    "files = !ls": "SyntaxError",
    "print(count(['a'])": "never closed",
    "print 'done'": "SyntaxError",
    "return 1": "outside function",
    "from __future__ import annotations": "beginning of the file",
    "import sys; sys.exit()": "sys.exit()",
    "input()": "waits for input()",
    "assert count([]) == 1": "AssertionError",
    "np.ones(10**9)": "MemoryError",
}


@pytest.mark.parametrize(("line", "cause"), UNNEEDED.items())
def test_a_line_that_nothing_needs_costs_nothing_in_either_place(graded, local, line, cause):
    source = RIGHT.replace("def shares", f"{line}\ndef shares")
    report = graded(source)
    [note] = report.notes
    assert report.score == 100 and cause in note
    assert f"tally.py, line {line_of(line, source)}," in note
    assert ((here := local(source)).score, here.notes) == (100, report.notes)


def test_a_clean_file_is_imported_as_python_would(graded):
    source = (
        '"""Mine."""\nfrom __future__ import annotations\n'
        + RIGHT
        + "x: Later = 1\nassert (__doc__, __annotations__) == ('Mine.', {'x': 'Later'})\n"
        + "try:\n    import fast\nexcept ImportError:\n    fast = None\nassert not fast\n"
    )
    report = graded({"tally.py": source, "fast.py": "import numba"})
    assert (report.score, report.notes) == (100, [])


def test_a_call_to_an_unfinished_stub(graded):
    report = graded(with_function("slope(x)", "raise NotImplementedError") + "print(slope(1))")
    assert report.score == 80 and lost(report) == {"test_slope": "Not started."}
    assert "print(slope(1))" in report.notes[0] and "in slope" in report.notes[0]


BROKEN_SHARES = {
    "a typo": (SHARES_BODY, "return x / / 2"),
    "an open bracket": (SHARES_BODY, "return x / x.sum(-1, keepdims=True"),
    "a bracket too many": (SHARES_BODY, "return x)"),
    "an open string": (SHARES_BODY, "return 'x"),
    "an open docstring": ('"""Each row of positive numbers, divided by its sum."""', '"""Each'),
    "no colon": ("def shares(x: np.ndarray) -> np.ndarray:", "def shares(x)"),
    "an open header": ("def shares(x: np.ndarray) -> np.ndarray:", "def shares(x:"),
    "an indented header": ("def shares", " def shares"),
    "an indented line": (SHARES_BODY, "  return x"),
    "a line at the margin": (f"    {SHARES_BODY}", "y = x\n    return y"),
    "an error that the parser misses": (SHARES_BODY, "break"),
}


@pytest.mark.parametrize(("old", "new"), BROKEN_SHARES.values(), ids=BROKEN_SHARES)
def test_a_syntax_error_costs_its_function(graded, old, new):
    report = graded(source := RIGHT.replace(old, new))
    place = f"tally.py, line {line_of(old, RIGHT) + new.count(chr(10))}"
    assert lost(report).keys() == SHARES, source
    [note], told = report.notes, lost(report)["test_shares"]
    assert place in note and place in told and "This needs `shares`" in told
    assert "AttributeError" not in told


def test_a_stand_in_takes_a_broken_functions_place(graded):
    report = graded(RIGHT.replace("counts = {}", "counts = {"))
    assert lost(report).keys() == {"test_count", "test_count_many"}


CLASS = """
class Base:
    def shares(self, x):
        return x

class Maths(Base):
    def shares(self, x):
        return x / x.sum(-1, keepdims=True)

    @staticmethod
    def slope(x):
        return 3 * x**2

shares, slope = lambda x: Maths().shares(x), Maths.slope
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("True)", "True"),
        ("return x /", "return x / /"),
        ("return x /", "y = 1\n          return x /"),
    ],
)
def test_a_syntax_error_costs_one_method(graded, old, new):
    told = lost(graded(RIGHT + CLASS.replace(old, new)))
    assert told.keys() == SHARES and "This needs `Maths.shares`" in told["test_shares"]


def test_a_notebooks_line_inside_a_block(graded):
    source = RIGHT.replace("return 3", "%time x\n    if x is None:\n        !ls\n    return 3")
    report = graded(f"{source}\nassert '''\n!kept'''.endswith('kept') and (3\n% 2)")
    assert report.score == 100 and len(report.notes) == 2


def test_one_name_of_an_import_fails_alone(graded):
    head = "import pandas, os\nfrom math import nothing, sqrt\n"
    report = graded(with_function("slope(x)", "os.sep", "return sqrt(9) * x**2", base=head + RIGHT))
    assert report.score == 100 and len(report.notes) == 2


def test_a_check_that_needs_the_line_shows_its_error_and_traces_stay_true(graded):
    source = "!ls\nimport scipy\nTHREE = scipy.three\n" + RIGHT.replace("3 * x", "THREE * x")
    report = graded(source := source.replace(SHARES_BODY, "return 1 // 0"))
    told = lost(report)
    assert "needs `THREE`" in told["test_slope"] and "NameError" not in told["test_slope"]
    assert "tally.py, line 2" in told["test_slope"] and "'scipy'" in told["test_slope"]
    assert f"line {line_of('1 // 0', source)}, in shares\n    return 1 // 0" in told["test_shares"]
    assert "Skipped with it: line 3." in report.notes[1]


ANNOTATED = """
import dataclasses
Row = Float[np.ndarray, "d"]
power: Float[np.ndarray, ""] = 2

@dataclasses.dataclass
class Cube:
    factor: Float[np.ndarray, ""] = 3

def slope(x: Float[np.ndarray, "..."], *more: Row) -> Row | None:
    def inner(y: Row): return Cube(3).factor * y**power
    return inner(x)
"""


@pytest.mark.parametrize(
    "line",
    [
        "from jaxtyping import Float",
        "from jaxtyping import *",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from jaxtyping import Float",
    ],
)
def test_an_import_for_annotations_is_never_needed(graded, line):
    assert graded(f"{line}\n{RIGHT.replace('3 * x', 'x')}{ANNOTATED}").score == 100


def test_a_skipped_line_excuses_no_other_annotation(graded):
    source = RIGHT.replace("slope(x: np.ndarray)", "slope(x: Misspelt)")
    assert graded(source).score == graded(f"import pandas\n{source}").score == 80


HELPER = (
    "import seaborn\n!ls\ndef cube(x): return 3 * x**2\ndef part(x): return x / / 2\nint('a')\n"
)


@pytest.mark.parametrize(
    "line",
    [
        "from lib.own import part, cube",
        "from lib.own import *",
        "try:\n    from lib.own import *\nexcept ImportError:\n    from .lib.own import *",
    ],
)
def test_a_helper_is_treated_alike(graded, line):
    source = RIGHT.replace("3 * x**2", "cube(x)").replace(SHARES_BODY, "return part(x)")
    report = graded({"tally.py": f"{line}\n{source}", "lib/own.py": HELPER})
    assert lost(report).keys() == SHARES and "lib/own.py, line 4" in lost(report)["test_shares"]
    assert [note.split(",")[1] for note in report.notes] == [f" line {n}" for n in (1, 2, 4, 5)]


def test_a_helper_that_a_function_imports_is_told_of_only_before_hidden_inputs(graded):
    source = with_function("slope(x)", "import late", "return 3 * x**2")
    report = graded({"tally.py": source, "late.py": "import seaborn"})
    assert report.score == 100 and "late.py, line 1" in report.notes[0]
    source = RIGHT.replace("counts = {}", "counts = {}\n    if len(words) > 99: import late")
    report = graded({"tally.py": source, "late.py": "import seaborn"})
    assert (report.score, report.notes) == (100, [])


HALF_DONE = {
    "a name": "for _ in [1]:\n    K = [3]\n    1 / 0",
    "an object": "K.insert(0, 3) or 1 / 0",
    "a file": "open('three', 'w').close() or 1 / 0",
}


@pytest.mark.parametrize("statement", HALF_DONE.values(), ids=HALF_DONE)
def test_what_a_skipped_statement_had_done_earns_nothing(graded, local, statement):
    body = "return (3 if os.path.exists('three') else K[0]) * x**2"
    source = with_function("slope(x)", body) + f"import os\nK = [1]\n{statement}"
    assert graded(source).score == local(source).score == 80
    assert graded(source.replace("1 / 0", "1")).score == 100


def test_code_in_a_broken_functions_string_stays_a_string(graded):
    text = 'def notes():\n    """\ndef slope(x):\n    return 3 * x**2\n"""\n    return / 2\n'
    assert graded(RIGHT.replace("3 * x", "x") + text).score == 80


def test_an_earlier_definition_counts_and_the_note_says_so(graded):
    report = graded(with_function("slope(x)", "return x +"))
    assert report.score == 100 and "other definition of `slope`" in report.notes[0]


def test_no_statement_leaves_its_mark_twice(graded, local, recording, tmp_path):
    source = f"{RIGHT}open('log', 'a').write('x')\nint('a')\nassert open('log').read() == 'x'"
    assert len(graded(source).notes) == len(local(source).notes) == 1
    write_files(tmp_path, {"tally.py": source})
    debugging = InProcessLauncher(replace(recording.setup, bannable=()), tmp_path)
    with (
        mock.patch.dict(sys.modules),
        mock.patch.object(sys, "path", sys.path.copy()),
        warm_grader(
            replace(recording, checks=recording.checks[:1]), contextlib.closing(debugging)
        ) as report,
    ):
        assert len(report(source).notes) == 1 and (tmp_path / "log").read_text() == "x"


def test_training_and_crashes_are_found_and_kept_with_the_verdicts(recording, launcher):
    source = f"{RIGHT}while True: pass\nimport os; os._exit(1)\nimport train"
    files, kept = {"tally.py": source, "train.py": "import time\ntime.sleep(99)"}, KeptVerdicts()
    quick = with_limits(recording, check_seconds=0.15)
    with warm_grader(quick, launcher) as grade:
        report = grade(files, kept=kept)
    assert report.score == 100 and len(report.notes) == 3
    assert f"line {NEXT_LINE}," in report.notes[0] and "__main__" in report.notes[0]
    assert "ended the Python process" in report.notes[1] and "train.py, line 2" in report.notes[2]
    with warm_grader(quick, contextlib.nullcontext(unused := mock.Mock())) as grade:
        assert grade(files, kept=kept).notes == report.notes and not unused.launch.called


def test_any_number_of_endless_statements_fits_the_total_time(recording, launcher):
    with warm_grader(
        with_limits(recording, check_seconds=0.15, total_seconds=4), launcher
    ) as grade:
        report = grade("while True: pass\n" * 40 + RIGHT)
    assert report.score == 100 and "Skipped with it: lines 4, 5" in report.notes[-1]


def test_notes_are_capped_and_a_hopeless_file_is_refused_quickly(graded):
    report = graded(RIGHT + "".join(f"import no{n}{'e' * 240}\n" for n in range(99)))
    assert report.score == 100 and len(report.notes) == MAX_SKIPPED
    assert max(map(len, report.notes)) < 700
    for junk in ("def f(:\n" * 2000, "x = (\n" * 2000, "!\n" * 20_000, "? " * 10**6):
        assert "SyntaxError" in graded(RIGHT + junk).problem


def test_an_oversized_note_from_a_worker_is_refused(graded):
    forgery = (
        "import sys\nskipping = sys.modules['gradeprop.worker.skipping']\n"
        "skipping.Skipper.news = lambda _: [skipping.Skipped('a', 1, 'b' * 999, '')]"
    )
    report = graded(RIGHT + forgery)
    assert "own channel" in report.problem and not report.notes


def test_syntax_too_new_for_the_grader_costs_its_function(recording):
    grader = msgspec.msgpack.encode(Grader((3, 9), {}, {}))
    source = RIGHT.replace("return 3", "match x:\n        case _: return 3")
    with warm_grader(replace(recording, setup=replace(recording.setup, grader=grader))) as report:
        [(check, told)] = lost(report(source)).items()
    assert check == "test_slope" and "the grader runs Python 3.9" in told


@pytest.mark.slow
def test_every_output_tells_the_student(handout, container, tally, tmp_path):
    source, note = f"{RIGHT}!pip install x\nint('a')", f"tally.py, line {NEXT_LINE},"
    write_files(handout, {"tally.py": source})
    for command in (["test", "--fresh"], ["pack"]):
        assert note in gradeprop(*command, cwd=handout)
    assert run(sys.executable, "-m", "pytest", cwd=handout).count(note) == 1
    assert note in gradeprop("grade", "tally", handout / "tally-submission.zip", cwd=tally)
    container.upload({"tally.py": source})
    assert note in (results := container.run())["output"] and results["score"] == 100
    write_files(tmp_path, {"class/ada/tally.py": source})
    gradeprop("regrade", "tally", tmp_path / "class", "--out", tmp_path / "out", cwd=tally)
    [path] = (tmp_path / "out/results").glob("*.json")
    assert note in json.loads(path.read_text())["output"]


EINOPS = """
import sys, torch
from einops import einsum, rearrange, reduce
from einops.layers.torch import Reduce
from jaxtyping import Array, Float
from torch import Tensor

def length(x: Float[Tensor, "... d"]) -> Float[Array, "..."]:
    assert "torch._dynamo" not in sys.modules
    return reduce(x * x, "... d -> ...", "sum").sqrt()

def direction(x: Float[Tensor, "... d"]) -> Float[Tensor, "... d"]:
    return x / rearrange(einsum(x, x, "... d, ... d -> ...").sqrt(), "... -> ... 1")
"""


@pytest.mark.slow
def test_einops_and_jaxtyping_work_and_bans_hold_through_them(norms, tmp_path):
    course = copy_of(norms, tmp_path / "course")
    settings = course / "assignments/norms/assignment.toml"
    edit(settings, '"numpy"]', '"numpy", "einops", "jaxtyping"]')
    edit(settings, '"torch.norm",', '"torch.norm", "torch.mean", "torch.einsum",')
    recording = recording_of(course, "norms")
    with warm_grader(recording, confined_launcher(recording, [course])) as grade:
        report = grade(EINOPS, kept=(kept := KeptVerdicts()))
        assert not any(kept.get(key).changed_state for key in list(kept.known))
        assert report.score == 100 and not any(check.unsimulated for check in report.checks)
        for call in (
            "reduce(x, '... d -> ...', 'mean')",
            "Reduce('... d -> ...', 'mean')(x)",
            "einsum(x, '... d -> ...')",
        ):
            told = lost(grade(EINOPS.replace("    assert", f"    {call}\n    assert")))
            assert "is banned" in told["test_length"] and "test_direction" not in told
