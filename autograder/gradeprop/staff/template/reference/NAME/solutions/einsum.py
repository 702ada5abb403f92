"""Another right solution, model-written."""

import torch


def length(x):
    return torch.einsum("...d,...d->...", x, x) ** 0.5


def direction(x):
    return x * x.square().sum(-1, keepdim=True).rsqrt()
