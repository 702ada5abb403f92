"""The pretraining reference against torch's own layers, optimizer and schedulers."""

import shutil
import sys

import pytest
import torch
import torch.nn.functional as F
from harness import run
from hypothesis import given, settings
from hypothesis import strategies as st
from locations import ROOT, reference
from torch.optim import lr_scheduler
from torch.testing import assert_close

from gradeprop.strategies import shapes, tensors

pytestmark = pytest.mark.slow

pretraining = reference("pretraining")
EXPERIMENT = ROOT / "assignments/pretraining/experiment.py"
few = settings(max_examples=15)


def test_batches_are_all_the_windows_and_no_others():
    torch.manual_seed(0)
    tokens = torch.tensor(list(b"windows"), dtype=torch.uint8)
    inputs, targets = pretraining.get_batch(tokens, 200, 3)
    seen = {(bytes(x), bytes(y)) for x, y in zip(inputs.tolist(), targets.tolist())}
    assert seen == {(b"win", b"ind"), (b"ind", b"ndo"), (b"ndo", b"dow"), (b"dow", b"ows")}


@pytest.mark.parametrize("p", [0, 0.1, 0.75])
def test_dropout_has_the_values_and_the_mean_of_torchs(p):
    torch.manual_seed(0)
    x = torch.full((100_000,), 3.0)
    ours, theirs = pretraining.dropout(x, p), F.dropout(x, p)
    assert_close(ours.unique(), theirs.unique())
    assert_close(ours.mean(), theirs.mean(), atol=0.1, rtol=0)


@few
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@given(data=st.data(), shape=shapes(1, 3))
def test_rms_norm_matches_torch(dtype, data, shape):
    x = data.draw(tensors(shape, scales=(0.01, 1, 3000))).to(dtype)
    weight = data.draw(tensors(shape[-1:])).to(dtype)
    expected = F.rms_norm(x.double(), shape[-1:], weight.double(), 1e-5)
    assert_close(pretraining.rms_norm(x, weight), expected.to(dtype))


@few
@given(data=st.data(), shape=shapes(0, 2))
def test_adamw_matches_torch(data, shape):
    start = [data.draw(tensors(shape)).double() for _ in range(2)]
    gradients = [[data.draw(st.none() | tensors(shape)) for _ in start] for _ in range(5)]

    def optimized(kind):
        leaves = [value.clone().requires_grad_() for value in start]
        other = {"params": leaves[1:], "betas": (0.5, 0.7), "eps": 0.1, "weight_decay": 0.3}
        optimizer = kind([{"params": leaves[:1]}, other], lr=0.1)
        for step in gradients:
            for leaf, gradient in zip(leaves, step):
                leaf.grad = None if gradient is None else gradient.double()
            optimizer.step()
        return leaves

    assert_close(optimized(pretraining.AdamW), optimized(torch.optim.AdamW))


def test_the_schedule_matches_torchs_schedulers():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.5)
    phases = [
        lr_scheduler.LinearLR(optimizer, 1e-12, 1, total_iters=4),
        lr_scheduler.CosineAnnealingLR(optimizer, 7, eta_min=0.1),
    ]
    schedule = lr_scheduler.SequentialLR(optimizer, phases, [4])
    for step in range(12):
        expected = pytest.approx(schedule.get_last_lr()[0], abs=1e-9)
        assert pretraining.learning_rate(step, 0.5, 0.1, 4, 11) == expected
        optimizer.step()
        schedule.step()


@few
@given(content=st.binary(max_size=30), length=st.integers(1, 6))
def test_streamed_windows_are_slices_of_the_file(tmp_path_factory, content, length):
    path = tmp_path_factory.mktemp("stream") / "text"
    path.write_bytes(content)
    starts = range(0, len(content) - length, length)
    expected = [(content[s : s + length], content[s + 1 : s + length + 1]) for s in starts]
    assert list(pretraining.stream_windows(path, length)) == expected


# Three runs in one process, since importing torch costs more than they do.
INTERRUPTED = """
import sys, experiment

def train(*options):
    sys.argv[1:] = "--data text.txt --steps 6 --width 32 --layers 1 --batch-size 2".split()
    sys.argv += options
    experiment.main()

def stop_at_step_4(step, *settings):
    return sys.exit() if step == 4 else schedule(step, *settings)

experiment.CHECKPOINT_EVERY, schedule = 3, experiment.learning_rate
train("--weights", "whole")
experiment.learning_rate = stop_at_step_4
try:
    train("--weights", "stopped")
except SystemExit:
    experiment.learning_rate = schedule
train("--weights", "resumed", "--resume", "--seed", "1")
"""


def experiment_with(package, folder):
    shutil.copy(EXPERIMENT, folder)
    shutil.copytree(ROOT / package / "pretraining/pretraining", folder / "pretraining")
    (folder / "text.txt").write_text("A small model reads these few words, over and over.\n" * 30)
    return folder


def test_the_experiment_resumes_to_the_same_weights(tmp_path):
    output = run(sys.executable, "-c", INTERRUPTED, cwd=experiment_with("reference", tmp_path))
    assert "uniform      8.00" in output and (tmp_path / "pretraining.png").exists()
    assert not (tmp_path / "stopped").exists()
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()


def test_the_experiment_names_an_unfinished_stub(tmp_path):
    folder = experiment_with("assignments", tmp_path)
    output = run(sys.executable, "experiment.py", "--data", "text.txt", cwd=folder, code=1)
    assert "Finish `save_checkpoint` first" in output
