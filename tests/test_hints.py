"""Hints that are learned from one submission of a class."""

import json
import re
import shlex
import zipfile

import msgspec
import pytest
from harness import (
    copy_of,
    edit,
    gradeprop,
    needs_confinement,
    recording_of,
    warm_grader,
    with_function,
    write_files,
)
from msgspec.structs import replace

from gradeprop.classroom.hint_command import handle_of
from gradeprop.classroom.kept import Entry
from gradeprop.files import unzipped
from gradeprop.model.recording import RECORDING_FILE, decode_recording

pytestmark = pytest.mark.xdist_group("hints")

HINT = "Ties come out in the order they were met."
NAME = "Zoë Secretname"
MARK = "a_line_that_only_this_student_wrote"


def commonest(*body):
    return with_function("commonest(words, k)", *body)


EXAMPLE = commonest(
    f"{MARK} = count(words)", f"return sorted({MARK}, key=lambda w: -{MARK}[w])[:k]"
)
SAME_BUG = [
    commonest(
        "import collections", "return [w for w, _ in collections.Counter(words).most_common(k)]"
    ),
    commonest(
        "left, best = list(dict.fromkeys(words)), []",
        "while left and len(best) < k:",
        "    best.append(max(left, key=words.count))",
        "    left.remove(best[-1])",
        "return best",
    ),
    # With another bug, in the exercise that this one builds on.
    with_function("count(words)", "return dict.fromkeys(words, 1)", base=EXAMPLE),
]
OTHER_BUGS = [
    commonest("return sorted(set(words), key=lambda w: (words.count(w), w), reverse=True)[:k]"),
    commonest("return sorted(dict.fromkeys(words[::-1]), key=words.count, reverse=True)[:k]"),
    commonest("return sorted(count(words), key=lambda w: -words.count(w))[: k + 1]"),
    commonest("return list(dict.fromkeys(words))[:k]"),
    commonest("return sorted(set(words))[:k]"),
    commonest("return sorted(set(words), key=lambda w: (words.count(w), w))[:k]"),
    commonest("return words[k]"),
]
REFUSED = {
    "right": (
        commonest("return sorted(sorted(set(words)), key=words.count, reverse=True)[:k]"),
        "no wrong answer",
    ),
    "known": (OTHER_BUGS[5], "has the known mistake 'rarest_first'"),
    "random": (
        commonest("import time", "return [str(time.time_ns())]"),
        "same wrong answers twice",
    ),
    "stopped": (commonest("import os", "os._exit(1)"), "stopped before it answers"),
    "leaking": (commonest("return [open(__file__).read()]"), "hold a line of its code"),
}


def needs_a_class(test):
    return needs_confinement(pytest.mark.slow(test))


def hint(course, *arguments, code=0, text=HINT):
    return gradeprop("hint", "tally", "class", *arguments, "--text", text, cwd=course, code=code)


def index_of(out):
    page = (out / "report.html").read_text(encoding="utf-8")
    return json.loads(re.search(r'id="index">(.*)</script>', page)[1])


def hints_in(report):
    told = (check.explanation.hints for check in report.checks if check.explanation)
    return {hint for hints in (*(check.hints for check in report.checks), *told) for hint in hints}


@pytest.fixture(scope="module")
def taught(tally, tmp_path_factory):
    """A course after its class was graded, the report's command was run, and it was built."""
    course = copy_of(tally, tmp_path_factory.mktemp("hints") / "course")
    # If it ever ran outside the sandbox, this would leave a file.
    escape = f"try:\n    open({str(course / 'escaped')!r}, 'w')\nexcept OSError:\n    pass\n"
    files = {f"{NAME}.py": f"{EXAMPLE}\n{escape}# By {NAME}", "zz.py": SAME_BUG[0]}
    files |= {f"{id}.py": source for id, (source, _) in REFUSED.items()}
    export = write_files(course.parent / "export", files)
    gradeprop("regrade", "tally", export, "--out", "class", cwd=course)
    [group] = (found for found in index_of(course / "class")["mistakes"] if found["members"][1:])
    assert group["shownBy"] == NAME
    said = gradeprop(*shlex.split(group["command"])[1:], cwd=course, input=f"{HINT}\n")
    assert "Wrote reference/tally/learned/commonest-" in said
    assert "changed: test_commonest (hints)" in gradeprop("build", cwd=course)
    return course


