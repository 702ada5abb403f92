"""A right solution, model-written from the handout alone."""

import torch
from torch import Tensor


def sigmoid(x: Tensor) -> Tensor:
    positive = x >= 0
    e = torch.exp(torch.where(positive, -x, x))
    return torch.where(positive, 1 / (1 + e), e / (1 + e))


def softmax(x: Tensor, dim: int = -1) -> Tensor:
    e = (x - x.amax(dim, keepdim=True).detach()).exp()
    return e / e.sum(dim, keepdim=True)


def log_softmax(x: Tensor, dim: int = -1) -> Tensor:
    return x - torch.logsumexp(x, dim, keepdim=True)


def binary_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    softplus = torch.logaddexp(torch.zeros_like(logits), logits)
    return (softplus - targets * logits).mean()


def cross_entropy(logits: Tensor, targets: Tensor, ignore_index: int = -100) -> Tensor:
    log_probs = log_softmax(logits).reshape(-1, logits.shape[-1])
    flat = targets.reshape(-1)
    rows = torch.nonzero(flat != ignore_index).squeeze(1)
    return -log_probs[rows, flat[rows]].mean()


def entropy(p: Tensor) -> Tensor:
    return -torch.xlogy(p, p).sum(-1)


def kl_divergence(p: Tensor, q: Tensor) -> Tensor:
    return (torch.xlogy(p, p) - torch.xlogy(p, q)).sum(-1)


def softmax_backward(grad_output: Tensor, probs: Tensor, dim: int) -> Tensor:
    return probs * (grad_output - (grad_output * probs).sum(dim, keepdim=True))


def cross_entropy_backward(probs: Tensor, targets: Tensor, ignore_index: int = -100) -> Tensor:
    keep = targets != ignore_index
    classes = torch.arange(probs.shape[-1], device=probs.device)
    onehot = (targets[..., None] == classes).to(probs.dtype)
    return (probs - onehot) * keep[..., None] / keep.sum()


def logistic_gradients(
    weight: Tensor, bias: Tensor, features: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor]:
    error = sigmoid(features @ weight + bias) - targets
    return features.T @ error / len(targets), error.mean()


def train_epoch(
    weight: Tensor,
    bias: Tensor,
    features: Tensor,
    targets: Tensor,
    learning_rate: float,
    batch_size: int,
) -> tuple[Tensor, Tensor, list[float]]:
    losses = []
    for x, y in zip(features.split(batch_size), targets.split(batch_size)):
        losses.append(binary_cross_entropy(x @ weight + bias, y).item())
        grad_weight, grad_bias = logistic_gradients(weight, bias, x, y)
        weight = weight - learning_rate * grad_weight
        bias = bias - learning_rate * grad_bias
    return weight, bias, losses
