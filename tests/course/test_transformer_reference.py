"""The Transformer reference against torch.nn's layers and the `transformers` library."""

import importlib.util
import json
import math
import shutil
import subprocess
import sys
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from locations import ROOT, reference
from torch import nn
from torch.testing import assert_close

from gradeprop.errors import GradepropError
from gradeprop.strategies import integer_tensors, masks, shapes, sizes, tensors

pytestmark = pytest.mark.slow

transformer = reference("transformer")
EXPERIMENT = ROOT / "assignments" / "transformer" / "experiment.py"
DISTILGPT2 = "distilbert/distilgpt2"
TEXT = "One small model reads these few words and then spells each of them from back to front."
TORCH_OPTIONS = {
    "dropout": 0,
    "activation": partial(F.gelu, approximate="tanh"),
    "batch_first": True,
    "dtype": torch.float64,
}
layouts = st.sampled_from([(3, 1), (4, 2), (6, 2), (6, 3)])
few = settings(max_examples=20)


def randomised(module, data):
    generator = torch.Generator().manual_seed(data.draw(st.integers(0, 1000)))
    for parameter in module.double().parameters():
        nn.init.normal_(parameter, std=0.5, generator=generator)
    return module


def doubles(data, shape):
    return data.draw(tensors(shape)).double().requires_grad_()


def future(length):
    return nn.Transformer.generate_square_subsequent_mask(length).isinf()


def hidden_keys(mask):
    return None if mask is None else ~mask


def assert_same_with_gradients(ours, theirs, inputs):
    assert_close(ours, theirs)
    upstream = torch.randn(ours.shape, dtype=ours.dtype, generator=torch.Generator().manual_seed(0))
    assert_close(
        torch.autograd.grad(ours, inputs, upstream), torch.autograd.grad(theirs, inputs, upstream)
    )


@given(st.data(), shapes(1, 4), st.sampled_from([1e-5, 1.0]))
def test_layer_norm_matches_torch(data, shape, eps):
    x, weight, bias = doubles(data, shape), doubles(data, shape[-1:]), doubles(data, shape[-1:])
    assert_same_with_gradients(
        transformer.layer_norm(x, weight, bias, eps),
        F.layer_norm(x, shape[-1:], weight, bias, eps),
        (x, weight, bias),
    )


@given(st.data(), shapes(0, 3))
def test_gelu_matches_torch(data, shape):
    x = doubles(data, shape)
    assert_same_with_gradients(transformer.gelu(x), F.gelu(x, approximate="tanh"), x)


@few
@given(st.data(), layouts, sizes(1, 3), sizes(1, 6), st.booleans(), st.booleans())
def test_encoder_block_matches_torch(data, layout, batch, length, norm_first, causal):
    ours = randomised(transformer.EncoderBlock(*layout, 5, norm_first), data)
    theirs = nn.TransformerEncoderLayer(*layout, 5, norm_first=norm_first, **TORCH_OPTIONS)
    theirs.load_state_dict(ours.state_dict())
    x = doubles(data, (batch, length, layout[0]))
    mask = data.draw(st.none() | masks((batch, length)))
    if causal and mask is not None:
        mask[:, 0] = True
    assert_same_with_gradients(
        ours(x, mask, causal), theirs(x, future(length) if causal else None, hidden_keys(mask)), x
    )


