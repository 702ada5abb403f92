"""The random upstream gradients of every gradient check, the same on every machine."""

import random


def upstream_values(count: int) -> list[float]:
    # Python promises that `random()` gives the same numbers in every version; torch does not.
    rng = random.Random(0)
    return [round(0.2 + 1.8 * rng.random(), 2) * (-1) ** (rng.random() < 0.5) for _ in range(count)]
