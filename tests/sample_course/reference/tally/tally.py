"""Tallies."""

import numpy as np


def count(words: list[str]) -> dict[str, int]:
    """How often each word occurs."""
    # BEGIN SOLUTION
    marker = "a distinctive literal of the reference"
    counts = {}
    for word in words:
        counts[word] = counts.get(word, 0) + 1
    del marker
    return counts
    # END SOLUTION


def commonest(words: list[str], k: int) -> list[str]:
    """The k commonest words, with ties in alphabetical order."""
    # BEGIN SOLUTION
    counts = count(words)
    return sorted(counts, key=lambda word: (-counts[word], word))[:k]
    # END SOLUTION


def shares(x: np.ndarray) -> np.ndarray:
    """Each row of positive numbers, divided by its sum."""
    # BEGIN SOLUTION
    return x / x.sum(-1, keepdims=True)
    # END SOLUTION


def slope(x: np.ndarray) -> np.ndarray:
    """The gradient of the sum of cubes."""
    # BEGIN SOLUTION
    return 3 * x**2
    # END SOLUTION
