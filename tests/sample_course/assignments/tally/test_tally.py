"""The public checks."""

from collections import Counter

import numpy as np
from hypothesis import strategies as st

from gradeprop import check, stand_in
from gradeprop.strategies import arrays, inputs, shapes

WORDS = st.lists(st.sampled_from(["a", "b", "<unk>"]) | st.text(max_size=50), max_size=8)


@stand_in("count")
def count(words):
    return Counter(words)


@check("count", WORDS, points=20, examples=15, cases=[{"words": ["<unk>"]}])
def test_count(solution, words):
    """Each word is counted."""
    return solution.count(words)


@check("commonest", inputs(words=WORDS, k=st.integers(0, 3)), points=20, examples=15)
def test_commonest(solution, words, k):
    """The k commonest words come first."""
    return solution.commonest(words, k)


def weights():
    return arrays(shapes(1, 3)).map(lambda x: np.abs(x) + 1)


@check("shares", weights(), points=20, examples=15)
def test_shares(solution, x):
    """Each row is divided by its sum."""
    return solution.shares(x)


def rows_add_up_to_one(observed, x):
    return observed.sum(-1), 1.0


@check("shares", weights(), points=10, law=rows_add_up_to_one, examples=10)
def test_shares_add_up(solution, x):
    """Each row of shares adds up to 1."""
    return solution.shares(x)


def cubes(solution, x):
    return np.sum(x**3)


@check("slope", arrays(shapes(1, 2)), points=20, gradient_of=cubes, examples=10)
def test_slope(solution, x):
    """The gradient matches finite differences."""
    return {"x": solution.slope(x)}
