"""Public checks for the Transformer assignment. Run them with `gradeprop test` or `pytest`."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F
from hypothesis import strategies as st
from strategies import (
    ENDING_EDGES,
    GREEDY_EDGES,
    LENGTH_EDGES,
    PADDING_EDGES,
    bounded_generation_inputs,
    decoder_block_shapes,
    decoder_inputs,
    edited_sequences,
    embedding_inputs,
    encoder_block_shapes,
    encoder_decoder_inputs,
    encoder_decoder_setup,
    encoder_inputs,
    feed_forward_inputs,
    fixed_values,
    generation_inputs,
    language_model_inputs,
    loss_inputs,
    masked_encoder_inputs,
    norm_inputs,
    offset_inputs,
    padded_loss_inputs,
    with_gains,
)
from torch import nn

from gradeprop import broken, check, floats, load_weights, stand_in, unless_default
from gradeprop.strategies import (
    inputs,
    shapes,
    sizes,
    tensors,
)

PADDED = torch.tensor([[True, False, True], [True, True, False]])


# Learned positions


WORKED_TABLES = {"token.weight": floats([[1], [2]]), "position.weight": floats([[10], [20], [30]])}


@check(
    "embeddings",
    embedding_inputs(with_positions=False),
    points=1.5,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=10,
    edges=LENGTH_EDGES,
    cases=[{"ids": torch.tensor([1, 0]), "parameters": WORKED_TABLES}],
)
def test_embeddings(solution, ids, parameters):
    """Each token's vector is added to the vector of its position, counted from 0."""
    return loaded_embeddings(solution, parameters)(ids)


@check(
    "embeddings",
    embedding_inputs(with_positions=True),
    points=3.5,
    examples=15,
    cases=[
        {"ids": torch.tensor(ids), "positions": torch.tensor(at), "parameters": WORKED_TABLES}
        for ids, at in [([1, 0], [1, 2]), ([[1, 0], [0, 0]], [[2, 0], [1, 1]])]
    ],
)
def test_embeddings_at_given_positions(solution, ids, positions, parameters):
    """Positions that are passed in are used, and may differ between examples."""
    return loaded_embeddings(solution, parameters)(ids, positions)


# Layer norm


@check(
    "layer_norm",
    norm_inputs(),
    points=5,
    gradient=2,
    device=0.5,
    dtype=0.5,
    examples=15,
    cases=[
        {"x": floats(x), "weight": floats([3, 3]), "bias": floats([0, 1]), "eps": eps}
        for x, eps in [([1, 5], 5.0), ([0, 0], None), ([-0.003, 0.003], None)]
    ],
)
def test_layer_norm(solution, x, weight, bias, eps):
    """Each vector is standardised over its last axis, then scaled and shifted."""
    return solution.layer_norm(x, weight, bias, *unless_default(eps))


@check(
    "layer_norm",
    offset_inputs(),
    points=2,
    examples=5,
    cases=[{"x": floats([2000, 2001, 2003]), "weight": torch.ones(3), "bias": torch.zeros(3)}],
)
def test_layer_norm_with_an_offset(solution, x, weight, bias):
    """The result stays accurate when the entries share a large offset."""
    return solution.layer_norm(x, weight, bias)


# GELU and the feed-forward layer


@check(
    "gelu",
    inputs(x=tensors(shapes(0, 3, rare_side=100), scales=(1, 3))),
    points=3,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=8,
    cases=[{"x": floats([-1, 0, 1])}, {"x": floats([-2.7, 2.7])}],
)
def test_gelu(solution, x):
    """GELU follows the tanh formula."""
    return solution.gelu(x)


@check(
    "feed_forward", feed_forward_inputs(), points=3, gradient=1, device=0.5, dtype=0.5, examples=8
)
def test_feed_forward(solution, x, parameters):
    """Each position passes through two linear layers, with GELU between them."""
    hidden, width = parameters["linear1.weight"].shape
    layers = {"linear1": nn.Linear(width, hidden), "linear2": nn.Linear(hidden, width)}
    load_weights(nn.ModuleDict(layers), parameters)
    return solution.feed_forward(x, layers["linear1"], layers["linear2"])


# The blocks


