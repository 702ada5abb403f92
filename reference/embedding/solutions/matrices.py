"""A right solution, model-written, that makes a matrix product of whatever it can."""

import torch
import torch.nn.functional as F
from torch import nn


def embed(weight, ids):
    return weight.index_select(0, ids.flatten()).reshape(*ids.shape, weight.size(1))


class Embedding(nn.Module):
    def __init__(self, vocab_size, dim):
        super().__init__()
        self.weight = nn.Parameter(0.1 * torch.randn(vocab_size, dim))

    def forward(self, ids):
        return self.weight[ids, :]


def one_hot(ids, vocab_size):
    return ids.new_zeros(*ids.shape, vocab_size).scatter_(-1, ids[..., None], 1)


def embed_one_hot(weight, ids):
    return torch.einsum("...v,vd->...d", one_hot(ids, weight.size(0)).type_as(weight), weight)


def embed_backward(grad_output, ids, vocab_size):
    chosen = F.one_hot(ids.flatten(), vocab_size).to(grad_output)
    return chosen.T @ grad_output.reshape(len(chosen), -1)


def pool(vectors, mask, pooling="sum"):
    shares = mask.to(vectors.dtype)
    if pooling == "mean":
        shares = shares / (shares.sum(-1, keepdim=True) + 1e-9)
    return torch.einsum("...t,...td->...d", shares, vectors)


def word_counts(ids, pad_id, like):
    bag = like.new_zeros(*ids.shape[:-1], like.size(0))
    return bag.scatter_add(-1, ids, (ids != pad_id).to(like.dtype))


def bow_scores(weight, bias, ids, pad_id=0):
    return F.linear(word_counts(ids, pad_id, weight), weight.T, bias)


def perceptron_update(weight, bias, ids, label, pad_id=0):
    classes = torch.eye(len(bias), dtype=bias.dtype, device=bias.device)
    error = classes[label] - classes[int(torch.argmax(bow_scores(weight, bias, ids, pad_id)))]
    return torch.addr(weight, word_counts(ids, pad_id, weight), error), bias + error


class BoW(nn.Module):
    def __init__(self, vocab_size, num_classes, pad_id=0):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(vocab_size, num_classes))
        self.bias = nn.Parameter(torch.zeros(num_classes))
        self.pad_id = pad_id

    def forward(self, ids):
        return bow_scores(self.weight, self.bias, ids, self.pad_id)


def sentence_vectors(model, ids):
    bag = word_counts(ids, model.pad_id, model.embedding.weight)
    if model.pooling == "mean":
        bag = F.normalize(bag, p=1, dim=-1)
    return bag @ model.embedding.weight


class CBoW(nn.Module):
    def __init__(self, vocab_size, dim, num_classes, pad_id=0, pooling="sum"):
        super().__init__()
        self.embedding = Embedding(vocab_size, dim)
        self.output = nn.Linear(dim, num_classes)
        self.pad_id = pad_id
        self.pooling = pooling

    def forward(self, ids):
        return self.output(sentence_vectors(self, ids))


class DeepCBoW(nn.Module):
    def __init__(self, vocab_size, dim, hidden_dim, num_classes, pad_id=0, pooling="sum"):
        super().__init__()
        self.embedding = Embedding(vocab_size, dim)
        self.hidden = nn.Linear(dim, hidden_dim)
        self.output = nn.Linear(hidden_dim, num_classes)
        self.pad_id = pad_id
        self.pooling = pooling

    def forward(self, ids):
        before = self.hidden(sentence_vectors(self, ids))
        return self.output(2 * torch.sigmoid(2 * before) - 1)


def collapse(layers):
    first = layers[0][0]
    # The columns of [W | b] are where the axes and the origin have been sent so far.
    images = torch.eye(first.size(1), first.size(1) + 1, dtype=first.dtype, device=first.device)
    for w, b in layers:
        images = w @ images + F.pad(b[:, None], (first.size(1), 0))
    return images[:, :-1], images[:, -1]


def train(model, batches, learning_rate, epochs):
    parameters = list(model.parameters())
    history = []
    for step in range(epochs * len(batches)):
        inputs, labels = batches[step % len(batches)]
        loss = F.nll_loss(F.log_softmax(model(inputs), dim=1), labels)
        for p, gradient in zip(parameters, torch.autograd.grad(loss, parameters)):
            p.data.add_(gradient, alpha=-learning_rate)
        history.append(float(loss.detach()))
    return history


def neighbours(vectors, query, k, exclude=()):
    cosines = torch.mv(vectors, query) / (vectors.norm(dim=1) * query.norm()).clamp_min(1e-8)
    order = [i for i in cosines.argsort(descending=True).tolist() if i not in exclude]
    ids = torch.tensor(order[:k], device=vectors.device)
    return ids, cosines[ids]


def analogy(vectors, a, b, c, k=1):
    unit = F.normalize(vectors, dim=1)
    to_a, to_b, to_c = unit[[a, b, c]] @ unit.T
    order = (to_c + to_b - to_a).topk(k + 3).indices.tolist()
    return [i for i in order if i not in (a, b, c)][:k]


def project(vectors, dim=2):
    u, s, _ = torch.linalg.svd(vectors - vectors.mean(0, keepdim=True), full_matrices=False)
    return (u * s)[:, :dim]


def bias_direction(vectors, pairs):
    firsts, seconds = map(list, zip(*pairs))
    return F.normalize(vectors[firsts].mean(0) - vectors[seconds].mean(0), dim=0)


def remove_direction(vectors, direction):
    unit = direction / torch.linalg.vector_norm(direction)
    identity = torch.eye(len(unit), dtype=unit.dtype, device=unit.device)
    return vectors @ (identity - torch.outer(unit, unit))


def cooccurrence(sentences, vocab_size, window):
    table = torch.zeros(vocab_size, vocab_size, dtype=torch.long)
    for words in filter(None, sentences):
        rows = F.one_hot(torch.tensor(words), vocab_size)
        band = torch.ones(len(words), len(words), dtype=torch.long).triu(1).tril(window)
        table += rows.T @ (band + band.T) @ rows
    return table


def ppmi(counts):
    joint = counts / counts.sum()
    pmi = joint.log() - joint.sum(1).log()[:, None] - joint.sum(0).log()[None, :]
    return torch.relu(pmi.nan_to_num(nan=0.0, neginf=0.0))
