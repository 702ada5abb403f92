"""Known mistakes in byte-pair encoding (model-written).

The reference trains and encodes through an index, which few first attempts do. Each change here
gives the answers of the same slip in plain code while staying fast, so that it fails for that
slip alone.
"""

from test_bpe import SLOW_ENCODING, SLOW_TRAINING

from gradeprop import equivalent, mistake, mistakes_in

COUNTING = "return dict(Counter(pairwise(ids)))"
MERGING = "merged = []"
MATCH = "if tuple(ids[place : place + 2]) == pair:"
TRAINING_CHUNKS = "byte_chunks(text, pattern)"
NEW_IDS = "range(256, 256 + num_merges)"
CHOICE = "pair = corpus.pop_most_frequent()"
MERGE_STEP = "corpus.merge(pair, new_id)"
ENCODING_CHUNKS = "byte_chunks(part, pattern)"
APPLYING = "ids_of = apply_merges(chunks, merges)"
NO_SPECIAL_TOKENS = "special_tokens = special_tokens or {}"
LONGEST_FIRST = "sorted(special_tokens, key=len, reverse=True)"
JOINING = 'b"".join(bytes_of[token] for token in ids).decode("utf-8", errors="replace")'

TIE_RULE = "A tie goes to the pair that occurs first in the text as it is merged so far."
CODE_POINTS = "The ids start from code points. They must start from the text's UTF-8 bytes."
GROUPS = "A chunk is a whole match of the pattern, but `findall` gives its groups if it has any."
RE_MODULE = "The pattern needs the `regex` package: Python's `re` does not know \\p{L}."
WHITE_SPACE = "With no pattern the whole text is one chunk, so pairs may cross white space."
NORMALISED = "The text is changed before it is encoded. Keep its case, spaces and code points."
INVALID_BYTES = "Ids need not make valid UTF-8. Bad bytes must become the replacement character."
SPLIT_CHARACTER = "Tokens are decoded one at a time, but a character's bytes can span several."
NEIGHBOURS = "The counts beside a merge are updated wrongly. Follow 'abab' through by hand."


def tie_broken_by(choice):
    return {
        CHOICE: f"""\
most = max(corpus.counts.values(), default=0)
tied = [pair for pair, count in corpus.counts.items() if count == most]
pair = {choice} if most > 0 else None"""
    }


def tie_broken_by_spelling(choice):
    return tie_broken_by(choice) | {
        "merges: list[Pair] = []": "merges, spelling = [], [bytes([n]) for n in range(256)]",
        "merges.append(pair)": """\
merges.append(pair)
spelling.append(spelling[pair[0]] + spelling[pair[1]])""",
    }


def each_chunk(body):
    """Encode with `body`, which turns the list `ids` of one chunk into its final ids."""
    indented = body.replace("\n", "\n    ")
    return {
        APPLYING: f"""\
id_of = {{pair: new_id for new_id, pair in enumerate(merges, 256)}}
ids_of = {{}}
for chunk in set(chunks):
    ids = list(chunk)
    {indented}
    ids_of[chunk] = ids"""
    }


counting = mistakes_in("count_pairs", "count_pairs", severity="formula")
merging = mistakes_in("merge_pair", "merge_pair")
training = mistakes_in("train", "train")
encoding = mistakes_in("encode", "encode")
decoding = mistakes_in("decode", "decode", severity="formula")
building = mistakes_in("units", "build_vocabulary")
comparing = mistakes_in("units", "compare_units", severity="formula")
splitting = mistakes_in("digits", "single_digit_pattern")
measuring = mistakes_in("languages", "tokens_per_character", severity="formula")
upsampling = mistakes_in("languages", "upsample", severity="formula")
falling_back = mistakes_in("fallback", "encode_with_fallback", severity="formula")
recovering = mistakes_in("fallback", "decode_with_fallback", severity="formula")

