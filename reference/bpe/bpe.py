"""Byte-pair encoding: a tokenizer that is learned from text.

Ids 0 to 255 are the bytes. `merges[i]` is the pair of ids that makes the id 256 + i.
No function changes its arguments. Any text or list may be empty unless its docstring says
otherwise, and no text holds a surrogate.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import pairwise

import regex

# BEGIN SOLUTION
# isort: split
from collections.abc import Sequence
from typing import Any

# END SOLUTION
Pair = tuple[int, int]

# How OpenAI's GPT-2 cuts text into chunks: English contractions, then letters, digits or other
# signs (each run may take one space before it), then white space.
GPT2_PATTERN = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def count_pairs(ids: list[int]) -> dict[Pair, int]:
    """How often each pair of neighbours, (left, right), occurs in `ids`.

    Overlapping pairs all count, so n ids hold n - 1 pairs. A pair that never occurs has no entry.

    >>> count_pairs([7, 7, 7, 2])
    {(7, 7): 2, (7, 2): 1}
    """
    # BEGIN SOLUTION
    return dict(Counter(pairwise(ids)))
    # END SOLUTION


def merge_pair(ids: list[int], pair: Pair, new_id: int) -> list[int]:
    """`ids` with `new_id` in place of each occurrence of `pair`.

    Work from left to right: where two occurrences overlap, the left one is merged.

    >>> merge_pair([7, 7, 7, 2, 7, 7], (7, 7), 256)
    [256, 7, 2, 256]
    """
    # BEGIN SOLUTION
    merged = []
    place = 0
    while place < len(ids):
        if tuple(ids[place : place + 2]) == pair:
            merged.append(new_id)
            place += 2
        else:
            merged.append(ids[place])
            place += 1
    return merged
    # END SOLUTION


def train(text: str, num_merges: int, pattern: str | None = None) -> list[Pair]:
    r"""Learn up to `num_merges` (0 or more) merges from the UTF-8 bytes of `text`.

    Each step takes the most frequent pair, counted as `count_pairs` counts, and merges it as
    `merge_pair` does. Merge i makes the id 256 + i. A tie goes to the pair that occurs first in
    the text as it is merged so far. A pair seen once still merges; when no pair is left, stop.

    `pattern` is in the syntax of the `regex` package and may have groups. Its whole matches, the
    chunks, cover the text, and no pair crosses from one chunk to the next. With no pattern the
    text is one chunk.

    Speed (the last exercise only): 1,000 merges on 440 kB, with GPT2_PATTERN, in 300 times the
    calibration workload, or a few seconds. That text has 20,000 distinct chunks, all short.

    >>> train("banana", 2)
    [(97, 110), (98, 256)]
    >>> train("a a a", 5, r"\S+|\s")
    []
    """
    # BEGIN SOLUTION
    corpus = Corpus(Counter(byte_chunks(text, pattern)))
    merges: list[Pair] = []
    for new_id in range(256, 256 + num_merges):
        pair = corpus.pop_most_frequent()
        if pair is None:
            break
        corpus.merge(pair, new_id)
        merges.append(pair)
    return merges
    # END SOLUTION


def encode(
    text: str,
    merges: list[Pair],
    pattern: str | None = None,
    special_tokens: dict[str, int] | None = None,
) -> list[int]:
    """The ids of `text`, exactly as it is: nothing is stripped or normalised.

    1. Split out the special tokens. `special_tokens` maps their text (never "") to their ids, and
       may be None or empty. Take the leftmost one, and of those that start there the longest.
    2. Cut each stretch between them into chunks with `pattern`, as `train` does. Each stretch is
       cut as a text of its own: the pattern sees nothing beyond its ends.
    3. In each chunk's UTF-8 bytes, merge the pair that was learned earliest, as `merge_pair`
       does, until no learned pair is left. `merges` always comes from `train`.

    Speed (the last exercise only): 3,000 merges on 460 kB, with GPT2_PATTERN, in 300 times the
    calibration workload, or a few seconds. One chunk of 5 kB occurs 80 times in that text.

    >>> encode("band<end>", [(97, 110), (98, 256)], None, {"<end>": 300})
    [257, 100, 300]
    """
    # BEGIN SOLUTION
    special_tokens = special_tokens or {}
    chunks: list[Sequence[int]] = []
    for part in split_at_special_tokens(text, special_tokens):
        if part in special_tokens:
            chunks.append((special_tokens[part],))
        else:
            chunks.extend(byte_chunks(part, pattern))
    ids_of = apply_merges(chunks, merges)
    return [token for chunk in chunks for token in ids_of[chunk]]
    # END SOLUTION


def decode(ids: list[int], merges: list[Pair], special_tokens: dict[str, int] | None = None) -> str:
    """The text of `ids`: their bytes, joined, then read as UTF-8 with errors="replace".

    Every id is a byte, a merge's id or a special token's id, but a model can emit them in any
    order, so the bytes need not be valid UTF-8. `special_tokens` is as in `encode`.

    >>> decode([257, 100, 300, 128], [(97, 110), (98, 256)], {"<end>": 300})
    'band<end>�'
    """
    # BEGIN SOLUTION
    bytes_of = {byte: bytes([byte]) for byte in range(256)}
    for new_id, (left, right) in enumerate(merges, 256):
        bytes_of[new_id] = bytes_of[left] + bytes_of[right]
    for special, special_id in (special_tokens or {}).items():
        bytes_of[special_id] = special.encode("utf-8")
    return b"".join(bytes_of[token] for token in ids).decode("utf-8", errors="replace")
    # END SOLUTION


def build_vocabulary(tokens: list[str], size: int) -> list[str]:
    """The `size` (0 or more) most frequent distinct tokens, or all of them if there are fewer.

    The most frequent comes first. A tie goes to the token that occurs first.

    >>> build_vocabulary(["to", "be", "or", "not", "be"], 2)
    ['be', 'to']
    """
    # BEGIN SOLUTION
    return [token for token, _ in Counter(tokens).most_common(size)]
    # END SOLUTION


def compare_units(
    corpus: str, text: str, size: int, tokenize: Callable[[str], list[int]]
) -> dict[str, tuple[int, int]]:
    """For each kind of token: (how many tokens `text` has, how many of those are unknown).

    "word": the tokens are what any white space separates, with case and punctuation kept.
    "character": the tokens are code points, white space included. Each of these two knows only
    the `size` tokens that `build_vocabulary` takes from `corpus`. An unknown token counts each
    time it occurs. "subword": the tokens are `tokenize(text)`, where `tokenize` is a byte-level
    encoder such as yours, which knows every text.

    >>> compare_units("to be", "be true", 9, lambda text: encode(text, [(98, 101)]))
    {'word': (2, 1), 'character': (7, 2), 'subword': (6, 0)}
    """
    # BEGIN SOLUTION

    def measure(split: Callable[[str], list[str]]) -> tuple[int, int]:
        known = set(build_vocabulary(split(corpus), size))
        tokens = split(text)
        return len(tokens), sum(token not in known for token in tokens)

    subwords = len(tokenize(text))
    return {"word": measure(str.split), "character": measure(list), "subword": (subwords, 0)}
    # END SOLUTION


def single_digit_pattern() -> str:
    r"""A pattern, for the `regex` package, with which no token can hold two digits.

    Its whole matches are those of GPT2_PATTERN, except that a chunk that holds a digit falls apart
    into single characters, its leading space included. A digit is whatever \p{N} matches, in any
    script.

    >>> [match[0] for match in regex.finditer(single_digit_pattern(), "It's 42 km")]
    ['It', "'s", ' ', '4', '2', ' km']
    """
    # BEGIN SOLUTION
    return GPT2_PATTERN.replace(r" ?\p{N}+", r"\p{N}")
    # END SOLUTION


def tokens_per_character(
    texts: dict[str, str], tokenize: Callable[[str], list[int]]
) -> dict[str, float]:
    """For each language, the number of tokens in its text over the number of characters.

    `texts` maps a language to a text that is not empty. A character is a code point, white space
    included.

    >>> tokens_per_character({"en": "well", "ja": "元気"}, lambda text: encode(text, [(108, 108)]))
    {'en': 0.75, 'ja': 3.0}
    """
    # BEGIN SOLUTION
    return {language: len(tokenize(text)) / len(text) for language, text in texts.items()}
    # END SOLUTION


def upsample(texts: dict[str, str], minimum: int) -> dict[str, str]:
    """Each language's text, repeated until it has at least `minimum` (0 or more) characters.

    Use the fewest whole copies that will do, and at least one, with nothing between them.
    `texts` is as in `tokens_per_character`.

    >>> upsample({"en": "good morning ", "ja": "元気"}, 5)
    {'en': 'good morning ', 'ja': '元気元気元気'}
    """
    # BEGIN SOLUTION
    upsampled = {}
    for language, text in texts.items():
        copies = max(1, math.ceil(minimum / len(text)))
        upsampled[language] = text * copies
    return upsampled
    # END SOLUTION


def encode_with_fallback(text: str, vocabulary: list[str]) -> list[int]:
    """Encode as SentencePiece does: merge characters, and use bytes only as a last resort.

    `vocabulary[i]` has the id 256 + i. Its entries are distinct, and every character of an entry
    is an entry too.

    1. Start with one symbol for each code point of `text`.
    2. Of all neighbours whose joined text is an entry, join the two that make the earliest entry,
       the leftmost two if there is a tie. Repeat, one join at a time, until none is possible.
    3. A symbol that is an entry becomes its id. Any other becomes its UTF-8 bytes, ids 0 to 255.

    >>> encode_with_fallback("元気é", ["元", "気", "元気"])
    [258, 195, 169]
    """
    # BEGIN SOLUTION
    id_of = {entry: entry_id for entry_id, entry in enumerate(vocabulary, 256)}
    symbols = list(text)
    while True:
        joined = [left + right for left, right in pairwise(symbols)]
        joins = [(id_of[entry], place) for place, entry in enumerate(joined) if entry in id_of]
        if not joins:
            break
        _, place = min(joins)
        symbols[place : place + 2] = [joined[place]]
    ids: list[int] = []
    for symbol in symbols:
        ids.extend([id_of[symbol]] if symbol in id_of else symbol.encode("utf-8"))
    return ids
    # END SOLUTION


def decode_with_fallback(ids: list[int], vocabulary: list[str]) -> str:
    """The text of `ids`, which are numbered as in `encode_with_fallback` and come in any order.

    As in `decode`, their bytes are joined, then read as UTF-8 with errors="replace".

    >>> decode_with_fallback([258, 195, 169], ["元", "気", "元気"])
    '元気é'
    """
    # BEGIN SOLUTION
    spellings = [bytes([byte]) for byte in range(256)]
    spellings += [entry.encode("utf-8") for entry in vocabulary]
    return b"".join(spellings[token] for token in ids).decode("utf-8", errors="replace")
    # END SOLUTION


# BEGIN SOLUTION
def byte_chunks(text: str, pattern: str | None) -> list[bytes]:
    """The UTF-8 bytes of each chunk. (`findall` would give a pattern's groups instead.)"""
    if pattern is None:
        return [text.encode("utf-8")]
    return [match[0].encode("utf-8") for match in regex.finditer(pattern, text)]


def split_at_special_tokens(text: str, special_tokens: dict[str, int]) -> list[str]:
    """The special tokens in `text` and the stretches between them, in order."""
    if not special_tokens:
        return [text]
    # Of the alternatives that match at one place, a regex takes the first one listed.
    longest_first = sorted(special_tokens, key=len, reverse=True)
    alternatives = "|".join(map(regex.escape, longest_first))
    return regex.split(f"({alternatives})", text)


def apply_merges(chunks: list[Sequence[int]], merges: list[Pair]) -> dict[Sequence[int], list[int]]:
    """The ids that each distinct chunk ends up as.

    A merge creates only pairs that hold its own id, and those were learned after it. So one trip
    through the merges, in order, always takes the earliest pair that is present.
    """
    corpus = Corpus(Counter(chunks))
    for new_id, pair in enumerate(merges, 256):
        corpus.merge(pair, new_id)
    return {chunk: corpus.ids_of(chunk) for chunk in corpus.starts}


class Corpus:
    """Chunks in which a merge costs only as much as the places that it changes.

    Each distinct chunk is kept once, weighted by its frequency. They lie end to end in the order
    of their first occurrence, so an earlier place is also earlier in the text. The places form a
    linked list: a merge unlinks one and moves nothing. A pair's place is that of its left token.
    """

    def __init__(self, frequencies: dict[Any, int]) -> None:
        self.tokens: list[Any] = [None]  # None is the wall on either side of a chunk.
        self.weights: list[Any] = [None]
        self.starts: dict[Sequence[int], int] = {}
        for chunk, frequency in frequencies.items():
            self.starts[chunk] = len(self.tokens)
            self.tokens += [*chunk, None]
            self.weights += [frequency] * len(chunk) + [None]
        self.before = [place - 1 for place in range(len(self.tokens))]
        self.after = [place + 1 for place in range(len(self.tokens))]

        self.counts: defaultdict[Pair, int] = defaultdict(int)
        self.places: defaultdict[Pair, set[int]] = defaultdict(set)
        self.new_pairs: set[Pair] = set()
        self.queue: list[tuple[int, int, Pair]] = []
        for place in range(len(self.tokens) - 1):
            self._add_pair_at(place)

    def merge(self, pair: Pair, new_id: int) -> None:
        places = self.places[pair]
        for place in sorted(places):
            if place not in places:  # In "aaa", the first merge uses up the second pair.
                continue
            previous, second = self.before[place], self.after[place]
            for changing in (previous, place, second):
                self._remove_pair_at(changing)
            self.tokens[place] = new_id
            self.after[place] = following = self.after[second]
            self.before[following] = place
            self._add_pair_at(previous)
            self._add_pair_at(place)

    def pop_most_frequent(self) -> Pair | None:
        """The next pair to merge, or None if no pair is left.

        Once the merge that creates a pair is over, the pair can only lose places. A stale entry
        in the queue therefore ranks too high, and can wait to be corrected until it comes up.
        """
        while self.new_pairs:
            self._enqueue(self.new_pairs.pop())
        while self.queue:
            minus_count, _, pair = heapq.heappop(self.queue)
            if self.counts[pair] == -minus_count:
                return pair
            self._enqueue(pair)
        return None

    def ids_of(self, chunk: Sequence[int]) -> list[int]:
        ids = []
        place = self.starts[chunk]
        while self.tokens[place] is not None:
            ids.append(self.tokens[place])
            place = self.after[place]
        return ids

    def _enqueue(self, pair: Pair) -> None:
        if self.places[pair]:
            heapq.heappush(self.queue, (-self.counts[pair], min(self.places[pair]), pair))

    def _add_pair_at(self, place: int) -> None:
        pair = (self.tokens[place], self.tokens[self.after[place]])
        if None not in pair:
            self.counts[pair] += self.weights[place]
            self.places[pair].add(place)
            self.new_pairs.add(pair)

    def _remove_pair_at(self, place: int) -> None:
        pair = (self.tokens[place], self.tokens[self.after[place]])
        if None not in pair:
            self.counts[pair] -= self.weights[place]
            self.places[pair].remove(place)


# END SOLUTION
