"""`build` and `verify`: what they write, what they keep stable and what they refuse."""

import os
import re
import shutil
import sys
import zipfile

import pytest
from harness import (
    copy_of,
    edit,
    gradeprop,
    needs_confinement,
    recording_of,
    run,
    with_function,
    write_files,
)
from locations import ROOT

from gradeprop.errors import AuthoringError
from gradeprop.files import unzipped, zipped
from gradeprop.staff.leaks import require_no_solutions

CONFIG = "assignments/tally/assignment.toml"
CHECKS = "assignments/tally/test_tally.py"
REFERENCE = "reference/tally/tally.py"
MISTAKES = "reference/tally/mistakes.py"
SOLUTION_LINE = "return sorted(counts, key=lambda word: (-counts[word], word))[:k]"


def inputs_by_check(course, edition="grader"):
    recording = recording_of(course, "tally", edition)
    return {check.id: [case.inputs for case in check.cases] for check in recording.checks}


def test_the_zips(tally):
    handout, autograder, solution = (
        unzipped((tally / f"dist/tally/{name}.zip").read_bytes())
        for name in ("handout", "autograder", "solution")
    )
    assert (
        b"SOLUTION" not in solution["tally.py"] and SOLUTION_LINE.encode() in solution["tally.py"]
    )
    assert handout["tally/tally.py"].count(b"raise NotImplementedError") == 4
    for files in (handout, autograder):
        assert not any(b"distinctive literal" in content for content in files.values())
        assert not any(b"a fixed seed" in content for content in files.values())
    assert not any(b"concealed" in content for content in handout.values())
    assert all(
        re.fullmatch(rb"[\w.-]+==[\w.]+", pin) for pin in autograder["requirements.txt"].split()
    )
    assert b"torch" not in autograder["requirements.txt"] + autograder["setup.sh"]
    assert b"gradescope/autograder-base" in autograder["Dockerfile"]
    modes = (
        zipfile.ZipFile(tally / "dist/tally/autograder.zip").getinfo("run_autograder").external_attr
    )
    assert modes >> 16 & 0o111


def test_a_clone_builds_the_same_bytes(tally, course):
    for generated in (".gradeprop", "dist", "reference/tally/drawn"):
        shutil.rmtree(course / generated)
    gradeprop("build", cwd=course)
    for name in ("handout", "autograder"):
        path = f"dist/tally/{name}.zip"
        assert (course / path).read_bytes() == (tally / path).read_bytes()


@pytest.mark.slow
def test_editing_the_reference_changes_no_input_even_when_redrawn(tally, course):
    edit(course / REFERENCE, "a distinctive literal", "quite another string, and 987654,")
    shutil.rmtree(course / "reference/tally/drawn")
    assert "no check changed" in gradeprop("build", cwd=course)
    assert inputs_by_check(course) == inputs_by_check(tally)


def test_hypothesis_would_harvest_literals_if_let(tmp_path):
    """The trap is real, and `draw` avoids it."""
    (tmp_path / "local.py").write_text(f"SECRETS = {[f'harvest me {n}' for n in range(500)]}")
    (tmp_path / "test_it.py").write_text("""
import sys, local
from hypothesis import strategies as st
from gradeprop import check
from gradeprop.recorder import drawing
if sys.argv[1:]:
    drawing._HiddenFiles.hide_new_modules = lambda self: None
print(drawing.Drawer(check("e", st.text(), points=1)(lambda solution, x: x)).draw("", 300))
""")
    assert "harvest me" not in run(sys.executable, "test_it.py", cwd=tmp_path)
    assert "harvest me" in run(sys.executable, "test_it.py", "unguarded", cwd=tmp_path)


def test_editing_one_check_changes_only_that_one(tally, course):
    edit(course / CHECKS, "st.integers(0, 3)", "st.integers(0, 4321)")
    changes = re.findall(r"changed: (\w+)", gradeprop("build", cwd=course))
    before, after = inputs_by_check(tally), inputs_by_check(course)
    assert changes == [id for id in before if before[id] != after[id]] == ["test_commonest"]


@pytest.mark.slow
def test_each_course_has_its_own_seed(tally, tmp_path):
    gradeprop("new", "homework1", "--from", tally / "assignments/tally", cwd=tmp_path)
    gradeprop("new", "tally", "--from", tally, cwd=tmp_path)
    assert gradeprop("verify", cwd=tmp_path).count("✓") == 2
    assert inputs_by_check(tmp_path, "public") == inputs_by_check(tally, "public")
    assert inputs_by_check(tmp_path)["test_count"] != inputs_by_check(tally)["test_count"]
    for name, problem in [
        ("tally", "exists already"),
        ("json", "another Python"),
        ("a-b", "letters"),
    ]:
        assert problem in gradeprop("new", name, cwd=tmp_path, code=2)


