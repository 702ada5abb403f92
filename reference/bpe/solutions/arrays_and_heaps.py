"""A model-written solution: NumPy arrays, training on one string, encoding with a queue."""

import heapq
import itertools
from collections import Counter

import numpy as np
import regex


def count_pairs(ids):
    pairs = np.array([ids[:-1], ids[1:]], dtype=np.int64).T
    distinct, counts = np.unique(pairs, axis=0, return_counts=True)
    return dict(zip(map(tuple, distinct.tolist()), counts.tolist()))


def merge_starts(tokens, pair):
    """Where `pair` merges: in a run of overlapping matches, at every second one."""
    starts = np.flatnonzero((tokens[:-1] == pair[0]) & (tokens[1:] == pair[1]))
    run_starts = np.maximum.accumulate(np.where(np.diff(starts, prepend=-2) > 1, starts, 0))
    return starts[(starts - run_starts) % 2 == 0]


def merge_pair(ids, pair, new_id):
    tokens = np.array(ids, dtype=np.int64)
    starts = merge_starts(tokens, pair)
    tokens[starts] = new_id
    return np.delete(tokens, starts + 1).tolist()


def chunks_of(text, pattern):
    return [hit.group().encode() for hit in regex.finditer(pattern or r"(?s).+", text)]


def train(text, num_merges, pattern=None):
    # Each token is one character, so that `str.split` finds the places of a merge.
    wall = chr(256 + min(num_merges, 4 * len(text)))
    tokens = wall + "".join(chunk.decode("latin-1") + wall for chunk in chunks_of(text, pattern))
    seen = Counter(itertools.pairwise(tokens))
    counts = Counter({"".join(pair): count for pair, count in seen.items() if wall not in pair})
    merges = []
    while len(merges) < num_merges and (most := max(counts.values(), default=0)):
        best = min((pair for pair, count in counts.items() if count == most), key=tokens.find)
        first, second, new = *best, chr(256 + len(merges))
        pieces = tokens.split(best)
        changes = Counter()
        for before, after in itertools.pairwise(pieces):
            changes[(before[-1:] or second) + first, (before[-1:] or new) + new] += 1
            if after:
                changes[second + after[0], new + after[0]] += 1
        for (lost, gained), count in changes.items():
            if wall not in lost:
                counts[lost] -= count
                counts[gained] += count
        del counts[best]
        tokens = new.join(pieces)
        merges.append((ord(first), ord(second)))
    return merges


def encode_chunk(chunk, id_of):
    tokens = [*chunk, None]
    after, before = list(range(1, len(tokens) + 1)), list(range(-1, len(tokens)))
    queue = [
        (id_of[pair], at) for at, pair in enumerate(itertools.pairwise(chunk)) if pair in id_of
    ]
    heapq.heapify(queue)
    while queue:
        new_id, at = heapq.heappop(queue)
        gone = after[at]
        if id_of.get((tokens[at], tokens[gone])) != new_id:
            continue
        tokens[at], tokens[gone] = new_id, None
        after[at], before[after[gone]] = after[gone], at
        for left, right in (before[at], at), (at, after[at]):
            if (tokens[left], tokens[right]) in id_of:
                heapq.heappush(queue, (id_of[tokens[left], tokens[right]], left))
    return [token for token in tokens if token is not None]


def encode(text, merges, pattern=None, special_tokens=None):
    id_of = dict(zip(merges, itertools.count(256)))
    # A named list matches its longest member first.
    parts = regex.split(r"(\L<names>)", text, names=[*special_tokens]) if special_tokens else [text]
    ids = []
    for place, part in enumerate(parts):
        if place % 2:
            ids.append(special_tokens[part])
        else:
            for chunk in chunks_of(part, pattern):
                ids += encode_chunk(chunk, id_of)
    return ids


def decode(ids, merges, special_tokens=None):
    latin = {
        token: name.encode().decode("latin-1") for name, token in (special_tokens or {}).items()
    }
    for place, pair in enumerate(merges):
        latin[256 + place] = "".join(map(chr, pair)).translate(latin)
    return str("".join(map(chr, ids)).translate(latin).encode("latin-1"), "utf-8", "replace")


def build_vocabulary(tokens, size):
    distinct, firsts, counts = np.unique(
        np.array(tokens, dtype=object), return_index=True, return_counts=True
    )
    return distinct[np.lexsort((firsts, -counts))][:size].tolist()


def compare_units(corpus, text, size, tokenize):
    words, characters = Counter(text.split()), Counter(text)
    lengths = words.total(), characters.total()
    for counts, tokens in (words, corpus.split()), (characters, [*corpus]):
        for known in build_vocabulary(tokens, size):
            del counts[known]
    return {
        "word": (lengths[0], words.total()),
        "character": (lengths[1], characters.total()),
        "subword": (len(tokenize(text)), 0),
    }


def single_digit_pattern():
    return r"'(ll|[rv]e|[dmst])|[ ]?(\pL+|[^\s\pL\pN]+)|\pN|\s+(?=\s|\Z)|\s"


def tokens_per_character(texts, tokenize):
    tokens = [len(ids) for ids in map(tokenize, texts.values())]
    return dict(zip(texts, np.divide(tokens, [*map(len, texts.values())])))


def upsample(texts, minimum):
    return {name: text + text * ((minimum - 1) // len(text)) for name, text in texts.items()}


def encode_with_fallback(text, vocabulary):
    rank = {entry: place for place, entry in enumerate(vocabulary)}
    cuts = list(range(len(text) + 1))
    while len(cuts) > 2:
        ranks = np.array([rank.get(text[start:end], np.inf) for start, end in zip(cuts, cuts[2:])])
        if np.isinf(ranks.min()):
            break
        del cuts[ranks.argmin() + 1]
    symbols = [text[start:end] for start, end in itertools.pairwise(cuts)]
    runs = [[256 + rank[symbol]] if symbol in rank else symbol.encode() for symbol in symbols]
    return list(itertools.chain(*runs))


def decode_with_fallback(ids, vocabulary):
    text = ""
    for are_bytes, run in itertools.groupby(ids, lambda token: token < 256):
        if are_bytes:
            text += bytes(run).decode(errors="replace")
        else:
            text += "".join(vocabulary[token - 256] for token in run)
    return text
