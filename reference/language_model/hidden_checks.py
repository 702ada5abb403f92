"""Hidden checks: the stated rules, on longer texts and larger vocabularies."""

from hypothesis import strategies as st
from strategies import (
    COUNTING_EDGES,
    PADDING_EDGES,
    SHORT_TEXT,
    TOP_K_EDGES,
    backward_inputs,
    distributions,
    model_inputs,
)
from test_language_model import loaded_model

from gradeprop import check, floats
from gradeprop.strategies import generators, sizes


@st.composite
def long_corpora(draw):
    rng = draw(generators())
    vocab_size = draw(st.sampled_from([3, 12, 300]))
    # A few ids, spread over the vocabulary, so that long contexts recur.
    used = rng.choice(vocab_size, 3, replace=False)
    sentences = [rng.choice(used, rng.integers(1, 80)).tolist() for _ in range(draw(sizes(5, 20)))]
    return {
        "sentences": sentences,
        "histories": [sentence[: rng.integers(1, 12)] for sentence in sentences[:5]],
        "n": draw(sizes(1, 8)),
        "vocab_size": vocab_size,
        "alpha": draw(st.sampled_from([0.0, 0.01, 1.0])),
    }


@check(
    "ngram",
    long_corpora(),
    points=3,
    examples=8,
    edges=COUNTING_EDGES | {SHORT_TEXT: lambda histories, n: min(map(len, histories)) < n - 1},
)
def test_ngram_model_of_a_corpus(solution, sentences, histories, n, vocab_size, alpha):
    """Counting a larger corpus and then predicting gives the smoothed relative counts."""
    counts = solution.count_ngrams(sentences, n)
    return [solution.ngram_probs(counts, history, n, vocab_size, alpha) for history in histories]


@check(
    "rnn_model",
    model_inputs(st.sampled_from([8, 40, 70])),
    points=3,
    gradient=1,
    examples=4,
    edges=PADDING_EDGES,
)
def test_rnn_model_continues(solution, parameters, tokens, state, lengths):
    """The returned state continues a long text in the next call."""
    model = loaded_model(solution, parameters)
    _, carried = model(tokens, state, lengths)
    logits, final = model(tokens[:, :3], carried)
    return {"carried state": carried, "logits": logits, "state": final}


def with_outputs(reference, grad_outputs, grad_final, x, lengths, h0, w_xh, w_hh, bias):
    outputs, _ = reference.rnn_unroll(x, lengths, h0, w_xh, w_hh, bias)
    return {
        "grad_outputs": grad_outputs,
        "grad_final": grad_final,
        "outputs": outputs,
        "x": x,
        "lengths": lengths,
        "h0": h0,
        "w_xh": w_xh,
        "w_hh": w_hh,
    }


@check(
    "bptt",
    backward_inputs(st.sampled_from([10, 40, 70])),
    prepare=with_outputs,
    points=6,
    examples=6,
    edges=PADDING_EDGES,
)
def test_rnn_backward_long(solution, grad_outputs, grad_final, outputs, x, lengths, h0, w_xh, w_hh):
    """The gradients are right on long padded sequences."""
    return solution.rnn_backward(grad_outputs, grad_final, outputs, x, lengths, h0, w_xh, w_hh)


@st.composite
def large_vocabularies(draw):
    parts, rng = 2000, draw(generators())
    probs = draw(distributions(sizes(100, 400), parts))
    if draw(st.booleans()):  # No two tokens tie.
        shares = 1 + rng.random((*probs.shape[:-1], draw(sizes(100, 140)))).argsort()
        parts = int(shares.sum(-1).max())
        probs = floats(shares / parts)
    return {
        "probs": probs,
        "k": draw(st.sampled_from([5, 40, 99, 1000])),
        "p": (round(parts * draw(st.sampled_from([0.3, 0.9, 0.95, 0.99]))) + 0.5) / parts,
        "draws": probs.new_tensor((rng.integers(0, parts, tuple(probs.shape[:-1])) + 0.5) / parts),
    }


@check("sampling", large_vocabularies(), points=4, examples=5, edges=TOP_K_EDGES)
def test_sampling_large_vocabulary(solution, probs, k, p, draws):
    """Top-k, top-p and sampling follow their rules on a vocabulary of hundreds."""
    return {
        "top-k": solution.keep_top_k(probs, k),
        "top-p": solution.keep_top_p(probs, p),
        "sample": solution.sample(probs, draws),
    }
