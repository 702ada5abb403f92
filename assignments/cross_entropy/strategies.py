"""The inputs that the checks in test_cross_entropy.py draw."""

import numpy as np
import torch
from hypothesis import strategies as st

from gradeprop.strategies import generators, integer_tensors, shapes, sizes, tensors

EXTREMES = (-10_000, -1000, -100, 100, 1000, 10_000)


def without_zeros(x):
    """Keep a wrong slope at exactly 0 from costing more than the check that is about it."""
    return x.masked_fill_(x == 0, 0.5)


@st.composite
def logits_and_dim(draw, shape, extremes=()):
    x = draw(tensors(shape, extremes=extremes))
    return {"x": x, "dim": draw(st.integers(-x.ndim, x.ndim - 1))}


@st.composite
def binary_targets(draw, shape):
    """Hard labels, or soft ones in steps of 0.05."""
    steps = draw(st.sampled_from([1, 20]))
    return draw(integer_tensors(shape, 0, steps + 1)) / steps


@st.composite
def binary_batches(draw, logits):
    logits = draw(logits)
    return {"logits": logits, "targets": draw(binary_targets(tuple(logits.shape)))}


@st.composite
def class_shapes(draw, rare=None):
    """(..., K), with at most one long axis."""
    if rare and draw(st.booleans()):
        return (*draw(shapes(0, 2, rare_side=rare)), draw(sizes(1, 4)))
    return (*draw(shapes(0, 3, max_side=3)), draw(sizes(1, 5, rare=rare and rare // 2)))


@st.composite
def batches(draw, shape, extremes=()):
    logits = draw(tensors(shape, extremes=extremes))
    *batch, classes = logits.shape
    return {"logits": logits, "targets": draw(integer_tensors(tuple(batch), 0, classes))}


@st.composite
def padded_batches(draw, shape, extremes=()):
    """Batches in which some targets, but never all, are `ignore_index`."""
    batch = draw(batches(shape, extremes))
    targets, classes = batch["targets"], batch["logits"].shape[-1]
    rng = draw(generators())
    survivor = tuple(int(rng.integers(side)) for side in targets.shape)
    choices = [-100, -100, -1, 0, classes - 1, classes]
    ignore_index = draw(st.sampled_from([i for i in choices if i != targets[survivor]]))
    ignored = torch.tensor(rng.random(tuple(targets.shape)) < 0.4)
    ignored[survivor] = False
    targets.masked_fill_(ignored, ignore_index)
    return {**batch, "ignore_index": ignore_index}


def normalised(counts):
    return counts / counts.sum(-1, keepdim=True)


@st.composite
def distribution_pairs(draw, shape):
    """Two tensors whose rows are distributions, with no probability near 0."""
    shape = draw(shape)
    return {name: normalised(draw(integer_tensors(shape, 1, 10))) for name in ("p", "q")}


@st.composite
def sparse_distribution_pairs(draw, shape):
    """Distributions with zeros and tiny probabilities. q is 0 only where p is."""
    shape, rng = draw(shape), draw(generators())
    p, q = (rng.choice([0, 0, 1e-30, 1e-12, 1, 2, 5], shape) for _ in range(2))
    for counts in (p, q):
        np.put_along_axis(counts, rng.integers(shape[-1], size=(*shape[:-1], 1)), 3, -1)
    q[(q == 0) & (p > 0)] = 1e-20
    return {"p": normalised(torch.tensor(p).float()), "q": normalised(torch.tensor(q).float())}


@st.composite
def softmax_passes(draw):
    logits, dim = draw(logits_and_dim(shapes(1, 3, rare_side=20))).values()
    grad_output = draw(tensors(tuple(logits.shape)))
    return {"logits": logits, "dim": dim, "probs": logits.softmax(dim), "grad_output": grad_output}


def with_probs(batch):
    return {**batch, "probs": batch["logits"].softmax(-1)}


@st.composite
def regressions(draw, examples, width, scales=(1,)):
    examples, width = draw(examples), draw(width)
    return {
        "weight": draw(tensors((width,), scales=scales)),
        "bias": draw(tensors((), scales=scales)),
        "features": draw(tensors((examples, width), scales=(1,))),
        "targets": draw(binary_targets((examples,))),
    }


@st.composite
def epochs(draw, examples, width, batch_size, learning_rates=(0.1, 0.03, 0.5)):
    return {
        **draw(regressions(examples, width)),
        "learning_rate": draw(st.sampled_from(learning_rates)),
        "batch_size": draw(batch_size),
    }


# Edges: inputs on which a wrong answer costs a small price, once. gradeprop finds others itself.


DIM_EDGES = {"a negative `dim`": lambda dim: dim < 0}
IGNORING_EDGES = {"an `ignore_index` that is not negative": lambda ignore_index: ignore_index >= 0}
PROBS_EDGES = IGNORING_EDGES | {"a probability of 0": lambda probs: (probs == 0).any()}
EPOCH_EDGES = {"a smaller last batch": lambda targets, batch_size: len(targets) % batch_size}
