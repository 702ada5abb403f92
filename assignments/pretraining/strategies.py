"""The inputs that the checks in test_pretraining.py draw."""

import numpy as np
import torch
from hypothesis import strategies as st

from gradeprop.strategies import generators, inputs, shapes, sizes, tensors


@st.composite
def batch_inputs(draw, dtypes=(torch.int64,)):
    """No token occurs twice, so each tells where it was taken from."""
    length = draw(sizes(1, 6))
    tokens = draw(generators()).permutation(100)[: length + draw(sizes(2, 8, rare=60))]
    tokens = torch.tensor(tokens, dtype=draw(st.sampled_from(dtypes)))
    return {"tokens": tokens, "batch_size": draw(sizes(1, 6)), "length": length}


RATES = st.sampled_from([0.5, 0.2, 0.1, 0.75])


def dropout_inputs():
    return inputs(x=tensors(shapes(0, 3)), p=RATES)


@st.composite
def norm_inputs(draw, widths=None):
    width = draw(sizes(1, 6) if widths is None else widths)
    return {
        "x": draw(tensors((*draw(shapes(0, 2)), width), scales=(1, 5, 0.003))),
        "weight": draw(tensors((width,))),
        "eps": draw(st.sampled_from([None, 0.1, 2.0])),
    }


@st.composite
def half_norm_inputs(draw, widths, scales):
    shape = (draw(sizes(2, 3)), draw(widths))
    dtype = draw(st.sampled_from([torch.float16, torch.float16, torch.bfloat16]))
    rng = draw(generators())
    x = rng.uniform(-1, 1, shape) * draw(st.sampled_from(scales))
    weight = torch.tensor(rng.uniform(0.5, 2, shape[-1]).round(1))
    return {"x": torch.tensor(x).to(dtype), "weight": weight.to(dtype)}


def adamw_settings(decays, epsilons):
    return inputs(
        lr=st.sampled_from([0.1, 0.5]),
        betas=st.sampled_from([(0.5, 0.75), (0.9, 0.99), (0.8, 0.6)]),
        eps=st.sampled_from(epsilons),
        weight_decay=st.sampled_from(decays),
    )


@st.composite
def adamw_runs(draw, steps=(2, 3), decays=(0.5, 0.1), epsilons=(1e-8,), gaps=False):
    """`gradients` has a list for each step, with an entry for each parameter."""
    sides = [draw(shapes(1, 2, max_side=3)) for _ in range(2)]
    rng = draw(generators())

    def normal(shape):
        return torch.tensor(np.round(rng.normal(0, 2, shape), 1), dtype=torch.float32)

    gradients = [[normal(shape) for shape in sides] for _ in range(draw(st.integers(*steps)))]
    if gaps:
        gradients[draw(st.integers(0, len(gradients) - 2))][draw(st.integers(0, 1))] = None
    return {
        "parameters": [normal(shape) for shape in sides],
        "gradients": gradients,
        "settings": draw(adamw_settings(decays, epsilons)),
    }


@st.composite
def grouped_runs(draw):
    run = draw(adamw_runs())
    return run | {"other_settings": draw(adamw_settings(decays=(0.0, 0.3), epsilons=(0.2,)))}


@st.composite
def schedules(draw, phase, longest=12):
    """With a step in the `phase`: "warm-up", "decay" or "after"."""
    warmup = draw(st.integers(2 if phase == "warm-up" else 0, longest))
    total = warmup + draw(st.integers(2, longest))
    first, last = {
        "warm-up": (0, warmup - 1),
        "decay": (warmup, total),
        "after": (total + 1, 3 * total),
    }[phase]
    peak = draw(st.sampled_from([1.0, 0.5, 0.003]))
    return {
        "step": draw(st.integers(first, last)),
        "peak": peak,
        "floor": peak / draw(st.sampled_from([5, 10])),
        "warmup": warmup,
        "total": total,
    }


def files():
    return inputs(content=st.binary(min_size=4, max_size=24), length=sizes(1, 5))
