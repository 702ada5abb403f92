"""The Transformer, from its layers to generated text.

Every exercise follows these rules:

- Inputs are finite, and are left unchanged.
- Floating results have the dtype (float32 or float64) of the floating inputs and parameters.
- Results are on the device of the inputs and parameters.
- Gradients reach every floating input and every parameter that the formula uses.
- A `mask` is boolean: True marks a real token, False marks padding. None means no padding.
- There is no dropout.
- Each `__init__` is given. Add to it if you like, but keep its arguments and parameter names:
  the checks load their weights by name.

B is the batch size, T and S are sequence lengths, D is the width and V the vocabulary size.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Embeddings(nn.Module):
    """A learned vector for each token, and one for each position."""

    def __init__(self, vocab_size: int, max_length: int, width: int) -> None:
        super().__init__()
        self.token = nn.Embedding(vocab_size, width)
        self.position = nn.Embedding(max_length, width)

    def forward(self, ids: Tensor, positions: Tensor | None = None) -> Tensor:
        """Each token's vector plus its position's vector, unscaled: (..., T) to (..., T, D).

        `positions` holds integers below `max_length` and broadcasts to the shape of `ids`, so each
        example may have its own, in any order. If it is None, the positions are 0, 1, ..., T - 1
        along the last axis, and T is at most `max_length`.

        Example: with token vectors [[1], [2]] and position vectors [[10], [20], [30]], the ids
        [1, 0] give [[12], [21]]. At the positions [1, 2] they give [[22], [31]].
        """
        # BEGIN SOLUTION
        if positions is None:
            positions = torch.arange(ids.shape[-1], device=ids.device)
        return self.token(ids) + self.position(positions)
        # END SOLUTION


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    """Standardise each vector of `x` (..., D), then apply the gain `weight` and the `bias` (D,).

        y = (x − μ) / √(σ² + eps) ⊙ weight + bias

    μ and σ² are the mean and the variance over the last axis. The variance divides by D, not by
    D − 1. The result must stay accurate in float32 when the entries of a vector share a large
    offset, as in [2000, 2001, 2003].

    Example: x = [1, 5], weight = [3, 3], bias = [0, 1] and eps = 5 give [-2, 3].
    """
    # BEGIN SOLUTION
    centred = x - x.mean(dim=-1, keepdim=True)
    variance = centred.square().mean(dim=-1, keepdim=True)
    return centred / torch.sqrt(variance + eps) * weight + bias
    # END SOLUTION


class LayerNorm(nn.Module):
    """Given: holds the parameters for your `layer_norm`, and uses its default epsilon."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.weight, self.bias)


def gelu(x: Tensor) -> Tensor:
    """GELU of each element of `x` (any shape), in the tanh form that GPT-2 was trained with.

        GELU(x) = ½ x (1 + tanh(√(2/π) (x + 0.044715 x³)))

    The form with the error function differs by up to 0.0005, and is not accepted.

    Example: [-1, 0, 1] gives [-0.1588, 0, 0.8412].
    """
    # BEGIN SOLUTION
    gate = torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return 0.5 * x * (1 + gate)
    # END SOLUTION


def feed_forward(x: Tensor, linear1: nn.Linear, linear2: nn.Linear) -> Tensor:
    """The two-layer network that transforms each position by itself: (..., D) to (..., D).

        FFN(x) = W₂ GELU(W₁ x + b₁) + b₂

    `linear1` holds W₁ and b₁, and maps D to the hidden width. `linear2` maps back to D. GELU is the
    tanh form. The residual connection belongs to the block, not to this function.

    Example: W₁ = [[1], [-1]], W₂ = [[1, 1]] and zero biases take [1] to [0.6824].
    """
    # BEGIN SOLUTION
    return linear2(gelu(linear1(x)))
    # END SOLUTION


