"""The BPE reference against tiktoken, the `tokenizers` library and plain recounting."""

import doctest
import runpy
import shutil
import subprocess
import sys
from itertools import combinations, pairwise

import pytest
import regex
import tiktoken
import tokenizers
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from hypothesis import given
from hypothesis import strategies as st
from locations import ROOT, real_data, reference
from tiktoken_ext import openai_public

pytestmark = pytest.mark.slow

bpe = reference("bpe")

EXPERIMENT = ROOT / "assignments" / "bpe" / "experiment.py"
WHOLE_TEXT = r"(?s).+"
GREETING = "Hello, こんにちは"
GPT2_GREETING = [15496, 11, 23294, 241, 22174, 28618, 2515, 94, 31676]
FRAGMENTS = ["a", "b", "ab", " ", "  ", "\r\n", "'s", "1", "٣", "!", "é", "元", "😀", "\0", "<s>"]

fragment_lists = st.lists(st.sampled_from(FRAGMENTS), min_size=2, max_size=6)
patterns = st.sampled_from([None, bpe.GPT2_PATTERN, r"(\S)\S*|\s+", r"(?s).{1,3}"])


def texts_of(fragments):
    return st.lists(st.sampled_from(fragments), min_size=10, max_size=120).map("".join)


texts = fragment_lists.flatmap(texts_of)
corpora_and_texts = fragment_lists.flatmap(lambda each: st.tuples(texts_of(each), texts_of(each)))


def recount(text, num_merges, pattern):
    """Train on strings, one character a token, sharing no code with the reference."""
    chunks = [hit[0].encode().decode("latin-1") for hit in regex.finditer(pattern, text)]
    for new_id in range(256, 256 + num_merges):
        pairs = [left + right for chunk in chunks for left, right in pairwise(chunk)]
        if not pairs:
            return
        best = max(pairs, key=pairs.count)
        chunks = [chunk.replace(best, chr(new_id)) for chunk in chunks]
        yield tuple(map(ord, best)), pairs.count(best)


def tiktoken_encoding(merges, pattern, special_tokens):
    tokens = [bytes([byte]) for byte in range(256)]
    for left, right in merges:
        tokens.append(tokens[left] + tokens[right])
    return tiktoken.Encoding(
        "trained",
        pat_str=pattern or WHOLE_TEXT,
        mergeable_ranks={token: rank for rank, token in enumerate(tokens)},
        special_tokens=special_tokens,
    )


def test_the_examples_in_the_stubs_are_true():
    failed, attempted = doctest.testmod(bpe)
    assert attempted > 0
    assert failed == 0


def test_the_lecture_s_bytes():
    ids = bpe.encode("元気ですか。Hello!", [])
    assert (len(ids), ids[:3]) == (24, [229, 133, 131])


def test_the_lecture_s_first_five_merges():
    text = (
        "Hello, world!\nHere is some example text to test\nthe BPE algorithm. It is not very\n"
        "interesting, but it will do the job.\n"
    )
    merges = bpe.train(text, 5)
    counts = [bpe.count_pairs(bpe.encode(text, merges[:step]))[merges[step]] for step in range(5)]
    assert [bpe.decode(list(pair), merges) for pair in merges] == ["e ", "t ", "er", "th", "ll"]
    assert counts == [5, 5, 3, 3, 2]


@given(st.text("abc", max_size=30), st.text("abc", min_size=2, max_size=2))
def test_counting_and_merging_agree_with_string_search(text, spelled):
    ids, pair = list(text.encode()), tuple(spelled.encode())
    assert bpe.count_pairs(ids).get(pair, 0) == len(regex.findall(spelled, text, overlapped=True))
    assert bpe.merge_pair(ids, pair, ord("X")) == list(text.replace(spelled, "X").encode())


@given(texts, st.integers(0, 60), patterns)
def test_training_agrees_with_recounting(text, num_merges, pattern):
    expected = [pair for pair, _ in recount(text, num_merges, pattern or WHOLE_TEXT)]
    assert bpe.train(text, num_merges, pattern) == expected


