"""The backprop reference against torch autograd and torch.optim, on the checks' own strategies."""

import shutil
import subprocess
import sys
import types

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from locations import ROOT, reference
from torch.nn import functional

from gradeprop.model.loading import LoadedFolder

pytestmark = pytest.mark.slow

backprop = reference("backprop")
HANDOUT = ROOT / "assignments" / "backprop"

with (_folder := LoadedFolder(str(HANDOUT))):
    _modules = [_folder.import_file(name) for name in ("strategies", "test_backprop")]
checks = types.SimpleNamespace(**vars(_modules[0]) | vars(_modules[1]))


def assert_close(actual, expected):
    expected = expected.detach().numpy() if isinstance(expected, torch.Tensor) else expected
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-9)


def tracked(values):
    return torch.tensor(np.array(values, dtype=np.float64), requires_grad=True)


def torch_step(step, nodes):
    operation, *given_items = step
    if operation == "index":
        # torch has no negative strides, so NumPy says which elements a key picks.
        x = nodes[given_items[0]]
        picked = np.arange(x.numel()).reshape(x.shape)[checks.index_key(given_items[1:])]
        return x.flatten()[torch.tensor(np.array(picked))]
    if operation in checks.OPERATORS:
        operands = [nodes[item] if isinstance(item, str) else item for item in given_items]
        return checks.OPERATORS[operation](
            *(torch.tensor(item) if isinstance(item, np.ndarray) else item for item in operands)
        )
    x, arguments = nodes[given_items[0]], given_items[1:]
    if operation in ("sum", "mean", "max"):
        axis, keepdims = [*arguments, *(None, False)[len(arguments) :]]
        reduce = torch.amax if operation == "max" else getattr(torch, operation)
        return reduce(x, tuple(range(x.ndim)) if axis is None else axis, keepdims)
    if operation == "transpose":
        return x.permute(*arguments or [tuple(reversed(range(x.ndim)))])
    if operation == "gelu":
        return functional.gelu(x, approximate="tanh")
    if operation == "log_softmax":
        return x.log_softmax(*arguments or [-1])
    return getattr(x, operation)(*arguments)


def assert_matches_torch(kind, leaves, program, upstream):
    ours, output = checks.run(kind, leaves, program)
    output.backward(upstream)
    theirs = {name: tracked(data) for name, data in leaves.items()}
    for name, step in program.items():
        theirs[name] = expected = torch_step(step, theirs)
    expected.backward(torch.tensor(np.array(upstream, dtype=np.float64)))
    assert_close(output.data, expected)
    for name, leaf in ours.items():
        assert_close(leaf.grad, theirs[name].grad)


@given(checks.value_steps())
def test_scalar_operations_match_torch(case):
    assert_matches_torch(backprop.Value, case["leaves"], {"out": case["step"]}, case["upstream"])


@given(checks.scalar_programs(2, 12))
def test_scalar_programs_match_torch(case):
    assert_matches_torch(backprop.Value, case["leaves"], case["program"], 1.0)


@given(checks.dot_cases())
def test_dot_matches_torch(case):
    observed = checks.test_dot.observe(backprop, **case)
    values, (left, right) = tracked(case["values"]), torch.tensor(case["pairs"]).T
    expected = torch.dot(values[left], values[right])
    (expected * case["upstream"]).backward()
    assert_close(observed.pop("data"), expected)
    assert_close([grad or 0.0 for grad in observed.values()], values.grad)


@pytest.mark.parametrize(
    "name", ["tensor_arithmetic", "matmul", "rearrangements", "reductions", "extreme_activations"]
)
@given(data=st.data())
def test_tensor_operations_match_torch(name, data):
    case = data.draw(getattr(checks, f"test_{name}").strategy)
    assert_matches_torch(backprop.Tensor, case["leaves"], {"out": case["step"]}, case["upstream"])


@given(checks.tensor_programs(2, 8))
def test_tensor_programs_match_torch(case):
    assert_matches_torch(backprop.Tensor, **case)


@given(checks.unbroadcast_cases())
def test_unbroadcast_matches_torch(case):
    expected = torch.tensor(case["gradient"]).sum_to_size(case["shape"])
    assert_close(backprop.unbroadcast(**case), expected)


@given(checks.repeated_calls())
def test_leaves_accumulate_as_in_torch(case):
    observed = checks.test_backward_again.observe(backprop, **case)
    nodes = []
    for edges in case["graph"]:
        nodes.append(sum(slope * nodes[i] for i, slope in edges) if edges else tracked(0.0))
    for root in case["roots"]:
        nodes[root].backward(retain_graph=True)
    for grad, node in zip(observed.values(), nodes):
        if node.is_leaf:
            assert grad == (None if node.grad is None else node.grad.item())


@given(checks.scalar_graphs())
def test_the_law_accepts_the_order_and_rejects_damaged_ones(case):
    order = checks.numbered_order(backprop, **case)
    assert checks.is_topological(order, **case)
    assert checks.is_topological(sorted(order), **case)
    assert not checks.is_topological(order[1:], **case)
    assert not checks.is_topological(order[:1] + order, **case)
    assert bool(checks.is_topological(order[::-1], **case)) == (len(order) == 1)


