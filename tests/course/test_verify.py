"""The whole course proves itself."""

import re
import sys

import pytest
from harness import gradeprop, needs_confinement, run
from locations import ASSIGNMENTS, ROOT

from gradeprop.recorder.course import Assignment

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.long] * (n == "transformer")) for n in ASSIGNMENTS]
)
def test_right_solutions_pass_and_mistakes_are_named(our_course, name):
    course = our_course(name)
    output = gradeprop("verify", name, cwd=course)
    right, mistakes = map(int, re.search(r"(\d+) right solutions, (\d+) mistakes", output).groups())
    assert output.startswith("✓") and right >= 4
    assert mistakes >= (50 if name == "pretraining" else 90)

    for part in Assignment(course, name).parts():
        stubs = f"assignments/{name}/{part}"
        assert (ROOT / stubs).read_text() == (course / stubs).read_text(), "run `gradeprop build`"


@pytest.mark.parametrize("options", [pytest.param([], marks=needs_confinement), ["--portable"]])
def test_demo(our_course, options):
    our_course("bpe")
    course = our_course("cross_entropy")
    output = run(sys.executable, ROOT / "tools/demo.py", "--course", course, *options, cwd=ROOT)
    scores = [float(score) for score in re.findall(r"Score: (.*)", output)]
    assert scores[0::3] == [0, 0] and scores[2::3] == [100, 100]
    assert all(50 < score < 100 for score in scores[1::3])
    assert output.count("Likely mistake") == 2 and "not started" in output
