"""The inputs that the checks in test_language_model.py draw."""

import numpy as np
import torch
from hypothesis import strategies as st

from gradeprop import floats
from gradeprop.strategies import (
    generators,
    integer_tensors,
    shapes,
    sizes,
    tensors,
    weights,
)


@st.composite
def lengths_up_to(draw, batch, steps):
    if draw(st.sampled_from([False, False, False, True])):
        return torch.full(batch, steps)
    return draw(integer_tensors(batch, 1, steps + 1))


# 1. Scoring text


@st.composite
def scored_sentences(draw, extremes=()):
    batch, steps = draw(shapes(0, 2, max_side=3)), draw(sizes(2, 5, rare=60))
    vocab_size = draw(sizes(2, 5, rare=100 if steps <= 5 else None))
    return {
        "logits": draw(tensors((*batch, steps, vocab_size), scales=(1, 3), extremes=extremes)),
        "tokens": draw(integer_tensors((*batch, steps), 0, vocab_size)),
        "lengths": draw(lengths_up_to(batch, steps)),
    }


@st.composite
def scored_corpora(draw):
    rng = draw(generators())
    longest = draw(sizes(2, 6, rare=2000))
    all_lengths = [
        rng.integers(1, longest + 1, draw(sizes(1, 4))) for _ in range(draw(sizes(1, 4, rare=20)))
    ]
    all_lengths[-1][-1] = longest
    return [
        (
            floats(((1 - lengths) * rng.uniform(0.2, 4, len(lengths))).round(1)),
            torch.tensor(lengths),
        )
        for lengths in all_lengths
    ]


# 2. The counted n-gram model


@st.composite
def corpora(draw, vocab_size):
    rng = draw(generators())
    return [
        rng.integers(0, vocab_size, draw(sizes(1, 7, rare=60))).tolist()
        for _ in range(draw(sizes(1, 4)))
    ]


@st.composite
def ngram_queries(draw):
    vocab_size = draw(sizes(2, 4, rare=40))
    sentences = draw(corpora(vocab_size))
    seen = draw(st.sampled_from(sentences))
    history = seen[: draw(st.integers(1, len(seen)))]
    return {
        "sentences": sentences,
        "history": history + draw(st.lists(st.integers(0, vocab_size - 1), max_size=1)),
        "n": draw(sizes(1, 5)),
        "vocab_size": vocab_size,
        "alpha": draw(st.sampled_from([None, 0.0, 1.0, 0.1, 0.5, 2.0])),
    }


# 3. The log-linear model


@st.composite
def log_linear_inputs(draw):
    vocab_size = draw(sizes(2, 5, rare=12))
    shape = (*draw(shapes(0, 2, max_side=3)), draw(sizes(1, 5, rare=40)))
    return {
        "tokens": draw(integer_tensors(shape, 0, vocab_size)),
        "weights": draw(tensors((draw(sizes(1, 4, rare=8)), vocab_size, vocab_size))),
        "bias": draw(tensors((vocab_size,))),
    }


# 4 to 7. The Elman RNN


@st.composite
def rnn_weights(draw, width, hidden):
    # A large recurrent matrix makes the RNN chaotic, and rounding would then decide the answer.
    return {
        **draw(weights({"w_xh": (hidden, width)}, scale=0.7 / width**0.5)),
        **draw(weights({"w_hh": (hidden, hidden)}, scale=0.7 / hidden**0.5)),
        **draw(weights({"bias": (hidden,)})),
    }


@st.composite
def step_inputs(draw):
    batch = draw(shapes(0, 2))
    width, hidden = draw(sizes(1, 4, rare=30)), draw(sizes(1, 4, rare=30))
    return {
        "x": draw(tensors((*batch, width), scales=(1, 3))),
        "h": draw(tensors((*batch, hidden), scales=(0.5,))),
        **draw(rnn_weights(width, hidden)),
    }


@st.composite
def padded_batches(draw, step_counts):
    batch, steps = draw(sizes(1, 4)), draw(step_counts)
    width, hidden = draw(sizes(1, 3)), draw(sizes(1, 4))
    return {
        "x": draw(tensors((batch, steps, width), scales=(1,))),
        "lengths": draw(lengths_up_to((batch,), steps)),
        "h0": draw(tensors((batch, hidden), scales=(0.5,))),
        **draw(rnn_weights(width, hidden)),
    }


