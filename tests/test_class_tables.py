"""Rosters, extensions and hand marks, as spreadsheets save them. Nothing is graded here."""

import re
import unicodedata
from datetime import datetime

import msgspec
import pytest
from downloads import BLACKBOARD_GRADEBOOK, CANVAS_GRADEBOOK, MOODLE_WORKSHEET
from harness import write_files

from gradeprop.classroom.export_metadata import Student
from gradeprop.classroom.kept import Entry
from gradeprop.classroom.lms_import import LmsImport
from gradeprop.classroom.marking import Marking, MarkingOptions
from gradeprop.classroom.origin import Origin
from gradeprop.classroom.roster import Roster
from gradeprop.classroom.tables import MAX_MEGABYTES
from gradeprop.errors import GradepropError
from gradeprop.model.config import Config

ESSAY = {"title": "A short essay", "written": True, "points": 10}
CONFIG = msgspec.convert(
    {
        "title": "Tallies",
        "exercises": {"essay": ESSAY},
        "policy": {"late": {"percent_per_day": 10}},
    },
    Config,
)
TABLES = {
    "roster": "name,SID,username\nÉlève One,0011,s1\nStudent Two,0012,s2\nStudent Three,0013,s3\n",
    "marks": "name,SID,essay\nÉlève One,0011,7.5\nStudent Two,0012,\n",
    "extensions": "name,SID,due\nÉlève One,0011,2027-03-04 23:59\n"
    "Student Two,0012,2027-03-14 12:00\n",
}


def entry(layout, account, name="", submitted=None):
    origin = Origin(layout, account, name or account, submitted)
    return Entry(account, (Student(origin.name),), None, "", origin=origin)


ENTRIES = [
    entry("blackboard", "s1", submitted=datetime(2027, 3, 5, 12)),
    entry("blackboard", "s2", submitted=datetime(2027, 3, 14, 11)),
]


@pytest.fixture
def mark(tmp_path):
    def mark(entries=ENTRIES, due="2027-03-01 23:59", timezone=None, **tables):
        write_files(tmp_path, given := {n: text for n, text in (TABLES | tables).items() if text})
        paths = {name: tmp_path / name for name in given}
        marks = (paths.pop("marks"),) if "marks" in paths else ()
        options = MarkingOptions(marks=marks, due=due, timezone=timezone, **paths)
        return Marking(CONFIG, options).apply(entries)

    return mark


def result(marked):
    return [(float(e.students[0].sid), e.days_late, e.hand_marks) for e in marked.entries]


