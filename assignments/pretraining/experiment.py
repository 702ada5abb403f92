"""Train a language model on Shakespeare's bytes with your code, and save the weights to upload.

Stop it whenever you like: with --resume, and the same options, it goes on from its last checkpoint.
"""

from __future__ import annotations

import argparse
import math
import random
import time
from collections import Counter
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from pretraining.batches import get_batch
from pretraining.checkpoints import load_checkpoint, save_checkpoint
from pretraining.model import BYTE_VALUES, HEAD_WIDTH, ByteModel, load_model
from pretraining.optimizer import AdamW, learning_rate
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from tqdm import tqdm

from gradeprop import data
from gradeprop.errors import GradepropError

LENGTH = 64
CHECKPOINT_EVERY = 250
LONGEST_NGRAM, DISCOUNT = 5, 0.9


def split(text: bytes) -> tuple[bytes, bytes]:
    """The first 90% to train on, and the next 5% to validate on. The last 5% is the grader's."""
    training_end, validation_end = len(text) * 90 // 100, len(text) * 95 // 100
    if validation_end - training_end <= LENGTH:
        raise GradepropError(f"The text needs at least {20 * (LENGTH + 2):,} bytes.")
    return text[:training_end], text[training_end:validation_end]


def as_tokens(text: bytes) -> Tensor:
    return torch.frombuffer(bytearray(text), dtype=torch.uint8)


class Ngrams:
    """The baselines: counts of byte sequences, each smoothed with the next shorter one's."""

    def __init__(self, text: bytes) -> None:
        self.counts = Counter(
            text[start : start + n]
            for n in range(1, LONGEST_NGRAM + 1)
            for start in range(len(text) - n + 1)
        )
        self.totals, self.followers = Counter(), Counter()
        for gram, count in self.counts.items():
            self.totals[gram[:-1]] += count
            self.followers[gram[:-1]] += 1

    def probability(self, gram: bytes) -> float:
        """Of the last byte of `gram`, after the others."""
        if not gram:
            return 1 / BYTE_VALUES
        context, shorter = gram[:-1], self.probability(gram[1:])
        if not self.totals[context]:
            return shorter
        own = max(self.counts[gram] - DISCOUNT, 0)
        return (own + DISCOUNT * self.followers[context] * shorter) / self.totals[context]

    def bits_per_byte(self, text: bytes, n: int) -> float:
        grams = [text[start : start + n] for start in range(len(text) - n + 1)]
        return -sum(math.log2(self.probability(gram)) for gram in grams) / len(grams)


def loss_of(model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())


@torch.no_grad()
def validate(model: nn.Module, text: bytes) -> float:
    """Bits per byte, over windows that follow each other."""
    model.eval()
    windows = as_tokens(text).long().unfold(0, LENGTH + 1, LENGTH)
    nats = sum(
        loss_of(model, rows[:, :-1], rows[:, 1:]).item() * len(rows) for rows in windows.split(64)
    )
    return nats / len(windows) / math.log(2)


def train(
    training: bytes, validation: bytes, options: argparse.Namespace
) -> tuple[nn.Module, dict[str, dict[int, float]]]:
    """The trained model, and its bits per byte along the way."""
    for seed in (torch.manual_seed, np.random.seed, random.seed):
        seed(options.seed)
    model = ByteModel(LENGTH, options.width, options.layers, options.dropout)
    # Decay shrinks the matrices. The norms' gains belong near 1, so they are spared.
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1]},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer = AdamW(groups, betas=(0.9, 0.99), weight_decay=options.weight_decay)
    if options.resume:
        done = load_checkpoint(options.checkpoint, model, optimizer)
    else:
        done = 0
        # An unfinished stub should show now, and not minutes into the run.
        save_checkpoint(options.checkpoint, model, optimizer, done)

    tokens, losses = as_tokens(training), []
    curves = {"training": {}, "validation": {}}
    progress = tqdm(range(done, options.steps), "Training", options.steps, initial=done)
    for step in progress:
        rate = learning_rate(step, options.lr, options.lr / 50, options.steps // 20, options.steps)
        for group in optimizer.param_groups:
            group["lr"] = rate
        loss = loss_of(model.train(), *get_batch(tokens, options.batch_size, LENGTH))
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item() / math.log(2))

        done = step + 1
        if done % CHECKPOINT_EVERY == 0 or done == options.steps:
            curves["training"][done] = np.mean(losses[-50:])
            curves["validation"][done] = validate(model, validation)
            progress.set_postfix({name: f"{curve[done]:.2f}" for name, curve in curves.items()})
            save_checkpoint(options.checkpoint, model, optimizer, done)
    return model, curves


