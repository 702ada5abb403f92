"""A right solution, model-written from the handout alone."""

import math

import torch
from torch import Tensor, nn


def attention_weights(q: Tensor, k: Tensor, mask: Tensor | None = None) -> Tensor:
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    if mask is not None:
        scores = scores.masked_fill(~mask, -math.inf)
    return scores.softmax(-1)


def scaled_dot_product_attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None
) -> Tensor:
    return attention_weights(q, k, mask) @ v


def causal_mask(num_queries: int, num_keys: int, device: torch.device | None = None) -> Tensor:
    allowed = torch.ones(num_queries, num_keys, dtype=torch.bool, device=device)
    return allowed.tril(num_keys - num_queries)


def padding_mask(lengths: Tensor, num_keys: int) -> Tensor:
    return torch.arange(num_keys, device=lengths.device) < lengths[..., None, None]


def split_heads(x: Tensor, num_heads: int) -> Tensor:
    return x.unflatten(-1, (num_heads, -1)).transpose(-3, -2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(-3, -2).flatten(-2)


class MultiHeadAttention(nn.Module):
    def __init__(self, width: int, num_heads: int) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)

    def forward(
        self, x: Tensor, context: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        source = x if context is None else context
        q = split_heads(self.query(x), self.num_heads)
        k = split_heads(self.key(source), self.num_heads)
        v = split_heads(self.value(source), self.num_heads)
        head_mask = None if mask is None else mask.unsqueeze(-3)
        return self.output(join_heads(scaled_dot_product_attention(q, k, v, head_mask)))


def attention_backward(
    grad_output: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    p = attention_weights(q, k, mask)
    grad_p = grad_output @ v.mT
    grad_scores = p * (grad_p - (grad_p * p).sum(-1, keepdim=True)) / math.sqrt(q.shape[-1])
    return grad_scores @ k, grad_scores.mT @ q, p.mT @ grad_output


def _angles(positions: Tensor, dim: int, base: float) -> Tensor:
    even = torch.arange(0, dim, 2, dtype=torch.float64, device=positions.device)
    return positions[..., None] * base ** (-even / dim)


def sinusoidal_encoding(positions: Tensor, dim: int) -> Tensor:
    angles = _angles(positions, dim, 10000.0)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)[..., :dim].float()


def rope(x: Tensor, positions: Tensor, base: float = 10000.0) -> Tensor:
    angles = _angles(positions, x.shape[-1], base)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    a, b = x[..., 0::2], x[..., 1::2]
    return torch.stack([a * cos - b * sin, a * sin + b * cos], -1).flatten(-2)


class RotarySelfAttention(nn.Module):
    def __init__(self, width: int, num_heads: int, base: float = 10000.0) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.base = base
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor, positions: Tensor, mask: Tensor | None = None) -> Tensor:
        q, k, v = (split_heads(f(x), self.num_heads) for f in (self.query, self.key, self.value))
        positions = positions.unsqueeze(-2)
        q, k = rope(q, positions, self.base), rope(k, positions, self.base)
        if mask is not None:
            mask = mask.unsqueeze(-3)
        return self.output(join_heads(scaled_dot_product_attention(q, k, v, mask)))
