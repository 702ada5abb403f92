"""Public checks for byte-pair encoding. Run them with `gradeprop test` or `pytest`."""

import regex
from hypothesis import strategies as st
from strategies import (
    COUNTING_EDGES,
    DIGIT_EDGES,
    ENCODING_EDGES,
    FALLBACK_EDGES,
    GPT2_PATTERN,
    MERGING_EDGES,
    PATTERNS,
    SPECIAL_EDGES,
    TRAINING_EDGES,
    UNIT_EDGES,
    VOCABULARY_EDGES,
    WORDS,
    encoding_workload,
    few,
    ids_and_vocabularies,
    languages,
    pairs_to_merge,
    sentences,
    sequences,
    texts,
    texts_and_vocabularies,
    texts_of,
    texts_with_special_tokens,
    texts_without_ties,
    token_ids,
    training_workload,
    unseen_texts,
    with_pattern,
)

from gradeprop import check
from gradeprop.strategies import generators, inputs, sizes

LECTURE_TEXT = (
    "Hello, world!\nHere is some example text to test\nthe BPE algorithm. It is not very\n"
    "interesting, but it will do the job.\n"
)
SLOW_TRAINING = (
    "Training recounts every chunk for every merge. A merge changes only the counts beside it: "
    "keep the counts, and where each pair occurs, from one merge to the next."
)
SLOW_ENCODING = (
    "Encoding rescans a long chunk for every merge, and again each time that the chunk recurs. "
    "Encode each distinct chunk once, or visit only the places that a merge changes."
)


@check(
    "count_pairs",
    token_ids().flatmap(lambda options: sequences(options, 1000)),
    points=6,
    edges=COUNTING_EDGES,
    cases=[{"ids": ids} for ids in ([], [5], [7, 7, 7, 7], list("元気ですか。Hello!".encode()))],
)
def test_count_pairs(solution, ids):
    """Every pair of neighbours is counted, overlapping ones too."""
    return solution.count_pairs(ids)


@check(
    "merge_pair",
    pairs_to_merge(),
    points=8,
    edges=MERGING_EDGES,
    cases=[
        {"ids": [], "pair": (1, 2), "new_id": 256},
        {"ids": [1, 2, 1], "pair": (1, 2), "new_id": 256},
        {"ids": [7, 7, 7, 2, 7, 7], "pair": (7, 7), "new_id": 256},
        {"ids": [11, 2, 1, 2, 1, 22], "pair": (1, 2), "new_id": 256},
    ],
)
def test_merge_pair(solution, ids, pair, new_id):
    """Each occurrence of the pair becomes the new id, from left to right."""
    return solution.merge_pair(ids, pair, new_id)


@check("train", texts_without_ties(), points=3, examples=10)
def test_train_most_frequent(solution, text, num_merges):
    """Each merge takes the most frequent pair, and merge i makes the id 256 + i."""
    return solution.train(text, num_merges)


@check(
    "train",
    inputs(text=texts(), num_merges=sizes(0, 12, rare=60)),
    points=7,
    edges=TRAINING_EDGES,
    cases=[
        {"text": LECTURE_TEXT, "num_merges": 5},
        {"text": "元気ですか。Hello!", "num_merges": 3},
        {"text": "abababcaaaa", "num_merges": 20},
        {"text": "ab", "num_merges": 0},
        {"text": "a", "num_merges": 1},
        {"text": "", "num_merges": 2},
    ],
)
def test_train_any_text(solution, text, num_merges):
    """Training is over bytes, gives a tie to the first pair, and stops when no pair is left."""
    return solution.train(text, num_merges)


@check(
    "train",
    inputs(text=texts(spaced=True), num_merges=sizes(1, 12), pattern=st.sampled_from(PATTERNS)),
    points=4,
    edges=TRAINING_EDGES,
    cases=[
        {"text": "ab cd cd", "num_merges": 4, "pattern": r"(\S)\S*|(\s)+"},
        {"text": "a b a b", "num_merges": 2, "pattern": r"\S+|\s+"},
        {"text": "", "num_merges": 2, "pattern": GPT2_PATTERN},
        {"text": LECTURE_TEXT, "num_merges": 20, "pattern": GPT2_PATTERN},
    ],
)
def test_train_pattern(solution, text, num_merges, pattern):
    """With a pattern, every chunk counts each time it occurs, and no pair crosses two chunks."""
    return solution.train(text, num_merges, pattern)