class EncoderBlock(nn.Module):
    """Self-attention, then the feed-forward layer. With `causal`, it is also GPT-2's block."""

    def __init__(self, width: int, heads: int, hidden: int, norm_first: bool = True) -> None:
        super().__init__()
        self.norm_first = norm_first
        self.self_attn = nn.MultiheadAttention(width, heads, batch_first=True)
        self.linear1 = nn.Linear(width, hidden)
        self.linear2 = nn.Linear(hidden, width)
        self.norm1 = LayerNorm(width)
        self.norm2 = LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor | None = None, causal: bool = False) -> Tensor:
        """Apply two sublayers in turn to `x` (B, T, D), giving (B, T, D).

        1. Self-attention by `self_attn`, with `norm1`. The sublayer's input supplies the queries,
           the keys and the values.
        2. The feed-forward layer of `linear1` and `linear2`, with `norm2`.

        A sublayer f and its norm N update x in one of two ways:

            x ← x + f(N(x))    if `norm_first` (pre-norm)
            x ← N(x + f(x))    otherwise (post-norm)

        No position attends to one where `mask` (B, T) is False. Padding may be anywhere, and the
        output at a padded position is computed like any other. If `causal`, position t attends
        only to positions 0 to t, itself included. Both may apply at once. You may assume that
        every position is left with something to attend to. A masked position gets no weight, even
        when the attention scores reach ±20,000. Beware: in the boolean masks of
        `nn.MultiheadAttention`, True means "masked".

        Example: with the mask [[True, False, True]] and `causal`, positions 0 and 1 attend to
        position 0, and position 2 attends to 0 and 2.
        """
        # BEGIN SOLUTION
        length = x.shape[1]
        padding = None if mask is None else ~mask
        future = None
        if causal:
            future = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1)

        def attend(h: Tensor) -> Tensor:
            return self.self_attn(h, h, h, key_padding_mask=padding, attn_mask=future)[0]

        def transform(h: Tensor) -> Tensor:
            return feed_forward(h, self.linear1, self.linear2)

        if self.norm_first:
            x = x + attend(self.norm1(x))
            return x + transform(self.norm2(x))
        x = self.norm1(x + attend(x))
        return self.norm2(x + transform(x))
        # END SOLUTION


class DecoderBlock(nn.Module):
    """Causal self-attention, then attention to the encoder, then the feed-forward layer."""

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
        """Apply three sublayers in turn to `x` (B, T, D), giving (B, T, D).

        1. Self-attention by `self_attn`, with `norm1`. It is always causal: position t attends to
           positions 0 to t.
        2. Cross-attention by `multihead_attn`, with `norm2`. The sublayer's input supplies the
           queries. The encoder's output `memory` (B, S, D) supplies the keys and the values, and
           is used as it comes, with no norm.
        3. The feed-forward layer of `linear1` and `linear2`, with `norm3`.

        `norm_first` places each norm and residual connection as in `EncoderBlock`.
        Cross-attention is not causal. It sees every position of `memory` but those where
        `memory_mask` (B, S) is False. Each row of that mask has at least one True.

        Example: with T = 2 and the memory mask [[True, False, True]], position 0 attends to itself
        and then to positions 0 and 2 of the memory.
        """
        # BEGIN SOLUTION
        length = x.shape[1]
        padding = None if memory_mask is None else ~memory_mask
        future = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1)

        def attend(h: Tensor) -> Tensor:
            return self.self_attn(h, h, h, attn_mask=future)[0]

        def consult(h: Tensor) -> Tensor:
            return self.multihead_attn(h, memory, memory, key_padding_mask=padding)[0]

        def transform(h: Tensor) -> Tensor:
            return feed_forward(h, self.linear1, self.linear2)

        if self.norm_first:
            x = x + attend(self.norm1(x))
            x = x + consult(self.norm2(x))
            return x + transform(self.norm3(x))
        x = self.norm1(x + attend(x))
        x = self.norm2(x + consult(x))
        return self.norm3(x + transform(x))
        # END SOLUTION


class LanguageModel(nn.Module):
    """A decoder-only Transformer in GPT-2's layout."""

    def __init__(
        self, vocab_size: int, max_length: int, width: int, heads: int, layers: int
    ) -> None:
        super().__init__()
        self.embeddings = Embeddings(vocab_size, max_length, width)
        self.blocks = nn.ModuleList(EncoderBlock(width, heads, 4 * width) for _ in range(layers))
        self.final_norm = LayerNorm(width)

    def forward(self, ids: Tensor) -> Tensor:
        """Score the token that follows each position: `ids` (B, T) to logits (B, T, V).

        The embedded ids, at positions 0 to T - 1, pass through the blocks in order and then
        through `final_norm`. The logit of word v is the dot product of the result with v's token
        vector. So one table serves at both ends ("weight tying"), and gets a gradient from both.
        There is no output bias and no softmax. T is at most `max_length`; no id is padding.

        The model is causal: changing the token at position t changes the logits at t, and never
        those before t.

        Example: for the ids [[4, 7, 1]], entry [0, 1, 9] scores the sequence 4, 7 going on with 9.
        """
        # BEGIN SOLUTION
        x = self.embeddings(ids)
        for block in self.blocks:
            x = block(x, causal=True)
        return self.final_norm(x) @ self.embeddings.token.weight.T
        # END SOLUTION


