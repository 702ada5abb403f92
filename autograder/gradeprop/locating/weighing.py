"""From the facts about each statement to one line, or to none if they point two ways."""

import math
from collections.abc import Iterable

from gradeprop.locating.tracing import Statement

Facts = dict[Statement, dict[str, float]]

# How much each fact adds to the log-odds that a statement is at fault. They are fitted to the
# tuning samples: after a change to the facts, `make explanations ARGS=fit` prints new ones.
WEIGHTS = {
    "after_strange": -0.2,
    "assigns": 0.3,
    "before_replaceable": 0.2,
    "beside_replaceable": -1.3,
    "crash": 3.4,
    "cuts_graph": 3.7,
    "does_nothing": -0.7,
    "edit_adds": 0.8,
    "edit_bypasses": -1.9,
    "edit_combines": -0.9,
    "edit_exchanges": 2.0,
    "edit_is_wide": 1.2,
    "edit_moves": 1.9,
    "edit_removes": 0.5,
    "endless": 3.0,
    "feeds_first_strange": 0.6,
    "feeds_landmark": -0.2,
    "first_strange": 0.7,
    "gives_landmark": 0.1,
    "has_lambda": 0.1,
    "has_own_constant": 1.7,
    "is_bypassed": 1.3,
    "is_half_a_step": -0.7,
    "is_landmark": -0.9,
    "is_rearranged": 0.2,
    "is_strange": 1.8,
    "is_thrown_away": 0.1,
    "jumps": 0.8,
    "loops": -1.1,
    "loses_dtype": 3.0,
    "loses_dtype_later": 2.2,
    "mends_a_result": 1.2,
    "mends_and_breaks": 1.6,
    "mends_cases": 0.8,
    "mends_one_case": 1.6,
    "modified": 4.1,
    "named_alike": -0.7,
    "named_otherwise": 0.1,
    "non_finite": 2.9,
    "not_replaceable": 0.2,
    "only_calls": 0.2,
    "only_origin": -0.4,
    "past_replaceable_origin": -2.2,
    "plainly_after_strange": -2.0,
    "plainly_feeds_first_strange": -0.6,
    "plainly_feeds_landmark": 0.1,
    "plainly_first_strange": -1.0,
    "plainly_is_landmark": -0.7,
    "plainly_is_rearranged": -0.2,
    "plainly_is_strange": 1.3,
    "plainly_only_origin": 1.0,
    "plainly_strange_from_sound": -0.2,
    "plainly_unproven_before_strange": 1.0,
    "reads_a_shape": -0.4,
    "reads_nothing": 0.1,
    "repair": 3.3,
    "repeats": 0.6,
    "replaceable": -0.5,
    "replaceable_after_strange": 0.8,
    "replaceable_by_name": -0.3,
    "replaceable_origin": -0.1,
    "replaceable_though_sound": 1.7,
    "returns": -0.5,
    "runs_just_when_failing": 1.2,
    "size": -0.3,
    "skipped_when_failing": -0.8,
    "skipped_when_passing": 0.4,
    "strange_from_sound": -0.7,
    "tests": 0.4,
    "unproven_before_strange": 0.3,
}
# Whatever else is in doubt, these were seen to happen there.
_CERTAIN = {"crash", "modified", "endless"}


def mark(facts: Facts, fact: str, statements: Iterable[Statement], amount: float = 1) -> None:
    for own in (facts[statement] for statement in statements if statement in facts):
        own[fact] = own.get(fact, 0) + amount


def scores_of(facts: Facts) -> dict[Statement, float]:
    return {
        statement: sum(WEIGHTS.get(fact, 0) * amount for fact, amount in own.items())
        for statement, own in facts.items()
    }


def most_likely(facts: Facts, least_chance: float) -> Statement | None:
    scores = scores_of(facts)
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)
    chance = 1 / sum(math.exp(score - scores[best]) for score in scores.values())
    seen = (statement for statement, own in facts.items() if not _CERTAIN.isdisjoint(own))
    return best if chance >= least_chance else next(seen, None)
