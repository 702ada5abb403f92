"""The public checks. Run them with `gradeprop test` or `pytest`."""

import numpy as np
import torch
from hypothesis import strategies as st
from strategies import (
    DIM_EDGES,
    EPOCH_EDGES,
    EXTREMES,
    IGNORING_EDGES,
    PROBS_EDGES,
    batches,
    binary_batches,
    class_shapes,
    distribution_pairs,
    epochs,
    logits_and_dim,
    padded_batches,
    regressions,
    softmax_passes,
    sparse_distribution_pairs,
    with_probs,
    without_zeros,
)
from torch.nn import functional

from gradeprop import check, stand_in, unless_default
from gradeprop.strategies import shapes, sizes, tensors

LECTURE_PROBS = torch.tensor([[0.2, 0.5, 0.3]])


# 1. Sigmoid


@check(
    "sigmoid",
    tensors(shapes(0, 3, rare_side=200)).map(without_zeros),
    points=2,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=20,
)
def test_sigmoid(solution, x):
    """The sigmoid matches its formula, element by element."""
    return solution.sigmoid(x)


def halves_add_to_one(observed, x):
    return observed["sigmoid(x)"] + observed["sigmoid(-x)"], np.ones_like(x)


@check(
    "sigmoid",
    tensors(shapes(0, 2)),
    points=1,
    law=halves_add_to_one,
    cases=[{"x": torch.tensor([0.0, 1.0])}],
    examples=10,
)
def test_sigmoid_symmetry(solution, x):
    """σ(x) and σ(-x) add up to 1, at 0 too."""
    return {"sigmoid(x)": solution.sigmoid(x), "sigmoid(-x)": solution.sigmoid(-x)}


@check(
    "sigmoid",
    tensors(shapes(1, 2), scales=(30,), extremes=EXTREMES).map(without_zeros),
    points=1,
    gradient=2,
    cases=[{"x": torch.tensor([-10_000.0, 10_000.0])}, {"x": torch.tensor([-100.0, 100.0])}],
    examples=12,
)
def test_sigmoid_extremes(solution, x):
    """The sigmoid is finite and right for logits as far out as ±10,000."""
    return solution.sigmoid(x)


# 2. Softmax


@check(
    "softmax",
    logits_and_dim(shapes(1, 4, rare_side=60)),
    points=3,
    gradient=1,
    device=0.5,
    dtype=0.5,
    edges=DIM_EDGES,
    cases=[
        {"x": torch.tensor([[1.0, 2.0], [0.0, 3.0]]), "dim": 1},
        {"x": torch.arange(12.0).reshape(2, 3, 2).cos(), "dim": 1},
    ],
)
def test_softmax(solution, x, dim):
    """The softmax matches its formula along `dim`, which is the last axis by default."""
    return {"softmax(x, dim)": solution.softmax(x, dim), "softmax(x)": solution.softmax(x)}


FAR_APART = [
    {"x": torch.tensor([0.0, 1000.0]), "dim": 0},
    {"x": torch.tensor([[100.0, 101.0], [-100.0, -102.0]]), "dim": 1},
    {"x": torch.tensor([[10_000.0, -10_000.0], [9000.0, -10_000.0]]), "dim": 0},
    {"x": torch.tensor([-10_000.0, 10_000.0]), "dim": -1},
]


@check(
    "softmax",
    logits_and_dim(shapes(1, 3), EXTREMES),
    points=2,
    gradient=1,
    cases=FAR_APART,
    examples=15,
    edges=DIM_EDGES,
)
def test_softmax_extremes(solution, x, dim):
    """The softmax is finite and right for logits as far out as ±10,000."""
    return solution.softmax(x, dim)


# 3. Log-softmax


@check(
    "log_softmax",
    logits_and_dim(shapes(1, 4, rare_side=60)),
    points=3,
    gradient=1,
    device=0.5,
    dtype=0.5,
    edges=DIM_EDGES,
    cases=[
        {"x": torch.tensor([[1.0, 2.0], [0.0, 3.0]]), "dim": 1},
        {"x": torch.arange(12.0).reshape(2, 3, 2).cos(), "dim": 1},
    ],
)
def test_log_softmax(solution, x, dim):
    """The log-softmax matches its formula along `dim`, which is the last axis by default."""
    return {
        "log_softmax(x, dim)": solution.log_softmax(x, dim),
        "log_softmax(x)": solution.log_softmax(x),
    }


