"""The public checks. Run them with `gradeprop test` or `pytest`."""

from itertools import pairwise

import numpy as np
import torch
from hypothesis import assume
from hypothesis import strategies as st
from torch import nn

from gradeprop import check, load_weights, stand_in
from gradeprop.strategies import (
    generators,
    inputs,
    integer_tensors,
    masks,
    shapes,
    sizes,
    tensors,
    weights,
)

POOLINGS = st.sampled_from(["sum", "mean"])


def floats(values):
    return torch.tensor(values, dtype=torch.float32)


# 1. Lookup


@stand_in("lookup")
def embed(weight, ids):
    return nn.functional.embedding(ids, weight)


@stand_in("lookup")
class Embedding(nn.Embedding):
    pass


@st.composite
def lookups(draw):
    vocab_size = draw(sizes(1, 6, rare=300))
    return {
        "weight": draw(tensors((vocab_size, draw(sizes(1, 4))))),
        "ids": draw(integer_tensors(shapes(0, 3, max_side=3), 0, vocab_size)),
    }


TABLE = floats([[1, 2], [3, 4], [5, 6]])
LOOKUP_CASES = [
    {"weight": TABLE, "ids": torch.tensor([2, 0, 2])},
    {"weight": TABLE, "ids": torch.tensor(1)},
    {"weight": TABLE, "ids": torch.tensor([[2, 0, 1], [1, 1, 0]]).T},
]


@check(
    "lookup", lookups(), points=4, gradient=1, device=0.5, dtype=1, cases=LOOKUP_CASES, examples=20
)
def test_embed(solution, weight, ids):
    """`embed` and `Embedding` replace each id, in any shape, by its row of the table."""
    module = load_weights(solution.Embedding(*weight.shape), {"weight": weight})
    return {"embed": solution.embed(weight, ids), "Embedding": module(ids)}


@check(
    "lookup",
    inputs(value=tensors(()), dim=sizes(1, 4), ids=integer_tensors(shapes(1, 2), 0, 50_000)),
    points=1.5,
    examples=3,
    timeout_hint="The lookup does work for every word of the vocabulary, not only for the ids.",
)
def test_embed_huge_vocabulary(solution, value, dim, ids):
    """The cost of `embed` does not grow with the vocabulary, even at 10^15 words."""
    return solution.embed(value.expand(10**15, dim), ids)


@check(
    "lookup",
    lookups(),
    points=2.5,
    gradient=0.5,
    device=0.5,
    dtype=0.5,
    cases=LOOKUP_CASES,
    examples=15,
)
def test_one_hot(solution, weight, ids):
    """One-hot vectors times the table give the same rows as a lookup."""
    vectors = solution.one_hot(ids, len(weight))
    return {"one_hot": vectors, "embed_one_hot": solution.embed_one_hot(weight, ids)}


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


def linear_loss(solution, weight, ids, grad_output):
    """A loss whose gradient for the looked-up vectors is `grad_output`."""
    return (solution.embed(weight, ids) * grad_output).sum()


@check(
    "embed_backward",
    lookups_with_gradients(),
    points=5,
    gradient_of=linear_loss,
    device=0.5,
    dtype=0.5,
    cases=[
        {"weight": torch.zeros(4, 2), "ids": torch.tensor([2, 0, 2]), "grad_output": TABLE},
        {"weight": torch.zeros(2, 2), "ids": torch.tensor(1), "grad_output": floats([1, 2])},
    ],
    examples=20,
)
def test_embed_backward(solution, weight, ids, grad_output):
    """Each row's gradient is the sum over all the positions that looked it up."""
    return {"weight": solution.embed_backward(grad_output, ids, len(weight))}


# 3. Pooling


@stand_in("pool")
def pool(vectors, mask, pooling="sum"):
    reduce = getattr(torch.masked, pooling)
    return reduce(vectors, -2, mask=mask[..., None].expand_as(vectors)).nan_to_num()


@st.composite
def masked_vectors(draw, *, some_empty=False):
    shape = (*draw(shapes(0, 2, max_side=3)), draw(sizes(1, 5, rare=80)))
    mask = draw(masks(shape))
    if some_empty:
        mask[tuple(draw(st.integers(0, side - 1)) for side in shape[:-1])] = False
    vectors = draw(tensors((*shape, draw(sizes(1, 4)))))
    return {"vectors": vectors, "mask": mask}


