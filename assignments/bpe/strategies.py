"""The inputs that the checks in test_bpe.py draw."""

import itertools
import string

import numpy as np
import regex
from hypothesis import strategies as st

from gradeprop.strategies import generators, sizes

GPT2_PATTERN = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
PATTERNS = [r"\S+|\s+", GPT2_PATTERN, r"(\S)\S*|(\s)+", r"(?s).{1,3}", r"\S*\s*"]


# Characters of one to four bytes, and some that stripping or normalising would change.
FRAGMENTS = [
    *["a", "b", " ", "c", "ab", "the", "A", "1", "!", "'s", "\n", "\r\n", "\t", "\0", "\x7f"],
    *["é", "e\u0301", "ÿ", "元", "気", "\u095c", "ﬁ", "\ufffd", "\ufeff", "😀"],
]
SPECIAL_TEXTS = ["<s>", "<|end|>", "<s><s>", "s><", "<s", "[a]", "ab", "元.", "\n\n", "\\d"]


def few(options, most):
    return st.lists(st.sampled_from(options), min_size=1, max_size=most, unique=True)


@st.composite
def sequences(draw, options, longest=200):
    """A list of `options`: short and easy to read, or longer and random."""
    if draw(st.booleans()):
        picks = draw(generators()).integers(len(options), size=draw(sizes(8, 40, rare=longest)))
        return [options[pick] for pick in picks]
    return draw(st.lists(st.sampled_from(options), max_size=12))


def texts_of(fragments, longest=200):
    return sequences(fragments, longest).map("".join)


def alphabets(spaced=False):
    """Only a few fragments, so that pairs repeat, overlap and tie."""
    chosen = st.lists(st.sampled_from(FRAGMENTS), min_size=2, max_size=5, unique=True)
    return chosen.map(lambda fragments: [*fragments, " "] if spaced else fragments)


def texts(spaced=False, longest=200):
    return alphabets(spaced).flatmap(lambda fragments: texts_of(fragments, longest))


def token_ids():
    return few([1, 2, 0, 11, 12, 255, 256, 70000], 4)


@st.composite
def pairs_to_merge(draw):
    options = draw(token_ids())
    return {
        "ids": draw(sequences(options, 1000)),
        "pair": (draw(st.sampled_from(options)), draw(st.sampled_from(options))),
        "new_id": draw(st.sampled_from([300, 257, 70001])),
    }


@st.composite
def texts_without_ties(draw):
    """Each prefix of a word twice, so that every pair in it is rarer than the one before."""
    word = "".join(draw(st.permutations("abcdef")))[: draw(sizes(2, 6))]
    prefixes = draw(st.permutations([word[:end] for end in range(2, len(word) + 1)] * 2))
    text = "".join(prefix + stop for prefix, stop in zip(prefixes, string.digits))
    return {"text": text, "num_merges": draw(sizes(1, len(word) - 1))}


@st.composite
def unseen_texts(draw, spaced=False, extra=(), longest=200):
    """A corpus to learn merges from, and another text of the same fragments."""
    fragments = [*draw(alphabets(spaced)), *extra]
    picks = draw(generators()).integers(len(fragments), size=60)
    return {
        "corpus": "".join(fragments[pick] for pick in picks),
        "num_merges": draw(st.sampled_from([2, 4, 8, 12, 20, 40])),
        "text": draw(texts_of(fragments, longest)),
    }


@st.composite
def with_pattern(draw, cases, patterns=PATTERNS):
    return {**draw(cases), "pattern": draw(st.sampled_from(patterns))}


@st.composite
def texts_with_special_tokens(draw, longest=200):
    specials = draw(st.lists(st.sampled_from(SPECIAL_TEXTS), max_size=4, unique=True))
    cases = unseen_texts(spaced=True, extra=[*specials, "<", "s>"], longest=longest)
    ids = draw(st.permutations([1000, 1001, 1007, 50256]))
    return {
        **draw(with_pattern(cases, [None, *PATTERNS])),
        "special_tokens": dict(zip(specials, ids)),
    }


WORDS = ["to", "be", "or", "not", "To", "be,", "元気"]


def sentences():
    return texts_of([word + gap for gap in (" ", "\n", "  ") for word in WORDS])


def languages():
    names = st.sampled_from(["en", "ja", "hi", "fr"])
    return st.dictionaries(names, texts(longest=60).filter(bool), max_size=4)


@st.composite
def texts_and_vocabularies(draw):
    characters = draw(few("ab元c é気😀", 4))
    entries = list(characters)
    for _ in range(draw(sizes(0, 8))):
        entries.append(draw(st.sampled_from(entries)) + draw(st.sampled_from(entries)))
    entries = [entry for entry in dict.fromkeys(entries) if len(entry) <= 5]
    return {
        "text": draw(texts_of([*entries, "z", "ÿ", "語"], longest=60)),
        "vocabulary": draw(st.permutations(entries)),
    }


