"""The public checks. Run them with `gradeprop test` or `pytest`.

Each check calls your code on generated inputs and returns what it saw. That is compared with the
recorded answers of the reference solution, or judged by the law that the check names.
"""

import numpy as np
import torch
from strategies import (
    CAUSAL_EDGES,
    FAR_EDGES,
    ROTARY_EDGES,
    attention_inputs,
    batched_rope_inputs,
    causal_inputs,
    head_inputs,
    large_score_inputs,
    multi_head_inputs,
    padding_inputs,
    permutation_inputs,
    rope_inputs,
    rotary_inputs,
    sequence_lengths,
    shifted_rope_inputs,
    sinusoidal_inputs,
    with_grad_output,
    without,
)

from gradeprop import check, load_weights, stand_in, unless_default
from gradeprop.strategies import (
    sizes,
)


def both_equal(observed, **_):
    first, second = observed.values()
    return first, second


# Attention weights


WORKED = {
    "q": torch.tensor([[1.0, 1.0]]),
    "k": torch.tensor([[1.0, 1.0], [0.0, 0.0], [2.0, 2.0]]),
    "v": torch.tensor([[10.0], [20.0], [30.0]]),
}
WORKED_MASK = torch.tensor([[True, True, False]])


# More keys than a blocked implementation is likely to take at once.
LONG = {
    name: torch.from_numpy(np.random.default_rng(seed).normal(size=shape).round(2)).float()
    for seed, (name, shape) in enumerate({"q": (2, 2), "k": (600, 2), "v": (600, 1)}.items())
}
# As multi-head attention passes them: the heads were moved in front of the tokens, without a copy.
SPLIT_INTO_HEADS = {
    name: torch.from_numpy(np.random.default_rng(seed).normal(size=(2, 3, 2, 2)).round(1))
    .float()
    .transpose(1, 2)
    for seed, name in enumerate("qkv")
}


@check(
    "weights",
    without("v", attention_inputs()),
    points=7,
    gradient=1,
    device=0.5,
    dtype=0.5,
    cases=[{"q": WORKED["q"], "k": WORKED["k"], "mask": mask} for mask in (None, WORKED_MASK)],
)
def test_weights_formula(solution, q, k, mask):
    """Each row is a softmax of scaled dot products, over the keys that the mask allows."""
    return solution.attention_weights(*unless_default(q, k, mask))


@check("weights", without("v", large_score_inputs()), points=2, examples=15)
def test_weights_large_scores(solution, q, k, mask):
    """Weights stay finite, and masked keys get none, when scores reach ±1,000,000."""
    return solution.attention_weights(*unless_default(q, k, mask))


# Scaled dot-product attention


@check(
    "attention",
    without("mask", attention_inputs(masked=False)),
    points=3,
    gradient=1,
    device=0.5,
    dtype=0.5,
    cases=[WORKED, LONG, SPLIT_INTO_HEADS],
    examples=20,
)
def test_attention_formula(solution, q, k, v):
    """Each output is the average of the values under its query's weights."""
    try:
        return solution.scaled_dot_product_attention(q, k, v)
    except (TypeError, AttributeError):  # Code that needs a mask pays for that once, elsewhere.
        every_key = q.new_ones((*q.shape[:-1], k.shape[-2]), dtype=torch.bool)
        return solution.scaled_dot_product_attention(q, k, v, every_key)


@check(
    "attention",
    attention_inputs(masked=True),
    points=2,
    gradient=0.5,
    device=0.25,
    dtype=0.25,
    cases=[{**WORKED, "mask": WORKED_MASK}],
    examples=25,
)
def test_attention_masked(solution, q, k, v, mask):
    """A query averages only the values that the mask, once broadcast, marks True."""
    return solution.scaled_dot_product_attention(q, k, v, mask)


