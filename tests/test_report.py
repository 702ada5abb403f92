"""report.html, as staff use it."""

import base64
import datetime
import io
import re
import shutil
import subprocess

import msgspec
import pytest
import yaml
from browsers import BROWSERS, MissingBrowserError, browser, resize
from classroom import rows
from harness import RIGHT, gradeprop, needs_confinement, recording_of, with_function, write_files
from msgspec.structs import replace
from PIL import Image
from report_page import Page

from gradeprop.classroom.export_metadata import Student
from gradeprop.classroom.kept import Entry, KeptReports, read_entries
from gradeprop.classroom.regrading import Graded
from gradeprop.classroom.report import Summary, report_html
from gradeprop.classroom.report.losses import changes_since_export, losses_of
from gradeprop.judge.grading import grader_error
from gradeprop.model.config import Exercise
from gradeprop.model.report import Blocker, CheckResult, Report

pytestmark = pytest.mark.xdist_group("report")

ATTACK = "</script><img src=x onerror=alert(1)>&amp;"
NEVER_ADDS = with_function("count(words)", "return dict.fromkeys(words, 1)")
ALIKE = """
def commonest({0}, k):
    {1} = []  # {0}
    for {2} in sorted(set({0})):
        {1}.append((-{0}.count({2}), {2}))
    {1}.sort()
    return [pair[1] for pair in {1}[:k]]
"""
OWN = RIGHT.replace("    del marker\n", "").replace("marker =", "# marker =")
# The students of each submission, and its code.
CLASS = [
    (["李雷 Müller", "Student 1"], with_function("shares(x)", "return x / x.sum()", base=OWN)),
    ([ATTACK], with_function("slope(x)", f"print({ATTACK!r})", "return 2 * x**2", base=OWN)),
    (["Student 2"], with_function("slope(x)", "twice = x + x", "return twice * x", base=OWN)),
    (["Student 3"], with_function("count(w)", "return {a: w.count(a) % 999 for a in w}", base=OWN)),
    (["Student 4"], None),
    (["Student 5"], "import os; os._exit(1)"),
    (["Student 6"], OWN + ALIKE.format("words", "pairs", "word")),
    (["Student 7"], OWN + ALIKE.format("items", "ranked", "w")),
    (["Student 8"], with_function("shares(x)", "return x * 0 + 1 / x.shape[-1]", base=OWN)),
    (["Student 9"], NEVER_ADDS.replace(RIGHT, OWN)),
]


def export_of(recording):
    files, listed = {}, {}
    for n, (names, source) in enumerate(CLASS):
        files[f"submission_{n}/tally.py"] = source or recording.stubs
        people = [
            {":name": name, ":sid": f"00{n}{k}", ":email": f"s{n}{k}@example.edu"}
            for k, name in enumerate(names)
        ]
        listed[f"submission_{n}"] = {":submitters": people}
    tests = [{"score": check.points, "extra_data": {"id": check.id}} for check in recording.checks]
    listed["submission_2"][":results"] = {"score": 100, "tests": tests}
    return files | {"submission_metadata.yml": yaml.safe_dump(listed)}


@pytest.fixture(scope="module")
def recording(tally):
    return recording_of(tally, "tally")


@pytest.fixture(scope="module")
def out(tally, recording, tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("class"), export_of(recording))
    gradeprop("regrade", "tally", folder, "--out", folder / "out", cwd=tally)
    return folder / "out"


@pytest.fixture(scope="module", params=BROWSERS)
def page(request):
    try:
        with browser(request.param) as driver:
            errors = []
            driver.script.add_javascript_error_handler(lambda error: errors.append(error.text))
            yield Page(driver)
            assert not errors
    except MissingBrowserError as error:
        pytest.skip(f"not run: {error}")


def in_a_browser(test):
    return needs_confinement(pytest.mark.slow(test))


def amounts(page):
    return [float(text.replace("−", "-")) for text in page.texts(".sum .amount")]


