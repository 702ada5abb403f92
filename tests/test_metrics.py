"""Uploaded predictions and weights, scored on labels that only the judge holds."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from harness import (
    by_id,
    copy_of,
    edit,
    gradeprop,
    needs_confinement,
    recording_of,
    warm_grader,
    write_files,
)

from gradeprop import uploaded
from gradeprop.errors import ProbeError
from gradeprop.feedback.text import feedback
from gradeprop.files import unzipped
from gradeprop.judge.verdicts import prepared
from gradeprop.strategies import next_token_cases

LABELS = np.random.default_rng(5).integers(10, size=200)


def saved(array):
    np.save(file := io.BytesIO(), array, allow_pickle=True)
    return file.getvalue()


def right_on(count):
    return saved(np.where(np.arange(200) < count, LABELS, -1))


COURSE = {
    "reference/seed": "fixed",
    "reference/digits/digits.py": '"""Hand in predictions.npy."""\n',
    "reference/digits/predictions.npy": right_on(190),
    "reference/digits/labels.npy": saved(LABELS),
    "reference/digits/hidden_checks.py": '''
import numpy as np

from gradeprop import check, uploaded


def accuracy(observed, labels):
    return observed == labels


@check(
    "classify",
    cases=[{"labels": np.load("labels.npy")}],
    points=100,
    metric=accuracy,
    at_least={0.5: 40, 0.9: 100},
    leaderboard="Accuracy",
)
def test_held_out(solution):
    """The predictions are right."""
    return uploaded("predictions.npy")
''',
    "assignments/digits/test_digits.py": '''
from gradeprop import check, uploaded


@check("classify", cases=[{}], points=0)
def test_shape(solution):
    """There is a prediction for each image."""
    return uploaded("predictions.npy").shape
''',
    "assignments/digits/assignment.toml": """
title = "Digits"
[exercises.classify]
title = "Classify"
upload = "predictions.npy"
upload_mb = 0.01
[policy]
leaderboard = true
""",
}


@pytest.fixture(scope="module")
def digits(once):
    return once("digits", lambda path: gradeprop("build", cwd=write_files(path, COURSE)))


@pytest.fixture(scope="module")
def grade(digits):
    with warm_grader(recording_of(digits, "digits")) as report:
        yield report


def test_verify_gives_the_references_figure(digits):
    assert "Accuracy: 0.95." in gradeprop("verify", cwd=digits)


@pytest.mark.parametrize(
    ("files", "score", "message"),
    [
        ({"predictions.npy": right_on(180)}, 100, "Accuracy: 0.9. 0.5 or more earns 40; 0.9 or"),
        ({"predictions (1).npy": right_on(179)}, 40, "Accuracy: 0.895."),
        ({"a/predictions.npy": right_on(99), "a/digits.py": ""}, 0, "Accuracy: 0.495."),
        ({"digits.py": ""}, 0, "Not started. Hand in predictions.npy"),
        ({"predictions.npy": saved(np.zeros(9999))}, 0, "has 0.08 MB, and the limit is 0.01 MB"),
        ({"predictions.npy": right_on(200)[:-9]}, 0, "cannot be read: it is cut short"),
        ({"predictions.npy": saved(np.array([{}] * 200))}, 0, "cannot be read"),
        ({"predictions.npy": saved(LABELS[:, None])}, 0, "the wrong form"),
        ({f"{top}/predictions.npy": right_on(200) for top in "ab"}, 0, "Several files could be"),
    ],
)
def test_each_upload_gets_its_tier_and_is_told_why(grade, files, score, message):
    report = grade(files)
    assert report.score == score
    assert message in feedback(report.checks[1], reveal_hidden=False)


def test_a_worker_can_put_no_words_of_its_own_into_a_hidden_result(digits):
    source = """