@torch.no_grad()
def sample(model: nn.Module, prompt: bytes, count: int) -> str:
    ids = list(prompt)
    for _ in range(count):
        logits = model(torch.tensor([ids[-LENGTH:]]))[0, -1]
        ids.append(torch.multinomial((logits / 0.8).softmax(0), 1).item())
    return bytes(ids).decode(errors="replace")


def draw(curves: dict[str, dict[int, float]], baselines: dict[str, float], out: Path) -> None:
    figure, axes = plt.subplots(figsize=(7, 4.4), layout="constrained")
    for name, curve in curves.items():
        axes.plot(list(curve), list(curve.values()), marker="o", label=name)
    for (name, bits), style in zip(baselines.items(), (":", "--")):
        axes.axhline(bits, color="grey", linestyle=style, label=f"{name} counts, on validation")
    axes.set(title="Learning to predict the next byte", xlabel="step", ylabel="bits per byte")
    axes.legend()
    figure.savefig(out, dpi=120)


def run(options: argparse.Namespace) -> None:
    text = data.read_text(options.data) if options.data else data.shakespeare()
    training, validation = split(text.encode())
    started = time.monotonic()
    model, curves = train(training, validation, options)
    minutes = (time.monotonic() - started) / 60
    size = sum(parameter.numel() for parameter in model.parameters())
    print(f"Trained {size:,} parameters in {minutes:.1f} minutes.")
    if not all(parameter.half().isfinite().all() for parameter in model.parameters()):
        raise GradepropError("The run diverged. Run `gradeprop test`, or lower --lr.")

    # Half precision halves the file. What is scored below is what the grader will load.
    save_file({name: value.half() for name, value in model.state_dict().items()}, options.weights)
    model = load_model(load_file(options.weights))
    ngrams = Ngrams(training)
    orders = {"uniform": 0, "unigram": 1, "bigram": 2, f"{LONGEST_NGRAM}-gram": LONGEST_NGRAM}
    baselines = {name: ngrams.bits_per_byte(validation, n) for name, n in orders.items()}
    print(f"Bits per byte on {len(validation):,} bytes of validation text")
    for name, bits in {**baselines, "your model": validate(model, validation)}.items():
        print(f"  {name:12} {bits:.2f}")
    print(f"\n{sample(model, validation[:1], 300)}\n")

    draw(curves, dict(list(baselines.items())[-2:]), options.out)
    print(f"Saved {options.weights} ({options.weights.stat().st_size / 1e6:.1f} MB)")
    print(f"Saved {options.out}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="a text, CSV, TSV or JSON Lines file")
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--width", type=int, default=128, help=f"a multiple of {HEAD_WIDTH}")
    parser.add_argument("--layers", type=int, default=3)
    parser.add_argument("--lr", type=float, default=4e-3, help="the peak learning rate")
    parser.add_argument("--weight-decay", type=float, default=0.1)
    parser.add_argument("--dropout", type=float, default=0.05)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--resume", action="store_true", help="go on from the checkpoint")
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--weights", type=Path, default=Path("weights.safetensors"))
    parser.add_argument("--out", type=Path, default=Path("pretraining.png"))
    options = parser.parse_args()
    if min(options.steps, options.batch_size, options.layers, options.width) < 1:
        parser.error("--steps, --batch-size, --layers and --width must be at least 1")
    if options.width % HEAD_WIDTH:
        parser.error(f"--width must be a multiple of {HEAD_WIDTH}")
    if not 0 <= options.dropout < 1:
        parser.error("--dropout must be at least 0, and below 1")
    if options.resume and not options.checkpoint.is_file():
        parser.error(f"there is no {options.checkpoint} to resume from")
    for path in (options.checkpoint, options.weights, options.out):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent} for {path.name}")
    with data.plain_errors():
        run(options)


if __name__ == "__main__":
    main()