@in_a_browser
def test_from_the_class_to_a_line_of_code_and_back(page, out):
    page.open(out / "report.html")
    assert page.texts("h2")[0] == "Where the class struggled"
    assert str(datetime.date.today().year) in page.text("header time")
    assert page.texts(".figures dd")[0].split() == ["11", "in", "10", "submissions"]
    assert page.texts(".notices a") == [
        "1 Score fell",
        "1 Code could not be run",
        "1 Stubs untouched",
    ]
    assert page.texts(".bars li > div:first-child")[0] == "3 Shares"

    page.click("4 A gradient by hand")
    assert page.texts(".bars .figure") == ["64% pass"]  # 7 of 11, which would be cut to 63.
    page.click("The gradient matches finite differences")
    page.click("Every wrong result is the expected one times")
    assert page.texts(".side-by-side h3") == [ATTACK, "Student 2"]
    assert "twice = x + x" in page.text(".side-by-side") and "count" not in page.text(".code")
    assert page.text(".command code") == f"gradeprop hint tally {out} submission_1 slope"
    page.click("Copy", ".command")
    page.until(lambda: page.text(".command button") == "Copied")

    page.click(ATTACK, "tbody")
    assert page.text(".person") == "SID 0010 · s10@example.edu"
    assert page.text(".at-fault") == "return 2 * x**2"
    number = page.find(".at-fault").get_attribute("data-number")
    assert f"Look at line {number} of tally.py" in page.text(".at-fault + .explanation")
    colour = lambda selector: page.find(selector).value_of_css_property("color")  # noqa: E731
    assert colour(".at-fault .k") != colour(".at-fault .n")
    page.click("Next")
    assert page.text("h1") == "Student 2"
    page.click("Every wrong result", ".trail")
    page.click("4 A gradient by hand", ".trail")
    page.back()
    assert page.text("h1").startswith("Every wrong result")


@in_a_browser
def test_sorting_searching_and_who_is_in_a_bar(page, out):
    page.open(out / "report.html")
    page.click("Full marks: 2 students")
    assert page.names() == ["Student 6", "Student 7"]
    page.back()
    page.click("1 student: not started")
    assert page.names() == ["Student 4"]
    page.click("3.1 Each row")
    page.click("3 students: failed")
    assert page.names() == ["Student 1", "Student 8", "李雷 Müller"]

    page.click("Students", "header")
    page.click("Score", "thead")
    page.until(lambda: page.names()[:2] == ["Student 4", "Student 5"])
    for typed, found in [("0091", "Nothing matches."), ("s30@", "Student 3"), ("muller", "李雷")]:
        page.search(typed)
        page.until(lambda: [found in name for name in page.names()] == [True])  # noqa: B023
    page.click("Müller", "tbody")
    page.back()
    assert page.names() == ["李雷 Müller"]


@in_a_browser
def test_every_students_losses_add_up_to_the_gradebooks_score(page, out):
    page.open(out / "report.html")
    seen = ""
    for row in rows(out):
        page.go(f"#/student/{row['submission']}")
        full, *losses, score = amounts(page)
        assert full + sum(losses) == score == float(row["total"])
        seen += page.text(".sum")
    assert "This counts once your answers do more" in seen and "not started" in seen


@in_a_browser
def test_hints_falls_hidden_checks_and_the_same_code(page, out):
    page.open(out / "report.html", "#/mistakes/named")
    first, second = page.texts(".mistakes li")  # The second shows in three checks, and is one row.
    assert re.match(r"2 students\s+All rows share one sum\.", first) and "expected" in first
    assert "A repeated word is counted once." in second

    page.go("#/students/fell")
    assert "4.1 The gradient matches finite differences. (20 → 0)" in page.text("tbody")

    for address in ("#/mistakes/unnamed", "#/student/submission_3"):
        page.go(address)
        assert "concealed" not in page.text()
        page.click("Show the hidden input")
        assert "concealed" in page.text()
    assert page.texts(".sum .tag") == ["hidden"]

    page.click("Same code", "header")
    assert page.names() == ["Student 6; Student 7"]
    page.click("Student 6")
    assert "pairs.sort()" in page.text(".card:first-child") and "ranked.sort()" in page.text()
    page.go("#/student/%ff")
    assert page.text("h1") == "Not in this report"


@in_a_browser
def test_students_text_stays_text_and_nothing_is_fetched(page, out):
    page.open(out / "report.html", "#/students")
    page.search("&amp;")
    page.until(lambda: page.names() == [ATTACK])
    page.click(ATTACK)
    assert page.text("h1") == ATTACK and ATTACK in page.driver.title
    assert f"print({ATTACK!r})" in page.texts(".line") and ATTACK in page.text(".explanation")
    script = "return [document.images.length, performance.getEntriesByType('resource')]"
    images, fetched = page.driver.execute_script(script)
    assert not images and all(found["name"].startswith(("blob:", "data:")) for found in fetched)


