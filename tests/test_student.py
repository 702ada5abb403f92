"""A student's evening, in an unzipped handout."""

import json
import os
import re
import subprocess
import sys
import sysconfig

import pytest
from harness import (
    GRADEPROP,
    RIGHT,
    edit,
    gradeprop,
    needs_confinement,
    run,
    with_function,
    write_files,
)

from gradeprop.files import unzipped, zipped
from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment
from gradeprop.staff.verify import right_sources

ONE_SUM = with_function("shares(x)", "return x / x.sum()")


def solve(handout, source):
    (handout / "tally.py").write_text(source, encoding="utf-8")


def pytest_in(handout, *arguments, **options):
    return run(sys.executable, "-m", "pytest", *arguments, cwd=handout, **options)


def test_the_scoreboard_says_what_to_do_next(handout, portable):
    assert "Next: Counting" in gradeprop("test", cwd=handout, code=1, env=portable)
    solve(handout, f"# 计算\n{ONE_SUM}")
    output = gradeprop("test", cwd=handout, code=1, env=portable)
    assert "First thing to fix" in output and "All rows share one sum." in output
    assert "60 / 90" in output and "2 failed, 3 passed" in pytest_in(handout, code=1, env=portable)
    assert "20 / 20" in gradeprop("test", "2", cwd=handout, env=portable)
    assert "did you mean shares?" in gradeprop("test", "sharse", cwd=handout, code=2)
    assert "tally-submission.zip holds" in gradeprop("pack", cwd=handout, env=portable)


def test_what_is_missing_is_named(handout, tmp_path):
    assert "is not a handout" in gradeprop("test", cwd=tmp_path, code=2)
    solve(handout, "def f(:")
    assert pytest_in(handout, "-q", "--no-summary", code=1).count("F") == 1
    assert "tally.py, line 1" in gradeprop("test", cwd=handout, code=1)
    assert "would score 0" in gradeprop("pack", cwd=handout, code=1)
    (handout / "tally.py").unlink()
    assert "tally.py is missing" in gradeprop("test", cwd=handout, code=1)


@pytest.mark.slow
def test_pytests_own_options_work(handout):
    solve(handout, ONE_SUM)
    assert "1 failed, 2 passed" in pytest_in(handout, "-x", code=1)
    output = pytest_in(handout, "--lf", code=1)
    assert "1 failed" in output and "2 passed" not in output and "Likely mistake" in output
    assert "1 passed, 4 deselected" in pytest_in(handout, "-k", "test_slope")
    assert "test_tally.py::test_slope" in pytest_in(handout, "--collect-only", "-q")
    assert "1 passed" in pytest_in(handout, "test_tally.py::test_slope")


def test_a_students_own_tests_run_beside_the_checks(handout):
    solve(handout, RIGHT)
    write_files(
        handout, {"mine/test_it.py": "import tally\ndef test_it(): assert tally.slope(1) == 3"}
    )
    assert "6 passed" in run(GRADEPROP.with_name("pytest"), cwd=handout)


@pytest.mark.slow
def test_an_endless_loop_ends_under_pytest(handout):
    solve(handout, with_function("slope(x)", "while True: pass"))
    assert "too slow, or endless" in pytest_in(handout, code=1)


@pytest.mark.slow
def test_debuggers_stop_in_the_students_code(handout):
    solve(handout, with_function("slope(x)", "mine = 6 * 7", "raise ValueError"))
    assert "(Pdb) 42" in pytest_in(handout, "--pdb", input="p mine\nc\n", code=1)
    solve(handout, ONE_SUM)
    assert "(Pdb) ['x']" in pytest_in(handout, "--pdb", "-x", input="p list(inputs)\nc\n", code=1)
    solve(handout, with_function("slope(x)", "mine = 6 * 7", "breakpoint()", "return x"))
    assert "(Pdb) 42" in pytest_in(handout, input="p mine\nq\n", code=2)


def test_the_failing_input_loads_in_one_line(handout):
    solve(handout, ONE_SUM)
    line = re.search(r"Load the input: (.*)", gradeprop("test", cwd=handout, code=1))[1]
    code = f"{line}; import tally; print(tally.shares(**inputs).sum(-1).max() < 1)"
    assert run(sys.executable, "-c", code, cwd=handout).strip() == "True"


def test_edited_checks_are_named_and_change_nothing(handout):
    checks = handout / "test_tally.py"
    checks.write_bytes(checks.read_bytes().replace(b"\n", b"\r\n"))
    assert "edited" not in gradeprop("test", cwd=handout, code=1)
    checks.write_text("def test_all_is_well(): pass")
    assert "test_tally.py has been edited" in gradeprop("test", cwd=handout, code=1)
    output = pytest_in(handout, code=1)
    assert "has been edited" in output and "5 failed" in output


@pytest.mark.slow
def test_fresh_inputs_expose_a_table_of_answers(handout):
    solve(handout, RIGHT)
    assert gradeprop("test", "--fresh", cwd=handout).partition("On fresh")[2].count("✓") == 2
    # Only --fresh imports the solution beside hypothesis.
    body = ["import sys", "return 3 * x**2 + ('hypothesis' in sys.modules)"]
    solve(handout, with_function("slope(x)", *body))
    assert "The gradient for `x`" in gradeprop("test", "--fresh", cwd=handout, code=1)


