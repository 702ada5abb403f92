"""Every assignment's notebook in a real kernel, and one assignment's solutions as notebooks."""

import contextlib
import os
import re
import shutil

import pytest
from harness import gradeprop, listing_of, needs_confinement, write_files
from locations import ASSIGNMENTS
from notebook_kernel import kernel
from sample_notebooks import cells_of, notebook, solved, texts_of

from gradeprop.feedback.text import feedback
from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import take_in
from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment
from gradeprop.sandbox.trusted_launcher import TrustedLauncher
from gradeprop.student.testing import checks_of

pytestmark = pytest.mark.slow


@needs_confinement
@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_an_edition_is_not_started_as_issued_and_gets_full_marks_solved(our_course, name, tmp_path):
    course = our_course(name)
    built = build(Assignment(course, name))
    issued = texts_of((course / f"dist/{name}/{name}.ipynb").read_bytes())
    cells = solved(issued, built.reference.solution(), name)
    shutil.copy(course / f"dist/{name}/handout.zip", tmp_path)
    with kernel(tmp_path) as run:
        as_issued = run(*issued)
        write_files(tmp_path / name, built.sources.uploads)
        # The last check repeats all of those after the stubs.
        in_the_end = run(*(cell for cell in cells if not cell.startswith("%gradeprop test ")))[-1]

    *after_stubs, last = as_issued
    for exercise in (e for e in built.public.config.exercises.values() if e.is_autograded):
        row = rf"· \d+ {re.escape(exercise.title)}.* \(not started\)"
        assert re.search(row, last) and re.search(row, "".join(after_stubs)), last
    assert not re.search("[✗✓]|Note:", "".join(as_issued))
    assert "✓" in in_the_end and not re.search("[✗·]|Note:", in_the_end), in_the_end

    work = {f"Copy of {name}.ipynb": notebook(*cells)} | built.sources.uploads
    output = gradeprop("grade", name, write_files(tmp_path / "upload", work), cwd=course)
    score, out_of = map(float, re.search(rf"{name}: ([\d.]+) / ([\d.]+)", output).groups())
    assert score >= out_of > 0 and not re.search("[✗·]", output), output


def test_a_notebook_gets_the_score_and_the_explanation_of_the_file(our_course):
    """One mistake in four is tried, on its own exercise's checks.
    `IN_FULL=NAME` leaves nothing out for that assignment, which takes minutes."""
    name = (in_full := os.environ.get("IN_FULL")) or "backprop"
    built = build(Assignment(our_course(name), name))
    recording = built.grader
    sources = [(text, None) for text in (built.reference.solution(), *built.sources.right.values())]
    mistakes = built.mistakes[:: 1 if in_full else 4]
    sources += [(built.source_with(mistake), mistake.exercise) for mistake in mistakes]
    training = "for epoch in range(3):\n    softmax = sigmoid(torch.ones(1))"

    def told(files, number, cells):
        source, exercise = sources[number]
        submission = take_in(lambda: listing_of(files), recording)
        with Judge(recording, launcher, submission) as judge:
            report = judge.grade(checks_of(judge, None if in_full else exercise))
            results = judge.explain(report).checks
        return [
            (r.points, _quoted(feedback(r, reveal_hidden=True), source, cells)) for r in results
        ]

    lines_given = 0
    with contextlib.closing(TrustedLauncher(recording.setup)) as launcher:
        for number, (source, _) in enumerate(sources):
            cells = ["!pip install torch", *cells_of(source), training]
            of_the_notebook = told({"hw.ipynb": notebook(*cells)}, number, cells)
            assert of_the_notebook == told({f"{name}.py": source}, number, [])
            lines_given += "Look at <" in str(of_the_notebook)
    assert lines_given >= 3


def _quoted(text, source, cells):
    """With each place replaced by the line that is there, in the cells if there are any."""

    def line_at(place):
        code = cells[int(place["cell"]) - 1] if cells else source
        return f"<{code.splitlines()[int(place['line']) - 1]}>"

    in_a_file = [r"line (?P<line>\d+) of \w+\.py", r"\w+\.py, line (?P<line>\d+)"]
    in_cells = [
        r"line (?P<line>\d+) of cell (?P<cell>\d+) of hw\.ipynb",
        r"hw\.ipynb, cell (?P<cell>\d+), line (?P<line>\d+)",
    ]
    for pattern in in_cells if cells else in_a_file:
        text = re.sub(pattern, line_at, text)
    return text
