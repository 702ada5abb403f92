"""A right solution, model-written from the handout alone."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Counts = dict[tuple[int, ...], dict[int, int]]


def sentence_log_probs(logits: Tensor, tokens: Tensor, lengths: Tensor) -> Tensor:
    log_probs = F.log_softmax(logits[..., :-1, :], dim=-1)
    picked = log_probs.gather(-1, tokens[..., 1:].long().unsqueeze(-1)).squeeze(-1)
    real = torch.arange(1, tokens.shape[-1], device=tokens.device) < lengths.unsqueeze(-1)
    return picked.masked_fill(~real, 0).sum(-1)


def perplexity(batches: Sequence[tuple[Tensor, Tensor]]) -> float:
    total = sum(log_probs.double().sum().item() for log_probs, _ in batches)
    predicted = sum((lengths - 1).sum().item() for _, lengths in batches)
    return math.exp(-total / predicted)


def count_ngrams(sentences: Sequence[list[int]], n: int) -> Counts:
    counts = {}
    for sentence in sentences:
        for t in range(1, len(sentence)):
            row = counts.setdefault(tuple(sentence[max(0, t - n + 1) : t]), {})
            row[sentence[t]] = row.get(sentence[t], 0) + 1
    return counts


def ngram_probs(
    counts: Counts, history: list[int], n: int, vocab_size: int, alpha: float = 0.0
) -> list[float]:
    row = counts.get(tuple(history[max(0, len(history) - n + 1) :]))
    if not row:
        return [1 / vocab_size] * vocab_size
    total = sum(row.values()) + alpha * vocab_size
    return [(row.get(w, 0) + alpha) / total for w in range(vocab_size)]


def log_linear_logits(tokens: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    length = tokens.shape[-1]
    logits = bias
    for i in range(min(len(weights), length)):
        logits = logits + F.pad(weights[i][tokens[..., : length - i]], (0, 0, i, 0))
    return logits


def rnn_step(x: Tensor, h: Tensor, w_xh: Tensor, w_hh: Tensor, bias: Tensor) -> Tensor:
    return torch.tanh(x @ w_xh.T + h @ w_hh.T + bias)


def rnn_unroll(
    x: Tensor, lengths: Tensor, h0: Tensor, w_xh: Tensor, w_hh: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    h, outputs = h0, []
    for t in range(x.shape[1]):
        live = (t < lengths).unsqueeze(1)
        h = torch.where(live, rnn_step(x[:, t], h, w_xh, w_hh, bias), h)
        outputs.append(h * live)
    return torch.stack(outputs, dim=1), h


class RNNLanguageModel(nn.Module):
    def __init__(self, vocab_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        spread = 0.5 / math.sqrt(hidden_size)
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.w_xh = nn.Parameter(spread * torch.randn(hidden_size, embedding_size))
        self.w_hh = nn.Parameter(spread * torch.randn(hidden_size, hidden_size))
        self.bias = nn.Parameter(torch.zeros(hidden_size))
        self.output = nn.Linear(hidden_size, vocab_size)

    def forward(
        self, tokens: Tensor, state: Tensor | None = None, lengths: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        x = self.embedding(tokens)
        batch, length = tokens.shape
        if state is None:
            state = x.new_zeros(batch, len(self.bias))
        if lengths is None:
            lengths = torch.full((batch,), length, device=tokens.device)
        outputs, state = rnn_unroll(x, lengths, state, self.w_xh, self.w_hh, self.bias)
        return self.output(outputs), state


def rnn_backward(
    grad_outputs: Tensor,
    grad_final: Tensor,
    outputs: Tensor,
    x: Tensor,
    lengths: Tensor,
    h0: Tensor,
    w_xh: Tensor,
    w_hh: Tensor,
) -> dict[str, Tensor]:
    dx, dw_xh, dw_hh = torch.zeros_like(x), torch.zeros_like(w_xh), torch.zeros_like(w_hh)
    db = h0.new_zeros(h0.shape[1])
    dh = grad_final
    for t in reversed(range(x.shape[1])):
        live = (t < lengths).unsqueeze(1)
        da = (dh + grad_outputs[:, t]) * (1 - outputs[:, t] ** 2) * live
        previous = outputs[:, t - 1] if t else h0
        dx[:, t] = da @ w_xh
        dw_xh += da.T @ x[:, t]
        dw_hh += da.T @ previous
        db += da.sum(0)
        dh = torch.where(live, da @ w_hh, dh)
    return {"x": dx, "h0": dh, "w_xh": dw_xh, "w_hh": dw_hh, "bias": db}


def clip_gradients(gradients: Sequence[Tensor | None], max_norm: float) -> list[Tensor | None]:
    norm = math.sqrt(sum(g.square().sum().item() for g in gradients if g is not None))
    scale = max_norm / norm if norm > max_norm else 1.0
    return [None if g is None else g * scale for g in gradients]


def temperature_softmax(logits: Tensor, temperature: float) -> Tensor:
    if temperature == 0:
        return F.one_hot(logits.argmax(-1), logits.shape[-1]).to(logits.dtype)
    return torch.softmax(logits / temperature, dim=-1)


def keep_top_k(probs: Tensor, k: int) -> Tensor:
    cutoff = probs.topk(min(k, probs.shape[-1]), dim=-1).values[..., -1:]
    kept = probs * (probs >= cutoff)
    return kept / kept.sum(-1, keepdim=True)


def keep_top_p(probs: Tensor, p: float) -> Tensor:
    ranked = probs.sort(dim=-1, descending=True).values
    last = (ranked.cumsum(-1) < p).sum(-1, keepdim=True).clamp(max=probs.shape[-1] - 1)
    kept = probs * (probs >= ranked.gather(-1, last))
    return kept / kept.sum(-1, keepdim=True)


def sample(probs: Tensor, draws: Tensor) -> Tensor:
    totals = probs.cumsum(-1)
    return (totals <= draws.unsqueeze(-1) * totals[..., -1:]).sum(-1)


def choose_token(
    logits: Tensor,
    draws: Tensor,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
) -> Tensor:
    probs = temperature_softmax(logits, temperature)
    if top_k is not None:
        probs = keep_top_k(probs, top_k)
    if top_p is not None:
        probs = keep_top_p(probs, top_p)
    return sample(probs, draws)


@torch.no_grad()
def generate(
    model: Callable[[Tensor], Tensor],
    prompt: Tensor,
    choose: Callable[[Tensor, Tensor], Tensor],
    draws: Tensor,
    end_id: int | None = None,
    context_limit: int | None = None,
) -> Tensor:
    text = prompt.long()
    for draw in draws:
        shown = text if context_limit is None else text[-context_limit:]
        token = choose(model(shown[None])[0, -1], draw)
        text = torch.cat([text, token[None]])
        if token.item() == end_id:
            break
    return text


@torch.no_grad()
def generate_recurrent(
    model: Callable[[Tensor, Tensor | None], tuple[Tensor, Tensor]],
    prompt: Tensor,
    choose: Callable[[Tensor, Tensor], Tensor],
    draws: Tensor,
    end_id: int | None = None,
) -> Tensor:
    text = unread = prompt.long()
    state = None
    for draw in draws:
        logits, state = model(unread[None], state)
        unread = choose(logits[0, -1], draw)[None]
        text = torch.cat([text, unread])
        if unread.item() == end_id:
            break
    return text
