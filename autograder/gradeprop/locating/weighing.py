"""From the facts about each statement to one line, or to none if they point two ways."""

import math
from collections.abc import Iterable

from gradeprop.locating.tracing import Statement

Facts = dict[Statement, dict[str, float]]

# How much each fact adds to the log-odds that a statement is at fault.
WEIGHTS = {
    "after_strange": 0.1,
    "assigns": 0.3,
    "before_replaceable": 0.3,
    "beside_replaceable": -0.8,
    "crash": 0.9,
    "cuts_graph": 1.0,
    "does_nothing": -1.5,
    "edit_adds": -0.2,
    "edit_bypasses": -1.8,
    "edit_combines": -0.9,
    "edit_exchanges": 1.5,
    "edit_is_wide": -0.8,
    "edit_moves": 0.6,
    "edit_removes": 0.6,
    "endless": 2.0,
    "feeds_first_strange": 0.8,
    "feeds_landmark": 0.4,
    "first_strange": 0.7,
    "gives_landmark": 1.8,
    "has_lambda": 0.0,
    "has_own_constant": 2.0,
    "is_bypassed": -0.5,
    "is_half_a_step": -1.3,
    "is_landmark": -0.9,
    "is_rearranged": 0.3,
    "is_strange": 1.6,
    "jumps": 1.2,
    "loops": -1.4,
    "loses_dtype": 2.9,
    "loses_dtype_later": 1.9,
    "mends_a_result": 1.9,
    "mends_and_breaks": 1.4,
    "mends_cases": 1.5,
    "modified": 0.1,
    "named_alike": -1.4,
    "named_otherwise": -0.3,
    "non_finite": 1.7,
    "not_replaceable": 0.5,
    "only_calls": 0.2,
    "only_origin": -0.4,
    "plainly_after_strange": -2.0,
    "plainly_feeds_first_strange": -0.6,
    "plainly_feeds_landmark": 0.6,
    "plainly_first_strange": -0.3,
    "plainly_is_landmark": -0.8,
    "plainly_is_rearranged": 0.4,
    "plainly_is_strange": 0.9,
    "plainly_only_origin": 0.8,
    "plainly_strange_from_sound": 0.3,
    "plainly_unproven_before_strange": -0.6,
    "reads_a_shape": -0.8,
    "reads_nothing": 0.7,
    "repair": 4.3,
    "replaceable": -0.1,
    "replaceable_after_strange": 1.5,
    "replaceable_by_name": 0.1,
    "replaceable_though_sound": 0.7,
    "returns": -0.3,
    "runs_just_when_failing": 1.6,
    "size": -0.6,
    "skipped_when_failing": -1.8,
    "skipped_when_passing": 0.7,
    "strange_from_sound": -0.6,
    "tests": -0.0,
    "unproven_before_strange": 0.0,
}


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
    return best if chance >= least_chance else None
