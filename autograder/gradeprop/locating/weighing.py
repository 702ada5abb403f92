"""From the facts about each statement to one line, or to none if they point two ways."""

import math
from collections.abc import Iterable

from gradeprop.locating.tracing import Statement

Facts = dict[Statement, dict[str, float]]

# How much each fact adds to the log-odds that a statement is at fault.
WEIGHTS = {
    "after_strange": -0.2,
    "assigns": -0.2,
    "before_replaceable": 0.0,
    "beside_replaceable": -1.2,
    "crash": 1.0,
    "cuts_graph": 1.9,
    "does_nothing": -0.9,
    "edit_adds": -0.4,
    "edit_bypasses": -1.4,
    "edit_combines": -1.0,
    "edit_exchanges": 1.0,
    "edit_is_wide": 0.1,
    "edit_moves": 1.7,
    "edit_removes": -0.3,
    "endless": 1.9,
    "feeds_first_strange": 0.9,
    "feeds_landmark": -0.0,
    "first_strange": 1.1,
    "gives_landmark": 1.4,
    "has_lambda": 0.0,
    "has_own_constant": 1.6,
    "is_bypassed": 1.5,
    "is_half_a_step": -0.8,
    "is_landmark": -1.1,
    "is_rearranged": 0.2,
    "is_strange": 1.6,
    "is_thrown_away": 0.3,
    "jumps": 0.5,
    "loops": -0.8,
    "loses_dtype": 2.9,
    "loses_dtype_later": 2.1,
    "mends_a_result": 2.0,
    "mends_and_breaks": 1.6,
    "mends_cases": 1.6,
    "mends_one_case": -0.2,
    "modified": -0.1,
    "named_alike": -1.0,
    "named_otherwise": 0.0,
    "non_finite": 1.2,
    "not_replaceable": 0.1,
    "only_calls": 0.4,
    "only_origin": -0.3,
    "overwrites": 0.7,
    "plainly_after_strange": -1.6,
    "plainly_feeds_first_strange": -0.5,
    "plainly_feeds_landmark": 0.5,
    "plainly_first_strange": -0.4,
    "plainly_is_landmark": -0.8,
    "plainly_is_rearranged": 0.1,
    "plainly_is_strange": 0.6,
    "plainly_only_origin": 1.3,
    "plainly_strange_from_sound": -0.1,
    "plainly_unproven_before_strange": 0.2,
    "reads_a_shape": -0.8,
    "reads_nothing": 0.0,
    "repair": 3.9,
    "repeats": 0.8,
    "replaceable": -0.3,
    "replaceable_after_strange": 1.0,
    "replaceable_by_name": -0.2,
    "replaceable_though_sound": 1.1,
    "returns": -0.2,
    "runs_just_when_failing": 1.8,
    "size": -0.3,
    "skipped_when_failing": -0.8,
    "skipped_when_passing": 0.8,
    "strange_from_sound": -1.0,
    "tests": 0.4,
    "unproven_before_strange": -0.1,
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
