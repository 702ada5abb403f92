"""Run your Transformer on real text.

1. Load DistilGPT2's weights into your `LanguageModel`, and continue a prompt.
2. Measure its loss against the length of its context, with and without its position vectors.
3. Train your `EncoderDecoder` to spell the text's words backwards, with and without positions.
"""

from __future__ import annotations

import argparse
import json
import math
import random
import re
from collections import Counter
from functools import partial
from itertools import pairwise
from pathlib import Path
from string import ascii_lowercase

import matplotlib.pyplot as plt
import tiktoken
import torch
import torch.nn.functional as F
import transformer
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tiktoken.load import data_gym_to_mergeable_bpe_ranks
from tiktoken_ext.openai_public import r50k_pat_str
from torch import Tensor
from tqdm import tqdm

from gradeprop import data
from gradeprop.errors import GradepropError

# Where each parameter of a block is kept in a GPT-2 checkpoint.
GPT2_NAMES = {
    "norm1.": "ln_1.",
    "self_attn.in_proj_": "attn.c_attn.",
    "self_attn.out_proj.": "attn.c_proj.",
    "norm2.": "ln_2.",
    "linear1.": "mlp.c_fc.",
    "linear2.": "mlp.c_proj.",
}
WINDOW, WINDOWS = 128, 12
PAD, START, END, FIRST_LETTER = range(4)
LONGEST_WORD, FEWEST_WORDS = 8, 10
VARIANTS = {True: "with positions", False: "without positions"}


def model_file(model: str, name: str) -> Path:
    """A file of `model`, which is a folder or a name on the Hugging Face Hub."""
    if Path(model).is_dir():
        if not (Path(model) / name).is_file():
            raise GradepropError(f"The folder {model} has no {name}.")
        return Path(model) / name
    try:
        return Path(hf_hub_download(model, name))
    except Exception as error:  # The Hub's client raises its own errors and its HTTP library's.
        raise GradepropError(
            f"Could not download {name} of {model} ({type(error).__name__}). Pass --model a folder "
            "with a GPT-2's config.json, model.safetensors, vocab.json and merges.txt."
        ) from error


def load_tokenizer(model: str) -> tiktoken.Encoding:
    files = (str(model_file(model, name)) for name in ("merges.txt", "vocab.json"))
    ranks = data_gym_to_mergeable_bpe_ranks(*files)
    special = {"<|endoftext|>": len(ranks)}
    return tiktoken.Encoding(
        model, pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens=special
    )


def load_gpt2(model: str) -> transformer.LanguageModel:
    """Your `LanguageModel`, with the weights of a GPT-2 checkpoint."""
    config = json.loads(model_file(model, "config.json").read_text(encoding="utf-8"))
    if config.get("model_type") != "gpt2":
        raise GradepropError(f"{model} is not a GPT-2 model.")
    checkpoint = load_file(model_file(model, "model.safetensors"))
    saved = {name.removeprefix("transformer."): value for name, value in checkpoint.items()}
    state = {
        "embeddings.token.weight": saved["wte.weight"],
        "embeddings.position.weight": saved["wpe.weight"],
        "final_norm.weight": saved["ln_f.weight"],
        "final_norm.bias": saved["ln_f.bias"],
    }
    for layer in range(config["n_layer"]):
        for ours, theirs in GPT2_NAMES.items():
            # GPT-2 stores a matrix as (inputs, outputs), and torch as (outputs, inputs).
            state[f"blocks.{layer}.{ours}weight"] = saved[f"h.{layer}.{theirs}weight"].t()
            state[f"blocks.{layer}.{ours}bias"] = saved[f"h.{layer}.{theirs}bias"]
    sizes = (config[key] for key in ("vocab_size", "n_positions", "n_embd", "n_head", "n_layer"))
    network = transformer.LanguageModel(*sizes)
    network.load_state_dict(state, strict=False)  # You may have added buffers.
    return network.eval()


def continue_prompt(
    network: transformer.LanguageModel, tokenizer: tiktoken.Encoding, prompt: str, tokens: int
) -> str:
    ids = torch.tensor([tokenizer.encode_ordinary(prompt) or [tokenizer.eot_token]])
    context_length = network.embeddings.position.num_embeddings
    continued = transformer.generate(network, ids, tokens, context_length, tokenizer.eot_token)
    return tokenizer.decode(continued[0].tolist())


