"""A model-written right solution: einsum, log-sum-exp, an additive mask and complex numbers."""

import math

import torch
from torch import nn


def log_weights(q, k, mask):
    scores = torch.einsum("...td,...sd->...ts", q * q.shape[-1] ** -0.5, k)
    if mask is not None:
        scores = scores + (1 - mask.to(scores.dtype)) * -1e9
    return scores - torch.logsumexp(scores, dim=-1, keepdim=True)


def attention_weights(q, k, mask=None):
    return log_weights(q, k, mask).exp()


def scaled_dot_product_attention(q, k, v, mask=None):
    return torch.einsum("...ts,...se->...te", log_weights(q, k, mask).exp(), v)


def causal_mask(num_queries, num_keys, device=None):
    square = torch.ones(num_keys, num_keys, dtype=torch.bool, device=device).tril()
    return square[-num_queries:]


def padding_mask(lengths, num_keys):
    counts = torch.ones(*lengths.shape, 1, num_keys, device=lengths.device).cumsum(-1)
    return counts <= lengths.reshape(*lengths.shape, 1, 1)


def split_heads(x, num_heads):
    return torch.einsum("...thd->...htd", x.reshape(*x.shape[:-1], num_heads, -1))


def join_heads(x):
    by_token = torch.einsum("...htd->...thd", x)
    return by_token.reshape(*by_token.shape[:-2], -1)


class Projections(nn.Module):
    def __init__(self, width, num_heads):
        super().__init__()
        self.num_heads = num_heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))

    def heads_first(self, layer, x):
        """(H, ..., T, d): with the heads in front, masks and positions broadcast as they are."""
        weight = layer.weight.reshape(self.num_heads, -1, x.shape[-1])
        projected = torch.einsum("...tw,hdw->...thd", x, weight)
        return (projected + layer.bias.reshape(self.num_heads, -1)).movedim(-2, 0)

    def mix(self, heads):
        weight = self.output.weight.reshape(-1, self.num_heads, heads.shape[-1])
        return torch.einsum("h...td,whd->...tw", heads, weight) + self.output.bias


class MultiHeadAttention(Projections):
    def forward(self, x, context=None, mask=None):
        source = x if context is None else context
        q = self.heads_first(self.query, x)
        k, v = self.heads_first(self.key, source), self.heads_first(self.value, source)
        return self.mix(scaled_dot_product_attention(q, k, v, mask))


def attention_backward(grad_output, q, k, v, mask=None):
    p = attention_weights(q, k, mask)
    # FlashAttention's identity: a row's shared term is grad_output · output.
    shared = (grad_output * (p @ v)).sum(-1, keepdim=True)
    grad_scores = p * torch.einsum("...te,...se->...ts", grad_output, v) - p * shared
    scale = q.shape[-1] ** -0.5
    return (
        torch.einsum("...ts,...sd->...td", grad_scores, k * scale),
        torch.einsum("...ts,...td->...sd", grad_scores, q * scale),
        torch.einsum("...ts,...te->...se", p, grad_output),
    )


def angles_of(positions, dim, base):
    steps = torch.arange(0, dim, 2, device=positions.device).float()
    return positions.float().unsqueeze(-1) * torch.exp(steps * (-math.log(base) / dim))


def sinusoidal_encoding(positions, dim):
    angles = angles_of(positions, dim, 10000.0)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)[..., :dim]


def rope(x, positions, base=10000.0):
    angles = angles_of(positions, x.shape[-1], base)
    points = torch.complex(x[..., 0::2], x[..., 1::2])
    turned = points * torch.polar(torch.ones_like(angles), angles)
    return torch.view_as_real(turned).reshape(x.shape)


class RotarySelfAttention(Projections):
    def __init__(self, width, num_heads, base=10000.0):
        super().__init__(width, num_heads)
        self.base = base

    def forward(self, x, positions, mask=None):
        q, k, v = (self.heads_first(layer, x) for layer in (self.query, self.key, self.value))
        q, k = rope(torch.stack([q, k]), positions, self.base)
        return self.mix(scaled_dot_product_attention(q, k, v, mask))