@check(
    "pool",
    masked_vectors(),
    points=5,
    gradient=1,
    device=0.5,
    dtype=0.5,
    cases=[{"vectors": floats([[1, 2], [3, 4], [9, 9]]), "mask": torch.tensor([1, 1, 0]).bool()}],
    examples=20,
)
def test_pool(solution, vectors, mask):
    """Sum and mean pooling cover each sentence's real words and nothing else."""
    return {pooling: solution.pool(vectors, mask, pooling) for pooling in ("sum", "mean")}


@check("pool", masked_vectors(some_empty=True), points=1.5, gradient=0.5, examples=6)
def test_pool_only_padding(solution, vectors, mask):
    """A sentence of padding alone pools to zeros."""
    return {pooling: solution.pool(vectors, mask, pooling) for pooling in ("sum", "mean")}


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


@check(
    "bag_of_words",
    scored_sentences(),
    points=3.5,
    gradient=0.5,
    device=0.5,
    dtype=0.5,
    cases=[
        {
            "weight": floats([[9, 9], [1, 0], [0, 2]]),
            "bias": floats([0, 1]),
            "ids": torch.tensor(ids),
            "pad_id": 0,
        }
        for ids in ([1, 2, 1, 0], [[0, 0], [0, 2]])
    ],
    examples=20,
)
def test_bow_scores(solution, weight, bias, ids, pad_id):
    """A class's score is its bias plus the weight of every word that is not padding."""
    return solution.bow_scores(weight, bias, ids, pad_id)


@st.composite
def labelled_sentences(draw):
    vocab_size, num_classes = draw(sizes(2, 6)), draw(sizes(2, 4))
    return {
        "weight": draw(tensors((vocab_size, num_classes))),
        "bias": draw(tensors((num_classes,))),
        **draw(padded_sentences(vocab_size, (), draw(sizes(1, 8)))),
        "label": draw(st.integers(0, num_classes - 1)),
    }


@check(
    "bag_of_words",
    labelled_sentences(),
    points=4,
    device=0.5,
    dtype=0.5,
    cases=[
        {
            "weight": torch.zeros(3, 2),
            "bias": torch.zeros(2),
            "ids": torch.tensor(ids),
            "pad_id": 0,
            "label": label,
        }
        for ids, label in [([1, 2, 1, 0], 1), ([1, 2, 1, 0], 0), ([0, 0], 1)]
    ],
    examples=25,
)
def test_perceptron_update(solution, weight, bias, ids, pad_id, label):
    """A wrong prediction moves weight from the predicted class to the true one."""
    new_weight, new_bias = solution.perceptron_update(weight, bias, ids, label, pad_id)
    return {"weight": new_weight, "bias": new_bias}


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


def classifier(solution, parameters, pad_id, pooling):
    """The CBoW or DeepCBoW that has these parameters."""
    vocab_size, dim = parameters["embedding.weight"].shape
    num_classes, hidden_dim = parameters["output.weight"].shape
    if "hidden.weight" in parameters:
        model = solution.DeepCBoW(vocab_size, dim, hidden_dim, num_classes, pad_id, pooling)
    else:
        model = solution.CBoW(vocab_size, dim, num_classes, pad_id, pooling)
    return load_weights(model, parameters)


def classifier_cases(parameters):
    """The stub's example, and a mean over a batch in which one sentence is all padding."""
    return [
        {"parameters": parameters, "ids": torch.tensor(ids), "pad_id": pad_id, "pooling": pooling}
        for ids, pad_id, pooling in [([1, 2, 1, 0], 0, "sum"), ([[1, 1], [2, 1]], 1, "mean")]
    ]


SMALL_CBOW = {
    "embedding.weight": floats([[9], [1], [2]]),
    "output.weight": floats([[1], [-1]]),
    "output.bias": floats([0, 1]),
}
SMALL_DEEP_CBOW = {**SMALL_CBOW, "hidden.weight": floats([[0.5]]), "hidden.bias": floats([-1])}


