"""The inputs that the checks in test_transformer.py draw."""

import numpy as np
import torch
from hypothesis import strategies as st

from gradeprop import floats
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


@st.composite
def padding_masks(draw, shape):
    """Padding on the right, as it usually is, or anywhere."""
    mask = draw(masks(shape))
    return mask if draw(st.booleans()) else mask.sort(descending=True).values


# Pairs of width and heads. A layer norm of width 1 or 2 forgets nearly all of its input.
LAYOUTS = st.sampled_from([(3, 1), (4, 2), (4, 1), (6, 2), (6, 3), (4, 4)])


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


@st.composite
def offset_inputs(draw):
    width = draw(sizes(3, 8))
    spread = draw(tensors((*draw(shapes(0, 2, max_side=3)), width), scales=(1, 2)))
    return {
        "x": spread + draw(st.sampled_from([2000, -2000, 1000])),
        "weight": torch.ones(width),
        "bias": torch.zeros(width),
    }


# GELU and the feed-forward layer


@st.composite
def feed_forward_inputs(draw):
    width, hidden = draw(sizes(1, 4)), draw(sizes(1, 6, rare=64))
    return {
        "x": draw(tensors((*draw(shapes(0, 3, max_side=3)), width), scales=(1, 2))),
        "parameters": draw(weights(feed_forward_shapes(width, hidden))),
    }


# The blocks


@st.composite
def block_layouts(draw, parameter_shapes):
    (width, heads), hidden = draw(LAYOUTS), draw(sizes(2, 7))
    return width, {
        "heads": heads,
        "norm_first": draw(st.booleans()),
        "parameters": draw(network_weights(parameter_shapes(width, hidden))),
    }


@st.composite
def encoder_inputs(draw, lengths):
    width, block = draw(block_layouts(encoder_block_shapes))
    shape = (draw(sizes(1, 3)), draw(lengths), width)
    return {"x": draw(tensors(shape, scales=(1, 2))), **block}


@st.composite
def masked_encoder_inputs(draw, lengths):
    drawn = draw(encoder_inputs(lengths))
    is_padded, causal = draw(st.sampled_from([(True, False), (False, True), (True, True)]))
    mask = draw(padding_masks(drawn["x"].shape[:2])) if is_padded else None
    if is_padded and causal:
        mask[:, 0] = True  # The first position has nothing else to attend to.
    return {"mask": mask, "causal": causal, **drawn}


@st.composite
def decoder_inputs(draw, lengths):
    width, block = draw(block_layouts(decoder_block_shapes))
    batch, length, memory_length = draw(sizes(1, 3)), draw(lengths), draw(lengths)
    return {
        "x": draw(tensors((batch, length, width), scales=(1, 2))),
        "memory": draw(tensors((batch, memory_length, width), scales=(1, 2))),
        "memory_mask": draw(padding_masks((batch, memory_length))) if draw(st.booleans()) else None,
        **block,
    }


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


@st.composite
def edited_sequences(draw):
    drawn = draw(language_model_inputs(sizes(2, 6), sizes(1, 2)))
    position = draw(sizes(1, drawn["ids"].shape[1] - 1))
    edited = drawn["ids"].clone()
    edited[:, position] += 1
    edited %= len(drawn["parameters"]["embeddings.token.weight"])
    return {"edited": edited, "position": position, **drawn}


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
        "source_mask": draw(padding_masks((batch, source_length))) if draw(padded) else None,
        "layout": layout,
        "parameters": draw(network_weights(named_shapes)),
    }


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
    mask = draw(padding_masks(drawn["ids"].shape))
    if not mask[..., 1:].any():
        mask[..., 1] = True
    return {**drawn, "mask": mask}


# Greedy generation


@st.composite
def generation_inputs(draw, lengths, steps, vocab_sizes):
    vocab_size = draw(vocab_sizes)
    # Whole-number logits tie often, and the prime keeps every id in the checksum.
    table = draw(generators()).integers(-2, 3 + vocab_size // 4, (11, vocab_size))
    if draw(st.booleans()):
        table = draw(generators()).random(table.shape).argsort()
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


# Edges: inputs on which a wrong answer costs a small price, once. gradeprop finds others itself.


def has_padding_inside(mask=None, memory_mask=None, source_mask=None):
    masks = (found for found in (mask, memory_mask, source_mask) if found is not None)
    return any((found[..., 1:] > found[..., :-1]).any() for found in masks)


def fills_the_position_table(parameters, ids=None, source=None, target=None):
    table = next(weight for name, weight in parameters.items() if name.endswith("position.weight"))
    return any(
        found.shape[-1] == len(table) for found in (ids, source, target) if found is not None
    )


PADDING_EDGES = {"padding before a token": has_padding_inside}
LENGTH_EDGES = {"a sequence of exactly `max_length`": fills_the_position_table}
GREEDY_EDGES = {
    "a tie": lambda table: (table.topk(2).values.diff() == 0).any(),
    "no new tokens": lambda max_new_tokens: max_new_tokens == 0,
}
ENDING_EDGES = GREEDY_EDGES | {
    "an `end_id` of 0": lambda end_id: end_id == 0,
    "an `end_id` in the prompt": lambda prompt, end_id: end_id in prompt.flatten().tolist(),
}
