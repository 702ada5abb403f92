"""Checks that hand the code a folder, take back an iterator, or bound its memory."""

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
from msgspec.structs import replace

from gradeprop.errors import ProbeError
from gradeprop.kinds.match import Call
from gradeprop.kinds.registry import kind_of
from gradeprop.model import codec
from gradeprop.model.loading import LoadedFolder

REFERENCE = """
def lengths(path):
    # BEGIN SOLUTION
    with open(path) as file:
        for line in file:
            yield len(line.split())
    # END SOLUTION
"""
COURSE = {
    "reference/seed": "fixed",
    "reference/lines/lines.py": REFERENCE,
    "assignments/lines/assignment.toml": 'title = "Lines"\n[exercises.lengths]\ntitle = "Lengths"',
    "assignments/lines/test_lines.py": '''
from hypothesis import strategies as st

from gradeprop import check, take


@check("lengths", st.text("ab \\n", min_size=6), points=70, examples=6)
def test_lengths(solution, text, tmp_path):
    """It counts each line's words."""
    assert not any(tmp_path.iterdir())
    (tmp_path / "text").write_text(text)
    return take(solution.lengths(tmp_path / "text"))


@check("lengths", cases=[{"lines": 1000}], points=30, memory=0.2)
def test_streams(solution, lines, tmp_path):
    """It holds one line at a time."""
    (tmp_path / "text").write_text(("a" * 999 + " b\\n") * lines)
    return sum(solution.lengths(tmp_path / "text"))
''',
}


@pytest.fixture(scope="module")
def lines(once):
    return once("lines", lambda path: gradeprop("build", cwd=write_files(path, COURSE)))


@pytest.fixture(scope="module")
def grade(lines):
    with warm_grader(recording_of(lines, "lines")) as report:
        yield report


@needs_confinement
def test_a_confined_solution_gets_its_folder(lines):
    assert "100 / 100" in gradeprop("grade", "lines", "reference/lines/lines.py", cwd=lines)


def test_code_that_reads_the_whole_file_loses_the_bound_alone(grade):
    failures = lost(grade(REFERENCE.replace("in file", "in file.readlines()")))
    assert list(failures) == ["test_streams"]
    assert "held about 1 MB at once, and the limit is 0.2 MB" in failures["test_streams"]


def test_a_library_that_is_imported_on_the_way_is_not_counted(lines):
    recording = recording_of(lines, "lines")
    with warm_grader(replace(recording, checks=recording.checks[1:])) as grade:
        report = grade(REFERENCE.replace("    with", "    import pydoc_data.topics\n    with"))
    assert report.score == 30


def test_a_list_is_no_iterator(grade):
    source = "def lengths(path): return [len(line.split()) for line in open(path)]"
    assert "should be an iterator" in lost(grade(source))["test_lengths"]


def test_a_bug_gets_its_line_and_reads_the_same_on_every_run(grade):
    text = lost(grade(REFERENCE.replace("split()", "split(' ')")))["test_lengths"]
    assert "Look at line 6" in text
    first, second = (lost(grade(REFERENCE.replace("(path) as", "(f'{path}2') as"))) for _ in "12")
    assert "'tmp_path/text2'" in first["test_streams"]
    assert first == second


def test_verify_wants_the_reference_well_under_the_bound(lines, tmp_path):
    course = copy_of(lines, tmp_path / "course")
    edit(course / "reference/lines/lines.py", "in file", "in file.readlines()")
    edit(course / "assignments/lines/test_lines.py", "memory=0.2", "memory=1.5")
    assert "too thin a margin in test_streams" in gradeprop("verify", cwd=course, code=1)


@pytest.mark.parametrize(
    ("body", "fits"),
    [
        ("torch.ones(2**18).sum()", False),
        ("np.ones(2**17).sum()", False),
        ("torch.tensor([0.0]).expand(2**18).clone().sum()", False),
        ("sum(torch.ones(2**15).sum() for _ in range(40))", True),
        ("torch.ones(2**15).expand(99, -1).T[0].sum()", True),
        ("torch.from_numpy(np.ones(2**15 + 9000))[0]", True),
        ("(torch.ones(1, requires_grad=True).expand(2**18)[:1]).sum().backward()", False),
    ],
)
def test_tensors_and_arrays_count_while_they_live_and_views_do_not(tmp_path, body, fits):
    (tmp_path / "own.py").write_text(f"import numpy as np, torch\ndef work(): return {body}")
    kind, blob = kind_of({"memory": 0.5}), codec.encode({})
    with (folder := LoadedFolder(str(tmp_path))):
        kind.observe(folder.import_file("own").work, {}, blob)
    try:
        kind.inspect(Call(blob, {}, kind.prepare(blob), b"", bytes))
    except ProbeError:
        assert not fits
    else:
        assert fits
