"""The public checks. Run them with `gradeprop test` or `pytest`.

Each check calls your code on generated inputs and returns what it saw. That is compared with the
recorded answers of the reference solution, or judged by the law that the check names.
"""

import numpy as np
import torch
from hypothesis import strategies as st

from gradeprop import check, load_weights, stand_in
from gradeprop.strategies import (
    broadcastable,
    generators,
    integer_tensors,
    masks,
    shapes,
    sizes,
    tensors,
    weights,
)

# Inputs


def moderate(shape):
    """Values whose scores cannot overflow, so that instability costs only its own check."""
    return tensors(shape, scales=(1, 1.5))


def batch_shapes(length, max_rank=3):
    """Batch axes: few and short when the sequences are long, which keeps every case small."""
    return shapes(0, max_rank, max_side=3) if length <= 8 else shapes(0, 1, max_side=2)


@st.composite
def broadcast_shapes(draw, shape, *, min_rank):
    """The shape itself, with one axis cut to 1, or anything else that broadcasts to it."""
    axis = draw(st.integers(0, len(shape) - 1))
    one_cut = (*shape[:axis], 1, *shape[axis + 1 :])
    return draw(st.just(shape) | st.just(one_cut) | broadcastable(shape, min_rank=min_rank))


@st.composite
def optional_masks(draw, shape, *, masked, min_rank):
    """A mask if `masked` is True, None if it is False, and either if it is None."""
    if masked is None:
        masked = draw(st.sampled_from([False, True, True]))
    return draw(masks(broadcast_shapes(shape, min_rank=min_rank))) if masked else None


@st.composite
def sequence_lengths(draw, *, longest):
    """The numbers of queries and of keys: equal, unequal, and now and then one of them long."""
    short, other = draw(sizes(2, 5)), draw(sizes(1, 5, rare=longest))
    return draw(st.sampled_from([(short, other), (other, short), (short, short)]))


@st.composite
def attention_inputs(draw, *, masked=None, lengths=None, widths=None):
    num_queries, num_keys = draw(sequence_lengths(longest=150) if lengths is None else lengths)
    longest = max(num_queries, num_keys)
    widths = sizes(1, 5, rare=32 if longest <= 8 else None) if widths is None else widths
    d, e = draw(widths), draw(sizes(1, 4))
    batch = draw(batch_shapes(max(longest, d)))
    return {
        "q": draw(moderate((*batch, num_queries, d))),
        "k": draw(moderate((*batch, num_keys, d))),
        "v": draw(moderate((*batch, num_keys, e))),
        "mask": draw(optional_masks((*batch, num_queries, num_keys), masked=masked, min_rank=1)),
    }


@st.composite
def large_score_inputs(draw):
    """Scores of up to ±1,000,000, at least 100 apart, so that rounding cannot change the winner."""
    batch = draw(shapes(0, 2, max_side=2))
    num_queries, num_keys, d = draw(sizes(1, 4)), draw(sizes(2, 5)), draw(sizes(1, 4))
    rng = draw(generators())
    direction = rng.choice([-1, 1], d)
    reach = rng.choice([-1000, -100, -10, 10, 100, 1000], (*batch, num_queries, 1))
    ranks = rng.random((*batch, num_keys, 1)).argsort(axis=-2) + 1
    spacing = draw(st.sampled_from([100, 10]))
    return {
        "q": torch.tensor(reach * direction, dtype=torch.float32),
        "k": torch.tensor(spacing * ranks * direction, dtype=torch.float32),
        "v": draw(moderate((*batch, num_keys, draw(sizes(1, 3))))),
        "mask": draw(optional_masks((*batch, num_queries, num_keys), masked=None, min_rank=1)),
    }


def without(name, strategy):
    return strategy.map(lambda drawn: {key: drawn[key] for key in drawn if key != name})


@st.composite
def with_grad_output(draw, strategy):
    drawn = draw(strategy)
    shape = (*drawn["q"].shape[:-1], drawn["v"].shape[-1])
    return {"grad_output": draw(moderate(shape)), **drawn}


@st.composite
def causal_inputs(draw):
    num_queries = draw(sizes(1, 6, rare=40))
    earlier = draw(sizes(0, 4, rare=60))
    return {"num_queries": num_queries, "num_keys": num_queries + earlier, "like": torch.zeros(1)}


