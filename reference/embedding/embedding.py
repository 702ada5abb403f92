"""Word embeddings: looking them up, learning them, and reading their geometry.

Shapes use V for the vocabulary size, D for a vector's width, T for a sentence's length and K for
the number of classes. `...` stands for any number of leading axes, none included.

Everywhere: ids are int64 and lie in [0, V); no axis is empty; floats are finite; tensors need not
be contiguous; `pooling` is always "sum" or "mean"; inputs are left unchanged, except the model that
`train` fits; results stay on the inputs' device and keep their floating dtype (float32 or float64).
Autograd must be able to differentiate a function that says "Differentiable".
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

# 1. Lookup


def embed(weight: Tensor, ids: Tensor) -> Tensor:
    """Replace each id by its row of `weight`.

    weight (V, D) and ids (...) give (..., D). A single id, of shape (), gives (D,). Differentiable.

    Neither time nor memory may grow with V: one check passes a table of 10^15 rows (a view that
    takes no memory), so do not copy the table or build one-hot vectors here.

    Example: weight [[1, 2], [3, 4], [5, 6]] and ids [2, 0, 2] give [[5, 6], [1, 2], [5, 6]].
    """
    # BEGIN SOLUTION
    return weight[ids]
    # END SOLUTION


class Embedding(nn.Module):
    """A table of word vectors that training can change."""

    def __init__(self, vocab_size: int, dim: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.1 * torch.randn(vocab_size, dim))

    def forward(self, ids: Tensor) -> Tensor:
        """The rows of this module's table, as `embed` gives them: ids (...) to (..., D).

        No id is special here, not even padding. Differentiable.
        """
        # BEGIN SOLUTION
        return embed(self.weight, ids)
        # END SOLUTION


def one_hot(ids: Tensor, vocab_size: int) -> Tensor:
    """Replace each id by V numbers: a 1 at the id's position and 0 elsewhere.

    ids (...) give int64 (..., V).

    Example: ids [2, 0] and V = 4 give [[0, 0, 1, 0], [1, 0, 0, 0]].
    """
    # BEGIN SOLUTION
    every_id = torch.arange(vocab_size, device=ids.device)
    return (ids.unsqueeze(-1) == every_id).long()
    # END SOLUTION


def embed_one_hot(weight: Tensor, ids: Tensor) -> Tensor:
    """The same result as `embed`, computed as a product: one-hot vectors times `weight`.

    weight (V, D) and ids (...) give (..., D), in the dtype of `weight`. V is small. Differentiable.

    Example: id 2 and weight [[1, 2], [3, 4], [5, 6]] give 0·[1, 2] + 0·[3, 4] + 1·[5, 6] = [5, 6].
    """
    # BEGIN SOLUTION
    selectors = one_hot(ids, len(weight)).to(weight.dtype)
    return selectors @ weight
    # END SOLUTION


# 2. The gradient of a lookup


def embed_backward(grad_output: Tensor, ids: Tensor, vocab_size: int) -> Tensor:
    """The loss's gradient for `weight`, given its gradient for `embed(weight, ids)`. No autograd.

    grad_output (..., D) and ids (...) give (V, D). Row v is the sum of `grad_output` over every
    position that holds the id v, and zero if there is none.

    Example: grad_output [[1, 2], [3, 4], [5, 6]], ids [2, 0, 2] and V = 4 give
    [[3, 4], [0, 0], [6, 8], [0, 0]].
    """
    # BEGIN SOLUTION
    dim = grad_output.shape[-1]
    grad_weight = grad_output.new_zeros(vocab_size, dim)
    # Unlike `+=` on an indexed tensor, index_add counts a repeated id every time.
    return grad_weight.index_add(0, ids.reshape(-1), grad_output.reshape(-1, dim))
    # END SOLUTION


# 3. Pooling


def pool(vectors: Tensor, mask: Tensor, pooling: str = "sum") -> Tensor:
    """Turn each sentence's word vectors into one vector, leaving padding out.

    vectors (..., T, D) and a boolean mask (..., T) give (..., D). True marks a real word and False
    padding, which may be anywhere in a sentence and whose vectors need not be zero.

    "sum" adds the real words' vectors. "mean" divides that sum by the sentence's number of real
    words. Either way a sentence of padding alone gives zeros, and zero gradients. Differentiable.

    Example: vectors [[1, 2], [3, 4], [9, 9]] and mask [True, True, False] give [4, 6] for "sum"
    and [2, 3] for "mean".
    """
    # BEGIN SOLUTION
    is_word = mask.unsqueeze(-1)
    total = (vectors * is_word).sum(dim=-2)
    if pooling == "sum":
        return total
    word_count = is_word.sum(dim=-2)
    return total / word_count.clamp(min=1)
    # END SOLUTION


# 4. Bag of words


def bow_scores(weight: Tensor, bias: Tensor, ids: Tensor, pad_id: int = 0) -> Tensor:
    """Each class's score: its bias plus one weight for every word of the sentence.

        scores = bias + Σ weight[id]    over the positions whose id is not `pad_id`

    weight (V, K), bias (K,) and ids (..., T) give (..., K). A word counts as often as it occurs.
    Padding may be anywhere, or everywhere, and its row need not be zero. Differentiable.

    Example: weight [[9, 9], [1, 0], [0, 2]], bias [0, 1] and ids [1, 2, 1, 0] give [2, 3].
    """
    # BEGIN SOLUTION
    votes = embed(weight, ids)
    return bias + pool(votes, ids != pad_id, "sum")
    # END SOLUTION


def perceptron_update(
    weight: Tensor, bias: Tensor, ids: Tensor, label: int, pad_id: int = 0
) -> tuple[Tensor, Tensor]:
    """The weight (V, K) and bias (K,) after the structured perceptron has seen one sentence (T,).

    Predict the class with the highest `bow_scores`; a tie goes to the lowest class. If that is
    `label`, the values stay as they are: return the inputs themselves or copies. Otherwise, for
    each occurrence of a word (padding is not a word), add 1 to its weight for `label` and subtract
    1 from its weight for the prediction. Move those two classes' biases in the same way, by 1 for
    the whole sentence. This is not in place.

    Example: all-zero weight (3, 2) and bias, ids [1, 2, 1, 0] and label 1. The tie predicts class
    0, so the result is weight [[0, 0], [-2, 2], [-1, 1]] and bias [-1, 1].
    """
    # BEGIN SOLUTION
    predicted = bow_scores(weight, bias, ids, pad_id).argmax()
    # A right prediction needs no branch: its two changes cancel.
    change = torch.zeros_like(bias)
    change[label] += 1
    change[predicted] -= 1
    occurrences = torch.bincount(ids[ids != pad_id], minlength=len(weight))
    return weight + occurrences.unsqueeze(-1) * change, bias + change
    # END SOLUTION


class BoW(nn.Module):
    """`bow_scores` as a module, so that `train` can fit it too. There is nothing to write here."""

    def __init__(self, vocab_size: int, num_classes: int, pad_id: int = 0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(vocab_size, num_classes))
        self.bias = nn.Parameter(torch.zeros(num_classes))
        self.pad_id = pad_id

    def forward(self, ids: Tensor) -> Tensor:
        return bow_scores(self.weight, self.bias, ids, self.pad_id)


# 5. Continuous bag of words


class CBoW(nn.Module):
    """A linear classifier on a sentence's pooled word vectors."""

    def __init__(
        self, vocab_size: int, dim: int, num_classes: int, pad_id: int = 0, pooling: str = "sum"
    ) -> None:
        super().__init__()
        self.embedding = Embedding(vocab_size, dim)
        self.output = nn.Linear(dim, num_classes)
        self.pad_id = pad_id
        self.pooling = pooling

    def forward(self, ids: Tensor) -> Tensor:
        """Scores (..., K), not probabilities, for padded sentences (..., T).

            scores = W_output · s + b_output

        s is the sentence's word vectors, pooled by the rules of `pool` in the way that
        `self.pooling` names. Padding is every position that holds `self.pad_id`. A word counts as
        often as it occurs. Differentiable.

        Example: table [[9], [1], [2]], W_output [[1], [-1]], b_output [0, 1] and ids [1, 2, 1, 0]
        give s = [4] and the scores [4, -3].
        """
        # BEGIN SOLUTION
        sentence = pool(self.embedding(ids), ids != self.pad_id, self.pooling)
        return self.output(sentence)
        # END SOLUTION


