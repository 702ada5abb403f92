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
    raise NotImplementedError


def merge_pair(ids: list[int], pair: Pair, new_id: int) -> list[int]:
    """`ids` with `new_id` in place of each occurrence of `pair`.

    Work from left to right: where two occurrences overlap, the left one is merged.

    >>> merge_pair([7, 7, 7, 2, 7, 7], (7, 7), 256)
    [256, 7, 2, 256]
    """
    raise NotImplementedError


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
    raise NotImplementedError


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
    raise NotImplementedError


def decode(ids: list[int], merges: list[Pair], special_tokens: dict[str, int] | None = None) -> str:
    """The text of `ids`: their bytes, joined, then read as UTF-8 with errors="replace".

    Every id is a byte, a merge's id or a special token's id, but a model can emit them in any
    order, so the bytes need not be valid UTF-8. `special_tokens` is as in `encode`.

    >>> decode([257, 100, 300, 128], [(97, 110), (98, 256)], {"<end>": 300})
    'band<end>�'
    """
    raise NotImplementedError


def build_vocabulary(tokens: list[str], size: int) -> list[str]:
    """The `size` (0 or more) most frequent distinct tokens, or all of them if there are fewer.

    The most frequent comes first. A tie goes to the token that occurs first.

    >>> build_vocabulary(["to", "be", "or", "not", "be"], 2)
    ['be', 'to']
    """
    raise NotImplementedError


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
    raise NotImplementedError


def single_digit_pattern() -> str:
    r"""A pattern, for the `regex` package, with which no token can hold two digits.

    Its whole matches are those of GPT2_PATTERN, except that a chunk that holds a digit falls apart
    into single characters, its leading space included. A digit is whatever \p{N} matches, in any
    script.

    >>> [match[0] for match in regex.finditer(single_digit_pattern(), "It's 42 km")]
    ['It', "'s", ' ', '4', '2', ' km']
    """
    raise NotImplementedError


def tokens_per_character(
    texts: dict[str, str], tokenize: Callable[[str], list[int]]
) -> dict[str, float]:
    """For each language, the number of tokens in its text over the number of characters.

    `texts` maps a language to a text that is not empty. A character is a code point, white space
    included.

    >>> tokens_per_character({"en": "well", "ja": "元気"}, lambda text: encode(text, [(108, 108)]))
    {'en': 0.75, 'ja': 3.0}
    """
    raise NotImplementedError


def upsample(texts: dict[str, str], minimum: int) -> dict[str, str]:
    """Each language's text, repeated until it has at least `minimum` (0 or more) characters.

    Use the fewest whole copies that will do, and at least one, with nothing between them.
    `texts` is as in `tokens_per_character`.

    >>> upsample({"en": "good morning ", "ja": "元気"}, 5)
    {'en': 'good morning ', 'ja': '元気元気元気'}
    """
    raise NotImplementedError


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
    raise NotImplementedError


def decode_with_fallback(ids: list[int], vocabulary: list[str]) -> str:
    """The text of `ids`, which are numbered as in `encode_with_fallback` and come in any order.

    As in `decode`, their bytes are joined, then read as UTF-8 with errors="replace".

    >>> decode_with_fallback([258, 195, 169], ["元", "気", "元気"])
    '元気é'
    """
    raise NotImplementedError