@st.composite
def model_inputs(draw, step_counts):
    batch, steps = draw(sizes(1, 3)), draw(step_counts)
    vocab_size, width, hidden = draw(sizes(2, 5)), draw(sizes(1, 3)), draw(sizes(1, 4))
    layers = {
        "embedding.weight": (vocab_size, width),
        "output.weight": (vocab_size, hidden),
        "output.bias": (vocab_size,),
    }
    return {
        "parameters": {**draw(weights(layers)), **draw(rnn_weights(width, hidden))},
        "tokens": draw(integer_tensors((batch, steps), 0, vocab_size)),
        "state": draw(st.none() | tensors((batch, hidden), scales=(0.5,))),
        "lengths": draw(st.none() | lengths_up_to((batch,), steps)),
    }


@st.composite
def backward_inputs(draw, step_counts):
    forward = draw(padded_batches(step_counts))
    batch, steps, hidden = *forward["x"].shape[:2], len(forward["bias"])
    return {
        "grad_outputs": draw(tensors((batch, steps, hidden), scales=(1,))),
        "grad_final": draw(tensors((batch, hidden), scales=(1,))),
        **forward,
    }


# 8. Gradient clipping


@st.composite
def gradient_lists(draw):
    gradients = tensors(shapes(0, 3, max_side=3, rare_side=50), scales=(0.1, 1, 30))
    chosen = draw(st.lists(gradients, min_size=1, max_size=4))
    if draw(st.booleans()):
        chosen.insert(draw(st.integers(0, len(chosen))), None)
    return chosen


# 9. Sampling
#
# Probabilities are whole numbers of equal parts, and each p or draw lies in the middle of a part,
# so that rounding never decides an answer.


@st.composite
def logit_rows(draw, **values):
    return draw(tensors((*draw(shapes(0, 2, max_side=3)), draw(sizes(1, 6, rare=200))), **values))


@st.composite
def distributions(draw, vocab_sizes, parts):
    batch, vocab_size, rng = draw(shapes(0, 2, max_side=3)), draw(vocab_sizes), draw(generators())
    shares = rng.multinomial(parts, rng.dirichlet(np.ones(vocab_size), batch))
    return floats(np.array(shares / parts, order=draw(st.sampled_from("CF"))))


@st.composite
def top_k_inputs(draw):
    probs = draw(distributions(sizes(1, 7, rare=100), draw(st.sampled_from([10, 20, 1000]))))
    return {"probs": probs, "k": draw(st.integers(1, probs.shape[-1] + 2))}


@st.composite
def top_p_inputs(draw):
    parts = draw(st.sampled_from([10, 20, 1000]))
    between = (draw(generators()).integers(parts).item() + 0.5) / parts
    return {
        "probs": draw(distributions(sizes(1, 7, rare=100), parts)),
        "p": draw(st.sampled_from([between] * 4 + [1.0, 1e-6])),
    }


@st.composite
def sample_inputs(draw):
    parts, rng = draw(st.sampled_from([10, 20, 1000])), draw(generators())
    probs = draw(distributions(sizes(1, 6, rare=100), parts))
    batch = tuple(probs.shape[:-1])
    totals = rng.choice(draw(st.sampled_from([[1], [1], [0.5, 1, 2]])), (*batch, 1))
    draws = (rng.integers(0, parts, batch) + 0.5) / parts * (rng.random(batch) > 0.1)
    return {"probs": probs * floats(totals), "draws": floats(draws)}


@st.composite
def choice_inputs(draw):
    # Every running total is a fraction with a denominator under 101, so none is near j / 101.
    batch, vocab_size, rng = draw(shapes(0, 2)), draw(sizes(2, 8)), draw(generators())
    shares = 1 + rng.random((*batch, 13)).argsort()[..., :vocab_size]
    temperature = draw(st.sampled_from([1.0, 0.5, 2.0, 0.25, 0.0]))
    top_k = draw(st.sampled_from([None, *range(1, vocab_size + 2)]))
    top_p = draw(st.sampled_from([None, 30 / 101, 55 / 101, 70 / 101, 90 / 101]))
    return {
        "logits": floats(np.log(shares) * (temperature or 1)),
        "draws": floats(rng.integers(1, 101, batch) / 101),
        "settings": (temperature, top_k, top_p),
    }


