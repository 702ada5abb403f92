"""`grade --check` and `grade --explore`."""

import shutil
import sys

import pytest
from harness import RIGHT, gradeprop, needs_confinement, run, with_function

pytestmark = needs_confinement


def test_check_shows_a_hidden_case_and_writes_a_standalone_reproducer(course, tmp_path):
    wrong, right = tmp_path / "wrong.py", tmp_path / "right.py"
    wrong.write_text(
        with_function("count(words)", "return right(words[:999])", base=f"{RIGHT}\nright = count")
    )
    right.write_text(RIGHT)
    assert "{'concealed': 999}" in gradeprop("grade", "tally", wrong, "--check", "1.2", cwd=course)
    assert "the nearest: test_count" in gradeprop(
        "grade", "tally", wrong, "--check", "test_cont", cwd=course, code=2
    )

    script = shutil.move(course / "reproduce_test_count_many.py", tmp_path)
    shutil.rmtree(course)
    assert "{'concealed': 999}" in run(sys.executable, script, cwd=tmp_path, code=1)
    assert "✓" in run(sys.executable, script, right, cwd=tmp_path)


@pytest.mark.slow
def test_explore_finds_and_shrinks_what_the_recorded_cases_miss(course):
    body = "return right(words, k) if k < 3 or len(words) != 6 or len(set(words)) != 2 else []"
    (course / "rare.py").write_text(
        with_function("commonest(words, k)", body, base=f"{RIGHT}\nright = commonest")
    )
    arguments = ["--explore", "--check", "commonest", "--examples", 20_000]
    recorded, _, fresh = gradeprop("grade", "tally", "rare.py", *arguments, cwd=course).partition(
        "On fresh"
    )
    assert "✓" in recorded and "k = 3" in fresh and "yours    []" in fresh
    output = gradeprop(
        "grade", "tally", "reference/tally/tally.py", "--explore", "--examples", 5, cwd=course
    )
    assert output.partition("On fresh")[2].count("✓") == 6