CLEAN = [(11, 1, {"essay": 7.5}), (12, 0, {})]
SAVED = {
    "clean": lambda text: text,
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": lambda text: text.replace("\n", "\r"),
    "Unicode Text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "title": lambda text: f"Name,Homework 1,\n,,\n{text}",
    "empty rows": lambda text: text.replace("\n", "\n,,\n \n"),
    "empty column": lambda text: text.replace("\n", ",\n"),
    "capitals and spaces": lambda text: text.upper().replace(",", " , "),
    "lost zeros": lambda text: text.replace(",00", ","),
    "IDs as floats": lambda text: re.sub(r",00(\d+)", r",\1.0", text),
    "guarded IDs": lambda text: re.sub(r",(00\d+)", r',="\1"', text),
    "code fence": lambda text: f"```csv\n{text}```\n",
    "old date too": lambda text: re.sub(",(2027)", r",2027-03-01,\1", text).replace(
        "due", "due,until"
    ),
    "accents apart": lambda text: unicodedata.normalize("NFD", text),
    "US dates": lambda text: re.sub(r"2027-03-0?(\d+)", r"3/\1/27", text).replace(
        "23:59", "11:59 PM"
    ),
    "day first": lambda text: re.sub(r"2027-03-(\d+)", r"\1/03/2027", text),
    "month names": lambda text: re.sub(r"2027-03-(\d+)", r"\1-Mar-2027", text),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_saved_table_gives_the_clean_ones_result(mark, way):
    for name, text in TABLES.items():
        marked = mark(**{name: SAVED[way](text)})
        assert result(marked) == CLEAN and len(marked.absent) == 1


@pytest.mark.parametrize(
    "marks",
    [
        'Student,A short essay\n"One, Élève",7.5',
        "ID,essay\nS1,7.5\nnobody,",
        "SID,name,essay\n11,Typo,7.5",
    ],
)
def test_a_student_can_be_named_in_several_ways(mark, marks):
    assert result(mark(marks=marks)) == CLEAN


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("marks", TABLES["marks"].encode("cp1252"), "marks:2: the file is not UTF-8"),
        ("marks", b"PK\x03\x04", "this is a workbook"),
        ("marks", "SID,esay\n11,1", "and one named essay"),
        ("marks", "SID,essay,Essay\n11,1,2", "two columns are named"),
        ("marks", "SID,essay\n\n11,7,5", "marks:3: this row has 3 cells"),
        ("marks", 'SID,essay\n"11,7\n12,5', "marks:2: a quote is out of place"),
        *(
            ("marks", f"SID,essay\n11,{m}", "is not a mark from 0 to 10")
            for m in ("11", "-1", "nan", "7/10", "1_0")
        ),
        ("marks", "SID,essay\n1.23E+11,1", "has rounded an ID"),
        ("marks", "SID,essay\n99,1\n98,1", "marks:3: '98' matches nobody"),
        ("marks", "SID,name,essay\n99,Student Two,1", "99 is unknown"),
        ("marks", "SID,name,essay\n11,Student Two,1", "matches 2 students"),
        ("marks", "SID,essay\n11,1\n0011,2", "has 2 for essay, but 1 at"),
        ("roster", "a,b\n1,2", "no header was found"),
        ("roster", "name,SID\n", "it lists no students"),
        ("extensions", "SID,due\n11,3/4/2027", "could have day or month first"),
        ("extensions", "SID,due\n11,March 4", "lacks a day, a month or a year"),
        ("extensions", "SID,due\n11,46450.99", "is not a date"),
        ("extensions", "SID,due\n11,2027-03-04 10:00 CST", "names several time zones"),
        ("extensions", "SID,due\n11,2027-03-04 10:00Z", "only one has a time zone"),
        ("extensions", "SID,due\n11,2026-03-04", "not within a year after the due date"),
        ("extensions", "SID,days\n11,1e9", "is not from 0 to 366 days"),
        ("extensions", "SID,days,due\n11,1,2027-03-04", "not both"),
        ("extensions", "SID,days\n11,1\n11,2", "has another date"),
        ("extensions", "SID,days\n99,1", "matches nobody"),
        ("extensions", "SID,reason\n11,ill", "one named due, days or submitted"),
    ],
)
def test_a_table_that_is_unclear_stops_the_run_with_the_cause(mark, name, text, cause):
    with pytest.raises(GradepropError, match=re.escape(cause)):
        mark(**{name: text})


def test_a_table_past_the_limit_is_refused(mark):
    with pytest.raises(GradepropError, match="MB at most"):
        mark(roster=TABLES["roster"] + "\n" * (MAX_MEGABYTES << 20))


@pytest.mark.parametrize(
    ("due", "zone", "submitted", "days"),
    [
        ("2027-03-01", None, "2027-03-01T23:59:59", 0),
        ("1 March 2027 12am", None, "2027-03-01T00:00:01", 1),
        ("01.03.2027 17:00", None, "2027-03-02T17:00:01", 2),
        ("2027-03-01 12:00 UTC+2", None, "2027-03-01T10:01Z", 1),
        ("2027-03-01 12:00", "Asia/Tokyo", "2027-03-01T03:00Z", 0),
        ("2026-10-31 23:59", "America/New_York", "2026-11-02T04:30Z", 1),
    ],
)
def test_due_dates(mark, due, zone, submitted, days):
    entries = [entry("blackboard", "s1", submitted=datetime.fromisoformat(submitted))]
    assert result(mark(entries, due, zone, extensions=""))[0][1] == days


def matched(mark, entries, roster):
    marked = mark(entries, None, roster=roster, marks="", extensions="")
    sids = [e.mismatch or [student.sid for student in e.students] for e in marked.entries]
    return sids, " ".join(marked.warnings)


