"""The inputs that the checks in test_embedding.py draw."""

from itertools import pairwise

import numpy as np
import torch
from hypothesis import assume
from hypothesis import strategies as st

from gradeprop import floats
from gradeprop.strategies import (
    generators,
    integer_tensors,
    masks,
    shapes,
    sizes,
    tensors,
    weights,
)

POOLINGS = st.sampled_from(["sum", "mean"])


# 1. Lookup


@st.composite
def lookups(draw):
    vocab_size = draw(sizes(1, 6, rare=300))
    return {
        "weight": draw(tensors((vocab_size, draw(sizes(1, 4))))),
        "ids": draw(integer_tensors(shapes(0, 3, max_side=3), 0, vocab_size)),
    }


# 2. The gradient of a lookup


@st.composite
def lookups_with_gradients(draw):
    vocab_size, dim = draw(sizes(1, 6)), draw(sizes(1, 3))
    ids = draw(integer_tensors(shapes(0, 3, max_side=3), 0, vocab_size))
    return {
        "weight": torch.zeros(vocab_size, dim),
        "ids": ids,
        "grad_output": draw(tensors((*ids.shape, dim))),
    }


# 3. Pooling


@st.composite
def masked_vectors(draw, *, some_empty=False):
    shape = (*draw(shapes(0, 2, max_side=3)), draw(sizes(1, 5, rare=80)))
    mask = draw(masks(shape))
    if some_empty:
        mask[tuple(draw(st.integers(0, side - 1)) for side in shape[:-1])] = False
    vectors = draw(tensors((*shape, draw(sizes(1, 4)))))
    return {"vectors": vectors, "mask": mask}


# 4. Bag of words