@st.composite
def padding_inputs(draw):
    num_keys = draw(sizes(1, 6, rare=300))
    lengths = draw(integer_tensors(batch_shapes(num_keys, 2), 1, num_keys + 1))
    return {"lengths": lengths, "num_keys": num_keys}


@st.composite
def head_inputs(draw):
    num_heads, length, d = draw(sizes(1, 4, rare=12)), draw(sizes(1, 4, rare=30)), draw(sizes(1, 4))
    batch = draw(batch_shapes(max(length, 2 * num_heads), 2))
    return {
        "x": draw(tensors((*batch, length, num_heads * d))),
        "num_heads": num_heads,
        "heads": draw(tensors((*batch, num_heads, length, d))),
    }


def layer_weights(width):
    named_shapes = {}
    for layer in ("query", "key", "value", "output"):
        named_shapes |= {f"{layer}.weight": (width, width), f"{layer}.bias": (width,)}
    return weights(named_shapes, scale=0.8 / width**0.5)


@st.composite
def layer_batches(draw, num_heads, length):
    """Often as many examples as heads, where mixing up the two axes raises no error."""
    return draw(batch_shapes(length, 2) | st.just((num_heads if length <= 8 else 2,)))


@st.composite
def multi_head_inputs(draw, *, cross, masked=None, heads=(1, 3), longest=40):
    num_heads = draw(sizes(*heads))
    width = num_heads * draw(sizes(1, 3))
    num_queries, num_keys = draw(sequence_lengths(longest=longest))
    num_keys = num_keys if cross else num_queries
    batch = draw(layer_batches(num_heads, max(num_queries, num_keys)))
    return {
        "num_heads": num_heads,
        "parameters": draw(layer_weights(width)),
        "x": draw(moderate((*batch, num_queries, width))),
        "context": draw(moderate((*batch, num_keys, width))) if cross else None,
        "mask": draw(optional_masks((*batch, num_queries, num_keys), masked=masked, min_rank=2)),
    }


@st.composite
def permutation_inputs(draw):
    drawn = draw(multi_head_inputs(cross=False, masked=False, longest=8))
    order = draw(generators()).permutation(drawn["x"].shape[-2]).tolist()
    return {name: drawn[name] for name in ("num_heads", "parameters", "x")} | {"order": order}


@st.composite
def sinusoidal_inputs(draw, *, odd):
    dim = 2 * draw(sizes(1, 5, rare=64)) - odd
    shape = draw(shapes(0, 3, max_side=3, rare_side=20) if dim <= 10 else shapes(1, 1))
    limit = draw(st.sampled_from([4, 20, 20, 500, 10_000]))
    return {"positions": draw(integer_tensors(shape, 0, limit)), "dim": dim}


BASES = st.sampled_from([None, 100.0, None, 10.0, 500_000.0])


@st.composite
def rope_inputs(draw, *, limits):
    """Positions that the whole batch shares: a run from some start, or in no order."""
    length = draw(sizes(1, 5, rare=100))
    d = 2 * draw(sizes(1, 4, rare=32 if length <= 8 else None))
    limit = draw(st.sampled_from(limits))
    runs = st.integers(0, limit).map(lambda start: torch.arange(start, start + length))
    return {
        "x": draw(tensors((*draw(batch_shapes(max(length, d))), length, d))),
        "positions": draw(integer_tensors((length,), 0, limit) | runs),
        "base": draw(BASES),
    }


@st.composite
def batched_rope_inputs(draw):
    length, examples = draw(sizes(1, 4)), draw(sizes(2, 3))
    if draw(st.booleans()):
        batch = (examples, draw(st.just(examples) | sizes(1, 4)))
        shape = (examples, 1, length)
    else:
        batch = (examples, *draw(shapes(0, 2, max_side=3)))
        shape = draw(broadcast_shapes((*batch, length), min_rank=1))
    return {
        "x": draw(tensors((*batch, length, 2 * draw(sizes(1, 3))))),
        "positions": draw(integer_tensors(shape, 0, 20)),
        "base": draw(BASES),
    }


@st.composite
def shifted_rope_inputs(draw):
    length, d = draw(sizes(2, 5)), 2 * draw(sizes(1, 4))
    return {
        "x": draw(moderate((length, d))),
        "positions": draw(integer_tensors((length,), 0, 20)),
        "shift": draw(st.integers(1, 50)),
    }


