"""A right solution, model-written, that spells everything out in Python loops."""

import math

import torch
from torch import nn


def embed(weight, ids):
    if ids.dim() == 0:
        return weight[int(ids)].clone()
    return torch.stack([embed(weight, part) for part in ids])


class Embedding(nn.Module):
    def __init__(self, vocab_size, dim):
        super().__init__()
        self.weight = nn.Parameter(0.1 * torch.randn(vocab_size, dim))

    def forward(self, ids):
        return embed(self.weight, ids)


def one_hot(ids, vocab_size):
    rows = torch.zeros(ids.numel(), vocab_size, dtype=torch.long, device=ids.device)
    for row, word in enumerate(ids.flatten().tolist()):
        rows[row, word] = 1
    return rows.reshape(*ids.shape, vocab_size)


def embed_one_hot(weight, ids):
    return (one_hot(ids, weight.shape[0])[..., None] * weight).sum(-2)


def embed_backward(grad_output, ids, vocab_size):
    dim = grad_output.shape[-1]
    result = torch.zeros(vocab_size, dim, dtype=grad_output.dtype, device=grad_output.device)
    for word, gradient in zip(ids.flatten().tolist(), grad_output.reshape(-1, dim)):
        result[word] += gradient
    return result


def pool(vectors, mask, pooling="sum"):
    if mask.dim() > 1:
        return torch.stack([pool(v, m, pooling) for v, m in zip(vectors, mask)])
    total = vectors.new_zeros(vectors.shape[-1])
    words = 0
    for vector, is_word in zip(vectors, mask.tolist()):
        if is_word:
            total = total + vector
            words += 1
    return total / words if pooling == "mean" and words else total


def bow_scores(weight, bias, ids, pad_id=0):
    if ids.dim() > 1:
        return torch.stack([bow_scores(weight, bias, part, pad_id) for part in ids])
    scores = bias.clone()
    for word in ids.tolist():
        if word != pad_id:
            scores = scores + weight[word]
    return scores


def perceptron_update(weight, bias, ids, label, pad_id=0):
    scores = bow_scores(weight, bias, ids, pad_id).tolist()
    guess = scores.index(max(scores))
    if guess == label:
        return weight, bias
    weight, bias = weight.clone(), bias.clone()
    for word in ids.tolist():
        if word != pad_id:
            weight[word, label] += 1
            weight[word, guess] -= 1
    bias[label] += 1
    bias[guess] -= 1
    return weight, bias


class BoW(nn.Module):
    def __init__(self, vocab_size, num_classes, pad_id=0):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(vocab_size, num_classes))
        self.bias = nn.Parameter(torch.zeros(num_classes))
        self.pad_id = pad_id

    def forward(self, ids):
        return bow_scores(self.weight, self.bias, ids, self.pad_id)


class CBoW(nn.Module):
    def __init__(self, vocab_size, dim, num_classes, pad_id=0, pooling="sum"):
        super().__init__()
        self.embedding = Embedding(vocab_size, dim)
        self.output = nn.Linear(dim, num_classes)
        self.pad_id = pad_id
        self.pooling = pooling

    def forward(self, ids):
        if ids.dim() > 1:
            return torch.stack([self(part) for part in ids])
        s = pool(self.embedding(ids), ids.ne(self.pad_id), self.pooling)
        return self.output.weight @ s + self.output.bias


class DeepCBoW(nn.Module):
    def __init__(self, vocab_size, dim, hidden_dim, num_classes, pad_id=0, pooling="sum"):
        super().__init__()
        self.embedding = Embedding(vocab_size, dim)
        self.hidden = nn.Linear(dim, hidden_dim)
        self.output = nn.Linear(hidden_dim, num_classes)
        self.pad_id = pad_id
        self.pooling = pooling

    def forward(self, ids):
        if ids.dim() > 1:
            return torch.stack([self(part) for part in ids])
        s = pool(self.embedding(ids), ids.ne(self.pad_id), self.pooling)
        h = (self.hidden.weight @ s + self.hidden.bias).tanh()
        return self.output.weight @ h + self.output.bias


def collapse(layers):
    if len(layers) == 1:
        return layers[0]
    (w1, b1), (w2, b2) = layers[0], collapse(layers[1:])
    return torch.mm(w2, w1), torch.mv(w2, b1) + b2


def train(model, batches, learning_rate, epochs):
    history = []
    for inputs, labels in list(batches) * epochs:
        loss = 0
        for scores, label in zip(model(inputs), labels.tolist()):
            loss = loss + (torch.logsumexp(scores, 0) - scores[label]) / len(labels)
        loss.backward()
        for p in model.parameters():
            p.data = p.data - learning_rate * p.grad
            p.grad.zero_()
        history.append(loss.item())
    return history


def dot(u, v):
    return sum(x * y for x, y in zip(u, v))


def cosine(u, v):
    lengths = math.hypot(*u) * math.hypot(*v)
    return dot(u, v) / lengths if lengths else 0.0


def ranked(rows, query, exclude):
    scored = [(cosine(row, query), i) for i, row in enumerate(rows) if i not in exclude]
    return sorted(scored, reverse=True)


def neighbours(vectors, query, k, exclude=()):
    cosines, ids = zip(*ranked(vectors.tolist(), query.tolist(), exclude)[:k])
    return torch.tensor(ids, device=vectors.device), vectors.new_tensor(cosines)


def analogy(vectors, a, b, c, k=1):
    rows = [[x / math.hypot(*row) for x in row] for row in vectors.tolist()]
    target = [y - x + z for x, y, z in zip(rows[a], rows[b], rows[c])]
    return [i for _, i in ranked(rows, target, {a, b, c})[:k]]


def project(vectors, dim=2):
    x = vectors - sum(vectors) / len(vectors)
    covariance = sum(torch.outer(row, row) for row in x) / (len(x) - 1)
    _, axes = torch.linalg.eigh(covariance)
    return torch.stack([x @ axes[:, -1 - i] for i in range(dim)], dim=1)


def bias_direction(vectors, pairs):
    total = 0
    for first, second in pairs:
        total = total + vectors[first] - vectors[second]
    return total / (total**2).sum().sqrt()


def remove_direction(vectors, direction):
    if vectors.dim() > 1:
        return torch.stack([remove_direction(part, direction) for part in vectors])
    return vectors - dot(vectors, direction) / dot(direction, direction) * direction


def cooccurrence(sentences, vocab_size, window):
    table = torch.zeros(vocab_size, vocab_size, dtype=torch.long)
    for words in sentences:
        for i in range(len(words)):
            for j in range(max(0, i - window), min(len(words), i + window + 1)):
                if i != j:
                    table[words[i], words[j]] += 1
    return table


def ppmi(counts):
    rows = counts.tolist()
    row_sums, column_sums = [sum(row) for row in rows], [sum(column) for column in zip(*rows)]
    total = sum(row_sums)
    result = torch.zeros_like(counts)
    for u, row in enumerate(rows):
        for v, count in enumerate(row):
            if count:
                result[u, v] = max(0.0, math.log(count * total / (row_sums[u] * column_sums[v])))
    return result
