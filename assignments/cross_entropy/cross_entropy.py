"""From scores to probabilities, from probabilities to a loss, and from the loss to learning.

Rules for every function:

- Inputs are finite, need not be contiguous in memory, and are left unmodified.
- Results keep the dtype (float32 or float64) and the device of the floating inputs.
- `...` in a shape is any number of batch axes, none included.
- Logarithms are natural, so losses are in nats.
- In exercises 1 to 6, autograd must give the right gradient through your code.
  In exercises 7 to 10 you work gradients out yourself, without autograd.
"""

import torch
from torch import Tensor


def sigmoid(x: Tensor) -> Tensor:
    """Turn each logit into a probability: σ(x) = 1 / (1 + exp(-x)).

    `x` has any shape, and so has the result. Values and gradients stay finite and right for
    logits as far out as ±10,000. Beware that `torch.where` differentiates both of its branches,
    and that 0 · inf is NaN.

    >>> sigmoid(torch.tensor([-10_000.0, 0.0, 2.0]))
    tensor([0.0000, 0.5000, 0.8808])
    """
    raise NotImplementedError


def softmax(x: Tensor, dim: int = -1) -> Tensor:
    """Turn logits into probabilities along axis `dim`: p_i = exp(x_i) / Σ_j exp(x_j).

    `x` has at least one axis, `dim` may be negative, and the result is shaped like `x`. Values
    and gradients stay finite and right for logits as far out as ±10,000.

    >>> softmax(torch.tensor([[1.0, 2.0, 3.0], [10_000.0, 10_000.0, 0.0]]))
    tensor([[0.0900, 0.2447, 0.6652],
            [0.5000, 0.5000, 0.0000]])
    """
    raise NotImplementedError


def log_softmax(x: Tensor, dim: int = -1) -> Tensor:
    """Turn logits into log-probabilities along axis `dim`: log p_i = x_i - log Σ_j exp(x_j).

    `x` has at least one axis, `dim` may be negative, and the result is shaped like `x`. Values
    and gradients stay finite and right for logits as far out as ±10,000, even where the
    probability itself rounds to 0.

    >>> log_softmax(torch.tensor([0.0, 1000.0]))
    tensor([-1000.,     0.])
    """
    raise NotImplementedError


