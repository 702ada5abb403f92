"""Public checks for the Transformer assignment. Run them with `gradeprop test` or `pytest`."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F
from hypothesis import strategies as st
from torch import nn

from gradeprop import check, load_weights, stand_in
from gradeprop.strategies import (
    broadcastable,
    generators,
    inputs,
    integer_tensors,
    masks,
    shapes,
    sizes,
    tensors,
    weights,
)

# Stand-ins: torch's own layers take the place of an exercise that fails, so that it costs once.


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


# The names and shapes of each module's parameters.


def within(prefix, named_shapes):
    return {f"{prefix}.{name}": shape for name, shape in named_shapes.items()}


def linear_shapes(name, fan_in, fan_out):
    return within(name, {"weight": (fan_out, fan_in), "bias": (fan_out,)})


def norm_shapes(name, width):
    return within(name, {"weight": (width,), "bias": (width,)})


def embedding_shapes(vocab_size, max_length, width):
    return {"token.weight": (vocab_size, width), "position.weight": (max_length, width)}


def attention_shapes(name, width):
    packed = {"in_proj_weight": (3 * width, width), "in_proj_bias": (3 * width,)}
    return within(name, packed | linear_shapes("out_proj", width, width))


def feed_forward_shapes(width, hidden):
    return linear_shapes("linear1", width, hidden) | linear_shapes("linear2", hidden, width)


def encoder_block_shapes(width, hidden):
    sublayers = attention_shapes("self_attn", width) | feed_forward_shapes(width, hidden)
    return sublayers | norm_shapes("norm1", width) | norm_shapes("norm2", width)


def decoder_block_shapes(width, hidden):
    cross = attention_shapes("multihead_attn", width) | norm_shapes("norm3", width)
    return encoder_block_shapes(width, hidden) | cross


def stack_shapes(name, layers, block):
    return {
        f"{name}.{layer}.{parameter}": shape
        for layer in range(layers)
        for parameter, shape in block.items()
    }


def with_gains(parameters):
    """Raise the norms' gains to about 1, so that deep layers still show in the output."""
    return {
        name: value + 1 if "norm" in name and name.endswith("weight") else value
        for name, value in parameters.items()
    }


def network_weights(named_shapes):
    return weights(named_shapes).map(with_gains)


def fixed_values(named_shapes):
    """Tensors for the listed cases, which put both norm placements into every check."""
    rng = np.random.default_rng(0)
    values = {name: rng.normal(0, 0.5, shape).round(2) for name, shape in named_shapes.items()}
    return with_gains({name: floats(value) for name, value in values.items()})


def floats(values):
    return torch.tensor(values, dtype=torch.float32)


# Pairs of width and heads. A layer norm of width 1 or 2 forgets nearly all of its input.
LAYOUTS = st.sampled_from([(3, 1), (4, 2), (4, 1), (6, 2), (6, 3), (4, 4)])
PADDED = torch.tensor([[True, False, True], [True, True, False]])


# Learned positions


@st.composite
def embedding_inputs(draw, with_positions):
    shape = (*draw(shapes(0, 2, max_side=3)), draw(sizes(1, 4, rare=60)))
    vocab_size, width = draw(sizes(1, 6, rare=100)), draw(sizes(1, 4))
    max_length = draw(sizes(1, 6, rare=100)) if with_positions else shape[-1] + draw(sizes(0, 3))
    drawn = {
        "ids": draw(integer_tensors(shape, 0, vocab_size)),
        "parameters": draw(weights(embedding_shapes(vocab_size, max_length, width))),
    }
    if with_positions:
        drawn["positions"] = draw(integer_tensors(broadcastable(shape), 0, max_length))
    return drawn


def loaded_embeddings(solution, parameters):
    vocab_size, width = parameters["token.weight"].shape
    max_length = len(parameters["position.weight"])
    return load_weights(solution.Embeddings(vocab_size, max_length, width), parameters)


WORKED_TABLES = {"token.weight": floats([[1], [2]]), "position.weight": floats([[10], [20], [30]])}


