"""Laws for random functions. Right code breaks each with a chance below one in 10^12.

The bound is Chernoff's for a binomial count, which holds for any number of trials.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

FALSE_ALARM = 1e-12
# Two samples are taken for the same mistake's unless they differ more than this often by chance.
_DIFFERENT = 1e-6
_QUANTILES = np.array([0.001, 0.01, *np.linspace(0.05, 0.95, 19), 0.99, 0.999])


class Counted(NamedTuple):
    """True if the counts are plausible."""

    of: str
    counts: np.ndarray[Any, Any]
    trials: np.ndarray[Any, Any]
    # The evidence against the law, as a multiple of what breaks it.
    excess: float
    reason: str

    def __bool__(self) -> bool:
        return self.excess <= 1

    def resembles(self, other: "Counted") -> bool:
        """Whether both could come from one distribution."""
        if self.of != other.of or not np.array_equal(self.trials, other.trials):
            return False
        pooled = (self.counts + other.counts) / np.maximum(2 * self.trials, 1)
        evidence = sum(_evidence(own.counts, own.trials, pooled) for own in (self, other))
        return bool(np.all(evidence <= math.log(2 * self.counts.size / _DIFFERENT)))


def has_rate(count: Any, trials: Any, rate: Any, *, of: str = "successes") -> Counted:
    """Whether `count` of so many independent trials fits `rate`. Each may be an array."""

    def describe(index: tuple[int, ...], seen: str, wanted: str) -> str:
        place = f" at index {list(index)}" if index else ""
        return f"The share of {of}{place} is {seen}, and should be about {wanted}."

    return _counted(count, trials, rate, of, describe)


def has_frequencies(counts: Any, probabilities: Any, *, of: str = "draws") -> Counted:
    """Whether independent draws, counted along the last axis, follow these probabilities."""

    def describe(index: tuple[int, ...], seen: str, wanted: str) -> str:
        outcome = index[0] if len(index) == 1 else list(index)
        return f"Outcome {outcome} has a share of {seen} of the {of}, and should have {wanted}."

    trials = np.sum(counts, axis=-1, keepdims=True)
    return _counted(counts, trials, probabilities, of, describe)


def has_distribution(samples: Any, cdf: Callable[[float], float], *, of: str = "values") -> Counted:
    """Whether independent samples follow a continuous distribution, such as `NormalDist().cdf`."""
    levels = np.sort(np.vectorize(cdf, otypes=[float])(np.asarray(samples, float).ravel()))

    def describe(index: tuple[int, ...], seen: str, wanted: str) -> str:
        return f"A share of {seen} of the {of} lies below the point that {wanted} should."

    counts = np.searchsorted(levels, _QUANTILES)
    return _counted(counts, levels.size, _QUANTILES, of, describe)


def _counted(
    count: Any,
    trials: Any,
    rate: Any,
    of: str,
    describe: Callable[[tuple[int, ...], str, str], str],
) -> Counted:
    arrays = (np.asarray(value, float) for value in (count, trials, rate))
    count, trials, rate = np.broadcast_arrays(*arrays)
    if not np.all((rate >= 0) & (rate <= 1)):
        raise ValueError("a rate or a probability is between 0 and 1")
    if not (trials.any() and np.all((count >= 0) & (count <= trials))):
        return Counted(of, count, trials, math.inf, f"The {of} cannot be counted.")
    evidence = _evidence(count, trials, rate)
    worst = tuple(map(int, np.unravel_index(evidence.argmax(), evidence.shape)))
    seen = (
        f"{count[worst] / max(trials[worst], 1):.3g} ({count[worst]:,.0f} of {trials[worst]:,.0f})"
    )
    excess = float(evidence[worst]) / math.log(2 * count.size / FALSE_ALARM)
    return Counted(of, count, trials, excess, describe(worst, seen, f"{rate[worst]:.3g}"))


@np.errstate(all="ignore")
def _evidence(count: Any, trials: Any, rate: Any) -> Any:
    """A count this far out, on its side, has a chance of at most exp(-evidence)."""
    sides = ((count, trials * rate), (trials - count, trials * (1 - rate)))
    return np.asarray(sum(np.where(n > 0, n * np.log(n / expected), 0) for n, expected in sides))
