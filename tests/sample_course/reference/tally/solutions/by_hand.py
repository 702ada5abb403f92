"""Another right solution, model-written."""


def count(words):
    return {word: words.count(word) for word in set(words)}


def commonest(words, k):
    return sorted(sorted(set(words)), key=words.count, reverse=True)[:k]


def shares(x):
    return (x.T / x.T.sum(0)).T


def slope(x):
    return x * x + 2 * x * x