@check(
    "log_softmax",
    logits_and_dim(shapes(1, 3), EXTREMES),
    points=3,
    gradient=1,
    cases=FAR_APART,
    examples=15,
    edges=DIM_EDGES,
)
def test_log_softmax_extremes(solution, x, dim):
    """The log-softmax is finite and right for logits as far out as ±10,000."""
    return solution.log_softmax(x, dim)


# 4. Binary cross-entropy


@check(
    "binary_cross_entropy",
    binary_batches(tensors(shapes(0, 3, rare_side=200), scales=(0.5, 1)).map(without_zeros)),
    points=3,
    gradient=1,
    device=0.5,
    dtype=0.5,
    constants=("targets",),
    cases=[
        {"logits": torch.tensor([[2.0], [-1.0]]), "targets": torch.tensor([[1.0], [0.0]])},
        {"logits": torch.tensor([2.0, -1.0]), "targets": torch.tensor([0.75, 0.0])},
    ],
    examples=25,
)
def test_binary_cross_entropy(solution, logits, targets):
    """Binary cross-entropy is the mean over all elements, for hard and soft targets."""
    return solution.binary_cross_entropy(logits, targets)


@check(
    "binary_cross_entropy",
    binary_batches(tensors(shapes(1, 2), scales=(1,), extremes=(0,))),
    points=0.5,
    gradient=1.5,
    constants=("targets",),
    cases=[{"logits": torch.tensor([0.0]), "targets": torch.tensor([1.0])}],
    examples=8,
)
def test_binary_cross_entropy_at_zero(solution, logits, targets):
    """Binary cross-entropy is right at a logit of exactly 0."""
    return solution.binary_cross_entropy(logits, targets)


@check(
    "binary_cross_entropy",
    binary_batches(tensors(shapes(1, 2), scales=(5, 30), extremes=EXTREMES).map(without_zeros)),
    points=2,
    gradient=1,
    constants=("targets",),
    cases=[
        {"logits": torch.tensor([100.0]), "targets": torch.tensor([0.0])},
        {"logits": torch.tensor([-100.0]), "targets": torch.tensor([1.0])},
        {"logits": torch.tensor([-1000.0, 1000.0]), "targets": torch.tensor([0.0, 1.0])},
        {"logits": torch.tensor([-10_000.0, 10_000.0]), "targets": torch.tensor([1.0, 0.0])},
    ],
    examples=15,
)
def test_binary_cross_entropy_extremes(solution, logits, targets):
    """Binary cross-entropy is right for confident answers, as far out as ±10,000."""
    return solution.binary_cross_entropy(logits, targets)


# 5. Cross-entropy


@check(
    "cross_entropy",
    batches(class_shapes(rare=200)),
    points=2,
    gradient=1,
    device=0.5,
    dtype=0.5,
    cases=[
        {"logits": LECTURE_PROBS.log(), "targets": torch.tensor([2])},
        {"logits": torch.zeros(2, 3), "targets": torch.tensor([0, 1])},
        {"logits": torch.tensor([[2.0, 0.0], [0.0, 1.0]]), "targets": torch.tensor([0, 1])},
        {"logits": torch.arange(8.0).reshape(2, 2, 2).cos(), "targets": torch.eye(2).long()},
    ],
)
def test_cross_entropy(solution, logits, targets):
    """Cross-entropy is the mean of -log p(true class) over any batch axes."""
    return solution.cross_entropy(logits, targets)


PADDED = [
    {
        "logits": torch.tensor([[2.0, 0.0, 1.0], [0.0, 1.0, 3.0], [1.0, -1.0, 0.0]]),
        "targets": torch.tensor([1, ignore_index, 2]),
        "ignore_index": ignore_index,
    }
    for ignore_index in (-100, -1, 0, 3)
]


