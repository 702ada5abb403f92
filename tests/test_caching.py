"""Only what changed is redone, and a cached result is always what a cold run gives."""

import contextlib
import shutil
from unittest import mock

import msgspec
import pytest
from classroom import all_verdicts
from harness import (
    RIGHT,
    copy_of,
    edit,
    gradeprop,
    needs_confinement,
    recording_of,
    warm_grader,
    with_function,
    write_files,
)
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from gradeprop.errors import GradepropError
from gradeprop.judge.verdicts import KeptVerdicts
from gradeprop.model.messages import Run
from gradeprop.recorder.course import Assignment
from gradeprop.recorder.jobs import JobProcess
from gradeprop.sandbox.connection import PipeWorker
from gradeprop.staff.publish import publish
from gradeprop.staff.verify import Prover

CONFIG = "assignments/tally/assignment.toml"
CHECKS = "assignments/tally/test_tally.py"
REFERENCE = "reference/tally/tally.py"
MISTAKES = "reference/tally/mistakes.py"
HIDDEN = "reference/tally/hidden_checks.py"

# Each can be made and undone in any order.
EDITS = {
    "the reference": (REFERENCE, "(-counts[word], word)", "(-counts[word], word[::-1])"),
    "what another exercise calls": (REFERENCE, "for word in words:", "for word in words[:6]:"),
    "a constant of the reference": (REFERENCE, "POWER = 2", "POWER = 2.0"),
    "a docstring": (REFERENCE, "How often each word occurs.", "How often\n\n    each occurs."),
    "a check": (CHECKS, "solution.commonest(words, k)", "solution.commonest(words, k + 1)"),
    "a title": (CHECKS, "Each word is counted.", "Every word is counted."),
    "a strategy": (CHECKS, "st.integers(0, 3)", "st.integers(1, 4)"),
    "a fixed case": (CHECKS, '["<unk>"]}]', '["<unk>"]}, {"words": ["x", "x", "x", "x"]}]'),
    "a law": (
        CHECKS,
        "observed.sum(-1), totals.ONE",
        "observed.sum(), totals.ONE * x[..., 0].size",
    ),
    "a law's helper": ("assignments/tally/totals.py", "ONE = 1.0", "ONE = 1.0 + 1e-9"),
    "a stand-in": (CHECKS, "return Counter(words)", "return Counter(sorted(words))"),
    "a ban": (
        CONFIG,
        '"The commonest words"',
        '"The commonest words"\nbanned = ["heapq.nlargest"]',
    ),
    "the points": (CONFIG, "[limits]", "[policy]\npartial_credit = true\n[limits]"),
    "a limit": (CONFIG, "check_seconds = 1", "check_seconds = 2"),
    "a helper": ("assignments/tally/cleaning.py", "word not in SKIPPED", "word in SKIPPED"),
    "a strategy's helper": ("assignments/tally/offsets.py", "LEAST = 1", "LEAST = 3"),
    "a data file": ("assignments/tally/skipped.txt", "the", "a"),
    "a staff data file": ("reference/tally/rare.txt", "concealed", "<unk>"),
    "a mistake": (MISTAKES, '"x.sum()"', '"x.sum(0)"'),
    "a hint": (MISTAKES, "The order is upside down.", "The rarest come first."),
    "a README": ("assignments/tally/README.md", "quick.", "fast."),
}
CLASS = {
    "right": RIGHT,
    "wrong": with_function("shares(x)", "return x / x.sum()"),
    "banned": with_function(
        "commonest(words, k)",
        "import heapq",
        "return heapq.nlargest(k, sorted(set(words)), words.count)",
    ),
    "with a memory": with_function(
        "count(words, seen=[])", "seen.append(1)", "return {w: words.count(w) for w in words}"
    )
    + "def commonest(words, k): return count.__defaults__[0][100:]",
    "crashing": with_function("commonest(words, k)", "import os; os._exit(1)"),
}


@pytest.fixture(scope="module")
def rich_course(once, tally):
    """The sample course, with a helper or a data file for each part that can have one."""

    def make(course):
        copy_of(tally, course)
        files = {
            "assignments/tally/totals.py": "ONE = 1.0",
            "assignments/tally/offsets.py": "LEAST = 1",
            "assignments/tally/skipped.txt": "the",
            "assignments/tally/cleaning.py": "SKIPPED = open('skipped.txt').read().split()\n"
            "def kept(words): return [word for word in words if word not in SKIPPED] or words",
            "reference/tally/rare.txt": "concealed",
        }
        write_files(course, files)
        edit(course / CONFIG, "total", 'handout = ["*.py", "skipped.txt"]\ntotal')
        edit(course / REFERENCE, "import numpy as np", "import numpy as np\nPOWER = 2")
        edit(course / REFERENCE, "x**2", "x**POWER")
        edit(course / CHECKS, "import numpy", "import cleaning, offsets, totals\nimport numpy")
        edit(course / CHECKS, "solution.count(words)", "solution.count(cleaning.kept(words))")
        edit(course / CHECKS, "np.abs(x) + 1", "np.abs(x) + offsets.LEAST")
        edit(course / CHECKS, "observed.sum(-1), 1.0", "observed.sum(-1), totals.ONE")
        edit(course / HIDDEN, '["concealed"]', "[open('rare.txt').read()]")
        gradeprop("build", cwd=course)
        gradeprop("verify", cwd=course)

    return once("rich", make)


