"""The public checks. Run them with `gradeprop test` or `pytest`."""

import torch
from strategies import vectors

from gradeprop import check, stand_in
from gradeprop.strategies import shapes


@check("length", vectors(shapes(1, 3, rare_side=100)), points=30, gradient=10, device=5, dtype=5)
def test_length(solution, x):
    """The length is the root of the sum of squares."""
    return solution.length(x)


@check("direction", vectors(shapes(1, 3, rare_side=100)), points=25, gradient=10, device=5)
def test_direction(solution, x):
    """The direction is the vector divided by its length."""
    return solution.direction(x)


@stand_in("length")
def length(x):
    return torch.linalg.vector_norm(x, dim=-1)
