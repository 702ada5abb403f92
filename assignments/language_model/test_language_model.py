"""Public checks for language_model.py. Run them with `gradeprop test` or `pytest`."""

import torch
from hypothesis import strategies as st
from strategies import (
    CHOICE_EDGES,
    CLIPPING_EDGES,
    COUNTING_EDGES,
    GENERATION_EDGES,
    LOG_LINEAR_EDGES,
    PADDING_EDGES,
    PERPLEXITY_EDGES,
    QUERY_EDGES,
    SAMPLE_EDGES,
    SCORE_EDGES,
    TEMPERATURE_EDGES,
    TOP_K_EDGES,
    TOP_P_EDGES,
    backward_inputs,
    choice_inputs,
    corpora,
    generation_inputs,
    gradient_lists,
    log_linear_inputs,
    logit_rows,
    model_inputs,
    ngram_queries,
    padded_batches,
    sample_inputs,
    scored_corpora,
    scored_sentences,
    step_inputs,
    top_k_inputs,
    top_p_inputs,
    windowed_inputs,
)

from gradeprop import check, floats, load_weights, stand_in, unless_default
from gradeprop.strategies import (
    inputs,
    sizes,
)

# 1. Scoring text


@check(
    "scoring", scored_sentences(), points=4, gradient=1, device=0.5, dtype=0.5, edges=SCORE_EDGES
)
def test_sentence_log_probs(solution, logits, tokens, lengths):
    """A sentence's score adds up the log-probability of each real token after the first."""
    return solution.sentence_log_probs(logits, tokens, lengths)


@check(
    "scoring",
    scored_sentences(extremes=(1e4, -1e4, 200, -200)),
    points=1,
    examples=10,
    edges=SCORE_EDGES,
    cases=[
        {
            "logits": floats([[200, 0], [0, 0]]),
            "tokens": torch.tensor([0, 1]),
            "lengths": torch.tensor(2),
        }
    ],
)
def test_sentence_log_probs_extreme(solution, logits, tokens, lengths):
    """A sentence's score is accurate for logits of ±10,000."""
    return solution.sentence_log_probs(logits, tokens, lengths)


@check(
    "scoring",
    scored_corpora(),
    points=3.5,
    device=0.5,
    examples=20,
    edges=PERPLEXITY_EDGES,
    cases=[
        {"batches": [(floats([0]), torch.tensor([1])), (floats([-3]), torch.tensor([3]))]},
        {"batches": [(floats([-2000, -3000]), torch.tensor([1001, 1001]))]},
    ],
)
def test_perplexity(solution, batches):
    """Perplexity gives every predicted token of the corpus the same weight."""
    return float(solution.perplexity(batches))


# 2. The counted n-gram model


def counted(reference, sentences, n, **query):
    return {"counts": reference.count_ngrams(sentences, n), "n": n, **query}


@check(
    "ngram",
    inputs(sentences=sizes(2, 4, rare=300).flatmap(corpora), n=sizes(1, 5)),
    points=4,
    edges=COUNTING_EDGES,
    cases=[
        {"sentences": [[0, 1, 2], [0, 1, 1]], "n": 3},
        {"sentences": [], "n": 2},
        {"sentences": [[0]], "n": 2},
        {"sentences": [[0, 1, 1]], "n": 1},
    ],
)
def test_count_ngrams(solution, sentences, n):
    """Every token after a sentence's first is counted once, under its context."""
    return solution.count_ngrams(sentences, n)


@check("ngram", ngram_queries(), prepare=counted, points=4, edges=QUERY_EDGES)
def test_ngram_probs(solution, counts, history, n, vocab_size, alpha):
    """Probabilities are smoothed relative counts, and uniform after an unseen context."""
    return solution.ngram_probs(counts, history, n, vocab_size, *unless_default(alpha))


# 3. The log-linear model


def lecture_example():
    tables = torch.zeros(2, 5, 5)
    tables[0, 0] = floats([-6.0, -5.1, 0.2, 0.1, 0.5])
    tables[1, 4] = floats([-0.2, -0.3, 1.0, 2.0, -1.2])
    bias = floats([3.0, 2.5, -0.2, 0.1, 1.2])
    return {"tokens": torch.tensor([4, 0]), "weights": tables, "bias": bias}


@check(
    "log_linear",
    log_linear_inputs(),
    points=5,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=20,
    edges=LOG_LINEAR_EDGES,
    cases=[lecture_example()],
)
def test_log_linear_logits(solution, tokens, weights, bias):
    """The logits are the bias plus one weight vector for each of the last C tokens."""
    return solution.log_linear_logits(tokens, weights, bias)


# 4 to 7. The Elman RNN


def loaded_model(solution, parameters):
    vocab_size, width = parameters["embedding.weight"].shape
    model = solution.RNNLanguageModel(vocab_size, width, len(parameters["bias"]))
    return load_weights(model, parameters)