def test_namesakes_and_two_uploads_for_one_row_match_nobody(mark):
    roster = "First name,Last name,ID number\nA,B,1\nA,B,2\nC,D,3\nE,F,4\nE,F,4"
    names = ["A B", "C D", "D C", "E F"]
    entries = [entry("moodle", f"50{n}", name) for n, name in enumerate(names)]
    [namesake, first, second, lone], warnings = matched(mark, entries, roster)
    assert "matches 2 students" in namesake and first == second and "501, 502 all match" in first
    assert lone == ["4"] and "by name alone: 503" in warnings
    settled = "name,SID,submission\nA B,1,\nA B,2,500"
    assert matched(mark, entries[:1], settled)[0] == [["2"]]


def test_a_moodle_groups_number_is_not_taken_for_a_students(mark):
    group = [entry("moodle", "501", "Team 1")]
    assert "but its name is not" in matched(mark, group, MOODLE_WORKSHEET)[0][0]
    worksheet = MOODLE_WORKSHEET.replace("Status", "Group").replace("No submission", "Team_1")
    assert matched(mark, group, worksheet)[0] == [["0014"]]


def test_a_group_shares_its_marks_and_its_latest_extension(mark):
    roster = "name,SID,student_repository_name,submission_timestamp\n"
    roster += "".join(f"Student {n},{n},hw-team,2027-03-05 10:00:00 UTC\n" for n in (1, 2))
    team = {"entries": [entry("git", "hw-team")], "roster": roster, "timezone": "UTC"}
    marked = mark(**team, extensions="SID,days\n1,1\n2,3 days", marks="SID,essay\n2,4")
    assert result(marked) == [(1, 1, {"essay": 4})] and len(marked.entries[0].students) == 2
    with pytest.raises(GradepropError, match="has 4 for essay, but 3"):
        mark(**team, extensions="", marks="SID,essay\n1,3\n2,4")


def test_canvas_ids_are_never_looked_up_in_another_list(mark):
    with pytest.raises(GradepropError, match="only Canvas's own IDs"):
        mark([entry("canvas", "11")])


def import_for(tmp_path, roster, column=None):
    roster = Roster(write_files(tmp_path, {"roster": roster}) / "roster")
    return LmsImport(roster, CONFIG, "tally", column), roster.members[0]


@pytest.mark.parametrize(
    ("roster", "column", "cause"),
    [
        (CANVAS_GRADEBOOK.replace("Tallies", "HW 1"), None, "one of: 'Quiz (70)', 'HW 1 (71)'"),
        (CANVAS_GRADEBOOK.replace("Quiz", "Tallies"), None, "2 columns are named"),
        (CANVAS_GRADEBOOK, "quiz", "'Quiz (70)' is out of 5, and tally out of 100"),
        (MOODLE_WORKSHEET.replace("100.00", '"20,00"'), None, "is out of 20"),
        (MOODLE_WORKSHEET.replace("(grade)", ""), None, "Moodle takes no worksheet without"),
        (BLACKBOARD_GRADEBOOK, "Total", "is out of 105"),
        (BLACKBOARD_GRADEBOOK.decode("utf-16").replace("0 Score", "0 Letter"), None, "take points"),
    ],
    ids=range(7),
)
def test_marks_go_into_no_column_that_may_be_the_wrong_one(tmp_path, roster, column, cause):
    with pytest.raises(GradepropError, match=re.escape(cause)):
        import_for(tmp_path, roster, column)


def test_what_an_lms_would_skip_in_silence(tmp_path):
    moodle, member = import_for(tmp_path, MOODLE_WORKSHEET)
    assert "Moodle would skip" in moodle.objection(member, 101) and not moodle.objection(
        member, 100
    )
    blackboard, member = import_for(tmp_path, "Username,Last Access,submission\n11,,x")
    assert blackboard.csv([(entry("blackboard", "0011"), member, 5)]).endswith(b'"0011","5"\r\n')
    assert blackboard.csv([(entry("blackboard", "Team"), member, 5)]).endswith(b'"11","5"\r\n')


def test_an_option_that_would_do_nothing_is_refused(tmp_path):
    no_policy = Config("Tallies", {})
    for options, cause in [
        (MarkingOptions(due="2027-03-01"), "needs `late`"),
        (MarkingOptions(extensions=tmp_path), "need --due"),
        (MarkingOptions(column="A"), "needs --roster"),
        (MarkingOptions(marks=(tmp_path,)), "written = true"),
    ]:
        with pytest.raises(GradepropError, match=cause):
            Marking(no_policy, options).apply(ENTRIES)