def with_trained_merges(reference, corpus, num_merges, **others):
    return {**others, "merges": reference.train(corpus, num_merges)}


@check(
    "encode",
    unseen_texts(longest=600),
    points=5,
    prepare=with_trained_merges,
    edges=ENCODING_EDGES,
    cases=[
        {"corpus": "", "num_merges": 0, "text": "ab"},
        *(
            {"corpus": "bc1bc2bc3ab4ab5bcd6bcd", "num_merges": 3, "text": text}
            for text in (
                "",
                "b",
                "abcab",
                "abcbcd",
                " Bab\r\n",
                "e\u0301\u095cﬁ",
                "\ufeffbc",
                "bcd" * 400,
            )
        ),
    ],
)
def test_encode_merge_order(solution, text, merges):
    """The earliest learned merge is applied first, until none applies."""
    return {
        "all the merges": solution.encode(text, merges),
        "then only the first merge": solution.encode(text, merges[:1]),
    }


@check(
    "encode",
    with_pattern(unseen_texts(spaced=True)),
    points=3,
    prepare=with_trained_merges,
    edges=ENCODING_EDGES,
    cases=[
        {"corpus": "a a a", "num_merges": 2, "text": "a aa a", "pattern": pattern}
        for pattern in PATTERNS
    ],
)
def test_encode_pattern(solution, text, merges, pattern):
    """With a pattern, each chunk is encoded on its own."""
    return solution.encode(text, merges, pattern)


@check(
    "encode",
    texts_with_special_tokens(),
    points=4,
    prepare=with_trained_merges,
    edges=SPECIAL_EDGES,
    cases=[
        {"corpus": "ab  ab  ", "num_merges": 3, "text": text, "pattern": pattern}
        | {"special_tokens": special_tokens}
        for text, pattern, special_tokens in [
            ("ab", None, {}),
            ("ab<|end|>b", None, {"<|end|>": 300}),
            ("<s><s><s>", None, {"<s>": 300, "<s><s>": 301}),
            ("<s><s>", None, {"<s": 301, "s><s>": 300}),
            ("ab  <s>b", GPT2_PATTERN, {"<s>": 300}),
        ]
    ],
)
def test_encode_special_tokens(solution, text, merges, pattern, special_tokens):
    """Special tokens are split out first: the leftmost, and of those the longest."""
    return solution.encode(text, merges, pattern, special_tokens)


def with_encoded_text(reference, corpus, num_merges, text, pattern, special_tokens):
    merges = reference.train(corpus, num_merges, pattern)
    ids = reference.encode(text, merges, pattern, special_tokens)
    return {"ids": ids, "merges": merges, "special_tokens": special_tokens}


@check(
    "decode",
    texts_with_special_tokens(),
    points=4,
    prepare=with_encoded_text,
    cases=[
        {"corpus": "元元", "num_merges": 1, "text": text, "pattern": None, "special_tokens": {}}
        for text in ("", " 元気ですか。Hello!\r\n", "\ufeff元")
    ],
)
def test_decode_text(solution, ids, merges, special_tokens):
    """Decoding gives back the text that was encoded, special tokens included."""
    return solution.decode(ids, merges, special_tokens)


def with_arbitrary_ids(reference, corpus, num_merges, picks):
    merges = reference.train(corpus, num_merges)
    options = [97, 128, *range(256, 256 + len(merges)), *corpus.encode(), 255, 0]
    return {"ids": [options[pick % len(options)] for pick in picks], "merges": merges}


@check(
    "decode",
    inputs(corpus=texts(), num_merges=sizes(0, 8), picks=sequences(range(-2, 20))),
    points=3,
    prepare=with_arbitrary_ids,
    cases=[{"corpus": "元", "num_merges": 1, "picks": picks} for picks in ([1], [2, 0, -2, -1])],
)
def test_decode_any_ids(solution, ids, merges):
    """Bytes that are not valid UTF-8 become the replacement character."""
    return solution.decode(ids, merges)


