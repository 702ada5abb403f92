"""Language models: score a sentence, count n-grams, run and train an RNN, and generate text.

Rules for the whole file:

- A sentence is a sequence of token ids from 0 to V - 1. Its first token (a start marker) is
  given and never predicted. Every later token, the end marker included, is predicted.
- A batch is padded on the right, and `lengths` counts each sentence's real tokens: from 1 to T,
  in any order. Padding may hold any valid id or finite number, so only `lengths` reveals it.
- Tensors of token ids, and `lengths`, are int64.
- Logarithms are natural. Inputs are finite, and need not be contiguous in memory.
- No function changes its inputs. Results keep the device, and the floating dtype, of the inputs.
- "Differentiable" means that autograd gives the right gradient for every floating input.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Counts = dict[tuple[int, ...], dict[int, int]]


# 1. Scoring text


def sentence_log_probs(logits: Tensor, tokens: Tensor, lengths: Tensor) -> Tensor:
    """Each sentence's log-probability, by the chain rule.

        log P(sentence) = sum over t = 1 .. length - 1 of log P(tokens[t] | tokens[:t])

    logits (..., T, V), integer tokens (..., T) and lengths (...), with T >= 2; returns (...).
    The logits at position t are a model's scores after it has read tokens[t]: their softmax is
    its distribution for the *next* token. Nothing has been shifted for you. Padding adds nothing,
    and a sentence of length 1 scores 0. Differentiable, and accurate for logits of ±10,000.

    >>> logits = torch.tensor([[0.2, 0.8], [0.5, 0.5], [0.9, 0.1]]).log()
    >>> sentence_log_probs(logits, torch.tensor([0, 1, 0]), torch.tensor(3)).exp()
    tensor(0.4000)
    """
    # BEGIN SOLUTION
    log_probs = logits[..., :-1, :].log_softmax(-1)
    targets = tokens[..., 1:]
    target_log_probs = log_probs.gather(-1, targets[..., None]).squeeze(-1)
    positions = torch.arange(1, tokens.shape[-1], device=tokens.device)
    is_real = positions < lengths[..., None]
    return (target_log_probs * is_real).sum(-1)
    # END SOLUTION


def perplexity(batches: Sequence[tuple[Tensor, Tensor]]) -> float:
    """The perplexity of a whole corpus, which arrives in batches.

        exp(-(the log-probability of all sentences) / (the number of predicted tokens))

    Each batch is a pair: log_probs (B,), as `sentence_log_probs` gives them, and lengths (B,).
    B differs between batches, and how the corpus is cut into batches must not matter. The corpus
    has at least one predicted token, though a batch may have none. It can be so long that its
    probability underflows to 0.

    >>> first = torch.tensor([1 / 2]).log(), torch.tensor([2])
    >>> second = torch.tensor([1 / 32]).log(), torch.tensor([3])
    >>> round(perplexity([first, second]), 4)
    4.0
    """
    # BEGIN SOLUTION
    total = sum(float(log_probs.sum()) for log_probs, _ in batches)
    predicted = sum(int((lengths - 1).sum()) for _, lengths in batches)
    return math.exp(-total / predicted)
    # END SOLUTION


# 2. The counted n-gram model


def count_ngrams(sentences: Sequence[list[int]], n: int) -> Counts:
    """How often each token follows each context: `counts[context][token]`.

    The context of a token is the tuple of the n - 1 tokens before it (n >= 1), oldest first.
    Near the start of a sentence it is shorter: it is not padded, and never reaches into another
    sentence. A sentence's first token is not predicted, so it is counted only as context.
    Only what occurs is listed: no zero counts, no empty entries. There may be no sentences, and
    a sentence may have just one token. A `defaultdict` or `Counter` is as good as a dict.

    >>> count_ngrams([[0, 1, 2], [0, 1, 1]], 3)
    {(0,): {1: 2}, (0, 1): {2: 1, 1: 1}}
    """
    # BEGIN SOLUTION
    counts: Counts = {}
    for sentence in sentences:
        for position in range(1, len(sentence)):
            context = tuple(sentence[max(0, position - n + 1) : position])
            followers = counts.setdefault(context, {})
            token = sentence[position]
            followers[token] = followers.get(token, 0) + 1
    return counts
    # END SOLUTION


def ngram_probs(
    counts: Counts, history: list[int], n: int, vocab_size: int, alpha: float = 0.0
) -> list[float]:
    """The distribution of the token after `history`, as a list of V = `vocab_size` numbers.

        P(w | context) = (count(context, w) + alpha) / (count(context, anything) + alpha * V)

    `history` is the sentence so far (at least one token), and the context is its last n - 1
    tokens, or all of it if it is shorter. `counts` has the form that `count_ngrams` gives for
    this n, but expect plain dicts, which have no defaults. alpha >= 0. A context that was never
    seen gives the uniform distribution, even when alpha is 0.

    >>> ngram_probs({(1,): {0: 3, 2: 1}}, [0, 1], 2, 4, 1.0)
    [0.5, 0.125, 0.25, 0.125]
    """
    # BEGIN SOLUTION
    context = tuple(history[max(0, len(history) - n + 1) :])
    if context not in counts:
        return [1 / vocab_size] * vocab_size
    followers = counts[context]
    total = sum(followers.values()) + alpha * vocab_size
    return [(followers.get(token, 0) + alpha) / total for token in range(vocab_size)]
    # END SOLUTION


# 3. The log-linear model


def log_linear_logits(tokens: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    """Scores for the next token: a bias, plus one weight vector for each of the last C tokens.

        logits[t] = bias + weights[0][tokens[t]] + ... + weights[C - 1][tokens[t - C + 1]]

    Integer tokens (..., T), weights (C, V, V), bias (V,); returns (..., T, V), with no softmax.
    Row w of weights[i] is what token w adds when it stands i places before the latest token.
    Places before the start of the sentence add nothing. C >= 1 may exceed T. Differentiable.

    >>> weights = torch.tensor([[[1.0, 2.0], [3.0, 4.0]], [[10.0, 20.0], [30.0, 40.0]]])
    >>> log_linear_logits(torch.tensor([0, 1]), weights, torch.tensor([0.5, 0.0])).tolist()
    [[1.5, 2.0], [13.5, 24.0]]
    """
    # BEGIN SOLUTION
    steps = tokens.shape[-1]
    logits = bias
    for distance, table in enumerate(weights[:steps]):
        votes = table[tokens[..., : steps - distance]]
        # Zero rows in front move each vote to the position that lies `distance` later.
        logits = logits + F.pad(votes, (0, 0, distance, 0))
    return logits
    # END SOLUTION


# 4. One step of an Elman RNN


def rnn_step(x: Tensor, h: Tensor, w_xh: Tensor, w_hh: Tensor, bias: Tensor) -> Tensor:
    """The next state: tanh(w_xh · x + w_hh · h + bias), for column vectors x and h.

    x (..., D), h (..., H), w_xh (H, D), w_hh (H, H), bias (H,); returns (..., H). In both
    matrices, row i holds the weights *into* unit i of the new state. Differentiable.

    >>> w_hh = torch.tensor([[0.0, 1.0], [0.0, 0.0]])
    >>> rnn_step(torch.ones(1), torch.tensor([0.0, 0.5]), torch.ones(2, 1), w_hh, -torch.ones(2))
    tensor([0.4621, 0.0000])
    """
    # BEGIN SOLUTION
    return torch.tanh(x @ w_xh.T + h @ w_hh.T + bias)
    # END SOLUTION


# 5. The RNN over a padded batch


def rnn_unroll(
    x: Tensor, lengths: Tensor, h0: Tensor, w_xh: Tensor, w_hh: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    """Run the RNN along each sequence, starting from h0. Returns (outputs, final).

    x (B, T, D), lengths (B,), h0 (B, H); the weights are those of `rnn_step`.
    outputs (B, T, H) holds at [b, t] the state after reading x[b, t], and zeros at padding.
    final (B, H) holds each sequence's state after its last real token.
    Even the longest sequence may be shorter than T. Differentiable, through every step.

    >>> x, h0, one = torch.tensor([[[1.0], [0.0], [9.0]]]), torch.zeros(1, 1), torch.ones(1, 1)
    >>> outputs, final = rnn_unroll(x, torch.tensor([2]), h0, one, one / 2, torch.zeros(1))
    >>> outputs.flatten(), final
    (tensor([0.7616, 0.3634, 0.0000]), tensor([[0.3634]]))
    """
    # BEGIN SOLUTION
    h = h0
    outputs = []
    for t in range(x.shape[1]):
        is_real = (t < lengths)[:, None]
        stepped = rnn_step(x[:, t], h, w_xh, w_hh, bias)
        outputs.append(stepped * is_real)
        h = torch.where(is_real, stepped, h)
    return torch.stack(outputs, dim=1), h
    # END SOLUTION


# 6. The RNN language model


class RNNLanguageModel(nn.Module):
    """Token embeddings, an Elman RNN, and a linear layer from each state to the logits."""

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
        """Read `tokens`, going on from `state`. Returns (logits, the new state).

        Integer tokens (B, T); state (B, H), zeros if None; lengths (B,), no padding if None.
        logits (B, T, V) is `self.output` of the RNN's outputs, with no softmax and no shift. At
        padding those outputs are zeros, so the logits there equal the output layer's bias.
        The new state (B, H) is the one after each sequence's last real token: passing it to the
        next call continues the text. The module itself remembers nothing between calls.
        Differentiable, in the parameters and in both states: detaching is the caller's choice.

        >>> logits, state = RNNLanguageModel(5, 3, 4)(torch.tensor([[0, 2]]))
        >>> logits.shape, state.shape
        (torch.Size([1, 2, 5]), torch.Size([1, 4]))
        """
        # BEGIN SOLUTION
        batch_size, steps = tokens.shape
        if state is None:
            state = self.bias.new_zeros(batch_size, len(self.bias))
        if lengths is None:
            lengths = tokens.new_full((batch_size,), steps)
        x = self.embedding(tokens)
        outputs, final = rnn_unroll(x, lengths, state, self.w_xh, self.w_hh, self.bias)
        return self.output(outputs), final
        # END SOLUTION


# 7. Backpropagation through time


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
    """The backward pass of `rnn_unroll`, by hand, with no autograd.

    A loss depends on both results of `outputs, final = rnn_unroll(x, lengths, h0, ...)`, and
    grad_outputs (B, T, H) and grad_final (B, H) are its gradients for them. Return its gradients
    under the keys "x", "h0", "w_xh", "w_hh" and "bias", each shaped like the input of that name.
    Those of the weights and the bias are summed over the batch and over time, never averaged.

    grad_outputs may be non-zero at padding, where it has no effect, because the outputs there are
    constants. The gradient for x is zero at padding. Go back all the way: no truncation and no
    clipping. If h = tanh(a), then dh/da = 1 - h², which is why `outputs` is all that you need
    from the forward pass.

    >>> one, x = torch.ones(1, 1), torch.zeros(1, 3, 1)  # every state is 0, so tanh's slope is 1
    >>> gradients = rnn_backward(0 * x, one, 0 * x, x, torch.tensor([3]), 0 * one, one, one / 2)
    >>> gradients["x"].flatten(), gradients["h0"], gradients["bias"]
    (tensor([0.2500, 0.5000, 1.0000]), tensor([[0.1250]]), tensor([1.7500]))
    """
    # BEGIN SOLUTION
    grad_x = torch.zeros_like(x)
    grad_w_xh = torch.zeros_like(w_xh)
    grad_w_hh = torch.zeros_like(w_hh)
    grad_bias = w_hh.new_zeros(len(w_hh))
    grad_h = grad_final
    for t in reversed(range(x.shape[1])):
        is_real = (t < lengths)[:, None]
        previous = h0 if t == 0 else outputs[:, t - 1]
        # The state was used twice, as an output and by the next step, so two gradients add up.
        grad_state = grad_outputs[:, t] + grad_h
        grad_a = grad_state * (1 - outputs[:, t] ** 2) * is_real
        grad_x[:, t] = grad_a @ w_xh
        grad_w_xh += grad_a.T @ x[:, t]
        grad_w_hh += grad_a.T @ previous
        grad_bias += grad_a.sum(0)
        # Padding copied the state forward, so it copies the gradient back.
        grad_h = torch.where(is_real, grad_a @ w_hh, grad_h)
    return {"x": grad_x, "h0": grad_h, "w_xh": grad_w_xh, "w_hh": grad_w_hh, "bias": grad_bias}
    # END SOLUTION


# 8. Gradient clipping


def clip_gradients(gradients: Sequence[Tensor | None], max_norm: float) -> list[Tensor | None]:
    """Shorten a gradient that is longer than max_norm > 0, keeping its direction.

    The norm is the Euclidean norm of all the tensors' elements together, as if they were one
    vector. If it exceeds max_norm, every tensor is multiplied by max_norm / norm; otherwise the
    values stay as they are. The tensors have any shapes, and may be all zeros. None (a parameter
    that got no gradient) stays None, in its place. There may be no tensor at all. Returns a new
    list: unlike PyTorch's version, this does not work in place. You may assume that the sum of
    squares does not overflow. Dividing by norm + 1e-6, as PyTorch does, is accepted too.

    >>> clip_gradients([torch.tensor([3.0]), None, torch.tensor([4.0])], 1.0)
    [tensor([0.6000]), None, tensor([0.8000])]
    """
    # BEGIN SOLUTION
    present = [gradient for gradient in gradients if gradient is not None]
    norm = math.sqrt(sum(float(gradient.square().sum()) for gradient in present))
    scale = max_norm / max(norm, max_norm)
    return [None if gradient is None else gradient * scale for gradient in gradients]
    # END SOLUTION


# 9. Sampling. Each row (the last axis) is treated on its own. Nothing here needs a gradient.


def temperature_softmax(logits: Tensor, temperature: float) -> Tensor:
    """Probabilities in proportion to exp(logit / temperature): (..., V) to (..., V).

    temperature >= 0. At 0 the largest logit gets probability 1; if several tie, the lowest id
    does. Accurate even when logit / temperature reaches ±1,000,000.

    >>> temperature_softmax(torch.tensor([1.0, 2.0]).log(), 0.5)
    tensor([0.2000, 0.8000])
    """
    # BEGIN SOLUTION
    if temperature == 0:
        return F.one_hot(logits.argmax(-1), logits.shape[-1]).to(logits.dtype)
    return (logits / temperature).softmax(-1)
    # END SOLUTION


# BEGIN SOLUTION
def _keep_at_least(probs: Tensor, cutoff: Tensor) -> Tensor:
    """Zero what lies below each row's cutoff (..., 1), and renormalise."""
    kept = probs * (probs >= cutoff)
    return kept / kept.sum(-1, keepdim=True)
    # END SOLUTION