def loss_with_these_gradients(solution, grad_outputs, grad_final, x, lengths, h0, w_xh, w_hh, bias):
    outputs, final = solution.rnn_unroll(x, lengths, h0, w_xh, w_hh, bias)
    return (grad_outputs * outputs).sum() + (grad_final * final).sum()


@check("rnn_step", step_inputs(), points=3, gradient=1, device=0.5, dtype=0.5, examples=15)
def test_rnn_step(solution, x, h, w_xh, w_hh, bias):
    """The next state is tanh(w_xh · x + w_hh · h + bias)."""
    return solution.rnn_step(x, h, w_xh, w_hh, bias)


@check(
    "rnn_unroll",
    padded_batches(sizes(1, 5, rare=30)),
    points=6,
    gradient=2,
    device=0.5,
    dtype=0.5,
    examples=15,
    edges=PADDING_EDGES,
)
def test_rnn_unroll(solution, x, lengths, h0, w_xh, w_hh, bias):
    """The state advances once for each real token, and the outputs are zero at padding."""
    outputs, final = solution.rnn_unroll(x, lengths, h0, w_xh, w_hh, bias)
    return {"outputs": outputs, "final": final}


@check(
    "rnn_model",
    model_inputs(sizes(1, 4)),
    points=3,
    gradient=1,
    device=0.5,
    dtype=0.5,
    examples=15,
    edges=PADDING_EDGES,
)
def test_rnn_model(solution, parameters, tokens, state, lengths):
    """The model embeds the tokens, runs the RNN from the given state, and gives logits."""
    model = loaded_model(solution, parameters)
    logits, new_state = model(tokens, state, lengths)
    return {"logits": logits, "state": new_state, "logits of a second call": model(tokens)[0]}


@check(
    "bptt",
    backward_inputs(sizes(1, 4)),
    gradient_of=loss_with_these_gradients,
    points=9,
    device=0.5,
    dtype=0.5,
    examples=15,
    edges=PADDING_EDGES,
)
def test_rnn_backward(solution, grad_outputs, grad_final, x, lengths, h0, w_xh, w_hh, bias):
    """The gradients written by hand match finite differences."""
    outputs, _ = solution.rnn_unroll(x, lengths, h0, w_xh, w_hh, bias)
    return solution.rnn_backward(grad_outputs, grad_final, outputs, x, lengths, h0, w_xh, w_hh)


# 8. Gradient clipping


@check(
    "clipping",
    inputs(gradients=gradient_lists(), max_norm=st.sampled_from([1.0, 0.25, 5.0, 100.0])),
    points=5,
    device=0.5,
    dtype=0.5,
    examples=20,
    edges=CLIPPING_EDGES,
    cases=[
        {"gradients": [floats([3]), None, floats([4])], "max_norm": 1.0},
        {"gradients": [floats([0.3, 0.4])], "max_norm": 1.0},
        {"gradients": [floats([0, 0])], "max_norm": 1.0},
        {"gradients": [None], "max_norm": 1.0},
        {"gradients": [], "max_norm": 1.0},
    ],
)
def test_clip_gradients(solution, gradients, max_norm):
    """One common factor brings the joint norm down to max_norm, and never up."""
    return solution.clip_gradients(gradients, max_norm)


# 9. Sampling
#
# Probabilities are whole numbers of equal parts, and each p or draw lies in the middle of a part,
# so that rounding never decides an answer.


@check(
    "sampling",
    inputs(
        logits=logit_rows(scales=(1, 3)), temperature=st.sampled_from([0.5, 1.0, 2.0, 0.7, 0.0])
    ),
    points=2,
    device=0.25,
    dtype=0.25,
    examples=20,
    edges=TEMPERATURE_EDGES,
    cases=[{"logits": floats([[1, 3, 3], [2, 0, 1]]), "temperature": 0.0}],
)
def test_temperature(solution, logits, temperature):
    """Temperature divides the logits, and 0 picks the first of the largest."""
    return solution.temperature_softmax(logits, temperature)


@check(
    "sampling",
    inputs(logits=logit_rows(scales=(1, 100), extremes=(1e4, -1e4)), temperature=st.just(0.01)),
    points=0.5,
    examples=8,
    cases=[{"logits": floats([[9, 1], [-9, -8]]), "temperature": 0.01}],
)
def test_temperature_extreme(solution, logits, temperature):
    """A low temperature and large logits do not overflow."""
    return solution.temperature_softmax(logits, temperature)


@check(
    "sampling",
    top_k_inputs(),
    points=2,
    device=0.25,
    dtype=0.25,
    examples=20,
    edges=TOP_K_EDGES,
    cases=[{"probs": floats([0.2, 0.1, 0.5, 0.2]), "k": k} for k in (2, 4, 5)],
)
def test_top_k(solution, probs, k):
    """Top-k keeps the k likeliest tokens and any that tie with them, and renormalises."""
    return solution.keep_top_k(probs, k)


