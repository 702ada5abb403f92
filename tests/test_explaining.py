"""Explaining a bug that no hint names: the line, the condition, the call and the steps."""

import json
from unittest import mock

import numpy as np
import pytest
from harness import (
    RIGHT,
    copy_of,
    edit,
    gradeprop,
    needs_confinement,
    recording_of,
    warm_grader,
    with_function,
)
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gradeprop.feedback.conditions import find_condition
from gradeprop.feedback.telling import telling_order
from gradeprop.feedback.text import feedback
from gradeprop.gradescope.results import results_json
from gradeprop.judge import explaining
from gradeprop.locating.landmarks import Landmarks
from gradeprop.model.config import Policy
from gradeprop.model.messages import Explain, Load
from gradeprop.model.recording import find_check
from gradeprop.model.show import show_apart
from gradeprop.sandbox.connection import PipeWorker

pytestmark = pytest.mark.xdist_group("explaining")

ASK = PipeWorker.ask
WRONG_SHARES = with_function(
    "shares(x)",
    "rows = x.reshape(-1, x.shape[-1])",
    "totals = rows.max(-1, keepdims=True)",
    "result = rows / totals",
    "return result.reshape(x.shape)",
)


@pytest.fixture(scope="module")
def graded(tally):
    with warm_grader(recording_of(tally, "tally")) as report:
        yield report


@pytest.fixture(scope="module")
def graded_in_torch(norms):
    with warm_grader(recording_of(norms, "norms")) as report:
        direction = with_function(
            "direction(x)", "return x / length(x)[..., None]", base="import torch"
        )
        yield lambda *body: report(with_function("length(x)", *body, base=direction))


def explained(report):
    [result] = (result for result in report.checks if result.explanation)
    return result.explanation, feedback(result, reveal_hidden=False)


def line_in(report):
    place = explained(report)[0].finding.place
    return place and place.code


def test_a_small_edit_finds_the_line_and_is_never_shown(graded):
    report = graded(WRONG_SHARES)
    found, text = explained(report)
    number = WRONG_SHARES.split("\n").index("    totals = rows.max(-1, keepdims=True)") + 1
    assert text.startswith(f"Look at line {number} of tally.py:   totals = rows.max(")
    assert "rows.sum" in found.finding.place.edit
    assert b"rows.sum" not in results_json(report, Policy())


def test_landmarks_find_a_line_that_no_edit_repairs(graded, tally):
    body = ["totals = np.linalg.norm(x, axis=-1, keepdims=True)", "result = x / totals"]
    source = with_function("shares(x)", *body, "return result + 0")
    place = explained(graded(source))[0].finding.place
    assert place.code == body[0] and not place.edit

    recording = recording_of(tally, "tally")
    bare = [replace(c, traces=replace(c.traces, landmarks={})) for c in recording.checks]
    with warm_grader(replace(recording, checks=bare)) as without:
        assert not line_in(without(source))


def test_evidence_that_points_two_ways_gives_no_line(graded):
    body = ["first = np.cos(x)", "second = np.sin(x)", "third = np.tan(x)"]
    assert not line_in(graded(with_function("slope(x)", *body, "return first + second + third")))


def test_a_helper_and_a_method_are_looked_into(graded):
    counter = """
class Base:
    def __init__(self):
        self.seen = {}
class Tally(Base):
    def add(self, word):
        super().__repr__()
        before = self.seen.get(word, 0)
        self.seen[word] = min(before, 1) + 1
def count(words):
    tally = Tally()
    for word in words:
        tally.add(word)
    return tally.seen
"""
    assert line_in(graded(RIGHT + counter)) == "self.seen[word] = min(before, 1) + 1"


def test_a_function_that_has_passed_its_own_checks_is_not_blamed(graded):
    body = ["counts = count(words[1:])", "return sorted(counts, key=lambda w: (-counts[w], w))[:k]"]
    assert line_in(graded(with_function("commonest(words, k)", *body))) == body[0]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("y = x.mul_(1.5) / 1.5", "It changes an input."),
        ("y = (x - 5).log().exp() + 5", "first to make a NaN"),
        ("y = x.detach() + 0", "cuts a value off"),
        ("y = x.float()", "another dtype"),
        ("y = x.reshape(7, 11)", "RuntimeError"),
    ],
)
def test_each_sign_of_trouble_gives_its_line(graded_in_torch, line, said):
    report = graded_in_torch(line, "squares = y * y", "return squares.sum(-1).sqrt()")
    assert line_in(report) == line and said in explained(report)[1]