def test_deep_graphs():
    x = y = backprop.Value(1)
    for _ in range(40):
        y = y * 0.5 + y * 1.5
    for _ in range(5000):
        y = -y
    y.backward()
    assert x.grad == 2.0**40


@given(checks.network_cases())
def test_network_loss_matches_torch(case):
    observed = checks.test_network_loss.observe(backprop, **case)
    w = {name: tracked(data) for name, data in case["weights"].items()}
    joined = functional.embedding(torch.tensor(case["contexts"]), w["table"]).flatten(1)
    hidden = functional.gelu(functional.linear(joined, w["w1"].T, w["b1"]), approximate="tanh")
    logits = functional.linear(hidden, w["w2"].T, w["b2"])
    loss = functional.cross_entropy(logits, torch.tensor(case["targets"]))
    loss.backward()
    assert_close(observed["loss"], loss)
    for name, weight in w.items():
        assert_close(observed[f"{name}.grad"], weight.grad)


@given(checks.difference_cases())
def test_central_differences_match_torch(case):
    x = tracked(case["x"])
    (x.sin() * torch.tensor(case["weights"])).sum().backward()
    estimate = backprop.central_difference(lambda x: (np.sin(x) * case["weights"]).sum(), case["x"])
    np.testing.assert_allclose(estimate, x.grad.numpy(), atol=1e-8, strict=True)


def torch_sgd(parameters, lr, momentum=0.0, weight_decay=0.0):
    return torch.optim.SGD(parameters, lr, momentum, weight_decay=weight_decay)


def torch_adam(parameters, lr, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0):
    return torch.optim.AdamW(parameters, lr, betas, eps, weight_decay)


@pytest.mark.parametrize(
    ("ours", "theirs", "settings"),
    [
        (backprop.SGD, torch_sgd, checks.SGD_SETTINGS),
        (backprop.Adam, torch_adam, checks.ADAM_SETTINGS),
    ],
    ids=["SGD", "Adam"],
)
@given(data=st.data())
def test_optimizers_match_torch(ours, theirs, settings, data):
    case = data.draw(checks.optimizer_runs(settings, 1, 8))
    chosen = {name: case.pop(name) for name in settings if name in case}
    observed = checks.optimize(backprop, ours, **case, settings=chosen)
    parameters = [tracked(values) for values in case["parameters"]]
    optimizer = theirs(parameters, **chosen)
    for number, gradients in enumerate(case["gradients"], 1):
        for parameter, gradient in zip(parameters, gradients):
            parameter.grad = None if gradient is None else torch.tensor(gradient)
        optimizer.step()
        for actual, expected in zip(observed[f"after step {number}"], parameters):
            assert_close(actual, expected)


@given(st.integers(1, 5), st.integers(0, 1000))
def test_gradient_of_a_quadratic_form(size, seed):
    rng = np.random.default_rng(seed)
    a, (x, b) = rng.normal(size=(size, size)), rng.normal(size=(2, size, 1))
    leaves = {"x": x, "A": a, "b": b, "c": np.array(5.0)}
    nodes, y = checks.run(backprop.Tensor, leaves, checks.QUADRATIC_FORM["program"])
    y.backward()
    assert_close(nodes["x"].grad, (a + a.T) @ x + b)


def test_the_handouts_worked_examples():
    a, b = backprop.Value(2), backprop.Value(-3)
    c = a * b
    d = c + a
    e = d * c
    e.backward()
    assert [node.grad for node in (e, d, c, b, a)] == [1, -6, -10, -20, 24]

    gradients = checks.tensor_gradients(backprop, **checks.QUADRATIC_FORM)
    assert gradients["leaves"]["x"].tolist() == [[13], [20]]

    theta = backprop.Tensor(3.0)
    assert backprop.train_step(backprop.SGD([theta], 0.1), lambda: theta * theta) == 9.0
    assert_close(theta.data, 2.4)


def run_experiment(folder, module, text):
    shutil.copy(HANDOUT / "experiment.py", folder)
    shutil.copy(module, folder)
    (folder / "text.txt").write_text(text, encoding="utf-8")
    command = [sys.executable, "experiment.py", "--data", "text.txt", "--steps", "20"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_experiment_learns_a_repeated_sentence(tmp_path):
    result = run_experiment(tmp_path, backprop.__file__, "the cat sat on the mat. " * 20)
    assert result.returncode == 0, result.stderr
    rows = [line.rsplit(maxsplit=1) for line in result.stdout.splitlines() if line[0] == " "]
    losses = {name.strip(): float(loss) for name, loss in rows}
    assert losses["Adam"] < losses["character frequencies"] / 2
    assert (tmp_path / "backprop.png").read_bytes().startswith(b"\x89PNG")


def test_experiment_names_the_unfinished_stub(tmp_path):
    result = run_experiment(tmp_path, HANDOUT / "backprop.py", "the cat sat on the mat. " * 20)
    assert result.returncode == 1
    assert "Finish `Value.__mul__`" in result.stderr
    assert "Traceback" not in result.stderr
