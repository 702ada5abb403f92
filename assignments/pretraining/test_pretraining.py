"""Public checks for the pretraining assignment. Run them with `gradeprop test` or `pytest`."""

import copy
import math
import random

import numpy as np
import torch
import torch.nn.functional as F
from strategies import (
    RATES,
    adamw_runs,
    batch_inputs,
    dropout_inputs,
    files,
    grouped_runs,
    half_norm_inputs,
    norm_inputs,
    schedules,
)
from torch import nn

from gradeprop import broken, check, data, floats, stand_in, take, unless_default, uploaded
from gradeprop.chance import has_frequencies, has_rate
from gradeprop.strategies import inputs, next_token_cases, sizes, tensors

# Random batches


def are_windows(observed, tokens, batch_size, length):
    place_of = {token: place for place, token in enumerate(tokens.tolist())}
    places = {}
    for name, rows in observed.items():
        if np.shape(rows) != (batch_size, length):
            return broken(f"The {name} have shape {np.shape(rows)}, not {(batch_size, length)}.")
        if not np.isin(rows, tokens).all():
            return broken(f"The {name} hold values that are not among the {len(tokens)} tokens.")
        places[name] = np.array([[place_of[token] for token in row] for row in rows.tolist()])
        if (np.diff(places[name]) != 1).any():
            return broken(f"A row of the {name} is not {length} tokens that follow each other.")
    shifts = set((places["targets"] - places["inputs"]).flat)
    if len(shifts) > 1:
        return broken("The targets are not the windows that start 1 place after their inputs.")
    return shifts == {1} or broken(f"The targets start {min(shifts)} places after their inputs.")


@check(
    "get_batch",
    batch_inputs(),
    points=5.5,
    law=are_windows,
    device=0.5,
    examples=8,
    edges={"room for just one window": lambda tokens, length: len(tokens) == length + 1},
    cases=[
        {"tokens": torch.tensor(tokens), "batch_size": 40, "length": 2}
        for tokens in ([5, 6, 7, 8], [5, 6, 7])
    ],
)
def test_batch(solution, tokens, batch_size, length):
    """Each row is a window of the tokens, and its targets start 1 later."""
    batch_of_inputs, targets = solution.get_batch(tokens, batch_size, length)
    return {"inputs": batch_of_inputs, "targets": targets}


@check("get_batch", batch_inputs((torch.uint8, torch.int16, torch.int32)), points=1, examples=3)
def test_batch_is_int64(solution, tokens, batch_size, length):
    """The results are int64, however the tokens are stored."""
    return [str(part.dtype) for part in solution.get_batch(tokens, batch_size, length)]


def draw_starts(solution, starts, batch_size, length):
    """Where the rows of one batch start, in a text that has room for `starts` windows."""
    rows, _ = solution.get_batch(torch.arange(starts + length), batch_size, length)
    return [int(start) for start in rows[:, 0].tolist()]


def count_each(values, choices):
    return [values.count(choice) for choice in range(choices)]


def are_equally_likely(observed, starts, length):
    if sum(observed) == 0:
        return broken("No row starts where a window fits.")
    return has_frequencies(observed, [1 / starts] * starts, of="starts")


@check(
    "get_batch",
    points=3,
    law=are_equally_likely,
    cases=[{"starts": 4, "length": 2}, {"starts": 7, "length": 3}],
)
def test_starts(solution, starts, length):
    """Counted over many rows, the starts 0, 1, 2, ... are equally likely."""
    drawn = [start for _ in range(100) for start in draw_starts(solution, starts, 20, length)]
    return count_each(drawn, starts)


