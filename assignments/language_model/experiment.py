"""n-grams against an RNN, character by character, with your own language_model.py.

Prints each model's perplexity on the same held-out lines and some generated text, and draws how
the gradient shrinks or grows on its way back through time.
"""

import argparse
import math
import random
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import language_model as lm
import torch
from matplotlib.figure import Figure
from torch import Tensor
from tqdm import tqdm

from gradeprop.data import plain_errors, read_text, shakespeare
from gradeprop.errors import GradepropError

# A line is a sentence. The newline is both its start marker and its end marker.
NEWLINE, RARE = 0, 1
MAX_VOCABULARY = 150
MAX_LINE = 100
MAX_CHARACTERS = 1_500_000
MIN_LINES = 40

ORDERS = (1, 2, 3, 4, 5, 6)
ALPHAS = (0.003, 0.03, 0.3)
LOG_LINEAR_CONTEXT = 4
BATCH_SIZE = 48
DISTANCES = 40

Sentences = list[list[int]]
Model = Callable[[Tensor], Tensor]


def load_sentences(path: Path | None) -> tuple[Sentences, str]:
    """The lines of the text as ids, and the character that each id stands for."""
    text = (shakespeare() if path is None else read_text(path))[:MAX_CHARACTERS]
    lines = [
        line[start : start + MAX_LINE]
        for line in text.split("\n")
        for start in range(0, len(line), MAX_LINE)
    ]
    if len(lines) < MIN_LINES:
        raise GradepropError(f"This text has {len(lines)} lines. Give at least {MIN_LINES}.")
    common = Counter("".join(lines)).most_common(MAX_VOCABULARY - 2)
    alphabet = "\n\N{REPLACEMENT CHARACTER}" + "".join(character for character, _ in common)
    ids = {character: index for index, character in enumerate(alphabet)}
    return [[NEWLINE, *(ids.get(c, RARE) for c in line), NEWLINE] for line in lines], alphabet


def padded(sentences: Sentences) -> tuple[Tensor, Tensor]:
    lengths = [len(sentence) for sentence in sentences]
    longest = max(lengths)
    tokens = [sentence + [NEWLINE] * (longest - len(sentence)) for sentence in sentences]
    return torch.tensor(tokens), torch.tensor(lengths)


@torch.no_grad()
def neural_perplexity(model: Model, sentences: Sentences) -> float:
    batches = (padded(sentences[start : start + 256]) for start in range(0, len(sentences), 256))
    return lm.perplexity(
        [(lm.sentence_log_probs(model(tokens), tokens, sizes), sizes) for tokens, sizes in batches]
    )


def ngram_perplexity(
    counts: lm.Counts, n: int, vocab_size: int, alpha: float, sentences: Sentences
) -> float:
    scores = []
    for sentence in sentences:
        history, score = sentence[:1], 0.0
        for token in sentence[1:]:
            score += math.log(lm.ngram_probs(counts, history, n, vocab_size, alpha)[token])
            history.append(token)
        scores.append(score)
    return lm.perplexity([(torch.tensor(scores), padded(sentences)[1])])


def ngram_results(
    training: Sentences, tuning: Sentences, held_out: Sentences, vocab_size: int
) -> dict[str, float]:
    results = {}
    for n in tqdm(ORDERS, "n-grams", leave=False):
        measure = partial(ngram_perplexity, lm.count_ngrams(training, n), n, vocab_size)
        alpha = min(ALPHAS, key=partial(measure, sentences=tuning))
        results[f"{n}-gram, α = {alpha}"] = measure(alpha, held_out)
    return results


def train(
    name: str, model: Model, parameters: list[Tensor], rate: float, training: Sentences, steps: int
) -> None:
    optimizer = torch.optim.Adam(parameters)
    for step in tqdm(range(steps), name, leave=False):
        tokens, lengths = padded(random.choices(training, k=BATCH_SIZE))
        loss = -lm.sentence_log_probs(model(tokens), tokens, lengths).sum() / tokens.numel()
        gradients = lm.clip_gradients(torch.autograd.grad(loss, parameters), 1.0)
        for parameter, gradient in zip(parameters, gradients):
            parameter.grad = gradient
        optimizer.param_groups[0]["lr"] = rate * (1 - step / steps)
        optimizer.step()


@torch.no_grad()
def gradient_norms(rnn: lm.RNNLanguageModel, sentences: Sentences, gain: float) -> list[float]:
    """How strongly the final state depends on the input 0, 1, 2, ... steps back, relative to 0."""
    text = torch.tensor([token for sentence in sentences for token in sentence[1:]])
    tokens = text.unfold(0, DISTANCES + 1, DISTANCES + 1)[:200]
    # Float64, because the square of a vanishing gradient underflows in float32.
    x, w_xh, w_hh, bias = (
        value.double() for value in (rnn.embedding(tokens), rnn.w_xh, gain * rnn.w_hh, rnn.bias)
    )
    lengths, h0 = torch.full((len(x),), DISTANCES + 1), x.new_zeros(len(x), len(bias))
    outputs, final = lm.rnn_unroll(x, lengths, h0, w_xh, w_hh, bias)
    upstream = torch.zeros_like(outputs), torch.randn_like(final)
    gradients = lm.rnn_backward(*upstream, outputs, x, lengths, h0, w_xh, w_hh)
    norms = gradients["x"].norm(dim=-1).median(dim=0).values.flip(0)
    return (norms / norms[0]).tolist()