@needs_a_class
@pytest.mark.parametrize("name", ["autograder", "handout"])
def test_other_spellings_of_the_bug_get_the_hint_and_no_other_bug_does(taught, name):
    files = unzipped((taught / f"dist/tally/{name}.zip").read_bytes())
    [blob] = (content for path, content in files.items() if path.endswith(RECORDING_FILE))
    with warm_grader(decode_recording(blob, name)) as grade:
        assert all(HINT in hints_in(grade(source)) for source in SAME_BUG)
        others = list(map(grade, OTHER_BUGS))
    assert all(report.has_lost_points and HINT not in hints_in(report) for report in others)


@needs_a_class
def test_the_code_and_the_name_are_nowhere_and_it_never_ran_unconfined(taught):
    assert gradeprop("verify", cwd=taught).startswith("✓")
    assert not (taught / "escaped").exists()
    paths = (p for p in taught.rglob("*") if p.is_file() and "class" not in p.parts)
    files = {str(path): path.read_bytes() for path in paths}
    for path in taught.glob("dist/tally/*.zip"):
        files |= {f"{path}/{n}": data for n, data in unzipped(path.read_bytes()).items()}
    assert any("learned" in name for name in files)
    for name, content in files.items():
        assert not re.search(f"{MARK}|Secretname".encode(), name.encode() + content), name
    assert not any(
        "learned/" in n for n in zipfile.ZipFile(taught / "dist/tally/handout.zip").namelist()
    )


@needs_a_class
def test_a_regrade_names_the_group_and_the_hint_can_be_reworded(taught, tmp_path):
    course = copy_of(taught, tmp_path / "course")
    assert "Replaced" in hint(course, "zz", "2", text="Mind  the\nties.")
    [path] = course.glob("reference/tally/learned/*")
    edit(path, "Mind the ties.", "Mind the ties!")
    gradeprop("regrade", "tally", taught.parent / "export", "--out", "class", cwd=course)
    [group] = (m for m in index_of(course / "class")["mistakes"] if m["title"] == "Mind the ties!")
    assert [id for id, _ in group["members"]] == [NAME, "zz"] and not group["command"]


@needs_a_class
def test_it_outlasts_new_cases_and_says_when_it_cannot(taught, tmp_path):
    course = copy_of(taught, tmp_path / "course")
    checks = course / "assignments/tally/test_tally.py"
    edit(
        checks,
        "points=20, examples=15)",
        'points=20, examples=15, cases=[{"words": ["z", "y"], "k": 2}])',
    )
    recording = recording_of(course, "tally")
    assert any(mistake.untried for check in recording.checks for mistake in check.mistakes)
    with warm_grader(recording) as grade:
        assert HINT in hints_in(grade(SAME_BUG[1])) and HINT not in hints_in(grade(OTHER_BUGS[0]))

    edit(checks, "solution.commonest(words, k)", '{"top": solution.commonest(words, k)}')
    said = gradeprop("build", cwd=course, code=2)
    assert "learned/commonest-" in said and "too few of them are left" in said and HINT in said


@needs_a_class
def test_what_cannot_be_learned_is_refused_and_nothing_is_written(taught, tmp_path):
    course = copy_of(taught, tmp_path / "course")
    [path] = course.glob("reference/tally/learned/*")
    for id, (_, reason) in REFUSED.items():
        assert reason in hint(course, id, "commonest", code=2)
    assert "has no submission 'nobody'" in hint(course, "nobody", "commonest", code=2)
    assert "did you mean commonest" in hint(course, "zz", "comonest", code=2)
    assert "the hint is empty" in hint(course, "zz", "commonest", text=" ", code=2)
    assert "is not the --out" in gradeprop("hint", "tally", ".", "zz", "2", cwd=course, code=2)
    assert list(path.parent.iterdir()) == [path]

    stored = msgspec.json.decode(path.read_bytes())
    for content, reason in [
        ("<<<<<<< HEAD", "damaged"),
        (json.dumps(stored | {"format": 2}), "newer gradeprop"),
        (json.dumps(stored | {"hint": ""}), "the hint is empty"),
    ]:
        path.write_text(content)
        assert re.search(f"{path.name}: .*{reason}", gradeprop("build", cwd=course, code=2))


def test_the_command_holds_no_text_that_a_shell_could_act_on():
    entry = Entry("submission_12", (), None, "")
    assert handle_of(entry) == "submission_12"
    for id in ("a'; calc; '", "$(id)", "--text", "a b"):
        assert re.fullmatch("[0-9a-f]{12}", handle_of(replace(entry, id=id)))
