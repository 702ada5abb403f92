"""Grading a class on one machine."""

import io
import re
import shutil
import subprocess
import time

import psutil
import pytest
from classroom import SOURCES, all_verdicts, export_files, rows, slow_class, verdicts
from harness import GRADEPROP, RIGHT, edit, gradeprop, needs_confinement, write_files

from gradeprop.classroom.export_metadata import read_export_metadata
from gradeprop.errors import GradepropError
from gradeprop.files import zipped

pytestmark = [needs_confinement, pytest.mark.xdist_group("regrade")]


def regrade(course, export, out, *options, code=0):
    return gradeprop("regrade", "tally", export, "--out", out, *options, cwd=course, code=code)


@pytest.fixture(scope="module")
def out(tally, tmp_path_factory):
    folder = tmp_path_factory.mktemp("class")
    (folder / "export.zip").write_bytes(zipped(export_files()))
    regrade(tally, folder / "export.zip", folder / "out")
    return folder / "out"


def test_the_gradebook(out):
    assert (out / "grades.csv").read_bytes().startswith(b"\xef\xbb\xbfname,SID,email,count,")
    assert [(row["name"], row["SID"], row["shares"], row["total"]) for row in rows(out)] == [
        ("李雷 Müller", "00123", "30", "100"),
        ("'=SUM(A1)", "0042", "30", "100"),
        ("<img src=x onerror=alert(1)>", "", "0", "70"),
        ("Student 3", "", "30", "80"),
        ("Student 4", "", "30", "80"),
        ("Student 5", "", "0", "0"),
        ("Student 6", "", "0", "0"),
    ]


def test_a_folder_a_zip_and_grade_agree(out, tally, tmp_path):
    write_files(tmp_path / "export", export_files())
    regrade(tally, tmp_path / "export", tmp_path / "out", "--jobs", 1)
    assert rows(tmp_path / "out") == rows(out) and all_verdicts(tmp_path / "out") == all_verdicts(
        out
    )
    for number in SOURCES:
        submission = tmp_path / f"export/assignment_7_export/submission_{number}"
        gradeprop("grade", "tally", submission, "--results", tmp_path / "one.json", cwd=tally)
        assert verdicts(tmp_path / "one.json") == all_verdicts(out)[f"submission_{number}"]


@pytest.mark.slow
def test_a_plain_folder_and_only_changed_work_is_graded_again(course, tmp_path):
    entries = {
        "ana.py": RIGHT,
        "ana.zip": zipped({"tally.py": b""}),
        "bo/hw/tally.py": RIGHT + "#",
        ".DS_Store": "",
    }
    folder, out = write_files(tmp_path / "class", entries), tmp_path / "class" / "out"
    assert "3 submissions, 3 graded now" in regrade(course, folder, out)
    assert {row["name"]: row["total"] for row in rows(out)} == {
        "ana.py": "100",
        "ana.zip": "0",
        "bo": "100",
    }
    (folder / "bo/hw/tally.py").write_text("#")
    assert "1 graded now" in regrade(course, folder, out) and all_verdicts(out)["bo"][0] == 0
    assert "0 graded now" in regrade(course, folder, out)
    edit(course / "assignments/tally/test_tally.py", "st.integers(0, 3)", "st.integers(0, 5)")
    assert "3 graded now" in regrade(course, folder, out)


def test_submissions_cannot_reach_each_other(tally, tmp_path):
    folder = tmp_path / "class"
    thief = f"""
import contextlib, glob, time
time.sleep(0.3)
for path in [{str(folder / "a/tally.py")!r}, *glob.glob('/tmp/gradeprop-*/submission/tally.py')]:
    with contextlib.suppress(OSError):
        if path != __file__: exec(open(path).read())
"""
    write_files(folder, {"a/tally.py": f"{RIGHT}\nimport time; time.sleep(1)", "b/tally.py": thief})
    regrade(tally, folder, tmp_path / "out")
    assert [row["total"] for row in rows(tmp_path / "out")] == ["100", "0"]


