"""Course policy, and the staff's side of results.json."""

import json
from datetime import datetime, timedelta

import msgspec
import pytest
from container import Container
from harness import RIGHT, by_id, edit, gradeprop, needs_confinement, with_function

from gradeprop.files import zipped
from gradeprop.gradescope.policy import Metadata, apply_policy, needs_metadata
from gradeprop.gradescope.results import results_json
from gradeprop.model.config import Policy
from gradeprop.model.report import CheckResult, Report

pytestmark = needs_confinement

DUE = datetime.fromisoformat("2027-03-01T23:59:00-08:00")
CONFIG = "assignments/tally/assignment.toml"
CHECKS = "assignments/tally/test_tally.py"


def built(course, policy=""):
    with (course / CONFIG).open("a") as file:
        file.write(f"\n[policy]\n{policy}\n")
    gradeprop("build", cwd=course)
    return Container(course.parent / "autograder", course / "dist/tally/autograder.zip")


def metadata(after_due, extensions=(None,), previous=()):
    def user(days):
        dates = {"due_date": (DUE + timedelta(days)).isoformat()} if days else None
        return {"name": "A", "sid": None, "assignment": dates, "unknown": 1}

    return {
        "created_at": (DUE + after_due).isoformat(),
        "assignment": {"due_date": DUE.isoformat(), "late_due_date": None, "total_points": "100.0"},
        "users": [user(days) for days in extensions],
        "previous_submissions": list(previous),
    }


def test_everything_is_off_unless_set(container):
    container.upload({"tally.py": RIGHT}, metadata(timedelta(days=99)))
    results = container.run()
    assert (results["score"], results["leaderboard"]) == (100, [])
    assert results["extra_data"]["build"] in results["output"]


@pytest.mark.slow
def test_late_penalties_honour_grace_and_extensions(course):
    container = built(
        course, "late = { percent_per_day = 10, grace_minutes = 5, max_percent = 50 }"
    )
    for lateness, extensions, score in [
        (timedelta(minutes=5), [None], 100),
        (timedelta(minutes=5, seconds=1), [None], 90),
        (timedelta(days=1, hours=1), [None], 80),
        (timedelta(days=30), [None], 50),
        (timedelta(days=2), [None, 3], 100),
        (timedelta(days=4), [1, 3], 90),
    ]:
        container.upload({"tally.py": RIGHT}, metadata(lateness, extensions))
        results = container.run()
        assert results["score"] == score and ("late" in results["output"]) == (score < 100)
    container.upload({"tally.py": RIGHT}, {"created_at": "yesterday"})
    assert container.run()["extra_data"]["grader_error"]


@pytest.mark.slow
def test_attempts_are_limited_and_a_grader_error_uses_none(course):
    container, history = built(course, "max_attempts = 2"), []

    def attempt(source, **environment):
        data = metadata(timedelta(hours=len(history) - 99), previous=history)
        container.upload({"tally.py": source}, data)
        results = container.run(**environment)
        for earlier in history:
            earlier.pop("results", None)
        history.append(
            {
                "submission_time": data["created_at"],
                "score": str(results["score"]),
                "results": results,
            }
        )
        return results

    history.append(
        {"submission_time": "2027-01-01T00:00:00Z", "score": None, "autograder_error": True}
    )
    assert "Attempt 1 of 2" in attempt(with_function("shares(x)", "return x"))["output"]
    assert attempt(RIGHT, AUTOGRADER_PYTHON="/no/python")["extra_data"]["grader_error"]
    second = attempt(with_function("slope(x)", "return x"))
    assert second["score"] == 80 and "Attempt 2 of 2" in second["output"]
    for _ in range(2):
        refused = attempt(RIGHT)
        assert (refused["score"], refused["tests"]) == (80, second["tests"])
        assert refused["output"].count("all 2 attempts are used") == 1

    # A regrade of the first upload sees the later ones, and must not count them.
    container.upload({"tally.py": RIGHT}, metadata(timedelta(hours=-98), previous=history))
    assert container.run()["score"] == 100


def test_a_crash_that_loses_the_count_is_not_held_against_the_student(course):
    container = built(course, "max_attempts = 1\nvisibility = 'after_published'")
    crash = {"submission_time": "2027-01-02T00:00:00Z", "autograder_error": True}
    for earlier_score, score in [(0, 100), (70, 70)]:
        earlier = {"submission_time": "2027-01-01T00:00:00Z", "score": earlier_score}
        container.upload({"tally.py": RIGHT}, metadata(timedelta(0), previous=[earlier, crash]))
        results = container.run()
        assert (results["score"], results["visibility"]) == (score, "after_published")


