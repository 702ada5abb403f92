"""`regrade --explore` and `add-cases`."""

import shlex
import shutil

import msgspec
import pytest
from classroom import rows
from harness import (
    copy_of,
    edit,
    gradeprop,
    needs_confinement,
    recording_of,
    with_function,
    write_files,
)

from gradeprop.model import codec
from gradeprop.recorder import found_inputs
from gradeprop.recorder.found_inputs import Found

REFERENCE = """def double(n):
    # BEGIN SOLUTION
    return 2 * n
    # END SOLUTION
"""
# The grader has one case, so whatever is wrong for a larger n gets full marks.
CHECKS = '''from hypothesis import strategies as st

from gradeprop import check


@check("double", st.integers(0, 1000), points=100, examples=0, cases=[{"n": 1}])
def test_double(solution, n):
    """It doubles."""
    return solution.double(n)
'''
SETTINGS = """title = "Doubling"
[exercises.double]
title = "Doubling"
[limits]
check_seconds = 0.3
"""
CHECKS_FILE, REFERENCE_FILE = "assignments/twice/test_twice.py", "reference/twice/twice.py"
FOUND = Found("test_double", codec.encode_exactly({"n": 37}))
FOUND_FILE = f"reference/twice/found/{FOUND.filename}"


def doubling(*body):
    return with_function("double(n)", *body, base="calls = []")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def inputs_of(course, edition="grader"):
    [check] = recording_of(course, "twice", edition).checks
    return [codec.decode(case.inputs)["n"] for case in check.cases]


@pytest.fixture
def twice(once, tmp_path):
    def make(path):
        files = {CHECKS_FILE: CHECKS, REFERENCE_FILE: REFERENCE}
        write_files(path, files | {"assignments/twice/assignment.toml": SETTINGS})
        gradeprop("build", cwd=path)

    return copy_of(once("twice", make), tmp_path / "course")


@pytest.fixture
def with_a_find(twice):
    found_inputs.save(twice / "reference/twice/found", FOUND)
    return twice


@needs_confinement
@pytest.mark.slow
def test_a_rare_bug_is_found_and_costs_points_only_once_it_is_added(twice):
    rare = doubling("return 2 * n if n < 37 else 0")
    sources = {"rare": rare, "copy": rare, "alike": doubling("return 2 * min(n, 36)")}
    sources |= {"right": doubling("return n + n"), "wrong": doubling("return n")}
    write_files(twice / "export", {f"{id}.py": source for id, source in sources.items()})
    regrade, out = ["regrade", "twice", "export", "--out", "my class"], twice / "my class"
    handout = (twice / "dist/twice/handout.zip").read_bytes()
    gradeprop(*regrade, cwd=twice)
    before = contents(out)

    output = gradeprop(*regrade, "--explore", cwd=twice)
    assert "full marks (4, of which 3 differ)" in output and "Inputs found: 1." in output
    assert "Failed by: alike, copy, rare\n" in output and "n = 37\n" in output
    assert "expected 74" in output and "yours    72" in output
    after = contents(out)
    assert [path.name for path in after.keys() - before.keys()] == [FOUND.filename]
    assert all(after[path] == before[path] for path in before if path.name != "report.html")
    assert inputs_of(twice) == [1]

    command = shlex.split(output.splitlines()[-1])[1:]
    assert "Cases added: 1." in gradeprop(*command, cwd=twice)
    gradeprop("build", cwd=twice)
    assert (twice / "dist/twice/handout.zip").read_bytes() == handout
    assert inputs_of(twice) == [1, 37] and inputs_of(twice, "public") == [1]
    gradeprop(*regrade, cwd=twice)
    assert {row["submission"] for row in rows(out) if float(row["total"]) == 100} == {"right"}
    assert "Cases added: 0. In the course already: 1." in gradeprop(*command, cwd=twice)


