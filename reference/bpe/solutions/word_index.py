"""A model-written solution in plain loops: whole chunks are recounted, and encodings cached."""

import functools

import regex


def count_pairs(ids):
    counts = {}
    for right in range(1, len(ids)):
        pair = ids[right - 1], ids[right]
        counts[pair] = counts.get(pair, 0) + 1
    return counts


def merge_pair(ids, pair, new_id):
    first, second = pair
    merged, is_free = [], False
    for token in ids:
        if is_free and token == second and merged[-1] == first:
            merged[-1], is_free = new_id, False
        else:
            merged.append(token)
            is_free = True
    return merged


def chunks_of(text, pattern):
    return [found.group() for found in regex.finditer(pattern, text)] if pattern else [text]


def train(text, num_merges, pattern=None):
    seen = {}
    for chunk in chunks_of(text, pattern):
        seen[chunk] = seen.get(chunk, 0) + 1
    words, frequencies = [list(chunk.encode()) for chunk in seen], list(seen.values())
    totals, holders = {}, {}

    def tally(word, sign):
        for pair, count in count_pairs(words[word]).items():
            totals[pair] = totals.get(pair, 0) + sign * count * frequencies[word]
            if sign > 0:
                holders.setdefault(pair, set()).add(word)
            elif totals[pair]:
                holders[pair].remove(word)
            else:
                del totals[pair], holders[pair]

    for word in range(len(words)):
        tally(word, 1)
    merges = []
    while totals and len(merges) < num_merges:
        most = max(totals.values())
        earliest = min(min(holders[pair]) for pair, total in totals.items() if total == most)
        best = max(count_pairs(words[earliest]), key=totals.get)
        for word in list(holders[best]):
            tally(word, -1)
            words[word] = merge_pair(words[word], best, 256 + len(merges))
            tally(word, 1)
        merges.append(best)
    return merges


def encode(text, merges, pattern=None, special_tokens=None):
    rank = {pair: place for place, pair in enumerate(merges)}

    @functools.cache
    def encode_chunk(chunk):
        ids = list(chunk.encode())
        while ranks := [rank[pair] for pair in count_pairs(ids) if pair in rank]:
            ids = merge_pair(ids, merges[min(ranks)], 256 + min(ranks))
        return ids

    ids = []
    while text:
        found = [(text.find(name), -len(name), name) for name in special_tokens or ()]
        start, _, name = min((hit for hit in found if hit[0] >= 0), default=(len(text), 0, ""))
        for chunk in chunks_of(text[:start], pattern):
            ids += encode_chunk(chunk)
        if name:
            ids.append(special_tokens[name])
        text = text[start + len(name) :]
    return ids


def decode(ids, merges, special_tokens=None):
    names = {token: name for name, token in (special_tokens or {}).items()}
    raw, waiting = bytearray(), ids[::-1]
    while waiting:
        token = waiting.pop()
        if token in names:
            raw += names[token].encode()
        elif token < 256:
            raw.append(token)
        else:
            waiting += reversed(merges[token - 256])
    return raw.decode(errors="replace")


def build_vocabulary(tokens, size):
    return sorted(dict.fromkeys(tokens), key=lambda token: -tokens.count(token))[:size]


def compare_units(corpus, text, size, tokenize):
    report = {"subword": (len(tokenize(text)), 0)}
    for unit, finder in [("word", r"\S+"), ("character", r"(?s).")]:
        vocabulary = build_vocabulary(regex.findall(finder, corpus), size)
        tokens = regex.findall(finder, text)
        report[unit] = (len(tokens), len(tokens) - sum(map(tokens.count, vocabulary)))
    return report


def single_digit_pattern():
    return r"\p{N}|'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s"


def tokens_per_character(texts, tokenize):
    ratios = {}
    for language in texts:
        ratios[language] = sum(1 / len(texts[language]) for _ in tokenize(texts[language]))
    return ratios


def upsample(texts, minimum):
    grown = dict(texts)
    for language in grown:
        while len(grown[language]) < minimum:
            grown[language] += texts[language]
    return grown


def encode_with_fallback(text, vocabulary):
    def join_once(symbols):
        for entry in vocabulary:
            for place in range(len(symbols) - 1):
                if symbols[place] + symbols[place + 1] == entry:
                    return [*symbols[:place], entry, *symbols[place + 2 :]]
        return None

    symbols = list(text)
    while shorter := join_once(symbols):
        symbols = shorter
    ids = []
    for symbol in symbols:
        if symbol in vocabulary:
            ids.append(256 + vocabulary.index(symbol))
        else:
            ids += symbol.encode()
    return ids


def decode_with_fallback(ids, vocabulary):
    return decode(ids, [], {entry: 256 + place for place, entry in enumerate(vocabulary)})