def test_visibility_partial_credit_and_leaderboard(course):
    edit(course / CHECKS, "gradient_of=cubes", "gradient_of=cubes, speed=20, leaderboard='Time'")
    policy = "visibility = 'after_due_date'\nhidden_visibility = 'hidden'\n"
    container = built(course, policy + "partial_credit = true\nleaderboard = true")
    container.upload({"tally.py": with_function("shares(x)", "return x / x.sum()")})
    results = container.run()
    tests = by_id(results)
    assert 0 < tests["test_shares"]["score"] < 20 and tests["test_shares"]["status"] == "failed"
    assert tests["test_count"]["visibility"] == "after_due_date"
    assert tests["test_count_many"]["visibility"] == results["stdout_visibility"] == "hidden"
    assert [(entry["name"], entry["order"]) for entry in results["leaderboard"]] == [
        ("Time", "asc")
    ]

    slow = with_function("slope(x)", "sum(range(10**9))", "return 3 * x**2")
    edit(course / CHECKS, "speed=20", "speed=1")
    results = course / "results.json"
    (course / "slow.py").write_text(slow)
    gradeprop("grade", "tally", "slow.py", "--results", results, cwd=course)
    assert by_id(json.loads(results.read_text()))["test_slope"]["score"] == 0
    assert json.loads(results.read_text())["leaderboard"] == []


def test_tenths_add_up_and_a_failed_check_worth_nothing_looks_failed(course):
    checks = "from hypothesis import strategies as st\nfrom gradeprop import check\n"
    for number, points in enumerate([0.1] * 10 + [0]):
        checks += f"""
@check("count", st.just(["a"] * {number}), points={points})
def test_{number}(solution, words):
    "Counts."
    return solution.count(words)
"""
    (course / CHECKS).write_text(checks)
    (course / CONFIG).write_text("title = 'T'\ntotal = 1\n[exercises.count]\ntitle = 'C'\n")
    for name in ("hidden_checks.py", "mistakes.py"):
        (course / "reference/tally" / name).unlink()
    container = built(course)
    container.upload({"tally.py": "def count(w): return {'a': len(w)} if 0 < len(w) < 10 else {}"})
    results = container.run()
    assert results["score"] == 1
    assert (by_id(results)["test_10"]["max_score"], by_id(results)["test_10"]["status"]) == (
        0,
        "failed",
    )


def test_a_crash_in_a_check_is_a_grader_error_with_a_trace_for_staff_only(course):
    flag = course.parent / "built"
    law = f"    assert not __import__('os').path.exists({str(flag)!r}), 'a secret'\n"
    edit(course / CHECKS, "    return observed.sum", f"{law}    return observed.sum")
    container = built(course, "max_attempts = 1")
    flag.touch()
    container.upload({"tally.py": RIGHT})
    results = container.run()
    assert by_id(results)["test_shares_add_up"]["extra_data"]["outcome"] == "grader error"
    assert "contact the staff" in results["output"] and "used no attempt" in results["output"]
    assert [test["visibility"] for test in results["tests"] if "a secret" in test["output"]] == [
        "hidden"
    ]
    assert "a secret" not in container.stdout + results["output"]


@pytest.mark.slow
def test_the_total_budget_ends_the_run(course):
    edit(course / CONFIG, "check_seconds = 1", "check_seconds = 60\ntotal_seconds = 3")
    container = built(course)
    container.upload({"tally.py": with_function("shares(x)", "while True: pass")})
    outcomes = [test["extra_data"]["outcome"] for test in container.run()["tests"]]
    assert outcomes == ["passed", "not run", "passed", "not run", "not run", "not run"]


def standing(data, **policy):
    metadata = msgspec.convert(data, Metadata, strict=False)
    return apply_policy(msgspec.convert(policy, Policy), metadata)


@pytest.mark.parametrize(
    "results", [{"score": None}, {}, None, [], {"score": "", "extra_data": "?"}]
)
def test_a_refused_upload_keeps_the_last_score_however_it_was_stored(results):
    last = {"submission_time": "2027-01-01T00:00:00Z", "score": "80.0", "results": results}
    found = standing(metadata(timedelta(0), previous=[last]), max_attempts=1)
    assert found.is_refused and found.carried_forward(Policy())["score"] == 80