@check(
    "embeddings",
    embedding_inputs(with_positions=False),
    points=3,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=10,
    cases=[{"ids": torch.tensor([1, 0]), "parameters": WORKED_TABLES}],
)
def test_embeddings(solution, ids, parameters):
    """Each token's vector is added to the vector of its position, counted from 0."""
    return loaded_embeddings(solution, parameters)(ids)


@check(
    "embeddings",
    embedding_inputs(with_positions=True),
    points=2,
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


@st.composite
def norm_inputs(draw):
    width = draw(sizes(1, 6, rare=100))
    return {
        "x": draw(tensors((*draw(shapes(0, 3, max_side=3)), width), scales=(1, 5, 0.01))),
        "weight": draw(tensors((width,), scales=(1,))),
        "bias": draw(tensors((width,), scales=(1,))),
        "eps": draw(st.sampled_from([None, None, 1.0, 0.1, 1e-3])),
    }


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
    if eps is None:
        return solution.layer_norm(x, weight, bias)
    return solution.layer_norm(x, weight, bias, eps)


@st.composite
def offset_inputs(draw):
    width = draw(sizes(3, 8))
    spread = draw(tensors((*draw(shapes(0, 2, max_side=3)), width), scales=(1, 2)))
    return {
        "x": spread + draw(st.sampled_from([2000, -2000, 1000])),
        "weight": torch.ones(width),
        "bias": torch.zeros(width),
    }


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


@st.composite
def feed_forward_inputs(draw):
    width, hidden = draw(sizes(1, 4)), draw(sizes(1, 6, rare=64))
    return {
        "x": draw(tensors((*draw(shapes(0, 3, max_side=3)), width), scales=(1, 2))),
        "parameters": draw(weights(feed_forward_shapes(width, hidden))),
    }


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


@st.composite
def block_layouts(draw, parameter_shapes):
    (width, heads), hidden = draw(LAYOUTS), draw(sizes(2, 7))
    return width, {
        "heads": heads,
        "norm_first": draw(st.booleans()),
        "parameters": draw(network_weights(parameter_shapes(width, hidden))),
    }


def loaded_block(block_class, heads, norm_first, parameters):
    hidden, width = parameters["linear1.weight"].shape
    return loaded_network(block_class(width, heads, hidden, norm_first), parameters)


@st.composite
def encoder_inputs(draw, lengths):
    width, block = draw(block_layouts(encoder_block_shapes))
    shape = (draw(sizes(1, 3)), draw(lengths), width)
    return {"x": draw(tensors(shape, scales=(1, 2))), **block}


@st.composite
def masked_encoder_inputs(draw, lengths):
    drawn = draw(encoder_inputs(lengths))
    is_padded, causal = draw(st.sampled_from([(True, False), (False, True), (True, True)]))
    mask = draw(masks(drawn["x"].shape[:2])) if is_padded else None
    if is_padded and causal:
        mask[:, 0] = True  # The first position has nothing else to attend to.
    return {"mask": mask, "causal": causal, **drawn}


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
    return loaded_block(solution.EncoderBlock, heads, norm_first, parameters)(x)


def steep_scores(mask, causal):
    """Two tokens: every query scores the first at −20,000 and the second at +20,000."""
    named_shapes = encoder_block_shapes(4, 1)
    parameters = with_gains({name: torch.zeros(shape) for name, shape in named_shapes.items()})
    parameters["self_attn.in_proj_bias"][0] = 200
    parameters["self_attn.in_proj_weight"][4, 0] = 200
    parameters["self_attn.in_proj_weight"][8:] = torch.eye(4)
    parameters["self_attn.out_proj.weight"] = torch.eye(4)
    x = floats([[[-1, 0, 2, 0], [1, 2, 0, 0]]])
    block = {"heads": 1, "norm_first": False, "parameters": parameters}
    return {"x": x, "mask": mask, "causal": causal, **block}


@check(
    "encoder_block",
    masked_encoder_inputs(sizes(2, 5)),
    points=4,
    device=0.5,
    examples=8,
    cases=[steep_scores(torch.tensor([[True, False]]), False), steep_scores(None, True)],
)
def test_encoder_block_with_masks(solution, x, mask, causal, heads, norm_first, parameters):
    """Nothing attends to padding nor, if the block is causal, to a later position."""
    return loaded_block(solution.EncoderBlock, heads, norm_first, parameters)(x, mask, causal)


@st.composite
def decoder_inputs(draw, lengths):
    width, block = draw(block_layouts(decoder_block_shapes))
    batch, length, memory_length = draw(sizes(1, 3)), draw(lengths), draw(lengths)
    return {
        "x": draw(tensors((batch, length, width), scales=(1, 2))),
        "memory": draw(tensors((batch, memory_length, width), scales=(1, 2))),
        "memory_mask": draw(masks((batch, memory_length))) if draw(st.booleans()) else None,
        **block,
    }


@check(
    "decoder_block",
    decoder_inputs(sizes(1, 5)),
    points=8,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=6,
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


@st.composite
def language_model_inputs(draw, lengths, depths):
    (width, heads), layers = draw(LAYOUTS), draw(depths)
    vocab_size, length = draw(sizes(2, 7)), draw(lengths)
    max_length = length + draw(sizes(0, 2))
    named_shapes = (
        within("embeddings", embedding_shapes(vocab_size, max_length, width))
        | stack_shapes("blocks", layers, encoder_block_shapes(width, 4 * width))
        | norm_shapes("final_norm", width)
    )
    return {
        "ids": draw(integer_tensors((draw(sizes(1, 3)), length), 0, vocab_size)),
        "heads": heads,
        "layers": layers,
        "parameters": draw(network_weights(named_shapes)),
    }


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
)
def test_language_model(solution, ids, heads, layers, parameters):
    """The logits come from causal blocks, a final norm and the token table."""
    return loaded_language_model(solution, heads, layers, parameters)(ids)


@st.composite
def edited_sequences(draw):
    drawn = draw(language_model_inputs(sizes(2, 6), sizes(1, 2)))
    position = draw(sizes(1, drawn["ids"].shape[1] - 1))
    edited = drawn["ids"].clone()
    edited[:, position] += 1
    edited %= len(drawn["parameters"]["embeddings.token.weight"])
    return {"edited": edited, "position": position, **drawn}


def the_past_is_unchanged(observed, ids, position, **_):
    before, after = observed["logits"], observed["logits after the edit"]
    if np.shape(before)[:2] != ids.shape or np.array_equal(before[:, position], after[:, position]):
        return False
    return before[:, :position], after[:, :position]


@check("language_model", edited_sequences(), points=3, law=the_past_is_unchanged, examples=3)
def test_language_model_is_causal(solution, ids, edited, position, heads, layers, parameters):
    """Changing a token changes the logits at its position, and never an earlier logit."""
    model = loaded_language_model(solution, heads, layers, parameters)
    return {"logits": model(ids), "logits after the edit": model(edited)}


# The encoder-decoder model


def encoder_decoder_setup(vocab_sizes, max_length, width, heads, hidden, depths, norm_first):
    """The model's arguments, and the shapes of its parameters."""
    layout = {
        "source_vocab_size": vocab_sizes[0],
        "target_vocab_size": vocab_sizes[1],
        "max_length": max_length,
        "width": width,
        "heads": heads,
        "hidden": hidden,
        "encoder_layers": depths[0],
        "decoder_layers": depths[1],
        "norm_first": norm_first,
    }
    return layout, (
        within("source_embeddings", embedding_shapes(vocab_sizes[0], max_length, width))
        | stack_shapes("encoder_blocks", depths[0], encoder_block_shapes(width, hidden))
        | norm_shapes("encoder_norm", width)
        | within("target_embeddings", embedding_shapes(vocab_sizes[1], max_length, width))
        | stack_shapes("decoder_blocks", depths[1], decoder_block_shapes(width, hidden))
        | norm_shapes("decoder_norm", width)
        | linear_shapes("output", width, vocab_sizes[1])
    )


@st.composite
def encoder_decoder_inputs(draw, lengths, depths, padded):
    (width, heads), hidden = draw(LAYOUTS), draw(sizes(2, 5))
    vocab_sizes = draw(sizes(2, 6)), draw(sizes(2, 6))
    batch, source_length, target_length = draw(sizes(1, 3)), draw(lengths), draw(lengths)
    max_length = max(source_length, target_length) + draw(sizes(0, 2))
    layout, named_shapes = encoder_decoder_setup(
        vocab_sizes, max_length, width, heads, hidden, draw(depths), draw(st.booleans())
    )
    return {
        "source": draw(integer_tensors((batch, source_length), 0, vocab_sizes[0])),
        "target": draw(integer_tensors((batch, target_length), 0, vocab_sizes[1])),
        "source_mask": draw(masks((batch, source_length))) if draw(padded) else None,
        "layout": layout,
        "parameters": draw(network_weights(named_shapes)),
    }


def padded_pair(depths, norm_first):
    layout, named_shapes = encoder_decoder_setup((3, 5), 3, 4, 2, 3, depths, norm_first)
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
    cases=[padded_pair((1, 2), norm_first=True), padded_pair((2, 1), norm_first=False)],
)
def test_encoder_decoder(solution, source, target, source_mask, layout, parameters):
    """The encoder makes a memory of the source, and every decoder block consults it."""
    return memory_and_logits(solution, source, target, source_mask, layout, parameters)


