"""A ban holds on every route, and an answer with no work in it earns nothing."""

import pytest
from harness import RIGHT, lost, recording_of, warm_grader, with_function
from msgspec.structs import replace

pytestmark = pytest.mark.xdist_group("bans")

F = "torch.nn.functional"
# For each ban, calls that it must stop.
ROUTES = {
    "torch.softmax": [
        "x.softmax(0)",
        f"{F}.softmax(x, 0)",
        "torch.nn.Softmax(0)(x)",
        "torch.special.softmax(x, 0)",
        "torch._softmax(x, 0, False)",
        "torch._VF.softmax(x, 0)",
        "torch._C._VariableFunctions.softmax(x, 0)",
        "torch.ops.aten.softmax(x, 0)",
        "torch.ops.aten._softmax.default(x, 0, False)",
    ],
    "torch.sigmoid": ["torch.special.expit(x)", "x.clone().sigmoid_()"],
    "torch.cat": ["torch.concatenate([x, x])"],
    f"{F}.gelu": ["torch._C._nn.gelu(x)", "torch.nn.GELU()(x)"],
    f"{F}.layer_norm": ["torch.native_layer_norm(x, x.shape, None, None, 1e-5)"],
    "torch.rnn_tanh_cell": [
        "torch.func.functional_call(torch.nn.RNNCell(1, 1), {}, torch.ones(1))"
    ],
    "torch.rnn_tanh": ["torch.nn.RNN(1, 1)(torch.ones(1, 1))"],
    "torch.nn.utils.clip_grad_norm_": ["clip_grad_norm_([], 1)"],
    "torch.distributions.kl_divergence": ["kl_divergence(*[torch.distributions.Normal(0, 1)] * 2)"],
    "autograd": [
        "torch.func.jacfwd(torch.sin)(x)",
        "torch._functorch.eager_transforms.jacrev(torch.sin)(x)",
        "torch.autograd.functional.jacobian(torch.sin, x)",
        "x.clone().requires_grad_().sum().backward()",
        "torch.ops.aten.tanh_backward(x, x)",
    ],
    "numpy.maximum": ["np.maximum(1, 2)"],
    "random.Random.choice": ["random.choice([1])"],
}
HEAD = """
import random, numpy as np, torch
from torch.nn.utils.clip_grad import clip_grad_norm_
from torch.distributions.kl import kl_divergence
"""


@pytest.fixture(scope="module")
def told(norms):
    """The failures of a call made in `length`, which bans all of ROUTES, and in `direction`."""
    recording = recording_of(norms, "norms")
    exercises = dict(recording.config.exercises)
    exercises["length"] = replace(exercises["length"], banned=tuple(ROUTES))
    checks = [replace(c, cases=c.cases[:1], mistakes=[]) for c in recording.checks if not c.base]
    recording = replace(
        recording,
        config=replace(recording.config, exercises=exercises),
        setup=replace(recording.setup, bannable=tuple(ROUTES)),
        checks=checks,
    )
    with warm_grader(recording) as report:

        def told(call):
            source = with_function("length(x)", call, "return (x * x).sum(-1).sqrt()", base=HEAD)
            source = with_function(
                "direction(x)", call, "return x / x.norm(2, -1, True)", base=source
            )
            return lost(report(source))

        yield told


@pytest.mark.parametrize("call", [call for calls in ROUTES.values() for call in calls])
def test_every_route_is_stopped_and_only_in_its_own_exercise(told, call):
    assert "is banned" in (failures := told(call)).pop("test_length") and not failures


@pytest.mark.parametrize(
    "call",
    [
        "x.log_softmax(0), x.logsumexp(0), x.tanh(), torch.stack([x, x])",
        "np.maximum.accumulate([1, 2]), random.gauss(0, 1)",
        "torch.optim.SGD([torch.ones(1)], 0.1).step()",
    ],
)
def test_their_neighbours_are_allowed(told, call):
    assert not told(call)


@pytest.mark.parametrize("partial_credit", [False, True])
def test_an_empty_answer_earns_nothing_from_a_law(tally, partial_credit):
    recording = recording_of(tally, "tally")
    policy = replace(recording.config.policy, partial_credit=partial_credit)
    with warm_grader(replace(recording, config=replace(recording.config, policy=policy))) as report:
        assert report(RIGHT).score == 100
        assert report(with_function("shares(x)", "return x * 0 + 1 / x.shape[-1]")).score == 70
        # A wrong formula that keeps the law is still worth the law's points.
        assert (
            80
            <= report(with_function("shares(x)", "return x**2 / (x**2).sum(-1)[..., None]")).score
            < 100
        )
