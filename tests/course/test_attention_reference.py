"""The attention reference against torch's own attention, autograd and complex numbers."""

import doctest
import math
import os
import re
import shutil
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from locations import ROOT, reference
from torch import nn
from torch.testing import assert_close

from gradeprop import load_weights
from gradeprop.strategies import (
    broadcastable,
    integer_tensors,
    masks,
    shapes,
    sizes,
    tensors,
    weights,
)

pytestmark = pytest.mark.slow

attention = reference("attention")


def doubles(shape):
    return tensors(shape).map(torch.Tensor.double)


@st.composite
def attention_inputs(draw):
    batch = draw(shapes(0, 3, max_side=3))
    t, s, d, e = (draw(sizes(1, 5)) for _ in range(4))
    q, k, v = (draw(doubles((*batch, *tail))) for tail in ((t, d), (s, d), (s, e)))
    return q, k, v, draw(st.none() | masks(broadcastable((*batch, t, s), min_rank=1)))


def torch_attention(q, k, v, mask):
    return F.scaled_dot_product_attention(q, k, v, None if mask is None else torch.atleast_2d(mask))


def with_drawn_weights(data, layer):
    named_shapes = {name: tuple(value.shape) for name, value in layer.named_parameters()}
    return load_weights(layer, data.draw(weights(named_shapes))).double()


def torch_layer(layer):
    theirs = nn.MultiheadAttention(layer.query.in_features, layer.num_heads, batch_first=True)
    projections = (layer.query, layer.key, layer.value)
    theirs.double().load_state_dict(
        {
            "in_proj_weight": torch.cat([projection.weight for projection in projections]),
            "in_proj_bias": torch.cat([projection.bias for projection in projections]),
            "out_proj.weight": layer.output.weight,
            "out_proj.bias": layer.output.bias,
        }
    )
    return theirs


def complex_rotation(x, positions, base):
    d = x.shape[-1]
    frequencies = torch.tensor([base ** (-j / d) for j in range(0, d, 2)], dtype=torch.float64)
    points = torch.complex(x[..., 0::2], x[..., 1::2])
    turned = points * torch.exp(1j * positions[..., None] * frequencies.to(torch.complex128))
    return torch.view_as_real(turned).reshape(x.shape)


def test_docstring_examples_are_true():
    failed, attempted = doctest.testmod(attention)
    assert attempted and not failed


@given(attention_inputs())
def test_attention_matches_torch(inputs):
    assert_close(attention.scaled_dot_product_attention(*inputs), torch_attention(*inputs))


@given(attention_inputs())
def test_weights_are_torch_attention_over_one_hot_values(inputs):
    q, k, _, mask = inputs
    one_hot = torch.eye(k.shape[-2], dtype=k.dtype).expand(*k.shape[:-1], -1)
    assert_close(attention.attention_weights(q, k, mask), torch_attention(q, k, one_hot, mask))


@given(attention_inputs(), st.data())
def test_backward_matches_autograd(inputs, data):
    *leaves, mask = inputs
    output = torch_attention(*(leaf.requires_grad_() for leaf in leaves), mask)
    upstream = data.draw(doubles(tuple(output.shape)))
    assert_close(
        attention.attention_backward(upstream, *inputs),
        torch.autograd.grad(output, leaves, upstream),
    )


@given(sizes(1, 6), sizes(0, 4), st.data())
def test_causal_mask_gives_the_last_rows_of_torch_causal_attention(num_queries, earlier, data):
    x = data.draw(doubles((num_queries + earlier, 3)))
    mask = attention.causal_mask(num_queries, len(x))
    assert_close(
        attention.scaled_dot_product_attention(x[earlier:], x, x, mask),
        F.scaled_dot_product_attention(x, x, x, is_causal=True)[earlier:],
    )


