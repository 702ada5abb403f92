"""A right solution, model-written from the handout alone."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Embeddings(nn.Module):
    def __init__(self, vocab_size: int, max_length: int, width: int) -> None:
        super().__init__()
        self.token = nn.Embedding(vocab_size, width)
        self.position = nn.Embedding(max_length, width)

    def forward(self, ids: Tensor, positions: Tensor | None = None) -> Tensor:
        if positions is None:
            positions = torch.arange(ids.shape[-1], device=ids.device)
        return self.token(ids) + self.position(positions)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    centred = x - x.mean(dim=-1, keepdim=True)
    variance = centred.square().mean(dim=-1, keepdim=True)
    return centred * torch.rsqrt(variance + eps) * weight + bias


class LayerNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.weight, self.bias)


def gelu(x: Tensor) -> Tensor:
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def feed_forward(x: Tensor, linear1: nn.Linear, linear2: nn.Linear) -> Tensor:
    return linear2(gelu(linear1(x)))


def _attend(layer, queries, keys, mask, causal):
    future = None
    if causal:
        length = queries.shape[1]
        future = torch.ones(length, length, dtype=torch.bool, device=queries.device).triu(1)
    padding = None if mask is None else ~mask
    out, _ = layer(
        queries, keys, keys, key_padding_mask=padding, attn_mask=future, need_weights=False
    )
    return out


def _residual(x, f, norm, norm_first):
    return x + f(norm(x)) if norm_first else norm(x + f(x))


class EncoderBlock(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, norm_first: bool = True) -> None:
        super().__init__()
        self.norm_first = norm_first
        self.self_attn = nn.MultiheadAttention(width, heads, batch_first=True)
        self.linear1 = nn.Linear(width, hidden)
        self.linear2 = nn.Linear(hidden, width)
        self.norm1 = LayerNorm(width)
        self.norm2 = LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor | None = None, causal: bool = False) -> Tensor:
        def attend(h):
            return _attend(self.self_attn, h, h, mask, causal)

        def ffn(h):
            return feed_forward(h, self.linear1, self.linear2)

        x = _residual(x, attend, self.norm1, self.norm_first)
        return _residual(x, ffn, self.norm2, self.norm_first)


class DecoderBlock(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, norm_first: bool = True) -> None:
        super().__init__()
        self.norm_first = norm_first
        self.self_attn = nn.MultiheadAttention(width, heads, batch_first=True)
        self.multihead_attn = nn.MultiheadAttention(width, heads, batch_first=True)
        self.linear1 = nn.Linear(width, hidden)
        self.linear2 = nn.Linear(hidden, width)
        self.norm1 = LayerNorm(width)
        self.norm2 = LayerNorm(width)
        self.norm3 = LayerNorm(width)

    def forward(self, x: Tensor, memory: Tensor, memory_mask: Tensor | None = None) -> Tensor:
        sublayers = [
            (self.norm1, lambda h: _attend(self.self_attn, h, h, None, True)),
            (self.norm2, lambda h: _attend(self.multihead_attn, h, memory, memory_mask, False)),
            (self.norm3, lambda h: feed_forward(h, self.linear1, self.linear2)),
        ]
        for norm, f in sublayers:
            x = _residual(x, f, norm, self.norm_first)
        return x


class LanguageModel(nn.Module):
    def __init__(
        self, vocab_size: int, max_length: int, width: int, heads: int, layers: int
    ) -> None:
        super().__init__()
        self.embeddings = Embeddings(vocab_size, max_length, width)
        self.blocks = nn.ModuleList(EncoderBlock(width, heads, 4 * width) for _ in range(layers))
        self.final_norm = LayerNorm(width)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.embeddings(ids)
        for block in self.blocks:
            x = block(x, causal=True)
        return F.linear(self.final_norm(x), self.embeddings.token.weight)


class EncoderDecoder(nn.Module):
    def __init__(
        self,
        source_vocab_size: int,
        target_vocab_size: int,
        max_length: int,
        width: int,
        heads: int,
        hidden: int,
        encoder_layers: int,
        decoder_layers: int,
        norm_first: bool = True,
    ) -> None:
        super().__init__()
        layout = (width, heads, hidden, norm_first)
        self.source_embeddings = Embeddings(source_vocab_size, max_length, width)
        self.encoder_blocks = nn.ModuleList(EncoderBlock(*layout) for _ in range(encoder_layers))
        self.encoder_norm = LayerNorm(width)
        self.target_embeddings = Embeddings(target_vocab_size, max_length, width)
        self.decoder_blocks = nn.ModuleList(DecoderBlock(*layout) for _ in range(decoder_layers))
        self.decoder_norm = LayerNorm(width)
        self.output = nn.Linear(width, target_vocab_size)

    def encode(self, source: Tensor, source_mask: Tensor | None = None) -> Tensor:
        x = self.source_embeddings(source)
        for block in self.encoder_blocks:
            x = block(x, source_mask)
        return self.encoder_norm(x)

    def decode(self, target: Tensor, memory: Tensor, source_mask: Tensor | None = None) -> Tensor:
        x = self.target_embeddings(target)
        for block in self.decoder_blocks:
            x = block(x, memory, source_mask)
        return self.output(self.decoder_norm(x))

    def forward(self, source: Tensor, target: Tensor, source_mask: Tensor | None = None) -> Tensor:
        return self.decode(target, self.encode(source, source_mask), source_mask)


def next_token_loss(logits: Tensor, ids: Tensor, mask: Tensor | None = None) -> Tensor:
    targets = ids[..., 1:]
    if mask is not None:
        targets = targets.masked_fill(~mask[..., 1:], -100)
    return F.cross_entropy(logits[..., :-1, :].flatten(0, -2), targets.flatten())


@torch.no_grad()
def generate(
    model: Callable[[Tensor], Tensor],
    prompt: Tensor,
    max_new_tokens: int,
    context_length: int,
    end_id: int | None = None,
) -> Tensor:
    ids = prompt.long()
    done = torch.zeros(len(ids), dtype=torch.bool, device=ids.device)
    for _ in range(max_new_tokens):
        chosen = model(ids[:, -context_length:])[:, -1].argmax(dim=-1)
        if end_id is not None:
            chosen[done] = end_id
            done |= chosen == end_id
        ids = torch.cat([ids, chosen[:, None]], dim=1)
        if done.all():
            break
    return ids