def everything_made_from(course, kept_verdicts):
    """The zips, the proof, and a class's reports; or the errors."""
    assignment = Assignment(course, "tally")
    try:
        published = publish(assignment, course / "dist")
        with contextlib.closing(Prover(assignment)) as prover:
            [proof] = prover.proofs()
    except GradepropError as error:
        return str(error).replace(str(course), "")
    with warm_grader(published.grader) as report:
        reports = [report(source, kept=kept_verdicts(name)) for name, source in CLASS.items()]
    results = [[msgspec.structs.replace(c, time_used=0) for c in r.checks] for r in reports]
    return {path.name: path.read_bytes() for path in published.folder.iterdir()}, proof, results


def hold_cached_against_cold(rich_course, folder, steps):
    course, made = copy_of(rich_course, folder / "course"), set()
    verdicts = {name: KeptVerdicts() for name in CLASS}
    everything_made_from(course, verdicts.get)
    for number, names in enumerate(steps):
        for name in names:
            file, *texts = EDITS[name]
            edit(course / file, *(reversed(texts) if name in made else texts))
            made ^= {name}
        clone = copy_of(course, folder / str(number))
        shutil.rmtree(clone / ".gradeprop")
        assert everything_made_from(course, verdicts.get) == everything_made_from(
            clone, lambda _: None
        )


@pytest.mark.slow
@settings(
    max_examples=2, phases=[Phase.explicit, Phase.generate], suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(
        st.lists(st.sampled_from(list(EDITS)), min_size=1, max_size=3, unique=True),
        min_size=2,
        max_size=3,
    )
)
@example([[name] for name in EDITS if name not in ("the reference", "what another exercise calls")])
@example([["the reference"], ["what another exercise calls"], ["the reference"]])
def test_after_any_edits_every_cached_result_is_a_cold_one(rich_course, tmp_path_factory, steps):
    hold_cached_against_cold(rich_course, tmp_path_factory.mktemp("edits"), steps)


@pytest.mark.slow
def test_that_comparison_notices_a_key_that_misses_a_file(rich_course, tmp_path):
    blind = mock.patch("gradeprop.recorder.build._sources_key", lambda *_: "")
    with blind, pytest.raises(AssertionError):
        hold_cached_against_cold(rich_course, tmp_path, [["a data file"]])


def recorded_again(course):
    files = sorted((course / ".gradeprop/tally/checks").iterdir())
    before = [path.stat().st_ino for path in files]
    output = gradeprop("build", cwd=course)
    return {path.name for path, was in zip(files, before) if path.stat().st_ino != was}, output


@pytest.mark.parametrize(
    ("name", "redone"),
    [
        ("the reference", {"test_commonest"}),
        ("a law", {"test_shares_add_up"}),
        ("a ban", {"test_commonest"}),
        ("a strategy's helper", {"test_shares", "test_shares_add_up"}),
        ("a data file", {"test_count", "test_count_many"}),
        ("a hint", set()),
        ("a title", set()),
    ],
)
@pytest.mark.slow
def test_an_edit_records_only_the_checks_that_it_can_reach(rich_course, tmp_path, name, redone):
    course, (file, *texts) = copy_of(rich_course, tmp_path / "course"), EDITS[name]
    edit(course / file, *texts)
    again, output = recorded_again(course)
    assert again == redone and "no check changed" not in output


@pytest.mark.parametrize("name", ["a docstring", "a README"])
@pytest.mark.slow
def test_words_alone_start_no_process(rich_course, tmp_path, name):
    course, (file, *texts) = copy_of(rich_course, tmp_path / "course"), EDITS[name]
    edit(course / file, *texts)
    with mock.patch.object(JobProcess, "__init__", side_effect=AssertionError):
        assert "no check changed" in gradeprop("build", cwd=course)
        assert not functions_run(lambda: gradeprop("verify", cwd=course))
    assert (texts[1] in recording_of(course, "tally").stubs) == (name == "a docstring")