def test_exercises_can_be_dropped_and_reweighted(course):
    edit(course / CONFIG, '"Shares"', '"Shares"\ndrop = true')
    edit(course / CONFIG, '"Counting"', '"Counting"\npoints = 60')
    assert "test_shares (removed)" in gradeprop("build", cwd=course)
    points = [check.points for check in recording_of(course, "tally").checks]
    assert points == [40, 20, 20, 20]
    readme = unzipped((course / "dist/tally/handout.zip").read_bytes())["tally/README.md"]
    assert b"| Counting | 60 |" in readme and b"| Shares | not graded |" in readme


@needs_confinement
def test_a_dropped_exercise_is_stood_in_for_and_a_given_file_is_the_handouts(course):
    edit(course / CONFIG, '"Counting"', '"Counting"\ndrop = true')
    edit(course / CONFIG, "total = 100", "total = 70")
    edit(course / REFERENCE, "import numpy", "import given\nimport numpy")
    (course / "assignments/tally/given.py").write_text("THREE = 3")
    source = with_function("count(words)", "raise NotImplementedError") + "from given import THREE"
    write_files(course / "upload", {"tally.py": source, "given.py": "mine = 1"})
    output = gradeprop("grade", "tally", "upload", cwd=course)
    assert "70 / 70" in output and "Your given.py was replaced" in output


@needs_confinement
def test_what_the_reference_imports_late_is_imported_before_the_submission(course):
    edit(course / REFERENCE, "return 3 * x**2", "return np.polynomial.Polynomial([0, 0, 3])(x)")
    edit(course / MISTAKES, '"x.sum()"', '"np.fft.fft(x.ravel())[0].real"')
    seen = "sorted({'numpy.polynomial', 'numpy.fft'} & __import__('sys').modules.keys())"
    write_files(course, {"upload/tally.py": f"raise ValueError({seen})"})
    assert "ValueError: ['numpy.polynomial']" in gradeprop("grade", "tally", "upload", cwd=course)
    assert recording_of(course, "tally", "public").setup.late_imports == ("collections",)


ERRORS = {
    "no END": (REFERENCE, "    # END SOLUTION\n", "", r"tally.py:\d+: BEGIN SOLUTION, but line 8"),
    "no BEGIN": (REFERENCE, "    # BEGIN SOLUTION\n", "", r"tally.py:\d+: END SOLUTION without"),
    "syntax": (REFERENCE, "counts = {}", "counts = {", r"tally.py:\d+: SyntaxError"),
    "rejected": (
        REFERENCE,
        "3 * x**2",
        "3 * x**2 + x[3, 3]",
        r"(?s)test_tally.py:\d+: .*rejects.*line 36",
    ),
    "random": (
        REFERENCE,
        "3 * x**2",
        "np.random.default_rng().random()",
        r"py:\d+: .*nondeterministic",
    ),
    "wrong gradient": (
        REFERENCE,
        "3 * x**2",
        "2 * x**2",
        r"py:\d+: the reference fails test_slope",
    ),
    "unrecordable": (
        CHECKS,
        "solution.count(words)",
        "set(solution.count(words))",
        r"py:\d+: .*a set",
    ),
    "stubs pass": (
        CHECKS,
        "solution.count(words)",
        "len(words)",
        r"py:\d+: the stubs pass test_count",
    ),
    "no return": (
        CHECKS,
        "return solution.count",
        "solution.count",
        r"py:\d+: .*always returns None",
    ),
    "a typo in a mistake": (MISTAKES, "x.sum()", "x.summ()", r"mistakes.py:\d+: .*never runs"),
    "a law that asserts": (CHECKS, "return observed.sum(-1), 1.0", "assert True", "not assert"),
    "no solution parameter": (CHECKS, "test_slope(solution, ", "test_slope(", "first parameter"),
    "a gradient of a vector": (CHECKS, "np.sum(x**3)", "x**3", "must give one number"),
    "points": (CHECKS, "points=20", "points=19", r"toml:2: the points add up to 99"),
    "no such exercise": (
        CHECKS,
        '@check("slope"',
        '@check("slop"',
        r"py:\d+: .*no exercise 'slop'",
    ),
    "broken strategy": (
        CHECKS,
        "np.abs(x) + 1",
        "1 / 0",
        r"test_tally.py:\d+: .*ZeroDivisionError",
    ),
    "bad TOML": (CONFIG, "total = 100", "total = ", r"not valid TOML.*line 2"),
    "misspelt key": (CONFIG, "builds_on", "build_on", r"toml:\d+: .*did you mean `builds_on`"),
    "wrong type": (CONFIG, "total = 100", "total = 'all'", r"toml:2: Expected `float`"),
    "a ban that cannot fire": (
        CONFIG,
        "collections.Counter.update",
        "builtins.dict.get",
        "could fire",
    ),
    "no such ban": (CONFIG, "Counter.update", "Countr", r"toml:\d+: .*does not exist"),
    "stale mistake": (
        MISTAKES,
        '"-counts[word]"',
        '"-counts[w]"',
        r"mistakes.py:\d+: .*occurs 0 times",
    ),
    "leak in the README": (
        "assignments/tally/README.md",
        "quick.",
        SOLUTION_LINE.replace(" ", "\n "),
        r"tally.py:22: .*handout.zip, in README.md",
    ),
    "leak in a stand-in": (
        CHECKS,
        "Counter(words)\n",
        f"Counter(words)\n    {SOLUTION_LINE}\n",
        "solution text",
    ),
}


