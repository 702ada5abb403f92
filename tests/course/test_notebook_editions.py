"""Every assignment's notebook in a real kernel, and one assignment's solutions as notebooks."""

import re
import shutil

import pytest
from harness import gradeprop, needs_confinement, warm_grader, write_files
from kernels import kernel
from locations import ASSIGNMENTS
from sample_notebooks import cells_of, notebook, solved, texts_of

from gradeprop.feedback.text import feedback
from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment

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
    name = "cross_entropy"
    built = build(Assignment(our_course(name), name))
    sources = [built.reference.solution(), *built.sources.right.values()]
    sources += map(built.source_with, built.mistakes)
    training = "for epoch in range(3):\n    softmax = sigmoid(torch.ones(1))"
    lines_given = 0
    with warm_grader(built.grader) as grade:
        for source in sources:
            cells = ["!pip install torch", *cells_of(source), training]
            file, book = grade(source), grade({"hw.ipynb": notebook(*cells)})
            assert [c.points for c in book.checks] == [c.points for c in file.checks]
            told = [_quoted(feedback(c, reveal_hidden=True), source, cells) for c in book.checks]
            assert told == [
                _quoted(feedback(c, reveal_hidden=True), source, []) for c in file.checks
            ]
            lines_given += "Look at <" in "".join(told)
    assert lines_given > len(built.mistakes) / 3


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
