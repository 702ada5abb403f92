"""The inputs that the checks in test_attention.py draw."""

import torch
from hypothesis import strategies as st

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
    earlier = draw(st.just(0) | sizes(0, 4, rare=60))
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
        "x": draw(moderate((*draw(shapes(0, 2, max_side=2)), length, d))),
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
            integer_tensors(
                st.just((length,)) | broadcast_shapes((*batch, length), min_rank=1), 0, limit
            )
        ),
        "mask": draw(optional_masks((*batch, length, length), masked=None, min_rank=2)),
    }


# Edges: inputs on which a wrong answer costs a small price, once. gradeprop finds others itself.


CAUSAL_EDGES = {
    "a single query": lambda num_queries: num_queries == 1,
    "fewer queries than keys": lambda num_queries, num_keys: num_queries < num_keys,
}
FAR_EDGES = {"a position in the thousands": lambda positions: positions.max() >= 1000}
ROTARY_EDGES = {"positions with batch axes": lambda positions: positions.ndim > 1}