def keep_top_k(probs: Tensor, k: int) -> Tensor:
    """Keep the k likeliest tokens, give the others probability 0, and renormalise.

    probs (..., V), with rows that sum to 1; returns (..., V), in the same order of ids.
    k >= 1 may exceed V. Every token that ties with the k-th likeliest is kept too.

    >>> keep_top_k(torch.tensor([0.2, 0.1, 0.5, 0.2]), 2)
    tensor([0.2222, 0.0000, 0.5556, 0.2222])
    """
    # BEGIN SOLUTION
    likeliest = probs.topk(min(k, probs.shape[-1])).values
    return _keep_at_least(probs, likeliest[..., -1:])
    # END SOLUTION


def keep_top_p(probs: Tensor, p: float) -> Tensor:
    """Keep the fewest likeliest tokens whose total reaches p, zero the others, and renormalise.

    probs (..., V), with rows that sum to 1; returns (..., V), in the same order of ids.
    0 < p <= 1. The token that takes the total past p is kept, and so is every token that ties
    with it. p = 1 keeps every token, even if rounding leaves the total just under 1; only tokens
    too small to change the rounded total may be either kept or dropped. No check puts any other p
    so near a running total that rounding could matter.

    >>> keep_top_p(torch.tensor([0.3, 0.05, 0.5, 0.15]), 0.6)
    tensor([0.3750, 0.0000, 0.6250, 0.0000])
    """
    # BEGIN SOLUTION
    ranked = probs.sort(descending=True).values
    total_before = ranked.cumsum(-1) - ranked
    needed = (total_before < p).sum(-1, keepdim=True)
    return _keep_at_least(probs, ranked.gather(-1, needed - 1))
    # END SOLUTION


