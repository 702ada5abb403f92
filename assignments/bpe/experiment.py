"""Train your tokenizer on English, see what it does to other languages, and match GPT-2's ids."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import bpe
import tiktoken
from huggingface_hub import hf_hub_download
from matplotlib.figure import Figure
from tiktoken.load import data_gym_to_mergeable_bpe_ranks
from tqdm import tqdm

from gradeprop import data
from gradeprop.errors import GradepropError

Tokenizer = Callable[[str], list[int]]
Costs = dict[str, dict[str, float]]

MAIN = "main corpus"
BASELINE = "bytes"
END_OF_TEXT = {"<|endoftext|>": 50256}


def positive(argument: str) -> int:
    if int(argument) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(argument)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", metavar="PATH", help="the main corpus (default: Shakespeare's plays)")
    add(
        "--languages",
        metavar="PATH",
        help="a CSV, TSV or JSON Lines file of texts, each labelled with its language "
        "(default: the Universal Declaration of Human Rights)",
    )
    add("--merges", type=positive, default=2000, help="for each tokenizer (default: 2000)")
    add(
        "--characters",
        type=positive,
        default=1_200_000,
        help="the most to use of the main corpus (default: 1200000)",
    )
    add("--no-gpt2", action="store_true", help="leave out GPT-2, a download of 1.5 MB")
    add("--out", type=Path, default=Path("bpe.png"), help="the picture (default: bpe.png)")
    return parser.parse_args()


def read_languages(path: str | None) -> dict[str, str]:
    if path is None:
        try:
            return data.udhr()
        except GradepropError as error:
            cause = str(error).splitlines()[0]
            print(f"{cause}\nGoing on with the main corpus alone. `--languages PATH` adds others.")
            return {}
    lines: dict[str, list[str]] = {}
    for text, language in zip(*data.read_labelled(path)):
        lines.setdefault(language, []).append(text)
    return {language: "\n".join(texts) for language, texts in lines.items()}


def hold_out(corpus: str, languages: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Training and test texts. The test has the corpus's last tenth and half of each language."""
    training, test = {}, {}
    for name, text in (languages | {MAIN: corpus}).items():
        if len(text) < 10:
            raise GradepropError(f"{name}: under 10 characters is too little to train and test on.")
        cut = int(len(text) * (0.9 if name == MAIN else 0.5))
        training[name], test[name] = text[:cut], text[cut:]
    return training, test


def tokenizer_of(merges: list[tuple[int, int]]) -> Tokenizer:
    def tokenize(text: str) -> list[int]:
        ids = bpe.encode(text, merges, bpe.GPT2_PATTERN)
        if bpe.decode(ids, merges) != text:
            raise GradepropError("`decode` does not undo `encode`. Run `gradeprop test` first.")
        return ids

    return tokenize


