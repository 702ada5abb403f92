"""Known mistakes, each a change to the reference."""

from gradeprop import mistake

MISTAKES = [
    mistake(
        "no_root",
        exercise="length",
        inside="length",
        hint="This is the squared length.",
        change={".sqrt()": ""},
    ),
    mistake(
        "one_length_for_all",
        exercise="length",
        inside="length",
        hint="The sum runs over the whole batch, and not over each vector.",
        change={".sum(-1)": ".sum()"},
    ),
    mistake(
        "constant_length",
        exercise="direction",
        inside="direction",
        hint="The length depends on the vector too, but no gradient flows through it.",
        change={"length(x).unsqueeze": "length(x).detach().unsqueeze"},
    ),
]
