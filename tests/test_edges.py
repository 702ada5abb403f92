"""An edge costs a small price once, a later exercise is spared, and rare bugs are caught."""

import json
import zipfile

import pytest
from harness import copy_of, edit, gradeprop, recording_of, warm_grader, with_function, write_files

from gradeprop.feedback.text import feedback
from gradeprop.gradescope.results import results_json
from gradeprop.model import codec

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("edges")]

CONFIG, CHECKS = "assignments/rows/assignment.toml", "assignments/rows/test_rows.py"
MISTAKES = "reference/rows/mistakes.py"
RIGHT = """
import numpy as np

def centre(x, shift=None):
    # BEGIN SOLUTION
    return x - x.mean(-1, keepdims=True) + (shift or 0)
    # END SOLUTION

def energy(x):
    # BEGIN SOLUTION
    return (centre(x) ** 2).sum(-1)
    # END SOLUTION

def place(items, key):
    # BEGIN SOLUTION
    index = 0
    while index < len(items) and items[index] < key:
        index += 1
    return index
    # END SOLUTION

def insert(items, key):
    # BEGIN SOLUTION
    index = place(items, key)
    return [index, [*items[:index], key, *items[index:]]]
    # END SOLUTION

class Counter:
    def step(self, n):
        # BEGIN SOLUTION
        return n + 1
        # END SOLUTION

def twice(n):
    # BEGIN SOLUTION
    return Counter().step(Counter().step(n))
    # END SOLUTION
"""
FILES = {
    "reference/seed": "fixed",
    "reference/rows/rows.py": RIGHT,
    CONFIG: """
title = "Rows"
[exercises.centre]
title = "Centre"
[exercises.energy]
title = "Energy"
builds_on = ["centre"]
[exercises.place]
title = "Place"
[exercises.insert]
title = "Insert"
builds_on = ["place"]
[exercises.step]
title = "Step"
[exercises.twice]
title = "Twice"
builds_on = ["step"]
[limits]
check_seconds = 0.4
""",
    CHECKS: '''
import numpy as np
from hypothesis import strategies as st

from gradeprop import check, unless_default
from gradeprop.strategies import arrays, inputs, shapes

ROWS = arrays(shapes(1, 3))
EITHER_ORDER = ROWS | ROWS.map(np.asfortranarray)
LISTS = inputs(items=st.lists(st.integers(0, 30), max_size=8).map(sorted), key=st.integers(0, 30))

@check("centre", inputs(x=EITHER_ORDER, shift=st.sampled_from([1.0, 2.0, None])), points=20,
       dtype=5, edges={"a shift of 2": lambda shift: shift == 2})
def test_centre(solution, x, shift):
    """Rows are centred."""
    return [solution.centre(x, *unless_default(shift)), solution.centre(x, 1.0)]

@check("energy", ROWS, points=20)
def test_energy(solution, x):
    """Squares are added."""
    return solution.energy(x)

@check("place", LISTS, points=15)
def test_place(solution, items, key):
    """The key goes before its equals."""
    return solution.place(items, key)

@check("insert", LISTS, points=10)
def test_insert(solution, items, key):
    """The key is put in its place."""
    return solution.insert(items, key)

@check("step", st.integers(0, 99), points=10)
def test_step(solution, n):
    """One more."""
    return solution.Counter().step(n)

@check("twice", st.integers(0, 99), points=10)
def test_twice(solution, n):
    """Two more."""
    return solution.twice(n)
''',
    "reference/rows/hidden_checks.py": '''
from gradeprop import check
from gradeprop.strategies import arrays, shapes

@check("centre", arrays(shapes(2, 3, max_side=9)), points=10, examples=8)
def test_larger(solution, x):
    """Larger rows are centred."""
    return solution.centre(x, 1.0)
''',
    MISTAKES: """
from gradeprop import mistake

MISTAKES = [
    mistake("axis_1", exercise="centre", hint="Axis 1.", change={"mean(-1": "mean(1"},
            severity="slip"),
    mistake("cubes", exercise="energy", hint="Cubes.", change={"** 2": "** 3"}, severity="formula"),
    mistake("wraps", exercise="step", hint="It wraps.", change={"n + 1": "(n + 1) % 50"}),
]
""",
}
CENTRED = "return x - x.mean(-1, keepdims=True) + (shift or 0)"
ENERGY = "return (centre(x) ** 2).sum(-1)"
PLACED = "return sum(item < key for item in items)"


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    gradeprop("build", cwd=(course := write_files(tmp_path_factory.mktemp("rows"), FILES)))
    return course


