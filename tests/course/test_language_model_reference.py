"""The language_model reference against torch.nn, autograd, transformers and brute force."""

import doctest
import itertools
import math
import re
import shutil
import subprocess
import sys
from functools import partial

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from locations import ROOT, reference
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

pytestmark = pytest.mark.slow

lm = reference("language_model")

seeds = st.integers(0, 2**20)
sides = st.integers(1, 5)
corpora = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9), max_size=5)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


def run_packed(layer, x, lengths, h0):
    packed = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    packed, final = layer(packed, h0[None])
    outputs, _ = nn.utils.rnn.pad_packed_sequence(packed, batch_first=True, total_length=x.shape[1])
    return outputs, final[0]


def test_docstring_examples():
    failed, attempted = doctest.testmod(lm)
    assert failed == 0 < attempted


def test_lecture_log_linear_scores():
    weights = torch.zeros(2, 5, 5)
    weights[0, 0] = torch.tensor([-6.0, -5.1, 0.2, 0.1, 0.5])
    weights[1, 4] = torch.tensor([-0.2, -0.3, 1.0, 2.0, -1.2])
    bias = torch.tensor([3.0, 2.5, -0.2, 0.1, 1.2])
    logits = lm.log_linear_logits(torch.tensor([4, 0]), weights, bias)
    assert_close(logits[-1], torch.tensor([-3.2, -2.9, 1.0, 2.2, 0.5]))


@given(seeds, sides, st.integers(2, 6), sides)
def test_perplexity_is_exp_of_cross_entropy_however_batched(seed, batch, steps, batch_size):
    torch.manual_seed(seed)
    logits, tokens = normal(batch, steps, 4), torch.randint(4, (batch, steps))
    lengths = torch.randint(1, steps + 1, (batch,))
    assume(lengths.max() > 1)
    losses = torch.cat(
        [
            F.cross_entropy(scores[: length - 1], sentence[1:length], reduction="none")
            for scores, sentence, length in zip(logits, tokens, lengths)
        ]
    )
    scores = lm.sentence_log_probs(logits, tokens, lengths)
    batches = list(zip(scores.split(batch_size), lengths.split(batch_size)))
    assert lm.perplexity(batches) == pytest.approx(math.exp(losses.mean()))


@given(seeds, st.integers(2, 4))
def test_probabilities_of_all_sentences_sum_to_one(seed, steps):
    torch.manual_seed(seed)
    tokens = torch.tensor([(0, *rest) for rest in itertools.product(range(3), repeat=steps - 1)])
    lengths = torch.full((len(tokens),), steps)
    rnn = lm.RNNLanguageModel(3, 2, 4).double().requires_grad_(False)
    for logits in (rnn(tokens)[0], lm.log_linear_logits(tokens, normal(2, 3, 3), normal(3))):
        assert float(lm.sentence_log_probs(logits, tokens, lengths).exp().sum()) == pytest.approx(1)


@given(corpora, st.lists(st.integers(0, 2), min_size=1, max_size=5), sides, st.floats(0, 2))
def test_ngrams_match_a_search_of_the_text(sentences, history, n, alpha):
    def written(ids):
        # Filling the start with "^" makes a short context match only at a sentence's start.
        return "^" * n + "".join(map(str, ids))

    def occurrences(ngram):
        return sum(
            written(sentence[:end]).endswith(ngram)
            for sentence in sentences
            for end in range(2, len(sentence) + 1)
        )

    counts = lm.count_ngrams(sentences, n)
    listed = [
        (count, occurrences(written([*context, token])[-n:]))
        for context, followers in counts.items()
        for token, count in followers.items()
    ]
    assert all(count == found for count, found in listed)
    assert sum(count for count, _ in listed) == sum(len(sentence) - 1 for sentence in sentences)

    smoothed = [occurrences(written([*history, token])[-n:]) + alpha for token in range(3)]
    expected = [count / sum(smoothed) if sum(smoothed) else 1 / 3 for count in smoothed]
    assert lm.ngram_probs(counts, history, n, 3, alpha) == pytest.approx(expected)


@given(seeds, sides, sides, sides)
def test_log_linear_model_is_a_causal_convolution(seed, steps, context, vocab_size):
    torch.manual_seed(seed)
    tokens = torch.randint(vocab_size, (2, steps))
    weights, bias = normal(context, vocab_size, vocab_size), normal(vocab_size)
    signal = F.pad(F.one_hot(tokens, vocab_size).double().mT, (context - 1, 0))
    expected = F.conv1d(signal, weights.flip(0).permute(2, 1, 0), bias).mT
    assert_close(lm.log_linear_logits(tokens, weights, bias), expected)


@given(seeds, sides, st.integers(1, 12), sides, sides)
def test_rnn_and_its_backward_pass_match_torch(seed, batch, steps, width, hidden):
    torch.manual_seed(seed)
    layer = nn.RNN(width, hidden).double()
    x, h0 = normal(batch, steps, width).requires_grad_(), normal(batch, hidden).requires_grad_()
    lengths = torch.randint(1, steps + 1, (batch,))
    w_xh, w_hh, bias, second_bias = layer.parameters()
    expected = run_packed(layer, x, lengths, h0)
    outputs, final = lm.rnn_unroll(x, lengths, h0, w_xh, w_hh, bias + second_bias)
    assert_close((outputs, final), expected)

    upstream = normal(batch, steps, hidden), normal(batch, hidden)
    inputs = {"x": x, "h0": h0, "w_xh": w_xh, "w_hh": w_hh, "bias": bias}
    gradients = torch.autograd.grad(expected, list(inputs.values()), upstream)
    by_hand = lm.rnn_backward(*upstream, outputs, x, lengths, h0, w_xh, w_hh)
    assert_close(by_hand, dict(zip(inputs, gradients)))