# The shifted loss


@st.composite
def loss_inputs(draw, extremes=()):
    shape = (*draw(shapes(0, 2, max_side=3)), draw(sizes(2, 5, rare=40)))
    vocab_size = draw(sizes(2, 6))
    return {
        "logits": draw(tensors((*shape, vocab_size), extremes=extremes)),
        "ids": draw(integer_tensors(shape, 0, vocab_size)),
    }


@st.composite
def padded_loss_inputs(draw):
    drawn = draw(loss_inputs())
    mask = draw(masks(drawn["ids"].shape))
    if not mask[..., 1:].any():
        mask[..., 1] = True
    return {**drawn, "mask": mask}


WORKED_LOSS = {"logits": floats([[0, np.log(3)], [0, 0], [9, 9]]), "ids": torch.tensor([0, 1, 0])}


@check(
    "next_token_loss",
    loss_inputs(),
    points=3,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=10,
    cases=[WORKED_LOSS],
)
def test_next_token_loss(solution, logits, ids):
    """The logits at each position are scored against the next token."""
    return solution.next_token_loss(logits, ids)


@check(
    "next_token_loss",
    padded_loss_inputs(),
    points=3,
    gradient=0.5,
    device=0.5,
    examples=12,
    cases=[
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
    return solution.next_token_loss(logits, ids, mask)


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
    return solution.next_token_loss(logits, ids)


# Greedy generation


def toy_model(table):
    """A causal model that picks a row of `table` by a checksum of every id that it is shown."""

    def model(ids):
        places = torch.arange(1, ids.shape[1] + 1, device=ids.device)
        return table[((ids + 1) * places).cumsum(1) % len(table)]

    return model


@st.composite
def generation_inputs(draw, lengths, steps, vocab_sizes):
    vocab_size = draw(vocab_sizes)
    # Whole-number logits tie often, and the prime keeps every id in the checksum.
    table = draw(generators()).integers(-2, 3 + vocab_size // 4, (11, vocab_size))
    return {
        "prompt": draw(integer_tensors((draw(sizes(1, 3)), draw(lengths)), 0, vocab_size)),
        "max_new_tokens": draw(steps),
        "table": floats(table),
    }


@st.composite
def bounded_generation_inputs(draw, lengths, steps, vocab_sizes):
    drawn = draw(generation_inputs(lengths, steps, vocab_sizes))
    end_id = draw(st.sampled_from([*range(drawn["table"].shape[1]), None]))
    return {**drawn, "context_length": draw(lengths), "end_id": end_id}


@check(
    "generate",
    generation_inputs(sizes(1, 4), sizes(0, 5), sizes(2, 5)),
    points=3,
    examples=15,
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