@check(
    "attention",
    large_score_inputs(),
    points=1.5,
    gradient=0.5,
    examples=15,
)
def test_attention_large_scores(solution, q, k, v, mask):
    """Outputs stay finite, and masked keys stay hidden, when scores reach ±1,000,000."""
    return solution.scaled_dot_product_attention(*unless_default(q, k, v, mask))


# Masks


@check(
    "masks",
    causal_inputs(),
    points=4,
    device=0.5,
    cases=[{"num_queries": 2, "num_keys": 4, "like": None}],
    examples=20,
    edges=CAUSAL_EDGES,
)
def test_causal_mask(solution, num_queries, num_keys, like):
    """The queries are the last tokens, and each sees itself and all that came before."""
    device = None if like is None else like.device
    mask = solution.causal_mask(*unless_default(num_queries, num_keys, device))
    return {"mask": mask, "dtype": str(mask.dtype)}


@check(
    "masks",
    padding_inputs(),
    points=3,
    device=0.5,
    cases=[{"lengths": torch.tensor([1, 2]), "num_keys": 3}],
    examples=20,
)
def test_padding_mask(solution, lengths, num_keys):
    """The mask is (..., 1, S), and True for each example's real keys."""
    mask = solution.padding_mask(lengths, num_keys)
    return {"mask": mask, "dtype": str(mask.dtype)}


# Heads


@check("heads", head_inputs(), points=5, gradient=0.5, device=0.25, dtype=0.25, examples=20)
def test_heads(solution, x, num_heads, heads):
    """Each head gets neighbouring features of every token, and joining puts them back."""
    return {
        "split_heads(x)": solution.split_heads(x, num_heads),
        "join_heads(heads)": solution.join_heads(heads),
    }


# Multi-head attention


def multi_head_layer(solution, num_heads, parameters):
    width = len(parameters["output.bias"])
    return load_weights(solution.MultiHeadAttention(width, num_heads), parameters)


@check(
    "multi_head",
    without("context", multi_head_inputs(cross=False)),
    points=4,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=16,
)
def test_self_attention(solution, num_heads, parameters, x, mask):
    """Without a context, the tokens attend to each other in every head, under one mask."""
    return multi_head_layer(solution, num_heads, parameters)(*unless_default(x, None, mask))


@check(
    "multi_head",
    multi_head_inputs(cross=True),
    points=4,
    gradient=1,
    examples=16,
)
def test_cross_attention(solution, num_heads, parameters, x, context, mask):
    """Queries come from x; keys and values come from a context of any length."""
    return multi_head_layer(solution, num_heads, parameters)(*unless_default(x, context, mask))


@check(
    "multi_head",
    permutation_inputs(),
    points=1,
    law=both_equal,
    examples=8,
)
def test_permutation(solution, num_heads, parameters, x, order):
    """Without positions, permuting the tokens permutes the output."""
    layer = multi_head_layer(solution, num_heads, parameters)
    return {"permuted before": layer(x[..., order, :]), "permuted after": layer(x)[..., order, :]}


# The backward pass


def named_gradients(solution, grad_output, q, k, v, mask):
    grad_q, grad_k, grad_v = solution.attention_backward(
        *unless_default(grad_output, q, k, v, mask)
    )
    return {"q": grad_q, "k": grad_k, "v": grad_v}


def attention_loss(solution, grad_output, q, k, v, mask):
    return (grad_output * solution.scaled_dot_product_attention(q, k, v, mask)).sum()


@check(
    "backward",
    with_grad_output(attention_inputs(lengths=sequence_lengths(longest=None), widths=sizes(1, 4))),
    points=9,
    device=0.5,
    dtype=0.5,
    gradient_of=attention_loss,
    examples=20,
)
def test_backward(solution, grad_output, q, k, v, mask):
    """The gradients in q, k and v match finite differences of the forward pass."""
    return named_gradients(solution, grad_output, q, k, v, mask)


# Sinusoidal encoding


def encoding(solution, positions, dim):
    return solution.sinusoidal_encoding(positions, dim).to(positions.device)