@pytest.mark.parametrize(("file", "old", "new", "message"), ERRORS.values(), ids=ERRORS)
def test_authoring_errors_name_their_place(course, file, old, new, message):
    before = (course / "dist/tally/handout.zip").read_bytes()
    edit(course / file, old, new)
    assert re.search(message, output := gradeprop("build", cwd=course, code=2)), output
    assert (course / "dist/tally/handout.zip").read_bytes() == before


def test_a_leak_of_another_assignment_is_found_inside_a_zip(course):
    copy_of(ROOT / "reference/bpe", course / "reference/bpe")
    extra = zipped(
        {"notes.txt": (ROOT / "reference/bpe/bpe.py").read_bytes().replace(b"SOLUTION", b"")}
    )
    (course / "assignments/tally/extra.zip").write_bytes(extra)
    edit(course / CONFIG, "total", 'handout = ["extra.zip"]\ntotal')
    assert re.search(
        r"bpe.py:\d+: .* extra.zip/notes.txt", gradeprop("build", "tally", cwd=course, code=2)
    )


@pytest.mark.parametrize(
    "file", ["norms.py", "hidden_checks.py", "solutions/einsum.py", "../seed", ""]
)
def test_a_stray_copy_of_a_staff_file_is_refused(norms, file):
    course = norms
    solution = unzipped((course / "dist/norms/solution.zip").read_bytes())["norms.py"]
    content = (course / "reference/norms" / file).read_bytes() if file else solution
    with pytest.raises(AuthoringError, match=r"copy\.bak"):
        require_no_solutions(course, "handout.zip", {"copy.bak": b"# A comment\n" + content})


def test_a_law_keeps_the_statements_that_fill_its_tables(course):
    filling = "TOTALS = [0.0]\ndef fill(): TOTALS[0] += 0.5\nfill()\nfill()\ndef rows_add_up_to_one"
    edit(course / CHECKS, "def rows_add_up_to_one", filling)
    edit(course / CHECKS, "observed.sum(-1), 1.0", "observed.sum(-1), TOTALS[0]")
    assert "✓" in gradeprop("verify", cwd=course)


def test_missing_things_are_named(course, tmp_path):
    assert "there are: tally" in gradeprop("build", "taly", cwd=course, code=2)
    assert "is not a course" in gradeprop("build", cwd=tmp_path, code=2)
    assert "does not exist" in gradeprop("grade", "tally", "no.py", cwd=course, code=2)
    (course / CONFIG).unlink()
    assert "assignment.toml: the file is missing" in gradeprop("build", cwd=course, code=2)


def test_verify_holds_with_fresh_seeds_and_mutants(course):
    output = gradeprop("verify", "--seeds", 2, "--mutate", cwd=course)
    assert (
        "3 seeds" in output
        and "(100.0%), and 1 equivalent" in output
        and "times the bound" in output
    )


HOLES = {
    "a stand-in that can be pasted": (CONFIG, "banned", "# banned", "pasting the public stand-in"),
    "a check that an empty answer passes": (
        CHECKS,
        '@check("slope"',
        '@check("commonest", WORDS, points=0.0000001)\ndef test_hole(solution, words):\n'
        '    "It runs."\n    return [solution.slope(1.0) is not None]\n\n\n@check("slope"',
        "returning its first argument from every stub earns points in test_hole",
    ),
    "a wrong right solution": (
        "reference/tally/solutions/by_hand.py",
        "2 * x * x",
        "x",
        "'by_hand' fails",
    ),
    "a right solution that does not parse": (
        "reference/tally/solutions/by_hand.py",
        "def slope",
        "def (",
        "'by_hand': Skipped the code at tally.py, line",
    ),
    "a harmless mistake": (MISTAKES, '"x.sum()"', '"x.sum(-1)[..., None]"', "loses no points"),
    "twins with two hints": (
        MISTAKES,
        "MISTAKES = [",
        'MISTAKES = [mistake("twin", exercise="shares", hint="No.",'
        'change={"-1, keepdims=True": ""}),',
        "wrongly named",
    ),
    "an unnoticed mutant": (
        MISTAKES,
        "EQUIVALENT",
        "UNUSED",
        "unnoticed, line 13 of tally.py: count: `del marker`",
    ),
}


