"""Your embeddings on real text: sentiment classifiers, vectors from counts, and a map of words.

The default data is the sentence polarity data set of Bo Pang and Lillian Lee (2005), CC BY 4.0.
"""

import argparse
import math
import random
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import embedding
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from gradeprop.data import film_reviews, plain_errors, read_labelled
from gradeprop.errors import GradepropError

PAD_ID, UNKNOWN_ID = 0, 1
MAX_TEXTS, MAX_WORDS, MAX_VOCABULARY, MAX_CLASSES = 30_000, 100, 10_000, 50
BATCH_SIZE, DIM = 32, 16
BOW_RATE = 0.3
CBOW_RATES = {"sum": 0.2, "mean": 2.5}  # A mean passes each word only a share of the gradient.
COUNTED_WORDS = 1500

MAP_GROUPS = {
    "numbers": "two three five seven ten",
    "colours": "red blue green yellow purple",
    "countries": "france germany japan italy spain",
    "family": "mother father sister brother daughter",
    "praise": "good great excellent wonderful superb",
    "blame": "bad awful terrible horrible worst",
}
ANALOGIES = ["man king woman", "france paris japan", "good better bad", "walk walked swim"]
GENDER_PAIRS = ["she he", "woman man", "her his", "mother father", "girl boy"]
JOBS = "nurse dancer secretary librarian teacher doctor scientist engineer carpenter captain"

Example = tuple[list[str], int]
Batch = tuple[Tensor, Tensor]


@dataclass
class WordVectors:
    words: list[str]
    vectors: Tensor

    def ids(self, words: str) -> list[int]:
        """The ids of those of the space-separated words that are in the vocabulary."""
        return [self.words.index(word) for word in words.split() if word in self.words]

    def names(self, ids: list[int]) -> str:
        return ", ".join(self.words[word] for word in ids)


def split(texts: list[str], labels: list[str], seed: int) -> tuple[list[Example], list[Example]]:
    """Training and dev examples, nine to one. A repeated text is kept once, so none is in both."""
    classes = {label: number for number, label in enumerate(sorted(set(labels)))}
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise GradepropError(
            f"The data needs 2 to {MAX_CLASSES} different labels, and it has {len(classes)}."
        )
    distinct: dict[tuple[str, ...], int] = {}
    for text, label in zip(texts, labels):
        words = re.findall(r"\w+(?:['’]\w+)*|[^\w\s]", text.lower())
        distinct.setdefault(tuple(words[:MAX_WORDS]), classes[label])
    if len(distinct) < 20:
        raise GradepropError(f"The data needs 20 different texts, and it has {len(distinct)}.")
    examples = [(list(words), label) for words, label in distinct.items()]
    random.Random(seed).shuffle(examples)
    if len(examples) > MAX_TEXTS:
        print(f"Using {MAX_TEXTS:,} of the {len(examples):,} texts, chosen at random.")
        del examples[MAX_TEXTS:]
    dev_size = len(examples) // 10
    return examples[dev_size:], examples[:dev_size]


def vocabulary_of(examples: list[Example]) -> dict[str, int]:
    """Ids for the words that occur more than once, the commonest first."""
    frequencies = Counter(word for words, _ in examples for word in words)
    kept = [word for word, count in frequencies.most_common(MAX_VOCABULARY) if count > 1]
    return {word: number for number, word in enumerate(["<pad>", "<unknown>", *kept])}


def batched(examples: list[Example], vocabulary: dict[str, int]) -> list[Batch]:
    rows = [torch.tensor([vocabulary.get(w, UNKNOWN_ID) for w in words]) for words, _ in examples]
    labels = torch.tensor([label for _, label in examples])
    return [
        (
            pad_sequence(rows[start : start + BATCH_SIZE], batch_first=True, padding_value=PAD_ID),
            labels[start : start + BATCH_SIZE],
        )
        for start in range(0, len(rows), BATCH_SIZE)
    ]


def baselines(training: list[Example], dev: list[Example]) -> dict[str, float]:
    """Dev accuracy of the commonest label, and of naive Bayes with add-one smoothing."""
    sizes = Counter(label for _, label in training)
    seen: dict[int, Counter[str]] = {label: Counter() for label in sizes}
    for words, label in training:
        seen[label].update(words)
    known = set().union(*seen.values())
    totals = {label: seen[label].total() + len(known) for label in sizes}

    def naive_bayes(words: list[str]) -> int:
        def evidence(label: int) -> float:
            shares = [(seen[label][word] + 1) / totals[label] for word in words if word in known]
            return math.fsum(map(math.log, [sizes[label], *shares]))

        return max(sizes, key=evidence)

    majority = sizes.most_common(1)[0][0]
    return {
        "majority class": sum(label == majority for _, label in dev) / len(dev),
        "naive Bayes": sum(label == naive_bayes(words) for words, label in dev) / len(dev),
    }


@torch.no_grad()
def accuracy(model: torch.nn.Module, batches: list[Batch]) -> float:
    hits = torch.cat([model(ids).argmax(dim=-1) == labels for ids, labels in batches])
    return hits.float().mean().item()


