"""The hidden checks."""

from hypothesis import strategies as st

from gradeprop import check


@check("count", st.integers(1000, 1100).map(lambda n: ["concealed"] * n), points=10, examples=3)
def test_count_many(solution, words):
    """Long lists are counted too."""
    line_of_a_hidden_check = solution.count(words)
    return line_of_a_hidden_check
