"""Hidden checks: the public rules on larger inputs, and the held-out text."""

import torch
from strategies import adamw_runs, half_norm_inputs
from test_pretraining import bits_per_byte, leaves_of, logits_of, optimize, shakespeare_cases

from gradeprop import check
from gradeprop.chance import has_rate
from gradeprop.strategies import sizes


def keeps_at_the_rate(observed, shape, p):
    return has_rate(observed, shape[0] * shape[1] * shape[2], 1 - p, of="rightly scaled values")


@check(
    "dropout",
    points=2,
    law=keeps_at_the_rate,
    cases=[{"shape": (40, 50, 60), "p": 0.1}, {"shape": (60, 40, 20), "p": 0.6}],
)
def test_dropout_keeps_the_mean(solution, shape, p):
    """A share 1 − p is kept and scaled, so a batch keeps its mean."""
    y = solution.dropout(torch.full(shape, -3.0), p)
    return int(((y * (1 - p) + 3).abs() < 1e-3).sum())


@check("rms_norm", half_norm_inputs(sizes(200, 500), scales=(100, 2000)), points=1.5, examples=3)
def test_rms_norm_of_wide_vectors(solution, x, weight):
    """The result is right for half-precision vectors of a real model's width."""
    return solution.rms_norm(x, weight)


@check("adamw", adamw_runs(steps=(10, 12)), points=1.5, examples=2)
def test_adamw_for_many_steps(solution, parameters, gradients, settings):
    """The steps stay right in a longer run."""
    leaves = leaves_of(parameters)
    return optimize(solution.AdamW(leaves, **settings), leaves, gradients)


@check(
    "train",
    points=20,
    cases=shakespeare_cases(95, 100),
    metric=bits_per_byte,
    at_most={3.4: 8, 2.9: 14, 2.6: 20},
    leaderboard="Bits per byte",
    seconds=90,
)
def test_held_out_text(solution, prefixes):
    """The model predicts bytes of the held-out text."""
    return logits_of(solution, prefixes)[:, -1]
