"""Hidden checks: the public rules, on longer sequences and deeper models."""

from hypothesis import strategies as st
from strategies import (
    ENDING_EDGES,
    LENGTH_EDGES,
    PADDING_EDGES,
    bounded_generation_inputs,
    decoder_inputs,
    encoder_decoder_inputs,
    language_model_inputs,
    masked_encoder_inputs,
)
from test_transformer import loaded_block, loaded_language_model, memory_and_logits, toy_model

from gradeprop import check
from gradeprop.strategies import sizes


@check(
    "encoder_block",
    masked_encoder_inputs(sizes(6, 40)),
    points=3.5,
    gradient=0.5,
    examples=4,
    edges=PADDING_EDGES,
)
def test_encoder_block_on_long_sequences(solution, x, mask, causal, heads, norm_first, parameters):
    """The block and its masks are right on long sequences."""
    return loaded_block(solution.EncoderBlock, heads, norm_first, parameters)(x, mask, causal)


@check("decoder_block", decoder_inputs(sizes(6, 30)), points=3, examples=4, edges=PADDING_EDGES)
def test_decoder_block_on_long_sequences(
    solution, x, memory, memory_mask, heads, norm_first, parameters
):
    """The block is right on long targets and memories."""
    block = loaded_block(solution.DecoderBlock, heads, norm_first, parameters)
    return block(x, memory, memory_mask)


@check(
    "language_model",
    language_model_inputs(sizes(6, 24), sizes(3, 4)),
    points=3,
    examples=3,
    edges=LENGTH_EDGES,
)
def test_deep_language_model(solution, ids, heads, layers, parameters):
    """Every block of a deeper model is applied, in order."""
    return loaded_language_model(solution, heads, layers, parameters)(ids)


@check(
    "encoder_decoder",
    encoder_decoder_inputs(sizes(5, 12), st.sampled_from([(2, 3), (3, 2)]), st.just(True)),
    points=4,
    examples=3,
    edges=PADDING_EDGES | LENGTH_EDGES,
)
def test_deep_encoder_decoder(solution, source, target, source_mask, layout, parameters):
    """The source's padding is masked in every block of a deeper model."""
    return memory_and_logits(solution, source, target, source_mask, layout, parameters)


@check(
    "generate",
    bounded_generation_inputs(sizes(3, 20), sizes(10, 40), sizes(6, 30)),
    points=3,
    examples=6,
    edges=ENDING_EDGES,
)
def test_generate_at_length(solution, prompt, max_new_tokens, context_length, end_id, table):
    """The context keeps sliding through a long generation."""
    return solution.generate(toy_model(table), prompt, max_new_tokens, context_length, end_id)
