"""Train your logistic regression on labelled texts, and draw its loss curves.

The default data is the sentence polarity data set of Bo Pang and Lillian Lee (2005), CC BY 4.0.
"""

import argparse
import random
import re
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import cross_entropy
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor
from tqdm import tqdm

from gradeprop.data import film_reviews, plain_errors, read_labelled
from gradeprop.errors import GradepropError

LEARNING_RATES = (0.03, 0.3, 3.0)
BATCH_SIZE = 32
VOCABULARY_SIZE = 4000
MIN_EXAMPLES = 10
# The features are a dense matrix, which this keeps to about 400 MB.
MAX_EXAMPLES = 25_000
WORDS_SHOWN = 10

# The words of a text, and whether it has the positive label.
Example = tuple[list[str], bool]


@dataclass
class Split:
    features: Tensor
    targets: Tensor


@dataclass
class Epoch:
    weight: Tensor
    train_loss: float
    dev_loss: float
    dev_accuracy: float


def load(path: Path | None, positive: str | None) -> tuple[list[Example], str]:
    """Shuffled examples, and the label that counts as 1."""
    texts, labels = read_labelled(path) if path else film_reviews()
    names = sorted(set(labels))
    if len(names) < 2:
        raise GradepropError(f"Every text has the label {names[0]!r}. Two labels are needed.")
    if positive is None and len(names) == 2:
        positive = names[1]
    if positive not in names:
        raise GradepropError(
            "Logistic regression tells one label from the rest. "
            f"Name it with --positive, as one of: {', '.join(names[:20])}"
        )
    # A repeated text is kept once, so that none is in both the train and the dev set.
    label_of = {text.lower(): label for text, label in zip(texts, labels)}
    if len(label_of) < MIN_EXAMPLES:
        raise GradepropError(
            f"There are {len(label_of)} different texts, and at least {MIN_EXAMPLES} are needed."
        )
    examples = [
        (re.findall(r"\w+(?:'\w+)?", text), label == positive) for text, label in label_of.items()
    ]
    random.Random(0).shuffle(examples)
    if len(examples) > MAX_EXAMPLES:
        print(f"Using a sample of {MAX_EXAMPLES:,} of the {len(examples):,} texts.")
    return examples[:MAX_EXAMPLES], positive


def commonest_words(examples: list[Example]) -> list[str]:
    counts = Counter(word for words, _ in examples for word in words)
    if not counts:
        raise GradepropError("The texts hold no words. Is the right column named 'text'?")
    return [word for word, _ in counts.most_common(VOCABULARY_SIZE)]


def bag_of_words(examples: list[Example], vocabulary: list[str]) -> Split:
    """One row for each text, with a 1 for every word that occurs in it."""
    column_of = {word: column for column, word in enumerate(vocabulary)}
    features = torch.zeros(len(examples), len(vocabulary))
    for row, (words, _) in zip(features, examples):
        row[[column_of[word] for word in words if word in column_of]] = 1
    return Split(features, torch.tensor([float(is_positive) for _, is_positive in examples]))


def evaluate(weight: Tensor, bias: Tensor, split: Split) -> tuple[float, float]:
    """The loss and the accuracy."""
    logits = torch.nn.functional.linear(split.features, weight[None], bias[None])[:, 0]
    loss = cross_entropy.binary_cross_entropy(logits, split.targets)
    return float(loss), float(((logits > 0) == split.targets.bool()).float().mean())


def fit(train: Split, dev: Split, learning_rate: float, epochs: int) -> list[Epoch]:
    """The model at the start and after each epoch."""

    def snapshot(weight: Tensor, bias: Tensor) -> Epoch:
        return Epoch(weight, evaluate(weight, bias, train)[0], *evaluate(weight, bias, dev))

    weight, bias = torch.zeros(train.features.shape[1]), torch.tensor(0.0)
    history = [snapshot(weight, bias)]
    for _ in tqdm(range(epochs), desc=f"learning rate {learning_rate:<4}", unit="epoch"):
        weight, bias, _ = cross_entropy.train_epoch(
            weight, bias, train.features, train.targets, learning_rate, BATCH_SIZE
        )
        history.append(snapshot(weight, bias))
    return history