@pytest.mark.slow
def test_a_killed_run_resumes(tally, tmp_path):
    folder, out = write_files(tmp_path / "class", slow_class(16)), tmp_path / "out"
    process = subprocess.Popen(
        [GRADEPROP, "regrade", "tally", folder, "--out", out, "--jobs", "2"], cwd=tally
    )
    while len(list(out.glob("results/*.json"))) < 3:
        assert process.poll() is None
        time.sleep(0.01)
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    done = len(list(out.glob(".reports/[0-9a-f]*-*")))
    assert f"{16 - done} graded now" in regrade(tally, folder, out) and done < 16
    assert [row["total"] for row in rows(out)] == ["100", "80"] * 8
    assert not [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def test_bad_places_are_refused_and_nothing_is_overwritten(tally, tmp_path):
    write_files(tmp_path, {"class/a.py": RIGHT, "mine/grades.csv": "mine", "a.zip": "no"})
    (tmp_path / "empty").mkdir()
    for export, target, problem in [
        ("missing", "out", "does not exist"),
        ("empty", "out", "holds no submissions"),
        ("a.zip", "out", "not a folder or a whole zip"),
        ("class", "mine", "not from a regrade"),
    ]:
        assert problem in regrade(tally, tmp_path / export, tmp_path / target, code=2)
    assert (tmp_path / "mine/grades.csv").read_text() == "mine"


def test_an_earlier_score_is_taken_before_its_late_penalty():
    text = "submission_1:\n  :submitters:\n  - :name: !binary w6k=\n"
    text += "  :results: {score: 72, extra_data: {penalty_percent: 10}}"
    [listed] = read_export_metadata(io.BytesIO(text.encode())).values()
    assert (listed.students[0].name, listed.score) == ("é", 80)


@pytest.mark.parametrize(
    "text",
    ["", "- a list", "a: [", "a: 1", "a: " + "[" * 999, "a: {':submitters': [[]]}", "\udcff"],
)
def test_broken_metadata_is_refused(text):
    with pytest.raises(GradepropError, match=re.escape("submission_metadata.yml cannot be read")):
        read_export_metadata(io.BytesIO(text.encode(errors="surrogateescape")))


def test_latecomers_join_the_class_and_nobody_is_lost(out, course, tmp_path):
    folder, before = shutil.copytree(out, tmp_path / "out"), rows(out)
    for name in ("late", "later"):
        write_files(tmp_path / name, {"tally.py": RIGHT})
        assert "Kept from earlier runs" in regrade(course, tmp_path / name, folder)
    assert rows(folder)[2:] == before and [row["total"] for row in rows(folder)[:2]] == ["100"] * 2
    assert all_verdicts(out).items() <= all_verdicts(folder).items()
    assert "Student 6" in (folder / "report.html").read_text()

    # A new build, one student's second upload, and another student under an id that is taken.
    edit(course / "assignments/tally/README.md", "small", "short")
    listed = "submission_9: {':submitters': [{':name': Again, ':email': THREE@example.edu}]}\n"
    listed += "submission_1: {':submitters': [{':name': Other, ':sid': '7'}]}"
    files = {
        "submission_metadata.yml": listed,
        "submission_9/tally.py": RIGHT,
        "submission_1/tally.py": "",
    }
    regrade(course, write_files(tmp_path / "export", files), folder)
    totals = {row["name"]: (row["total"], "earlier build" in row["remark"]) for row in rows(folder)}
    assert len(totals) == len(before) + 3 and before[2]["name"] not in totals
    assert [totals[name] for name in ("Again", "Other", "李雷 Müller")] == [
        ("100", False),
        ("0", False),
        ("100", True),
    ]
    assert all_verdicts(folder)["submission_1_"] == all_verdicts(out)["submission_1"]


def test_earlier_grades_that_cannot_be_kept_stop_the_run(out, tally, tmp_path):
    folder = shutil.copytree(out, tmp_path / "out")
    next(folder.glob(".reports/*-*")).write_bytes(b"")
    write_files(tmp_path, {"late/ana.py": RIGHT})
    assert "would lose" in regrade(tally, tmp_path / "late", folder, code=2)
    assert rows(folder) == rows(out)
    assert "students see" in regrade(tally, tmp_path / "late", "assignments/tally/class", code=2)


@pytest.mark.slow
def test_a_suspended_run_loses_no_time_and_what_is_ungraded_is_no_zero(course, tmp_path):
    edit(course / "assignments/tally/assignment.toml", "check_seconds = 1", "total_seconds = 3")
    files = {
        "a/tally.py": RIGHT,
        "b/tally.py": f"{RIGHT}\nimport time; time.sleep(1)",
        "c/tally.py": "while 1: 0",
    }
    folder, out = write_files(tmp_path / "class", files), tmp_path / "out"
    command = [GRADEPROP, "regrade", "tally", folder, "--out", out, "--jobs", "1"]
    with psutil.Popen(command, cwd=course, stdout=subprocess.PIPE, text=True) as process:
        while not (out / "results/a.json").exists():
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(0.3)
        family = [process, *process.children(recursive=True)]
        for action, seconds in (("suspend", 3.5), ("resume", 0)):
            for member in family:
                getattr(member, action)()
            time.sleep(seconds)
        assert "Mean 100.0, median 100. Grader errors: 1" in process.stdout.read()
    assert [row["total"] for row in rows(out)] == ["100", "100", ""]
    assert "the time ran out" in rows(out)[2]["remark"] and rows(out)[2]["count"] == ""


@pytest.mark.parametrize("sid", ["N/A", "000", "12345"])
@pytest.mark.slow
def test_a_placeholder_sid_makes_no_two_students_one(tally, tmp_path, sid):
    def export(*numbers):
        entry = "submission_{0}:\n  :submitters:\n  - :name: Student {0}\n    :sid: '{1}'\n"
        files = {f"submission_{number}/tally.py": "" for number in numbers}
        files["submission_metadata.yml"] = "".join(entry.format(n, sid) for n in numbers)
        return write_files(tmp_path / str(numbers[0]), files)

    for numbers in ((1, 2) if sid == "12345" else (1,), (3,)):
        gradeprop("regrade", "tally", export(*numbers), "--out", tmp_path / "out", cwd=tally)
    assert {"Student 1", "Student 3"} <= {row["name"] for row in rows(tmp_path / "out")}
