"""From an LMS's download to the file that it imports."""

import re
import zipfile

import msgspec
import pytest
from classroom import WRONG_SLOPE, export_files, rows
from downloads import (
    BLACKBOARD,
    BLACKBOARD_GRADEBOOK,
    CANVAS,
    CANVAS_GRADEBOOK,
    CLASSROOM_ROSTER,
    MOODLE,
    MOODLE_WORKSHEET,
    PDF,
    TrustingPool,
    clones,
    table,
)
from harness import (
    ON_PATH,
    RIGHT,
    code_blocks,
    copy_of,
    edit,
    needs_confinement,
    recording_of,
    run,
    shown_commands,
    with_function,
    write_files,
)

from gradeprop.classroom.feedback_files import feedback_text
from gradeprop.classroom.kept import KeptReports, read_entries
from gradeprop.errors import GradepropError
from gradeprop.feedback.text import evidence
from gradeprop.files import unzipped, zipped
from gradeprop.model.config import Policy

pytestmark = pytest.mark.xdist_group("lms")

DUE = ("--due", "2027-03-01 23:59")
ESSAYS = "SID,essay\n11,10\n0012,7.5\n13,0\n"


@pytest.fixture(scope="module")
def course(tally, tmp_path_factory):
    """Its 100 points are 90 for the checks and 10 for an essay."""
    course = copy_of(tally, tmp_path_factory.mktemp("lms") / "course")
    [settings] = code_blocks("docs/lms.md", "toml", "Late work and written questions")
    config = course / "assignments/tally/assignment.toml"
    edit(config, 'title = "Shares"', 'title = "Shares"\npoints = 20')
    config.write_text(f"{config.read_text()}\n{settings}")
    return course


@pytest.fixture(scope="module")
def pool():
    pool = TrustingPool()
    yield pool
    for launcher in pool.launchers.values():
        launcher.close()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def regrade(course, pool, tmp_path, out):
    def regrade(download, *options, **tables):
        if isinstance(download, dict):
            download = write_files(tmp_path, {"download.zip": as_zip(download)}) / "download.zip"
        write_files(tmp_path, tables)
        given = [part for name in tables for part in (f"--{name}", tmp_path / name)]
        return pool.regrade(course, download, "--out", out, *options, *given)

    return regrade


def as_zip(files):
    return zipped(
        {n: text.encode() if isinstance(text, str) else text for n, text in files.items()}
    )


def marks(out, *columns):
    return {row["SID"] or row["name"]: tuple(row[c] for c in columns) for row in rows(out)}


def test_canvas(regrade, out):
    said = regrade(CANVAS, roster=CANVAS_GRADEBOOK, marks=ESSAYS)
    assert "3 submissions" in said and "No upload was found for 1: [Four, Student]" in said
    assert "No late penalty was taken" in said
    assert table(out / "lms-import.csv") == [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", "Tallies (71)"],
        ["    Points Possible", "", "", "", "", "100"],
        ["Example, Student_Two", "102", "0012", "s2@example.edu", "A", "77.5"],
        ["One, Student", "101", "0011", "s1@example.edu", "A", "100"],
        ["Três, 学生", "103", "0013", "s3@example.edu", "B", "90"],
    ]
    assert marks(out, "total", "final", "remark")["0014"] == ("", "", "no upload was found")
    feedback = unzipped((out / "feedback.zip").read_bytes())
    assert b"Total: 77.5 / 100" in feedback["examplestudent_two_102_9004_feedback.txt"]

    # Canvas says who is late, but not by how much.
    said = regrade(CANVAS, *DUE, roster=CANVAS_GRADEBOOK, marks=ESSAYS)
    assert "No mark for três学生_103: the time of the upload is unknown" in said
    assert marks(out, "total", "after penalty", "final")["0013"] == ("90", "", "")
    assert len(table(out / "lms-import.csv")) == 4
    times = "email,submitted\nS3@example.edu,2027-03-02 08:00"
    regrade(CANVAS, *DUE, roster=CANVAS_GRADEBOOK, marks=ESSAYS, extensions=times)
    assert table(out / "lms-import.csv")[-1][-1] == "81"