def train_tokenizers(training: dict[str, str], num_merges: int) -> dict[str, Tokenizer]:
    mixtures = {"main only": {MAIN: training[MAIN]}}
    if len(training) > 1:
        mixtures["mixed"] = training
        mixtures["upsampled"] = bpe.upsample(training, len(training[MAIN]) // 10)
    tokenizers: dict[str, Tokenizer] = {}
    for name, texts in tqdm(mixtures.items(), desc="Training", unit="tokenizer"):
        merges = bpe.train("\n".join(texts.values()), num_merges, bpe.GPT2_PATTERN)
        tokenizers[name] = tokenizer_of(merges)
    return tokenizers


def load_gpt2() -> tuple[list[tuple[int, int]], dict[int, int], tiktoken.Encoding]:
    """GPT-2's merges in our ids, GPT-2's id for each byte, and tiktoken's GPT-2 encoder.

    GPT-2 numbers its merges as we do, but it puts the 256 bytes in another order.
    """
    merges_file = hf_hub_download("openai-community/gpt2", "merges.txt")
    names_file = hf_hub_download("openai-community/gpt2", "vocab.json")
    ranks = data_gym_to_mergeable_bpe_ranks(merges_file, names_file)
    theirs = {token[0]: rank for token, rank in ranks.items() if len(token) == 1}
    ours = {rank: byte for byte, rank in theirs.items()}
    names = json.loads(Path(names_file).read_bytes())
    ids = {name: ours.get(rank, rank) for name, rank in names.items()}
    _version, *lines = Path(merges_file).read_text(encoding="utf-8").splitlines()
    merges = [(ids[left], ids[right]) for left, right in map(str.split, lines)]
    encoding = tiktoken.Encoding(
        "gpt2", pat_str=bpe.GPT2_PATTERN, mergeable_ranks=ranks, special_tokens=END_OF_TEXT
    )
    return merges, theirs, encoding


def match_gpt2(test: dict[str, str]) -> dict[str, Tokenizer]:
    """Hold your encoder against tiktoken, and return it as GPT-2's tokenizer."""
    try:
        merges, theirs, encoding = load_gpt2()
    except Exception as error:  # The hub's client and its transport share no narrower error.
        print(f"\nGPT-2 is left out: its files could not be loaded ({type(error).__name__}).")
        return {}

    def tokenize(text: str) -> list[int]:
        ids = bpe.encode(text, merges, bpe.GPT2_PATTERN, END_OF_TEXT)
        return [theirs.get(token, token) for token in ids]

    document = "<|endoftext|>".join(test.values())
    expected = encoding.encode(document, allowed_special="all")
    verdict = "match" if tokenize(document) == expected else "DO NOT MATCH"
    print(f"\nWith GPT-2's merges, your ids {verdict} tiktoken's {len(expected):,}.")
    for name, pattern in [("GPT-2's", bpe.GPT2_PATTERN), ("your", bpe.single_digit_pattern())]:
        ids = bpe.encode("1234 + 56789 = 58023", merges, pattern)
        print(f"With {name} pattern:", "|".join(bpe.decode([token], merges) for token in ids))
    return {"GPT-2": tokenize}


def print_units(corpus: str, text: str, size: int, tokenize: Tokenizer) -> None:
    print(f"\nHeld-out main corpus, vocabularies of at most {size:,}")
    print(f"{'':<12}{'tokens':>10}{'unknown':>10}")
    for unit, (length, unknown) in bpe.compare_units(corpus, text, size, tokenize).items():
        print(f"{unit:<12}{length:>10,}{unknown / max(length, 1):>10.1%}")


def print_costs(costs: Costs, languages: list[str]) -> None:
    print("\nTokens per character of held-out text")
    print(" " * 14 + "".join(f"{name:>11}" for name in costs))
    for language in languages:
        print(f"{language:<14}" + "".join(f"{cost[language]:>11.2f}" for cost in costs.values()))


def draw(costs: Costs, languages: list[str], num_merges: int, path: Path) -> None:
    labels = {
        BASELINE: "bytes (no merges)",
        "main only": f"{num_merges:,} merges from the main corpus",
        "mixed": "with the other languages added",
        "upsampled": "with them upsampled",
        "GPT-2": "GPT-2's 50,000 merges",
    }
    colours = dict(zip(labels, ["#bbbbbb", "#0072b2", "#56b4e9", "#009e73", "#e69f00"]))
    shown = [name for name in labels if name in costs]
    figure = Figure(figsize=(11, 5), layout="constrained")
    axes = figure.subplots()
    width = 0.8 / len(shown)
    for column, name in enumerate(shown):
        places = [place - 0.4 + (column + 0.5) * width for place in range(len(languages))]
        heights = [costs[name][language] for language in languages]
        axes.bar(places, heights, width, label=labels[name], color=colours[name])
    axes.set_xticks(range(len(languages)), languages, rotation=30, ha="right", parse_math=False)
    axes.set(ylabel="tokens per character (lower is cheaper)", axisbelow=True)
    axes.set_title("What held-out text costs in each language")
    axes.grid(axis="y", alpha=0.3)
    axes.legend(loc="upper left")
    try:
        figure.savefig(path, dpi=120)
    except (OSError, ValueError) as error:
        raise GradepropError(f"Cannot save the picture as {path}: {error}") from None
    print(f"\nSaved {path}")


def run(options: argparse.Namespace) -> None:
    corpus = data.shakespeare() if options.data is None else data.read_text(options.data)
    training, test = hold_out(corpus[: options.characters], read_languages(options.languages))
    print("If your code is not fast yet, use --characters 50000 --merges 300 --no-gpt2.")
    tokenizers: dict[str, Tokenizer] = {BASELINE: lambda text: list(text.encode())}
    tokenizers |= train_tokenizers(training, options.merges)
    alphabet = bpe.build_vocabulary(list("".join(training.values())), options.merges)
    tokenizers["fallback"] = lambda text: bpe.encode_with_fallback(text, alphabet)

    print_units(training[MAIN], test[MAIN], 256 + options.merges, tokenizers["main only"])
    if not options.no_gpt2:
        tokenizers |= match_gpt2(test)
    costs = {name: bpe.tokens_per_character(test, each) for name, each in tokenizers.items()}
    languages = sorted(test, key=costs["main only"].__getitem__)
    print_costs(costs, languages)
    draw(costs, languages, options.merges, options.out)


def main() -> None:
    with data.plain_errors():
        run(parse_arguments())


if __name__ == "__main__":
    main()