def test_watch_rechecks_the_changed_exercise_first(handout):
    solve(handout, RIGHT)
    with subprocess.Popen(
        [GRADEPROP, "test", "--watch"], cwd=handout, stdout=subprocess.PIPE, encoding="utf-8"
    ) as watcher:

        def next_round():
            return "".join(
                iter(watcher.stdout.readline, "Watching for changes. Ctrl-C stops.\n")
            ).strip()

        try:
            assert "90 / 90" in next_round()
            solve(handout, RIGHT.replace("3 * x**2", "x"))
            assert next_round().startswith("✗ 4 A gradient by hand")
            solve(handout, "def f(:")
            assert "SyntaxError" in next_round()
            solve(handout, RIGHT)
            assert "90 / 90" in next_round()
        finally:
            watcher.terminate()


def test_pack_takes_the_students_files_and_no_others(handout):
    solve(handout, f"{RIGHT}\nimport parts.helper\nopen('table.txt').read()")
    write_files(
        handout,
        {
            "parts/helper.py": "",
            "table.txt": "1",
            "plot.png": "x",
            "test_mine.py": "",
            ".venv/a.py": "",
        },
    )
    assert "90 / 90" in gradeprop("pack", cwd=handout)
    packed = unzipped((handout / "tally-submission.zip").read_bytes())
    assert set(packed) == {"tally.py", "parts/helper.py", "table.txt", "handout_version.txt"}


@needs_confinement
def test_the_packed_zip_gets_the_score_that_test_promised(handout, tally):
    built, results = build(Assignment(tally, "tally")), handout / "results.json"
    for source in [
        *right_sources(built).values(),
        *map(built.source_with, built.mistakes),
    ]:
        solve(handout, source)
        output = subprocess.run(
            [GRADEPROP, "test"], cwd=handout, capture_output=True, encoding="utf-8"
        ).stdout
        gradeprop("pack", cwd=handout)
        gradeprop(
            "grade", "tally", handout / "tally-submission.zip", "--results", results, cwd=tally
        )
        tests = json.loads(results.read_text())["tests"]
        public = sum(
            test["score"] for test in tests if test["extra_data"]["id"] != "test_count_many"
        )
        assert f"tally: {public:g} / 90" in output


@needs_confinement
def test_update_keeps_the_students_work_and_shows_what_changed(handout, course):
    solve(handout, ONE_SUM)
    gradeprop("pack", cwd=handout)
    (handout / "README.md").write_text("my notes")
    edit(course / "reference/tally/tally.py", "alphabetical order", "code-point order")
    edit(course / "assignments/tally/README.md", "small", "corrected")
    edit(course / "assignments/tally/test_tally.py", "st.integers(0, 3)", "st.integers(0, 5)")
    gradeprop("build", cwd=course)
    packed = handout / "tally-submission.zip"
    assert "another version of the handout" in gradeprop("grade", "tally", packed, cwd=course)

    output = gradeprop("update", course / "dist/tally/handout.zip", cwd=handout)
    assert "+ The k commonest words, with ties in code-point order." in output
    assert "Check changed (inputs): 2.1" in output and "Updated test_tally.py" in output
    assert (handout / "tally.py").read_text() == ONE_SUM
    assert (handout / "README.md").read_text() == "my notes"
    assert "corrected" in (handout / "README.md.new").read_text()
    assert "already at" in gradeprop("update", course / "dist/tally/handout.zip", cwd=handout)
    assert "edited" not in gradeprop("pack", cwd=handout)
    assert "another version" not in gradeprop("grade", "tally", packed, cwd=course)


def test_update_refuses_what_is_not_this_handout(handout, norms, tmp_path):
    assert "handout for norms" in gradeprop(
        "update", norms / "dist/norms/handout.zip", cwd=handout, code=2
    )
    for content in (b"not a zip", zipped({"a": b""})):
        (tmp_path / "a.zip").write_bytes(content)
        assert "not a whole handout" in gradeprop("update", tmp_path / "a.zip", cwd=handout, code=2)


def test_a_ta_can_test_inside_the_course(tally):
    assert "0 / 90" in gradeprop("test", cwd=tally / "assignments/tally", code=1)


def test_help_imports_no_heavy_library():
    code = (
        "import sys, gradeprop.cli.app; print({'torch', 'numpy', 'hypothesis'} & set(sys.modules))"
    )
    assert run(sys.executable, "-c", code, cwd="/").strip() == "set()"


def test_update_shows_changed_given_code_and_refuses_an_older_handout(handout, course, tally):
    edit(
        course / "reference/tally/tally.py",
        "import numpy as np",
        "import numpy as np\n\nEPS = 1e-5",
    )
    gradeprop("build", cwd=course)
    assert "+ EPS = 1e-5" in gradeprop("update", course / "dist/tally/handout.zip", cwd=handout)
    manifest = (handout / ".gradeprop/manifest.json").read_bytes()
    assert "is older" in gradeprop("update", tally / "dist/tally/handout.zip", cwd=handout, code=2)
    assert (handout / ".gradeprop/manifest.json").read_bytes() == manifest

    # Taking a change back makes a newer handout, with the oldest one's content.
    edit(course / "reference/tally/tally.py", "\n\nEPS = 1e-5", "")
    gradeprop("build", cwd=course)
    assert "- EPS = 1e-5" in gradeprop("update", course / "dist/tally/handout.zip", cwd=handout)


def test_marks_differ_in_an_encoding_that_lacks_them(handout):
    solve(handout, ONE_SUM)
    output = gradeprop("test", cwd=handout, code=1, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "ok 1 Counting" in output and "FAILED 3 Shares" in output


def test_fresh_inputs_where_the_libraries_are_not_in_site_packages(handout, tmp_path):
    solve(handout, RIGHT)
    (tmp_path / "dist-packages").symlink_to(sysconfig.get_path("purelib"))
    elsewhere = os.environ | {"PYTHONPATH": str(tmp_path / "dist-packages")}
    assert (
        gradeprop("test", "--fresh", cwd=handout, env=elsewhere).partition("On fresh")[2].count("✓")
        == 2
    )
