"""The embedding reference against torch's own layers, NumPy and the stubs' examples."""

import json
import math
import shutil
import subprocess
import sys
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from locations import ROOT, reference
from safetensors.numpy import save_file
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from gradeprop import load_weights
from gradeprop.strategies import arrays, generators, integer_tensors, shapes, sizes, weights

pytestmark = pytest.mark.slow

solution = reference("embedding")

POOLINGS = st.sampled_from(["sum", "mean"])


def doubles(shape):
    return arrays(shape).map(torch.from_numpy)


def exactly(values):
    return torch.tensor(values, dtype=torch.float64)


@st.composite
def lookups(draw, id_shapes):
    weight = draw(doubles((draw(sizes(1, 7)), draw(sizes(1, 4)))))
    return weight, draw(integer_tensors(id_shapes, 0, len(weight)))


@given(lookups(shapes()))
def test_lookups_match_torch(lookup):
    weight, ids = lookup
    expected = functional.embedding(ids, weight)
    module = load_weights(solution.Embedding(*weight.shape), {"weight": weight})
    assert_close(solution.embed(weight, ids), expected)
    assert_close(module(ids), expected)
    assert_close(solution.embed_one_hot(weight, ids), expected)
    assert_close(solution.one_hot(ids, len(weight)), functional.one_hot(ids, len(weight)))


@given(lookups(shapes()), st.data())
def test_embed_backward_matches_autograd(lookup, data):
    weight, ids = lookup
    output = functional.embedding(ids, weight.requires_grad_())
    upstream = data.draw(doubles(output.shape))
    (expected,) = torch.autograd.grad(output, weight, upstream)
    assert_close(solution.embed_backward(upstream, ids, len(weight)), expected)


@given(lookups(shapes(2, 2)), POOLINGS, st.data())
def test_classifiers_match_embedding_bag(lookup, pooling, data):
    weight, ids = lookup
    pad_id = data.draw(st.integers(0, len(weight) - 1))
    bags = functional.embedding_bag(ids, weight, mode=pooling, padding_idx=pad_id)
    assert_close(solution.pool(weight[ids], ids != pad_id, pooling), bags)

    table = {"embedding.weight": weight}
    cbow = load_weights(solution.CBoW(*weight.shape, 3, pad_id, pooling), table)
    assert_close(cbow(ids), cbow.output(bags))
    deep = load_weights(solution.DeepCBoW(*weight.shape, 5, 3, pad_id, pooling), table)
    assert_close(deep(ids), nn.Sequential(deep.hidden, nn.Tanh(), deep.output)(bags))


@given(lookups(shapes(1, 1, max_side=9)), st.data())
def test_the_perceptron_descends_the_perceptron_loss(lookup, data):
    weight, ids = lookup
    bias = data.draw(doubles(weight.shape[1:]))
    label = data.draw(st.integers(0, len(bias) - 1))
    pad_id = data.draw(st.integers(0, len(weight) - 1))
    updated = solution.perceptron_update(weight, bias, ids, label, pad_id)

    weight.requires_grad_(), bias.requires_grad_()
    scores = bias + functional.embedding_bag(ids[None], weight, mode="sum", padding_idx=pad_id)[0]
    assert_close(solution.bow_scores(weight, bias, ids, pad_id), scores)
    (scores[scores.argmax()] - scores[label]).backward()
    assert_close(updated, (weight - weight.grad, bias - bias.grad))


@given(shapes(2, 5), st.data())
def test_collapsed_layers_do_what_the_stack_does(widths, data):
    layers = [
        (data.draw(doubles((width_out, width_in))), data.draw(doubles((width_out,))))
        for width_in, width_out in pairwise(widths)
    ]
    x = stacked = data.draw(doubles((3, widths[0])))
    for layer in layers:
        stacked = functional.linear(stacked, *layer)
    assert_close(functional.linear(x, *solution.collapse(layers)), stacked)


@settings(max_examples=15)
@given(weights({"weight": (3, 2), "bias": (3,)}), sizes(1, 3), st.data())
def test_train_matches_torch_sgd(parameters, epochs, data):
    batches = [
        (data.draw(doubles((size, 2))).float(), data.draw(integer_tensors((size,), 0, 3)))
        for size in (4, 1)
    ]
    ours, theirs = (load_weights(nn.Linear(2, 3), parameters) for _ in range(2))
    optimizer, expected = torch.optim.SGD(theirs.parameters(), lr=0.1), []
    for inputs, labels in batches * epochs:
        optimizer.zero_grad()
        loss = nn.CrossEntropyLoss()(theirs(inputs), labels)
        loss.backward()
        optimizer.step()
        expected.append(loss.item())
    assert solution.train(ours, batches, 0.1, epochs) == pytest.approx(expected, abs=1e-4)
    assert_close(ours.state_dict(), theirs.state_dict())


@settings(max_examples=25)
@given(generators())
@pytest.mark.long
def test_only_deep_cbow_learns_negation(rng):
    # I love this movie; I hate this movie; I don't love this movie; I don't hate this movie.
    ids = torch.tensor([[1, 2, 5, 6, 0], [1, 3, 5, 6, 0], [1, 4, 2, 5, 6], [1, 4, 3, 5, 6]])
    labels = torch.tensor([1, 0, 0, 1])
    losses = []
    for model in solution.BoW(7, 2), solution.CBoW(7, 8, 2), solution.DeepCBoW(7, 8, 32, 2):
        start = {name: rng.normal(0, 0.5, p.shape) for name, p in model.named_parameters()}
        load_weights(model, {name: torch.tensor(values) for name, values in start.items()})
        losses.append(solution.train(model, [(ids, labels)], 0.2, 60))
    bow, cbow, deep = losses
    assert min(bow + cbow) >= math.log(2) - 1e-9
    assert deep[-1] < 0.2