class DeepCBoW(nn.Module):
    """CBoW with a hidden layer, in which words can change one another's meaning."""

    def __init__(
        self,
        vocab_size: int,
        dim: int,
        hidden_dim: int,
        num_classes: int,
        pad_id: int = 0,
        pooling: str = "sum",
    ) -> None:
        super().__init__()
        self.embedding = Embedding(vocab_size, dim)
        self.hidden = nn.Linear(dim, hidden_dim)
        self.output = nn.Linear(hidden_dim, num_classes)
        self.pad_id = pad_id
        self.pooling = pooling

    def forward(self, ids: Tensor) -> Tensor:
        """Scores (..., K), not probabilities, for padded sentences (..., T).

            scores = W_output · tanh(W_hidden · s + b_hidden) + b_output

        s is the pooled sentence, exactly as in `CBoW`. Differentiable.

        Example: s = [4], W_hidden [[0.5]], b_hidden [-1], W_output [[1], [-1]] and b_output [0, 1]
        give [tanh 1, 1 - tanh 1] = [0.7616, 0.2384].
        """
        # BEGIN SOLUTION
        sentence = pool(self.embedding(ids), ids != self.pad_id, self.pooling)
        features = torch.tanh(self.hidden(sentence))
        return self.output(features)
        # END SOLUTION


