"""Recognising a known mistake by its answers."""

import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from gradeprop.judge.assess import Assessment, bounds_of
from gradeprop.model import codec
from gradeprop.model.compare import compare
from gradeprop.model.messages import Answer, Fault
from gradeprop.model.recording import Case, RecordedCheck, RecordedMistake
from gradeprop.model.trees import largest

# An error this near the bound can fall on either side of it in two spellings of one mistake.
_BORDERLINE = 3
# Two spellings of a mistake agree to this share of their distance from the right answer.
_LIKENESS = 1e-3


class Attempt(NamedTuple):
    """A submission's answers to all the cases of one check."""

    check: RecordedCheck
    answers: Sequence[Answer]
    assessments: Sequence[Assessment]


def name_mistakes(
    failed: Sequence[Attempt], passed: Collection[RecordedCheck]
) -> dict[str, list[RecordedMistake]]:
    """For each failed check of one exercise, the mistakes that explain it best, if any do.

    A mistake that would have failed a check that the submission passed is ruled out. Of the rest,
    the one that explains the most checks wins.
    """
    ruled_out = {mistake.name for check in passed for mistake in check.mistakes}
    matches = {
        attempt.check.id: [
            mistake
            for mistake in attempt.check.mistakes
            if mistake.name not in ruled_out and _matches(mistake, attempt)
        ]
        for attempt in failed
    }
    explained = [mistake.name for found in matches.values() for mistake in found]
    named = {}
    for check_id, found in matches.items():
        most = max((explained.count(mistake.name) for mistake in found), default=0)
        named[check_id] = [mistake for mistake in found if explained.count(mistake.name) == most]
    return named


def are_alike(
    check: RecordedCheck, case: Case, known: Answer, given: Answer, *, any_crash: bool = False
) -> bool:
    """Whether `given` is the same wrong answer as `known`."""
    if known.fault or given.fault:
        if not (known.fault and given.fault):
            return False
        return known.fault.kind == given.fault.kind and (
            any_crash or _wording(known.fault) == _wording(given.fault)
        )
    if known.detachment != given.detachment:
        return False
    if known.value == given.value:
        return True
    wrong, bounds = codec.decode(known.value), case.bound if check.law else bounds_of(case)
    distance = compare(codec.decode(case.expected), wrong, bounds).error
    if not math.isfinite(distance):  # The wrong answer has a shape, and so a scale, of its own.
        bounds, distance = case.bound, max(2, largest(wrong) / case.bound)
    gap = compare(wrong, codec.decode_untrusted(given.value), bounds, dtypes=distance <= 1)
    return gap.error <= 2 + _LIKENESS * distance


def _matches(mistake: RecordedMistake, attempt: Attempt) -> bool:
    cases = attempt.check.cases
    for index, assessment in enumerate(attempt.assessments):
        if index not in mistake.answers and assessment.excess > _BORDERLINE:
            return False
    # Crashing on just the same cases is a pattern. Crashing on all is what any typo does, and
    # crashing on one or two may be chance: then the error must read the same too.
    any_crash = 3 <= len(mistake.answers) <= len(cases) - 3
    for index, known in mistake.answers.items():
        assessment = attempt.assessments[index]
        if known is None:
            if assessment.passed:
                return False
            continue
        given = Answer(fault=assessment.fault) if assessment.fault else attempt.answers[index]
        if not are_alike(
            attempt.check,
            cases[index],
            known,
            given,
            any_crash=any_crash and _same_type(known, given),
        ):
            return False
    return True


def _same_type(known: Answer, given: Answer) -> bool:
    """Running out of items is a ValueError in one spelling and an IndexError in another."""
    emptiness = ("ValueError", "IndexError", "StopIteration", "KeyError")
    types = {answer.fault.message.partition(":")[0] for answer in (known, given) if answer.fault}
    return len(types) == 1 or types.issubset(emptiness)


def _wording(fault: Fault) -> str:
    return re.sub(r"[\d\W]+", " ", fault.message)
