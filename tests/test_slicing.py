"""What is cut out of the check files for each process, and of a solution for each check's key."""

from pathlib import Path

import pytest

from gradeprop.errors import GradepropError
from gradeprop.model.solution import Solution, named_by, within_reach
from gradeprop.recorder.dependencies import ReachedCode, words_in
from gradeprop.recorder.slicing import Slicer

STRATEGIES = """
import numpy as np, hypothesis.strategies as st
LIMIT = 3
def numbers():
    "Small ones."
    return st.integers(0, LIMIT)
"""
CHECKS = """
import math, numpy as np
from strategies import LIMIT, numbers
TABLE = {}
TABLE["e"] = math.e
def law(observed, x): return np.isfinite(observed)
def shadowing(law): return law + TABLE["e"]
@check("a", numbers(), points=1, law=law)
def test_a(solution, x):
    "The rule."
    return shadowing(solution.f(x, LIMIT))
"""


def slicer(checks=CHECKS, strategies=STRATEGIES):
    return Slicer({Path("strategies.py"): strategies, Path("test_a.py"): checks})


def names_in(source):
    exec(source, names := {})
    return names.keys() - {"__builtins__"}


def test_the_worker_gets_no_law_and_no_strategy_and_the_judge_no_check():
    observer = slicer().source_for(["test_a"])
    assert names_in(observer) == {"LIMIT", "math", "TABLE", "shadowing", "test_a"}
    assert "TABLE['e'] = math.e" in observer and "The rule" not in observer
    assert names_in(slicer().source_for(["law"])) == {"np", "law"}


@pytest.mark.parametrize(
    ("old", "new", "changes_draws", "changes_recording"),
    [
        ("LIMIT = 3", "LIMIT = 4", True, True),
        ("Small ones.", "Others.", False, False),
        ("points=1", "points=2", False, False),
        ("np.isfinite", "np.isreal", False, True),
        ("math.e", "math.pi", False, True),
        ("TABLE = {}", "TABLE = {}\nnp.random.seed(1)", False, True),
        ("TABLE = {}", "TABLE = {}\nUNUSED = 1  # A comment.", False, False),
    ],
)
def test_what_an_edit_changes(old, new, changes_draws, changes_recording):
    before, after = slicer(), slicer(CHECKS.replace(old, new), STRATEGIES.replace(old, new))
    assert (before.strategy_source("test_a") != after.strategy_source("test_a")) == changes_draws
    assert (
        before.recording_source("test_a") != after.recording_source("test_a")
    ) == changes_recording


def test_every_clash_between_the_files_is_named():
    with pytest.raises(GradepropError) as raised:
        slicer(CHECKS + "LIMIT = 4\nfrom strategies import numbers as n\nfrom os import *")
    assert [message.partition(": ")[0] for message in raised.value.args] == [
        f"test_a.py:{line}" for line in (12, 13, 14)
    ]


SOLUTION = '''
SCALE = 2
def helper(x): return x * SCALE
def f(x):
    """Doubles."""
    return helper(x)
if SCALE:
    pass
else:
    pass
def g(x): return -x
class Layer:
    def forward(self, x): return g(x)
'''


@pytest.mark.parametrize(
    ("caller", "old", "new", "is_reached"),
    [
        ("solution.f", "x * SCALE", "x + SCALE", True),
        ("solution.f", "SCALE = 2", "SCALE = 3", True),
        ("solution.f", "-x", "+x", False),
        ("solution.f", '"""Doubles."""', '"Twice."  # Now.', False),
        ("solution.f", "def g", "@helper\ndef g", True),
        ("solution.f", "def g(x)", "def g(x=print())", True),
        ("solution.Layer", "-x", "+x", True),
        ("getattr(solution, name)", "-x", "+x", True),
        ("solution.f.__doc__", "Doubles.", "Twice.", True),
    ],
)
def test_a_check_depends_on_what_it_can_reach(caller, old, new, is_reached):
    solutions = (
        Solution("m", {"m.py": s.encode()}) for s in (SOLUTION, SOLUTION.replace(old, new))
    )
    before, after = (ReachedCode(solution).reached_by(words_in([caller])) for solution in solutions)
    assert (before != after) == is_reached


FILES = {"a.py": b"import b", "b/__init__.py": b"", "c.py": b"", "d/e.txt": b"", "f.csv": b""}


@pytest.mark.parametrize(
    ("code", "named", "reachable"),
    [
        ("import a", "a.py b/__init__.py", "a.py b/__init__.py"),
        ("x = {'d': 1}  # c", "", "c.py"),
        ("parse('f.csv')", "f.csv", "d/e.txt f.csv"),
        ("open(f'{name}.txt')", "d/e.txt", "d/e.txt f.csv"),
        ("Path('d/').iterdir()", "d/e.txt", "d/e.txt f.csv"),
        ("importlib.import_module(name)", "", "a.py b/__init__.py c.py"),
    ],
)
def test_which_files_code_uses(code, named, reachable):
    assert list(named_by([code.encode()], FILES)) == named.split()
    assert list(within_reach([code.encode()], FILES)) == reachable.split()
