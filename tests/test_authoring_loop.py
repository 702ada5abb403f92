"""A TA's day: one exercise at a time, every error at once, watching, any folder, and git."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from harness import GRADEPROP, copy_of, edit, gradeprop, recording_of, run, write_files

from gradeprop import floats, unless_default

CONFIG = "assignments/tally/assignment.toml"
CHECKS = "assignments/tally/test_tally.py"
REFERENCE = "reference/tally/tally.py"
MISTAKES = "reference/tally/mistakes.py"

FAULTS = [
    (CONFIG, "builds_on", "build_on", "did you mean `builds_on`"),
    (CONFIG, "check_seconds = 1", "check_seconds = -1", "limits.check_seconds"),
    (CONFIG, "Counter.update", "Countr", "does not exist"),
    (CHECKS, "points=10", "points=9", "the points add up to 99"),
    (CHECKS, '    """Each word is counted."""\n', "", "needs a docstring"),
    (CHECKS, "return solution.commonest", "solution.commonest", "always returns None"),
    (CHECKS, "return observed.sum(-1), 1.0", "assert True", "a boolean or a pair"),
    (REFERENCE, "3 * x**2", "2 * x**2", "the reference fails test_slope"),
    (MISTAKES, '"-counts[word]"', '"-counts[w]"', "occurs 0 times"),
    (MISTAKES, '"x.sum()"', '"x.summ()"', "never runs"),
    (MISTAKES, 'exercise="count"', 'exercise="cont"', "no exercise 'cont'"),
]


def test_every_error_comes_in_one_run(course):
    for file, old, new, _ in FAULTS:
        edit(course / file, old, new)
    write_files(course, {"assignments/tally/notes.txt": ""})
    errors = gradeprop("build", cwd=course, code=2).split("error: ")[1:]
    expected = [message for *_, message in FAULTS] + ['handout = ["notes.txt"]']
    assert [sum(message in error for error in errors) for message in expected] == [1] * 12
    assert len(errors) == 12


def test_a_statement_that_fails_hides_no_other_fault_and_causes_none(course):
    edit(course / CHECKS, "max_size=8", "max_size=eight")
    edit(course / CHECKS, "law=rows", "lwa=rows")
    edit(course / REFERENCE, "    # END SOLUTION\n", "")
    edit(course / REFERENCE, "    # BEGIN SOLUTION\n    return 3", "    return 3")
    errors = gradeprop("verify", cwd=course, code=2).split("error: ")[1:]
    expected = ["has no END", "END SOLUTION without", "'eight'", "did you mean `law`"]
    assert len(errors) == 4 and all(part in error for part, error in zip(expected, errors))


@pytest.mark.slow
def test_one_exercise_is_verified_whatever_the_others_lack(course):
    edit(course / REFERENCE, "3 * x**2", "2 * x**2")
    edit(course / CHECKS, "points=10", "points=9")
    for typed in ("commonest", "2"):
        output = gradeprop("verify", "tally", typed, cwd=course)
        assert output.startswith("✓ tally commonest: 2 right solutions, 1 mistake")
    assert "fails test_slope" in gradeprop("verify", "tally", "slope", cwd=course, code=2)
    assert "did you mean shares?" in gradeprop("verify", "tally", "share", cwd=course, code=2)


@pytest.mark.slow
def test_a_second_name_that_is_an_assignments_is_one(course):
    gradeprop("new", "shares", "--from", "assignments/tally", cwd=course)
    assert re.findall("✓ (.*):", gradeprop("verify", "tally", "shares", cwd=course)) == [
        "tally",
        "shares",
    ]
    assert re.findall(
        "✓ (.*):", output := gradeprop("verify", "shares", "shares", "--mutate", cwd=course)
    ) == ["shares shares"]
    assert int(re.search(r"mutants: (\d+)", output)[1]) < 8


@pytest.mark.slow
def test_commands_work_from_any_folder(course):
    inside = course / "reference/tally/solutions"
    gradeprop("new", "other", "--from", course / "assignments/tally", cwd=inside)
    shutil.rmtree(course / "dist")
    assert "other" not in gradeprop("build", cwd=inside)
    assert [path.name for path in (course / "dist").iterdir()] == ["tally"]
    assert gradeprop("verify", cwd=course / "assignments").count("✓") == 2


@pytest.mark.skipif(sys.platform == "win32", reason="not run: it needs Unix signals")
@pytest.mark.slow
def test_watch_outlives_errors_and_ends_on_ctrl_c(course):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen([GRADEPROP, "verify", "--watch"], cwd=course, **pipes) as watcher:

        def next_verdict():
            return "".join(iter(watcher.stdout.readline, "Watching for changes. Ctrl-C stops.\n"))

        try:
            assert next_verdict().startswith("✓")
            edit(course / CHECKS, "def cubes", "def cubes(")
            assert "SyntaxError" in next_verdict()
            edit(course / CHECKS, "def cubes(", "def cubes")
            assert next_verdict().startswith("✓")
            edit(course / CHECKS, "st.integers(0, 3)", "st.integers(0, 4)")
            assert re.findall("✓ (.*):", next_verdict()) == ["tally commonest", "tally"]
            edit(course / "reference/tally/solutions/by_hand.py", "2 * x * x", "x")
            assert "'by_hand' fails test_slope" in next_verdict()
        finally:
            watcher.send_signal(signal.SIGINT)
        assert "Traceback" not in watcher.stdout.read()


@pytest.mark.slow
def test_a_terminal_gets_progress_bars_and_a_pipe_none(course):
    pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")
    shutil.rmtree(course / ".gradeprop")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    subprocess.run([GRADEPROP, "verify"], cwd=course, stdout=theirs, stderr=theirs, check=True)
    shown = os.read(ours, 2**16).decode(errors="replace")
    os.close(ours), os.close(theirs)
    assert re.search(r"Recording tally: .* 1/6 .*test_", shown) and "Verifying tally" in shown
    assert "Verifying" not in gradeprop("verify", cwd=course)


def git(*arguments, cwd, code=0):
    identity = ["-c", "user.name=TA", "-c", "user.email=ta@example.edu"]
    return run("git", *identity, *arguments, cwd=cwd, code=code)


def two_tas(course, first, second, code):
    """Each makes an edit, builds and commits. The first then merges."""
    write_files(course, {".gitignore": ".gradeprop/\ndist/\n"})
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        git(*command, cwd=course)
    other = copy_of(course, course.with_name("other"))
    for clone, (file, *texts) in ((course, first), (other, second)):
        edit(clone / file, *texts)
        gradeprop("build", cwd=clone)
        git("commit", "-am", "Edit", cwd=clone)
    return git("pull", "--no-rebase", "--no-edit", other, cwd=course, code=code)


@pytest.mark.slow
def test_edits_to_different_checks_merge(course):
    first, second = (
        (CHECKS, "integers(0, 3)", "integers(0, 9)"),
        (CHECKS, "shapes(1, 2)", "shapes(1, 1)"),
    )
    two_tas(course, first, second, code=0)
    assert re.findall(r"changed: (\w+)", gradeprop("build", cwd=course)) == ["test_slope"]
    assert "drawn" not in git("status", "--short", cwd=course)


@pytest.mark.slow
def test_a_conflict_in_drawn_inputs_is_mended_by_building(course):
    first, second = (
        (CHECKS, "integers(0, 3)", "integers(0, 9)"),
        (MISTAKES, ': "counts[word]"', ': "+counts[word]"'),
    )
    assert "drawn/test_commonest.msgpack" in two_tas(course, first, second, code=1)
    gradeprop("build", cwd=course)
    git("commit", "-am", "Merge", cwd=course)
    assert gradeprop("verify", cwd=course).startswith("✓")


def test_conflict_markers_in_drawn_inputs_get_a_remedy(course):
    (course / "reference/tally/drawn/test_count.msgpack").write_text("<<<<<<< HEAD\n")
    assert "git checkout HEAD -- " in gradeprop("build", cwd=course, code=2)


def test_a_check_may_have_fixed_cases_alone(course):
    edit(
        course / CHECKS,
        "inputs(words=WORDS, k=st.integers(0, 3))",
        'cases=[{"words": [*"abb"], "k": k} for k in (1, 2)]',
    )
    assert gradeprop("verify", "--seeds", 1, cwd=course).startswith("✓")
    [check] = [c for c in recording_of(course, "tally").checks if c.id == "test_commonest"]
    assert len(check.cases) == 2
    edit(course / CHECKS, "for k in (1, 2)", "for k in ()")
    assert "needs a strategy, or `cases`" in gradeprop("build", cwd=course, code=2)


def test_a_named_group_of_bans_is_its_list(course):
    edit(course / CONFIG, '["collections.Counter.update"]', '["counters", "heapq.nsmallest"]')
    edit(
        course / CONFIG,
        "[limits]",
        '[bans]\ncounters = ["collections.Counter.update", "heapq.nlargest"]\n[limits]',
    )
    assert "3 bans fire" in gradeprop("verify", cwd=course)


@pytest.mark.slow
def test_a_mistake_needs_no_hint_only_where_a_probe_explains_it(course):
    edit(course / MISTAKES, "equivalent, mistake", "equivalent, mistake, mistakes_in")
    changing = 'mistakes_in("shares", "shares", prefix="in_")'
    changing += '("place", None, {"return x /": "x /= 2\\nreturn x /"})'
    edit(course / MISTAKES, "MISTAKES = [", f"MISTAKES = [{changing},")
    assert "4 mistakes" in gradeprop("verify", cwd=course)
    edit(course / MISTAKES, "x /= 2\\nreturn x /", "return 2 * x /")
    output = gradeprop("verify", cwd=course, code=1)
    assert re.search(r"'in_place' \(.*mistakes.py:5\) needs a hint", output)


def test_defaults_are_left_out_from_the_end_only():
    tensor = floats([1, 2])
    assert unless_default(None, tensor, None, None) == (None, tensor)
    assert (unless_default(-100, default=-100), unless_default(0, default=-100)) == ((), (0,))
    assert unless_default(0, default=False) == (0,) and str(tensor.dtype) == "torch.float32"