@given(corpora_and_texts, st.integers(0, 60), patterns, st.sampled_from([{}, {"<s>": 999}]))
def test_encoding_agrees_with_tiktoken(corpus_and_text, num_merges, pattern, special_tokens):
    corpus, text = corpus_and_text
    merges = bpe.train(corpus, num_merges, pattern)
    encoding = tiktoken_encoding(merges, pattern, special_tokens)
    ids = bpe.encode(text, merges, pattern, special_tokens)
    assert ids == encoding.encode(text, allowed_special="all")
    assert bpe.decode(ids, merges, special_tokens) == text


@given(texts, st.data())
def test_decoding_any_ids_agrees_with_tiktoken(corpus, data):
    merges = bpe.train(corpus, 20)
    ids = data.draw(st.lists(st.sampled_from([999, *range(256 + len(merges))])))
    expected = tiktoken_encoding(merges, None, {"<s>": 999}).decode(ids, errors="replace")
    assert bpe.decode(ids, merges, {"<s>": 999}) == expected


@given(st.text("ab", max_size=20), st.lists(st.text("ab", min_size=1, max_size=4), unique=True))
def test_special_tokens_are_split_as_tokenizers_splits_them(text, specials):
    library = tokenizers.Tokenizer(tokenizers.models.BPE({chr(n): n for n in range(256)}, []))
    library.add_special_tokens([special for special in specials if len(special) > 1])
    special_tokens = {token.content: n for n, token in library.get_added_tokens_decoder().items()}
    assert bpe.encode(text, [], None, special_tokens) == library.encode(text).ids


@given(texts, texts)
def test_byte_fallback_agrees_with_tokenizers(corpus, text):
    alphabet = bpe.build_vocabulary(list(corpus), 5)
    merges = list(pairwise(alphabet))[::-1]
    if len(alphabet) > 2:
        merges.append((alphabet[0], alphabet[1] + alphabet[2]))
    vocabulary = alphabet + [left + right for left, right in merges]
    names = [f"<0x{byte:02X}>" for byte in range(256)] + vocabulary
    model = tokenizers.models.BPE(
        {name: number for number, name in enumerate(names)}, merges, byte_fallback=True
    )
    text += corpus
    ids = bpe.encode_with_fallback(text, vocabulary)
    assert ids == tokenizers.Tokenizer(model).encode(text).ids
    assert bpe.decode_with_fallback(ids, vocabulary) == text


@given(texts | st.text())
def test_the_digit_pattern_only_cuts_up_gpt2_s_numbers(text):
    expected = []
    for chunk in regex.findall(bpe.GPT2_PATTERN, text):
        expected += list(chunk) if regex.search(r"\p{N}", chunk) else [chunk]
    assert regex.findall(bpe.single_digit_pattern(), text) == expected


@given(st.dictionaries(st.text(max_size=2), st.text(min_size=1)), st.integers(0, 200))
def test_upsampling_takes_the_fewest_copies(texts, minimum):
    upsampled = bpe.upsample(texts, minimum)
    assert upsampled.keys() == texts.keys()
    for language, text in texts.items():
        copies = next(n for n in range(1, 202) if n * len(text) >= minimum)
        assert upsampled[language] == text * copies


@pytest.mark.parametrize("pattern", [bpe.GPT2_PATTERN, None], ids=["pattern", "one chunk"])
def test_shakespeare_encodes_as_in_tiktoken(pattern):
    text = real_data("shakespeare.txt").read_text(encoding="utf-8")
    merges = bpe.train(text[:100_000], 1000, pattern)
    unseen = text[-20_000:]
    assert len(merges) == 1000
    assert bpe.encode(unseen, merges, pattern) == tiktoken_encoding(merges, pattern, {}).encode(
        unseen
    )