def sample(probs: Tensor, draws: Tensor) -> Tensor:
    """Turn uniform draws into token ids, using no randomness of your own.

    probs (..., V), and draws (...) in [0, 1), one for each row; returns int64 ids (...).
    For a draw u, the answer is the smallest id i for which

        probs[0] + ... + probs[i]  >  u * (probs[0] + ... + probs[V - 1])

    So a token with probability 0 is never chosen, even when u is 0. Rounding means that a row
    seldom sums to exactly 1; this rule works for any positive total, and is checked on such rows.

    >>> sample(torch.tensor([[0.2, 0.5, 0.3], [0.0, 0.5, 0.5]]), torch.tensor([0.75, 0.0]))
    tensor([2, 1])
    """
    # BEGIN SOLUTION
    running = probs.cumsum(-1)
    point = draws[..., None] * running[..., -1:]
    return (running <= point).sum(-1)
    # END SOLUTION


def choose_token(
    logits: Tensor,
    draws: Tensor,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
) -> Tensor:
    """From logits (..., V) and draws (...) to int64 ids (...), by the four functions above.

    The order is temperature, top-k, top-p, sample; each works on the result of the one before.
    A filter whose argument is None is skipped.

    >>> choose_token(torch.tensor([1.0, 2.0, 0.0]), torch.tensor(0.99), 1.0, 2)
    tensor(1)
    """
    # BEGIN SOLUTION
    probs = temperature_softmax(logits, temperature)
    if top_k is not None:
        probs = keep_top_k(probs, top_k)
    if top_p is not None:
        probs = keep_top_p(probs, top_p)
    return sample(probs, draws)
    # END SOLUTION


