"""A right solution, model-written from the handout alone."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import pairwise

import regex

Pair = tuple[int, int]

GPT2_PATTERN = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def count_pairs(ids: list[int]) -> dict[Pair, int]:
    return dict(Counter(pairwise(ids)))


def merge_pair(ids: list[int], pair: Pair, new_id: int) -> list[int]:
    out = []
    i = 0
    while i < len(ids):
        if i + 1 < len(ids) and (ids[i], ids[i + 1]) == pair:
            out.append(new_id)
            i += 2
        else:
            out.append(ids[i])
            i += 1
    return out


def _chunks(text, pattern):
    if pattern is None:
        return [text] if text else []
    return [m[0] for m in regex.finditer(pattern, text) if m[0]]


def train(text: str, num_merges: int, pattern: str | None = None) -> list[Pair]:
    # The distinct chunks lie end to end, in order of first occurrence, as linked lists.
    token, weight, before, after = [], [], [], []
    for chunk, times in Counter(_chunks(text, pattern)).items():
        data = chunk.encode()
        start, end = len(token), len(token) + len(data)
        token.extend(data)
        weight.extend([times] * len(data))
        before.extend([-1, *range(start, end - 1)])
        after.extend([*range(start + 1, end), -1])

    counts = defaultdict(int)
    places = defaultdict(set)
    fresh = set()

    def add(i):
        pair = token[i], token[after[i]]
        counts[pair] += weight[i]
        places[pair].add(i)
        fresh.add(pair)

    def remove(i):
        pair = token[i], token[after[i]]
        counts[pair] -= weight[i]
        places[pair].remove(i)

    for i, j in enumerate(after):
        if j >= 0:
            add(i)

    heap, merges = [], []
    while len(merges) < num_merges:
        for pair in fresh:
            if counts[pair]:
                heapq.heappush(heap, (-counts[pair], min(places[pair]), pair))
        fresh.clear()
        if not heap:
            break
        negative, _, best = heapq.heappop(heap)
        if -negative != counts[best]:  # Counts only fall, so a stale entry just goes back in.
            fresh.add(best)
            continue
        new_id = 256 + len(merges)
        merges.append(best)
        for i in sorted(places[best]):
            if i not in places[best]:
                continue
            j = after[i]
            left, right = before[i], after[j]
            remove(i)
            if left >= 0:
                remove(left)
            if right >= 0:
                remove(j)
            token[i], after[i] = new_id, right
            if left >= 0:
                add(left)
            if right >= 0:
                before[right] = i
                add(i)
    return merges


def encode(
    text: str,
    merges: list[Pair],
    pattern: str | None = None,
    special_tokens: dict[str, int] | None = None,
) -> list[int]:
    rank = {pair: i for i, pair in enumerate(merges)}
    special = special_tokens or {}
    cache = {}

    def encode_chunk(chunk):
        ids = list(chunk.encode())
        while known := rank.keys() & pairwise(ids):
            best = min(known, key=rank.get)
            ids = merge_pair(ids, best, 256 + rank[best])
        return ids

    parts = [text]
    if special:
        options = "|".join(map(regex.escape, sorted(special, key=len, reverse=True)))
        parts = regex.split(f"({options})", text)
    out = []
    for k, part in enumerate(parts):
        if k % 2:
            out.append(special[part])
            continue
        for chunk in _chunks(part, pattern):
            if chunk not in cache:
                cache[chunk] = encode_chunk(chunk)
            out.extend(cache[chunk])
    return out


def decode(ids: list[int], merges: list[Pair], special_tokens: dict[str, int] | None = None) -> str:
    table = {i: bytes([i]) for i in range(256)}
    for i, (left, right) in enumerate(merges, 256):
        table[i] = table[left] + table[right]
    for name, i in (special_tokens or {}).items():
        table[i] = name.encode()
    return b"".join(table[i] for i in ids).decode(errors="replace")


def build_vocabulary(tokens: list[str], size: int) -> list[str]:
    return [token for token, _ in Counter(tokens).most_common(size)]


def compare_units(
    corpus: str, text: str, size: int, tokenize: Callable[[str], list[int]]
) -> dict[str, tuple[int, int]]:
    result = {}
    for unit, split in (("word", str.split), ("character", list)):
        known = set(build_vocabulary(split(corpus), size))
        tokens = split(text)
        result[unit] = (len(tokens), sum(token not in known for token in tokens))
    result["subword"] = (len(tokenize(text)), 0)
    return result


def single_digit_pattern() -> str:
    return r" (?=\p{N})|" + GPT2_PATTERN.replace(r" ?\p{N}+", r"\p{N}")


def tokens_per_character(
    texts: dict[str, str], tokenize: Callable[[str], list[int]]
) -> dict[str, float]:
    return {language: len(tokenize(text)) / len(text) for language, text in texts.items()}


def upsample(texts: dict[str, str], minimum: int) -> dict[str, str]:
    return {name: text * max(1, math.ceil(minimum / len(text))) for name, text in texts.items()}


def encode_with_fallback(text: str, vocabulary: list[str]) -> list[int]:
    index = {entry: i for i, entry in enumerate(vocabulary)}
    symbols = list(text)
    while joins := [
        (index[a + b], k) for k, (a, b) in enumerate(pairwise(symbols)) if a + b in index
    ]:
        _, k = min(joins)
        symbols[k : k + 2] = [symbols[k] + symbols[k + 1]]
    out = []
    for symbol in symbols:
        out.extend([256 + index[symbol]] if symbol in index else symbol.encode())
    return out


def decode_with_fallback(ids: list[int], vocabulary: list[str]) -> str:
    data = b"".join(bytes([i]) if i < 256 else vocabulary[i - 256].encode() for i in ids)
    return data.decode(errors="replace")