import sys
class Says(sys.modules["gradeprop.errors"].ProbeError): pass
def refuse(content): raise Says("unreadable", "smuggled")
sys.modules["gradeprop.resources"]._READERS[".npy"] = refuse
"""
    with warm_grader(recording_of(digits, "digits")) as own:
        report = own({"digits.py": source, "predictions.npy": right_on(200)})
    assert "smuggled" in feedback(report.checks[1], reveal_hidden=True)
    assert "smuggled" not in feedback(report.checks[1], reveal_hidden=False)


def test_labels_reach_no_worker_and_no_handout_and_the_references_file_no_zip(digits):
    hidden = recording_of(digits, "digits").checks[1]
    assert LABELS.tobytes() in hidden.cases[0].expected
    request = prepared(hidden).request(())
    assert (request.files, request.kinds, request.inputs) == ({}, {}, [b"\x80"])
    assert b"accuracy" not in request.code
    handout, grader = (
        b"".join(unzipped((digits / f"dist/digits/{name}.zip").read_bytes()).values())
        for name in ("handout", "autograder")
    )
    assert LABELS[:50].tobytes() not in handout and right_on(190)[-400:] not in handout + grader


@needs_confinement
def test_a_packed_upload_reaches_the_leaderboard_and_the_gradebook(digits, tmp_path):
    zipfile.ZipFile(digits / "dist/digits/handout.zip").extractall(tmp_path)
    assert "Hand in predictions.npy" in gradeprop("test", cwd=tmp_path / "digits", code=1)
    assert "It lacks predictions.npy" in gradeprop("pack", cwd=tmp_path / "digits")
    gradeprop("pack", cwd=write_files(tmp_path / "digits", {"predictions.npy": right_on(150)}))
    packed, path = tmp_path / "digits/digits-submission.zip", tmp_path / "results.json"
    gradeprop("grade", "digits", packed, "--results", path, cwd=digits)
    results = json.loads(path.read_bytes())
    assert results["score"] == 40 and "0.75" in by_id(results)["test_held_out"]["output"]
    assert results["leaderboard"] == [{"name": "Accuracy", "value": 0.75, "order": "desc"}]
    write_files(
        tmp_path / "class", {"a/predictions.npy": right_on(200), "b.zip": packed.read_bytes()}
    )
    gradeprop("regrade", "digits", tmp_path / "class", "--out", tmp_path / "out", cwd=digits)
    rows = (tmp_path / "out/grades.csv").read_text().splitlines()[1:]
    assert [row.split(",")[4] for row in rows] == ["100", "40"]


def test_changed_labels_are_recorded_again(digits, tmp_path):
    course = write_files(
        copy_of(digits, tmp_path / "c"), {"reference/digits/labels.npy": saved(-LABELS)}
    )
    assert "fails test_held_out" in gradeprop("verify", cwd=course, code=1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{0.5: 40, 0.9: 100}", "{0.5: 100, 0.9: 40}", "a better figure earns more"),
        ("(solution):", "(solution, labels):", "the function never gets `labels`"),
        ("    at_least={0.5: 40, 0.9: 100},\n", "", "needs `at_most` or `at_least`"),
    ],
)
def test_a_misused_metric_stops_the_build(digits, tmp_path, old, new, message):
    course = copy_of(digits, tmp_path / "course")
    edit(course / "reference/digits/hidden_checks.py", old, new)
    assert message in gradeprop("build", cwd=course, code=2)


def test_a_scored_metric_cannot_be_public(digits, tmp_path):
    course = copy_of(digits, tmp_path / "course")
    text = (hidden := course / "reference/digits/hidden_checks.py").read_text()
    hidden.unlink()
    (course / "assignments/digits/test_digits.py").write_text(
        text.replace('np.load("labels.npy")', "1")
    )
    assert "goes in hidden_checks.py" in gradeprop("build", cwd=course, code=2)


def test_weights_load_and_a_pickle_runs_nothing(tmp_path):
    import torch
    from safetensors.torch import save_file

    class Runs:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save(weights := {"w": torch.ones(2)}, tmp_path / "a.pt")
    save_file(weights, tmp_path / "a.safetensors")
    for name in ("a.pt", "a.safetensors"):
        assert uploaded(tmp_path / name)["w"].tolist() == [1, 1]
        (tmp_path / name).write_bytes(pickle.dumps(Runs(), 2))
        with pytest.raises(ProbeError):
            uploaded(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_no_prefix_holds_any_label():
    cases = next_token_cases(range(1000, 0, -1), lengths=[3, 8], batch=16)
    labels = [label for case in cases for label in case["labels"].tolist()]
    seen = [token for case in cases for token in case["prefixes"].flatten().tolist()]
    assert len(labels) == 153 and len({*labels, *seen}) == len(labels) + len(seen)
    assert all((case["prefixes"][:, -1] - 1 == case["labels"]).all() for case in cases)