def test_moodle(regrade, out):
    regrade(MOODLE, *DUE, roster=MOODLE_WORKSHEET, marks=ESSAYS)
    assert table(out / "lms-import.csv") == [
        ["Identifier", "Full name", "Last modified (grade)", "Grade"],
        ["Participant 501", "Student One", "-", "100"],
        ["Participant 502", "Student_Two Example", "-", "77.5"],
        ["Participant 503", "学生 Três", "-", "72"],
    ]
    names = zipfile.ZipFile(out / "feedback.zip").namelist()
    assert names[0] == "Student One_501_assignsubmission_file_/feedback.txt" and len(names) == 3
    extended = "Extension granted until: Tuesday, 2 March 2027, 5:00 PM"
    worksheet = MOODLE_WORKSHEET.replace(
        "Submitted for grading - 1 day late", f"Draft - {extended}"
    )
    assert "as drafts: 学生 Três_503." in regrade(MOODLE, *DUE, roster=worksheet, marks=ESSAYS)
    assert table(out / "lms-import.csv")[-1][-1] == "81"


def test_blackboard(regrade, out):
    regrade(BLACKBOARD, *DUE, roster=BLACKBOARD_GRADEBOOK, marks=ESSAYS)
    assert table(out / "lms-import.csv") == [
        ["Last Name", "First Name", "Username", "Student ID", "Tallies [Total Pts: 100 Score] |81"],
        ["One", "Student", "s_1", "0011", "100"],
        ["Example", "Student_Two", "s_2", "0012", "77.5"],
        ["Três", "学生", "s_3", "0013", "72"],
    ]
    shown = marks(out, "total", "days late", "after penalty", "essay", "remark")
    assert shown["0012"] == ("70", "0", "70", "7.5", "attempt 2 of 3 was graded")
    assert shown["0013"] == ("90", "2", "72", "0", "")
    feedback = (out / "feedback/s_3.txt").read_text("utf-8-sig")
    assert "Checks: 90 / 90\n2 days late: 20% is taken off" in feedback and "72 / 100" in feedback


def test_git_clones(regrade, out, tmp_path):
    folder = clones(tmp_path / "hw-1-submissions")
    tables = {"roster": CLASSROOM_ROSTER, "extensions": "github,days\nthree,1"}
    with pytest.raises(GradepropError, match="Pass the course's, like --timezone"):
        regrade(folder, *DUE, **tables)
    said = regrade(folder, *DUE, "--timezone", "America/New_York", **tables)
    assert marks(out, "total", "after penalty", "final") == {
        "Student One": ("90", "90", ""),
        "Student_Two Example": ("70", "70", ""),
        "学生 Três": ("90", "81", ""),
        "Student Four": ("", "", ""),
    }
    assert "not marked yet in essay" in said and not (out / "lms-import.csv").exists()


def test_gradescopes_export_has_times_too(regrade, out):
    files = {n: text for n, text in export_files().items() if re.search("_1/|metadata", n)}
    said = regrade(files, "--due", "2027-02-28 12:00 UTC", marks="email,essay\ntwo@example.edu,5")
    assert marks(out, "days late", "final")["00123"] == marks(out, "days late", "final")["0042"]
    assert marks(out, "days late", "final")["0042"] == ("2", "77") and "No mark for" in said