@few
@given(st.data(), layouts, sizes(1, 3), sizes(1, 6), sizes(1, 6), st.booleans())
def test_decoder_block_matches_torch(data, layout, batch, length, memory_length, norm_first):
    ours = randomised(transformer.DecoderBlock(*layout, 5, norm_first), data)
    theirs = nn.TransformerDecoderLayer(*layout, 5, norm_first=norm_first, **TORCH_OPTIONS)
    theirs.load_state_dict(ours.state_dict())
    x, memory = (doubles(data, (batch, size, layout[0])) for size in (length, memory_length))
    mask = data.draw(st.none() | masks((batch, memory_length)))
    assert_same_with_gradients(
        ours(x, memory, mask),
        theirs(x, memory, future(length), memory_key_padding_mask=hidden_keys(mask)),
        (x, memory),
    )


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@few
@given(st.data(), layouts, st.tuples(sizes(1, 3), sizes(1, 3)), st.booleans())
def test_encoder_decoder_matches_torch(data, layout, depths, norm_first):
    ours = randomised(transformer.EncoderDecoder(5, 7, 6, *layout, 4, *depths, norm_first), data)
    theirs = nn.Transformer(*layout, *depths, 4, norm_first=norm_first, **TORCH_OPTIONS)
    theirs.encoder.layers.load_state_dict(ours.encoder_blocks.state_dict())
    theirs.encoder.norm.load_state_dict(ours.encoder_norm.state_dict())
    theirs.decoder.layers.load_state_dict(ours.decoder_blocks.state_dict())
    theirs.decoder.norm.load_state_dict(ours.decoder_norm.state_dict())
    source = data.draw(integer_tensors((2, data.draw(sizes(1, 6))), 0, 5))
    target = data.draw(integer_tensors((2, data.draw(sizes(1, 6))), 0, 7))
    mask = data.draw(st.none() | masks(source.shape))

    def embedded(tables, ids):
        return tables.token.weight[ids] + tables.position.weight[: ids.shape[1]]

    top = theirs(
        embedded(ours.source_embeddings, source),
        embedded(ours.target_embeddings, target),
        tgt_mask=future(target.shape[1]),
        src_key_padding_mask=hidden_keys(mask),
        memory_key_padding_mask=hidden_keys(mask),
    )
    assert_close(ours(source, target, mask), ours.output(top))


@few
@given(st.data(), layouts, sizes(1, 5))
def test_a_later_token_never_changes_an_earlier_logit(data, layout, cut):
    model = randomised(transformer.LanguageModel(9, 6, *layout, 2), data)
    ids = data.draw(integer_tensors((2, 6), 0, 9))
    edited = torch.cat([ids[:, :cut], (ids[:, cut:] + 1) % 9], dim=1)
    assert_close(model(ids)[:, :cut], model(edited)[:, :cut])
    assert not torch.equal(model(ids)[:, cut], model(edited)[:, cut])


def test_the_examples_in_the_stubs():
    def close(actual, expected):
        assert_close(actual, torch.tensor(expected, dtype=torch.float32), atol=1e-4, rtol=0)

    def loaded(module, state):
        module.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
        return module

    tables = {"token.weight": [[1], [2]], "position.weight": [[10], [20], [30]]}
    embeddings = loaded(transformer.Embeddings(2, 3, 1), tables)
    close(embeddings(torch.tensor([1, 0])), [[12], [21]])
    close(embeddings(torch.tensor([1, 0]), torch.tensor([1, 2])), [[22], [31]])

    close(transformer.layer_norm(*torch.tensor([[1.0, 5], [3, 3], [0, 1]]), 5), [-2, 3])
    close(transformer.gelu(torch.tensor([-1.0, 0, 1])), [-0.1588, 0, 0.8412])
    linear1 = loaded(nn.Linear(1, 2), {"weight": [[1], [-1]], "bias": [0, 0]})
    linear2 = loaded(nn.Linear(2, 1), {"weight": [[1, 1]], "bias": [0]})
    close(transformer.feed_forward(torch.ones(1), linear1, linear2), [0.6824])

    logits, ids = torch.tensor([[0, math.log(3)], [0, 0], [9, 9]]), torch.tensor([0, 1, 0])
    close(transformer.next_token_loss(logits, ids), 0.4904)
    close(transformer.next_token_loss(logits, ids, torch.tensor([True, True, False])), 0.2877)

    counted = transformer.generate(
        lambda ids: F.one_hot(ids + 1, 6).float(), torch.tensor([[1], [3]]), 9, 2, 4
    )
    assert counted.tolist() == [[1, 2, 3, 4], [3, 4, 4, 4]]


@pytest.fixture(scope="module")
def experiment():
    """The handout's experiment, on the reference: its loader is under test too."""
    spec = importlib.util.spec_from_file_location("transformer_experiment", EXPERIMENT)
    module = importlib.util.module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "transformer", transformer)
        spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def library():
    return pytest.importorskip("transformers", reason="not run: transformers is not installed")


