"""Lengths and directions. Inputs are unmodified, and results keep their dtype and device."""

from torch import Tensor


def length(x: Tensor) -> Tensor:
    """The Euclidean length √(Σ x²) of each vector: (..., D) to (...). Differentiable.

    No vector is all zeros. The length of [3, 4] is 5.
    """
    # BEGIN SOLUTION
    return (x * x).sum(-1).sqrt()
    # END SOLUTION


def direction(x: Tensor) -> Tensor:
    """Each vector scaled to length 1: (..., D) to (..., D). Differentiable.

    No vector is all zeros. The direction of [3, 4] is [0.6, 0.8].
    """
    # BEGIN SOLUTION
    return x / length(x).unsqueeze(-1)
    # END SOLUTION