@check(
    "sampling",
    top_p_inputs(),
    points=2.5,
    device=0.25,
    dtype=0.25,
    examples=20,
    edges=TOP_P_EDGES,
    cases=[
        *({"probs": floats([0.2, 0.1, 0.5, 0.2]), "p": p} for p in (0.01, 0.6, 1.0)),
        {"probs": floats([0.7, 0.2, 0.0999999]), "p": 1.0},
    ],
)
def test_top_p(solution, probs, p):
    """Top-p keeps the likeliest tokens up to the one that passes p, with ties, and renormalises."""
    return solution.keep_top_p(probs, p)


@check(
    "sampling",
    sample_inputs(),
    points=2.25,
    device=0.25,
    examples=20,
    edges=SAMPLE_EDGES,
    cases=[
        {"probs": floats([[0.2, 0.5, 0.3], [0, 0.5, 0.5]]), "draws": floats([0.75, 0])},
        {"probs": floats([0.5, 0.499, 0]), "draws": floats(0.9999)},
    ],
)
def test_sample(solution, probs, draws):
    """A draw picks the token in whose share of the running total it falls."""
    return solution.sample(probs, draws)


@check(
    "sampling",
    choice_inputs(),
    points=1.75,
    device=0.25,
    examples=20,
    edges=CHOICE_EDGES,
    cases=[
        {
            "logits": floats([[1, 2, 3, 4]] * 6).log(),
            "draws": floats([0.09, 0.11, 0.29, 0.31, 0.59, 0.61]),
            "settings": (),
        }
    ],
)
def test_choose_token(solution, logits, draws, settings):
    """Choosing a token applies temperature, then top-k, then top-p, and then samples."""
    return solution.choose_token(logits, draws, *settings)


# 10. Generation
#
# The toy models hash all that they have read into a row of `table`, which they give as logits.


def require_batch_of_one(tokens):
    if tokens.ndim != 2 or len(tokens) != 1 or tokens.numel() == 0:
        raise ValueError(f"the model takes tokens of shape (1, S), not {tuple(tokens.shape)}")


def chooser_by_rank(draws):
    """Larger draws pick lower-ranked tokens. A draw that was not supplied counts as 0."""
    supplied = draws.tolist()

    def choose(logits, draw):
        if logits.ndim != 1:
            raise ValueError(f"choose takes logits of shape (V,), not {tuple(logits.shape)}")
        rank = int(float(draw) * len(logits)) if float(draw) in supplied else 0
        return logits.argsort(descending=True)[rank]

    return choose


NO_DRAWS = {"table": torch.eye(3), "prompt": torch.tensor([1]), "draws": floats([]), "end_id": None}


@check(
    "generation",
    windowed_inputs(),
    points=4,
    device=0.5,
    examples=20,
    edges=GENERATION_EDGES,
    cases=[{**NO_DRAWS, "context_limit": None}],
)
def test_generate(solution, table, prompt, draws, end_id, context_limit):
    """Each draw adds a token, chosen from the last logits of the window, until the end token."""

    def model(tokens):
        require_batch_of_one(tokens)
        places = torch.arange(1, tokens.shape[1] + 1, device=table.device)
        return table[((tokens + 1) * places).cumsum(1) % len(table)]

    return solution.generate(model, prompt, chooser_by_rank(draws), draws, end_id, context_limit)


@check(
    "generation",
    generation_inputs(),
    points=4,
    device=0.5,
    examples=20,
    edges=GENERATION_EDGES,
    cases=[NO_DRAWS],
)
def test_generate_recurrent(solution, table, prompt, draws, end_id):
    """Generating with a state reads each token once, and passes the state on."""
    read = []

    def model(tokens, state=None):
        require_batch_of_one(tokens)
        read.append(tokens.shape[1])
        start = prompt.new_zeros(1, 1) if state is None else state
        hashes = (start + (tokens + 1).cumsum(1)) % len(table)
        return table[hashes], hashes[:, -1:]

    text = solution.generate_recurrent(model, prompt, chooser_by_rank(draws), draws, end_id)
    return {"text": text, "no token was read twice": sum(read) <= len(text)}


# Stand-ins: when an exercise fails, later exercises are checked with these in its place.


@stand_in("rnn_step")
def rnn_step(x, h, w_xh, w_hh, bias):
    rows = x.reshape(-1, x.shape[-1]), h.reshape(-1, h.shape[-1])
    return torch.rnn_tanh_cell(*rows, w_xh, w_hh, bias, None).reshape(h.shape)


@stand_in("rnn_unroll")
def rnn_unroll(x, lengths, h0, w_xh, w_hh, bias):
    layer = torch.nn.RNN(x.shape[-1], len(bias))
    names = ["weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"]
    parameters = dict(zip(names, [w_xh, w_hh, bias, torch.zeros_like(bias)]))
    packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths.tolist(), True, False)
    packed, final = torch.func.functional_call(layer, parameters, (packed, h0[None]))
    return torch.nn.utils.rnn.pad_packed_sequence(packed, True, 0.0, x.shape[1])[0], final[0]
