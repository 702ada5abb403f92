"""A handout holds what the TA named, and nothing else."""

import re

import numpy
import pytest
from harness import RIGHT, edit, gradeprop, write_files

from gradeprop.errors import AuthoringError
from gradeprop.files import unzipped, zipped
from gradeprop.staff import requirements
from gradeprop.staff.leaks import require_no_solutions

PUBLIC = "assignments/tally"
CONFIG = f"{PUBLIC}/assignment.toml"


def shipped(course):
    files = unzipped((course / "dist/tally/handout.zip").read_bytes())
    return {name.removeprefix("tally/") for name in files if ".gradeprop" not in name}


def test_build_gives_the_line_that_names_a_file(course):
    usual = shipped(course)
    write_files(
        course / PUBLIC, {"notes é.txt": "", "data/a.csv": "", ".hidden": "", "Thumbs.db": ""}
    )
    [line] = re.findall(r"(?m)^handout = .*", gradeprop("build", cwd=course, code=2))
    assert shipped(course) == usual
    edit(course / CONFIG, "total", f"{line}\ntotal")
    gradeprop("build", cwd=course)
    assert shipped(course) == usual | {"notes é.txt", "data/a.csv"}
    edit(course / CONFIG, '"data/a.csv"', '"data/", "*.md", "gone.txt"')
    assert "'gone.txt', which is not there" in gradeprop("build", cwd=course, code=2)


@pytest.mark.parametrize(
    "name",
    [
        "tally-submission.zip",
        "class/grades.csv",
        "class/report.html",
        "class/results/submission_1.json",
        "export.zip",
        "test_tally.py~",
    ],
)
def test_no_pattern_sweeps_in_what_grading_or_an_editor_left(course, name):
    write_files(course / PUBLIC, {name: "x"})
    edit(course / CONFIG, "total", 'handout = ["*"]\ntotal')
    output = gradeprop("build", cwd=course, code=2)
    assert name in output and "handout =" not in output and name not in shipped(course)


def test_a_named_file_is_still_scanned(tally):
    hidden = (tally / "reference/tally/hidden_checks.py").read_bytes()
    for content in [
        b"# One more comment.\n" + hidden,
        b"x = 1\n" * 99 + hidden[hidden.index(b"def test") : hidden.index(b"    line_of")],
        zipped({"tally.py": b"another solution", "handout_version.txt": b""}),
        zipped({"export/submission_metadata.yml": b""}),
    ]:
        with pytest.raises(AuthoringError, match="extra"):
            require_no_solutions(tally, "handout.zip", {"extra": content})


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("reference/tally/tally.py", "THREE = 3  # SOLUTION"),
        ("reference/tally/tally.py", "THREE = 3 #solution no prompt"),
        ("reference/tally/tally.py", "### BEGIN HIDDEN TESTS"),
        (f"{PUBLIC}/test_tally.py", "### BEGIN HIDDEN TESTS"),
        (f"{PUBLIC}/test_tally.py", "# HIDDEN"),
        (f"{PUBLIC}/README.md", "=== BEGIN MARK SCHEME ==="),
        (f"{PUBLIC}/README.md", '   "x = 3 # SOLUTION\\n",'),
    ],
)
def test_other_graders_markers_are_refused_with_their_line(course, file, text):
    source = (course / file).read_text()
    (course / file).write_text(f"{source}{text}\n")
    line = source.count("\n") + 1
    assert f"{file}:{line}: " in gradeprop("build", cwd=course, code=2)


def test_ordinary_comments_and_headings_are_no_markers(course):
    (course / "reference/tally/tally.py").write_text(
        f"{RIGHT}H = 1  # hidden\n# Solution sketch\n# Begin prompt here\n"
    )
    edit(course / PUBLIC / "README.md", "# Tallies", "# Solution\n## SOLUTION")
    assert "no check changed" in gradeprop("build", cwd=course)


@pytest.mark.parametrize(
    "line",
    [
        "torch==2.0.1",
        "Torch [extra] <2 ; os_name == 'nt'",
        "numpy<2",
        "-r more.txt",
        "torch @ file:///t",
    ],
)
def test_a_requirement_that_the_grader_would_not_meet_is_refused(tmp_path, line):
    path = write_files(tmp_path, {"requirements.txt": f"pandas\n{line}"}) / "requirements.txt"
    with pytest.raises(AuthoringError, match=r"requirements\.txt:2: "):
        requirements.added_by(path, ["torch", "numpy"])


def test_torch_is_pinned_once(tmp_path):
    lines = ["pandas==1", f"numpy=={numpy.__version__}  # a comment", "torch>=2", "torchinfo"]
    path = write_files(tmp_path, {"requirements.txt": "\ufeff" + "\r\n".join(lines)})
    assert requirements.added_by(path / "requirements.txt", ["torch", "numpy"]) == [
        *lines[:2],
        lines[3],
    ]


def test_the_first_step_has_a_cpu_route_and_the_image_a_native_base(norms):
    handout, image = (
        unzipped((norms / f"dist/norms/{name}.zip").read_bytes())
        for name in ("handout", "autograder")
    )
    readme = handout["norms/README.md"].decode()
    assert "python3 -m venv" in readme and "macOS 14" in readme
    assert re.search(r"pip install torch==\S+ --index-url \S+/cpu\n", readme)
    assert b"ARG BASE=gradescope/autograder-base" in image["Dockerfile"]