@pytest.fixture(scope="module")
def tiny_gpt2(library, tmp_path_factory):
    """A folder with a random GPT-2 whose tokens are single bytes, and that model."""
    folder = tmp_path_factory.mktemp("tiny_gpt2")
    torch.manual_seed(0)
    layout = {"n_positions": 32, "n_embd": 8, "n_head": 2, "n_layer": 2, "initializer_range": 0.5}
    config = library.GPT2Config(vocab_size=257, bos_token_id=256, eos_token_id=256, **layout)
    model = library.GPT2LMHeadModel(config).eval()
    model.save_pretrained(folder)
    printable = [chr(byte) for byte in range(256) if chr(byte).isprintable() and chr(byte) != " "]
    symbols = [*printable, *(chr(256 + n) for n in range(256 - len(printable))), "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({symbol: n for n, symbol in enumerate(symbols)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    return folder, model


@few
@given(data=st.data(), batch=sizes(1, 3), length=sizes(2, 32))
def test_logits_and_loss_match_the_transformers_library(experiment, tiny_gpt2, data, batch, length):
    folder, theirs = tiny_gpt2
    ids = data.draw(integer_tensors((batch, length), 0, 257))
    mask = data.draw(masks(ids.shape))
    mask[0, 1] = True
    expected = theirs(ids, labels=ids.masked_fill(~mask, -100))
    logits = experiment.load_gpt2(str(folder))(ids)
    assert_close(logits, expected.logits, atol=1e-4, rtol=1e-4)
    assert_close(transformer.next_token_loss(logits, ids, mask), expected.loss)


@few
@given(data=st.data(), batch=sizes(1, 3), steps=sizes(1, 6))
def test_batched_generation_matches_the_transformers_library(tiny_gpt2, data, batch, steps):
    _, model = tiny_gpt2
    prompt = data.draw(integer_tensors((batch, data.draw(sizes(1, 5))), 0, 256))
    ours = partial(transformer.generate, lambda ids: model(ids).logits, prompt, steps, 32)
    end_id = data.draw(st.sampled_from(ours().flatten().tolist()))
    expected = model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        max_new_tokens=steps,
        do_sample=False,
        eos_token_id=end_id,
        pad_token_id=end_id,
    )
    assert ours(end_id).tolist() == expected.tolist()


@torch.no_grad()
def test_distilgpt2_gives_the_logits_and_text_of_the_transformers_library(experiment, library):
    try:
        for name in ("config.json", "model.safetensors", "vocab.json", "merges.txt"):
            experiment.model_file(DISTILGPT2, name)
        theirs = library.AutoModelForCausalLM.from_pretrained(DISTILGPT2)
        their_tokenizer = library.AutoTokenizer.from_pretrained(DISTILGPT2)
    except (GradepropError, OSError):
        pytest.skip(f"not run: {DISTILGPT2} could not be downloaded")
    ours, tokenizer = experiment.load_gpt2(DISTILGPT2), experiment.load_tokenizer(DISTILGPT2)
    prompt = "The best way to learn a language is"
    encoded = their_tokenizer(prompt, return_tensors="pt")
    expected = theirs.generate(**encoded, max_new_tokens=12, do_sample=False)

    assert_close(ours(expected), theirs(expected).logits, atol=1e-3, rtol=0)
    text = experiment.continue_prompt(ours, tokenizer, prompt, 12)
    assert text == their_tokenizer.decode(expected[0])
    assert len(text) > len(prompt)


def test_the_experiment_names_an_unfinished_stub(experiment, tmp_path, monkeypatch):
    stubs = importlib.util.spec_from_file_location("stubs", EXPERIMENT.with_name("transformer.py"))
    monkeypatch.setattr(experiment, "transformer", importlib.util.module_from_spec(stubs))
    stubs.loader.exec_module(experiment.transformer)
    (tmp_path / "text.txt").write_text(TEXT)
    monkeypatch.setattr(sys, "argv", ["experiment.py", "--data", str(tmp_path / "text.txt")])
    with pytest.raises(SystemExit, match=r"Finish `LanguageModel\.forward`"):
        experiment.main()


def test_the_experiment_runs_end_to_end(tiny_gpt2, tmp_path):
    shutil.copy(EXPERIMENT, tmp_path)
    shutil.copy(transformer.__file__, tmp_path)
    (tmp_path / "text.txt").write_text(TEXT)
    options = ["--data", "text.txt", "--model", tiny_gpt2[0], "--steps", "3", "--tokens", "3"]
    done = subprocess.run(
        [sys.executable, "experiment.py", *options], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert f"a uniform guess: {math.log(257):.2f}" in done.stdout
    assert (tmp_path / "transformer.png").read_bytes().startswith(b"\x89PNG")
