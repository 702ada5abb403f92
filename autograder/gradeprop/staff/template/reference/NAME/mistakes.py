"""Known mistakes, each a change to the reference."""

from gradeprop import mistakes_in

in_length = mistakes_in("length", inside="length")
in_direction = mistakes_in("direction", inside="direction")

MISTAKES = [
    in_length("no_root", "This is the squared length.", {".sqrt()": ""}),
    in_length(
        "one_length_for_all",
        "The sum runs over the whole batch, and not over each vector.",
        {".sum(-1)": ".sum()"},
    ),
    in_direction(
        "constant_length",
        "The length depends on the vector too, but no gradient flows through it.",
        {"length(x).unsqueeze": "length(x).detach().unsqueeze"},
    ),
]