@check(
    "cross_entropy",
    padded_batches(class_shapes()),
    points=4,
    gradient=1,
    device=0.5,
    dtype=0.5,
    cases=PADDED,
    examples=20,
    edges=IGNORING_EDGES,
)
def test_cross_entropy_ignores(solution, logits, targets, ignore_index):
    """Targets equal to `ignore_index` count in neither the sum nor the mean's denominator."""
    return solution.cross_entropy(logits, targets, *unless_default(ignore_index, default=-100))


@check(
    "cross_entropy",
    batches(class_shapes(), EXTREMES),
    points=3,
    gradient=1,
    cases=[
        {"logits": torch.tensor([[0.0, 50.0]]), "targets": torch.tensor([0])},
        {"logits": torch.tensor([[-10_000.0, 10_000.0]]), "targets": torch.tensor([0])},
        {
            "logits": torch.tensor([[100.0, 101.0], [-101.0, -99.0]]),
            "targets": torch.tensor([0, 1]),
        },
    ],
    examples=15,
)
def test_cross_entropy_extremes(solution, logits, targets):
    """Cross-entropy is right for confident answers, as far out as ±10,000."""
    return solution.cross_entropy(logits, targets)


# 6. Entropy and KL divergence


@check(
    "kl_divergence",
    distribution_pairs(class_shapes(rare=100)),
    points=3,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=20,
)
def test_entropy_and_kl(solution, p, q):
    """Entropy and KL divergence match their formulas over the last axis, in nats."""
    return {"entropy(p)": solution.entropy(p), "kl_divergence(p, q)": solution.kl_divergence(p, q)}


@check(
    "kl_divergence",
    sparse_distribution_pairs(class_shapes()),
    points=3,
    cases=[
        {"p": torch.tensor([[0.0, 0.0, 1.0]]), "q": LECTURE_PROBS},
        {"p": torch.tensor([0.0, 1.0]), "q": torch.tensor([0.0, 1.0])},
        {"p": torch.tensor([0.5, 0.5]), "q": torch.tensor([1e-30, 1.0])},
    ],
    examples=15,
)
def test_entropy_and_kl_zeros(solution, p, q):
    """0 · log 0 counts as 0, and tiny probabilities count in full."""
    return {"entropy(p)": solution.entropy(p), "kl_divergence(p, q)": solution.kl_divergence(p, q)}


def expected_loss_is_entropy_plus_kl(observed, p, q):
    return np.dot(p, observed["loss of each class"]), observed["entropy"] + observed["kl"]


@check(
    "kl_divergence",
    distribution_pairs(st.tuples(sizes(2, 5))),
    points=2,
    law=expected_loss_is_entropy_plus_kl,
    examples=10,
)
def test_kl_is_the_excess_loss(solution, p, q):
    """When classes come from p, predicting q costs H(p) + KL(p‖q) on average."""
    losses = [solution.cross_entropy(q.log()[None], torch.tensor([k])) for k in range(len(q))]
    return {
        "loss of each class": torch.stack(losses),
        "entropy": solution.entropy(p),
        "kl": solution.kl_divergence(p, q),
    }


# 7. Softmax's gradient by hand


def library_weighted_softmax(solution, logits, dim, probs, grad_output):
    return torch.sum(grad_output * torch.softmax(logits, dim))


@check(
    "softmax_backward",
    softmax_passes(),
    points=6,
    device=0.5,
    dtype=0.5,
    gradient_of=library_weighted_softmax,
    examples=25,
    edges=DIM_EDGES,
)
def test_softmax_backward(solution, logits, dim, probs, grad_output):
    """The gradient for the logits matches finite differences, for any upstream gradient."""
    return {"logits": solution.softmax_backward(grad_output, probs, dim)}


# 8. Cross-entropy's gradient by hand


def library_cross_entropy(solution, logits, probs, targets, ignore_index):
    return functional.cross_entropy(
        logits.reshape(-1, logits.shape[-1]), targets.reshape(-1), ignore_index=ignore_index
    )