@pytest.fixture(scope="module")
def gpt2():
    """GPT-2's merges, its id for each byte and tiktoken's encoder, as the experiment loads them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "bpe", bpe)
        patch.setenv("TIKTOKEN_CACHE_DIR", "")  # No second copy of the files.
        try:
            return runpy.run_path(str(EXPERIMENT))["load_gpt2"]()
        except (LocalEntryNotFoundError, HfHubHTTPError):
            pytest.skip("not run: openai-community/gpt2 could not be downloaded")


def test_gpt2_s_merges_give_gpt2_s_ids(gpt2):
    merges, gpt2_id_of, encoding = gpt2

    def gpt2_ids(text):
        ids = bpe.encode(text, merges, bpe.GPT2_PATTERN, {"<|endoftext|>": 50256})
        return [gpt2_id_of.get(token, token) for token in ids]

    assert len(merges) == 50_000
    assert gpt2_ids(GREETING) == GPT2_GREETING
    document = (ROOT / "reference" / "bpe" / "bpe.py").read_text(encoding="utf-8")
    document += "<|endoftext|>" + "".join(FRAGMENTS)
    assert gpt2_ids(document) == encoding.encode(document, allowed_special="all")


def encode_with_ranks(text, ranks, pattern):
    """Encode a short text with a vocabulary that, like cl100k_base, is published without merges.

    A token's merge is the two ids that the earlier merges leave of its bytes.
    """
    raw = text.encode()
    present = {raw[start:end] for start, end in combinations(range(len(raw) + 1), 2)}
    tokens, merges = [bytes([byte]) for byte in range(256)], []
    for token in sorted((present & ranks.keys()) - set(tokens), key=ranks.get):
        left, right = bpe.apply_merges([token], merges)[token]
        tokens.append(token)
        merges.append((left, right))
    return [ranks[tokens[token]] for token in bpe.encode(text, merges, pattern)]


def test_gpt2_s_ranks_alone_give_tiktoken_s_ids(gpt2):
    *_, encoding = gpt2
    ranks = {token: encoding.encode_single_token(token) for token in encoding.token_byte_values()}
    assert encode_with_ranks(GREETING, ranks, bpe.GPT2_PATTERN) == GPT2_GREETING

    @given(texts.map(lambda text: text[:40]) | st.text(max_size=30))
    def agrees(text):
        assert encode_with_ranks(text, ranks, bpe.GPT2_PATTERN) == encoding.encode_ordinary(text)

    agrees()


def test_cl100k_base_gives_the_lecture_s_ids(monkeypatch):
    def not_cached(_address):
        pytest.skip('not run: tiktoken.get_encoding("cl100k_base") has not downloaded it here')

    # tiktoken's download has no time limit, so only its cache is read.
    monkeypatch.setattr("tiktoken.load.read_file", not_cached)
    cl100k = openai_public.cl100k_base()
    ids = encode_with_ranks(GREETING, cl100k["mergeable_ranks"], cl100k["pat_str"])
    assert ids == [9906, 11, 220, 90115]


def run_experiment(folder, solution):
    shutil.copy(EXPERIMENT, folder)
    shutil.copy(solution, folder)
    (folder / "corpus.txt").write_text("the cat sat on the mat. " * 50, encoding="utf-8")
    (folder / "languages.csv").write_text("text,label\n" + "元気です。,ja\n" * 8, encoding="utf-8")
    options = ["--data", "corpus.txt", "--languages", "languages.csv", "--no-gpt2"]
    return subprocess.run(
        [sys.executable, "experiment.py", *options], cwd=folder, capture_output=True, text=True
    )


def test_the_experiment_runs_on_a_user_s_files(tmp_path):
    finished = run_experiment(tmp_path, ROOT / "reference" / "bpe" / "bpe.py")
    assert finished.returncode == 0, finished.stderr
    row = next(line for line in finished.stdout.splitlines() if line.startswith("ja "))
    as_bytes, main_only, mixed, *_ = map(float, row.split()[1:])
    assert as_bytes == main_only > mixed
    assert (tmp_path / "bpe.png").read_bytes().startswith(b"\x89PNG")


def test_the_experiment_names_the_unfinished_stub(tmp_path):
    finished = run_experiment(tmp_path, ROOT / "assignments" / "bpe" / "bpe.py")
    assert finished.returncode == 1
    assert "Finish `upsample` first" in finished.stderr
    assert "Traceback" not in finished.stderr
