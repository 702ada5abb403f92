"""Which files of a download are whose. Nothing is graded here."""

import re

import pytest
from downloads import BLACKBOARD, CANVAS, MOODLE, NAMES, WITH_HELPER, attempt, clones
from harness import write_files

from gradeprop.classroom.download import open_class
from gradeprop.errors import GradepropError
from gradeprop.files import zipped


def uploads_in(path, **options):
    with open_class(path, "tally.py", **options) as uploads:
        return {u.id: {str(n): e.read() for n, e in u.list_upload().items()} for u in uploads}


@pytest.fixture(params=["folder", "zip"])
def read(request, tmp_path_factory):
    def read(files, **options):
        folder = tmp_path_factory.mktemp("download")
        if request.param == "folder":
            return uploads_in(write_files(folder, files), **options)
        contents = {n: c.encode() if isinstance(c, str) else c for n, c in files.items()}
        return uploads_in(write_files(folder, {"a.zip": zipped(contents)}) / "a.zip", **options)

    return read


def own_names(*names):
    return {name: name for name in names}


@pytest.mark.parametrize("files", [CANVAS, MOODLE, BLACKBOARD])
def test_each_student_has_one_upload_with_the_original_names(read, files):
    found = read(files | {"__MACOSX/._a": "", ".DS_Store": ""})
    code = sorted(sorted(name for name in own if name.endswith(".py")) for own in found.values())
    assert code == [["my_helper.py", "tally.py"], ["tally.py"], ["tally.py"]]
    assert sum(map(len, found.values())) == 5


def test_canvas_renames_only_what_it_must(read):
    uuid = "0b9e7c1a-1234-4abc-8def-0123456789ab"
    files = own_names(
        *("a_1_10_tally.py", "a_1_11_tally-1.py", f"a_1_12_helper-{uuid}.py", "a_1_13_table-2.csv"),
        *("a_1_14_fold-1.csv", "a_1_15_fold-2.csv", "a_1_16_top-5.txt"),
        *("_2_20_2027_01_tally.py", "2027003_LATE_3_text.html", "LATE_anon_12345_40_tally.py"),
    )
    found = read(files | {"a_1_17_uses.py": "open('top-5.txt')"})
    assert sorted(found["a_1"]) == [
        *("fold-1.csv", "fold-2.csv", "helper.py", "table.csv", "tally.py", "top-5.txt", "uses.py")
    ]
    assert found["a_1"]["tally.py"] == b"a_1_11_tally-1.py"
    assert {id: [*own] for id, own in found.items() if id != "a_1"} == {
        "2": ["2027_01_tally.py"],
        "2027003_3": [],
        "anon_12345": ["tally.py"],
    }


def test_moodle_with_one_student_namesakes_or_only_text(read):
    assert [*read({". Solo_7_assignsubmission_file/tally.py": ""})] == [". Solo_7"]
    assert [*read({"A_7_assignsubmission_file/code/tally.py": ""})["A_7"]] == ["code/tally.py"]
    files = ("A B_1_assignsubmission_file/tally.py", "A B_2_assignsubmission_onlinetext/a.html")
    assert [len(own) for own in read(own_names(*files)).values()] == [1, 0]


def test_blackboards_receipt_gives_the_username_and_the_files_names(read):
    files = attempt(NAMES[0], "s_1", "2027-03-01-10-00-00", {"tally.py": "", "辅助.py": "h"})
    assert read(files) == {"s_1": {"tally.py": b"", "辅助.py": b"h"}}
    assert [*read({"Tallies_s1_attempt_2027-03-01-10-00-00_a.txt": ""})] == ["s1"]


def test_a_zip_that_does_not_say_that_its_names_are_utf8(tmp_path):
    content = zipped({"XXXXXX_1_2_tally.py": b""}).replace(b"XXXXXX", "学生".encode())
    assert [*uploads_in(write_files(tmp_path, {"a.zip": content}) / "a.zip")] == ["学生_1"]


def test_clones_together_alone_and_one_folder_down(tmp_path):
    folder = clones(tmp_path / "class" / "clones")
    with open_class(folder, "tally.py") as uploads:
        assert [upload.origin.name for upload in uploads] == ["one", "student-one", "three"]
    assert uploads_in(folder / "hw-1-one")["hw-1-one"].keys() == WITH_HELPER.keys()
    with pytest.raises(GradepropError, match="pass that instead"):
        uploads_in(tmp_path / "class")
    write_files(folder, {"notes.txt": ""})
    with pytest.raises(GradepropError, match=r"notes\.txt is among git clones"):
        uploads_in(folder)


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (CANVAS | {"late\x1b.py": ""}, "Canvas did not put late?.py there"),
        (MOODLE | CANVAS, "did not put"),
        (own_names("a_1_2_code/tally.py", "b_2_3_code/tally.py"), "did not put a_1_2_code"),
        (own_names("hw_1_501_tally.py", "hw_1_502_tally.py"), "pass --layout canvas"),
        (own_names("a_2027_01_tally.py", "b_2027_01_x.py"), "would all be user 2027's"),
        (own_names("HW_1_s1_attempt_2027-03-01-10-00-00_tally.py"), "without Blackboard's .txt"),
        (own_names("HW_s1_attempt_2027-13-01-10-00-00_tally.py"), "no real time"),
        (BLACKBOARD | attempt("A", "s_1", "2027-04-01-10-00-00", {}, "HW_2"), "and for HW_2"),
        (own_names("A - tally.py", "A - helper.py", "B - tally.py"), "look like one student's"),
        (own_names("A/tally.py", "index.html"), "index.html is no student's code"),
    ],
)
def test_an_unclear_layout_is_refused_with_the_reason(read, files, reason):
    with pytest.raises(GradepropError, match=re.escape(reason)):
        read(files)
    assert len(read(files, layout="folders")) == len({name.split("/")[0] for name in files})


def test_a_plain_folder_is_not_mistaken(read, tmp_path):
    files = own_names("a_tally.py", "a_b_tally.py", "c.py", "c.pdf", "d/.git/HEAD", "d/tally.py")
    assert [*read(files)] == ["a_b_tally", "a_tally", "c", "d"]
    write_files(tmp_path, {"submissions.zip": zipped({"a_1_2_tally.py": b""})})
    with pytest.raises(GradepropError, match="pass that instead"):
        uploads_in(tmp_path)
