"""The cross_entropy reference against torch's own functions and autograd."""

import doctest
import math
import shutil
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from locations import ROOT, reference
from torch.distributions import Categorical
from torch.nn import functional
from torch.testing import assert_close

from gradeprop.strategies import integer_tensors, masks, shapes, sizes, tensors

pytestmark = pytest.mark.slow

solution = reference("cross_entropy")


def logits(shape, extremes=(-10_000, -100, 0, 100, 10_000)):
    return tensors(shape, extremes=extremes).map(torch.Tensor.double)


def value_and_gradients(function, *inputs):
    leaves = [x.detach().requires_grad_() for x in inputs]
    value = function(*leaves)
    upstream = torch.arange(value.numel(), dtype=value.dtype).cos().reshape(value.shape)
    return value, *torch.autograd.grad(value, leaves, upstream)


def assert_same_function(ours, theirs, *inputs):
    assert_close(value_and_gradients(ours, *inputs), value_and_gradients(theirs, *inputs))


def torch_cross_entropy(x, targets, ignore_index):
    return functional.cross_entropy(
        x[None].movedim(-1, 1), targets[None], ignore_index=ignore_index
    )


@st.composite
def logits_and_dim(draw):
    x = draw(logits(shapes(1, 4)))
    return x, draw(st.integers(-x.ndim, x.ndim - 1))


@st.composite
def padded_batches(draw):
    batch, classes = draw(shapes(0, 3)), draw(sizes(2, 6, rare=50))
    ignore_index = draw(st.sampled_from([-100, -1, 0, classes]))
    targets = draw(integer_tensors(batch, int(ignore_index == 0), classes))
    targets = targets.where(draw(masks(batch)), ignore_index)
    return draw(logits((*batch, classes))), targets, ignore_index


@st.composite
def regressions(draw):
    examples, width = draw(sizes(1, 9)), draw(sizes(1, 4))
    weight, bias, features = (draw(logits(s, ())) for s in [(width,), (), (examples, width)])
    return weight, bias, features, draw(integer_tensors((examples,), 0, 5)).double() / 4


@given(logits(shapes(0, 3)))
def test_sigmoid(x):
    assert_same_function(solution.sigmoid, torch.sigmoid, x)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@given(logits_and_dim())
def test_softmax_and_its_log(name, drawn):
    x, dim = drawn
    ours, theirs = getattr(solution, name), getattr(functional, name)
    assert_same_function(lambda x: ours(x, dim), lambda x: theirs(x, dim), x)


@given(logits(shapes(0, 3)), st.data())
def test_binary_cross_entropy(x, data):
    targets = data.draw(integer_tensors(tuple(x.shape), 0, 5)).double() / 4
    assert_same_function(
        solution.binary_cross_entropy, functional.binary_cross_entropy_with_logits, x, targets
    )


@given(padded_batches())
def test_cross_entropy(batch):
    x, *rest = batch
    assert_same_function(
        lambda x: solution.cross_entropy(x, *rest), lambda x: torch_cross_entropy(x, *rest), x
    )


@given(shapes(1, 3), st.data())
def test_entropy_and_kl_with_zeros(shape, data):
    q_logits = data.draw(logits(shape, ()))
    p_logits = data.draw(logits(shape, ())).where(data.draw(masks(shape)), -math.inf)
    p, q = p_logits.softmax(-1), q_logits.softmax(-1)
    entropy, divergence = solution.entropy(p), solution.kl_divergence(p, q)
    assert_close(entropy, Categorical(logits=p_logits).entropy())
    assert_close(divergence, functional.kl_div(q.log(), p, reduction="none").sum(-1))
    assert_close((entropy + divergence).mean(), torch_cross_entropy_of_distribution(q_logits, p))
    assert_close(solution.kl_divergence(p, p), torch.zeros_like(entropy))


def torch_cross_entropy_of_distribution(x, p):
    return functional.cross_entropy(x.reshape(-1, x.shape[-1]), p.reshape(-1, x.shape[-1]))


@given(logits_and_dim(), st.data())
def test_softmax_backward(drawn, data):
    x, dim = drawn
    upstream = data.draw(logits(tuple(x.shape), ()))
    probs, expected = torch.autograd.functional.vjp(lambda x: x.softmax(dim), x, upstream)
    assert_close(solution.softmax_backward(upstream, probs, dim), expected)


@given(padded_batches())
def test_cross_entropy_backward(batch):
    x, *rest = batch
    _, expected = value_and_gradients(lambda x: torch_cross_entropy(x, *rest), x)
    assert_close(solution.cross_entropy_backward(x.softmax(-1), *rest), expected)


@given(regressions())
def test_logistic_gradients(problem):
    weight, bias, features, targets = problem
    _, *expected = value_and_gradients(
        lambda w, b: functional.binary_cross_entropy_with_logits(features @ w + b, targets),
        weight,
        bias,
    )
    assert_close(solution.logistic_gradients(*problem), expected)


@given(regressions(), st.sampled_from([0.01, 0.3]), sizes(1, 10))
def test_train_epoch_matches_torch_sgd(problem, learning_rate, batch_size):
    weight, bias = (parameter.clone().requires_grad_() for parameter in problem[:2])
    optimizer = torch.optim.SGD([weight, bias], learning_rate)
    losses = []
    for x, y in torch.utils.data.DataLoader(list(zip(*problem[2:])), batch_size):
        optimizer.zero_grad()
        loss = functional.binary_cross_entropy_with_logits(x @ weight + bias, y)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert_close(solution.train_epoch(*problem, learning_rate, batch_size), (weight, bias, losses))


def test_worked_values():
    lecture = torch.tensor([[0.2, 0.5, 0.3]]).log()
    assert solution.cross_entropy(lecture, torch.tensor([2])) == pytest.approx(-math.log(0.3))
    uniform = torch.zeros(2, 7)
    assert solution.cross_entropy(uniform, torch.tensor([0, 4])) == pytest.approx(math.log(7))


def test_examples_in_the_stubs():
    failed, attempted = doctest.testmod(solution, optionflags=doctest.ELLIPSIS)
    assert attempted and not failed


@pytest.fixture
def run_experiment(tmp_path):
    rows = [f"a {word} film {i},{word}" for i in range(30) for word in ("bad", "good")]
    (tmp_path / "reviews.csv").write_text("\n".join(["text,label", *rows]))
    shutil.copy(ROOT / "assignments/cross_entropy/experiment.py", tmp_path)

    def run(folder):
        shutil.copy(ROOT / folder / "cross_entropy/cross_entropy.py", tmp_path)
        command = [sys.executable, "experiment.py", "--data", "reviews.csv", "--epochs", "5"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_experiment_learns_separable_data(run_experiment, tmp_path):
    finished = run_experiment("reference")
    assert finished.returncode == 0, finished.stderr
    (row,) = (line for line in finished.stdout.splitlines() if line.startswith("learning rate 3"))
    assert float(row.split()[-2]) == 1
    assert (tmp_path / "cross_entropy.png").read_bytes().startswith(b"\x89PNG")


def test_experiment_names_the_unfinished_stub(run_experiment):
    finished = run_experiment("assignments")
    assert finished.returncode == 1
    assert finished.stderr.startswith("Finish `entropy`")