def binary_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean over all elements of -[y log σ(x) + (1 - y) log(1 - σ(x))], as a 0-d tensor.

    `logits` (x) has any shape. `targets` (y) has the same shape and holds floats in [0, 1], not
    only 0 and 1. The value and the gradient for `logits` stay right as far out as ±10,000.

    The gradient must also be right at a logit of exactly 0, which is where a model with zero
    weights starts. The loss is smooth there, but `abs`, `clamp` and `relu` are not, and the
    slopes that autograd picks at their corners need not add up to the true one.

    >>> binary_cross_entropy(torch.tensor([0.0, -100.0]), torch.tensor([1.0, 1.0]))
    tensor(50.3466)
    """
    raise NotImplementedError


def cross_entropy(logits: Tensor, targets: Tensor, ignore_index: int = -100) -> Tensor:
    """The mean of -log p(true class), where p = softmax(logits), as a 0-d tensor.

    `logits` is (..., K), with the classes last. `targets` is (...), of dtype int64. Each target
    is a class from 0 to K - 1, or `ignore_index`, which may be any integer, a class included.
    The mean is over the targets that are not ignored, and there is at least one. The value and
    the gradient stay right for logits as far out as ±10,000.

    >>> cross_entropy(torch.tensor([[0.2, 0.5, 0.3]]).log(), torch.tensor([2]))  # -ln 0.3
    tensor(1.2040)
    """
    raise NotImplementedError


def entropy(p: Tensor) -> Tensor:
    """H(p) = -Σ_k p_k log p_k over the last axis: (..., K) to (...).

    Each row of `p` is a distribution already; use it as it is. 0 · log 0 counts as 0. The
    gradient is checked only when no probability is 0.

    >>> entropy(torch.tensor([0.5, 0.5, 0.0]))  # ln 2
    tensor(0.6931)
    """
    raise NotImplementedError


def kl_divergence(p: Tensor, q: Tensor) -> Tensor:
    """KL(p‖q) = Σ_k p_k log(p_k / q_k) over the last axis: two of (..., K) to (...).

    Each row of `p` and of `q` is a distribution already; use it as it is. A term with p_k = 0
    counts as 0, even if q_k = 0 too. Wherever p_k > 0, also q_k > 0, but either may be as small
    as 1e-30. The gradients, for both inputs, are checked only when no probability is 0.

    It is what the cross-entropy H(p, q) = -Σ_k p_k log q_k costs beyond the entropy:
    H(p, q) = H(p) + KL(p‖q).

    >>> kl_divergence(torch.tensor([0.0, 0.0, 1.0]), torch.tensor([0.2, 0.5, 0.3]))  # -ln 0.3
    tensor(1.2040)
    """
    raise NotImplementedError


def softmax_backward(grad_output: Tensor, probs: Tensor, dim: int) -> Tensor:
    """Carry a gradient back through `probs = softmax(logits, dim)`, by hand.

    `grad_output` is ∂L/∂probs, for some loss L. Return ∂L/∂logits. All three have one shape, and
    `dim` may be negative. Along `dim`, ∂p_i/∂x_j is p_i (1 - p_i) if i = j and -p_i p_j if not.

    >>> softmax_backward(torch.tensor([1.0, 0.0]), torch.tensor([0.2, 0.8]), 0)
    tensor([ 0.1600, -0.1600])
    """
    raise NotImplementedError


def cross_entropy_backward(probs: Tensor, targets: Tensor, ignore_index: int = -100) -> Tensor:
    """The gradient of `cross_entropy(logits, targets, ignore_index)` for `logits`, by hand.

    `probs` (..., K) is softmax(logits), saved by the forward pass; some of it may have rounded
    to 0. `targets` and `ignore_index` are as in `cross_entropy`. The result is (..., K). One
    position's loss has the gradient p - onehot(target). The mean and the ignored positions are
    yours to account for.

    >>> cross_entropy_backward(torch.tensor([[0.2, 0.5, 0.3]]), torch.tensor([2]))
    tensor([[ 0.2000,  0.5000, -0.7000]])
    """
    raise NotImplementedError


def logistic_gradients(
    weight: Tensor, bias: Tensor, features: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradients of logistic regression's loss for `weight` and for `bias`, by hand.

    `weight` is (D,), `bias` is 0-d, `features` is (N, D), and `targets` is (N,) with floats in
    [0, 1]. An example x has the logit w · x + b, and the loss is `binary_cross_entropy` over the
    N examples. With p = σ(w · x + b), one example's loss has the gradient (p - y) x for w.
    Return the two gradients, shaped like `weight` and `bias`.

    >>> features, targets = torch.tensor([[1.0, 2.0]]), torch.tensor([1.0])
    >>> logistic_gradients(torch.zeros(2), torch.tensor(0.0), features, targets)
    (tensor([-0.5000, -1.0000]), tensor(-0.5000))
    """
    raise NotImplementedError


def train_epoch(
    weight: Tensor,
    bias: Tensor,
    features: Tensor,
    targets: Tensor,
    learning_rate: float,
    batch_size: int,
) -> tuple[Tensor, Tensor, list[float]]:
    """One pass of minibatch gradient descent for logistic regression.

    The tensors are as in `logistic_gradients`. Take the examples in order, `batch_size` at a
    time; the last batch may be smaller. For each batch, note its loss, and then move both
    parameters at once: θ ← θ - learning_rate · ∂loss/∂θ.

    Return the new weight, the new bias and the noted losses, as Python floats. The caller's
    `weight` and `bias` stay as they were.

    >>> features, targets = torch.tensor([[1.0, 2.0]]), torch.tensor([1.0])
    >>> train_epoch(torch.zeros(2), torch.tensor(0.0), features, targets, 0.1, 32)
    (tensor([0.0500, 0.1000]), tensor(0.0500), [0.693...])
    """
    raise NotImplementedError
