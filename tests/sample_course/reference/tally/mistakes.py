"""Known mistakes."""

from gradeprop import equivalent, mistake

MISTAKES = [
    mistake(
        "never_adds",
        exercise="count",
        hint="A repeated word is counted once.",
        change={"counts.get(word, 0) + 1": "1"},
    ),
    mistake(
        "rarest_first",
        exercise="commonest",
        hint="The order is upside down.",
        change={"-counts[word]": "counts[word]"},
    ),
    mistake(
        "one_sum",
        exercise="shares",
        hint="All rows share one sum.",
        change={"x.sum(-1, keepdims=True)": "x.sum()"},
    ),
]

EQUIVALENT = [equivalent("count: `del marker` -> `pass`", "The name is never used.")]