@st.composite
def padded_sentences(draw, vocab_size, batch_shape, length):
    """Ids and the padding id. The sentences end at different places, and have padding inside."""
    pad_id = draw(st.sampled_from([0, vocab_size - 1, vocab_size // 2]))
    ids = draw(integer_tensors((*batch_shape, length), 0, vocab_size))
    padding = draw(integer_tensors((*batch_shape, 1), 0, length))
    ids[torch.arange(length) >= length - padding] = pad_id
    return {"ids": ids, "pad_id": pad_id}


def batches_of_sentences(vocab_size):
    dimensions = st.tuples(shapes(0, 2, max_side=3), sizes(1, 6, rare=40))
    return dimensions.flatmap(lambda drawn: padded_sentences(vocab_size, *drawn))


@st.composite
def scored_sentences(draw):
    vocab_size, num_classes = draw(sizes(2, 6, rare=100)), draw(sizes(1, 4))
    return {
        "weight": draw(tensors((vocab_size, num_classes))),
        "bias": draw(tensors((num_classes,))),
        **draw(batches_of_sentences(vocab_size)),
    }


@st.composite
def labelled_sentences(draw):
    vocab_size, num_classes = draw(sizes(2, 6)), draw(sizes(2, 4))
    return {
        "weight": draw(tensors((vocab_size, num_classes))),
        "bias": draw(tensors((num_classes,))),
        **draw(padded_sentences(vocab_size, (), draw(sizes(1, 8)))),
        "label": draw(st.integers(0, num_classes - 1)),
    }


# 5. Continuous bag of words


def parameter_shapes(vocab_size, widths):
    """The parameters of a CBoW (two widths) or of a DeepCBoW (three)."""
    named_shapes = {"embedding.weight": (vocab_size, widths[0])}
    names = ["output"] if len(widths) == 2 else ["hidden", "output"]
    for name, (width_in, width_out) in zip(names, pairwise(widths)):
        named_shapes[f"{name}.weight"] = (width_out, width_in)
        named_shapes[f"{name}.bias"] = (width_out,)
    return named_shapes


@st.composite
def classifiers(draw, *, layers):
    vocab_size = draw(sizes(2, 6))
    widths = [draw(sizes(1, 4)) for _ in range(layers + 1)]
    scale = draw(st.sampled_from([0.5, 1.5]))
    return {
        "parameters": draw(weights(parameter_shapes(vocab_size, widths), scale=scale)),
        **draw(batches_of_sentences(vocab_size)),
        "pooling": draw(POOLINGS),
    }


@st.composite
def stacks(draw):
    widths = draw(shapes(2, 5, max_side=3))
    return [
        (draw(tensors((width_out, width_in), scales=(1,))), draw(tensors((width_out,))))
        for width_in, width_out in pairwise(widths)
    ]


# 6. Training


@st.composite
def training_runs(draw):
    width, hidden_dim, num_classes = draw(sizes(1, 3)), draw(sizes(1, 3)), draw(sizes(2, 4))
    named_shapes = {
        "0.weight": (hidden_dim, width),
        "0.bias": (hidden_dim,),
        "2.weight": (num_classes, hidden_dim),
        "2.bias": (num_classes,),
    }
    batches = [
        (draw(tensors((size, width), scales=(1,))), draw(integer_tensors((size,), 0, num_classes)))
        for size in draw(st.lists(sizes(1, 4, rare=70), min_size=1, max_size=3))
    ]
    return {
        "parameters": draw(weights(named_shapes)),
        "batches": batches,
        "learning_rate": draw(st.sampled_from([0.5, 0.1, 0.25])),
        "epochs": draw(sizes(1, 3)),
    }


# 7. Negation


@st.composite
def negations(draw):
    subject = draw(st.sampled_from(["I", "we", "they"]))
    good, bad = draw(st.sampled_from([("love", "hate"), ("like", "dislike"), ("praise", "mock")]))
    thing = draw(st.sampled_from(["this movie", "the plot", "that ending"]))
    verdicts = {good: 1, bad: 0, f"don't {good}": 0, f"don't {bad}": 1}
    vocab_size = 7  # Six words and the padding.
    return {
        "sentences": {f"{subject} {verb} {thing}": label for verb, label in verdicts.items()},
        "cbow": draw(weights(parameter_shapes(vocab_size, [8, 2]))),
        "deep_cbow": draw(weights(parameter_shapes(vocab_size, [8, 32, 2]))),
    }


# 8. Neighbours and analogies


@st.composite
def scattered_vectors(draw, vocab_size, dim):
    """Rows that point anywhere and have very different lengths."""
    rng = draw(generators())
    lengths = rng.choice([0.2, 1, 5], (vocab_size, 1))
    return floats(rng.normal(0, 1, (vocab_size, dim)) * lengths)


@st.composite
def searches(draw):
    vocab_size, dim = draw(sizes(1, 7)), draw(sizes(2, 5, rare=100))
    vectors, query = draw(scattered_vectors(vocab_size, dim)), draw(tensors((dim,)))
    if draw(st.booleans()):
        vectors[draw(st.integers(0, vocab_size - 1))] = 0
    assume(query.any())
    assume((torch.cosine_similarity(vectors, query).sort().values.diff() > 1e-3).all())
    exclude = draw(st.permutations(range(vocab_size)))[: draw(st.integers(0, vocab_size - 1))]
    k = draw(st.integers(1, vocab_size - len(exclude)))
    return {"vectors": vectors, "query": query, "k": k, "exclude": list(exclude)}


@st.composite
def analogies(draw, vocab_sizes, dims, max_k):
    vocab_size = draw(vocab_sizes)
    a, b, c = draw(generators()).choice(vocab_size, 3, replace=False).tolist()
    vectors = draw(scattered_vectors(vocab_size, draw(dims)))
    k = draw(st.integers(1, min(max_k, vocab_size - 3)))
    return {"vectors": vectors, "a": a, "b": b, "c": c, "k": k}


# 9. Directions


@st.composite
def clouds(draw):
    """Points off the origin, with a clearly different spread along each of some turned axes."""
    width = draw(sizes(1, 4))
    count = draw(sizes(2, 7, rare=100))
    rank = min(width, count - 1)
    rng = draw(generators())
    # Columns orthogonal to a column of ones add up to zero, so the offset is the cloud's mean.
    columns = np.linalg.qr(np.c_[np.ones(count), rng.normal(size=(count, rank))]).Q[:, 1:]
    assume(abs(columns[0]).min() > 0.02)
    axes = np.linalg.qr(rng.normal(size=(width, rank))).Q
    spreads = np.sqrt(count) * np.array([4, 3, 2, 1])[:rank]
    points = (columns * spreads) @ axes.T + rng.normal(0, 3, width)
    return {"vectors": floats(points), "dim": draw(st.integers(1, rank))}


@st.composite
def word_pairs(draw):
    vocab_size, dim = draw(sizes(2, 7)), draw(sizes(1, 4, rare=100))
    vectors = draw(scattered_vectors(vocab_size, dim))
    pair = st.permutations(range(vocab_size)).map(lambda order: tuple(order[:2]))
    pairs = draw(st.lists(pair, min_size=1, max_size=4))
    sides = vectors[torch.tensor(pairs)].sum(dim=0)
    assume(torch.dist(*sides) > 0.3 * sides.abs().max() + 0.3)
    direction = draw(tensors((dim,)))
    assume(direction.norm() > 0.3)
    others = draw(tensors((*draw(shapes(0, 2)), dim)))
    return {"vectors": vectors, "pairs": pairs, "others": others, "direction": direction}


# 10. Vectors from counts


@st.composite
def corpora(draw):
    vocab_size = draw(sizes(1, 6))
    sentence = st.lists(st.integers(0, vocab_size - 1), max_size=8)
    sentences = draw(st.lists(sentence, min_size=1, max_size=4))
    return {"sentences": sentences, "vocab_size": vocab_size, "window": draw(sizes(1, 4))}


@st.composite
def count_tables(draw):
    shape = draw(shapes(2, 2, max_side=5, rare_side=60))
    counts = draw(integer_tensors(shape, 0, draw(st.sampled_from([3, 10, 1000]))))
    return (counts * draw(masks(shape))).float()


# Edges: inputs on which a wrong answer costs a small price, once. gradeprop finds others itself.


def has_padding_inside(mask):
    return (mask[..., 1:] > mask[..., :-1]).any()


def has_tied_scores(reference, weight, bias, ids, pad_id):
    best = reference.bow_scores(weight, bias, ids, pad_id).topk(2).values
    return best[0] == best[1]


MASK_EDGES = {"padding before a word": has_padding_inside}
SENTENCE_EDGES = {
    "padding before a word": lambda ids, pad_id: has_padding_inside(ids != pad_id),
    "a sentence of padding alone": lambda ids, pad_id: (ids == pad_id).all(-1).any(),
    "a `pad_id` other than 0": lambda pad_id: pad_id != 0,
}
PERCEPTRON_EDGES = SENTENCE_EDGES | {"a tie": has_tied_scores}
SEARCH_EDGES = {"a row or column of zeros": lambda vectors: not vectors.any(1).all()}
COUNT_EDGES = {
    "a row or column of zeros": lambda counts: not (counts.any(0).all() and counts.any(1).all())
}
CORPUS_EDGES = {
    "a sentence of one word": lambda sentences: 1 in map(len, sentences),
    "no two words together": lambda sentences: max(map(len, sentences), default=0) < 2,
}