def baseline(train: Split, dev: Split) -> tuple[float, float]:
    """The dev loss and accuracy of a model that knows only how common each label is."""
    if len(train.targets.unique()) < 2:
        raise GradepropError("Only one label is left in the train set. Add texts of the other.")
    p, q = (torch.stack([1 - split.targets, split.targets]).mean(1) for split in (dev, train))
    return float(cross_entropy.entropy(p) + cross_entropy.kl_divergence(p, q)), float(p[q.argmax()])


def draw_curves(axes: Axes, runs: dict[float, list[Epoch]], baseline_loss: float) -> None:
    for number, (rate, history) in enumerate(runs.items()):
        axes.plot([e.dev_loss for e in history], f"C{number}-", label=f"dev, rate {rate}")
        axes.plot([e.train_loss for e in history], f"C{number}--", label=f"train, rate {rate}")
    axes.axhline(baseline_loss, color="grey", linestyle=":", label="dev, label frequencies alone")
    axes.set(title="Loss curves", xlabel="epoch", ylabel="cross-entropy (nats)", ylim=(0, None))
    axes.locator_params(axis="x", integer=True)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=4, fontsize="small")


def draw_words(axes: Axes, weight: Tensor, vocabulary: list[str], positive: str) -> None:
    order = weight.argsort().tolist()
    shown = order[:WORDS_SHOWN] + order[WORDS_SHOWN:][-WORDS_SHOWN:]
    values = weight[shown].tolist()
    colours = ["C4" if value > 0 else "C7" for value in values]
    axes.barh([vocabulary[column] for column in shown], values, color=colours)
    axes.set_title("Largest weights of the best model")
    axes.set_xlabel(f"change in the logit of {positive!r}", parse_math=False)


def run(arguments: argparse.Namespace) -> None:
    examples, positive = load(arguments.data, arguments.positive)
    cut = len(examples) * 4 // 5
    vocabulary = commonest_words(examples[:cut])
    train, dev = (bag_of_words(part, vocabulary) for part in (examples[:cut], examples[cut:]))
    baseline_loss, baseline_accuracy = baseline(train, dev)
    runs = {rate: fit(train, dev, rate, arguments.epochs) for rate in LEARNING_RATES}

    print(f"{positive!r} or not: {cut:,} train and {len(dev.targets):,} dev texts")
    print(f"{'':<20}{'best epoch':>10}{'dev loss':>10}{'accuracy':>10}{'last dev loss':>15}")
    print(f"{'label frequencies':<30}{baseline_loss:>10.3f}{baseline_accuracy:>10.3f}")
    for rate, history in runs.items():
        number, best = min(enumerate(history), key=lambda item: item[1].dev_loss)
        print(
            f"{f'learning rate {rate}':<20}{number:>10}{best.dev_loss:>10.3f}"
            f"{best.dev_accuracy:>10.3f}{history[-1].dev_loss:>15.3f}"
        )

    best = min((epoch for history in runs.values() for epoch in history), key=lambda e: e.dev_loss)
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(2, 1))
    draw_curves(left, runs, baseline_loss)
    draw_words(right, best.weight, vocabulary, positive)
    # Matplotlib would warn once for each character that its font lacks.
    warnings.filterwarnings("ignore", "Glyph .* missing from")
    try:
        figure.savefig(arguments.out, dpi=120)
    except (OSError, ValueError) as error:
        raise GradepropError(f"Cannot save {arguments.out}: {error}") from None
    print(f"Saved {arguments.out}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a CSV, TSV or JSON Lines file: text and label")
    parser.add_argument("--positive", help="the label to tell from the rest, if there are over two")
    parser.add_argument("--epochs", type=int, default=30, help="default: %(default)s")
    parser.add_argument("--out", type=Path, default="cross_entropy.png", help="the picture's path")
    arguments = parser.parse_args()
    if arguments.epochs < 1:
        parser.error("--epochs must be at least 1")
    with plain_errors():
        run(arguments)


if __name__ == "__main__":
    main()