def remove_positions(embeddings: transformer.Embeddings) -> None:
    """Give every position the table's mean vector, for good."""
    table = embeddings.position.weight.requires_grad_(False)
    table.copy_(table.mean(dim=0))


def evenly_spaced_windows(ids: list[int], length: int) -> Tensor:
    windows = torch.tensor(ids).unfold(0, length, length)
    return windows[:: max(1, len(windows) // WINDOWS)][:WINDOWS]


@torch.no_grad()
def loss_by_context(
    network: transformer.LanguageModel, windows: Tensor, label: str
) -> dict[range, float]:
    """The mean loss of the tokens that have 1, 2 to 3, 4 to 7, ... tokens before them."""
    length = windows.shape[1]
    edges = [2**power for power in range(math.ceil(math.log2(length)))]
    losses = {range(*ends): 0.0 for ends in pairwise([*edges, length])}
    for ids in tqdm(windows, desc=f"Scoring {label}", leave=False):
        logits = network(ids[None])[0]
        for span in losses:
            part = slice(span.start - 1, span.stop)
            loss = transformer.next_token_loss(logits[part], ids[part])
            losses[span] += loss.item() / len(windows)
    return losses


def mean_loss(losses: dict[range, float]) -> float:
    return sum(loss * len(span) for span, loss in losses.items()) / sum(map(len, losses))


def split_words(text: str) -> tuple[list[str], list[str]]:
    """Distinct words to train on, and others to test on."""
    words = sorted(set(re.findall(rf"\b[a-z]{{3,{LONGEST_WORD}}}\b", text.lower())))
    if len(words) < FEWEST_WORDS:
        raise GradepropError(
            f"The text needs at least {FEWEST_WORDS} different words of 3 to {LONGEST_WORD} "
            f"letters from a to z. It has {len(words)}."
        )
    random.Random(0).shuffle(words)
    held_out = min(300, len(words) // 5)
    return words[held_out:], words[:held_out]


def chance_of_shuffling(word: str) -> float:
    """The chance that a random order of its letters spells `word` backwards."""
    return math.prod(map(math.factorial, Counter(word).values())) / math.factorial(len(word))


def reversal_task(words: list[str]) -> tuple[Tensor, Tensor]:
    """Padded sources, and targets that spell them backwards between START and END."""
    sources, targets = [], []
    for word in words:
        letters = [FIRST_LETTER + ascii_lowercase.index(letter) for letter in word]
        padding = [PAD] * (LONGEST_WORD - len(word))
        sources.append(letters + padding)
        targets.append([START, *reversed(letters), END, *padding])
    return torch.tensor(sources), torch.tensor(targets)


@torch.no_grad()
def spell_backwards(network: transformer.EncoderDecoder, words: list[str]) -> list[str]:
    source, _ = reversal_task(words)
    mask = source != PAD
    memory = network.encode(source, mask)

    def spell(index: int) -> str:
        row = slice(index, index + 1)
        decoder = partial(network.decode, memory=memory[row], source_mask=mask[row])
        steps = LONGEST_WORD + 1
        ids = transformer.generate(decoder, torch.tensor([[START]]), steps, steps, END)
        return "".join(f"???{ascii_lowercase}"[i] for i in ids[0, 1:].tolist() if i != END)

    return [spell(index) for index in range(len(words))]


def train_reverser(
    train: list[str], test: list[str], steps: int, with_positions: bool
) -> tuple[transformer.EncoderDecoder, dict[int, float]]:
    """The trained model, and its loss on the test words at some of the steps."""
    torch.manual_seed(0)
    vocab_size = FIRST_LETTER + len(ascii_lowercase)
    network = transformer.EncoderDecoder(vocab_size, vocab_size, LONGEST_WORD + 2, 48, 4, 96, 1, 1)
    if not with_positions:
        remove_positions(network.source_embeddings)

    def loss_on(source: Tensor, target: Tensor) -> Tensor:
        logits = network(source, target, source != PAD)
        return transformer.next_token_loss(logits, target, target != PAD)

    sources, targets = reversal_task(train)
    held_out = reversal_task(test)
    optimizer = torch.optim.Adam(network.parameters(), lr=5e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    curve = {}
    for step in tqdm(range(1, steps + 1), f"Training {VARIANTS[with_positions]}", leave=False):
        batch = torch.randint(len(train), (64,))
        optimizer.zero_grad()
        loss_on(sources[batch], targets[batch]).backward()
        optimizer.step()
        schedule.step()
        if step == 1 or step % 10 == 0:
            with torch.no_grad():
                curve[step] = loss_on(*held_out).item()
    return network, curve


def draw(
    position_table: Tensor,
    context_losses: dict[str, dict[range, float]],
    uniform_loss: float,
    curves: dict[str, dict[int, float]],
    out: Path,
) -> None:
    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(15, 4.4), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.12, h_pad=0.08)
    directions = F.normalize(position_table, dim=-1)
    image = left.imshow(directions @ directions.T, cmap="RdBu_r", vmin=-1, vmax=1)
    figure.colorbar(image, ax=left, label="cosine similarity")
    left.set(title="The pretrained position vectors", xlabel="position", ylabel="position")

    for label, losses in context_losses.items():
        names = [f"{span[0]}–{span[-1]}" if len(span) > 1 else str(span[0]) for span in losses]
        middle.plot(names, list(losses.values()), marker="o", label=label)
    middle.axhline(uniform_loss, color="grey", linestyle=":", label="uniform guess")
    middle.set(title="The pretrained model's loss", xlabel="tokens of context")
    middle.set(ylabel="nats per token", ylim=(0, None))
    middle.tick_params(axis="x", labelsize="small")
    middle.legend()

    for label, curve in curves.items():
        right.plot(list(curve), list(curve.values()), label=f"encoder {label}")
    right.set(title="Learning to spell unseen words backwards", xlabel="training step")
    right.set(ylabel="nats per letter", ylim=(0, None))
    right.legend()
    figure.savefig(out, dpi=120)


def run(options: argparse.Namespace) -> None:
    text = data.read_text(options.data) if options.data else data.shakespeare()
    train, test = split_words(text)
    # An unfinished stub should show before the download, not after it.
    transformer.LanguageModel(2, 2, 4, 1, 1)(torch.tensor([[0]]))
    spell_backwards(train_reverser(train, test, 1, True)[0], test[:1])

    tokenizer, network = load_tokenizer(options.model), load_gpt2(options.model)
    print(repr(continue_prompt(network, tokenizer, options.prompt, options.tokens)))

    position_table = network.embeddings.position.weight.detach().clone()
    ids = tokenizer.encode_ordinary(text)
    windows = evenly_spaced_windows(ids, min(WINDOW, len(ids), len(position_table)))
    uniform_loss = math.log(tokenizer.n_vocab)
    print(f"Loss on {windows.numel():,} tokens, in nats (a uniform guess: {uniform_loss:.2f})")
    context_losses = {}
    for with_positions, label in VARIANTS.items():
        if not with_positions:
            remove_positions(network.embeddings)
        context_losses[label] = loss_by_context(network, windows, label)
        print(f"  {label:18} {mean_loss(context_losses[label]):.2f}")

    print(f"Unseen words spelled backwards, of {len(test)}, after training on {len(train):,}")
    curves = {}
    for with_positions, label in VARIANTS.items():
        reverser, curves[label] = train_reverser(train, test, options.steps, with_positions)
        spelled = spell_backwards(reverser, test)
        right = sum(attempt == word[::-1] for word, attempt in zip(test, spelled))
        samples = ", ".join(f"{word} → {attempt}" for word, attempt in zip(test[:3], spelled))
        print(f"  {label:18} {right:4}   {samples}")
    print(f"  {'shuffled letters':18} {sum(map(chance_of_shuffling, test)):4.0f}")

    draw(position_table, context_losses, uniform_loss, curves, options.out)
    print(f"Saved {options.out}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="a text, CSV, TSV or JSON Lines file")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a GPT-2's name or folder")
    parser.add_argument("--prompt", default="A neural network is")
    parser.add_argument("--tokens", type=int, default=24, help="how many tokens to generate")
    parser.add_argument("--steps", type=int, default=400, help="training steps for each speller")
    parser.add_argument("--out", type=Path, default=Path("transformer.png"))
    options = parser.parse_args()
    if options.steps < 1 or options.tokens < 0:
        parser.error("--steps must be at least 1, and --tokens at least 0")
    if not options.out.parent.is_dir():
        parser.error(f"there is no folder {options.out.parent} for the picture")
    with data.plain_errors():
        run(options)


if __name__ == "__main__":
    main()