def print_samples(rnn: lm.RNNLanguageModel, alphabet: str) -> None:
    for label, settings in {
        "temperature 0": {"temperature": 0.0},
        "temperature 0.7, top-p 0.9": {"temperature": 0.7, "top_p": 0.9},
        "temperature 1, top-k 10": {"top_k": 10},
        "temperature 1.5": {"temperature": 1.5},
    }.items():
        print(f"\n{label}")
        choose = partial(lm.choose_token, **settings)
        for _ in range(1 if settings.get("temperature") == 0 else 3):
            text = lm.generate_recurrent(
                rnn, torch.tensor([NEWLINE]), choose, torch.rand(70), NEWLINE
            )
            print("   ", "".join(alphabet[token] for token in text.tolist()).strip())


def draw(perplexities: dict[str, float], norms: dict[str, list[float]], out: Path) -> None:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    colours = ["tab:gray", *["tab:blue"] * len(ORDERS), "tab:green", "tab:orange"]
    bars = left.barh(list(perplexities), list(perplexities.values()), color=colours)
    left.bar_label(bars, fmt="%.2f", padding=3)
    left.invert_yaxis()
    left.margins(x=0.15)
    left.set(title="Held-out perplexity", xlabel="perplexity per character (lower is better)")
    for (label, curve), colour in zip(norms.items(), ["tab:purple", "tab:orange", "tab:red"]):
        right.semilogy(curve, color=colour, label=label)
    right.set(
        title="The gradient on its way back through time",
        xlabel="distance (characters)",
        ylabel="median norm, relative to distance 0",
    )
    right.grid(alpha=0.3)
    right.legend()
    figure.savefig(out, dpi=120)


def run(data: Path | None, steps: int, out: Path) -> None:
    random.seed(0)
    torch.manual_seed(0)
    sentences, alphabet = load_sentences(data)
    vocab_size, tenth = len(alphabet), len(sentences) // 10
    training, held_out = sentences[:-tenth], sentences[-tenth // 2 :]
    tuning = sentences[-tenth : -tenth // 2][:300]
    print(f"{len(training):,} training lines, {len(held_out):,} held out, {vocab_size} symbols")

    uniform = neural_perplexity(lambda tokens: torch.zeros(*tokens.shape, vocab_size), held_out)
    perplexities = {"uniform": uniform, **ngram_results(training, tuning, held_out, vocab_size)}

    weights = torch.zeros(LOG_LINEAR_CONTEXT, vocab_size, vocab_size, requires_grad=True)
    bias = torch.zeros(vocab_size, requires_grad=True)
    log_linear = partial(lm.log_linear_logits, weights=weights, bias=bias)
    train("log-linear", log_linear, [weights, bias], 0.1, training, steps // 4)
    perplexities[f"log-linear, C = {LOG_LINEAR_CONTEXT}"] = neural_perplexity(log_linear, held_out)

    rnn = lm.RNNLanguageModel(vocab_size, 32, 192)
    norms = {"untrained": gradient_norms(rnn, training, 1)}
    train("RNN", lambda tokens: rnn(tokens)[0], list(rnn.parameters()), 0.008, training, steps)
    perplexities["RNN"] = neural_perplexity(lambda tokens: rnn(tokens)[0], held_out)
    norms["trained"] = gradient_norms(rnn, training, 1)
    norms["trained, w_hh × 3"] = gradient_norms(rnn, training, 3)

    print("\nHeld-out perplexity per character")
    for name, value in perplexities.items():
        print(f"    {name:<22}{value:8.2f}")
    print(f"\nGradient norm {DISTANCES} characters back, relative to the latest character")
    for name, curve in norms.items():
        print(f"    {name:<22}{curve[-1]:8.1e}")
    print_samples(rnn, alphabet)
    draw(perplexities, norms, out)
    print(f"\nSaved {out}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="your own text, or a CSV, TSV or JSON Lines file")
    parser.add_argument("--steps", type=int, default=2000, help="the RNN's training steps")
    parser.add_argument("--out", type=Path, default=Path("language_model.png"), help="the picture")
    arguments = parser.parse_args()
    if arguments.steps < 4:
        parser.error("--steps must be at least 4")
    if not arguments.out.parent.is_dir() or arguments.out.suffix not in (".png", ".pdf", ".svg"):
        parser.error("--out must name a .png, .pdf or .svg file in a folder that exists")
    with plain_errors():
        run(arguments.data, arguments.steps, arguments.out)


if __name__ == "__main__":
    main()
