"""The stated rules again, at sizes nearer to real use."""

from hypothesis import strategies as st
from strategies import (
    DIM_EDGES,
    EPOCH_EDGES,
    IGNORING_EDGES,
    PROBS_EDGES,
    binary_batches,
    epochs,
    logits_and_dim,
    padded_batches,
    with_probs,
    without_zeros,
)
from test_cross_entropy import observe_epoch

from gradeprop import check
from gradeprop.strategies import sizes, tensors

LARGE_SHAPES = st.sampled_from([(3000,), (2, 1500), (700, 3), (4, 16, 50), (2, 3, 2, 5, 4)])


@check("softmax", logits_and_dim(LARGE_SHAPES), points=3, examples=6, edges=DIM_EDGES)
def test_softmax_large(solution, x, dim):
    """The softmax is right on long axes and at high ranks."""
    return solution.softmax(x, dim)


@check(
    "binary_cross_entropy",
    binary_batches(tensors(LARGE_SHAPES, scales=(1, 2)).map(without_zeros)),
    points=3,
    examples=5,
)
def test_binary_cross_entropy_large(solution, logits, targets):
    """Binary cross-entropy is right on large batches and at high ranks."""
    return solution.binary_cross_entropy(logits, targets)


@check("cross_entropy", padded_batches(LARGE_SHAPES), points=3, examples=6, edges=IGNORING_EDGES)
def test_cross_entropy_large(solution, logits, targets, ignore_index):
    """Cross-entropy is right on padded batches of sequences and on large vocabularies."""
    return solution.cross_entropy(logits, targets, ignore_index)


@check(
    "cross_entropy_backward",
    padded_batches(LARGE_SHAPES)
    .map(with_probs)
    .map(lambda batch: {name: batch[name] for name in ("probs", "targets", "ignore_index")}),
    points=3,
    examples=6,
    edges=PROBS_EDGES,
)
def test_cross_entropy_backward_large(solution, probs, targets, ignore_index):
    """The gradient is right on padded batches of sequences and on large vocabularies."""
    return solution.cross_entropy_backward(probs, targets, ignore_index)


@check(
    "train_epoch",
    epochs(sizes(60, 150), sizes(5, 20), sizes(7, 40), learning_rates=(0.05, 0.2)),
    points=3,
    examples=5,
    edges=EPOCH_EDGES,
)
def test_train_epoch_long(solution, weight, bias, features, targets, learning_rate, batch_size):
    """An epoch of many batches ends at the right parameters."""
    return observe_epoch(solution, weight, bias, features, targets, learning_rate, batch_size)
