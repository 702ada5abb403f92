"""A model-written right solution that leans on the library calls that are not banned."""

import torch
from torch.nn import functional


def sigmoid(x):
    return torch.exp(-functional.softplus(-x))


def softmax(x, dim=-1):
    return functional.normalize((x - x.max(dim, keepdim=True).values).exp(), p=1, dim=dim)


def log_softmax(x, dim=-1):
    precise = x.double()
    return (precise - precise.logsumexp(dim).unsqueeze(dim)).to(x.dtype)


def binary_cross_entropy(logits, targets):
    return -torch.lerp(
        functional.logsigmoid(-logits), functional.logsigmoid(logits), targets
    ).mean()


def cross_entropy(logits, targets, ignore_index=-100):
    log_probs = torch.log_softmax(logits, -1).reshape(-1, logits.shape[-1])
    targets = targets.flatten()
    (positions,) = torch.nonzero(targets != ignore_index, as_tuple=True)
    return -log_probs[positions, targets[positions]].mean()


def entropy(p):
    return -torch.nansum(p * p.log(), -1)


def kl_divergence(p, q):
    return torch.nansum(p * (p.log() - q.log()), -1)


def softmax_backward(grad_output, probs, dim):
    weighted = probs * grad_output
    return torch.addcmul(weighted, probs, weighted.sum(dim).unsqueeze(dim), value=-1)


def cross_entropy_backward(probs, targets, ignore_index=-100):
    kept = targets != ignore_index
    gradient = torch.zeros_like(probs)
    gradient[kept] = probs[kept] - functional.one_hot(targets[kept], probs.shape[-1])
    return gradient / kept.count_nonzero()


def logistic_gradients(weight, bias, features, targets):
    errors = torch.sigmoid(torch.addmv(bias, features, weight)) - targets
    return (errors[:, None] * features).mean(0), errors.sum() / len(errors)


def train_epoch(weight, bias, features, targets, learning_rate, batch_size):
    losses = []
    for batch in torch.arange(len(targets)).split(batch_size):
        x, y = features[batch], targets[batch]
        losses.append(functional.binary_cross_entropy_with_logits(x.mv(weight) + bias, y))
        steps = logistic_gradients(weight, bias, x, y)
        weight, bias = (
            torch.add(value, step, alpha=-learning_rate)
            for value, step in zip((weight, bias), steps)
        )
    return weight, bias, torch.stack(losses).tolist()
