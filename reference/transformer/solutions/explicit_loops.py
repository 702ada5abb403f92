"""A right solution (model-written): attention head by head, and loops over rows and positions."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn


def attention(layer, queries, context, visible):
    """`visible` broadcasts to (B, T, S), and is True where a query may see a key."""
    matrices, biases = layer.in_proj_weight.chunk(3), layer.in_proj_bias.chunk(3)
    q, k, v = (
        torch.einsum("btd,ed->bte", source, matrix) + bias
        for source, matrix, bias in zip((queries, context, context), matrices, biases)
    )
    heads = []
    for start in range(0, layer.embed_dim, layer.head_dim):
        head = slice(start, start + layer.head_dim)
        scores = torch.einsum("btd,bsd->bts", q[..., head], k[..., head]) * layer.head_dim**-0.5
        if visible is not None:
            scores = torch.where(visible, scores, -math.inf)
        heads.append((scores - scores.logsumexp(-1, keepdim=True)).exp() @ v[..., head])
    return layer.out_proj(torch.cat(heads, -1))


def past_and_present(x):
    time = torch.arange(x.shape[1], device=x.device)
    return time[:, None] >= time[None, :]


def run_sublayers(x, norm_first, *sublayers):
    for norm, sublayer in sublayers:
        x = sublayer(norm(x)) + x if norm_first else norm(sublayer(x) + x)
    return x


class Embeddings(nn.Module):
    def __init__(self, vocab_size: int, max_length: int, width: int) -> None:
        super().__init__()
        self.token = nn.Embedding(vocab_size, width)
        self.position = nn.Embedding(max_length, width)

    def forward(self, ids: Tensor, positions: Tensor | None = None) -> Tensor:
        tokens = self.token.weight[ids]
        if positions is not None:
            return tokens + self.position.weight[positions]
        return torch.stack(
            [tokens[..., t, :] + self.position.weight[t] for t in range(ids.shape[-1])], -2
        )


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    rows = []
    for row in x.reshape(-1, x.shape[-1]):
        deviation = row - row.sum() / len(row)
        rows.append(weight * deviation * (deviation @ deviation / len(row) + eps) ** -0.5 + bias)
    return torch.stack(rows).reshape(x.shape)


class LayerNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.weight, self.bias)


def gelu(x: Tensor) -> Tensor:
    return x * torch.sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))


def feed_forward(x: Tensor, linear1: nn.Linear, linear2: nn.Linear) -> Tensor:
    hidden = gelu(torch.einsum("...d,hd->...h", x, linear1.weight) + linear1.bias)
    return torch.einsum("...h,dh->...d", hidden, linear2.weight) + linear2.bias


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
        visible = past_and_present(x) if causal else None
        if mask is not None:
            visible = mask[:, None, :] if visible is None else visible & mask[:, None, :]
        return run_sublayers(
            x,
            self.norm_first,
            (self.norm1, lambda h: attention(self.self_attn, h, h, visible)),
            (self.norm2, lambda h: feed_forward(h, self.linear1, self.linear2)),
        )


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
        visible = None if memory_mask is None else memory_mask.unsqueeze(1)
        return run_sublayers(
            x,
            self.norm_first,
            (self.norm1, lambda h: attention(self.self_attn, h, h, past_and_present(h))),
            (self.norm2, lambda h: attention(self.multihead_attn, h, memory, visible)),
            (self.norm3, lambda h: feed_forward(h, self.linear1, self.linear2)),
        )


class LanguageModel(nn.Module):
    def __init__(
        self, vocab_size: int, max_length: int, width: int, heads: int, layers: int
    ) -> None:
        super().__init__()
        self.embeddings = Embeddings(vocab_size, max_length, width)
        self.blocks = nn.ModuleList(EncoderBlock(width, heads, 4 * width) for _ in range(layers))
        self.final_norm = LayerNorm(width)

    def forward(self, ids: Tensor) -> Tensor:
        rows = []
        for row in ids:
            state = self.embeddings(row).unsqueeze(0)
            for block in self.blocks:
                state = block(state, None, True)
            rows.append(self.final_norm(state[0]))
        return torch.einsum("btd,vd->btv", torch.stack(rows), self.embeddings.token.weight)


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
        rows = []
        for index in range(len(source)):
            row = slice(index, index + 1)
            state = self.source_embeddings(source[row])
            for block in self.encoder_blocks:
                state = block(state, mask=None if source_mask is None else source_mask[row])
            rows.append(self.encoder_norm(state))
        return torch.cat(rows)

    def decode(self, target: Tensor, memory: Tensor, source_mask: Tensor | None = None) -> Tensor:
        rows = []
        for index in range(len(target)):
            real = memory[index] if source_mask is None else memory[index][source_mask[index]]
            state = self.target_embeddings(target[index : index + 1])
            for block in self.decoder_blocks:
                state = block(state, real.unsqueeze(0))
            rows.append(self.output(self.decoder_norm(state)))
        return torch.cat(rows)

    def forward(self, source: Tensor, target: Tensor, source_mask: Tensor | None = None) -> Tensor:
        return self.decode(target, self.encode(source, source_mask), source_mask)


def next_token_loss(logits: Tensor, ids: Tensor, mask: Tensor | None = None) -> Tensor:
    length, vocab_size = logits.shape[-2:]
    rows = ids.reshape(-1, length).tolist()
    real = None if mask is None else mask.reshape(-1, length).tolist()
    costs = [
        scores[t - 1].logsumexp(0) - scores[t - 1, rows[index][t]]
        for index, scores in enumerate(logits.reshape(-1, length, vocab_size))
        for t in range(1, length)
        if real is None or real[index][t]
    ]
    return sum(costs) / len(costs)


@torch.no_grad()
def generate(
    model: Callable[[Tensor], Tensor],
    prompt: Tensor,
    max_new_tokens: int,
    context_length: int,
    end_id: int | None = None,
) -> Tensor:
    rows = prompt.tolist()
    for row in rows:
        for _ in range(max_new_tokens):
            window = torch.tensor([row[-context_length:]], device=prompt.device)
            scores = model(window)[0, -1].tolist()
            row.append(scores.index(max(scores)))
            if row[-1] == end_id:
                break
    longest = max(map(len, rows))
    filled = [row + [end_id] * (longest - len(row)) for row in rows]
    return torch.tensor(filled, device=prompt.device)