# 10. Generation
#
# The toy models hash all that they have read into a row of `table`, which they give as logits.


@st.composite
def generation_inputs(draw):
    vocab_size, rng = draw(sizes(3, 6)), draw(generators())
    ranks = rng.integers(0, vocab_size, draw(sizes(0, 8, rare=80)))
    return {
        "table": floats(rng.random((11, vocab_size)).argsort()),
        "prompt": draw(integer_tensors((draw(sizes(1, 5, rare=40)),), 0, vocab_size)),
        "draws": floats((ranks + 0.5) / vocab_size),
        "end_id": draw(st.sampled_from([None, None, *range(vocab_size)])),
    }


@st.composite
def windowed_inputs(draw):
    return {**draw(generation_inputs()), "context_limit": draw(st.none() | sizes(1, 5, rare=40))}


# Edges: inputs on which a wrong answer costs a small price, once. gradeprop finds others itself.


def splits_a_tie(probs, kept):
    """Whether the least likely token that is kept has an equal."""
    least = probs.masked_fill(kept == 0, 2).amin(-1, keepdim=True)
    return ((probs == least).sum(-1) > 1).any()


def is_all_padded(lengths, x=None, tokens=None):
    return lengths is not None and lengths.max() < (tokens if x is None else x).shape[1]


def has_a_top_tie(reference, probs, k=None, p=None):
    by_k = k is not None and splits_a_tie(probs, reference.keep_top_k(probs, k))
    return by_k or (p is not None and splits_a_tie(probs, reference.keep_top_p(probs, p)))


ONE_TOKEN, SHORT_TEXT = "a sentence of one token", "a context longer than the text"
COLD, LARGE_K = "a temperature of 0", "a k beyond the vocabulary"

SCORE_EDGES = {ONE_TOKEN: lambda lengths: (lengths == 1).any()}
PERPLEXITY_EDGES = {ONE_TOKEN: lambda batches: any((pair[1] == 1).any() for pair in batches)}
UNIGRAM_EDGES = {"n = 1": lambda n: n == 1}
COUNTING_EDGES = UNIGRAM_EDGES | {ONE_TOKEN: lambda sentences: 1 in map(len, sentences)}
QUERY_EDGES = UNIGRAM_EDGES | {
    SHORT_TEXT: lambda history, n: len(history) < n - 1,
    "an unseen context": lambda counts, history, n: all(
        len(context) != min(n - 1, len(history)) or history[::-1][: n - 1] != [*context[::-1]]
        for context in counts
    ),
}
LOG_LINEAR_EDGES = {SHORT_TEXT: lambda tokens, weights: len(weights) >= tokens.shape[-1]}
PADDING_EDGES = {"padding in every sequence": is_all_padded}
CLIPPING_EDGES = {
    "a missing gradient": lambda gradients: any(g is None for g in gradients),
    "no gradient but zeros": lambda gradients: (
        not any(g is not None and g.any() for g in gradients)
    ),
    "a 0-d gradient": lambda gradients: any(g is not None and g.ndim == 0 for g in gradients),
}
TEMPERATURE_EDGES = {COLD: lambda temperature: temperature == 0}
TOP_K_EDGES = {"a tie": has_a_top_tie, LARGE_K: lambda probs, k: k > probs.shape[-1]}
TOP_P_EDGES = {"a tie": has_a_top_tie, "p = 1": lambda p: p == 1}
SAMPLE_EDGES = {
    "a draw of 0": lambda draws: (draws == 0).any(),
    "a total other than 1": lambda probs: ((probs.sum(-1) - 1).abs() > 1e-4).any(),
}
CHOICE_EDGES = {
    COLD: lambda settings: settings[:1] == (0,),
    LARGE_K: lambda logits, settings: bool(settings) and (settings[1] or 0) > logits.shape[-1],
}
GENERATION_EDGES = {
    "an `end_id` of 0": lambda end_id: end_id == 0,
    "an `end_id` in the prompt": lambda prompt, end_id: end_id in prompt.tolist(),
}