MISTAKES = [
    counting(
        "every_second_pair",
        "Only every second pair is counted. A pair starts at every id but the last.",
        {"pairwise(ids)": "zip(ids[::2], ids[1::2])"},
    ),
    counting(
        "runs_counted_without_overlap",
        "Overlapping pairs all count: four equal ids hold three pairs.",
        {
            COUNTING: """\
counts, previous = Counter(), None
for pair in pairwise(ids):
    if pair == previous:
        previous = None
    else:
        counts[pair] += 1
        previous = pair
return counts"""
        },
        severity=None,
    ),
    counting(
        "last_pair_not_counted",
        "The last pair is not counted.",
        {"pairwise(ids)": "(ids[i], ids[i + 1]) for i in range(len(ids) - 2)"},
    ),
    counting(
        "counting_wraps_around",
        "The last id is paired with the first: in Python, index -1 is the end of the list.",
        {"pairwise(ids)": "(ids[i - 1], ids[i]) for i in range(len(ids))"},
    ),
    counting(
        "counting_needs_an_id",
        "An empty list has no first id, and no pairs.",
        {"pairwise(ids)": "zip([ids[0], *ids[1:]], ids[1:])"},
        severity="slip",
    ),
    merging(
        "overlapping_matches_merged",
        "An id is used by two merges. After a match, both of its ids are spent.",
        {
            "place += 2": """\
place += 1
if tuple(ids[place : place + 2]) != pair:
    place += 1"""
        },
    ),
    merging(
        "second_id_kept",
        "The pair's second id is still there after the merge.",
        {"place += 2": "place += 1"},
        severity="formula",
    ),
    merging(
        "merged_from_the_right",
        "Where two occurrences overlap, the right one is merged. Work from the left.",
        {MERGING: "merged, ids, pair = [], ids[::-1], pair[::-1]"}
        | {"return merged": "return merged[::-1]"},
        severity="slip",
    ),
    merging(
        "last_id_dropped",
        "The last id is lost when it is not part of a merge.",
        {"place < len(ids)": "place < len(ids) - 1"},
        severity="formula",
    ),
    merging(
        "reads_past_the_end",
        "The list can end with the pair's first id, and then no second id follows.",
        {MATCH: "if ids[place] == pair[0] and ids[place + 1] == pair[1]:"},
        severity="slip",
    ),
    merging(
        "first_match_only",
        "Only the first occurrence of the pair is merged.",
        {"place += 2": "return merged + ids[place + 2 :]"},
        severity="formula",
    ),
    merging(
        "merged_as_a_string",
        "Ids are matched as text, so the pair (1, 2) is also found in (11, 2).",
        {
            MERGING: """\
spelled = " ".join(map(str, ids)).replace(f"{pair[0]} {pair[1]}", str(new_id))
return [int(token) for token in spelled.split()]"""
        },
        severity="formula",
    ),
    merging(
        "merged_in_place",
        "The caller's list is changed. Build a new one.",
        {"return merged": "ids[:] = merged\nreturn ids"},
        severity="slip",
    ),
    training(
        "trains_on_code_points",
        CODE_POINTS,
        {TRAINING_CHUNKS: f"tuple(map(ord, chunk.decode())) for chunk in {TRAINING_CHUNKS}"},
        severity="formula",
    ),
    training(
        "tie_to_the_last_pair",
        f"A tie goes to a later pair. {TIE_RULE}",
        tie_broken_by("max(tied, key=lambda pair: min(corpus.places[pair]))"),
        severity="formula",
    ),
    training(
        "tie_in_set_order",
        f"Ties follow the order of a set, which is arbitrary. {TIE_RULE}",
        {
            CHOICE: """\
present = set([pair for pair, count in corpus.counts.items() if count])
pair = max(present, key=corpus.counts.get, default=None)"""
        },
        severity="formula",
    ),
    training(
        "tie_to_the_oldest_pair",
        f"Ties follow the order in which pairs were first counted, which goes stale. {TIE_RULE}",
        tie_broken_by("tied[0]"),
        severity="formula",
    ),
    training(
        "tie_to_the_smallest_ids",
        f"Ties are broken by id. {TIE_RULE}",
        tie_broken_by("min(tied)"),
        severity="formula",
    ),
    training(
        "tie_to_the_largest_ids",
        f"Ties are broken by id. {TIE_RULE}",
        tie_broken_by("max(tied)"),
        severity="formula",
    ),
    *[
        training(name, f"Ties are broken by how the tokens are spelled. {TIE_RULE}", change)
        for name, change in {
            "tie_to_the_largest_bytes": tie_broken_by_spelling(
                "max(tied, key=lambda pair: (spelling[pair[0]], spelling[pair[1]]))"
            ),
            "tie_on_joined_bytes": tie_broken_by_spelling(
                "min(tied, key=lambda pair: spelling[pair[0]] + spelling[pair[1]])"
            ),
            "tie_on_display_strings": tie_broken_by_spelling(
                "max(tied, key=lambda pair: [repr(spelling[token]) for token in pair])"
            ),
        }.items()
    ],
    training(
        "never_recounts",
        "Pairs are counted only once. Each merge removes some pairs and creates others.",
        {
            "merges: list[Pair] = []": (
                "return [pair for pair, _ in Counter(corpus.counts).most_common(num_merges)]"
            )
        },
        severity="formula",
    ),
    training(
        "neighbours_from_before_the_merge",
        NEIGHBOURS,
        tie_broken_by("min(tied, key=lambda pair: min(corpus.places[pair], default=math.inf))")
        | {
            MERGE_STEP: """\
corpus.merge(pair, new_id)
corpus.counts[pair] = 0
if side_by_side := corpus.counts[new_id, new_id]:
    corpus.counts[new_id, new_id] = 0
    corpus.counts[pair[::-1]] -= side_by_side
    for phantom in (new_id, pair[0]), (pair[1], new_id):
        corpus.counts[phantom] += side_by_side"""
        },
        severity="formula",
    ),
    training(
        "lost_neighbours_still_counted",
        NEIGHBOURS,
        {"self.counts[pair] -= self.weights[place]": "pass"},
        inside="Corpus._remove_pair_at",
        severity="formula",
    ),
    training(
        "chunk_frequency_ignored",
        "Each distinct chunk is counted once. Its pairs count every time that it occurs.",
        {f"Counter({TRAINING_CHUNKS})": f"dict.fromkeys({TRAINING_CHUNKS}, 1)"},
        severity="formula",
    ),
    training(
        "trains_across_chunks",
        "Pairs cross from one of the pattern's chunks to the next.",
        {TRAINING_CHUNKS: "byte_chunks(text, None)"},
        severity="formula",
    ),
    training(
        "trains_on_words_by_default",
        WHITE_SPACE,
        {TRAINING_CHUNKS: f"{TRAINING_CHUNKS} if pattern else text.encode().split()"},
    ),
    training(
        "trains_on_groups",
        GROUPS,
        {
            TRAINING_CHUNKS: (
                "chunk.encode() for chunk in (regex.findall(pattern, text) if pattern else [text])"
            )
        },
        severity="slip",
    ),
    training(
        "trains_with_re",
        RE_MODULE,
        {"corpus = Corpus(": 'import re\nre.compile(pattern or "")\ncorpus = Corpus('},
    ),
    training(
        "new_ids_from_257",
        "The new ids are off by one: the first merge makes the id 256.",
        {MERGE_STEP: "corpus.merge(pair, new_id + 1)"},
        severity="formula",
    ),
    training(
        "new_ids_from_255",
        "The new ids are off by one: the first merge makes the id 256.",
        {MERGE_STEP: "corpus.merge(pair, new_id - 1)"},
        severity="formula",
    ),
    training(
        "one_merge_too_many",
        "One merge too many is learned.",
        {NEW_IDS: "range(256, 257 + num_merges)"},
        severity="formula",
    ),
    training(
        "one_merge_too_few",
        "One merge too few is learned.",
        {NEW_IDS: "range(256, 255 + num_merges)"},
        severity="formula",
    ),
    training(
        "merges_before_checking_the_count",
        "A merge is learned even when none is asked for.",
        {NEW_IDS: "range(256, 256 + max(num_merges, 1))"},
    ),
    training(
        "crashes_when_pairs_run_out",
        "The text can run out of pairs before `num_merges` is reached. Then training stops.",
        {"break": "pair = max({})"},
        severity="slip",
    ),
    training(
        "invents_merges",
        "Pairs that no longer occur are merged. When no pair is left, training stops.",
        {"break": "if not corpus.counts:\n    break\npair = next(iter(corpus.counts))"},
        severity="slip",
    ),
    training(
        "counts_overwritten",
        "Each chunk's counts replace those of the chunks before it. They must add up.",
        {
            "corpus = Corpus(Counter(byte_chunks(text, pattern)))": (
                "chunks = [list(chunk) for chunk in byte_chunks(text, pattern)]"
            ),
            "pair = corpus.pop_most_frequent()": """\
counts = {pair: n for ids in chunks for pair, n in count_pairs(ids).items()}
pair = max(counts, key=counts.get, default=None)""",
            "corpus.merge(pair, new_id)": (
                "chunks = [merge_pair(ids, pair, new_id) for ids in chunks]"
            ),
        },
    ),
    training(
        "stops_at_pairs_seen_once",
        "Training stops too soon: a pair seen once still merges.",
        {"if pair is None:": "if pair is None or corpus.counts[pair] < 2:"},
        severity="formula",
    ),
    encoding(
        "most_frequent_pair_first",
        "The text's most frequent pair is merged first. Take the one that was learned earliest.",
        each_chunk("""\
while known := {pair: n for pair, n in count_pairs(ids).items() if pair in id_of}:
    pair = max(known, key=known.get)
    ids = merge_pair(ids, pair, id_of[pair])"""),
        severity="formula",
    ),
    encoding(
        "leftmost_pair_first",
        "The leftmost pair that can merge goes first. Take the one that was learned earliest.",
        each_chunk("""\
while pair := next(filter(id_of.__contains__, pairwise(ids)), None):
    ids = merge_pair(ids, pair, id_of[pair])"""),
        severity="formula",
    ),
    encoding(
        "longest_match",
        "The longest token that fits is taken. BPE replays its merges, which can cut elsewhere.",
        {
            APPLYING: """\
spellings = [(byte,) for byte in range(256)]
for left, right in merges:
    spellings.append(spellings[left] + spellings[right])
id_of = {spelling: token for token, spelling in enumerate(spellings)}
longest = max(map(len, spellings))
ids_of = {}
for chunk in set(chunks):
    rest, ids_of[chunk] = tuple(chunk), []
    while rest:
        sizes = range(min(longest, len(rest)), 1, -1)
        size = next((size for size in sizes if rest[:size] in id_of), 1)
        ids_of[chunk].append(id_of.get(rest[:size], rest[0]))
        rest = rest[size:]"""
        },
        severity="formula",
    ),
    encoding(
        "one_pass",
        "The text gets one pass from left to right, but merged tokens can merge again.",
        each_chunk("""\
place = 0
while place < len(ids) - 1:
    if (ids[place], ids[place + 1]) in id_of:
        ids[place : place + 2] = [id_of[ids[place], ids[place + 1]]]
    place += 1"""),
        severity="formula",
    ),
    encoding(
        "one_growing_pass",
        "Tokens grow in one pass from the left. The earliest learned merge goes first, anywhere.",
        each_chunk("""\
rest, ids = ids[1:], ids[:1]
for token in rest:
    if (ids[-1], token) in id_of:
        ids[-1] = id_of[ids[-1], token]
    else:
        ids.append(token)"""),
        severity="formula",
    ),
    encoding(
        "encoding_needs_a_pair",
        "A chunk can be, or become, shorter than two tokens, and then it has no pair to choose.",
        {
            APPLYING: f"{APPLYING}\nfor chunk, ids in ids_of.items():\n"
            "    min(count_pairs(ids)) if isinstance(chunk, bytes) else None"
        },
        severity="slip",
    ),
    encoding(
        "encoding_needs_a_byte",
        "An empty text has no first byte. Its ids are an empty list.",
        {NO_SPECIAL_TOKENS: f"{NO_SPECIAL_TOKENS}\nfirst = text.encode()[0]"},
        severity="slip",
    ),
    encoding(
        "long_chunks_cut_into_blocks",
        "A long chunk is encoded in blocks, so merges across their edges are missed.",
        {
            ENCODING_CHUNKS: f"""\
chunk[start : start + 64]
for chunk in {ENCODING_CHUNKS}
for start in range(0, len(chunk), 64)"""
        },
        severity="formula",
    ),
    encoding(
        "encodes_code_points",
        CODE_POINTS,
        {ENCODING_CHUNKS: f"tuple(map(ord, chunk.decode())) for chunk in {ENCODING_CHUNKS}"},
        severity="formula",
    ),
    *[
        encoding(name, NORMALISED, {NO_SPECIAL_TOKENS: f"{NO_SPECIAL_TOKENS}\n{change}"})
        for name, change in {
            "text_stripped": "text = text.strip()",
            "text_lower_cased": "text = text.lower()",
            "line_ends_changed": 'text = text.replace("\\r\\n", "\\n")',
            "text_in_nfc": 'import unicodedata\ntext = unicodedata.normalize("NFC", text)',
            "text_in_nfkc": 'import unicodedata\ntext = unicodedata.normalize("NFKC", text)',
        }.items()
    ],
    encoding(
        "encodes_across_chunks",
        "Merges cross from one of the pattern's chunks to the next.",
        {ENCODING_CHUNKS: "byte_chunks(part, None)"},
        severity="formula",
    ),
    encoding(
        "encodes_groups",
        GROUPS,
        {
            ENCODING_CHUNKS: (
                "chunk.encode() for chunk in (regex.findall(pattern, part) if pattern else [part])"
            )
        },
        severity="slip",
    ),
    encoding(
        "encodes_with_re",
        RE_MODULE,
        {NO_SPECIAL_TOKENS: f'{NO_SPECIAL_TOKENS}\nimport re\nre.compile(pattern or "")'},
    ),
    encoding(
        "merges_used_up",
        "The caller's list of merges is changed.",
        {APPLYING: f"{APPLYING}\nwhile merges:\n    merges.pop(0)"},
        severity="slip",
    ),
    encoding(
        "special_tokens_unescaped",
        "Special tokens go into a regex as they are, where signs such as | have a meaning.",
        {"map(regex.escape, longest_first)": "longest_first"},
        inside="split_at_special_tokens",
        severity="formula",
    ),
    *[
        encoding(
            name,
            "Where one special token starts another, the longer one must win.",
            {LONGEST_FIRST: order},
            inside="split_at_special_tokens",
        )
        for name, order in {
            "shorter_special_token_first": "sorted(special_tokens, key=len)",
            "special_tokens_in_given_order": "list(special_tokens)",
        }.items()
    ],
    *[
        encoding(
            name,
            "Special tokens are split out one kind at a time. Where two overlap, the leftmost "
            "wins, and of those the longest.",
            {
                'return regex.split(f"({alternatives})", text)': f"""\
parts = [text]
for special in {order}:
    finder = f"({{regex.escape(special)}})"
    cut = [[part] if part in special_tokens else regex.split(finder, part) for part in parts]
    parts = sum(cut, [])
return parts"""
            },
            inside="split_at_special_tokens",
        )
        for name, order in {
            "longest_special_token_anywhere": "longest_first",
            "special_tokens_one_kind_at_a_time": "special_tokens",
        }.items()
    ],
    encoding(
        "special_tokens_lost",
        "Splitting drops the special tokens themselves. Their ids belong in the result.",
        {'f"({alternatives})"': "alternatives"},
        inside="split_at_special_tokens",
        severity="formula",
    ),
    encoding(
        "no_special_tokens_splits_everywhere",
        "An empty `special_tokens` makes an empty regex, which splits between all characters.",
        {
            NO_SPECIAL_TOKENS: f"is_empty = special_tokens == {{}}\n{NO_SPECIAL_TOKENS}",
            "split_at_special_tokens(text, special_tokens)": (
                'regex.split("()", text) if is_empty '
                "else split_at_special_tokens(text, special_tokens)"
            ),
        },
        severity="slip",
    ),
    encoding(
        "no_special_tokens_crashes",
        "`special_tokens` can be empty as well as None.",
        {
            NO_SPECIAL_TOKENS: f"""\
if special_tokens is not None:
    longest = max(map(len, special_tokens))
{NO_SPECIAL_TOKENS}"""
        },
        severity="slip",
    ),
    decoding(
        "decodes_token_by_token",
        SPLIT_CHARACTER,
        {JOINING: '"".join(bytes_of[token].decode("utf-8", errors="replace") for token in ids)'},
    ),
    decoding("invalid_bytes_raise", INVALID_BYTES, {', errors="replace")': ")"}, severity=None),
    decoding(
        "invalid_bytes_dropped",
        INVALID_BYTES,
        {', errors="replace")': ', "ignore")'},
        severity=None,
    ),
    decoding(
        "bytes_through_chr",
        "Ids above 127 are read as code points. They are raw bytes, each a part of a character.",
        {"bytes([byte])": 'chr(byte).encode("utf-8")'},
    ),
    decoding(
        "merges_undone_one_level",
        "A merge's halves can be merged tokens themselves, not only bytes.",
        {"bytes_of[left] + bytes_of[right]": "(left, right)"}
        | {"bytes_of[token] for": "bytes(bytes_of[token]) for"},
    ),
    decoding(
        "special_tokens_not_decoded",
        "Special tokens are dropped. Their ids decode to their text.",
        {'special.encode("utf-8")': 'b""'},
    ),
    decoding(
        "decoded_text_stripped",
        "White space at the ends of the text is lost.",
        {JOINING: f"{JOINING}.strip()"},
    ),
    decoding(
        "halves_reversed",
        "A merge's two halves come out in the wrong order.",
        {"bytes_of[left] + bytes_of[right]": "bytes_of[right] + bytes_of[left]"},
    ),
    decoding(
        "ids_expanded_in_place",
        "The caller's list of ids is changed.",
        {
            f"return {JOINING}": """\
ids[:] = b"".join(bytes_of[token] for token in ids)
return bytes(ids).decode("utf-8", errors="replace")"""
        },
        severity="slip",
    ),
    building(
        "vocabulary_in_order_of_occurrence",
        "The vocabulary is not ordered by frequency.",
        {"Counter(tokens).most_common(size)": "list(Counter(tokens).items())[:size]"},
        severity="formula",
    ),
    building(
        "vocabulary_ties_reversed",
        "Reversing a sorted list also reverses its ties. The token that occurs first comes first.",
        {
            "[token for token, _ in Counter(tokens).most_common(size)]": (
                "sorted(Counter(tokens), key=tokens.count)[::-1][:size]"
            )
        },
    ),
    building(
        "vocabulary_ties_alphabetical",
        "Equally frequent tokens are sorted by their text. The one that occurs first comes first.",
        {"Counter(tokens)": "Counter(sorted(tokens))"},
        severity="slip",
    ),
    comparing(
        "unknown_tokens_counted_once",
        "An unknown token is counted once, however often it occurs.",
        {"for token in tokens)": "for token in set(tokens))"},
    ),
    comparing(
        "vocabulary_size_ignored",
        "Every token of the corpus is known, but the vocabulary holds only `size` of them.",
        {"build_vocabulary(split(corpus), size)": "split(corpus)"},
    ),
    comparing(
        "words_split_at_single_spaces",
        "Words are split at each single space. Any run of white space separates two words.",
        {"measure(str.split)": 'measure(lambda text: text.split(" "))'},
    ),
    splitting(
        "digit_takes_a_space",
        "A digit still takes the space before it.",
        {'r"\\p{N}")': 'r" ?\\p{N}")'},
        severity="formula",
    ),
    splitting(
        "digits_still_grouped",
        "Digits still form runs.",
        {'r"\\p{N}")': 'r"\\p{N}+")'},
        severity="formula",
    ),
    *[
        splitting(name, "Some digits match nothing: \\p{N} covers more than 0 to 9 or \\d.", change)
        for name, change in {
            "ascii_digits_only": {'r"\\p{N}")': '"[0-9]")'},
            "decimal_digits_only": {'r"\\p{N}")': 'r"\\d")'},
        }.items()
    ],
    measuring(
        "tokens_per_byte",
        "The tokens are divided by the number of bytes, not of characters.",
        {"/ len(text)": "/ len(text.encode())"},
    ),
    measuring(
        "characters_per_token",
        "The ratio is upside down.",
        {"len(tokenize(text)) / len(text)": "len(text) / len(tokenize(text))"},
    ),
    upsampling(
        "copies_rounded_down",
        "The number of copies is rounded down, which can fall short of the minimum.",
        {"math.ceil(minimum / len(text))": "minimum // len(text)"},
    ),
    upsampling(
        "one_copy_too_many",
        "A copy is added even when the others reach the minimum exactly.",
        {"math.ceil(minimum / len(text))": "minimum // len(text) + 1"},
    ),
    upsampling(
        "no_copy_at_all",
        "A minimum of 0 loses the text. Every language keeps at least one copy.",
        {"max(1, math.ceil(minimum / len(text)))": "math.ceil(minimum / len(text))"},
    ),
    upsampling(
        "text_doubled",
        "The text is doubled each time, so there can be more copies than needed.",
        {"text * copies": "text * 2 ** math.ceil(math.log2(copies))"},
        severity=None,
    ),
    upsampling(
        "upsampled_in_place",
        "The caller's dict is changed. Build a new one.",
        {"upsampled = {}": "upsampled = texts"},
        severity="slip",
    ),
    falling_back(
        "leftmost_join_first",
        "The leftmost join is made first. Take the one that makes the earliest entry.",
        {"min(joins)": "joins[0]"},
    ),
    falling_back(
        "tied_joins_from_the_right",
        "Of two joins that make the same entry, the right one is taken.",
        {"min(joins)": "min(reversed(joins), key=lambda join: join[0])"},
        severity=None,
    ),
    falling_back(
        "falls_back_to_code_points",
        "An unknown character becomes its code point. It must become its UTF-8 bytes.",
        {'symbol.encode("utf-8")': "[ord(symbol)]"},
    ),
    falling_back(
        "unknown_characters_dropped",
        "Characters that are not in the vocabulary are dropped.",
        {'symbol.encode("utf-8")': "[]"},
    ),
    falling_back(
        "one_pass_over_the_vocabulary",
        "Each entry is tried once, but a later join can make an earlier entry possible.",
        {
            "symbols = list(text)": "symbols, least = list(text), 0",
            "if not joins:": """\
joins = [join for join in joins if join[0] >= least]
if not joins:""",
            "_, place = min(joins)": "least, place = min(joins)",
        },
        severity=None,
    ),
    falling_back(
        "entries_numbered_from_zero",
        "The entries' ids collide with the bytes'. They start at 256.",
        {"enumerate(vocabulary, 256)": "enumerate(vocabulary)"},
    ),
    recovering(
        "fallback_decoded_token_by_token",
        SPLIT_CHARACTER,
        {
            'b"".join(spellings[token] for token in ids).decode("utf-8", errors="replace")': (
                '"".join(spellings[token].decode("utf-8", errors="replace") for token in ids)'
            )
        },
    ),
    recovering("fallback_invalid_bytes_raise", INVALID_BYTES, {', errors="replace")': ")"}),
    mistake(
        "recounts_for_every_merge",
        exercise="speed",
        hint=SLOW_TRAINING,
        times_out=True,
        inside="train",
        change={
            f"corpus = Corpus(Counter({TRAINING_CHUNKS}))": (
                f"chunks = [list(chunk) for chunk in {TRAINING_CHUNKS}]"
            ),
            CHOICE: """\
counts = Counter(pair for chunk in chunks for pair in pairwise(chunk))
pair = max(counts, key=counts.get, default=None)""",
            MERGE_STEP: "chunks = [merge_pair(chunk, pair, new_id) for chunk in chunks]",
        },
    ),
    mistake(
        "recounts_every_distinct_chunk",
        exercise="speed",
        hint=SLOW_TRAINING,
        times_out=True,
        inside="train",
        change={
            f"corpus = Corpus(Counter({TRAINING_CHUNKS}))": f"""\
frequencies = Counter({TRAINING_CHUNKS})
chunks = [list(chunk) for chunk in frequencies]""",
            CHOICE: """\
counts = {}
for chunk, frequency in zip(chunks, frequencies.values()):
    for pair in pairwise(chunk):
        counts[pair] = counts.get(pair, 0) + frequency
pair = max(counts, key=counts.get, default=None)""",
            MERGE_STEP: (
                "chunks = [merge_pair(ids, pair, new_id) if pair[0] in ids else ids "
                "for ids in chunks]"
            ),
        },
    ),
    mistake(
        "rescans_every_chunk",
        exercise="speed",
        hint=SLOW_ENCODING,
        times_out=True,
        inside="encode",
        change={
            f"{APPLYING}\nreturn [token for chunk in chunks for token in ids_of[chunk]]": """\
id_of = {pair: new_id for new_id, pair in enumerate(merges, 256)}
encoded = []
for ids in map(list, chunks):
    while learned := [pair for pair in pairwise(ids) if pair in id_of]:
        pair = min(learned, key=id_of.get)
        ids = merge_pair(ids, pair, id_of[pair])
    encoded += ids
return encoded"""
        },
    ),
]

EQUIVALENT = [
    equivalent(
        "split_at_special_tokens: `sorted(special_tokens, key=len, reverse=True)` -> "
        "`sorted(special_tokens, reverse=True)`",
        "Of two tokens that match at one place, one starts the other, and so sorts before it.",
    ),
    equivalent(
        "Corpus.__init__: `len(self.tokens) - 1` -> `len(self.tokens) - 2`",
        "The last token is a wall, so the place before it holds no pair.",
    ),
]