@given(sizes(1, 3), sizes(1, 3), sizes(1, 4), st.booleans(), st.data())
def test_multi_head_matches_torch_under_padding(num_heads, d, batch, is_cross, data):
    layer = with_drawn_weights(data, attention.MultiHeadAttention(num_heads * d, num_heads))
    x = data.draw(doubles((batch, data.draw(sizes(1, 5)), num_heads * d)))
    context = data.draw(doubles((batch, 4, num_heads * d))) if is_cross else None
    source = context if is_cross else x
    num_keys = source.shape[1]
    lengths = data.draw(integer_tensors((batch,), 1, num_keys + 1))
    padding = torch.tensor([[key >= n for key in range(num_keys)] for n in lengths.tolist()])
    expected, _ = torch_layer(layer)(x, source, source, key_padding_mask=padding)
    assert_close(layer(x, context, attention.padding_mask(lengths, num_keys)), expected)


@given(integer_tensors(shapes(0, 2), 0, 100), sizes(1, 9))
def test_sinusoidal_encoding_matches_the_scalar_formula(positions, dim):
    rows = [
        [wave(p / 10000 ** (j / dim)) for j in range(0, dim, 2) for wave in (math.sin, math.cos)]
        for p in positions.flatten().tolist()
    ]
    expected = torch.tensor(rows)[:, :dim].reshape(*positions.shape, dim)
    assert_close(attention.sinusoidal_encoding(positions, dim), expected, atol=3e-5, rtol=0)


@given(shapes(1, 3), sizes(1, 4), st.sampled_from([10.0, 10000.0]), st.data())
def test_rope_is_multiplication_by_a_unit_complex_number(shape, pairs, base, data):
    x = data.draw(doubles((*shape, 2 * pairs)))
    positions = data.draw(integer_tensors(broadcastable(shape), 0, 5000))
    assert_close(attention.rope(x, positions, base), complex_rotation(x, positions, base))


@given(sizes(1, 3), sizes(1, 3), sizes(1, 3), sizes(1, 4), st.data())
def test_rotary_layer_matches_torch_head_by_head(num_heads, pairs, batch, length, data):
    width = 2 * pairs * num_heads
    layer = with_drawn_weights(data, attention.RotarySelfAttention(width, num_heads, 100.0))
    x = data.draw(doubles((batch, length, width)))
    positions = data.draw(integer_tensors((batch, length), 0, 50))
    mask = data.draw(masks((batch, length, length)))
    slices = (part(x).chunk(num_heads, -1) for part in (layer.query, layer.key, layer.value))
    heads = [
        torch_attention(*(complex_rotation(part, positions, 100.0) for part in (q, k)), v, mask)
        for q, k, v in zip(*slices)
    ]
    assert_close(layer(x, positions, mask), layer.output(torch.cat(heads, -1)))


def run_experiment(folder, solution, text):
    shutil.copy(ROOT / "assignments/attention/experiment.py", folder)
    shutil.copy(ROOT / solution, folder)
    (folder / "text.txt").write_text(text)
    return subprocess.run(
        [sys.executable, "experiment.py", "--data", "text.txt"],
        cwd=folder,
        env={**os.environ, "MPLBACKEND": "Agg"},
        capture_output=True,
        text=True,
    )


def test_experiment_reproduces_the_pretrained_attention(tmp_path):
    text = "A reader who meets a sentence for the second time can guess how it will go on. " * 2
    result = run_experiment(tmp_path, "reference/attention/attention.py", text)
    if "Could not load" in result.stderr:
        pytest.skip("not run: distilbert/distilgpt2 could not be downloaded")
    assert result.returncode == 0, result.stderr
    gaps = re.findall(r"^Largest .*: (\S+)$", result.stdout, re.MULTILINE)
    assert len(gaps) == 2 and all(float(gap) < 1e-4 for gap in gaps)
    assert (tmp_path / "attention.png").read_bytes().startswith(b"\x89PNG")


def test_experiment_names_an_unfinished_stub(tmp_path):
    result = run_experiment(tmp_path, "assignments/attention/attention.py", "Some text.")
    assert result.returncode == 1
    assert "Finish `sinusoidal_encoding`" in result.stderr and "Traceback" not in result.stderr