def coincide_by_chance(observed, starts, calls):
    for pairs, count in observed.items():
        if not (verdict := has_rate(count, calls // 2, 1 / starts, of=pairs)):
            return verdict
    return True


@check("get_batch", points=2, law=coincide_by_chance, cases=[{"starts": 3, "calls": 600}])
def test_starts_are_independent(solution, starts, calls):
    """Two rows share a start only by chance, in one call or in two."""
    drawn = [draw_starts(solution, starts, 2, 2) for _ in range(calls)]
    pairs = list(zip(drawn[::2], drawn[1::2]))
    return {
        "equal starts within a batch": sum(first[0] == first[1] for first, _ in pairs),
        "equal starts in two calls": sum(first[0] == second[0] for first, second in pairs),
    }


# Dropout


def is_zero_or_scaled(observed, x, p):
    if np.shape(observed) != x.shape:
        return broken(f"The result has shape {np.shape(observed)}, not {x.shape}.")
    if not np.any(observed) and p ** np.count_nonzero(x) < 1e-12:
        return broken("Every element was dropped.")
    return observed, np.where(observed == 0, 0, x / (1 - p))


@check(
    "dropout",
    dropout_inputs(),
    points=1.5,
    law=is_zero_or_scaled,
    gradient=0.5,
    device=0.5,
    dtype=0.5,
    examples=8,
    cases=[{"x": floats([4] * 24), "p": 0.2}, {"x": floats([1, -2]), "p": 0.0}],
)
def test_dropout(solution, x, p):
    """Each element becomes 0, or is divided by 1 − p."""
    return solution.dropout(x, p)


def is_scaled(observed, x, p):
    return observed, x / (1 - p)


@check("dropout", inputs(x=tensors((3,)), p=RATES), points=1.5, law=is_scaled, examples=4)
def test_kept_values(solution, x, p):
    """Of 150 copies of an element, the largest result is x / (1 − p)."""
    copies = solution.dropout(x[:, None].repeat(1, 150), p, True)
    return copies.gather(1, copies.abs().argmax(dim=1, keepdim=True))[:, 0]


def drops_at_the_rate(observed, size, p):
    return has_rate(observed, size, p, of="dropped values")


@check(
    "dropout",
    points=3,
    law=drops_at_the_rate,
    cases=[{"size": 100_000, "p": p} for p in (0.2, 0.75)],
)
def test_dropout_rate(solution, size, p):
    """Of many ones, a share of about p become zeros."""
    return int((solution.dropout(torch.ones(size), p) == 0).sum())


def are_coin_tosses(observed, calls):
    for where, count in observed["agreeing"].items():
        if not (verdict := has_rate(count, calls // 2, 0.5, of=f"equal fates {where}")):
            return verdict
    binomial = [math.comb(4, dropped) / 16 for dropped in range(5)]
    return has_frequencies(observed["calls by zeros"], binomial, of="numbers of zeros in a call")


@check("dropout", points=1.5, law=are_coin_tosses, cases=[{"calls": 400}])
def test_dropout_is_independent(solution, calls):
    """Each element is dropped or kept by itself, anew in every call."""
    dropped = torch.stack([solution.dropout(torch.ones(2, 2), 0.5) == 0 for _ in range(calls)])
    first, second = dropped[::2], dropped[1::2]
    others = {
        "in two rows": first[:, 1, 0],
        "in two columns": first[:, 0, 1],
        "in two calls": second[:, 0, 0],
    }
    return {
        "agreeing": {where: int((first[:, 0, 0] == o).sum()) for where, o in others.items()},
        "calls by zeros": count_each(dropped.sum(dim=(1, 2)).tolist(), 5),
    }


@check("dropout", points=1, cases=[{"p": 0.25}, {"p": 0.5}])
def test_dropout_in_evaluation(solution, p):
    """Dropout changes its input in training, and only then."""
    x = torch.linspace(-1, 1, 200)
    return {
        "changed in training": not torch.equal(solution.dropout(x.clone(), p, True), x),
        "changed in evaluation": not torch.equal(solution.dropout(x.clone(), p, False), x),
        "zeros in evaluation": bool((solution.dropout(x.clone(), p, False) == 0).any()),
    }


# RMSNorm


@check(
    "rms_norm",
    norm_inputs(),
    points=4,
    gradient=1.5,
    device=0.5,
    dtype=0.5,
    examples=10,
    cases=[
        {"x": floats(x), "weight": floats([2, 1]), "eps": eps}
        for x, eps in [([1, 7], 0.0), ([0, 0], None), ([0.001, -0.003], None)]
    ],
)
def test_rms_norm(solution, x, weight, eps):
    """Each vector is divided by its root mean square, then scaled."""
    return solution.rms_norm(x, weight, *unless_default(eps))


@check(
    "rms_norm",
    half_norm_inputs(sizes(2, 6), scales=(1000, 60_000)),
    points=3,
    examples=5,
    cases=[{"x": floats([300, -400]).half(), "weight": floats([1, 1]).half()}],
)
def test_rms_norm_in_half_precision(solution, x, weight):
    """The result is right where half-precision squares would overflow."""
    return solution.rms_norm(x, weight)


@check(
    "rms_norm",
    points=1,
    cases=[
        {"x": floats([1, 7]).to(dtype), "weight": floats([2, 1]).to(weight_dtype)}
        for dtype in (torch.float16, torch.bfloat16)
        for weight_dtype in (dtype, torch.float32)
    ],
)
def test_rms_norm_keeps_half_precision(solution, x, weight):
    """The result has the dtype of x, even beside a float32 weight."""
    y = solution.rms_norm(x, weight)
    return {"has the dtype of x": y.dtype == x.dtype, "values": y}


# AdamW


def leaves_of(parameters):
    return [parameter.detach().clone().requires_grad_() for parameter in parameters]


def take_step(optimizer, leaves, gradients):
    for leaf, gradient in zip(leaves, gradients):
        leaf.grad = None if gradient is None else gradient.clone()
    optimizer.step()
    return [leaf.detach().clone() for leaf in leaves]


def optimize(optimizer, leaves, gradients):
    return {
        f"after step {number}": take_step(optimizer, leaves, step_gradients)
        for number, step_gradients in enumerate(gradients, 1)
    }


WORKED_RUN = {
    "parameters": [floats([1])],
    "gradients": [[floats([4])], [floats([-2])]],
    "settings": {"lr": 0.1, "weight_decay": 0.5},
}


@check("adamw", adamw_runs(decays=(0.0,)), points=3, examples=5)
def test_adamw_without_decay(solution, parameters, gradients, settings):
    """With no decay, the steps are Adam's."""
    leaves = leaves_of(parameters)
    return optimize(solution.AdamW(leaves, **settings), leaves, gradients)


@check(
    "adamw",
    adamw_runs(epsilons=(0.1, 1e-8)),
    points=5,
    device=0.5,
    dtype=0.5,
    examples=5,
    cases=[WORKED_RUN],
)
def test_adamw(solution, parameters, gradients, settings):
    """The decay shrinks each parameter, and bypasses the moments."""
    leaves = leaves_of(parameters)
    return optimize(solution.AdamW(leaves, **settings), leaves, gradients)


@check("adamw", adamw_runs(gaps=True), points=2, examples=4)
def test_adamw_with_missing_gradients(solution, parameters, gradients, settings):
    """A parameter with no gradient is skipped, and no gradient is changed."""
    leaves = leaves_of(parameters)
    observed = optimize(solution.AdamW(leaves, **settings), leaves, gradients)
    return observed | {"gradients after the last step": [leaf.grad for leaf in leaves]}


@check("adamw", grouped_runs(), points=2, examples=4)
def test_adamw_groups(solution, parameters, gradients, settings, other_settings):
    """Each group has its own settings, and its rate may change."""
    leaves = leaves_of(parameters)
    groups = [{"params": leaves[:1]}, {"params": leaves[1:], **other_settings}]
    optimizer = solution.AdamW(groups, **settings)
    first = take_step(optimizer, leaves, gradients[0])
    for group in optimizer.param_groups:
        group["lr"] /= 2
    return {"after step 1": first, "after step 2": take_step(optimizer, leaves, gradients[1])}


@check("adamw", adamw_runs(), points=1.5, examples=3)
def test_adamw_state(solution, parameters, gradients, settings):
    """A new optimizer goes on from the `state_dict()` of an old one."""
    leaves = leaves_of(parameters)
    old = solution.AdamW(leaves, **settings)
    leaves = leaves_of(take_step(old, leaves, gradients[0]))
    new = solution.AdamW(leaves, **settings)
    new.load_state_dict(copy.deepcopy(old.state_dict()))
    return take_step(new, leaves, gradients[1])


# The schedule


def worked_schedule(*steps, warmup=2):
    return [{"step": s, "peak": 1.0, "floor": 0.2, "warmup": warmup, "total": 4} for s in steps]


@check("learning_rate", schedules("warm-up"), points=2.5, examples=8, cases=worked_schedule(0, 1))
def test_warm_up(solution, step, peak, floor, warmup, total):
    """The rate climbs in a straight line from 0."""
    return solution.learning_rate(step, peak, floor, warmup, total)


@check(
    "learning_rate",
    schedules("decay"),
    points=4,
    examples=12,
    edges={"no warm-up": lambda warmup: warmup == 0},
    cases=[*worked_schedule(2, 3, 4), *worked_schedule(0, 1, warmup=0)],
)
def test_cosine_decay(solution, step, peak, floor, warmup, total):
    """The rate falls from the peak to the floor along half a cosine wave."""
    return solution.learning_rate(step, peak, floor, warmup, total)


@check("learning_rate", schedules("after"), points=1.5, examples=5, cases=worked_schedule(5))
def test_after_the_decay(solution, step, peak, floor, warmup, total):
    """The rate stays at the floor."""
    return solution.learning_rate(step, peak, floor, warmup, total)


# Checkpoints


def new_run(optimizer_name, seed):
    """Seeds the global generators, and makes a small model with buffers and its optimizer."""
    for set_seed in (torch.manual_seed, np.random.seed, random.seed):
        set_seed(seed)
    model = nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 1))
    settings = {"momentum": 0.9} if optimizer_name == "SGD" else {}
    return model, getattr(torch.optim, optimizer_name)(model.parameters(), lr=0.1, **settings)


def draws():
    # Normal deviates come in pairs, and the spare one is part of a generator's state.
    return {
        "torch": torch.rand(()).item(),
        "np.random": np.random.normal(),
        "random": random.gauss(0, 1),
    }


def run_for(steps, model, optimizer, noisy=False):
    for _ in range(steps):
        batch = torch.tensor([[1.0, 2.0], [0.0, -1.0], [3.0, 5.0]], dtype=model[1].weight.dtype)
        target = sum(draws().values()) if noisy else 1.0
        optimizer.zero_grad()
        (model(batch) - target).square().mean().backward()
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9


def snapshot(model, optimizer):
    """The run's state, as plain numbers."""
    states = optimizer.state_dict()["state"].values()
    return {
        "parameters": [parameter.tolist() for parameter in model.parameters()],
        "buffers": [buffer.tolist() for buffer in model.buffers()],
        "optimizer's state": [{name: t.tolist() for name, t in state.items()} for state in states],
        "learning rate": optimizer.param_groups[0]["lr"],
    }


def compared(first, second, wording):
    return {wording.format(name): first[name] == second[name] for name in first}


RUNS = [{"optimizer_name": "Adam", "steps": 3}, {"optimizer_name": "SGD", "steps": 2}]


@check("checkpoints", points=4, cases=RUNS)
def test_checkpoint(solution, tmp_path, optimizer_name, steps):
    """A new model and optimizer get the saved ones' state."""
    saved = new_run(optimizer_name, seed=0)
    run_for(steps, *saved)
    solution.save_checkpoint(tmp_path / "run.pt", *saved, steps)
    loaded = new_run(optimizer_name, seed=1)
    solution.load_checkpoint(tmp_path / "run.pt", *loaded)
    return compared(snapshot(*saved), snapshot(*loaded), "same {}")


@check("checkpoints", points=1, cases=[{"step": 3}, {"step": 250}])
def test_checkpoint_step(solution, tmp_path, step):
    """A load returns the step that was saved."""
    solution.save_checkpoint(tmp_path / "run.pt", *new_run("SGD", 0), step)
    return solution.load_checkpoint(tmp_path / "run.pt", *new_run("SGD", 0))


@check("checkpoints", points=3, cases=[{"seed": 0}, {"seed": 1}])
def test_checkpoint_of_the_generators(solution, tmp_path, seed):
    """Each global generator goes on unbroken after a save and a load."""
    new_run("SGD", seed)
    _, undisturbed = draws(), draws()
    run = new_run("SGD", seed)
    draws()
    solution.save_checkpoint(tmp_path / "run.pt", *run, 0)
    after_saving = draws()
    solution.load_checkpoint(tmp_path / "run.pt", *new_run("SGD", seed + 1))
    return {
        **compared(undisturbed, after_saving, "{} goes on after saving"),
        **compared(after_saving, draws(), "{} goes on after loading"),
    }


@check("checkpoints", points=4, cases=RUNS)
def test_resuming(solution, tmp_path, optimizer_name, steps):
    """A noisy run resumes from a moved file as if it had never stopped."""
    first = new_run(optimizer_name, seed=0)
    for step in range(1, steps + 1):
        run_for(1, *first, noisy=True)
        solution.save_checkpoint(tmp_path / "run.pt", *first, step)
    run_for(2, *first, noisy=True)
    solution.save_checkpoint(tmp_path / "later.pt", *first, steps + 2)

    second = new_run(optimizer_name, seed=1)
    solution.load_checkpoint((tmp_path / "run.pt").rename(tmp_path / "moved.pt"), *second)
    run_for(2, *second, noisy=True)
    expected, resumed = (snapshot(*run)["parameters"] for run in (first, second))
    return {"same parameters two steps later": resumed == expected}


# The trained model


@torch.no_grad()
def logits_of(solution, ids):
    return solution.load_model(uploaded("weights.safetensors"))(ids)


LINE = torch.tensor([list(b"What news, my lord? The king is on his way, and rides by night.\n")])


def ignores_later_bytes(observed, ids, kept):
    before, after = observed["before"], observed["after"]
    if np.shape(before) != (1, kept, 256):
        return broken(f"The first {kept} positions have logits of shape {np.shape(before)}.")
    # Far above rounding, and far below what one look ahead is worth.
    return not np.abs(before - after).max() > 0.01 or broken(
        f"Changing the bytes from position {kept} on changed the logits before it. The model "
        "peeks ahead, or its dropout is still on. The grader shows it no byte that it must "
        "predict, so a low training loss from peeking earns nothing."
    )


@check("train", points=0, law=ignores_later_bytes, cases=[{"ids": LINE[:, :16], "kept": 2}])
def test_model_is_causal(solution, ids, kept):
    """Changing a later byte never changes an earlier logit."""
    changed = torch.cat([ids[:, :kept], ids[:, kept:].flip(1)], dim=1)
    before, after = logits_of(solution, torch.cat([ids, changed]))[:, None, :kept]
    return {"before": before, "after": after}


def is_no_echo(observed, ids):
    return not observed > 0.5 or broken(
        "The model gives over 50% to the byte that it has just read. Were its targets shifted?"
    )


@check("train", points=0, law=is_no_echo, cases=[{"ids": LINE}])
def test_model_predicts_the_next_byte(solution, ids):
    """The model does not just repeat its input."""
    probabilities = logits_of(solution, ids).float().softmax(dim=-1)
    return probabilities.gather(-1, ids[..., None]).mean().item()


def bits_per_byte(observed, labels):
    logits = np.asarray(observed, dtype=float)
    nats = np.logaddexp.reduce(logits, axis=-1) - logits[np.arange(len(labels)), labels]
    return nats / math.log(2)


def shakespeare_cases(start, end):
    """From the part of the text between two percentages."""
    text = data.shakespeare().encode()
    part = text[len(text) * start // 100 : len(text) * end // 100]
    return next_token_cases(part, lengths=range(8, 65, 8), batch=64)


@check("train", points=0, cases=shakespeare_cases(90, 92), metric=bits_per_byte, seconds=60)
def test_validation_text(solution, prefixes):
    """The model loads, and predicts bytes of the validation text."""
    return logits_of(solution, prefixes)[:, -1]


# Bonus: streaming


@check(
    "stream_windows",
    files(),
    points=2,
    examples=10,
    cases=[
        {"content": content, "length": 2}
        for content in (b"abcdef", b"abcde", b"ab", b"", b"a\r\n\xff\x00")
    ],
)
def test_stream(solution, tmp_path, content, length):
    """The iterator gives each window that fits, in order."""
    (tmp_path / "text").write_bytes(content)
    return take(solution.stream_windows(tmp_path / "text", length), len(content) + 1)


@check("stream_windows", points=3, memory=2, cases=[{"megabytes": 6, "length": 4096}])
def test_stream_of_a_large_file(solution, tmp_path, megabytes, length):
    """A large file is read to its end in under 2 MB of memory."""
    with (tmp_path / "text").open("wb") as file:
        file.truncate(megabytes * 2**20 + 1)
    windows = solution.stream_windows(tmp_path / "text", length)
    return {"targets": sum(len(targets) for _, targets in windows)}


# Stand-ins: if one of these fails, your model is scored with torch's in its place.


@stand_in("dropout")
def dropout(x, p, training=True):
    return F.dropout(x, p, training)


@stand_in("rms_norm")
def rms_norm(x, weight, eps=1e-5):
    return F.rms_norm(x, x.shape[-1:], weight, eps)
