"""A model-written right solution that takes one row or one example at a time."""

import torch


def _rows(x, dim=-1):
    return x.movedim(dim, -1).reshape(-1, x.shape[dim]).unbind()


def _from_rows(rows, like, dim=-1):
    return torch.stack(rows).reshape(like.movedim(dim, -1).shape).movedim(-1, dim)


def sigmoid(x):
    result = torch.empty_like(x)
    negative = x < 0
    result[negative] = x[negative].exp() / (1 + x[negative].exp())
    result[~negative] = 1 / (1 + (-x[~negative]).exp())
    return result


def softmax(x, dim=-1):
    rows = []
    for row in _rows(x, dim):
        weights = torch.exp(row - row.max().item())
        rows.append(weights * weights.sum().reciprocal())
    return _from_rows(rows, x, dim)


def log_softmax(x, dim=-1):
    rows = []
    for row in _rows(x, dim):
        largest = row.max().detach()
        rows.append(row - (largest + torch.log(torch.exp(row - largest).sum())))
    return _from_rows(rows, x, dim)


def binary_cross_entropy(logits, targets):
    losses = []
    for x, y in zip(logits.reshape(-1).unbind(), targets.reshape(-1).unbind()):
        if x > 0:
            losses.append((1 - y) * x + torch.log(1 + torch.exp(-x)))
        else:
            losses.append(torch.log(1 + torch.exp(x)) - y * x)
    return torch.stack(losses).mean()


def cross_entropy(logits, targets, ignore_index=-100):
    losses = [
        -log_softmax(row)[target]
        for row, target in zip(_rows(logits), targets.reshape(-1).tolist())
        if target != ignore_index
    ]
    return sum(losses) / len(losses)


def entropy(p):
    entropies = [torch.dot(row[row > 0], (1 / row[row > 0]).log()) for row in _rows(p)]
    return torch.stack(entropies).reshape(p.shape[:-1])


def kl_divergence(p, q):
    divergences = []
    for p_row, q_row in zip(_rows(p), _rows(q)):
        support = p_row > 0
        divergences.append(torch.dot(p_row[support], (p_row[support] / q_row[support]).log()))
    return torch.stack(divergences).reshape(p.shape[:-1])


def softmax_backward(grad_output, probs, dim):
    pairs = zip(_rows(grad_output, dim), _rows(probs, dim))
    return _from_rows([g * p - torch.dot(g, p) * p for g, p in pairs], probs, dim)


def cross_entropy_backward(probs, targets, ignore_index=-100):
    classes = targets.reshape(-1).tolist()
    count = len(classes) - classes.count(ignore_index)
    rows = []
    for row, target in zip(_rows(probs), classes):
        if target == ignore_index:
            rows.append(torch.zeros_like(row))
        else:
            rows.append(row / count)
            rows[-1][target] -= 1 / count
    return _from_rows(rows, probs)


def logistic_gradients(weight, bias, features, targets):
    grad_weight, grad_bias = torch.zeros_like(weight), torch.zeros_like(bias)
    for x, y in zip(features, targets):
        error = sigmoid(torch.dot(weight, x) + bias) - y
        grad_weight += error * x
        grad_bias += error
    return grad_weight / len(targets), grad_bias / len(targets)


def train_epoch(weight, bias, features, targets, learning_rate, batch_size):
    losses = []
    while len(targets):
        x, features = features[:batch_size], features[batch_size:]
        y, targets = targets[:batch_size], targets[batch_size:]
        logits = torch.stack([torch.dot(weight, example) + bias for example in x])
        losses.append(binary_cross_entropy(logits, y).item())
        for example, error in zip(x, sigmoid(logits) - y):
            weight = weight - learning_rate / len(y) * error * example
            bias = bias - learning_rate / len(y) * error
    return weight, bias, losses
