"""The stated rules again, on longer sentences, larger vocabularies and longer runs."""

from hypothesis import strategies as st
from strategies import (
    CORPUS_EDGES,
    POOLINGS,
    SENTENCE_EDGES,
    analogies,
    padded_sentences,
    parameter_shapes,
)
from test_embedding import classifier

from gradeprop import check, floats
from gradeprop.strategies import generators, integer_tensors, shapes, sizes, tensors, weights


@st.composite
def long_lookups(draw):
    vocab_size = draw(sizes(2, 30, rare=400))
    shape = (*draw(shapes(0, 3, max_side=2)), draw(sizes(5, 60)))
    grad_output = draw(tensors((*shape, draw(sizes(1, 6)))))
    ids = draw(integer_tensors(shape, 0, vocab_size))
    return {"grad_output": grad_output, "ids": ids, "vocab_size": vocab_size}


@check("embed_backward", long_lookups(), points=3, examples=10)
def test_embed_backward_long_batches(solution, grad_output, ids, vocab_size):
    """Repeated ids add up across long sentences and every batch axis."""
    return solution.embed_backward(grad_output, ids, vocab_size)


def without_ties(shape):
    return generators().map(lambda rng: floats(rng.normal(size=shape)))


@st.composite
def perceptron_runs(draw):
    vocab_size, num_classes = draw(sizes(3, 40)), draw(sizes(2, 5))
    count = draw(sizes(4, 10))
    return {
        "weight": draw(without_ties((vocab_size, num_classes))),
        "bias": draw(without_ties((num_classes,))),
        **draw(padded_sentences(vocab_size, (count,), draw(sizes(3, 20)))),
        "labels": draw(integer_tensors((count,), 0, num_classes)).tolist(),
    }


@check("bag_of_words", perceptron_runs(), points=3, examples=6, edges=SENTENCE_EDGES)
def test_perceptron_epoch(solution, weight, bias, ids, pad_id, labels):
    """The perceptron's updates are right over a whole pass."""
    for sentence, label in zip(ids, labels):
        weight, bias = solution.perceptron_update(weight, bias, sentence, label, pad_id)
    return {"weight": weight, "bias": bias}


@st.composite
def large_classifiers(draw):
    vocab_size = draw(sizes(10, 100))
    widths = [draw(sizes(2, 12)) for _ in range(draw(st.integers(2, 3)))]
    return {
        "parameters": draw(weights(parameter_shapes(vocab_size, widths), scale=0.3)),
        **draw(padded_sentences(vocab_size, draw(shapes(1, 2, max_side=3)), draw(sizes(10, 70)))),
        "pooling": draw(POOLINGS),
    }


@check("cbow", large_classifiers(), points=4, examples=12, edges=SENTENCE_EDGES)
def test_classifiers_on_long_sentences(solution, parameters, ids, pad_id, pooling):
    """CBoW and DeepCBoW follow their formulas on long, ragged batches."""
    return classifier(solution, parameters, pad_id, pooling)(ids)


@check("similarity", analogies(sizes(50, 300), sizes(6, 16), max_k=8), points=3, examples=8)
def test_analogy_large_vocabulary(solution, vectors, a, b, c, k):
    """Analogies are ranked by cosine in a vocabulary of hundreds."""
    return solution.analogy(vectors, a, b, c, k)


@st.composite
def long_corpora(draw):
    vocab_size, rng = draw(sizes(5, 40)), draw(generators())
    lengths = rng.integers(0, 40, draw(sizes(2, 6)))
    sentences = [rng.integers(0, vocab_size, length).tolist() for length in lengths]
    return {"sentences": sentences, "vocab_size": vocab_size, "window": draw(sizes(1, 7))}


@check("counts", long_corpora(), points=2, examples=5, edges=CORPUS_EDGES)
def test_cooccurrence_long_sentences(solution, sentences, vocab_size, window):
    """The window slides over long sentences and never crosses from one to the next."""
    return solution.cooccurrence(sentences, vocab_size, window)
