"""The public checks. Run them with `gradeprop test` or `pytest`."""

import torch
from strategies import (
    CORPUS_EDGES,
    COUNT_EDGES,
    MASK_EDGES,
    PERCEPTRON_EDGES,
    SEARCH_EDGES,
    SENTENCE_EDGES,
    analogies,
    classifiers,
    clouds,
    corpora,
    count_tables,
    labelled_sentences,
    lookups,
    lookups_with_gradients,
    masked_vectors,
    negations,
    scored_sentences,
    searches,
    stacks,
    training_runs,
    word_pairs,
)
from torch import nn

from gradeprop import broken, check, floats, load_weights, stand_in
from gradeprop.strategies import (
    inputs,
    integer_tensors,
    shapes,
    sizes,
    tensors,
)

# 1. Lookup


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


@check(
    "pool",
    masked_vectors(),
    points=5,
    gradient=1,
    device=0.5,
    dtype=0.5,
    cases=[{"vectors": floats([[1, 2], [3, 4], [9, 9]]), "mask": torch.tensor([1, 1, 0]).bool()}],
    examples=20,
    edges=MASK_EDGES,
)
def test_pool(solution, vectors, mask):
    """Sum and mean pooling cover each sentence's real words and nothing else."""
    return {pooling: solution.pool(vectors, mask, pooling) for pooling in ("sum", "mean")}


@check(
    "pool", masked_vectors(some_empty=True), points=1.5, gradient=0.5, examples=6, edges=MASK_EDGES
)
def test_pool_only_padding(solution, vectors, mask):
    """A sentence of padding alone pools to zeros."""
    return {pooling: solution.pool(vectors, mask, pooling) for pooling in ("sum", "mean")}


# 4. Bag of words


@check(
    "bag_of_words",
    scored_sentences(),
    points=5,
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
    edges=SENTENCE_EDGES,
)
def test_bow_scores(solution, weight, bias, ids, pad_id):
    """A class's score is its bias plus the weight of every word that is not padding."""
    return solution.bow_scores(weight, bias, ids, pad_id)


@check(
    "bag_of_words",
    labelled_sentences(),
    points=2.5,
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
    edges=PERCEPTRON_EDGES,
)
def test_perceptron_update(solution, weight, bias, ids, pad_id, label):
    """A wrong prediction moves weight from the predicted class to the true one."""
    new_weight, new_bias = solution.perceptron_update(weight, bias, ids, label, pad_id)
    return {"weight": new_weight, "bias": new_bias}


# 5. Continuous bag of words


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
    edges=SENTENCE_EDGES,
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
    edges=SENTENCE_EDGES,
)
def test_deep_cbow(solution, parameters, ids, pad_id, pooling):
    """DeepCBoW pools, then applies a hidden layer, tanh and an output layer."""
    return classifier(solution, parameters, pad_id, pooling)(ids)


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


def trained(solution, parameters, batches, learning_rate, epochs):
    hidden_dim, width = parameters["0.weight"].shape
    num_classes = len(parameters["2.bias"])
    layers = nn.Linear(width, hidden_dim), nn.Softplus(), nn.Linear(hidden_dim, num_classes)
    model = load_weights(nn.Sequential(*layers), parameters)
    return model, solution.train(model, batches, learning_rate, epochs)


@check("train", training_runs(), points=6, device=0.5, dtype=0.5, examples=10)
def test_train(solution, parameters, batches, learning_rate, epochs):
    """Each batch gives one step down the gradient of its own mean cross-entropy."""
    model, losses = trained(solution, parameters, batches, learning_rate, epochs)
    return {"losses": [float(loss) for loss in losses], **model.state_dict()}


@check("train", training_runs(), points=1, examples=2)
def test_train_floats(solution, parameters, batches, learning_rate, epochs):
    """The losses are Python floats, not tensors."""
    _, losses = trained(solution, parameters, batches, learning_rate, epochs)
    return {"all are floats": all(isinstance(loss, float) for loss in losses)}


# 7. Negation


def only_deep_cbow_learns(losses, **_):
    # No linear model gets under ln 2 = 0.693 on these sentences. The handout says why.
    for name in ("BoW", "CBoW"):
        if not losses[name] > 0.69:
            return broken(f"{name} ends at a loss of {losses[name]:.3g}, as no linear model can.")
    return losses["DeepCBoW"] < 0.35 or broken(
        f"DeepCBoW's loss stays at {losses['DeepCBoW']:.3g}."
    )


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


@check(
    "similarity",
    searches(),
    points=4.5,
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
    edges=SEARCH_EDGES,
)
def test_neighbours(solution, vectors, query, k, exclude):
    """Neighbours are ranked by cosine, and excluded ids are left out."""
    ids, cosines = solution.neighbours(vectors, query, k, exclude)
    return {"ids": ids, "cosines": cosines}


ROYALS = floats([[1, 0, 0], [3, 0, 4], [0, 1, 0], [0, 3, 4], [1, 1, -1]])


@check(
    "similarity",
    analogies(sizes(4, 10), sizes(3, 6), max_k=7),
    points=2,
    device=0.5,
    cases=[{"vectors": ROYALS, "a": 0, "b": 1, "c": 2, "k": k} for k in (1, 2)],
    examples=20,
)
def test_analogy(solution, vectors, a, b, c, k):
    """An analogy's answers are nearest to b - a + c, and are none of those three words."""
    return solution.analogy(vectors, a, b, c, k)


# 9. Directions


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
    edges=CORPUS_EDGES,
)
def test_cooccurrence(solution, sentences, vocab_size, window):
    """Words are counted together when they are within the window in one sentence."""
    return solution.cooccurrence(sentences, vocab_size, window)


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
    edges=COUNT_EDGES,
)
def test_ppmi(solution, counts):
    """PPMI is the log of count over chance where that is positive, and 0 elsewhere."""
    return solution.ppmi(counts)


# Stand-ins: when an exercise fails, later exercises are checked with these in its place.


@stand_in("lookup")
def embed(weight, ids):
    return nn.functional.embedding(ids, weight)


@stand_in("lookup")
class Embedding(nn.Embedding):
    pass


@stand_in("pool")
def pool(vectors, mask, pooling="sum"):
    reduce = getattr(torch.masked, pooling)
    return reduce(vectors, -2, mask=mask[..., None].expand_as(vectors)).nan_to_num()
