"""A right solution (model-written): fused library calls, additive masks and a fixed buffer."""

import math
from collections.abc import Callable
from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def fused_attention(layer, queries, context, mask, causal):
    width = layer.embed_dim
    q = F.linear(queries, layer.in_proj_weight[:width], layer.in_proj_bias[:width])
    k, v = F.linear(context, layer.in_proj_weight[width:], layer.in_proj_bias[width:]).chunk(2, -1)
    q, k, v = (part.unflatten(-1, (layer.num_heads, -1)).transpose(1, 2) for part in (q, k, v))
    if mask is None:
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=causal)
    else:
        bias = q.new_zeros(len(q), 1, q.shape[2], k.shape[2])
        bias = bias.masked_fill(~mask[:, None, None], -math.inf)
        if causal:
            bias = bias + torch.full_like(bias, -math.inf).triu(1)
        mixed = F.scaled_dot_product_attention(q, k, v, bias)
    return layer.out_proj(mixed.transpose(1, 2).flatten(2))


def norms_around(block, norm):
    """The steps before a sublayer and after its residual sum."""
    return (norm, nn.Identity()) if block.norm_first else (nn.Identity(), norm)


class Embeddings(nn.Module):
    def __init__(self, vocab_size: int, max_length: int, width: int) -> None:
        super().__init__()
        self.token = nn.Embedding(vocab_size, width)
        self.position = nn.Embedding(max_length, width)
        self.register_buffer("counting", torch.arange(max_length))

    def forward(self, ids: Tensor, positions: Tensor | None = None) -> Tensor:
        if positions is None:
            positions = self.counting[: ids.size(-1)]
        return torch.add(
            F.embedding(positions.expand_as(ids), self.position.weight),
            F.embedding(ids, self.token.weight),
        )


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    variance, mean = torch.var_mean(x, -1, correction=0, keepdim=True)
    return torch.addcmul(bias, (x - mean) * torch.rsqrt(variance + eps), weight)


class LayerNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.weight, self.bias)


def gelu(x: Tensor) -> Tensor:
    half = x / 2
    return half + half * (0.7978845608028654 * x + 0.035677408136300125 * x.pow(3)).tanh()


def feed_forward(x: Tensor, linear1: nn.Linear, linear2: nn.Linear) -> Tensor:
    hidden = torch.addmm(linear1.bias, x.reshape(-1, x.size(-1)), linear1.weight.t())
    return linear2(F.gelu(hidden, approximate="tanh")).reshape(x.shape)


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
        before, after = norms_around(self, self.norm1)
        h = before(x)
        x = after(x + fused_attention(self.self_attn, h, h, mask, causal))
        before, after = norms_around(self, self.norm2)
        return after(x + self.linear2(gelu(self.linear1(before(x)))))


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
        future = nn.Transformer.generate_square_subsequent_mask(x.size(1), x.device, x.dtype)
        before, after = norms_around(self, self.norm1)
        h = before(x)
        attended, _ = self.self_attn(h, h, h, attn_mask=future, is_causal=True, need_weights=False)
        x = after(x + attended)
        before, after = norms_around(self, self.norm2)
        x = after(x + fused_attention(self.multihead_attn, before(x), memory, memory_mask, False))
        before, after = norms_around(self, self.norm3)
        return after(x + self.linear2(gelu(self.linear1(before(x)))))


class LanguageModel(nn.Module):
    def __init__(
        self, vocab_size: int, max_length: int, width: int, heads: int, layers: int
    ) -> None:
        super().__init__()
        self.embeddings = Embeddings(vocab_size, max_length, width)
        self.blocks = nn.ModuleList(EncoderBlock(width, heads, 4 * width) for _ in range(layers))
        self.final_norm = LayerNorm(width)

    def forward(self, ids: Tensor) -> Tensor:
        real = torch.ones_like(ids, dtype=torch.bool)
        top = reduce(lambda h, block: block(h, real, True), self.blocks, self.embeddings(ids))
        return F.linear(self.final_norm(top), self.embeddings.token.weight)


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
        real = torch.ones_like(source, dtype=torch.bool) if source_mask is None else source_mask
        bottom = self.source_embeddings(source)
        return self.encoder_norm(
            reduce(lambda h, block: block(h, real), self.encoder_blocks, bottom)
        )

    def decode(self, target: Tensor, memory: Tensor, source_mask: Tensor | None = None) -> Tensor:
        top = reduce(
            lambda h, block: block(h, memory=memory, memory_mask=source_mask),
            self.decoder_blocks,
            self.target_embeddings(target),
        )
        return F.linear(self.decoder_norm(top), self.output.weight, self.output.bias)

    def forward(self, source: Tensor, target: Tensor, source_mask: Tensor | None = None) -> Tensor:
        return self.decode(target, self.encode(source, source_mask), source_mask)


def next_token_loss(logits: Tensor, ids: Tensor, mask: Tensor | None = None) -> Tensor:
    labels = ids if mask is None else torch.where(mask, ids, -100)
    labels = F.pad(labels, (0, 1), value=-100)[..., 1:]
    return nn.CrossEntropyLoss()(logits.flatten(0, -2), labels.flatten())


@torch.no_grad()
def generate(
    model: Callable[[Tensor], Tensor],
    prompt: Tensor,
    max_new_tokens: int,
    context_length: int,
    end_id: int | None = None,
) -> Tensor:
    start = prompt.size(1)
    buffer = F.pad(prompt, (0, max_new_tokens), value=end_id or 0)
    active = torch.arange(len(prompt), device=prompt.device)
    for end in range(start, start + max_new_tokens):
        window = buffer[active, max(0, end - context_length) : end]
        best = model(window)[:, -1].max(-1).indices
        buffer[active, end] = best
        if end_id is not None:
            active = active[best != end_id]
        if len(active) == 0:
            return buffer[:, : end + 1]
    return buffer
