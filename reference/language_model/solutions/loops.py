"""A model-written right solution that takes one sentence, one position and one row at a time."""

import itertools
import math
from collections import Counter, defaultdict

import torch
from torch import nn


def sentence_log_probs(logits, tokens, lengths):
    if tokens.ndim > 1:
        return torch.stack([sentence_log_probs(*row) for row in zip(logits, tokens, lengths)])
    total = logits.new_zeros(())
    for t, token in enumerate(tokens[1 : int(lengths)].tolist()):
        total = total + (logits[t, token] - torch.logsumexp(logits[t], 0))
    return total


def perplexity(batches):
    bits, predicted = 0.0, 0
    for log_probs, lengths in batches:
        for log_prob, length in zip(log_probs.tolist(), lengths.tolist()):
            bits -= log_prob / math.log(2)
            predicted += length - 1
    return 2 ** (bits / predicted)


def count_ngrams(sentences, n):
    counts = defaultdict(Counter)
    for sentence in sentences:
        context = ()
        for previous, token in itertools.pairwise(sentence):
            context += (previous,)
            if len(context) == n:
                context = context[1:]
            counts[context][token] += 1
    return counts


def ngram_probs(counts, history, n, vocab_size, alpha=0.0):
    context = tuple(history[-(n - 1) :]) if n > 1 else ()
    smoothed = [alpha] * vocab_size
    for token, count in counts.get(context, {}).items():
        smoothed[token] += count
    total = sum(smoothed)
    return [count / total if total else 1 / vocab_size for count in smoothed]


def log_linear_logits(tokens, weights, bias):
    if tokens.ndim > 1:
        return torch.stack([log_linear_logits(row, weights, bias) for row in tokens])
    ids, rows = tokens.tolist(), []
    for t in range(len(ids)):
        rows.append(sum(weights[i, ids[t - i]] for i in range(min(len(weights), t + 1))) + bias)
    return torch.stack(rows)


def rnn_step(x, h, w_xh, w_hh, bias):
    from_input = (w_xh * x.unsqueeze(-2)).sum(-1)
    from_state = (w_hh * h.unsqueeze(-2)).sum(-1)
    return 2 * torch.sigmoid(2 * (bias + from_state + from_input)) - 1


def rnn_unroll(x, lengths, h0, w_xh, w_hh, bias):
    outputs, final = x.new_zeros(*x.shape[:2], len(bias)), []
    for b, length in enumerate(lengths.tolist()):
        h = h0[b]
        for t in range(length):
            h = rnn_step(x[b, t], h, w_xh, w_hh, bias)
            outputs[b, t] = h
        final.append(h)
    return outputs, torch.stack(final)


class RNNLanguageModel(nn.Module):
    def __init__(self, vocab_size, embedding_size, hidden_size):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.w_xh = nn.Parameter(torch.randn(hidden_size, embedding_size) / 20)
        self.w_hh = nn.Parameter(torch.randn(hidden_size, hidden_size) / 20)
        self.bias = nn.Parameter(torch.zeros(hidden_size))
        self.output = nn.Linear(hidden_size, vocab_size)

    def forward(self, tokens, state=None, lengths=None):
        logits, final = [], []
        for b, row in enumerate(tokens):
            h = torch.zeros_like(self.bias) if state is None else state[b]
            length = len(row) if lengths is None else int(lengths[b])
            rows = []
            for token in row[:length]:
                h = rnn_step(self.embedding(token), h, self.w_xh, self.w_hh, self.bias)
                rows.append(self.output(h))
            logits.append(torch.stack(rows + [self.output.bias] * (len(row) - length)))
            final.append(h)
        return torch.stack(logits), torch.stack(final)


def rnn_backward(grad_outputs, grad_final, outputs, x, lengths, h0, w_xh, w_hh):
    inputs = {"x": x, "h0": h0, "w_xh": w_xh, "w_hh": w_hh, "bias": h0[0]}
    gradients = {name: torch.zeros_like(value) for name, value in inputs.items()}
    for b, length in enumerate(lengths.tolist()):
        states = [h0[b], *outputs[b]]
        carried = grad_final[b]
        for t in range(length - 1, -1, -1):
            delta = (carried + grad_outputs[b, t]) * (1 - states[t + 1]) * (1 + states[t + 1])
            gradients["x"][b, t] = w_xh.T @ delta
            gradients["w_xh"] += torch.outer(delta, x[b, t])
            gradients["w_hh"] += torch.outer(delta, states[t])
            gradients["bias"] += delta
            carried = w_hh.T @ delta
        gradients["h0"][b] = carried
    return gradients


def clip_gradients(gradients, max_norm):
    norm = 0.0
    for gradient in gradients:
        if gradient is not None:
            norm = math.hypot(norm, *gradient.flatten().tolist())
    if norm <= max_norm:
        return list(gradients)
    return [None if g is None else g / (norm + 1e-6) * max_norm for g in gradients]


def by_row(function, rows):
    results = [function(row) for row in rows.reshape(-1, rows.shape[-1]).tolist()]
    return rows.new_tensor(results).reshape(rows.shape)


def normalised(row):
    total = sum(row)
    return [value / total for value in row]


def temperature_softmax(logits, temperature):
    def soften(row):
        largest = max(row)
        if temperature == 0:
            return [float(i == row.index(largest)) for i in range(len(row))]
        return normalised([math.exp((value - largest) / temperature) for value in row])

    return by_row(soften, logits)


def keep_top_k(probs, k):
    def keep(row):
        cutoff = sorted(row)[-k:][0]
        return normalised([value if value >= cutoff else 0.0 for value in row])

    return by_row(keep, probs)


def keep_top_p(probs, p):
    def keep(row):
        total = 0.0
        for cutoff in sorted(row, reverse=True):
            total += cutoff
            if total >= p:
                break
        return normalised([value if value >= cutoff else 0.0 for value in row])

    return by_row(keep, probs)


def sample(probs, draws):
    ids = []
    for row, draw in zip(probs.reshape(-1, probs.shape[-1]).tolist(), draws.flatten().tolist()):
        left, token = draw * sum(row), 0
        while left >= row[token]:
            left -= row[token]
            token += 1
        ids.append(token)
    return torch.tensor(ids, device=probs.device).reshape(draws.shape)


def choose_token(logits, draws, temperature=1.0, top_k=None, top_p=None):
    probs = temperature_softmax(logits, temperature)
    return sample(keep_top_p(keep_top_k(probs, top_k or probs.shape[-1]), top_p or 1.0), draws)


def generate(model, prompt, choose, draws, end_id=None, context_limit=None):
    ids = prompt.tolist()
    for i in range(len(draws)):
        start = max(0, len(ids) - (context_limit or len(ids)))
        logits = model(prompt.new_tensor([ids[start:]]))
        ids.append(choose(logits[0][-1], draws[i]).item())
        if ids[-1] == end_id:
            break
    return prompt.new_tensor(ids)


def generate_recurrent(model, prompt, choose, draws, end_id=None):
    ids, state = prompt.tolist(), None
    for token in ids:
        logits, state = model(prompt.new_tensor([[token]]), state)
    for draw in draws:
        ids.append(choose(logits[0, 0], draw).item())
        if ids[-1] == end_id:
            break
        logits, state = model(prompt.new_tensor([ids[-1:]]), state)
    return prompt.new_tensor(ids)
