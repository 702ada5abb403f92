"""A reference of several modules, written questions and bonus points."""

import json
import shutil
import zipfile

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

from gradeprop.feedback.text import feedback
from gradeprop.files import unzipped

SUMS = '''"""Sums."""

from .constants import START


def add_up(xs):
    """The sum."""
    # BEGIN SOLUTION
    total = START
    for x in xs:
        total = total + x
    return total
    # END SOLUTION
'''
MEANS = '''"""Means."""

from stats.sums import add_up


def mean(xs):
    """The mean."""
    # BEGIN SOLUTION
    return add_up(xs) / len(xs)
    # END SOLUTION


def spread(xs):
    """The largest less the smallest."""
    # BEGIN SOLUTION
    from .private import gap

    return gap(sorted(xs))
    # END SOLUTION
'''
CHECKS = '''
from hypothesis import strategies as st

from gradeprop import check, stand_in

LISTS = st.lists(st.integers(-9, 9), min_size=2, max_size=5)


@stand_in("add_up")
def add_up(xs):
    return __import__("math").fsum(xs)


@check("add_up", LISTS, points=40, examples=8)
def test_add_up(solution, xs):
    """It adds."""
    return solution.add_up(xs)


@check("mean", LISTS, points=50, examples=8)
def test_mean(solution, xs):
    """It divides."""
    return solution.mean(xs)


@check("spread", LISTS, points=5, examples=8)
def test_spread(solution, xs):
    """It subtracts."""
    return solution.spread(xs)
'''
FLAT = """
def add_up(xs): return sum(xs)
def mean(xs): return sum(xs) / len(xs)
def spread(xs): return max(xs) - min(xs)
"""
OWN_MEANS = MEANS.replace("from .private import gap", "").replace(
    "gap(sorted(xs))", "max(xs) - min(xs)"
)
COURSE = {
    "reference/seed": "fixed",
    "reference/stats/stats/__init__.py": '"""Statistics."""\n',
    "reference/stats/stats/constants.py": "START = 0\n",
    "reference/stats/stats/private.py": "def gap(ordered):\n    return ordered[-1] - ordered[0]\n",
    "reference/stats/stats/sums.py": SUMS,
    "reference/stats/stats/means.py": MEANS,
    "reference/stats/solutions/flat.py": FLAT,
    "reference/stats/solutions/folder/stats/sums.py": "def add_up(xs): return sum(xs)",
    "reference/stats/solutions/folder/stats/means.py": FLAT,
    "reference/stats/mistakes.py": """
from gradeprop import mistake

MISTAKES = [
    mistake("last", exercise="add_up", hint="Only the last counts.", change={"total + x": "x"}),
    mistake("floor", exercise="mean", inside="mean", hint="It is rounded.", change={"/": "//"}),
]
""",
    "assignments/stats/test_stats.py": CHECKS,
    "assignments/stats/assignment.toml": """
title = "Statistics"
[exercises.add_up]
title = "Sums"
banned = ["math.fsum"]
[exercises.mean]
title = "Means"
builds_on = ["add_up"]
[exercises.essay]
title = "Why divide?"
written = true
points = 10
[exercises.spread]
title = "Spread"
bonus = true
""",
}
SOLVED = {"stats/sums.py": SUMS, "stats/means.py": OWN_MEANS}


@pytest.fixture(scope="module")
def stats(once):
    return once("stats", lambda path: gradeprop("build", cwd=write_files(path, COURSE)))


@pytest.fixture(scope="module")
def grade(stats):
    with warm_grader(recording_of(stats, "stats")) as report:
        yield report


@pytest.fixture
def unzipped_handout(stats, tmp_path):
    zipfile.ZipFile(stats / "dist/stats/handout.zip").extractall(tmp_path)
    return tmp_path / "stats"


def test_a_package_proves_itself_with_mutants_from_every_module(stats):
    output = gradeprop("verify", "--mutate", cwd=stats)
    assert "3 right solutions, 2 mistakes" in output and "2 of 2 caught" in output
    drawn = (stats / "reference/stats/drawn/test_add_up.msgpack").read_bytes()
    assert b"mutant add_up: `total + x`" in drawn


def test_the_handout_has_each_modules_stubs_and_no_module_that_only_the_solution_uses(stats):
    files = unzipped((stats / "dist/stats/handout.zip").read_bytes())
    modules = {
        name.removeprefix("stats/stats/") for name in files if name.startswith("stats/stats/")
    }
    assert modules == {"__init__.py", "constants.py", "sums.py", "means.py"}
    assert files["stats/stats/sums.py"] == (stats / "assignments/stats/stats/sums.py").read_bytes()
    assert files["stats/stats/means.py"].count(b"raise NotImplementedError") == 2
    assert b"| Why divide? | 10, marked by hand |" in files["stats/README.md"]
    assert b"| Spread | 5, as a bonus |" in files["stats/README.md"]
    assert "stats/private.py" in unzipped((stats / "dist/stats/solution.zip").read_bytes())


