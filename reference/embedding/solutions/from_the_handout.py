"""A right solution, model-written from the handout alone."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def embed(weight: Tensor, ids: Tensor) -> Tensor:
    return weight[ids]


class Embedding(nn.Module):
    def __init__(self, vocab_size: int, dim: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.1 * torch.randn(vocab_size, dim))

    def forward(self, ids: Tensor) -> Tensor:
        return embed(self.weight, ids)


def one_hot(ids: Tensor, vocab_size: int) -> Tensor:
    return (ids.unsqueeze(-1) == torch.arange(vocab_size, device=ids.device)).long()


def embed_one_hot(weight: Tensor, ids: Tensor) -> Tensor:
    return one_hot(ids, weight.shape[0]).to(weight.dtype) @ weight


def embed_backward(grad_output: Tensor, ids: Tensor, vocab_size: int) -> Tensor:
    dim = grad_output.shape[-1]
    grad = grad_output.new_zeros(vocab_size, dim)
    return grad.index_add_(0, ids.reshape(-1), grad_output.reshape(-1, dim))


def pool(vectors: Tensor, mask: Tensor, pooling: str = "sum") -> Tensor:
    total = vectors.masked_fill(~mask.unsqueeze(-1), 0).sum(dim=-2)
    if pooling == "sum":
        return total
    if pooling == "mean":
        return total / mask.sum(dim=-1, keepdim=True).clamp(min=1)
    raise ValueError(f"unknown pooling {pooling!r}")


def bow_scores(weight: Tensor, bias: Tensor, ids: Tensor, pad_id: int = 0) -> Tensor:
    return bias + pool(embed(weight, ids), ids != pad_id)


def perceptron_update(
    weight: Tensor, bias: Tensor, ids: Tensor, label: int, pad_id: int = 0
) -> tuple[Tensor, Tensor]:
    guess = int(bow_scores(weight, bias, ids, pad_id).argmax())
    weight, bias = weight.clone(), bias.clone()
    if guess != label:
        counts = torch.bincount(ids[ids != pad_id], minlength=len(weight)).to(weight.dtype)
        weight[:, label] += counts
        weight[:, guess] -= counts
        bias[label] += 1
        bias[guess] -= 1
    return weight, bias


class BoW(nn.Module):
    def __init__(self, vocab_size: int, num_classes: int, pad_id: int = 0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(vocab_size, num_classes))
        self.bias = nn.Parameter(torch.zeros(num_classes))
        self.pad_id = pad_id

    def forward(self, ids: Tensor) -> Tensor:
        return bow_scores(self.weight, self.bias, ids, self.pad_id)


class CBoW(nn.Module):
    def __init__(
        self, vocab_size: int, dim: int, num_classes: int, pad_id: int = 0, pooling: str = "sum"
    ) -> None:
        super().__init__()
        self.embedding = Embedding(vocab_size, dim)
        self.output = nn.Linear(dim, num_classes)
        self.pad_id = pad_id
        self.pooling = pooling

    def forward(self, ids: Tensor) -> Tensor:
        return self.output(pool(self.embedding(ids), ids != self.pad_id, self.pooling))


class DeepCBoW(nn.Module):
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
        sentence = pool(self.embedding(ids), ids != self.pad_id, self.pooling)
        return self.output(torch.tanh(self.hidden(sentence)))


def collapse(layers: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    weight, bias = layers[0]
    for w, b in layers[1:]:
        weight, bias = w @ weight, w @ bias + b
    return weight, bias


def train(
    model: nn.Module, batches: Sequence[tuple[Tensor, Tensor]], learning_rate: float, epochs: int
) -> list[float]:
    losses = []
    model.train()
    for _ in range(epochs):
        for inputs, labels in batches:
            loss = nn.functional.cross_entropy(model(inputs), labels)
            loss.backward()
            with torch.no_grad():
                for p in model.parameters():
                    p -= learning_rate * p.grad
            model.zero_grad()
            losses.append(loss.item())
    return losses


def neighbours(
    vectors: Tensor, query: Tensor, k: int, exclude: Sequence[int] = ()
) -> tuple[Tensor, Tensor]:
    cosines = nn.functional.normalize(vectors, dim=1) @ (query / query.norm())
    cosines[list(exclude)] = -torch.inf
    best = cosines.topk(k)
    return best.indices, best.values


def analogy(vectors: Tensor, a: int, b: int, c: int, k: int = 1) -> list[int]:
    va, vb, vc = (vectors[i] / vectors[i].norm() for i in (a, b, c))
    return neighbours(vectors, vb - va + vc, k, exclude=(a, b, c))[0].tolist()


def project(vectors: Tensor, dim: int = 2) -> Tensor:
    centred = vectors - vectors.mean(dim=0)
    _, _, vh = torch.linalg.svd(centred, full_matrices=False)
    return centred @ vh[:dim].T


def bias_direction(vectors: Tensor, pairs: Sequence[tuple[int, int]]) -> Tensor:
    mean = torch.stack([vectors[i] - vectors[j] for i, j in pairs]).mean(dim=0)
    return mean / mean.norm()


def remove_direction(vectors: Tensor, direction: Tensor) -> Tensor:
    along = (vectors @ direction) / (direction @ direction)
    return vectors - along.unsqueeze(-1) * direction


def cooccurrence(sentences: Sequence[Sequence[int]], vocab_size: int, window: int) -> Tensor:
    counts = torch.zeros(vocab_size, vocab_size, dtype=torch.int64)
    for sentence in sentences:
        for i, u in enumerate(sentence):
            for v in sentence[i + 1 : i + 1 + window]:
                counts[u, v] += 1
                counts[v, u] += 1
    return counts


def ppmi(counts: Tensor) -> Tensor:
    expected = counts.sum(dim=1, keepdim=True) * counts.sum(dim=0, keepdim=True)
    pmi = torch.log(counts * counts.sum() / expected)
    return torch.where(counts > 0, pmi.clamp(min=0), 0.0)
