"""Hidden checks for byte-pair encoding: the same rules on longer texts and more merges."""

from hypothesis import strategies as st
from strategies import FRAGMENTS, PATTERNS, SPECIAL_EDGES, SPECIAL_TEXTS, TRAINING_EDGES
from test_bpe import with_encoded_text, with_trained_merges

from gradeprop import check
from gradeprop.strategies import generators


def random_words(rng):
    """Words that share their fragments. The last is long, for code with a path for long words."""
    alphabet = [FRAGMENTS[pick] for pick in rng.choice(len(FRAGMENTS), 6, replace=False)]
    return [random_text(rng, alphabet, size) for size in [*rng.integers(1, 5, 20), 40]]


def random_text(rng, fragments, size):
    return "".join(fragments[pick] for pick in rng.integers(len(fragments), size=size))


@st.composite
def long_corpora(draw):
    rng = draw(generators())
    return {
        "text": random_text(rng, [word + " " for word in random_words(rng)], 50),
        "num_merges": int(rng.integers(30, 80)),
        "pattern": draw(st.sampled_from([None, *PATTERNS])),
    }


@st.composite
def long_documents(draw):
    rng = draw(generators())
    specials = [SPECIAL_TEXTS[pick] for pick in rng.permutation(len(SPECIAL_TEXTS))[:4]]
    fragments = [*random_words(rng), *specials, *" " * 10]
    return {
        "corpus": random_text(rng, fragments, 150),
        "num_merges": int(rng.integers(30, 80)),
        "text": random_text(rng, fragments, 100),
        "pattern": draw(st.sampled_from([None, *PATTERNS]) | st.just(r"(?s).{1,40}")),
        "special_tokens": dict(zip(specials, [400, 100_257, 399, 512])),
    }


@check("train", long_corpora(), points=6, examples=8, edges=TRAINING_EDGES)
def test_train_long_text(solution, text, num_merges, pattern):
    """The rules of training hold over dozens of merges."""
    return solution.train(text, num_merges, pattern)


@check(
    "encode",
    long_documents(),
    points=6,
    examples=8,
    prepare=with_trained_merges,
    edges=SPECIAL_EDGES,
)
def test_encode_long_text(solution, text, merges, pattern, special_tokens):
    """The rules of encoding hold for long words, many merges and several special tokens."""
    return solution.encode(text, merges, pattern, special_tokens)


@check("decode", long_documents(), points=3, examples=8, prepare=with_encoded_text)
def test_decode_long_text(solution, ids, merges, special_tokens):
    """Decoding gives back a long text with deeply nested merges."""
    return solution.decode(ids, merges, special_tokens)