class EncoderDecoder(nn.Module):
    """A Transformer that reads one sequence, the source, and writes another, the target."""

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
        """Read the ids `source` (B, S) into a memory (B, S, D).

        The embedded source, at positions 0 to S - 1, passes through the encoder blocks in order
        and then through `encoder_norm`, whatever `norm_first` is. The encoder is not causal. No
        block attends to a position where `source_mask` (B, S) is False. Each row has a True.

        Example: under the mask [[True, True, False]], the sources [[4, 7, 0]] and [[4, 7, 9]]
        have the same memory at positions 0 and 1.
        """
        # BEGIN SOLUTION
        x = self.source_embeddings(source)
        for block in self.encoder_blocks:
            x = block(x, source_mask)
        return self.encoder_norm(x)
        # END SOLUTION

    def decode(self, target: Tensor, memory: Tensor, source_mask: Tensor | None = None) -> Tensor:
        """Score the token that follows each position of `target` (B, T): logits (B, T, V).

        The embedded target, at positions 0 to T - 1, passes through the decoder blocks in order,
        then through `decoder_norm`, whatever `norm_first` is, and then through `output`. Every
        block consults the same `memory` (B, S, D), less the padding that `source_mask` marks.
        Nothing is shifted here, no weights are tied, and there is no softmax.

        Example: for the target [[1, 5]], entry [0, 1, 9] scores 1, 5 going on with 9.
        """
        # BEGIN SOLUTION
        x = self.target_embeddings(target)
        for block in self.decoder_blocks:
            x = block(x, memory, source_mask)
        return self.output(self.decoder_norm(x))
        # END SOLUTION

    def forward(self, source: Tensor, target: Tensor, source_mask: Tensor | None = None) -> Tensor:
        """Given: both halves in one call, as training uses them."""
        return self.decode(target, self.encode(source, source_mask), source_mask)


def next_token_loss(logits: Tensor, ids: Tensor, mask: Tensor | None = None) -> Tensor:
    """The mean cross-entropy, in nats, of predicting each token from those before it: a scalar.

    `logits` (..., T, V) is a model's output for `ids` (..., T), with T ≥ 2. Neither has been
    shifted. The logits at position t predict the id at t + 1, at the cost

        −ln softmax(logits at t)[id at t + 1]

    A prediction counts if `mask` (..., T) is True at t + 1, the token predicted, whatever it is at
    t. At least one counts. The mean is over all that count in the whole batch, so a longer sequence
    weighs more. Padded positions hold valid ids. The loss and its gradient must be right for logits
    of ±10,000. `F.cross_entropy` is allowed.

    Example: logits [[0, ln 3], [0, 0], [9, 9]] and ids [0, 1, 0] give (ln 4/3 + ln 2) / 2 = 0.4904.
    With the mask [True, True, False] they give ln 4/3 = 0.2877.
    """
    # BEGIN SOLUTION
    predictions, targets = logits[..., :-1, :], ids[..., 1:]
    counts = torch.ones_like(targets, dtype=torch.bool) if mask is None else mask[..., 1:]
    return F.cross_entropy(predictions[counts], targets[counts])
    # END SOLUTION


@torch.no_grad()
def generate(
    model: Callable[[Tensor], Tensor],
    prompt: Tensor,
    max_new_tokens: int,
    context_length: int,
    end_id: int | None = None,
) -> Tensor:
    """Continue each row of `prompt` (B, T) greedily: int64 ids (B, T + n), the prompt included.

    `prompt` holds int64 ids. n is the number of steps taken, from 0 to `max_new_tokens`.

    `model` is a function, not always a module. It takes int64 ids (rows, length) on the prompt's
    device to logits (rows, length, V). It keeps no state, and treats each row by itself.

    At each step, show it the last `context_length` ids so far, or all of them if there are fewer.
    Append the id with the largest logit at the last position; a tie goes to the lowest id. The
    prompt has at least one id, and may be longer than the context. `context_length` is at least 1.

    A row has finished once it has generated `end_id`, which is kept. An `end_id` in the prompt
    finishes nothing. While other rows go on, a finished row is filled with `end_id`. Stop as soon
    as every row has finished, or after `max_new_tokens` steps, which may be 0. If `end_id` is None,
    no row ever finishes.

    Example: if the model always favours the last id plus one, then the prompt [[1], [3]] with
    max_new_tokens = 9 and end_id = 4 gives [[1, 2, 3, 4], [3, 4, 4, 4]].
    """
    # BEGIN SOLUTION
    ids = prompt
    finished = torch.zeros(len(prompt), dtype=torch.bool, device=prompt.device)
    for _ in range(max_new_tokens):
        logits = model(ids[:, -context_length:])
        next_ids = logits[:, -1].argmax(dim=-1)
        if end_id is not None:
            next_ids = next_ids.masked_fill(finished, end_id)
            finished = next_ids == end_id
        ids = torch.cat([ids, next_ids[:, None]], dim=1)
        if finished.all():
            break
    return ids
    # END SOLUTION
