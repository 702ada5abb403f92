"""The same rules as the public checks, on longer, wider and many-headed inputs."""

from hypothesis import strategies as st
from strategies import (
    ROTARY_EDGES,
    attention_inputs,
    multi_head_inputs,
    rotary_inputs,
    with_grad_output,
)
from test_attention import multi_head_layer, named_gradients, rotary_layer

from gradeprop import check, unless_default
from gradeprop.strategies import sizes

LARGE_ATTENTION_INPUTS = st.one_of(
    attention_inputs(lengths=st.tuples(sizes(9, 24), sizes(9, 24)), widths=sizes(6, 32)),
    attention_inputs(lengths=st.tuples(sizes(1, 3), sizes(130, 300)), widths=sizes(2, 3)),
    attention_inputs(lengths=st.tuples(sizes(130, 300), sizes(2, 3)), widths=sizes(2, 3)),
)


@check("attention", LARGE_ATTENTION_INPUTS, points=5, examples=10)
def test_attention_large_inputs(solution, q, k, v, mask):
    """Attention follows the same formula on long sequences and wide vectors."""
    return solution.scaled_dot_product_attention(*unless_default(q, k, v, mask))


@check(
    "multi_head",
    multi_head_inputs(cross=True, heads=(4, 6), longest=24)
    | multi_head_inputs(cross=False, heads=(4, 6), longest=24),
    points=5,
    examples=10,
)
def test_many_heads(solution, num_heads, parameters, x, context, mask):
    """Self- and cross-attention follow the same rules with many heads."""
    return multi_head_layer(solution, num_heads, parameters)(*unless_default(x, context, mask))


@check(
    "backward",
    with_grad_output(LARGE_ATTENTION_INPUTS),
    points=5,
    examples=8,
)
def test_backward_large_inputs(solution, grad_output, q, k, v, mask):
    """The gradients are right on long sequences and wide vectors."""
    return named_gradients(solution, grad_output, q, k, v, mask)


@check(
    "rotary_attention",
    rotary_inputs(heads=(3, 4), limit=200),
    points=3,
    examples=8,
    edges=ROTARY_EDGES,
    ordinary=["an input that must be broadcast"],
)
def test_rotary_many_heads(solution, num_heads, base, parameters, x, positions, mask):
    """Self-attention with RoPE follows the same rules with more heads and later positions."""
    return rotary_layer(solution, num_heads, base, parameters)(*unless_default(x, positions, mask))