def test_an_endless_loop_is_found_without_waiting_for_it_again(tally):
    recording = recording_of(tally, "tally")
    limits = replace(recording.config.limits, check_seconds=0.2)
    body = [
        "counts, n = {}, 0",
        "while n < len(words):",
        "    counts[words[n]] = 1",
        "return counts",
    ]
    with warm_grader(replace(recording, config=replace(recording.config, limits=limits))) as report:
        found = report(with_function("count(words)", *body))
    assert line_in(found) == body[1] and "still running" in explained(found)[1]


def test_a_mistake_is_named_beside_a_second_defect(graded):
    body = ["if len(words) == 2: return {'?': 0}", "return dict.fromkeys(words, 1)"]
    report = graded(with_function("count(words)", *body))
    assert not report.checks[0].hints
    assert explained(report)[1].startswith("Likely mistake: A repeated word is counted once.")


def test_the_condition_is_the_simplest_and_is_counted(graded):
    report = graded(
        with_function("shares(x)", "return x / x.sum(-1, keepdims=True) + (x.ndim > 2)")
    )
    found, text = explained(report)
    failing, others = found.condition.failing, found.condition.others
    assert (
        f"It fails when the number of axes of `x` is over 2 ({failing} of {failing} such inputs, "
        f"and none of the other {others})." in text
    )


def test_a_condition_is_never_empty_and_never_left_to_chance(graded, tally):
    assert not explained(graded(with_function("count(words)", "return {}")))[0].condition
    check = find_check(recording_of(tally, "tally").checks, "shares")
    public, rng = sorted(telling_order(check)), np.random.default_rng(0)
    splits = ([*map(int, rng.permutation(public))] for _ in range(200))
    assert sum(bool(find_condition(check, cases[:6], cases[6:])) for cases in splits) <= 4


def test_the_call_can_be_pasted_and_gives_what_is_shown(graded):
    found, text = explained(graded(WRONG_SHARES))
    exec(WRONG_SHARES, names := {})
    result = eval(found.finding.call, names)
    assert result.size > 1 and f"yours    {show_apart(result, 0 * result)[0]}" in text


def test_printed_output_is_that_of_the_call_alone(graded):
    report = graded(with_function("shares(x)", "print('shape', x.shape)", "return 2 * x"))
    for result in report.of_exercise("shares"):
        assert feedback(result, reveal_hidden=False).count("shape (") in (1, 3)
        assert (result.explanation or result).failure.printed.count("shape") == 1


def test_the_explanation_is_the_handouts_and_the_same_on_every_run(graded, tally):
    with warm_grader(recording_of(tally, "tally", "public")) as locally:
        texts = {explained(report(WRONG_SHARES))[1] for report in (graded, graded, locally)}
    assert len(texts) == 1


def test_its_worker_is_new_and_gets_public_cases_alone(graded, tally):
    requests = []
    with mock.patch.object(PipeWorker, "ask", autospec=True) as ask:
        ask.side_effect = lambda worker, request, limit: (
            requests.append(request) or ASK(worker, request, limit)
        )
        graded(WRONG_SHARES)
        *_, loading, asked = requests
        requests.clear()
        graded(RIGHT)
    public = find_check(recording_of(tally, "tally", "public").checks, "shares")
    assert isinstance(loading, Load) and asked.run.inputs == [case.inputs for case in public.cases]
    assert not any(isinstance(request, Explain) for request in requests)


def test_a_failure_on_hidden_inputs_alone_gets_no_explanation(graded):
    body = ["return {} if len(words) > 999 else right(words)"]
    report = graded(with_function("count(words)", *body, base=f"{RIGHT}\nright = count"))
    assert report.score == 90 and not any(result.explanation for result in report.checks)


