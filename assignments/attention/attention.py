"""Attention, and two ways to tell it where each token stands.

Axis names: T queries, S keys, d the width of a query or key, e the width of a value, H heads,
W the model's width. `...` is any number of batch axes, possibly none, and they are the same for
all the floating inputs of one call.

These rules hold for every exercise:

- Inputs are finite, and need not be contiguous in memory. Never change them.
- Floating inputs are float32 or float64. Results keep their dtype and their device.
- Autograd must reach every floating input and parameter (`attention_backward` is exempt).
- A mask is boolean, and True means "may attend". Every query may attend to at least one key.
- Values are judged at float32 accuracy.
"""

import math

import torch
from torch import Tensor, nn


def attention_weights(q: Tensor, k: Tensor, mask: Tensor | None = None) -> Tensor:
    """How much each query attends to each key.

        score[t, s]  = (q[t] · k[s]) / √d
        weight[t, s] = exp(score[t, s]) / Σ exp(score[t, s']), over the keys s' that t may attend to

    q is (..., T, d), k is (..., S, d) and the result is (..., T, S). `mask` broadcasts to
    (..., T, S); None allows every key. A key that is masked out gets weight 0 whatever its score,
    so each row sums to 1 over the others. Scores can be as large as ±1,000,000.
    `torch.softmax` is allowed.

    >>> q, k = torch.tensor([[1.0, 1.0]]), torch.tensor([[1.0, 1.0], [0.0, 0.0], [9.0, 9.0]])
    >>> attention_weights(q, k, torch.tensor([True, True, False]))
    tensor([[0.8044, 0.1956, 0.0000]])
    """
    raise NotImplementedError


def scaled_dot_product_attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None
) -> Tensor:
    """For each query, the average of the values under its attention weights.

        output[t] = Σ weight[t, s] · v[s], over the keys s

    q is (..., T, d), k is (..., S, d), v is (..., S, e) and the result is (..., T, e). The weights
    are those of `attention_weights`, with the same rules: `mask` broadcasts to (..., T, S), None
    allows every key, and scores can be as large as ±1,000,000. `torch.softmax` is allowed.

    >>> q, k = torch.tensor([[1.0, 1.0]]), torch.tensor([[1.0, 1.0], [0.0, 0.0]])
    >>> scaled_dot_product_attention(q, k, torch.tensor([[10.0], [20.0]]))
    tensor([[11.9557]])
    """
    raise NotImplementedError


def causal_mask(num_queries: int, num_keys: int, device: torch.device | None = None) -> Tensor:
    """The boolean (T, S) mask that lets a query see its own token and every earlier one.

    The keys are tokens 0 to S - 1, and the queries are the LAST T of those tokens, as they are
    when a model generates text and keeps its earlier keys. 1 ≤ T ≤ S. The result is on `device`;
    None means the default device.

    >>> causal_mask(2, 4)
    tensor([[ True,  True,  True, False],
            [ True,  True,  True,  True]])
    """
    raise NotImplementedError


def padding_mask(lengths: Tensor, num_keys: int) -> Tensor:
    """The boolean (..., 1, S) mask that hides each example's padding from all its queries.

    `lengths` (...) holds integers from 1 to S. An example's first `length` keys are real and the
    rest are padding. The axis of size 1 broadcasts over the queries. The result is on the device
    of `lengths`.

    >>> padding_mask(torch.tensor([1, 2]), 3).tolist()
    [[[True, False, False]], [[True, True, False]]]
    """
    raise NotImplementedError


def split_heads(x: Tensor, num_heads: int) -> Tensor:
    """Give each head its own slice of every token: (..., T, W) to (..., H, T, d), with W = H · d.

    Head h gets the d neighbouring features that start at h · d.

    >>> split_heads(torch.tensor([[0.0, 1.0, 2.0, 3.0], [4.0, 5.0, 6.0, 7.0]]), 2).tolist()
    [[[0.0, 1.0], [4.0, 5.0]], [[2.0, 3.0], [6.0, 7.0]]]
    """
    raise NotImplementedError


def join_heads(x: Tensor) -> Tensor:
    """Undo `split_heads`: (..., H, T, d) to (..., T, H · d), with head 0's features first.

    >>> join_heads(torch.tensor([[[0.0, 1.0], [4.0, 5.0]], [[2.0, 3.0], [6.0, 7.0]]])).tolist()
    [[0.0, 1.0, 2.0, 3.0], [4.0, 5.0, 6.0, 7.0]]
    """
    raise NotImplementedError