def learning_curves(
    training: list[Batch], dev: list[Batch], vocab_size: int, epochs: int, pooling: str
) -> dict[str, list[float]]:
    """Each model's dev accuracy after every epoch."""
    num_classes = 1 + max(int(labels.max()) for _, labels in training + dev)
    models = {
        "BoW": embedding.BoW(vocab_size, num_classes, PAD_ID),
        "CBoW": embedding.CBoW(vocab_size, DIM, num_classes, PAD_ID, pooling),
        "DeepCBoW": embedding.DeepCBoW(vocab_size, DIM, DIM, num_classes, PAD_ID, pooling),
    }
    perceptron = embedding.BoW(vocab_size, num_classes, PAD_ID).requires_grad_(False)
    curves: dict[str, list[float]] = {name: [] for name in ["BoW (perceptron)", *models]}
    for epoch in tqdm(range(epochs), desc="Training", unit="epoch", leave=False):
        order = random.Random(epoch).sample(training, len(training))
        perceptron_epoch(perceptron, order)
        curves["BoW (perceptron)"].append(accuracy(perceptron, dev))
        for name, model in models.items():
            rate = BOW_RATE if name == "BoW" else CBOW_RATES[pooling]
            # Steps that shrink towards zero let the last epoch settle.
            losses = embedding.train(model, order, rate * (1 - epoch / epochs), 1)
            if not math.isfinite(losses[-1]):
                raise GradepropError(
                    f"{name}'s loss became {losses[-1]}. If your checks pass, the steps are too "
                    "large for these texts: try --pooling mean, or lower CBOW_RATES in this file."
                )
            curves[name].append(accuracy(model, dev))
    return curves


def perceptron_epoch(model: embedding.BoW, batches: list[Batch]) -> None:
    for sentences, labels in batches:
        for ids, label in zip(sentences, labels.tolist()):
            model.weight.data, model.bias.data = embedding.perceptron_update(
                model.weight.data, model.bias.data, ids, label, PAD_ID
            )


def show_counted_neighbours(training: list[Example], vocabulary: dict[str, int]) -> None:
    words = list(vocabulary)[:COUNTED_WORDS]
    ids = {word: vocabulary[word] for word in words}
    sentences = [[ids.get(word, UNKNOWN_ID) for word in text] for text, _ in training]
    counts = embedding.cooccurrence(sentences, len(words), 2).float()
    counted = WordVectors(words, embedding.project(embedding.ppmi(counts), min(50, len(words) - 1)))
    print("\nNeighbours by co-occurrence counts alone:")
    for word in counted.ids("good bad movie two he") or range(2, min(7, len(words))):
        if counted.vectors[word].any() and len(words) > 3:
            exclude, k = [PAD_ID, UNKNOWN_ID, word], min(5, len(words) - 3)
            nearest, _ = embedding.neighbours(counted.vectors, counted.vectors[word], k, exclude)
            print(f"  {words[word]}: {counted.names(nearest.tolist())}")