@given(generators(), sizes(4, 30), sizes(3, 8))
def test_neighbours_and_analogies_match_cosine_similarity(rng, vocab_size, dim):
    vectors = exactly(rng.normal(size=(vocab_size, dim)) * rng.uniform(0.1, 9, (vocab_size, 1)))
    a, b, c = rng.choice(vocab_size, 3, replace=False).tolist()
    cosines = functional.cosine_similarity(vectors[:, None], vectors[None], dim=-1)

    expected = cosines[a].sort(descending=True)
    assert_close(
        solution.neighbours(vectors, vectors[a], vocab_size - 1, [a]),
        (expected.indices[1:], expected.values[1:]),
    )
    order = (cosines[b] - cosines[a] + cosines[c]).argsort(descending=True).tolist()
    answers = [word for word in order if word not in (a, b, c)]
    assert solution.analogy(vectors, a, b, c, vocab_size - 3) == answers


@given(generators(), sizes(5, 30), sizes(2, 6))
def test_projection_matches_the_eigenvectors_of_the_covariance(rng, count, width):
    vectors = rng.normal(3, 1, (count, width))
    axes = np.linalg.eigh(np.cov(vectors.T)).eigenvectors[:, ::-1][:, :2]
    expected = (vectors - vectors.mean(axis=0)) @ axes
    points = solution.project(exactly(vectors)).numpy()
    assert points * np.sign((points * expected).sum(axis=0)) == pytest.approx(expected, abs=1e-8)


@given(doubles((4, 3)))
def test_removing_a_bias_direction_is_a_least_squares_residual(vectors):
    gap = vectors[[0, 2]].sum(dim=0) - vectors[[1, 3]].sum(dim=0)
    assume(gap.any())
    assert_close(
        solution.bias_direction(vectors, [(0, 1), (2, 3)]), functional.normalize(gap, dim=0)
    )
    fit = gap[:, None] @ torch.linalg.lstsq(gap[:, None], vectors.T).solution
    assert_close(solution.remove_direction(vectors, gap), vectors - fit.T)


@given(st.lists(st.lists(st.integers(0, 4), max_size=9), max_size=4), sizes(1, 4))
def test_counts_and_ppmi_match_their_definitions(sentences, window):
    pairs = Counter(
        (u, v)
        for sentence in sentences
        for i, u in enumerate(sentence)
        for j, v in enumerate(sentence)
        if 1 <= abs(i - j) <= window
    )
    counts = solution.cooccurrence(sentences, 5, window)
    assert counts.tolist() == [[pairs[u, v] for v in range(5)] for u in range(5)]

    words = Counter(u for u, _ in pairs.elements())
    expected = torch.zeros(5, 5, dtype=torch.float64)
    for (u, v), count in pairs.items():
        expected[u, v] = max(0, math.log((count / words[u]) / (words[v] / pairs.total())))
    assert_close(solution.ppmi(counts.double()), expected)


def test_the_examples_in_the_stubs():
    table, repeated = exactly([[1, 2], [3, 4], [5, 6]]), torch.tensor([2, 0, 2])
    assert solution.embed_backward(table, repeated, 4).tolist() == [[3, 4], [0, 0], [6, 8], [0, 0]]

    ids = torch.tensor([1, 2, 1, 0])
    scores = solution.bow_scores(exactly([[9, 9], [1, 0], [0, 2]]), exactly([0, 1]), ids)
    assert scores.tolist() == [2, 3]
    weight, bias = solution.perceptron_update(torch.zeros(3, 2), torch.zeros(2), ids, 1)
    assert (weight.tolist(), bias.tolist()) == ([[0, 0], [-2, 2], [-1, 1]], [-1, 1])

    found = solution.neighbours(exactly([[1, 0], [30, 40], [0, -2]]), exactly([2, 0]), 2, [0])
    assert_close(found, (torch.tensor([1, 2]), exactly([0.6, 0])))
    royals = exactly([[1, 0, 0], [3, 0, 4], [0, 1, 0], [0, 3, 4], [1, 1, -1]])
    assert solution.analogy(royals, 0, 1, 2) == [3]

    points = solution.project(exactly([[3, 1], [-1, 1], [1, 2], [1, 0]]))
    assert_close(points.abs(), exactly([[2, 0], [2, 0], [0, 1], [0, 1]]))
    expected = exactly([[math.log(4 / 3), 0], [0, math.log(2)]])
    assert_close(solution.ppmi(exactly([[2, 0], [1, 1]])), expected)


def test_the_experiment_runs_on_a_file_and_a_model_of_ones_own(tmp_path):
    shutil.copy(ROOT / "reference/embedding/embedding.py", tmp_path)
    shutil.copy(ROOT / "assignments/embedding/experiment.py", tmp_path)
    rows = [
        {"text": f"a {word} film , take {take}", "label": label}
        for take in range(60)
        for word, label in [("good", "positive"), ("bad", "negative")]
    ]
    (tmp_path / "reviews.jsonl").write_text("\n".join(map(json.dumps, rows + rows)))
    words = ["man", "woman", "king", "queen", "he", "she", "nurse", "red", "blue", "two"]
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    table = np.random.default_rng(0).normal(size=(len(words), 6)).astype(np.float32)
    save_file({"embeddings.word_embeddings.weight": table}, tmp_path / "model.safetensors")

    command = [sys.executable, "experiment.py", "--data", "reviews.jsonl", "--model", "."]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    assert "108 training and 12 dev texts" in run.stdout
    assert ["naive", "Bayes", "1.000"] in [line.split() for line in run.stdout.splitlines()]
    assert "man is to king as woman is to" in run.stdout
    assert (tmp_path / "embedding.png").read_bytes().startswith(b"\x89PNG")
