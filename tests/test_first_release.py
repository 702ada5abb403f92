"""What commit 72d56f2 made still works. first_release/ holds its files, as it wrote them."""

import os
import re
import sys
import zipfile

import msgspec
import pytest
from classroom import all_verdicts, export_files, rows
from harness import (
    RIGHT,
    edit,
    gradeprop,
    needs_confinement,
    recording_of,
    run,
    with_function,
    write_files,
)
from locations import ROOT

from gradeprop.files import zipped

STORED = ROOT / "tests/first_release"

pytestmark = needs_confinement


def unpacked(name, folder):
    zipfile.ZipFile(STORED / f"{name}.zip").extractall(folder / name)
    return folder / name


def drawn_inputs(course):
    stored = (path.read_bytes() for path in sorted(course.glob("reference/tally/drawn/*")))
    return [(found["public"], found["secret"]) for found in map(msgspec.msgpack.decode, stored)]


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    """Upgraded as the changelog says, after it has graded as it was."""
    course = unpacked("course", tmp_path_factory.mktemp("first"))
    drawn = drawn_inputs(course)
    assert "100 / 100" in gradeprop("grade", "tally", STORED / "tally-submission.zip", cwd=course)
    [line] = re.findall(r"(?m)^handout = .*", gradeprop("build", cwd=course, code=2))
    edit(course / "assignments/tally/assignment.toml", "total", f"{line}\ntotal")
    gradeprop("build", cwd=course)
    assert drawn == drawn_inputs(course)
    return course


def test_its_course(course):
    assert gradeprop("verify", cwd=course).startswith("✓")
    assert sum(check.points for check in recording_of(course, "tally").checks) == 100


@pytest.mark.parametrize("engine", ["today's", "its own"])
def test_its_handout(course, tmp_path, engine):
    handout = unpacked("handout", tmp_path) / "tally"
    write_files(handout, {"tally.py": with_function("shares(x)", "return x / x.sum()")})
    assert "All rows share one sum" in gradeprop("test", cwd=handout, code=1)
    write_files(handout, {"tally.py": RIGHT})
    assert "90 / 90" in gradeprop("pack", cwd=handout)

    [wheel] = handout.glob(".gradeprop/*.whl")
    old = os.environ | ({"PYTHONPATH": str(wheel)} if engine == "its own" else {})
    command = [sys.executable, "-c", "from gradeprop.cli.app import main; main()", "update"]
    assert "Now run: pip" in run(*command, course / "dist/tally/handout.zip", cwd=handout, env=old)
    assert "90 / 90" in gradeprop("test", cwd=handout)
    assert "is older" in gradeprop("update", STORED / "handout.zip", cwd=handout, code=2)


def test_its_regrade_folder(course, tmp_path):
    out = unpacked("class", tmp_path)
    before, verdicts = rows(out), all_verdicts(out)
    write_files(tmp_path / "late", {"zoe.zip": (STORED / "tally-submission.zip").read_bytes()})
    gradeprop("regrade", "tally", tmp_path / "late", "--out", out, cwd=course)
    *kept, late = ({**row, "remark": ""} for row in rows(out))
    assert kept == [{**row, "remark": ""} for row in before] and late["total"] == "100"
    assert verdicts.items() <= all_verdicts(out).items()
    assert "All rows share one sum" in (out / "report.html").read_text()


def test_its_gradebook_saved_by_a_spreadsheet_stops_only_a_run_that_would_lose_rows(
    course, tmp_path
):
    out = unpacked("class", tmp_path)
    (out / "grades.csv").write_bytes((out / "grades.csv").read_bytes().replace(b",", b";"))
    write_files(tmp_path, {"late/zoe.py": RIGHT, "export.zip": zipped(export_files())})
    command = ["regrade", "tally", "--out", out]
    assert "would lose" in gradeprop(*command, tmp_path / "late", cwd=course, code=2)
    assert "6 graded now" in gradeprop(*command, tmp_path / "export.zip", cwd=course)
