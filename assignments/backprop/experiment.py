"""Train a character-level network with your own engine, and draw its computation graph.

python experiment.py                   Shakespeare, downloaded on first use
python experiment.py --data book.txt   your own text, or the texts of a CSV, TSV or JSON Lines file
"""

from __future__ import annotations

import argparse
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import backprop
import numpy as np
from backprop import Array, Node, Tensor, Value
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tqdm import tqdm

from gradeprop import data
from gradeprop.errors import GradepropError

CONTEXT, WIDTH, HIDDEN, BATCH = 5, 16, 128, 128
MAX_VOCABULARY, MIN_CHARACTERS, MAX_HELD_OUT, CHECKPOINTS = 200, 200, 5000, 20
OPTIMIZERS = {
    "SGD": partial(backprop.SGD, lr=0.1),
    "SGD with momentum": partial(backprop.SGD, lr=0.1, momentum=0.9),
    "Adam": partial(backprop.Adam, lr=0.005),
}
SYMBOLS = {"add": "+", "sub": "−", "mul": "×", "truediv": "÷", "matmul": "@", "getitem": "index"}


class Corpus(NamedTuple):
    """Rows of CONTEXT character ids, each followed by the id to predict."""

    train: Array
    held_out: Array
    vocabulary: int


def split(text: str, rng: np.random.Generator) -> Corpus:
    """Hold out the last tenth. Characters beyond the most frequent ones share one id."""
    if len(text) < MIN_CHARACTERS:
        raise GradepropError(f"The text has {len(text)} characters; {MIN_CHARACTERS} are needed.")
    frequent = Counter(text).most_common(MAX_VOCABULARY)
    numbers = {character: number for number, (character, _) in enumerate(frequent)}
    ids = np.array([numbers.get(character, len(numbers)) for character in text])
    train, held_out = (
        np.lib.stride_tricks.sliding_window_view(part, CONTEXT + 1)
        for part in np.split(ids, [len(ids) * 9 // 10])
    )
    sample = rng.choice(len(held_out), min(len(held_out), MAX_HELD_OUT), replace=False)
    return Corpus(train, held_out[sample], int(ids.max()) + 1)


def initial_weights(vocabulary: int, seed: int) -> dict[str, Tensor]:
    rng = np.random.default_rng(seed)
    return {
        "table": Tensor(rng.normal(0, 1, (vocabulary, WIDTH))),
        "w1": Tensor(rng.normal(0, (CONTEXT * WIDTH) ** -0.5, (CONTEXT * WIDTH, HIDDEN))),
        "b1": Tensor(np.zeros(HIDDEN)),
        "w2": Tensor(rng.normal(0, 0.01, (HIDDEN, vocabulary))),
        "b2": Tensor(np.zeros(vocabulary)),
    }


def loss_on(weights: dict[str, Tensor], rows: Array) -> Tensor:
    return backprop.network_loss(weights, rows[:, :-1], rows[:, -1])


def gradient_error(weights: dict[str, Tensor], rows: Array) -> float:
    """How far the gradient that "b1" holds is from central differences, relative to its size."""

    def loss_at(bias: Array) -> float:
        return float(loss_on({**weights, "b1": Tensor(bias)}, rows).data)

    estimate = backprop.central_difference(loss_at, weights["b1"].data)
    scale = np.abs(estimate).max() or 1.0
    return float(np.abs(weights["b1"].grad - estimate).max() / scale)


def train(name: str, corpus: Corpus, steps: int, seed: int) -> dict[int, float]:
    """The held-out loss by step. Every optimiser gets the same start and the same batches."""
    rng = np.random.default_rng(seed)
    weights = initial_weights(corpus.vocabulary, seed)
    optimizer = OPTIMIZERS[name](weights.values())
    curve = {0: float(loss_on(weights, corpus.held_out).data)}
    for step in tqdm(range(1, steps + 1), desc=name, leave=False, disable=None):
        rows = corpus.train[rng.integers(len(corpus.train), size=BATCH)]
        backprop.train_step(optimizer, partial(loss_on, weights, rows))
        if step % max(1, steps // CHECKPOINTS) == 0 or step == steps:
            curve[step] = float(loss_on(weights, corpus.held_out).data)
    return curve


def frequency_baseline(corpus: Corpus) -> float:
    """The held-out loss of guessing by how common each character is, with no context."""
    counts = 1 + np.bincount(corpus.train[:, -1], minlength=corpus.vocabulary)
    return math.log(counts.sum()) - float(np.log(counts[corpus.held_out[:, -1]]).mean())


def operation_name(node: Node) -> str:
    """A rule remembers the method that it was written in, as in `Value.tanh.<locals>.<lambda>`."""
    if not node.edges:
        return "constant"
    home = getattr(node.edges[0][1], "__qualname__", "operation").split(".<locals>")[0]
    name = home.rpartition(".")[2].strip("_")
    return SYMBOLS.get(name, name)


def layout(root: Node) -> dict[Node, tuple[float, float]]:
    """Each node goes one column left of its leftmost user, and the longest path along the top."""
    order = backprop.topological_order(root)
    column = dict.fromkeys(order, 0)
    for node in order[::-1]:
        for parent in node.parents:
            column[parent] = min(column[parent], column[node] - 1)
    rows: dict[int, int] = defaultdict(int)
    places = {}
    for node in sorted(order, key=lambda node: not node.edges):
        places[node] = (column[node], -rows[column[node]])
        rows[column[node]] += 1
    return places


def draw_graph(
    axes: Axes, root: Node, names: dict[Node, str], describe: Callable[[Node], str], title: str
) -> None:
    places = layout(root)
    columns, rows = zip(*places.values())
    axes.set(title=title, xlim=(min(columns) - 0.5, 0.5), ylim=(min(rows) - 0.5, 0.5))
    axes.set_axis_off()
    boxes = {
        node: axes.text(
            *place,
            f"{names.get(node) or operation_name(node)}\n{describe(node)}",
            ha="center",
            va="center",
            fontsize=min(10, 100 / (1 - min(columns))),
            bbox={"boxstyle": "round", "fc": "#dcebf7" if node.edges else "#fde9c9", "ec": "gray"},
        )
        for node, place in places.items()
    }
    for node, box in boxes.items():
        for parent in node.parents:
            # An edge that skips a column bends, to pass around the nodes in between.
            across, up = np.subtract(places[node], places[parent])
            bend = 0 if across == 1 else 0.3 if up else -0.4
            arrow = {
                "arrowstyle": "-|>",
                "color": "dimgray",
                "connectionstyle": f"arc3,rad={bend}",
                "patchA": boxes[parent].get_bbox_patch(),
                "patchB": box.get_bbox_patch(),
            }
            axes.annotate("", places[node], places[parent], arrowprops=arrow)


def draw_worked_example(axes: Axes) -> None:
    a, b = Value(2), Value(-3)
    c = a * b
    d = c + a
    e = d * c
    e.backward()
    draw_graph(
        axes,
        e,
        {a: "a", b: "b", c: "c = a × b", d: "d = c + a", e: "e = d × c"},
        lambda node: f"data {node.data:g}\ngrad {float(node.grad):g}",
        "The handout's example, by your engine",
    )


def draw_curves(axes: Axes, curves: dict[str, dict[int, float]], baseline: float) -> None:
    for name, curve in curves.items():
        axes.plot(list(curve), list(curve.values()), label=name)
    axes.axhline(baseline, color="gray", linestyle="--", label="character frequencies alone")
    axes.set(title="Training", xlabel="step", ylabel="held-out loss (nats per character)")
    axes.legend()


def experiment(text: str, steps: int, seed: int, out: Path) -> None:
    corpus = split(text, np.random.default_rng(seed))
    print(f"{len(text):,} characters, {corpus.vocabulary} different ids")
    figure = Figure(figsize=(14, 8), layout="constrained")
    panels = figure.subplot_mosaic("AB;CC", height_ratios=[3, 2])
    draw_worked_example(panels["A"])

    weights, rows = initial_weights(corpus.vocabulary, seed), corpus.train[:BATCH]
    loss = loss_on(weights, rows)
    loss.backward()
    print(f"Gradient of b1 against central differences: error {gradient_error(weights, rows):.0e}")
    draw_graph(
        panels["C"],
        loss,
        {node: name for name, node in weights.items()},
        lambda node: f"{node.data.shape}\n{np.linalg.norm(node.grad):.2g}",
        "The network's graph before training: operation, shape and the gradient's norm",
    )

    curves = {name: train(name, corpus, steps, seed) for name in OPTIMIZERS}
    baseline = frequency_baseline(corpus)
    losses = {"uniform guess": math.log(corpus.vocabulary), "character frequencies": baseline}
    losses |= {name: curve[steps] for name, curve in curves.items()}
    print(f"Held-out loss after {steps:,} steps, in nats per character:")
    for name, value in losses.items():
        print(f"  {name:<22} {value:.2f}")
    draw_curves(panels["B"], curves, baseline)
    figure.savefig(out, dpi=110)
    print(f"Saved {out}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="the text to train on (default: Shakespeare)")
    parser.add_argument("--steps", type=int, default=2000, help="steps for each optimiser")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the batches")
    parser.add_argument("--out", type=Path, default=Path("backprop.png"), help="the picture")
    options = parser.parse_args()
    if options.steps < 1 or options.seed < 0:
        parser.error("--steps must be at least 1, and --seed at least 0")
    if not options.out.parent.is_dir():
        parser.error(f"--out: there is no folder {options.out.parent}")
    if options.out.suffix not in {".png", ".pdf", ".svg"}:
        parser.error("--out must end in .png, .pdf or .svg")
    with data.plain_errors():
        text = data.read_text(options.data) if options.data else data.shakespeare()
        experiment(text, options.steps, options.seed, options.out)


if __name__ == "__main__":
    main()