@st.composite
def rotary_inputs(draw, *, heads=(1, 3), longest=24, limit=20):
    num_heads, length = draw(sizes(*heads)), draw(sizes(2, 5, rare=longest))
    width = num_heads * 2 * draw(sizes(1, 2))
    batch = draw(layer_batches(num_heads, length))
    return {
        "num_heads": num_heads,
        "base": draw(BASES),
        "parameters": draw(layer_weights(width)),
        "x": draw(moderate((*batch, length, width))),
        "positions": draw(
            integer_tensors(broadcast_shapes((*batch, length), min_rank=1), 0, limit)
        ),
        "mask": draw(optional_masks((*batch, length, length), masked=None, min_rank=2)),
    }


def given(*arguments):
    """The arguments less any trailing None, so that your defaults are used."""
    while arguments[-1] is None:
        arguments = arguments[:-1]
    return arguments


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
    return solution.attention_weights(*given(q, k, mask))


@check("weights", without("v", large_score_inputs()), points=2, examples=15)
def test_weights_large_scores(solution, q, k, mask):
    """Weights stay finite, and masked keys get none, when scores reach ±1,000,000."""
    return solution.attention_weights(*given(q, k, mask))


@stand_in("weights")
def attention_weights(q, k, mask=None):
    identity = torch.eye(k.shape[-2], dtype=k.dtype, device=k.device).expand(*k.shape[:-1], -1)
    mask = None if mask is None else torch.atleast_2d(mask)
    return torch.nn.functional.scaled_dot_product_attention(q, k, identity, mask)


# Scaled dot-product attention


@check(
    "attention",
    without("mask", attention_inputs(masked=False)),
    points=3,
    gradient=1,
    device=0.5,
    dtype=0.5,
    cases=[WORKED, LONG],
    examples=20,
)
def test_attention_formula(solution, q, k, v):
    """Each output is the average of the values under its query's weights."""
    return solution.scaled_dot_product_attention(q, k, v)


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
    return solution.scaled_dot_product_attention(*given(q, k, v, mask))


@stand_in("attention")
def scaled_dot_product_attention(q, k, v, mask=None):
    mask = None if mask is None else torch.atleast_2d(mask)
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask)


# Masks


@check(
    "masks",
    causal_inputs(),
    points=4,
    device=0.5,
    cases=[{"num_queries": 2, "num_keys": 4, "like": None}],
    examples=20,
)
def test_causal_mask(solution, num_queries, num_keys, like):
    """The queries are the last tokens, and each sees itself and all that came before."""
    device = None if like is None else like.device
    mask = solution.causal_mask(*given(num_queries, num_keys, device))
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
    return multi_head_layer(solution, num_heads, parameters)(*given(x, None, mask))


@check(
    "multi_head",
    multi_head_inputs(cross=True),
    points=4,
    gradient=1,
    examples=16,
)
def test_cross_attention(solution, num_heads, parameters, x, context, mask):
    """Queries come from x; keys and values come from a context of any length."""
    return multi_head_layer(solution, num_heads, parameters)(*given(x, context, mask))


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
    grad_q, grad_k, grad_v = solution.attention_backward(*given(grad_output, q, k, v, mask))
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
    return solution.rope(*given(x, positions, base))


@check("rope", batched_rope_inputs(), points=3, examples=20)
def test_rope_per_example(solution, x, positions, base):
    """Positions broadcast to (..., T), so each example can have its own."""
    return solution.rope(*given(x, positions, base))


@check(
    "rope",
    rope_inputs(limits=(3000, 10_000)),
    points=1,
    cases=[{"x": torch.ones(2, 4), "positions": torch.tensor([10_000, 3]), "base": None}],
    examples=6,
)
def test_rope_far_positions(solution, x, positions, base):
    """Positions in the thousands follow the same formula."""
    return solution.rope(*given(x, positions, base))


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
    return load_weights(solution.RotarySelfAttention(*given(width, num_heads, base)), parameters)


@check(
    "rotary_attention",
    rotary_inputs(),
    points=4,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=16,
)
def test_rotary_attention(solution, num_heads, base, parameters, x, positions, mask):
    """Each head's queries and keys are rotated by their tokens' positions; values are not."""
    return rotary_layer(solution, num_heads, base, parameters)(*given(x, positions, mask))
