"""A model-written right solution: loops, whole Jacobians and rotation matrices."""

import itertools
import math

import torch
from torch import nn


def unnormalised_rows(q, k, mask):
    """For each query, its index and exp(score - largest visible score) for every key."""
    for index in itertools.product(*map(range, q.shape[:-1])):
        scores = (k[index[:-1]] * q[index]).sum(-1) / q.shape[-1] ** 0.5
        if mask is not None:
            visible = mask.expand(*q.shape[:-1], k.shape[-2])[index]
            scores = torch.where(visible, scores, torch.finfo(scores.dtype).min)
        yield index, torch.exp(scores - scores.max())


def attention_weights(q, k, mask=None):
    rows = [row / row.sum() for _, row in unnormalised_rows(q, k, mask)]
    return torch.stack(rows).reshape(*q.shape[:-1], k.shape[-2])


def scaled_dot_product_attention(q, k, v, mask=None):
    output = q.new_zeros(*q.shape[:-1], v.shape[-1])
    for index, row in unnormalised_rows(q, k, mask):
        output[index] = (row[:, None] * v[index[:-1]]).sum(0) / row.sum()
    return output


def causal_mask(num_queries, num_keys, device=None):
    earlier = num_keys - num_queries
    rows = [[key <= earlier + query for key in range(num_keys)] for query in range(num_queries)]
    return torch.tensor(rows, device=device)


def padding_mask(lengths, num_keys):
    rows = [[True] * n + [False] * (num_keys - n) for n in lengths.flatten().tolist()]
    return torch.tensor(rows, device=lengths.device).reshape(*lengths.shape, 1, num_keys)


def split_heads(x, num_heads):
    return torch.stack(x.chunk(num_heads, dim=-1), dim=-3)


def join_heads(x):
    return torch.cat(x.unbind(-3), dim=-1)


class MultiHeadAttention(nn.Module):
    def __init__(self, width, num_heads):
        super().__init__()
        self.num_heads = num_heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)

    def each_head(self, x, context):
        projected = (self.query(x), self.key(context), self.value(context))
        return zip(*(part.chunk(self.num_heads, dim=-1) for part in projected))

    def forward(self, x, context=None, mask=None):
        heads = []
        for q, k, v in self.each_head(x, x if context is None else context):
            heads.append(scaled_dot_product_attention(q, k, v, mask))
        return self.output(torch.cat(heads, dim=-1))


def attention_backward(grad_output, q, k, v, mask=None):
    grad_q, grad_k, grad_v = torch.zeros_like(q), torch.zeros_like(k), torch.zeros_like(v)
    for index, row in unnormalised_rows(q, k, mask):
        example, p = index[:-1], row / row.sum()
        jacobian = torch.diag(p) - torch.outer(p, p)
        grad_products = jacobian @ (v[example] @ grad_output[index]) / math.sqrt(q.shape[-1])
        grad_q[index] = grad_products @ k[example]
        grad_k[example] += torch.outer(grad_products, q[index])
        grad_v[example] += torch.outer(p, grad_output[index])
    return grad_q, grad_k, grad_v


def sinusoidal_encoding(positions, dim):
    rows = [
        [(math.cos if j % 2 else math.sin)(p / 10000 ** ((j - j % 2) / dim)) for j in range(dim)]
        for p in positions.flatten().tolist()
    ]
    table = torch.tensor(rows, dtype=torch.float32, device=positions.device)
    return table.reshape(*positions.shape, dim)


def rope(x, positions, base=10000.0):
    d = x.shape[-1]
    rotations = x.new_zeros(*positions.shape, d, d)
    for j in range(0, d, 2):
        angle = positions.double() / base ** (j / d)
        rotations[..., j, j] = rotations[..., j + 1, j + 1] = angle.cos()
        rotations[..., j + 1, j] = angle.sin()
        rotations[..., j, j + 1] = -angle.sin()
    return (rotations @ x.unsqueeze(-1)).squeeze(-1)


class RotarySelfAttention(MultiHeadAttention):
    def __init__(self, width, num_heads, base=10000.0):
        super().__init__(width, num_heads)
        self.base = base

    def forward(self, x, positions, mask=None):
        heads = []
        for q, k, v in self.each_head(x, x):
            q, k = rope(q, positions, self.base), rope(k, positions, self.base)
            heads.append(scaled_dot_product_attention(q, k, v, mask))
        return self.output(torch.cat(heads, dim=-1))