@needs_confinement
@pytest.mark.slow
def test_hanging_code_kept_state_and_a_rejected_input_stop_nothing(twice):
    edit(twice / CHECKS_FILE, "0, 1000", "3, 9")
    edit(twice / REFERENCE_FILE, "    return", "    assert n != 9\n    return")
    sources = {
        "hangs.py": doubling("while n == 5: pass", "return 2 * n"),
        "shouts.py": doubling("if n == 6: raise ValueError('[red]\\x1b[2J')", "return 2 * n"),
        "unfinished.py": doubling("if n == 7: raise NotImplementedError", "return 2 * n"),
        "tires.py": doubling("calls.append(n)", "return 2 * n * (len(calls) < 5)"),
    }
    write_files(twice / "export", sources)
    edit(twice / "assignments/twice/assignment.toml", "0.3", "0.1")
    output = gradeprop("regrade", "twice", "export", "--out", "out", "--explore", cwd=twice)
    finds = {part.split()[0]: part for part in output.split("Failed by: ")[1:]}
    assert "n = 5" in finds["hangs"] and "too slow, or endless" in finds["hangs"]
    assert "[red]" in finds["shouts"] and "\x1b" not in output
    assert "n = 7" in finds["unfinished"]
    assert "tires in test_double: it fails, but on no input alone" in output
    assert "left out, since in test_double, the reference rejects an input" in output
    assert len(found_inputs.read_all(twice / "out/.reports/finds/twice")) == 3


def test_exploring_refuses_a_cluster_before_it_grades(twice):
    arguments = ["export", "--out", "out", "--explore", "--scheduler", "unused"]
    assert "on this machine only" in gradeprop("regrade", "twice", *arguments, cwd=twice, code=2)


def test_add_cases_takes_only_this_assignments_finds(twice):
    write_files(twice, {"out/.reports/other.owner": ""})
    found_inputs.save(twice / "out/.reports/finds/other", FOUND)
    assert "a regrade of twice" in gradeprop("add-cases", "twice", "out", cwd=twice, code=2)
    write_files(twice, {"out/.reports/twice.owner": ""})
    assert "holds no finds" in gradeprop("add-cases", "twice", "out", cwd=twice, code=2)
    assert not (twice / FOUND_FILE).exists()


def test_a_find_outlives_the_strategy_and_the_seed(with_a_find):
    edit(with_a_find / CHECKS_FILE, "1000", "9")
    (with_a_find / "reference/seed").write_text("another")
    assert inputs_of(with_a_find) == [1, 37]


@pytest.mark.parametrize(
    ("file", "changes", "said"),
    [
        (CHECKS_FILE, {" n)": " m)", "(n)": "(m)", '"n"': '"m"'}, "no longer fits test_double"),
        (REFERENCE_FILE, {"    return": "    assert n != 37\n    return"}, "rejects an input"),
        (CHECKS_FILE, {"test_double": "test_twofold"}, "If the check has a new name"),
    ],
)
def test_a_find_that_no_longer_fits_is_named_and_kept(with_a_find, file, changes, said):
    for old, new in changes.items():
        edit(with_a_find / file, old, new)
    output = gradeprop("build", cwd=with_a_find, code=2)
    assert said in output and FOUND_FILE in output
    assert (with_a_find / FOUND_FILE).exists()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"<<<<<<< HEAD", "is damaged"),
        (msgspec.msgpack.encode({"format": 1, "drawn": b"\xc1"}), "is damaged"),
        (msgspec.msgpack.encode({"format": 2}), "needs a newer gradeprop"),
    ],
)
def test_an_unreadable_find_is_named(twice, content, said):
    write_files(twice, {"out/.reports/twice.owner": ""})
    write_files(twice, {f"out/.reports/finds/twice/{FOUND.filename}": content})
    output = gradeprop("add-cases", "twice", "out", cwd=twice, code=2)
    assert said in output and FOUND.filename in output


def test_a_copy_of_a_find_cannot_be_handed_out(with_a_find):
    shutil.copy(with_a_find / FOUND_FILE, with_a_find / "assignments/twice/data.bin")
    edit(with_a_find / "assignments/twice/assignment.toml", "[", 'handout = ["data.bin"]\n[')
    assert "a copy of this would be in handout" in gradeprop("build", cwd=with_a_find, code=2)


def test_a_copied_assignment_keeps_its_finds(with_a_find):
    gradeprop("new", "again", "--from", "assignments/twice", cwd=with_a_find)
    assert found_inputs.read_all(with_a_find / "reference/again/found") == [FOUND]
