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
    # BEGIN SOLUTION
    # σ(x) is also exp(x) / (1 + exp(x)). Each side takes the form whose exponent is not positive.
    is_positive = x >= 0
    decay = torch.exp(torch.where(is_positive, -x, x))
    return torch.where(is_positive, 1, decay) / (1 + decay)
    # END SOLUTION


def softmax(x: Tensor, dim: int = -1) -> Tensor:
    """Turn logits into probabilities along axis `dim`: p_i = exp(x_i) / Σ_j exp(x_j).

    `x` has at least one axis, `dim` may be negative, and the result is shaped like `x`. Values
    and gradients stay finite and right for logits as far out as ±10,000.

    >>> softmax(torch.tensor([[1.0, 2.0, 3.0], [10_000.0, 10_000.0, 0.0]]))
    tensor([[0.0900, 0.2447, 0.6652],
            [0.5000, 0.5000, 0.0000]])
    """
    # BEGIN SOLUTION
    # A shift cancels in the ratio. This one makes each row's largest term exactly 1.
    shifted = x - x.amax(dim, keepdim=True)
    weights = shifted.exp()
    return weights / weights.sum(dim, keepdim=True)
    # END SOLUTION


def log_softmax(x: Tensor, dim: int = -1) -> Tensor:
    """Turn logits into log-probabilities along axis `dim`: log p_i = x_i - log Σ_j exp(x_j).

    `x` has at least one axis, `dim` may be negative, and the result is shaped like `x`. Values
    and gradients stay finite and right for logits as far out as ±10,000, even where the
    probability itself rounds to 0.

    >>> log_softmax(torch.tensor([0.0, 1000.0]))
    tensor([-1000.,     0.])
    """
    # BEGIN SOLUTION
    # After the shift the sum is between 1 and the number of terms, so its log is safe.
    shifted = x - x.amax(dim, keepdim=True)
    log_total = shifted.exp().sum(dim, keepdim=True).log()
    return shifted - log_total
    # END SOLUTION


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
    # BEGIN SOLUTION
    # -log σ(x) = log(1 + exp(-x)), and 1 - σ(x) = σ(-x). logaddexp is stable and has no corner.
    zero = torch.zeros_like(logits)
    loss_if_one = torch.logaddexp(zero, -logits)
    loss_if_zero = torch.logaddexp(zero, logits)
    losses = targets * loss_if_one + (1 - targets) * loss_if_zero
    return losses.mean()
    # END SOLUTION


def cross_entropy(logits: Tensor, targets: Tensor, ignore_index: int = -100) -> Tensor:
    """The mean of -log p(true class), where p = softmax(logits), as a 0-d tensor.

    `logits` is (..., K), with the classes last. `targets` is (...), of dtype int64. Each target
    is a class from 0 to K - 1, or `ignore_index`, which may be any integer, a class included.
    The mean is over the targets that are not ignored, and there is at least one. The value and
    the gradient stay right for logits as far out as ±10,000.

    >>> cross_entropy(torch.tensor([[0.2, 0.5, 0.3]]).log(), torch.tensor([2]))  # -ln 0.3
    tensor(1.2040)
    """
    # BEGIN SOLUTION
    # A boolean index drops the ignored positions and flattens the batch axes into one.
    kept = targets != ignore_index
    rows, classes = logits[kept], targets[kept]
    log_probs = log_softmax(rows)
    losses = -log_probs.gather(-1, classes.unsqueeze(-1))
    return losses.mean()
    # END SOLUTION


def entropy(p: Tensor) -> Tensor:
    """H(p) = -Σ_k p_k log p_k over the last axis: (..., K) to (...).

    Each row of `p` is a distribution already; use it as it is. 0 · log 0 counts as 0. The
    gradient is checked only when no probability is 0.

    >>> entropy(torch.tensor([0.5, 0.5, 0.0]))  # ln 2
    tensor(0.6931)
    """
    # BEGIN SOLUTION
    # xlogy(a, b) is a · log b, and 0 wherever a is 0.
    return -torch.xlogy(p, p).sum(-1)
    # END SOLUTION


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
    # BEGIN SOLUTION
    terms = torch.xlogy(p, p) - torch.xlogy(p, q)
    return terms.sum(-1)
    # END SOLUTION


def softmax_backward(grad_output: Tensor, probs: Tensor, dim: int) -> Tensor:
    """Carry a gradient back through `probs = softmax(logits, dim)`, by hand.

    `grad_output` is ∂L/∂probs, for some loss L. Return ∂L/∂logits. All three have one shape, and
    `dim` may be negative. Along `dim`, ∂p_i/∂x_j is p_i (1 - p_i) if i = j and -p_i p_j if not.

    >>> softmax_backward(torch.tensor([1.0, 0.0]), torch.tensor([0.2, 0.8]), 0)
    tensor([ 0.1600, -0.1600])
    """
    # BEGIN SOLUTION
    # Σ_i g_i ∂p_i/∂x_j = p_j (g_j - Σ_i g_i p_i), so the Jacobian is never built.
    average = (grad_output * probs).sum(dim, keepdim=True)
    return probs * (grad_output - average)
    # END SOLUTION


def cross_entropy_backward(probs: Tensor, targets: Tensor, ignore_index: int = -100) -> Tensor:
    """The gradient of `cross_entropy(logits, targets, ignore_index)` for `logits`, by hand.

    `probs` (..., K) is softmax(logits), saved by the forward pass; some of it may have rounded
    to 0. `targets` and `ignore_index` are as in `cross_entropy`. The result is (..., K). One
    position's loss has the gradient p - onehot(target). The mean and the ignored positions are
    yours to account for.

    >>> cross_entropy_backward(torch.tensor([[0.2, 0.5, 0.3]]), torch.tensor([2]))
    tensor([[ 0.2000,  0.5000, -0.7000]])
    """
    # BEGIN SOLUTION
    kept = (targets != ignore_index).unsqueeze(-1)
    classes = torch.arange(probs.shape[-1], device=probs.device)
    one_hot = (targets.unsqueeze(-1) == classes).to(probs.dtype)
    errors = probs - one_hot
    return errors * kept / kept.sum()
    # END SOLUTION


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
    # BEGIN SOLUTION
    probs = sigmoid(features @ weight + bias)
    errors = probs - targets
    grad_weight = errors @ features / len(features)
    # The bias is the weight of a feature that is always 1.
    grad_bias = errors.mean()
    return grad_weight, grad_bias
    # END SOLUTION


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
    # BEGIN SOLUTION
    losses = []
    for x, y in zip(features.split(batch_size), targets.split(batch_size)):
        losses.append(binary_cross_entropy(x @ weight + bias, y).item())
        grad_weight, grad_bias = logistic_gradients(weight, bias, x, y)
        weight = weight - learning_rate * grad_weight
        bias = bias - learning_rate * grad_bias
    return weight, bias, losses
    # END SOLUTION