@check(
    "cbow",
    classifiers(layers=1),
    points=3,
    gradient=0.5,
    device=0.25,
    dtype=0.25,
    cases=classifier_cases(SMALL_CBOW),
    examples=15,
)
def test_cbow(solution, parameters, ids, pad_id, pooling):
    """CBoW applies one linear layer to the pooled word vectors."""
    return classifier(solution, parameters, pad_id, pooling)(ids)


@check(
    "cbow",
    classifiers(layers=2),
    points=3,
    gradient=0.5,
    device=0.25,
    dtype=0.25,
    cases=classifier_cases(SMALL_DEEP_CBOW),
    examples=15,
)
def test_deep_cbow(solution, parameters, ids, pad_id, pooling):
    """DeepCBoW pools, then applies a hidden layer, tanh and an output layer."""
    return classifier(solution, parameters, pad_id, pooling)(ids)


@st.composite
def stacks(draw):
    widths = draw(shapes(2, 5, max_side=3))
    return [
        (draw(tensors((width_out, width_in), scales=(1,))), draw(tensors((width_out,))))
        for width_in, width_out in pairwise(widths)
    ]


@check(
    "cbow",
    stacks(),
    points=2.25,
    gradient=0.25,
    device=0.25,
    dtype=0.25,
    cases=[{"layers": [(floats([[2]]), floats([1])), (floats([[3]]), floats([4]))]}],
    examples=15,
)
def test_collapse(solution, layers):
    """Stacked linear layers without tanh collapse to one linear layer."""
    weight, bias = solution.collapse(layers)
    return {"weight": weight, "bias": bias}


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


@check("train", training_runs(), points=7, device=0.5, dtype=0.5, examples=10)
def test_train(solution, parameters, batches, learning_rate, epochs):
    """Each batch gives one step down the gradient of its own mean cross-entropy."""
    hidden_dim, width = parameters["0.weight"].shape
    num_classes = len(parameters["2.bias"])
    layers = nn.Linear(width, hidden_dim), nn.Softplus(), nn.Linear(hidden_dim, num_classes)
    model = load_weights(nn.Sequential(*layers), parameters)
    losses = solution.train(model, batches, learning_rate, epochs)
    are_floats = all(isinstance(loss, float) for loss in losses)
    return {"the losses are Python floats": are_floats, "losses": losses, **model.state_dict()}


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


def only_deep_cbow_learns(losses, **_):
    # No linear model gets under ln 2 = 0.693 on these sentences. The handout says why.
    return bool(losses["BoW"] > 0.69 and losses["CBoW"] > 0.69 and losses["DeepCBoW"] < 0.35)


@check("negation", negations(), points=4, law=only_deep_cbow_learns, examples=2)
def test_negation(solution, sentences, cbow, deep_cbow):
    """On negated sentences DeepCBoW trains to a loss under 0.35; BoW and CBoW stay over 0.69."""
    words = ["<pad>", *sorted({word for sentence in sentences for word in sentence.split()})]
    rows = [torch.tensor([words.index(word) for word in text.split()]) for text in sentences]
    ids = nn.utils.rnn.pad_sequence(rows, batch_first=True)
    labels = torch.tensor(list(sentences.values()))
    models = {
        "BoW": solution.BoW(len(words), 2),
        "CBoW": classifier(solution, cbow, 0, "sum"),
        "DeepCBoW": classifier(solution, deep_cbow, 0, "sum"),
    }
    losses = {}
    for name, model in models.items():
        solution.train(model, [(ids, labels)], 0.2, 60)
        losses[name] = nn.functional.cross_entropy(model(ids), labels).item()
    return losses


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


@check(
    "similarity",
    searches(),
    points=3.5,
    device=0.5,
    dtype=0.5,
    cases=[
        {"vectors": floats(vectors), "query": floats([2, 0]), "k": 2, "exclude": exclude}
        for vectors, exclude in [
            ([[1, 0], [30, 40], [0, -2]], []),
            ([[1, 0], [30, 40], [0, -2]], [0]),
            ([[1, 1], [0, 0], [-3, 4]], [0]),
            ([[1, 1], [-1, 0], [-3, 4]], [0]),
        ]
    ],
    examples=20,
)
def test_neighbours(solution, vectors, query, k, exclude):
    """Neighbours are ranked by cosine, and excluded ids are left out."""
    ids, cosines = solution.neighbours(vectors, query, k, exclude)
    return {"ids": ids, "cosines": cosines}