def pretrained(model: str) -> WordVectors:
    """The whole words in the input table of a BERT-like model, from the hub or from a folder."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    def locate(name: str) -> Path:
        folder = Path(model).expanduser()
        return folder / name if folder.is_dir() else Path(hf_hub_download(model, name))

    try:
        tokens = locate("vocab.txt").read_text(encoding="utf-8").split("\n")
        with safe_open(locate("model.safetensors"), framework="pt") as file:
            names = [name for name in list(file.keys()) if name.endswith("word_embeddings.weight")]
            if not names:
                raise LookupError("it has no tensor named word_embeddings.weight")
            table = file.get_tensor(names[0]).float()
    except Exception as error:  # The hub, its HTTP client and safetensors share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise GradepropError(
            f"Could not load word vectors from {model}: {cause}\n"
            "Give --model a BERT-like model's name, or a folder with its vocab.txt and "
            "model.safetensors, or pass --no-map."
        ) from None
    rows = [row for row, token in enumerate(tokens[: len(table)]) if token.isalpha()]
    loaded = WordVectors([tokens[row] for row in rows], table[rows])
    if len(loaded.ids(" ".join(MAP_GROUPS.values()))) < 3:
        raise GradepropError(f"{model} lacks the English words of the map. Pass --no-map.")
    return loaded


def show_geometry(space: WordVectors) -> None:
    print("\nAnalogies in the pretrained vectors:")
    for question in ANALOGIES:
        if len(ids := space.ids(question)) == 3:
            a, b, c = question.split()
            answers = embedding.analogy(space.vectors, *ids, min(3, len(space.words) - 3))
            print(f"  {a} is to {b} as {c} is to: {space.names(answers)}")

    pairs = [(ids[0], ids[1]) for pair in GENDER_PAIRS if len(ids := space.ids(pair)) == 2]
    jobs = space.ids(JOBS)
    if pairs and jobs:
        she = embedding.bias_direction(space.vectors, pairs)
        order, before = embedding.neighbours(space.vectors[jobs], she, len(jobs))
        cleaned = embedding.remove_direction(space.vectors[jobs], she)
        _, after = embedding.neighbours(cleaned, she, len(jobs))
        print("\nCosine with the direction from 'he' to 'she':")
        for position, cosine in zip(order.tolist(), before.tolist()):
            print(f"  {space.words[jobs[position]]:<10} {cosine:+.2f}")
        print(f"  With that direction removed, the largest is {after.abs().max():.2f}.")


def draw_curves(axes: Axes, curves: dict[str, list[float]], floors: dict[str, float]) -> None:
    for name, curve in curves.items():
        axes.plot(range(1, len(curve) + 1), curve, marker="o", label=f"{name}: {curve[-1]:.3f}")
    for (name, level), style in zip(floors.items(), [":", "--"]):
        axes.axhline(level, color="grey", linestyle=style, label=f"{name}: {level:.3f}")
    axes.set(title="Accuracy on texts not trained on", xlabel="epoch", ylabel="dev accuracy")
    axes.locator_params(axis="x", integer=True)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.07))


def draw_map(axes: Axes, space: WordVectors) -> None:
    groups = {name: ids for name, words in MAP_GROUPS.items() if (ids := space.ids(words))}
    shown = [word for ids in groups.values() for word in ids]
    points = dict(zip(shown, embedding.project(space.vectors[shown], 2).tolist()))
    for name, ids in groups.items():
        axes.scatter(*zip(*(points[word] for word in ids)), label=name)
    axes.set(
        title=f"Pretrained vectors, from {space.vectors.shape[1]} dimensions to 2",
        xlabel="first principal direction",
        ylabel="second principal direction",
    )
    axes.margins(0.13)
    axes.legend()
    label_points(axes, {space.words[word]: point for word, point in points.items()})


def label_points(axes: Axes, points: dict[str, list[float]]) -> None:
    """Put each word at the nearest spot where it covers no point and no other word."""
    axes.figure.draw_without_rendering()
    taken = [Bbox([dot - 4, dot + 4]) for dot in axes.transData.transform(list(points.values()))]
    spots = [(side, rise) for rise in (0, 11, -11, 22, -22, 33, -33) for side in (7, -7)]
    for word, (x, y) in points.items():
        label = axes.annotate(word, (x, y), spots[0], textcoords="offset points", va="center")
        for side, rise in spots:
            label.set(position=(side, rise), horizontalalignment="left" if side > 0 else "right")
            if not label.get_window_extent().count_overlaps(taken):
                break
        taken.append(label.get_window_extent())
        if rise:
            leader = {"arrowstyle": "-", "color": "grey", "linewidth": 0.6}
            axes.annotate("", (x, y), (side, rise), textcoords="offset points", arrowprops=leader)


def run(options: argparse.Namespace) -> None:
    texts, labels = read_labelled(options.data) if options.data else film_reviews()
    training, dev = split(texts, labels, options.seed)
    space = None if options.no_map else pretrained(options.model)
    vocabulary = vocabulary_of(training)
    print(f"{len(training):,} training and {len(dev):,} dev texts; {len(vocabulary):,} word ids.")

    torch.manual_seed(options.seed)
    batches = batched(training, vocabulary), batched(dev, vocabulary)
    curves = learning_curves(*batches, len(vocabulary), options.epochs, options.pooling)
    floors = baselines(training, dev)
    print("\nDev accuracy after the last epoch:")
    for name, value in (floors | {name: curve[-1] for name, curve in curves.items()}).items():
        print(f"  {name:<17} {value:.3f}")
    show_counted_neighbours(training, vocabulary)

    figure = Figure(figsize=(15 if space else 7, 6.5), layout="constrained")
    draw_curves(figure.add_subplot(1, 2 if space else 1, 1), curves, floors)
    if space:
        show_geometry(space)
        draw_map(figure.add_subplot(1, 2, 2), space)
    try:
        figure.savefig(options.out, dpi=120)
    except (OSError, ValueError) as error:
        raise GradepropError(f"Could not save {options.out}: {error}") from None
    print(f"\nSaved {options.out}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a CSV, TSV or JSON Lines file of texts and labels")
    parser.add_argument("--out", default="embedding.png", help="where to save the picture")
    parser.add_argument("--epochs", type=int, default=12, help="passes over the training texts")
    parser.add_argument("--pooling", choices=["sum", "mean"], default="sum")
    parser.add_argument("--seed", type=int, default=0, help="for the split and the first weights")
    parser.add_argument(
        "--model",
        default="sentence-transformers/all-MiniLM-L6-v2",
        help="the pretrained vectors: a BERT-like model's name on Hugging Face, or a folder",
    )
    parser.add_argument("--no-map", action="store_true", help="do without pretrained vectors")
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    torch.set_num_threads(1)  # These tensors are too small to gain from more.
    with plain_errors():
        run(options)


if __name__ == "__main__":
    main()
