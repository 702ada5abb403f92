"""What uploads and slightly wrong random functions earn in the pretraining assignment."""

import pytest
import torch
from harness import lost, recording_of, warm_grader
from locations import ROOT, reference
from safetensors.torch import save

from gradeprop.feedback.text import feedback

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("pretraining")]

STAFF = ROOT / "reference/pretraining"
CODE = {f"pretraining/{path.name}": path.read_text() for path in STAFF.glob("pretraining/*.py")}
WEIGHTS = (STAFF / "weights.safetensors").read_bytes()
MODEL = "pretraining/model.py"
# All but the trained model's 20 points and the written question's 8, with the bonus of 5.
FOR_THE_CODE = 77
# Its training loss is nearly 0, since it reads each target from the next position.
PEEKING = """
def load_model(weights):
    return lambda ids: 20 * F.pad(F.one_hot(ids[:, 1:], 256), (0, 0, 0, 1)).float()
"""
ECHOING = """
def load_model(weights):
    return lambda ids: 20 * F.one_hot(ids, 256).float()
"""


@pytest.fixture(scope="module")
def grade(our_course):
    with warm_grader(recording_of(our_course("pretraining"), "pretraining")) as report:
        yield report


@pytest.fixture(scope="module")
def untrained():
    torch.manual_seed(0)
    return {"weights.safetensors": save(reference("pretraining").ByteModel(64, 32, 1).state_dict())}


def held_out(report):
    return next(check for check in report.checks if check.id == "test_held_out_text")


def test_untrained_weights_earn_nothing_and_show_their_figure(grade, untrained):
    report = grade(CODE | untrained)
    assert (report.score, list(lost(report))) == (FOR_THE_CODE, ["test_held_out_text"])
    assert held_out(report).figure == pytest.approx(8, abs=0.1)
    told = feedback(held_out(report), reveal_hidden=False)
    assert f"Bits per byte: {held_out(report).figure}" in told and "or less earns 20" in told


@pytest.mark.parametrize(
    ("model", "check", "message"),
    [
        (CODE[MODEL] + PEEKING, "test_model_is_causal", "peeks ahead"),
        (CODE[MODEL].replace(", is_causal=True", ""), "test_model_is_causal", "peeks ahead"),
        (CODE[MODEL] + ECHOING, "test_model_predicts_the_next_byte", "Were its targets shifted?"),
    ],
    ids=["reads the next byte", "no causal mask", "unshifted targets"],
)
def test_a_model_that_peeks_earns_nothing_and_is_told(grade, untrained, model, check, message):
    report = grade(CODE | untrained | {MODEL: model})
    assert report.score == FOR_THE_CODE and held_out(report).figure > 7.9
    assert message in lost(report)[check]


@pytest.mark.parametrize(
    ("upload", "message"),
    [
        ({}, "Hand in weights.safetensors"),
        ({"weights.safetensors": bytes(5 * 2**20)}, "the limit is 4 MB"),
        ({"weights.safetensors": WEIGHTS[:-1000]}, "weights.safetensors cannot be read"),
    ],
    ids=["missing", "oversized", "corrupt"],
)
def test_a_bad_file_costs_only_the_models_points(grade, upload, message):
    report = grade(CODE | upload)
    assert report.score == FOR_THE_CODE
    assert message in feedback(held_out(report), reveal_hidden=False)


@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_a_dropout_rate_that_is_off_by_a_tenth_fails(grade, factor):
    report = grade(CODE | {MODEL: CODE[MODEL].replace(">= p", f">= {factor} * p")})
    assert "The share of dropped values is" in lost(report)["test_dropout_rate"]
    assert "test_dropout" not in lost(report)