@pytest.mark.parametrize("key", ["users", "previous_submissions", "assignment"])
def test_null_in_the_metadata_is_no_error(key):
    found = standing(
        metadata(timedelta(hours=1)) | {key: None}, max_attempts=1, late={"percent_per_day": 10}
    )
    assert (found.attempt, found.days_late) == (1, int(key != "assignment"))


@pytest.mark.parametrize(
    ("due", "uploaded", "days"),
    [
        ("2026-10-31T23:59:00-07:00", "2026-11-01T23:30:00-08:00", 1),
        ("2026-10-31T23:59:00-07:00", "2026-11-02T00:00:00-08:00", 2),
        ("2026-11-01T01:30:00-07:00", "2026-11-01T01:10:00-08:00", 1),
        ("2027-03-13T23:59:00-08:00", "2027-03-15T00:30:00-07:00", 1),
        ("2026-11-01T06:59:00Z", "2026-11-02T03:00:00-08:00", 2),
    ],
)
def test_a_clock_change_never_adds_a_day(due, uploaded, days):
    data = {"created_at": uploaded, "assignment": {"due_date": due}}
    assert standing(data, late={"percent_per_day": 10}).days_late == days


def test_another_assignments_upload_is_named_and_uses_no_attempt(course):
    container, history = built(course, "max_attempts = 1"), []
    other = "def softmax(x):\n    'Its shares.'\n    count = 1"
    for files in [
        {"cross_entropy.py": other, "handout_version.txt": "0123456789ab\n"},
        {
            "a.zip": zipped(
                {
                    "cross_entropy.py": b"count = 1",
                    "b.py": b"",
                    "handout_version.txt": b"0 cross_entropy",
                }
            )
        },
        {"cross_entropy.py": other},
    ]:
        data = metadata(timedelta(hours=len(history) - 9), previous=history)
        container.upload(files, data)
        results = container.run()
        assert (
            "This is for cross_entropy" in results["output"] and "update" not in results["output"]
        )
        assert "used no attempt" in results["output"] and not results["extra_data"]["grader_error"]
        history.append({"submission_time": data["created_at"], "score": 0, "results": results})
    container.upload({"tally.py": RIGHT}, metadata(timedelta(0), previous=history))
    assert container.run()["score"] == 100


class Uploads:
    """One student's, as Gradescope keeps them: only the latest has its results."""

    def __init__(self, **policy):
        self.policy, self.history = policy, []

    def __call__(self, hour, points, status="passed"):
        data = metadata(timedelta(hours=hour), previous=self.history)
        outcome, policy = standing(data, **self.policy), msgspec.convert(self.policy, Policy)
        assert needs_metadata(policy)
        named = dict.fromkeys(["id", "number", "title", "exercise"], "a")
        check = CheckResult(**named, hidden=False, max_points=100, status=status, points=points)
        report = Report(assignment="a", build="b", exercises={"a": "A"}, checks=[check], out_of=100)
        results = (
            outcome.carried_forward(policy)
            if outcome.is_refused
            else json.loads(results_json(report, policy, outcome))
        )
        self.forget_results()
        self.history.append(
            {"submission_time": data["created_at"], "score": results["score"], "results": results}
        )
        return results["score"], results["output"]

    def forget_results(self):
        for earlier in self.history:
            earlier.pop("results", None)


def test_the_daily_limit_counts_only_graded_uploads_of_the_last_24_hours():
    upload = Uploads(max_attempts_per_day=2, max_attempts=4)
    assert "Attempt 1 of 2 in the last 24 hours" in upload(0, 0)[1]
    assert "used no attempt" in upload(1, 0, "grader error")[1]
    assert upload(2.01, 20)[0] == 20
    for hour in (3, 23.99):
        score, said = upload(hour, 99)
        assert score == 20 and said.count("not graded") == 1
        assert "Upload it again from 2027-03-02 23:59 (UTC-08:00)" in said
    score, said = upload(24, 30)
    assert score == 30 and "Attempt 3 of 4" in said and "Attempt 2 of 2" in said
    score, said = upload(25, 99)
    assert score == 30 and "from 2027-03-03 02:00" in said and "23:59" not in said
    assert upload(27, 40)[0] == 40
    score, said = upload(99, 99)
    assert score == 40 and "all 4 attempts are used" in said


def test_a_lost_daily_count_holds_no_refused_upload_against_the_student():
    upload = Uploads(max_attempts_per_day=1)
    assert [upload(hour, 10 + hour)[0] for hour in (0, 20)] == [10, 10]
    upload.forget_results()
    assert upload(21, 50)[0] == 10
    upload.forget_results()
    assert upload(25, 60)[0] == 60