# 10. Generation


@torch.no_grad()
def generate(
    model: Callable[[Tensor], Tensor],
    prompt: Tensor,
    choose: Callable[[Tensor, Tensor], Tensor],
    draws: Tensor,
    end_id: int | None = None,
    context_limit: int | None = None,
) -> Tensor:
    """Continue `prompt` (T,), T >= 1. Returns the prompt and the new tokens: int64, one axis.

    `model(tokens)` maps a batch of one, (1, S), to logits (1, S, V), and keeps no state. Show it
    the text so far or, if that is longer, only the last `context_limit` >= 1 tokens of it.
    `choose(logits, draw)` maps the logits (V,) for the next token and a 0-d draw to a 0-d id, as
    `choose_token` does. New token i uses draws[i]: use no other randomness.

    Stop when `draws` (N,), N >= 0, is used up, or when `end_id` has been generated; that token
    is part of the result. An `end_id` in the prompt stops nothing. None means no end token, or
    no context limit.

    >>> count_up = lambda tokens: torch.eye(4).roll(1, 1)[tokens] * 99
    >>> generate(count_up, torch.tensor([0, 1]), choose_token, torch.full((9,), 0.5), 0)
    tensor([0, 1, 2, 3, 0])
    """
    # BEGIN SOLUTION
    text = prompt
    for draw in draws:
        window = text if context_limit is None else text[-context_limit:]
        token = choose(model(window[None])[0, -1], draw)
        text = torch.cat([text, token[None]])
        if int(token) == end_id:
            break
    return text
    # END SOLUTION


@torch.no_grad()
def generate_recurrent(
    model: Callable[[Tensor, Tensor | None], tuple[Tensor, Tensor]],
    prompt: Tensor,
    choose: Callable[[Tensor, Tensor], Tensor],
    draws: Tensor,
    end_id: int | None = None,
) -> Tensor:
    """`generate` for a model that carries a state, and so needs no context limit.

    `model(tokens, state)` maps tokens (1, S), S >= 1, to (logits (1, S, V), the new state), as
    `RNNLanguageModel` does. The first state is None. The model must read no token more than
    once, so that each new token costs one step. All the other rules are those of `generate`.

    >>> count_up = lambda tokens, state: (torch.eye(4).roll(1, 1)[tokens] * 99, state)
    >>> generate_recurrent(count_up, torch.tensor([2]), choose_token, torch.full((3,), 0.5))
    tensor([2, 3, 0, 1])
    """
    # BEGIN SOLUTION
    text, unread, state = prompt, prompt, None
    for draw in draws:
        logits, state = model(unread[None], state)
        unread = choose(logits[0, -1], draw)[None]
        text = torch.cat([text, unread])
        if int(unread) == end_id:
            break
    return text
    # END SOLUTION
