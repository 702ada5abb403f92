"""Time the reference BPE trainer against one that recounts every pair for each merge.

    python tools/bench_bpe.py TEXT [--merges 1000] [--every 50]

Both use GPT-2's pattern and are timed in CPU time, in one process. Recounting takes minutes, so it
is run for one merge in every `--every`, on the text as merged by then, and each sample stands for
the merges up to it. A merge gets cheaper as the text shrinks, so this understates the slow side.
`--every 1` runs it in full.
"""

import argparse
import runpy
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import regex
from tqdm import tqdm

from gradeprop.data import read_text
from gradeprop.errors import GradepropError

Pair = tuple[int, int]

REFERENCE = runpy.run_path(str(Path(__file__).parents[1] / "reference" / "bpe" / "bpe.py"))
PATTERN: str = REFERENCE["GPT2_PATTERN"]
train: Callable[[str, int, str], list[Pair]] = REFERENCE["train"]


def merged(ids: list[int], pair: Pair, new_id: int) -> list[int]:
    """Leaner than the reference's `merge_pair`, whose slices would pad the slow side's time."""
    first, second = pair
    result = []
    place, last = 0, len(ids) - 1
    while place <= last:
        if ids[place] == first and place < last and ids[place + 1] == second:
            result.append(new_id)
            place += 2
        else:
            result.append(ids[place])
            place += 1
    return result


def recount_and_merge(chunks: list[list[int]], new_id: int) -> tuple[Pair, list[list[int]]]:
    """One merge the plain way: count in every occurrence of every chunk, then rewrite them all."""
    counts: dict[Pair, int] = {}
    for chunk in chunks:
        for pair in pairwise(chunk):
            counts[pair] = counts.get(pair, 0) + 1
    best = max(counts, key=counts.__getitem__)
    return best, [merged(chunk, best, new_id) for chunk in chunks]


def recounting_seconds(text: str, merges: list[Pair], every: int) -> tuple[float, int]:
    """The estimated time to learn `merges` by recounting, and the number of merges that ran."""
    chunks = [match[0].encode() for match in regex.finditer(PATTERN, text)]
    samples = [*range(every, len(merges), every), len(merges)]
    seconds = 0.0
    for previous, number in tqdm(list(pairwise([0, *samples])), desc="Recounting", leave=False):
        ids_of = REFERENCE["apply_merges"](chunks, merges[: number - 1])
        state = [list(ids_of[chunk]) for chunk in chunks]
        start = time.process_time()
        pair, state = recount_and_merge(state, 255 + number)
        seconds += (time.process_time() - start) * (number - previous)
        if pair != merges[number - 1]:
            sys.exit(f"The trainers disagree at merge {number}: {merges[number - 1]} and {pair}.")
    return seconds, len(samples)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("text", type=Path, help="a UTF-8 text file")
    parser.add_argument("--merges", type=int, default=1000)
    parser.add_argument("--every", type=int, default=50)
    options = parser.parse_args()
    if min(options.merges, options.every) < 1:
        parser.error("--merges and --every must be 1 or more")
    try:
        text = read_text(options.text)
    except GradepropError as error:
        sys.exit(str(error))

    start = time.process_time()
    merges = train(text, options.merges, PATTERN)
    fast = time.process_time() - start
    if not merges or not fast:
        sys.exit(f"{options.text} is too short to time.")
    slow, samples = recounting_seconds(text, merges, options.every)

    print(f"{len(merges):,} merges on {len(text.encode()):,} bytes, in CPU time")
    print(f"reference   {fast:8.2f} s")
    print(f"recounting  {slow:8.2f} s  (from {samples:,} of the merges; both chose the same pairs)")
    print(f"ratio       {slow / fast:8.0f}")


if __name__ == "__main__":
    main()