def try_adding_masks(layer, args, kwargs):
    """torch's attention is one opaque step to the simulated GPU, which would miss a CPU mask."""
    names = ["query", "key", "value", "key_padding_mask", "need_weights", "attn_mask"]
    given = dict(zip([*names, "average_attn_weights", "is_causal"], args)) | kwargs
    query, padding = given.get("query"), given.get("key_padding_mask")
    if given.get("is_causal") and padding is None and not given.get("need_weights", True):
        return  # Here torch goes by `is_causal`, and never reads the mask.
    for mask in (padding, given.get("attn_mask")):
        if torch.is_tensor(query) and torch.is_tensor(mask) and mask.device != query.device:
            query.new_zeros(mask.shape).add(mask)


def loaded_network(network, parameters):
    for layer in network.modules():
        if isinstance(layer, nn.MultiheadAttention):
            layer.register_forward_pre_hook(try_adding_masks, with_kwargs=True)
    return load_weights(network, parameters)


def loaded_block(block_class, heads, norm_first, parameters):
    hidden, width = parameters["linear1.weight"].shape
    return loaded_network(block_class(width, heads, hidden, norm_first), parameters)


def in_both_placements(parameter_shapes, **given):
    block = {"heads": 2, "parameters": fixed_values(parameter_shapes(4, 3))}
    return [{**given, **block, "norm_first": norm_first} for norm_first in (True, False)]


@check(
    "encoder_block",
    encoder_inputs(sizes(1, 5)),
    points=5,
    gradient=1,
    dtype=0.5,
    examples=5,
    cases=in_both_placements(encoder_block_shapes, **fixed_values({"x": (2, 3, 4)})),
)
def test_encoder_block(solution, x, heads, norm_first, parameters):
    """Attention and the feed-forward layer each get a residual connection and a norm."""
    return unmasked(
        loaded_block(solution.EncoderBlock, heads, norm_first, parameters), x.shape[:2], x
    )


def steep_scores(mask, causal):
    """Two tokens: every query scores the first at −20,000 and the second at +20,000."""
    named_shapes = encoder_block_shapes(4, 2)
    parameters = with_gains({name: torch.zeros(shape) for name, shape in named_shapes.items()})
    parameters["self_attn.in_proj_bias"][0] = 200
    parameters["self_attn.in_proj_weight"][4, 0] = 200
    parameters["self_attn.in_proj_weight"][8:] = torch.eye(4)
    parameters["self_attn.out_proj.weight"] = torch.eye(4)
    x = floats([[[-1, 0, 2, 0], [1, 2, 0, 0]]] * 2)
    block = {"heads": 1, "norm_first": False, "parameters": parameters}
    return {"x": x, "mask": torch.tensor([mask] * 2), "causal": causal, **block}


@check(
    "encoder_block",
    masked_encoder_inputs(sizes(2, 5)),
    points=4,
    device=0.5,
    examples=8,
    edges=PADDING_EDGES,
    cases=[steep_scores([True, False], False), steep_scores([True, True], True)],
)
def test_encoder_block_with_masks(solution, x, mask, causal, heads, norm_first, parameters):
    """Nothing attends to padding nor, if the block is causal, to a later position."""
    return loaded_block(solution.EncoderBlock, heads, norm_first, parameters)(x, mask, causal)


@check(
    "decoder_block",
    decoder_inputs(sizes(1, 5)),
    points=8,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=6,
    edges=PADDING_EDGES,
    cases=in_both_placements(
        decoder_block_shapes,
        **fixed_values({"x": (2, 2, 4), "memory": (2, 3, 4)}),
        memory_mask=PADDED,
    ),
)
def test_decoder_block(solution, x, memory, memory_mask, heads, norm_first, parameters):
    """Causal self-attention, cross-attention and the feed-forward layer follow one another."""
    block = loaded_block(solution.DecoderBlock, heads, norm_first, parameters)
    return block(x, memory) if memory_mask is None else block(x, memory, memory_mask)


# The decoder-only model


def loaded_language_model(solution, heads, layers, parameters):
    vocab_size, width = parameters["embeddings.token.weight"].shape
    max_length = len(parameters["embeddings.position.weight"])
    model = solution.LanguageModel(vocab_size, max_length, width, heads, layers)
    return loaded_network(model, parameters)