@check(
    "units",
    inputs(tokens=few(WORDS, 7).flatmap(sequences), size=sizes(0, 8)),
    points=4,
    edges=VOCABULARY_EDGES,
    cases=[{"tokens": ["to", "be", "or", "not", "be"], "size": size} for size in (0, 3, 9)],
)
def test_build_vocabulary(solution, tokens, size):
    """The vocabulary has the most frequent tokens first, and ties in order of occurrence."""
    return solution.build_vocabulary(tokens, size)


def tokenizer(width):
    """A toy to pass as `tokenize`: one id for every `width` bytes."""
    return lambda text: list(text.encode()[::width])


@check(
    "units",
    inputs(corpus=sentences(), text=sentences(), size=sizes(0, 12), width=sizes(1, 4)),
    points=3,
    edges=UNIT_EDGES,
    cases=[{"corpus": "to be", "text": "To\tbe,  or or\n", "size": 9, "width": 2}],
)
def test_compare_units(solution, corpus, text, size, width):
    """Words, characters and subwords each give a length and a number of unknown tokens."""
    return solution.compare_units(corpus, text, size, tokenizer(width))


@check(
    "digits",
    texts_of(["1", "23", " ", "a", "  ", "\n", ".", "'s", "'ll", "é", "元", "٣", "²", "½", "_"]),
    points=5,
    edges=DIGIT_EDGES,
    cases=[{"text": "It's 42 km"}, {"text": "x12  3.50 ٣٣ ²½!\n\n7 we've I'd you're I'm isn't "}],
)
def test_single_digit_pattern(solution, text):
    """The chunks are GPT-2's, except that every digit stands alone."""
    return [match[0] for match in regex.finditer(solution.single_digit_pattern(), text)]


@check(
    "languages",
    inputs(texts=languages(), width=sizes(1, 4)),
    points=3,
    cases=[{"texts": {"en": "I am well ", "ja": "元気"}, "width": 2}],
)
def test_tokens_per_character(solution, texts, width):
    """Each language's token count is divided by its number of code points."""
    return solution.tokens_per_character(texts, tokenizer(width))


@check(
    "languages",
    inputs(texts=languages(), minimum=sizes(0, 30, rare=500)),
    points=3,
    cases=[{"texts": {"en": "good day ", "ja": "元気"}, "minimum": size} for size in (0, 4, 5)],
)
def test_upsample(solution, texts, minimum):
    """Each text is repeated the fewest whole times that reach the minimum, and at least once."""
    return solution.upsample(texts, minimum)


@check(
    "fallback",
    texts_and_vocabularies(),
    points=5,
    edges=FALLBACK_EDGES,
    cases=[
        {"text": "元気é", "vocabulary": ["元", "気", "元気"]},
        {"text": "abcaaa", "vocabulary": ["a", "b", "c", "bc", "ab", "aa"]},
        {"text": "aaaa", "vocabulary": ["a", "aaa", "aa"]},
        {"text": "a😀", "vocabulary": []},
    ],
)
def test_encode_with_fallback(solution, text, vocabulary):
    """Characters join into the earliest entry first, and unknown ones become their bytes."""
    return solution.encode_with_fallback(text, vocabulary)


@check(
    "fallback",
    ids_and_vocabularies(),
    points=3,
    cases=[{"ids": [258, 195, 169, 256, 255], "vocabulary": ["元", "気", "元気"]}],
)
def test_decode_with_fallback(solution, ids, vocabulary):
    """Entries and fallback bytes are joined before they are read as UTF-8."""
    return solution.decode_with_fallback(ids, vocabulary)


@check(
    "speed",
    generators().map(training_workload),
    points=8,
    examples=1,
    speed=300,
    leaderboard="Training time",
    timeout_hint=SLOW_TRAINING,
)
def test_speed_of_training(solution, text, num_merges, pattern):
    """Training learns 1,000 merges from 440 kB of text within the time limit."""
    return solution.train(text, num_merges, pattern)


@check(
    "speed",
    generators().map(encoding_workload),
    points=4,
    examples=1,
    prepare=with_trained_merges,
    speed=300,
    leaderboard="Encoding time",
    timeout_hint=SLOW_ENCODING,
)
def test_speed_of_encoding(solution, text, merges, pattern):
    """Encoding applies 3,000 merges to 460 kB of text within the time limit."""
    return solution.encode(text, merges, pattern)
