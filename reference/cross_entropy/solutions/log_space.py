"""A model-written right solution that works in log space and contracts with einsum."""

import torch
from torch.nn import functional


def sigmoid(x):
    return 0.5 * (1 + torch.tanh(x / 2))


def softmax(x, dim=-1):
    return torch.exp(x - torch.logsumexp(x, dim, keepdim=True))


def log_softmax(x, dim=-1):
    return x - torch.logsumexp(x, dim, keepdim=True)


def binary_cross_entropy(logits, targets):
    two_classes = torch.stack([logits, torch.zeros_like(logits)])
    return (torch.logsumexp(two_classes, 0) - targets * logits).sum() / logits.numel()


def cross_entropy(logits, targets, ignore_index=-100):
    ignored = targets == ignore_index
    one_hot = functional.one_hot(targets.masked_fill(ignored, 0), logits.shape[-1])
    true_logits = torch.einsum("...k,...k->...", logits, one_hot.to(logits.dtype))
    losses = torch.logsumexp(logits, -1) - true_logits
    return losses.masked_fill(ignored, 0).sum() / (~ignored).sum()


def _log_or_zero(p):
    return torch.where(p > 0, p, torch.ones_like(p)).log()


def entropy(p):
    return -torch.einsum("...k,...k->...", p, _log_or_zero(p))


def kl_divergence(p, q):
    return -torch.einsum("...k,...k->...", p, _log_or_zero(q)) - entropy(p)


def softmax_backward(grad_output, probs, dim):
    p, upstream = probs.movedim(dim, -1), grad_output.movedim(dim, -1)
    jacobian = torch.diag_embed(p) - torch.einsum("...i,...j->...ij", p, p)
    return torch.einsum("...i,...ij->...j", upstream, jacobian).movedim(-1, dim)


def cross_entropy_backward(probs, targets, ignore_index=-100):
    ignored = (targets == ignore_index)[..., None]
    index = targets[..., None].masked_fill(ignored, 0)
    gradient = probs.scatter(-1, index, probs.gather(-1, index) - 1)
    return gradient.masked_fill(ignored, 0) * (1 / int((~ignored).sum()))


def logistic_gradients(weight, bias, features, targets):
    padded = functional.pad(features, (0, 1), value=1.0)
    logits = torch.einsum("nd,d->n", padded, torch.cat([weight, bias[None]]))
    gradient = torch.einsum("n,nd->d", (sigmoid(logits) - targets) / len(targets), padded)
    return gradient[:-1], gradient[-1]


def train_epoch(weight, bias, features, targets, learning_rate, batch_size):
    parameters, losses = [weight.clone(), bias.clone()], []
    for start in range(0, len(features), batch_size):
        x, y = features[start : start + batch_size], targets[start : start + batch_size]
        logits = torch.einsum("nd,d->n", x, parameters[0]) + parameters[1]
        losses.append(float(binary_cross_entropy(logits, y)))
        for parameter, gradient in zip(parameters, logistic_gradients(*parameters, x, y)):
            parameter.sub_(gradient, alpha=learning_rate)
    return *parameters, losses