def test_no_score_changes_if_explaining_goes_wrong(graded):
    score = graded(WRONG_SHARES).score
    leaving = "import os, sys\nif sys.gettrace(): os._exit(1)\nrows = x.reshape"
    dying = WRONG_SHARES.replace("rows = x.reshape", leaving.replace("\n", "\n    "))
    with mock.patch.object(explaining, "find_condition", side_effect=KeyError):
        spoiled = graded(WRONG_SHARES)
    for report in (spoiled, graded(dying)):
        assert report.score == score and not any(result.explanation for result in report.checks)
        assert not report.has_grader_error


def test_gradescope_shows_it_first_unless_results_are_concealed(graded):
    report = graded(WRONG_SHARES)
    shown, concealed = (
        json.loads(results_json(report, Policy(visibility=visibility)))["output"]
        for visibility in ("visible", "after_due_date")
    )
    assert shown.startswith("3 ") and "\n  Look at line" in shown and "Look at" not in concealed


def test_explain_steps_through_the_function(handout):
    (handout / "tally.py").write_text(WRONG_SHARES)
    output = gradeprop("explain", "shares", cwd=handout, code=1)
    steps = output.partition("Your code on that input")[2]
    assert "totals = rows.max(-1, keepdims=True)    <- the trouble starts here" in steps
    assert "totals = float64 (" in steps and "rows.sum" not in output
    assert "✓" in gradeprop("explain", "1", cwd=handout)


@needs_confinement
def test_staff_see_the_steps_and_the_edit_and_edits_run_confined(course, tmp_path):
    leak = tmp_path / "leak"
    escape = f"if not len(x) + 1: open({str(leak)!r}, 'w')\n    rows = x.reshape"
    (course / "tally.py").write_text(WRONG_SHARES.replace("rows = x.reshape", escape))
    output = gradeprop("grade", "tally", "tally.py", "--check", "3.1", cwd=course)
    assert "For staff only" in output and "rows.sum" in output and "trouble starts here" in output
    assert not leak.exists()


@pytest.mark.slow
def test_landmarks_hold_no_constant_and_nothing_from_the_staffs_files(tally, tmp_path):
    def landmarks():
        check = find_check(recording_of(course, "tally", "public").checks, "shares")
        return [a for blob in check.traces.landmarks.values() for a in Landmarks(blob).arrays]

    course = copy_of(tally, tmp_path / "course")
    reference, line = course / "reference/tally/tally.py", "    return x / x.sum(-1, keepdims=True)"
    edit(reference, line, f"    secret = np.array([123.5, 7.25], x.dtype)\n{line}")
    assert (found := landmarks()) and not any(123.5 in array for array in found)
    (course / "reference/tally/table.txt").write_text("123.5")
    edit(reference, "np.array([123.5, 7.25], x.dtype)", "np.loadtxt('table.txt') * x")
    for path in (course / "reference/tally/solutions").glob("*.py"):
        path.unlink()
    assert not landmarks()


NEAR = {
    "the sixth digit": (np.array([1.000001, 2.0]), np.array([1.000002, 2.0])),
    "late in a list": ([*range(200), 1], [*range(200), 2]),
    "inside a long array": (np.arange(99.0), np.arange(99.0) + (np.arange(99) == 50)),
    "late in a text": ("a" * 300 + "b" + "a" * 300, "a" * 601),
    "normalisation": ("caf\u00e9", "cafe\u0301"),
}


@pytest.mark.parametrize(("expected", "actual"), NEAR.values(), ids=NEAR)
def test_expected_and_yours_visibly_differ(expected, actual):
    first, second = show_apart(expected, actual)
    assert first != second and first.isascii() and len(first) < 100


PLAIN = st.recursive(
    st.integers(0, 2) | st.text("aé", max_size=200) | st.floats(1, 1.001),
    lambda inner: st.lists(inner, max_size=30) | st.dictionaries(st.integers(0, 20), inner),
)


@given(PLAIN, PLAIN)
def test_any_two_values_that_differ_print_differently(first, second):
    assert first == second or len(set(show_apart(first, second))) == 2