@st.composite
def analogies(draw, vocab_sizes, dims, max_k):
    vocab_size = draw(vocab_sizes)
    a, b, c = draw(generators()).choice(vocab_size, 3, replace=False).tolist()
    vectors = draw(scattered_vectors(vocab_size, draw(dims)))
    k = draw(st.integers(1, min(max_k, vocab_size - 3)))
    return {"vectors": vectors, "a": a, "b": b, "c": c, "k": k}


ROYALS = floats([[1, 0, 0], [3, 0, 4], [0, 1, 0], [0, 3, 4], [1, 1, -1]])


@check(
    "similarity",
    analogies(sizes(4, 10), sizes(3, 6), max_k=7),
    points=3,
    device=0.5,
    cases=[{"vectors": ROYALS, "a": 0, "b": 1, "c": 2, "k": k} for k in (1, 2)],
    examples=20,
)
def test_analogy(solution, vectors, a, b, c, k):
    """An analogy's answers are nearest to b - a + c, and are none of those three words."""
    return solution.analogy(vectors, a, b, c, k)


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


@check(
    "directions",
    clouds(),
    points=3,
    device=0.5,
    dtype=0.5,
    cases=[{"vectors": floats([[3, 2], [3, 0], [-1, 2], [-1, 0]]), "dim": 2}],
    examples=15,
)
def test_project(solution, vectors, dim):
    """The projection keeps the directions of greatest variance; a column's sign is free."""
    points = solution.project(vectors, dim)
    return points * points[:1].sign()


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


@check(
    "directions",
    word_pairs(),
    points=3.5,
    gradient=0.5,
    device=0.5,
    dtype=0.5,
    cases=[
        {
            "vectors": floats([[6, 1], [0, 1], [2, 8], [2, 0]]),
            "pairs": [(0, 1), (2, 3)],
            "others": floats([[3, 4]]),
            "direction": floats([0, 2]),
        }
    ],
    examples=15,
)
def test_bias_direction(solution, vectors, pairs, others, direction):
    """A bias direction is the pairs' mean difference, and removing one leaves none of it."""
    return {
        "bias_direction": solution.bias_direction(vectors, pairs),
        "remove_direction": solution.remove_direction(others, direction),
    }


# 10. Vectors from counts


@st.composite
def corpora(draw):
    vocab_size = draw(sizes(1, 6))
    sentence = st.lists(st.integers(0, vocab_size - 1), max_size=8)
    sentences = draw(st.lists(sentence, min_size=1, max_size=4))
    return {"sentences": sentences, "vocab_size": vocab_size, "window": draw(sizes(1, 4))}


@check(
    "counts",
    corpora(),
    points=4,
    cases=[
        {"sentences": [[0, 1, 1], [2]], "vocab_size": 3, "window": 1},
        {"sentences": [[0, 1, 2, 3], [], [1, 0]], "vocab_size": 5, "window": 2},
        {"sentences": [], "vocab_size": 2, "window": 1},
    ],
    examples=20,
)
def test_cooccurrence(solution, sentences, vocab_size, window):
    """Words are counted together when they are within the window in one sentence."""
    return solution.cooccurrence(sentences, vocab_size, window)


@st.composite
def count_tables(draw):
    shape = draw(shapes(2, 2, max_side=5, rare_side=60))
    counts = draw(integer_tensors(shape, 0, draw(st.sampled_from([3, 10, 1000]))))
    return (counts * draw(masks(shape))).float()


@check(
    "counts",
    count_tables(),
    points=3,
    device=0.5,
    dtype=0.5,
    cases=[
        {"counts": floats([[2, 0], [1, 1]])},
        {"counts": floats([[2, 0, 1], [0, 0, 0], [1, 0, 3]])},
        {"counts": torch.zeros(2, 2)},
    ],
    examples=20,
)
def test_ppmi(solution, counts):
    """PPMI is the log of count over chance where that is positive, and 0 elsewhere."""
    return solution.ppmi(counts)