@st.composite
def ids_and_vocabularies(draw):
    vocabulary = draw(texts_and_vocabularies())["vocabulary"]
    runs = [[256 + place] for place in range(len(vocabulary))]
    runs += [[122], [195, 169], [232, 170, 158], [232], [128], [255], [0]]
    ids = [token for run in draw(sequences(runs)) for token in run]
    return {"ids": ids, "vocabulary": vocabulary}


def invented_words(rng, count, shortest, longest):
    syllables = [start + end for start in "bdfghklmnprstvz" for end in "aeioué"]
    lengths = rng.integers(shortest, longest + 1, count)
    return ["".join(rng.choice(syllables, length)) for length in lengths]


def training_workload(rng):
    """Common words, which take the merges, and one-off codes, which make each recount long."""
    words = rng.choice(invented_words(rng, 400, 4, 6), 25_000).tolist()
    codes = ["".join(code) for code in rng.choice(list(string.ascii_letters), (20_000, 6))]
    text = "\n".join(rng.permutation(words + codes))
    return {"text": text, "num_merges": 1_000, "pattern": GPT2_PATTERN}


def encoding_workload(rng):
    """Words, with a long run that recurs, like a site's footer in a script without spaces."""
    words = invented_words(rng, 3_000, 1, 5)
    run = "".join(invented_words(rng, 1, 2_500, 2_500))
    corpus = " ".join(rng.permutation(np.array(words + [run] * 80, dtype=object)))
    # No merge takes in an x, so this check is about speed, and never meets a chunk of one token.
    text = corpus.replace(" ", "x ") + "x"
    return {"corpus": corpus, "num_merges": 3_000, "text": text, "pattern": GPT2_PATTERN}


# Edges: inputs on which a wrong answer costs a small price, once. gradeprop finds others itself.


def has_groups(pattern=None):
    return pattern is not None and regex.compile(pattern).groups > 0


def runs_out_of_pairs(reference, text, num_merges, pattern=None):
    return len(reference.train(text, num_merges, pattern)) < num_merges


def has_a_lone_token(reference, text, merges, pattern=None, special_tokens=None):
    ids = reference.encode(text, merges, pattern, special_tokens)
    special = [n for n, token in enumerate(ids) if token in (special_tokens or {}).values()]
    ends = itertools.pairwise([-1, *special, len(ids)])
    stretches = [reference.decode(ids[start + 1 : stop], merges) for start, stop in ends]
    chunks = (chunk for text in stretches for chunk in regex.finditer(pattern or "(?s)^.*", text))
    return any(len(reference.encode(chunk[0], merges)) < 2 for chunk in chunks)


def has_nested_special_tokens(text, special_tokens):
    pairs = itertools.permutations(special_tokens, 2)
    return any(longer in text and longer.startswith(shorter) for shorter, longer in pairs)


def has_tied_tokens(reference, tokens, size):
    counts = [tokens.count(token) for token in reference.build_vocabulary(tokens, size + 1)]
    return len(set(counts)) < len(counts)


def cuts_through_a_tie(reference, corpus, size):
    for tokens in (corpus.split(), list(corpus)):
        around = reference.build_vocabulary(tokens, size + 1)[max(size - 1, 0) :]
        if len(around) == 2 and tokens.count(around[0]) == tokens.count(around[1]):
            return True
    return False


def has_tied_joins(text, vocabulary):
    places = (regex.findall(regex.escape(entry), text, overlapped=True) for entry in vocabulary)
    return any(len(found) > text.count(entry) for entry, found in zip(vocabulary, places))


SIZE_OF_ZERO, OVERLAP = "a size of 0", "overlapping pairs"
GROUP_EDGES = {"a pattern with groups": has_groups}
TRAINING_EDGES = GROUP_EDGES | {
    "pairs that run out": runs_out_of_pairs,
    SIZE_OF_ZERO: lambda num_merges: num_merges == 0,
}
ENCODING_EDGES = GROUP_EDGES | {
    "a chunk of one token": has_a_lone_token,
    "a byte-order mark": lambda text: text.startswith("\ufeff"),
}
SPECIAL_EDGES = ENCODING_EDGES | {"a special token that starts another": has_nested_special_tokens}
VOCABULARY_EDGES = {"a tie": has_tied_tokens, SIZE_OF_ZERO: lambda size: size == 0}
UNIT_EDGES = VOCABULARY_EDGES | {"a tie": cuts_through_a_tie}
FALLBACK_EDGES = {OVERLAP: has_tied_joins}
COUNTING_EDGES = {OVERLAP: lambda ids: any(a == b == c for a, b, c in zip(ids, ids[1:], ids[2:]))}
MERGING_EDGES = {
    OVERLAP: lambda ids, pair: (
        (*pair, pair[0]) in zip(ids, ids[1:], ids[2:]) and pair[0] == pair[1]
    ),
    "half a pair at the end": lambda ids, pair: ids[-1:] == [pair[0]],
}
DIGIT_EDGES = {"a digit other than 0 to 9": lambda text: regex.search(r"(?![0-9])\p{N}", text)}