@check(
    "language_model",
    language_model_inputs(sizes(1, 5), sizes(1, 2)),
    points=5,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=5,
    edges=LENGTH_EDGES,
)
def test_language_model(solution, ids, heads, layers, parameters):
    """The logits come from causal blocks, a final norm and the token table."""
    return loaded_language_model(solution, heads, layers, parameters)(ids)


def the_past_is_unchanged(observed, ids, position, **_):
    before, after = observed["logits"], observed["logits after the edit"]
    if np.shape(before)[:2] != ids.shape:
        return broken(f"The logits have shape {np.shape(before)}, for ids of shape {ids.shape}.")
    if np.array_equal(before[:, position], after[:, position]):
        return broken(f"The logits at position {position} ignore the token there.")
    return before[:, :position], after[:, :position]


@check(
    "language_model",
    edited_sequences(),
    points=3,
    law=the_past_is_unchanged,
    examples=3,
    edges=LENGTH_EDGES,
)
def test_language_model_is_causal(solution, ids, edited, position, heads, layers, parameters):
    """Changing a token changes the logits at its position, and never an earlier logit."""
    model = loaded_language_model(solution, heads, layers, parameters)
    return {"logits": model(ids), "logits after the edit": model(edited)}


# The encoder-decoder model


def padded_pair(depths, norm_first):
    layout, named_shapes = encoder_decoder_setup((3, 5), 4, 4, 2, 3, depths, norm_first)
    return {
        "source": torch.tensor([[2, 0, 1], [0, 1, 2]]),
        "target": torch.tensor([[0, 4], [3, 1]]),
        "source_mask": PADDED,
        "layout": layout,
        "parameters": fixed_values(named_shapes),
    }


def memory_and_logits(solution, source, target, source_mask, layout, parameters):
    model = loaded_network(solution.EncoderDecoder(*layout.values()), parameters)
    optional = () if source_mask is None else (source_mask,)
    memory = model.encode(source, *optional)
    return {"memory": memory, "logits": model.decode(target, memory, *optional)}


@check(
    "encoder_decoder",
    encoder_decoder_inputs(sizes(1, 4), st.sampled_from([(1, 1), (1, 2), (2, 1)]), st.booleans()),
    points=6,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=3,
    edges=PADDING_EDGES | LENGTH_EDGES,
    cases=[padded_pair((1, 2), norm_first=True), padded_pair((2, 1), norm_first=False)],
)
def test_encoder_decoder(solution, source, target, source_mask, layout, parameters):
    """The encoder makes a memory of the source, and every decoder block consults it."""
    return memory_and_logits(solution, source, target, source_mask, layout, parameters)


# The shifted loss


WORKED_LOSS = {"logits": floats([[0, np.log(3)], [0, 0], [9, 9]]), "ids": torch.tensor([0, 1, 0])}


@check(
    "next_token_loss",
    loss_inputs(),
    points=2,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=10,
    cases=[WORKED_LOSS],
)
def test_next_token_loss(solution, logits, ids):
    """The logits at each position are scored against the next token."""
    return unmasked(solution.next_token_loss, ids.shape, logits, ids)


@check(
    "next_token_loss",
    padded_loss_inputs(),
    points=4,
    gradient=0.5,
    device=0.5,
    examples=12,
    edges=PADDING_EDGES,
    cases=[
        {**WORKED_LOSS, "mask": None},
        {**WORKED_LOSS, "mask": torch.tensor([True, True, False])},
        {
            "logits": floats([[[0, 1], [2, 0]], [[3, 0], [0, 1]]]),
            "ids": torch.tensor([[1, 0], [0, 1]]),
            "mask": torch.tensor([[True, True], [True, False]]),
        },
    ],
)
def test_next_token_loss_with_padding(solution, logits, ids, mask):
    """The mean is over the predictions of real tokens, in the whole batch."""
    return solution.next_token_loss(logits, ids, *unless_default(mask))


@check(
    "next_token_loss",
    loss_inputs(extremes=(1e4, -1e4)),
    points=0.5,
    gradient=0.5,
    examples=8,
    cases=[
        {"logits": floats([[1e4, -1e4], [0, 0]]), "ids": torch.tensor([0, 1])},
        {"logits": floats([[1e4, 0], [-1e4, -9e3], [0, 0]]), "ids": torch.tensor([0, 1, 0])},
    ],
)
def test_next_token_loss_with_large_logits(solution, logits, ids):
    """The loss is right for logits of ±10,000."""
    return unmasked(solution.next_token_loss, ids.shape, logits, ids)