@pytest.mark.parametrize(("file", "old", "new", "message"), HOLES.values(), ids=HOLES)
def test_verify_fails(course, file, old, new, message):
    edit(course / file, old, new)
    options = ["--mutate"] * ("unnoticed" in message)
    assert message in gradeprop("verify", *options, cwd=course, code=1)


@pytest.mark.slow
@pytest.mark.long
def test_staff_commands_need_no_fork_and_no_sandbox(tmp_path, portable):
    for command in (["new", "norms"], ["build"], ["verify"]):
        output = gradeprop(*command, cwd=tmp_path, env=portable)
    assert output.startswith("✓ norms")


def test_verify_notices_a_ban_that_does_not_fire(course, tmp_path):
    disarmed = "from gradeprop.worker.bans import Bans; Bans._guarded = lambda self, paths, f: f"
    write_files(tmp_path, {"site/sitecustomize.py": disarmed})
    output = gradeprop(
        "verify", cwd=course, code=1, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    )
    assert "the ban on collections.Counter.update does not fire" in output


def test_every_edit_that_can_change_a_verdict_is_listed_by_build_and_update(course, handout):
    edit(course / CHECKS, "observed.sum(-1), 1.0", "observed.sum(-1) * 2, 2.0")
    edit(course / CHECKS, "weights(), points=20", "weights(), magnitude=lambda x: 1e3, points=20")
    edit(
        course / CONFIG,
        '"The commonest words"',
        '"The commonest words"\nbanned = ["heapq.nlargest"]',
    )
    edit(course / CONFIG, "check_seconds = 1", "check_seconds = 2")
    changes = dict(re.findall(r"changed: (\S+) \((.*)\)", gradeprop("build", cwd=course)))
    assert changes.pop("test_shares_add_up").startswith("law")
    assert changes == {
        "test_commonest": "bans",
        "test_shares": "float bound",
        "assignment.toml": "limits",
    }
    output = gradeprop("update", course / "dist/tally/handout.zip", cwd=handout)
    assert all(f"Check changed ({how}" in output for how in ("law", "bans", "float bound"))


@pytest.mark.parametrize("seed", [None, "", "<<<<<<< HEAD\nab\n=======\ncd\n>>>>>>> theirs\n"])
def test_a_lost_seed_is_never_replaced(course, tally, seed):
    path = course / "reference/seed"
    path.unlink() if seed is None else path.write_text(seed)
    for command in (["build"], ["grade", "tally", REFERENCE], ["new", "other"]):
        assert "git checkout -- reference/seed" in gradeprop(*command, cwd=course, code=2)
    assert path.exists() == (seed is not None)
    for drawn in (tally / "reference/tally/drawn").iterdir():
        assert (course / drawn.relative_to(tally)).read_bytes() == drawn.read_bytes()


@pytest.mark.parametrize("file", ["recordings", "libraries", "checks/test_count"])
def test_a_damaged_cache_rebuilds_itself(course, file):
    path = course / ".gradeprop/tally" / file
    path.write_bytes(path.read_bytes()[:5] + b"\xff")
    assert "no check changed" in gradeprop("build", cwd=course)


@pytest.mark.parametrize("source", [b"def f(:", b"# BEGIN SOLUTION\n", b"x = 1", b"\xff\xfe"])
def test_an_unfinished_assignment_blocks_only_itself(course, source):
    write_files(course, {"reference/a_draft/a_draft.py": source, "reference/notes/ideas.txt": ""})
    assert "no check changed" in gradeprop("build", "tally", cwd=course)
    output = gradeprop("build", cwd=course, code=2)
    assert "a_draft" in output and "dist/tally: handout.zip" in output


def test_a_reference_may_pickle_its_own_objects(course):
    edit(
        course / REFERENCE,
        "import numpy as np",
        "import pickle\nimport numpy as np\nclass Box: pass",
    )
    edit(
        course / REFERENCE,
        "    return x / x",
        "    pickle.loads(pickle.dumps(Box()))\n    return x / x",
    )
    assert "✓" in gradeprop("verify", cwd=course)