@check(
    "cross_entropy_backward",
    padded_batches(class_shapes()).map(with_probs),
    points=6,
    device=0.5,
    dtype=0.5,
    gradient_of=library_cross_entropy,
    cases=[
        with_probs(batch)
        for batch in [
            {"logits": LECTURE_PROBS.log(), "targets": torch.tensor([2]), "ignore_index": -100},
            {
                "logits": torch.tensor([[0.0, 200.0], [1.0, 0.0]]),
                "targets": torch.tensor([0, 1]),
                "ignore_index": -100,
            },
            *PADDED,
        ]
    ],
    examples=25,
    edges=PROBS_EDGES,
)
def test_cross_entropy_backward(solution, logits, probs, targets, ignore_index):
    """The gradient for the logits matches finite differences of the mean loss."""
    gradient = solution.cross_entropy_backward(
        probs, targets, *unless_default(ignore_index, default=-100)
    )
    return {"logits": gradient}


# 9. Logistic regression's gradient by hand


def library_logistic_loss(solution, weight, bias, features, targets):
    logits = functional.linear(features, weight[None], bias[None])
    return functional.binary_cross_entropy_with_logits(logits, targets[:, None])


@check(
    "logistic_gradients",
    regressions(sizes(1, 5, rare=100), sizes(1, 4, rare=20), scales=(0.3, 1)),
    points=6,
    device=0.5,
    dtype=0.5,
    gradient_of=library_logistic_loss,
    examples=25,
)
def test_logistic_gradients(solution, weight, bias, features, targets):
    """The gradients for the weight and the bias match finite differences of the mean loss."""
    grad_weight, grad_bias = solution.logistic_gradients(weight, bias, features, targets)
    return {"weight": grad_weight, "bias": grad_bias}


# 10. Training


def observe_epoch(solution, *arguments):
    weight, bias, losses = solution.train_epoch(*arguments)
    return {"weight": weight, "bias": bias, "losses": [float(loss) for loss in losses]}


@check(
    "train_epoch",
    epochs(sizes(1, 7), sizes(1, 4), sizes(1, 4, rare=32)),
    points=3.5,
    device=0.5,
    dtype=0.5,
    examples=20,
    edges=EPOCH_EDGES,
)
def test_train_epoch(solution, weight, bias, features, targets, learning_rate, batch_size):
    """Each batch in turn has its loss noted and then moves the parameters downhill."""
    return observe_epoch(solution, weight, bias, features, targets, learning_rate, batch_size)


@check(
    "train_epoch",
    epochs(sizes(1, 4), sizes(1, 2), sizes(1, 2)),
    points=0.5,
    examples=3,
    edges=EPOCH_EDGES,
)
def test_train_epoch_floats(solution, weight, bias, features, targets, learning_rate, batch_size):
    """The noted losses are Python floats, not tensors."""
    *_, losses = solution.train_epoch(weight, bias, features, targets, learning_rate, batch_size)
    return {"all are floats": all(isinstance(loss, float) for loss in losses)}


# Stand-ins: when an exercise fails, later exercises are checked with these in its place.


@stand_in("sigmoid")
def sigmoid(x):
    return torch.sigmoid(x)


@stand_in("softmax")
def softmax(x, dim=-1):
    return torch.softmax(x, dim)


@stand_in("log_softmax")
def log_softmax(x, dim=-1):
    return torch.log_softmax(x, dim)


@stand_in("binary_cross_entropy")
def binary_cross_entropy(logits, targets):
    return functional.binary_cross_entropy_with_logits(logits, targets)


@stand_in("cross_entropy")
def cross_entropy(logits, targets, ignore_index=-100):
    return functional.cross_entropy(
        logits.reshape(-1, logits.shape[-1]), targets.reshape(-1), ignore_index=ignore_index
    )


@stand_in("logistic_gradients")
def logistic_gradients(weight, bias, features, targets):
    with torch.enable_grad():
        leaves = [weight.detach().requires_grad_(), bias.detach().requires_grad_()]
        return torch.autograd.grad(library_logistic_loss(None, *leaves, features, targets), leaves)