class MultiHeadAttention(nn.Module):
    """H attentions side by side, each of width d = W / H. Keep the names of the four layers."""

    def __init__(self, width: int, num_heads: int) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)

    def forward(
        self, x: Tensor, context: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        """Let the tokens of `x` attend to those of `context`, or to themselves if it is None.

            Q = query(x)    K = key(context)    V = value(context)
            result = output([head 0, ..., head H - 1]),  head h = attention(Q_h, K_h, V_h, mask)

        Q_h, K_h and V_h are head h's slices, as in `split_heads`. Scores are scaled by the head's
        width d. x is (..., T, W), context is (..., S, W) and the result is (..., T, W). `mask` has
        two or more axes and broadcasts to (..., T, S). It has NO axis for the heads, which all
        share it. None allows every key.

        >>> MultiHeadAttention(8, 2)(torch.ones(3, 5, 8), torch.ones(3, 7, 8)).shape
        torch.Size([3, 5, 8])
        """
        raise NotImplementedError


def attention_backward(
    grad_output: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The backward pass of `scaled_dot_product_attention`, without autograd.

    `grad_output` (..., T, e) is the gradient of a loss in attention's output. Return the loss's
    gradients in q, k and v, in that order, each shaped like its input. Equivalently, differentiate

        L = Σ grad_output · output, over every element

    The other arguments are as in the forward pass. Recompute the weights, then go back through
    the average of the values, the softmax and the scores. For one row p = softmax(z),

        ∂p[i] / ∂z[j] = p[i] · (1 - p[i]) if i = j, and -p[i] · p[j] otherwise

    >>> q, k, v = torch.ones(1, 1), torch.tensor([[3.0], [3.0]]), torch.tensor([[0.0], [4.0]])
    >>> [gradient.tolist() for gradient in attention_backward(torch.ones(1, 1), q, k, v)]
    [[[0.0]], [[-1.0], [1.0]], [[0.5], [0.5]]]
    """
    raise NotImplementedError


def sinusoidal_encoding(positions: Tensor, dim: int) -> Tensor:
    """A fixed vector for each position: integers (...) to float32 (..., dim).

        result[..., 2i]     = sin(position · 10000^(-2i / dim))      for i = 0, 1, ...
        result[..., 2i + 1] = cos(position · 10000^(-2i / dim))

    Positions are 0 or more, in any order and with no upper limit. They may be on a GPU.
    Angles computed in float32 are accurate enough.
    `dim` is 1 or more; an odd `dim` ends with a sine that has no cosine.

    >>> sinusoidal_encoding(torch.tensor([0, 1]), 4)
    tensor([[0.0000, 1.0000, 0.0000, 1.0000],
            [0.8415, 0.5403, 0.0100, 0.9999]])
    """
    raise NotImplementedError


def rope(x: Tensor, positions: Tensor, base: float = 10000.0) -> Tensor:
    """Rotary position embedding: turn each pair of features by an angle that grows with position.

    Pair i = 0, 1, ... is the point (x[..., 2i], x[..., 2i + 1]) in a plane. It turns anticlockwise
    about the origin by

        angle = position · base^(-2i / d)      in radians

    x and the result are (..., T, d), with d even. `positions` broadcasts to (..., T): it is (T,)
    when all examples share it, and (B, 1, T) when each example of a (B, H, T, d) batch has its
    own. Positions are integers, 0 or more, in any order and with no upper limit. Angles computed
    in float32 are accurate enough.

    >>> rope(torch.tensor([[1.0, 0.0, 0.0, 2.0]]), torch.tensor([1]), 100.0)
    tensor([[ 0.5403,  0.8415, -0.1997,  1.9900]])
    """
    raise NotImplementedError


class RotarySelfAttention(nn.Module):
    """Multi-head self-attention that knows distances. Keep the names of the four layers."""

    def __init__(self, width: int, num_heads: int, base: float = 10000.0) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.base = base
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor, positions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Self-attention as in `MultiHeadAttention`, with each head's queries and keys rotated.

            head h = attention(rope(Q_h), rope(K_h), V_h, mask)

        The rotation uses `self.base` and the head's width d = W / H, which is even. x and the
        result are (..., T, W). `positions` has one or more axes and broadcasts to (..., T); `mask`
        has two or more and broadcasts to (..., T, T), or is None. Neither has an axis for heads.

        >>> RotarySelfAttention(8, 2)(torch.ones(3, 5, 8), torch.arange(5)).shape
        torch.Size([3, 5, 8])
        """
        raise NotImplementedError