@pytest.fixture(scope="module")
def grade(rows):
    with warm_grader(recording_of(rows, "rows")) as report:
        yield report


def centre(*lines, base=RIGHT):
    return with_function("centre(x, shift=None)", *lines, base=base)


def place(*lines, base=RIGHT):
    return with_function("place(items, key)", *lines, base=base)


def charged(report):
    return [(edge.name, edge.cost) for c in report.checks for edge in c.edges if edge.cost]


def score_of(report, exercise):
    return sum(check.points for check in report.of_exercise(exercise))


ONE_EDGE = {
    "no batch axis, or several": centre("B, D = x.shape", CENTRED),
    "an axis of 1": centre("1 // (x.shape[-1] - 1)", CENTRED),
    "an argument left out": centre("return x - x.mean(-1, keepdims=True) + shift"),
    "non-contiguous memory": centre("assert x.flags.c_contiguous", CENTRED),
    "a modified input": centre("x -= x.mean(-1, keepdims=True)", "x += shift or 0", "return x"),
    "a shift of 2": centre("assert shift != 2", CENTRED),
    "empty input": place("items[0]", PLACED),
    "a single item": place("assert len(items) != 1", PLACED),
}


@pytest.mark.parametrize("edge", ONE_EDGE)
def test_an_edge_is_named_and_charged_once(grade, edge):
    report = grade(ONE_EDGE[edge])
    assert charged(report) == [(edge, 1)]
    # `energy` passes no shift on any input, so there is none on which it could be judged.
    assert report.score == (79 if edge == "an argument left out" else 99)
    [first] = [check for check in report.checks if check.edges and check.status == "failed"]
    assert f"edge: {edge}. That costs 1" in feedback(first, reveal_hidden=False)


def test_gradescope_gets_the_same_points_and_no_hidden_input(grade, rows):
    report = grade(ONE_EDGE["no batch axis, or several"])
    results = json.loads(results_json(report, recording_of(rows, "rows").config.policy))
    tests = {test["extra_data"]["id"]: test for test in results["tests"]}
    assert results["score"] == sum(test["score"] for test in tests.values()) == 99
    assert sum(test["max_score"] for test in tests.values()) == 100
    assert tests["test_larger"]["output"].endswith("That was charged in 1.1.")


def test_two_edges_cost_twice(grade):
    report = grade(centre("B, D = x.shape", "assert x.flags.c_contiguous", CENTRED))
    assert report.score == 98 and len(charged(report)) == 2


def test_code_for_two_batch_axes_misses_the_same_edge(grade):
    report = grade(with_function("energy(x)", "B, T, D = x.shape", ENERGY, base=RIGHT))
    assert charged(report) == [("no batch axis, or several", 1)] and report.score == 99


def test_an_added_check_is_judged_where_the_values_are_right(grade):
    report = grade(centre("B, D = x.shape", "x = x.astype('float32')", CENTRED))
    assert report.score == 100 - 1 - 5


def test_hanging_on_an_edge_costs_its_price_and_hanging_everywhere_does_not(grade):
    assert score_of(grade(place("while not items: pass", PLACED)), "place") == 14
    assert score_of(grade(place("while True: pass")), "place") == 0


@pytest.mark.parametrize(
    "wrong",
    [
        "return x - x.mean() + (shift or 0)",
        "x -= x.max(-1, keepdims=True); return x",
        "return x - x.mean(-1, keepdims=True)",
        "return x",
        "return x * 0",
    ],
)
def test_a_wrong_formula_is_no_edge(grade, wrong):
    assert score_of(grade(centre(wrong)), "centre") == 0


