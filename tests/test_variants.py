"""More than one right answer: a submission follows one accepted variant throughout."""

import pytest
from harness import (
    copy_of,
    edit,
    gradeprop,
    lost,
    needs_confinement,
    recording_of,
    warm_grader,
    write_files,
)

COURSE = {
    "reference/seed": "fixed",
    "reference/descent/descent.py": """
def step(x, gradient, rate):
    # BEGIN SOLUTION
    return x * (1 - rate) - rate * gradient
    # END SOLUTION


def descend(x, rate):
    # BEGIN SOLUTION
    for _ in range(3):
        x = step(x, 2 * x, rate)
    return x
    # END SOLUTION
""",
    "reference/descent/mistakes.py": """
from gradeprop import mistake, variant

AFTER = {"x * (1 - rate) - rate * gradient": "(x - rate * gradient) * (1 - rate)"}
VARIANTS = [variant("decay last", exercise="step", change=AFTER)]
MISTAKES = [mistake("up", exercise="step", hint="It climbs.", change={"- rate *": "+ rate *"})]
""",
    "reference/descent/hidden_checks.py": '''
from gradeprop import check


@check("step", cases=[{"x": 50.0}, {"x": 70.0}], points=10)
def test_large(solution, x):
    """Large values follow the same rule."""
    return solution.step(x, 9.0, 0.5)
''',
    "assignments/descent/assignment.toml": """
title = "Descent"
[exercises.step]
title = "A step"
[exercises.descend]
title = "Three steps"
builds_on = ["step"]
""",
    "assignments/descent/test_descent.py": '''
from hypothesis import strategies as st

from gradeprop import check
from gradeprop.strategies import inputs

SIZES = st.integers(1, 9).map(float)


@check("step", inputs(x=SIZES, gradient=SIZES), points=40, examples=6)
def test_step(solution, x, gradient):
    """It steps and decays."""
    return solution.step(x, gradient, 0.25)


@check("step", SIZES, points=20, examples=6)
def test_negative(solution, x):
    """Also below 0."""
    return solution.step(-x, 1.0, 0.25)


@check("descend", SIZES, points=30, examples=6)
def test_descend(solution, x):
    """It takes three steps."""
    return solution.descend(x, 0.125)
''',
}
FIRST, LAST = "x - rate * (x + gradient)", "(1 - rate) * (x - gradient * rate)"


def solution(step, inner="step(x, 2 * x, rate)"):
    return f"""
def step(x, gradient, rate):
    return {step}
def descend(x, rate):
    for _ in range(3):
        gradient = 2 * x
        x = {inner}
    return x
"""


@pytest.fixture(scope="module")
def descent(once):
    return once("descent", lambda path: gradeprop("build", cwd=write_files(path, COURSE)))


@pytest.fixture(scope="module")
def grade(descent):
    with warm_grader(recording_of(descent, "descent")) as report:
        yield report


def test_verify_holds_a_variant_to_full_marks(descent):
    assert "2 right solutions, 1 mistake" in gradeprop("verify", "--mutate", cwd=descent)


@pytest.mark.parametrize("step", [FIRST, LAST])
def test_either_earns_full_marks_on_the_grader_and_in_the_handout(descent, grade, step):
    assert grade(solution(step)).score == 100
    with warm_grader(recording_of(descent, "descent", "public")) as local:
        assert local(solution(step)).score == 90


@pytest.mark.parametrize(
    ("source", "failing"),
    [
        (solution(f"{LAST} if x > 0 else {FIRST}"), "test_negative"),
        (solution(f"{FIRST} if x > 0 else {LAST}"), "test_negative"),
        (solution(f"{LAST} if x < 20 else {FIRST}"), "test_large"),
        (solution(LAST, FIRST), "test_descend"),
        (solution(FIRST, LAST), "test_descend"),
    ],
)
def test_a_mixture_loses_the_checks_that_follow_the_other(grade, source, failing):
    assert list(lost(grade(source))) == [failing]


def test_a_bug_is_named_and_located_under_the_variant_that_it_follows(grade):
    text = lost(grade(solution(LAST.replace("x - ", "x + "))))["test_step"]
    assert "It climbs." in text and 'the variant "decay last"' in text
    text = lost(grade(solution(LAST).replace("range(3)", "range(4)")))["test_descend"]
    assert "Look at line 5" in text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(x - rate * gradient) * (1 - rate)", "x - rate * x - rate * gradient", "no public check"),
        ('"x * (1 - rate) -', '"y * (1 - rate) -', "occurs 0 times"),
        ('"decay last", exercise="step"', '"decay last", exercise="leap"', "no exercise 'leap'"),
    ],
)
def test_a_variant_that_cannot_be_used_stops_the_build(descent, tmp_path, old, new, message):
    course = copy_of(descent, tmp_path / "course")
    edit(course / "reference/descent/mistakes.py", old, new)
    output = gradeprop("build", cwd=course, code=2)
    assert message in output and "mistakes.py:5" in output


@needs_confinement
@pytest.mark.slow
def test_a_hint_is_learned_from_a_submission_that_follows_a_variant(descent, tmp_path):
    course, wrong = copy_of(descent, tmp_path / "course"), f"{LAST} if x < 7 else 0.0"
    write_files(tmp_path / "class", {"a/descent.py": solution(wrong)})
    gradeprop("regrade", "descent", tmp_path / "class", "--out", tmp_path / "out", cwd=course)
    gradeprop("hint", "descent", tmp_path / "out", "a", "step", "--text", "Sevens.", cwd=course)
    with warm_grader(recording_of(course, "descent")) as grade:
        assert "Sevens." in lost(grade(solution(f"({LAST}) * (x < 7)")))["test_step"]