@pytest.mark.parametrize(
    "files",
    [
        SOLVED,
        {f"work/{name}": text for name, text in SOLVED.items()},
        {"sums.py": SUMS, "means (1).py": OWN_MEANS, "__init__.py": ""},
        {"sums.py": "from .mine import add_up", "mine.py": FLAT, "means.py": OWN_MEANS},
        {"stats.py": FLAT},
        SOLVED | {"stats.py": "raise SystemExit"},
        SOLVED | {"stats/constants.py": "START = 1 - 1", "stats/__init__.py": "import nothing"},
    ],
    ids=["packed", "in a folder", "flattened", "a helper", "one file", "a script", "a stray line"],
)
def test_however_the_modules_arrive_they_earn_full_marks_and_the_bonus(grade, files):
    report = grade(files)
    assert (lost(report), report.score, report.max_score, report.out_of) == ({}, 95, 90, 90)


def test_an_edit_to_given_code_is_kept(grade):
    assert "test_add_up" in lost(grade(SOLVED | {"stats/constants.py": "START = 1"}))


def test_a_missing_module_costs_only_its_exercises(grade):
    report = grade({"stats/means.py": OWN_MEANS})
    assert report.score == 55 and "stats/sums.py is missing" in "".join(report.notes)


def test_two_copies_of_the_work_are_refused(grade):
    report = grade({f"{top}/{name}": text for top in "ab" for name, text in SOLVED.items()})
    assert "Several copies" in report.problem


def test_a_bug_is_named_located_in_its_module_and_charged_once(grade):
    report = grade(SOLVED | {"stats/sums.py": SUMS.replace("total + x", "total - x")})
    assert report.score == 55
    assert "Look at line 11 of stats/sums.py" in feedback(report.checks[0], reveal_hidden=True)
    report = grade(SOLVED | {"stats/means.py": OWN_MEANS.replace(" / ", " // ")})
    assert "Likely mistake: It is rounded." in lost(report)["test_mean"]


def test_a_syntax_error_in_one_module_spares_the_others(grade):
    report = grade(SOLVED | {"stats/means.py": OWN_MEANS.replace("/ len(xs)", "/ len(xs")})
    assert report.score == 45 and "stats/means.py, line 9" in lost(report)["test_mean"]


@needs_confinement
def test_a_student_tests_packs_and_is_graded(stats, unzipped_handout, tmp_path):
    assert "stats: 0 / 90" in gradeprop("test", cwd=unzipped_handout, code=1)
    write_files(unzipped_handout, SOLVED)
    output = gradeprop("pack", cwd=unzipped_handout)
    assert "stats: 95 / 90" in output and "Marked by hand, and not in this score" in output
    packed, results = unzipped_handout / "stats-submission.zip", tmp_path / "results.json"
    gradeprop("grade", "stats", packed, "--results", results, cwd=stats)
    written = json.loads(results.read_bytes())
    assert written["score"] == 95 and sum(test["max_score"] for test in written["tests"]) == 90


def test_update_keeps_edited_modules_and_renews_the_others(stats, unzipped_handout, tmp_path):
    course = copy_of(stats, tmp_path / "course")
    edit(course / "reference/stats/stats/sums.py", "The sum.", "The sum, or 0.")
    edit(course / "reference/stats/stats/means.py", "The mean.", "The mean, a float.")
    assert "no check changed" in gradeprop("build", cwd=course)
    write_files(unzipped_handout, {"stats/sums.py": SUMS})
    output = gradeprop("update", course / "dist/stats/handout.zip", cwd=unzipped_handout)
    assert "+ The sum, or 0." in output and "stats/sums.py is as you left it" in output
    assert (unzipped_handout / "stats/sums.py").read_text() == SUMS
    assert "a float" in (unzipped_handout / "stats/means.py").read_text()


def test_modules_beside_the_entry_point_need_no_package(stats, tmp_path):
    course = copy_of(stats, tmp_path / "course")
    for folder in ("reference/stats/stats", "assignments/stats/stats", "reference/stats/solutions"):
        shutil.rmtree(course / folder)
    sums = SUMS.replace("from .constants import START", "START = 0")
    files = {"stats.py": OWN_MEANS.replace("stats.sums", "sums"), "sums.py": sums}
    write_files(course / "reference/stats", files)
    gradeprop("build", cwd=course)
    assert "raise NotImplementedError" in (course / "assignments/stats/sums.py").read_text()
    with warm_grader(recording_of(course, "stats")) as report:
        assert (report(files).score, report(FLAT).score) == (95, 95)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("reference/stats/stats/sums.py", "    # END SOLUTION", "", "sums.py:8: BEGIN SOLUTION"),
        ("reference/stats/stats/sums.py", "total + x", "total +", "sums.py:11: SyntaxError"),
        ("assignments/stats/test_stats.py", "solution.mean", "solution.means.mean", "without the"),
        ("assignments/stats/assignment.toml", "points = 10", "", "written exercise needs `points`"),
    ],
)
def test_authoring_errors_name_their_module(stats, tmp_path, file, old, new, message):
    course = copy_of(stats, tmp_path / "course")
    edit(course / file, old, new)
    assert message in gradeprop("build", cwd=course, code=2)