def test_who_gets_no_mark_is_named_and_has_no_row_to_import(regrade, course, out):
    download = CANVAS | {
        "stranger_999_9006_tally.py": RIGHT,
        "fourstudent_104_9007_essay.pdf": PDF,
        "studenttest_105_9008_tally.py": (course / "assignments/tally/tally.py").read_text(),
    }
    gradebook = CANVAS_GRADEBOOK.replace("A,4.00,,", "A,4.00,EX,")
    gradebook += '"Other, Student",102,0099,s9@example.edu,B,,,\n'
    said = regrade(download, roster=gradebook, marks=f"{ESSAYS}14,3")
    for reason in [
        "stranger_999: on the roster it matches nobody",
        "examplestudent_two_102: on the roster it matches 2 students",
        "fourstudent_104: nothing in the upload could be graded",
        "onestudent_101: excused",
        "studenttest_105: the upload has only the handout's stubs",
    ]:
        assert f"No mark for {reason}" in said
    assert [row[1] for row in table(out / "lms-import.csv")] == ["ID", "", "103"]
    assert "matches nobody" in marks(out, "remark")["stranger"][0] and "No upload" not in said


def test_a_later_run_keeps_everyone_and_drops_no_option_in_silence(regrade, out, tmp_path):
    tables = {"roster": BLACKBOARD_GRADEBOOK, "marks": f"{ESSAYS}14,1"}
    assert "has hand marks but no upload" in regrade(BLACKBOARD, *DUE, **tables)
    late = write_files(tmp_path / "late", {"s_4.py": RIGHT, "0012.py": RIGHT})
    with pytest.raises(GradepropError, match="were made with --due"):
        regrade(late, **tables)
    times = "username,submitted,due\ns_4,2027-03-04 10:00,\ns_2,2027-03-01,2027-03-02\n"
    regrade(late, *DUE, **tables, extensions=times)
    imported = {row[2]: row[-1] for row in table(out / "lms-import.csv")[1:]}
    assert imported == {"s_1": "100", "s_2": "97.5", "s_3": "72", "s_4": "64"}
    assert sorted(p.stem for p in out.glob("feedback/*")) == ["0012", "s_1", "s_3", "s_4"]
    assert {"feedback", "lms-import.csv"} < set((out / ".gitignore").read_text().split())


def test_a_corrected_roster_leaves_no_mark_with_the_wrong_student(regrade, out):
    for first, second in ("12", "21"):
        roster = f"name,SID,username\nStudent 1,1,u{first}\n=Student 2,2,u{second}"
        regrade({"u1.py": RIGHT, "u2.py": WRONG_SLOPE}, roster=roster, marks="SID,essay\n1,0\n2,0")
    assert table(out / "lms-import.csv")[1:] == [
        ["'=Student 2", "2", "u1", "90"],
        ["Student 1", "1", "u2", "70"],
    ]
    assert len(rows(out)) == 2


def test_feedback_keeps_what_is_hidden(regrade, course, out):
    regrade({"a.py": with_function("count(words)", "print('SEEN', words)", "return {}")})
    [entry] = read_entries(out, KeptReports(out))
    report, text = KeptReports(out).get(entry.report), (out / "feedback/a.txt").read_text()
    [hidden] = [check for check in report.checks if check.hidden]
    assert "SEEN" in evidence(hidden) and f"{hidden.title} [hidden]  0 / " in text
    assert "SEEN" not in text.partition("[hidden]")[2].partition("\n\n")[0]
    assert "Essay: not graded yet\nTotal: not graded yet" in text

    policy = Policy(hidden_visibility="hidden")
    config = msgspec.structs.replace(recording_of(course, "tally").config, policy=policy)
    text = feedback_text(entry, report, config).decode()
    assert hidden.title not in text and "Checks:" not in text and report.checks[0].title in text


@needs_confinement
@pytest.mark.slow
def test_the_page_as_printed(course, tmp_path):
    folder = copy_of(course, tmp_path / "course")
    extensions, written = code_blocks("docs/lms.md", "csv")
    files = {
        "extensions.csv": extensions,
        "written.csv": written,
        "gradebook.csv": MOODLE_WORKSHEET,
    }
    write_files(folder, files | {"submissions.zip": as_zip(MOODLE)})
    for command in shown_commands("docs/lms.md"):
        run("sh", "-c", command.replace("norms", "tally"), cwd=folder, env=ON_PATH)
    assert [row[-1] for row in table(folder / "class/lms-import.csv")] == [
        "Grade",
        "99",
        "77.5",
        "96",
    ]