@check(
    "sinusoidal",
    sinusoidal_inputs(odd=False),
    points=6,
    device=0.5,
    dtype=0.5,
    cases=[
        {"positions": torch.tensor([0, 1]), "dim": 4},
        {"positions": torch.tensor([10_000, 3]), "dim": 6},
    ],
    examples=25,
    edges=FAR_EDGES,
)
def test_sinusoidal_formula(solution, positions, dim):
    """Sines and cosines alternate, at frequencies that fall from 1 towards 1/10,000."""
    return encoding(solution, positions, dim)


@check(
    "sinusoidal",
    sinusoidal_inputs(odd=True),
    points=1,
    cases=[{"positions": torch.tensor([0, 9]), "dim": dim} for dim in (1, 3)],
    examples=10,
    edges=FAR_EDGES,
)
def test_sinusoidal_odd_width(solution, positions, dim):
    """An odd width follows the same formula, and ends with a sine."""
    return encoding(solution, positions, dim)


# RoPE


@check(
    "rope",
    rope_inputs(limits=(4, 20, 100)),
    points=4,
    gradient=1,
    device=0.5,
    dtype=0.5,
    cases=[
        {"x": torch.tensor([[1.0, 0.0, 0.0, 2.0]]), "positions": torch.tensor([1]), "base": base}
        for base in (100.0, None)
    ],
    examples=25,
)
def test_rope_formula(solution, x, positions, base):
    """Each pair of neighbouring features turns anticlockwise by its own angle."""
    return solution.rope(*unless_default(x, positions, base))


@check("rope", batched_rope_inputs(), points=3, examples=20)
def test_rope_per_example(solution, x, positions, base):
    """Positions broadcast to (..., T), so each example can have its own."""
    return solution.rope(*unless_default(x, positions, base))


@check(
    "rope",
    rope_inputs(limits=(3000, 10_000)),
    points=1,
    cases=[{"x": torch.ones(2, 4), "positions": torch.tensor([10_000, 3]), "base": None}],
    examples=6,
)
def test_rope_far_positions(solution, x, positions, base):
    """Positions in the thousands follow the same formula."""
    return solution.rope(*unless_default(x, positions, base))


@check(
    "rope",
    shifted_rope_inputs(),
    points=1,
    law=both_equal,
    examples=10,
)
def test_rope_distance(solution, x, positions, shift):
    """Scores depend on distance only: moving every token by the same amount changes none."""
    here, there = solution.rope(x, positions), solution.rope(x, positions + shift)
    return {"dot products": here @ here.mT, "after the shift": there @ there.mT}


# Self-attention with RoPE


def rotary_layer(solution, num_heads, base, parameters):
    width = len(parameters["output.bias"])
    return load_weights(
        solution.RotarySelfAttention(*unless_default(width, num_heads, base)), parameters
    )


@check(
    "rotary_attention",
    rotary_inputs(),
    points=4,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=16,
    edges=ROTARY_EDGES,
    ordinary=["an input that must be broadcast"],
)
def test_rotary_attention(solution, num_heads, base, parameters, x, positions, mask):
    """Each head's queries and keys are rotated by their tokens' positions; values are not."""
    return rotary_layer(solution, num_heads, base, parameters)(*unless_default(x, positions, mask))


# Stand-ins: when an exercise fails, later exercises are checked with these in its place.


@stand_in("weights")
def attention_weights(q, k, mask=None):
    identity = torch.eye(k.shape[-2], dtype=k.dtype, device=k.device).expand(*k.shape[:-1], -1)
    mask = None if mask is None else torch.atleast_2d(mask)
    return torch.nn.functional.scaled_dot_product_attention(q, k, identity, mask)


@stand_in("attention")
def scaled_dot_product_attention(q, k, v, mask=None):
    mask = None if mask is None else torch.atleast_2d(mask)
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask)