def collapse(layers: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """The one linear layer that does what a stack of them does, with no tanh in between.

    A layer is a pair (W, b) of shapes (out, in) and (out,), as in nn.Linear, and maps x to W·x + b.
    There is at least one, and `layers[0]` is applied first. Return such a pair. Differentiable.

    Example: x -> 2x + 1 and then x -> 3x + 4 is x -> 6x + 7, so the layers
    [([[2]], [1]), ([[3]], [4])] give ([[6]], [7]).
    """
    # BEGIN SOLUTION
    weight, bias = layers[0]
    for next_weight, next_bias in layers[1:]:
        weight = next_weight @ weight
        bias = next_weight @ bias + next_bias
    return weight, bias
    # END SOLUTION


# 6. Training (exercise 7, negation, runs this on your three models)


def train(
    model: nn.Module, batches: Sequence[tuple[Tensor, Tensor]], learning_rate: float, epochs: int
) -> list[float]:
    """Fit `model` in place by stochastic gradient descent, and return every step's loss.

    An epoch takes one step for each (inputs, labels) of `batches`, in the order given. A step's
    loss is the mean cross-entropy of the scores `model(inputs)` (B, K) against the labels (B,);
    `torch.nn.functional.cross_entropy` is allowed. The step then moves every parameter p:

        p <- p - learning_rate · (the gradient for p of this step's loss alone)

    The losses are Python floats, each from before its step's update. `model` is any module whose
    parameters all affect its scores. It arrives without gradients. Neither its mode (train or eval)
    nor what you leave in each `.grad` is checked.

    Example: 3 batches and 2 epochs give 6 losses. A fresh two-class `BoW` starts at ln 2 = 0.6931.
    """
    # BEGIN SOLUTION
    losses = []
    for _ in range(epochs):
        for inputs, labels in batches:
            loss = nn.functional.cross_entropy(model(inputs), labels)
            model.zero_grad()
            loss.backward()
            with torch.no_grad():
                for parameter in model.parameters():
                    parameter -= learning_rate * parameter.grad  # type: ignore[operator]
            losses.append(loss.item())
    return losses
    # END SOLUTION


# 8. Neighbours and analogies


# BEGIN SOLUTION
def _unit(vectors: Tensor) -> Tensor:
    """Each vector scaled to length 1. A zero vector stays zero."""
    lengths = vectors.norm(dim=-1, keepdim=True)
    return vectors / lengths.masked_fill(lengths == 0, 1)


# END SOLUTION
def neighbours(
    vectors: Tensor, query: Tensor, k: int, exclude: Sequence[int] = ()
) -> tuple[Tensor, Tensor]:
    """The ids of the k rows most similar to `query`, most similar first, and their cosines.

        cosine(u, v) = u·v / (|u| |v|), and 0 for a row of zeros

    vectors (V, D) and a non-zero query (D,) give int64 ids (k,) and cosines (k,). The distinct ids
    in `exclude` are never returned. At least k >= 1 rows are left, and no two cosines tie.

    Example: vectors [[1, 0], [30, 40], [0, -2]], query [2, 0] and k = 2 give ids [0, 1] and
    cosines [1, 0.6]. With exclude [0] they give [1, 2] and [0.6, 0].
    """
    # BEGIN SOLUTION
    cosines = _unit(vectors) @ _unit(query)
    cosines[list(exclude)] = -torch.inf
    best = cosines.topk(k)
    return best.indices, best.values
    # END SOLUTION


def analogy(vectors: Tensor, a: int, b: int, c: int, k: int = 1) -> list[int]:
    """The ids of the k best answers to "a is to b as c is to ?", best first.

    Scale the rows a, b and c to length 1, and rank all rows by their cosine with b - a + c. The
    three query words are never answers. They are distinct, no row is zero, at least k >= 1 other
    rows exist, and no two cosines tie.

    Example: with the rows man [1, 0, 0], king [3, 0, 4], woman [0, 1, 0], queen [0, 3, 4] and
    apple [1, 1, -1], a, b, c = 0, 1, 2 aim at [-0.4, 1, 0.8] and give [3].
    """
    # BEGIN SOLUTION
    target = _unit(vectors[b]) - _unit(vectors[a]) + _unit(vectors[c])
    answers, _ = neighbours(vectors, target, k, exclude=(a, b, c))
    return answers.tolist()
    # END SOLUTION


# 9. Directions


def project(vectors: Tensor, dim: int = 2) -> Tensor:
    """Each row's coordinates along the `dim` directions in which the rows vary most (PCA).

    vectors (V, D) give (V, dim), where dim < V and dim <= D. Subtract the mean row. The directions
    are the centred matrix's right singular vectors, of length 1, largest singular value first;
    `torch.linalg.svd` and `torch.linalg.eigh` are allowed. A coordinate is a centred row's dot
    product with a direction. Singular values do not tie, and each column may have either sign.

    Example: [[3, 1], [-1, 1], [1, 2], [1, 0]] gives [[2, 0], [-2, 0], [0, 1], [0, -1]].
    """
    # BEGIN SOLUTION
    centred = vectors - vectors.mean(dim=0)
    directions = torch.linalg.svd(centred, full_matrices=False).Vh
    return centred @ directions[:dim].T
    # END SOLUTION


def bias_direction(vectors: Tensor, pairs: Sequence[tuple[int, int]]) -> Tensor:
    """The direction that separates pairs of words such as (she, he) and (woman, man).

    Average the first word's row minus the second's over all pairs, with the rows as they are, and
    scale that mean, which is never zero, to length 1. vectors (V, D) give (D,). Differentiable.

    Example: vectors [[6, 1], [0, 1], [2, 8], [2, 0]] and pairs [(0, 1), (2, 3)] have the mean
    difference [3, 4] and give [0.6, 0.8].
    """
    # BEGIN SOLUTION
    differences = torch.stack([vectors[first] - vectors[second] for first, second in pairs])
    return _unit(differences.mean(dim=0))
    # END SOLUTION


def remove_direction(vectors: Tensor, direction: Tensor) -> Tensor:
    """Take from each vector v its component along d, so that what is left is orthogonal to d.

        v - (v·d / d·d) d

    vectors (..., D) and a non-zero direction (D,), of any length, give (..., D). Differentiable.

    Example: vectors [[3, 4]] and direction [0, 2] give [[3, 0]].
    """
    # BEGIN SOLUTION
    amounts = (vectors @ direction) / (direction @ direction)
    return vectors - amounts.unsqueeze(-1) * direction
    # END SOLUTION


# 10. Vectors from counts


def cooccurrence(sentences: Sequence[Sequence[int]], vocab_size: int, window: int) -> Tensor:
    """How often each word has each other word, or itself, nearby: int64 (V, V), on the CPU.

    Entry [u, v] counts the ordered pairs of positions (i, j) in one sentence, with u at i and v at
    j, for which 1 <= |i - j| <= window. So the matrix is symmetric. Sentences are lists of ids,
    without padding; a sentence, or the list of them, may be empty. The window is at least 1.

    Example: sentences [[0, 1, 1], [2]], V = 3 and window 1 give [[0, 1, 0], [1, 2, 0], [0, 0, 0]].
    """
    # BEGIN SOLUTION
    # A list of lists: adding to one element of a tensor is far slower.
    counts = [[0] * vocab_size for _ in range(vocab_size)]
    for sentence in sentences:
        for position, word in enumerate(sentence):
            for later_word in sentence[position + 1 : position + 1 + window]:
                counts[word][later_word] += 1
                counts[later_word][word] += 1
    return torch.tensor(counts)
    # END SOLUTION


def ppmi(counts: Tensor) -> Tensor:
    """Positive pointwise mutual information: how far above chance a word meets a context.

        ppmi[u, v] = max(0, ln(counts[u, v] · total / (sum of row u · sum of column v)))

    It is 0 wherever the count is 0, also in a row, column or matrix of zeros. `counts` holds whole
    numbers >= 0, as floats, and need not be symmetric or square. The result has its shape.

    Example: [[2, 0], [1, 1]] gives [[ln(4/3), 0], [0, ln 2]].
    """
    # BEGIN SOLUTION
    by_chance = counts.sum(dim=1, keepdim=True) * counts.sum(dim=0) / counts.sum()
    information = torch.log(counts / by_chance)
    return torch.where(counts > 0, information.clamp(min=0), 0)
    # END SOLUTION