def test_the_handouts_answers_earn_nothing(grade, rows):
    [check] = [c for c in recording_of(rows, "rows", "public").checks if c.id == "test_place"]
    table = {repr(codec.decode(case.inputs)): codec.decode(case.expected) for case in check.cases}
    lookup = f"{table}[repr({{'items': items, 'key': key}})]"
    for body in (f"return {lookup}", f"return {lookup.replace('[repr', '.get(repr')[:-1]}, 0)"):
        assert score_of(grade(place(body)), "place") == 0


EARLIER_DEFECTS = {
    "a crash": place("assert key < 9", PLACED),
    "wrong values": place("return min(2, sum(item < key for item in items))"),
}


@pytest.mark.parametrize("defect", EARLIER_DEFECTS)
def test_a_later_exercise_is_judged_where_the_earlier_one_holds(grade, defect):
    report = grade(EARLIER_DEFECTS[defect])
    assert report.score == 85
    assert 'where your "Place" is right' in feedback(
        *report.of_exercise("insert"), reveal_hidden=True
    )

    its_own = "return [place(items, key), [key, *items]]"
    also_wrong = with_function("insert(items, key)", its_own, base=EARLIER_DEFECTS[defect])
    assert grade(also_wrong).score == 75


def test_a_later_exercise_that_makes_the_mistake_by_itself_is_not_spared(grade):
    own = [
        "i = min(2, sum(item < key for item in items))",
        "return [i, [*items[:i], key, *items[i:]]]",
    ]
    source = with_function("insert(items, key)", *own, base=EARLIER_DEFECTS["wrong values"])
    assert grade(source).score == 75


def test_a_known_mistake_in_a_method_spares_the_later_exercise(grade):
    assert grade(RIGHT.replace("n + 1", "(1 + n) % 50")).score == 90


def test_a_bug_on_one_item_that_equals_the_key_is_caught(grade, rows):
    """Random cases seldom have one. It is the smallest input on which `<` and `<=` differ."""
    assert grade(place("if items == [key]: return 1", PLACED)).score < 100
    [check] = [c for c in recording_of(rows, "rows", "public").checks if c.id == "test_place"]
    inputs = [codec.decode(case.inputs) for case in check.cases]
    assert {"items": [0], "key": 0} in inputs and {"items": [], "key": 0} in inputs


def test_verify_shows_costs_and_holds_each_to_its_severity(rows, tmp_path):
    course = copy_of(rows, tmp_path / "course")
    output = gradeprop("verify", cwd=course)
    assert "of its 35 points:\n       1  axis_1" in output and "      20  cubes" in output

    edit(course / CONFIG, "[limits]", '[edges]\n"no batch axis, or several" = 9\n[limits]')
    assert "is a slip, but costs 9 where its exercise has 35" in gradeprop(
        "verify", cwd=course, code=1
    )
    edit(course / MISTAKES, '"slip"', '"formula"')
    output = gradeprop("verify", cwd=course, code=1)
    assert "is a wrong formula, but costs 9 of its function's 35" in output

    edit(course / CHECKS, "dtype=5,", 'dtype=5, ordinary=["no batch axis, or several"],')
    assert gradeprop("verify", cwd=course).startswith("✓")


def test_the_handout_says_what_each_edge_costs(rows):
    readme = zipfile.ZipFile(rows / "dist/rows/handout.zip").read("rows/README.md").decode()
    [row] = [line for line in readme.splitlines() if line.startswith("| 1 |")]
    assert all(edge in row for edge in ONE_EDGE)


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        (CONFIG, "[limits]", "[edges]\nties = 2\n[limits]", "there is no edge 'ties'"),
        (CHECKS, "shift == 2}", "True}", "every input of test_centre meets the edge"),
        (CHECKS, "shift: shift == 2", "shfit: shfit", "takes `shfit`, but there are"),
        (CHECKS, "dtype=5,", "dtype=5, ordinary=['ties'],", "`ordinary` takes some of"),
        (MISTAKES, '"slip"', '"small"', 'a severity is "slip" or "formula"'),
    ],
)
def test_a_fault_in_naming_or_pricing_is_reported(rows, tmp_path, file, old, new, said):
    edit((course := copy_of(rows, tmp_path / "course")) / file, old, new)
    assert said in gradeprop("build", cwd=course, code=2)