# Greedy generation


def toy_model(table):
    """A causal model that picks a row of `table` by a checksum of every id that it is shown."""

    def model(ids):
        places = torch.arange(1, ids.shape[1] + 1, device=ids.device)
        return table[((ids + 1) * places).cumsum(1) % len(table)]

    return model


@check(
    "generate",
    generation_inputs(sizes(1, 4), sizes(0, 5), sizes(2, 5)),
    points=3,
    examples=15,
    edges=GREEDY_EDGES,
    cases=[{"prompt": torch.tensor([[1]]), "max_new_tokens": 2, "table": floats([[0, 1, 1]])}],
)
def test_generate(solution, prompt, max_new_tokens, table):
    """Each step appends the id with the largest logit at the last position."""
    return solution.generate(toy_model(table), prompt, max_new_tokens, 16)


@check(
    "generate",
    bounded_generation_inputs(sizes(1, 4), sizes(0, 6), sizes(2, 5)),
    points=3.5,
    device=0.5,
    examples=20,
    edges=ENDING_EDGES,
    cases=[
        {
            "prompt": torch.tensor(prompt),
            "max_new_tokens": 9,
            "context_length": 1,
            "end_id": end_id,
            "table": torch.eye(5),
        }
        for prompt, end_id in [([[1], [3]], 4), ([[0, 3], [3, 0]], 0)]
    ],
)
def test_generate_within_limits(solution, prompt, max_new_tokens, context_length, end_id, table):
    """The model sees only its context, and generation stops once every row has ended."""
    return solution.generate(toy_model(table), prompt, max_new_tokens, context_length, end_id)


# Helpers, and stand-ins: when an exercise fails, later ones are checked with its stand-in.


@stand_in("layer_norm")
def layer_norm(x, weight, bias, eps=1e-5):
    return F.layer_norm(x, weight.shape, weight, bias, eps)


@stand_in("gelu")
def gelu(x):
    return F.gelu(x, approximate="tanh")


# A partial, because torch's fused layers take any `nn.GELU` for the error-function form.
TANH_GELU = partial(F.gelu, approximate="tanh")


@stand_in("feed_forward")
def feed_forward(x, linear1, linear2):
    # torch has this layer only as a method of its blocks.
    parts = SimpleNamespace(linear1=linear1, linear2=linear2, activation=TANH_GELU)
    parts.dropout = parts.dropout2 = nn.Identity()
    return nn.TransformerEncoderLayer._ff_block(parts, x)


def torch_causal_mask(x):
    return nn.Transformer.generate_square_subsequent_mask(x.shape[1], x.device).isinf()


@stand_in("encoder_block")
class EncoderBlock(nn.TransformerEncoderLayer):
    def __init__(self, width, heads, hidden, norm_first=True):
        super().__init__(width, heads, hidden, 0, TANH_GELU, 1e-5, True, norm_first)

    def forward(self, x, mask=None, causal=False):
        masked_keys = None if mask is None else mask.logical_not()
        return super().forward(x, torch_causal_mask(x) if causal else None, masked_keys)


@stand_in("decoder_block")
class DecoderBlock(nn.TransformerDecoderLayer):
    def __init__(self, width, heads, hidden, norm_first=True):
        super().__init__(width, heads, hidden, 0, TANH_GELU, 1e-5, True, norm_first)

    def forward(self, x, memory, memory_mask=None):
        masked_keys = None if memory_mask is None else memory_mask.logical_not()
        return super().forward(x, memory, torch_causal_mask(x), memory_key_padding_mask=masked_keys)


def unmasked(function, mask_shape, *arguments):
    """Code that needs a mask gets one that hides nothing, and pays for that once, elsewhere."""
    try:
        return function(*arguments)
    except (TypeError, AttributeError):
        return function(*arguments, arguments[0].new_ones(mask_shape, dtype=torch.bool))


def loaded_embeddings(solution, parameters):
    vocab_size, width = parameters["token.weight"].shape
    max_length = len(parameters["position.weight"])
    return load_weights(solution.Embeddings(vocab_size, max_length, width), parameters)