@in_a_browser
@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="not run: pdftoppm is not installed")
def test_on_a_phone_and_on_paper(page, out):
    page.open(out / "report.html")
    pdf = base64.b64decode(page.driver.print_page())  # Without backgrounds, as by default.
    command = ["pdftoppm", "-r", "40", "-singlefile", "-"]
    paper = Image.open(io.BytesIO(subprocess.check_output(command, input=pdf)))
    # The colour of full marks, which on this page only the bars have in any amount.
    areas = {colour: area for area, colour in paper.getcolors(paper.width * paper.height)}
    assert areas[0xB5, 0xD6, 0xEE] > 500

    resize(page.driver, 390, 800)
    try:
        for address in ("/", "/exercise/slope", "/students", "/student/submission_1", "/same"):
            page.go(f"#{address}")
            assert page.driver.execute_script("return document.documentElement.scrollWidth") <= 390
        page.go("#/students")
        score = page.find("tbody td:last-child").rect
        assert score["x"] + score["width"] <= 390
    finally:
        resize(page.driver, 1280, 800)


@in_a_browser
def test_lateness_hand_marks_absence_and_a_grader_error(page, out, recording, tmp_path):
    store = KeptReports(out)
    late, unmarked, broken, *_ = read_entries(out, store)
    store.put("build-broken", msgspec.msgpack.encode(grader_error(recording, OSError("disk full"))))
    entries = [
        replace(late, days_late=2, penalty_percent=15, hand_marks={"why": 7.5}),
        replace(unmarked, has_no_time=True, mismatch="two rows have this name"),
        replace(broken, report="build-broken"),
    ]
    exercises = recording.config.exercises | {"why": Exercise("Why", written=True, points=10)}
    written = replace(recording, config=replace(recording.config, exercises=exercises, total=110))
    graded = Graded(entries, store, 0, 0, (Student("Student 10", "0100"),))
    html = b"".join(report_html(written, graded, Summary(written, graded)))
    page.open(write_files(tmp_path, {"report.html": html}) / "report.html")

    assert page.texts(".notices a")[0] == "1 Not fully graded"
    page.click("Not fully graded")
    assert "OSError: disk full" in page.text("tbody")
    page.click("Student 2")
    assert page.texts(".sum .amount")[1:] == ["–", "not graded", "not marked", "not yet"]
    page.go("#/students/unmatched")
    assert "two rows have this name" in page.text("tbody")
    page.click(ATTACK)
    assert page.texts(".sum .amount")[-5:] == ["80", "–", "–", "not marked", "not yet"]
    page.go("#/students/absent")
    assert page.names()[0].startswith("Student 10")
    page.go("#/students/late")
    assert page.texts("tbody tr:first-child td")[-5:] == ["70", "2", "59.5", "7.5", "67"]
    page.click("Student 1")
    assert amounts(page)[-5:] == [70, -10.5, 59.5, 7.5, 67]


def result(number, max_points, points, **others):
    status = "passed" if points == max_points else "failed"
    known = {"title": "A rule.", "exercise": "e", "hidden": False, "status": status} | others
    return CheckResult(id=number, number=number, max_points=max_points, points=points, **known)


def report_of(*checks):
    return Report(assignment="a", build="", exercises={"e": "E"}, checks=[*checks], out_of=10)


def test_thirds_blocked_checks_and_a_bonus_add_up_as_shown():
    report = report_of(
        result("1.1", 10 / 3, 0),
        result("1.2", 10 / 3, 0, blocked_by=Blocker("1.1", "1.1")),
        result("1.3", 10 / 3, 0),
        result("1.4", 2, 2, is_bonus=True),
        result("1.5", 2, 0, is_bonus=True),
    )
    losses = losses_of(report)
    assert [loss.points for loss in losses] == [-3.33, -3.34, -3.33, 2, 0] and report.score == 2
    assert (losses[1].outcome, losses[1].text) == ("blocked", "This needs 1.1 to pass first.")


def test_a_fall_names_changed_new_and_removed_checks():
    report = report_of(result("1.1", 4, 4), result("1.2", 4, 0), result("1.3", 2, 0))
    entry = Entry("a", (), 10, "", earlier_points=(("1.1", 4), ("1.2", 4), ("old", 2)))
    assert list(changes_since_export(entry, report)) == [
        ("1.2 A rule.", 4, 0),
        ("New check: 1.3 A rule.", 0, 0),
        ("Removed check: old", 2, 0),
    ]
    assert not list(changes_since_export(replace(entry, earlier_points=()), report))
