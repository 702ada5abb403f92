"""A model-written right solution that leans on every library call that is allowed."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


def attention_weights(q, k, mask=None):
    root = q.size(-1) ** 0.25
    scores = torch.matmul(q / root, (k / root).mT)
    if mask is not None:
        scores = scores + mask.to(scores.dtype).log()
    return F.log_softmax(scores, dim=-1).exp()


def scaled_dot_product_attention(q, k, v, mask=None):
    batch, num_queries, num_keys = q.shape[:-2], q.size(-2), k.size(-2)
    bias = torch.zeros(*batch, num_queries, num_keys, dtype=q.dtype, device=q.device)
    if mask is not None:
        bias.masked_fill_(mask == 0, float("-inf"))
    bias, q, k, v = (part.reshape(-1, *part.shape[-2:]) for part in (bias, q, k, v))
    scores = torch.baddbmm(bias, q, k.transpose(1, 2), alpha=1 / math.sqrt(q.size(-1)))
    return torch.bmm(F.softmax(scores, dim=2), v).view(*batch, num_queries, -1)


def causal_mask(num_queries, num_keys, device=None):
    lower = np.tri(num_queries, num_keys, num_keys - num_queries, dtype=bool)
    return torch.as_tensor(lower, device=device)


def padding_mask(lengths, num_keys):
    after_the_end = F.one_hot(lengths, num_keys + 1).cumsum(-1)
    return (after_the_end[..., :num_keys] == 0).unsqueeze(-2)


def split_heads(x, num_heads):
    d = x.size(-1) // num_heads
    return x.unfold(-1, d, d).movedim(-2, -3)


def join_heads(x):
    *batch, num_heads, length, d = x.shape
    return x.swapaxes(-2, -3).contiguous().view(*batch, length, num_heads * d)


class MultiHeadAttention(nn.Module):
    def __init__(self, width, num_heads):
        super().__init__()
        self.num_heads = num_heads
        for name in ("query", "key", "value", "output"):
            self.add_module(name, nn.Linear(width, width))

    def project(self, x, context):
        weight = torch.cat([self.key.weight, self.value.weight])
        bias = torch.cat([self.key.bias, self.value.bias])
        parts = (self.query(x), *F.linear(context, weight, bias).chunk(2, dim=-1))
        return [split_heads(part, self.num_heads) for part in parts]

    def attend(self, q, k, v, mask):
        mask = None if mask is None else mask[..., None, :, :]
        return self.output(join_heads(F.scaled_dot_product_attention(q, k, v, mask)))

    def forward(self, x, context=None, mask=None):
        return self.attend(*self.project(x, x if context is None else context), mask)


@torch.no_grad()
def attention_backward(grad_output, q, k, v, mask=None):
    p = attention_weights(q, k, mask)
    # Raising a score pulls the output towards that key's value.
    pulls = v.unsqueeze(-3) - scaled_dot_product_attention(q, k, v, mask).unsqueeze(-2)
    grad_scores = p * torch.linalg.vecdot(pulls, grad_output.unsqueeze(-2))
    root = math.sqrt(q.size(-1))
    return [grad_scores @ k / root, (q.mT @ grad_scores).mT / root, (grad_output.mT @ p).mT]


def sinusoidal_encoding(positions, dim):
    wavelengths = torch.pow(10000, torch.arange(0, dim, 2).float() / dim).to(positions.device)
    angles = positions.unsqueeze(-1) / wavelengths
    table = torch.empty(*positions.shape, dim, device=positions.device)
    table[..., 0::2] = torch.sin(angles)
    table[..., 1::2] = torch.cos(angles[..., : dim // 2])
    return table


def rope(x, positions, base=10000.0):
    d = x.size(-1)
    frequencies = torch.logspace(0, -(d - 2) / d, d // 2, base=base).to(x.device)
    steps = torch.arange(int(positions.max()) + 1, device=x.device)
    angles = torch.outer(steps.float(), frequencies)[positions].repeat_interleave(2, dim=-1)
    quarter_turn = torch.stack([-x[..., 1::2], x[..., 0::2]], dim=-1).reshape(x.shape)
    return x * angles.cos().to(x.dtype) + quarter_turn * angles.sin().to(x.dtype)


class RotarySelfAttention(MultiHeadAttention):
    def __init__(self, width, num_heads, base=10000.0):
        super().__init__(width, num_heads)
        self.base = base

    def forward(self, x, positions, mask=None):
        q, k, v = self.project(x, x)
        positions = positions.expand(x.shape[:-1])[..., None, :]
        return self.attend(rope(q, positions, self.base), rope(k, positions, self.base), v, mask)
