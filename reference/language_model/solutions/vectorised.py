"""A model-written right solution that prefers whole-tensor operations: einsum, gather, search."""

from collections import Counter

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F


def sentence_log_probs(logits, tokens, lengths):
    steps, vocab_size = logits.shape[-2:]
    is_unscored = torch.arange(steps, device=logits.device) >= lengths.unsqueeze(-1) - 1
    targets = tokens.roll(-1, -1).masked_fill(is_unscored, -100)
    losses = F.cross_entropy(logits.reshape(-1, vocab_size), targets.flatten(), reduction="none")
    return -losses.reshape(tokens.shape).sum(-1)


def perplexity(batches):
    log_probs, lengths = (torch.cat(column) for column in zip(*batches))
    return torch.exp(log_probs.sum() / (len(lengths) - lengths.sum())).item()


def count_ngrams(sentences, n):
    ngrams = Counter(
        tuple(sentence[:end][-n:]) for sentence in sentences for end in range(2, len(sentence) + 1)
    )
    counts = {ngram[:-1]: {} for ngram in ngrams}
    for ngram, count in ngrams.items():
        counts[ngram[:-1]][ngram[-1]] = count
    return counts


def ngram_probs(counts, history, n, vocab_size, alpha=0.0):
    followers = counts.get(tuple(history[::-1][: n - 1][::-1]))
    if not followers:
        return np.full(vocab_size, 1 / vocab_size).tolist()
    smoothed = np.bincount(list(followers), list(followers.values()), vocab_size) + alpha
    return (smoothed / smoothed.sum()).tolist()


def log_linear_logits(tokens, weights, bias):
    one_hot = F.one_hot(tokens, len(bias)).to(weights.dtype)
    windows = F.pad(one_hot, (0, 0, len(weights) - 1, 0)).unfold(-2, len(weights), 1)
    return torch.einsum("...twc,cwv->...tv", windows, weights.flip(0)) + bias


def rnn_step(x, h, w_xh, w_hh, bias):
    return F.linear(torch.cat([x, h], -1), torch.cat([w_xh, w_hh], 1), bias).tanh()


def rnn_unroll(x, lengths, h0, w_xh, w_hh, bias):
    states = [h0]
    for driven in F.linear(x, w_xh, bias).unbind(1):
        states.append(torch.addmm(driven, states[-1], w_hh.T).tanh())
    states = torch.stack(states, 1)
    is_padding = torch.arange(x.shape[1], device=x.device) >= lengths.unsqueeze(1)
    final = states[torch.arange(len(x), device=x.device), lengths]
    return states[:, 1:].masked_fill(is_padding.unsqueeze(2), 0), final


class RNNLanguageModel(nn.Module):
    def __init__(self, vocab_size, embedding_size, hidden_size):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.w_xh = nn.Parameter(torch.randn(hidden_size, embedding_size) / 20)
        self.w_hh = nn.Parameter(torch.randn(hidden_size, hidden_size) / 20)
        self.bias = nn.Parameter(torch.zeros(hidden_size))
        self.output = nn.Linear(hidden_size, vocab_size)

    def forward(self, tokens, state=None, lengths=None):
        x = self.embedding.weight[tokens]
        h0 = torch.zeros_like(self.bias).expand(len(x), -1) if state is None else state
        lengths = torch.ones_like(tokens).sum(1) if lengths is None else lengths
        outputs, final = rnn_unroll(x, lengths, h0, self.w_xh, self.w_hh, self.bias)
        return torch.einsum("bth,vh->btv", outputs, self.output.weight) + self.output.bias, final


def rnn_backward(grad_outputs, grad_final, outputs, x, lengths, h0, w_xh, w_hh):
    positions = torch.arange(x.shape[1], device=x.device)[None, :, None]
    last = lengths[:, None, None] - 1
    direct = grad_outputs * (positions <= last) + grad_final[:, None] * (positions == last)
    deltas, carried = [], torch.zeros_like(h0)
    for incoming, state in zip(direct.flip(1).unbind(1), outputs.flip(1).unbind(1)):
        total = incoming + carried
        deltas.insert(0, total - total * state * state)
        carried = torch.einsum("bi,ij->bj", deltas[0], w_hh)
    deltas = torch.stack(deltas, 1)
    previous = torch.cat([h0[:, None], outputs[:, :-1]], 1)
    return {
        "bias": deltas.sum((0, 1)),
        "w_hh": torch.einsum("bti,btj->ij", deltas, previous),
        "w_xh": torch.einsum("bti,btd->id", deltas, x),
        "h0": carried,
        "x": deltas @ w_xh,
    }


def clip_gradients(gradients, max_norm):
    norms = [torch.linalg.vector_norm(g) for g in gradients if g is not None]
    if not norms:
        return [None] * len(gradients)
    factor = (max_norm / torch.stack(norms).norm()).clamp(max=1)
    return [g if g is None else factor * g for g in gradients]


def temperature_softmax(logits, temperature):
    if temperature > 0:
        gaps = (logits - logits.amax(-1, keepdim=True)) / temperature
        return (gaps - gaps.logsumexp(-1, keepdim=True)).exp()
    is_largest = logits == logits.amax(-1, keepdim=True)
    return (is_largest & (is_largest.cumsum(-1) == 1)).type_as(logits)


def keep_top_k(probs, k):
    rank = max(1, probs.shape[-1] - k + 1)
    cutoff = probs.kthvalue(rank, -1, keepdim=True).values
    return probs.log().masked_fill(probs < cutoff, -torch.inf).softmax(-1)


def keep_top_p(probs, p):
    others = probs.unsqueeze(-2)
    likelier_mass = (others * (others > probs.unsqueeze(-1))).sum(-1)
    return F.normalize(torch.where(likelier_mass < p, probs, 0), p=1, dim=-1)


def sample(probs, draws):
    edges = (probs / probs.sum(-1, keepdim=True)).cumsum(-1).contiguous()
    return torch.searchsorted(edges, draws.unsqueeze(-1).contiguous(), right=True).squeeze(-1)


def choose_token(logits, draws, temperature=1.0, top_k=None, top_p=None):
    probs = temperature_softmax(logits, temperature)
    for keep, setting in [(keep_top_k, top_k), (keep_top_p, top_p)]:
        probs = probs if setting is None else keep(probs, setting)
    return sample(probs, draws)


def generate(model, prompt, choose, draws, end_id=None, context_limit=None):
    text = F.pad(prompt, (0, len(draws)))
    for end, draw in enumerate(draws, start=len(prompt)):
        start = 0 if context_limit is None else max(0, end - context_limit)
        text[end] = choose(model(text[start:end].unsqueeze(0)).squeeze(0)[-1], draw)
        if end_id is not None and text[end] == end_id:
            return text[: end + 1]
    return text


def generate_recurrent(model, prompt, choose, draws, end_id=None):
    state, read = None, 0

    def remembering(tokens):
        nonlocal state, read
        logits, state = model(tokens[:, read:], state)
        read = tokens.shape[1]
        return logits

    return generate(remembering, prompt, choose, draws, end_id)