def functions_run(action):
    with mock.patch.object(PipeWorker, "ask", autospec=True, side_effect=PipeWorker.ask) as ask:
        action()
    return [call.args[1].function for call in ask.call_args_list if isinstance(call.args[1], Run)]


@pytest.mark.slow
def test_verify_runs_only_the_edited_check(rich_course, tmp_path):
    course, (file, *texts) = copy_of(rich_course, tmp_path / "course"), EDITS["a law"]
    edit(course / file, *texts)
    assert set(functions_run(lambda: gradeprop("verify", cwd=course))) == {"test_shares_add_up"}


STATES = {
    "a global": ("global N; N += 1", "N"),
    "a list": ("L.append(1)", "len(L)"),
    "a cache": ("remember(len(words))", "remember.cache_info().currsize"),
    "an array": ("A[0] += 1", "A[0]"),
    "an attribute": ("Box.inner.n = 1", "vars(Box.inner)"),
    "an iterator": ("next(I)", "next(I)"),
    "a file": ("open('notes', 'a').close()", "os.path.exists('notes')"),
    "the recursion limit": ("sys.setrecursionlimit(sys.getrecursionlimit() + 1)", "True"),
    "nothing": ("pass", "True"),
}
HEAD = """import functools, itertools, os, sys
N, L, A = 0, [], np.zeros(1)
remember = functools.cache(str)
class Box: pass
Box.inner = Box()
"""


@pytest.fixture(scope="module")
def grader(tally):
    with warm_grader(recording_of(tally, "tally")) as report:
        yield report


@pytest.mark.parametrize("state", STATES)
def test_a_skipped_check_that_left_something_behind_is_made_up_for(grader, state):
    leaving, using = STATES[state]
    counting = ("return {word: words.count(word) for word in words}",)
    source = with_function("count(words)", leaving, *counting, base=RIGHT + HEAD)
    source += "I = itertools.count()" * (state == "an iterator")
    source = with_function("commonest(words, k)", "return []", base=source)
    source = with_function("slope(x)", f"return 3 * x**2 * bool({using})", base=source)
    cold = grader(source, kept=(kept := KeptVerdicts()))
    kept.known.pop(list(kept.known)[5])  # After the import's, those of the checks in order.
    reports = []
    run = functions_run(lambda: reports.append(grader(source, kept=kept)))
    assert run[-1] == "test_slope" and ("test_count" in run) == (state != "nothing")
    assert reports[0].score == cold.score == 80


@needs_confinement
@pytest.mark.slow
def test_regrade_runs_no_code_for_a_readme_or_a_hint(course, tmp_path):
    write_files(tmp_path / "class", {f"{name}.py": source for name, source in CLASS.items()})
    command = ["regrade", "tally", tmp_path / "class", "--out"]
    assert "5 graded now" in gradeprop(*command, tmp_path / "out", cwd=course)
    edit(course / "assignments/tally/README.md", "quick", "fast")
    edit(course / MISTAKES, "All rows share one sum.", "One sum for all.")
    assert "0 graded now" in gradeprop(*command, tmp_path / "out", cwd=course)
    assert "One sum for all." in (tmp_path / "out/results/wrong.json").read_text()
    edit(course / CHECKS, "st.integers(0, 3)", "st.integers(2, 4)")
    gradeprop(*command, tmp_path / "out", cwd=course)
    gradeprop(*command, tmp_path / "cold", cwd=course)
    assert all_verdicts(tmp_path / "out") == all_verdicts(tmp_path / "cold")


def test_what_was_said_after_a_hidden_check_is_never_shown_from_the_cache(tally):
    """Here the code hides its memory from the worker, and says what it saw when it is retried."""
    source = with_function(
        "count(words)",
        "np.seen = getattr(np, 'seen', None) or 'concealed' in words and words[0]",
        "return {word: words.count(word) % 1000 for word in words}",
    )
    source = with_function("commonest(words, k)", "raise ValueError(np.seen)", base=source)
    recording, kept = recording_of(tally, "tally"), KeptVerdicts()
    exercises = dict(recording.config.exercises)
    exercises["count"] = msgspec.structs.replace(exercises["count"], drop=True)
    dropped = msgspec.structs.replace(
        recording,
        config=msgspec.structs.replace(recording.config, exercises=exercises),
        checks=[check for check in recording.checks if check.exercise != "count"],
    )
    source += "np.seen = None"
    with warm_grader(recording) as report:
        report(source, kept=kept)
    assert any(b"ValueError: concealed" in bytes(found) for found in kept.known.values())
    with warm_grader(dropped) as report:
        assert b"concealed" not in msgspec.msgpack.encode(report(source, kept=kept))
