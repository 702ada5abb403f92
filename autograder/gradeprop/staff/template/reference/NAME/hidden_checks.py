"""Checks that only the grader runs."""

from strategies import vectors

from gradeprop import check
from gradeprop.strategies import shapes


def has_length_one(observed, x):
    return (observed**2).sum(-1), 1.0


@check("direction", vectors(shapes(1, 4)), points=10, law=has_length_one)
def test_direction_is_a_unit_vector(solution, x):
    """Every direction has length 1."""
    return solution.direction(x)