@given(seeds, sides, sides)
def test_model_read_in_two_calls_matches_torch(seed, first, second):
    torch.manual_seed(seed)
    model, layer = lm.RNNLanguageModel(5, 3, 4).double(), nn.RNN(3, 4, batch_first=True).double()
    model.w_xh, model.w_hh = layer.weight_ih_l0, layer.weight_hh_l0
    model.bias = nn.Parameter(layer.bias_ih_l0 + layer.bias_hh_l0)
    tokens = torch.randint(5, (2, first + second))
    outputs, final = layer(model.embedding(tokens))
    head, state = model(tokens[:, :first])
    tail, state = model(tokens[:, first:], state)
    assert_close((torch.cat([head, tail], 1), state), (model.output(outputs), final[0]))


@given(seeds, st.lists(st.none() | st.lists(sides, max_size=2), max_size=4), st.floats(0.01, 10))
def test_clipping_matches_torch(seed, shapes, max_norm):
    torch.manual_seed(seed)
    gradients = [None if shape is None else normal(*shape) for shape in shapes]
    parameters = [nn.Parameter(normal(*(shape or ()))) for shape in shapes]
    for parameter, gradient in zip(parameters, gradients):
        parameter.grad = None if gradient is None else gradient.clone()
    nn.utils.clip_grad_norm_(parameters, max_norm)
    expected = [parameter.grad for parameter in parameters]
    # PyTorch adds 1e-6 to the norm.
    assert_close(lm.clip_gradients(gradients, max_norm), expected, atol=2e-6, rtol=0)


@pytest.fixture(scope="module")
def warpers():
    return pytest.importorskip(
        "transformers.generation.logits_process", reason="not run: transformers is not installed"
    )


@given(seeds, st.floats(0.2, 3), st.integers(1, 12), st.floats(0.001, 1))
def test_filters_match_transformers(warpers, seed, temperature, k, p):
    torch.manual_seed(seed)
    logits = normal(3, 9)
    probs, scores = lm.temperature_softmax(logits, temperature), logits
    for ours, theirs in [
        (lambda probs: probs, warpers.TemperatureLogitsWarper(temperature)),
        (partial(lm.keep_top_k, k=k), warpers.TopKLogitsWarper(k)),
        (partial(lm.keep_top_p, p=p), warpers.TopPLogitsWarper(p)),
    ]:
        probs, scores = ours(probs), theirs(None, scores)
        assert_close(probs, scores.softmax(-1))

    draws = (torch.arange(500, dtype=torch.float64) + 0.5) / 500
    chosen = lm.choose_token(logits[0].expand(500, -1), draws, temperature, k, p)
    assert_close(chosen.bincount(minlength=9).double() / 500, probs[0], atol=1 / 500, rtol=0)


@given(st.lists(st.integers(-2, 2), min_size=1, max_size=8), st.integers(1, 9))
def test_top_k_ties_match_transformers(warpers, scores, k):
    logits = torch.tensor([scores], dtype=torch.float64)
    expected = warpers.TopKLogitsWarper(k)(None, logits).softmax(-1)
    assert_close(lm.keep_top_k(logits.softmax(-1), k), expected)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=12).filter(any))
def test_the_extreme_draws_pick_possible_tokens(shares):
    probs = (torch.tensor(shares) / sum(shares)).expand(2, -1)
    possible = [token for token, share in enumerate(shares) if share]
    assert lm.sample(probs, torch.tensor([0, 1 - 2**-24])).tolist() == [possible[0], possible[-1]]


@given(seeds, sides, st.integers(0, 10), st.none() | st.integers(0, 4), st.none() | sides)
def test_generation_agrees_with_rescoring_the_text(seed, given_length, wanted, end_id, limit):
    torch.manual_seed(seed)
    model = lm.RNNLanguageModel(5, 3, 4).double()
    prompt, draws = torch.randint(5, (given_length,)), torch.rand(wanted, dtype=torch.float64)
    choose = partial(lm.choose_token, temperature=0.1)
    text = lm.generate(lambda tokens: model(tokens)[0], prompt, choose, draws, end_id, limit)

    new = text[given_length:].tolist()
    assert text[:given_length].equal(prompt)
    assert len(new) == (new.index(end_id) + 1 if end_id in new else wanted)
    for index, token in enumerate(new):
        seen = text[: given_length + index][-(limit or len(text)) :]
        assert token == choose(model(seen[None])[0][0, -1], draws[index])
    if limit is None:
        assert text.equal(lm.generate_recurrent(model, prompt, choose, draws, end_id))


def test_experiment_runs_on_a_users_text(tmp_path):
    shutil.copy(ROOT / "assignments/language_model/experiment.py", tmp_path)
    shutil.copy(ROOT / "reference/language_model/language_model.py", tmp_path)
    (tmp_path / "text.txt").write_text("a cat sat\nthe dog ran off\n" * 20)
    command = [sys.executable, "experiment.py", "--data", "text.txt", "--steps", "12"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr

    def printed(pattern):
        return float(re.search(pattern, run.stdout)[1])

    assert printed(r"RNN +([\d.]+)") < printed(r"uniform +([\d.]+)") == printed(r"(\d+) symbols")
    assert (tmp_path / "language_model.png").read_bytes().startswith(b"\x89PNG")
