"""Recognising a known mistake by its answers."""

import functools
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from gradeprop.kinds.match import Assessment, Match, bounds_of
from gradeprop.model import codec
from gradeprop.model.compare import compare
from gradeprop.model.messages import Answer, Fault
from gradeprop.model.recording import Case, RecordedCheck, RecordedMistake
from gradeprop.model.trees import largest

# An error this near the bound can fall on either side of it in two spellings of one mistake.
_BORDERLINE = 3
# Two spellings of a mistake agree to this share of their distance from the right answer.
_LIKENESS = 1e-3
# Beside a second defect, a mistake must give the very same answer in so many cases, and in this
# share of those in which both give one.
_FEWEST_ALIKE, _SHARE_ALIKE = 3, 0.75


class Attempt(NamedTuple):
    """A submission's answers to all the cases of one check."""

    check: RecordedCheck
    kind: Match
    answers: Sequence[Answer]
    assessments: Sequence[Assessment]


def matching_mistakes(attempt: Attempt) -> list[str]:
    """Those that fail the same cases of this check, with the same answers."""
    return [mistake.name for mistake in attempt.check.mistakes if _matches(mistake, attempt)]


def resembling_mistakes(attempt: Attempt) -> list[str]:
    """Those that best account for the wrong answers, if a second defect spoils the rest."""
    check, found = attempt.check, attempt.assessments
    answered = {n for n, assessment in enumerate(found) if not assessment.fault}
    alike: dict[str, int] = {}
    for mistake in (m for m in check.mistakes if not any(found[n].passed for n in m.answers)):
        known = {n: a for n, a in mistake.answers.items() if a and not a.fault and n in answered}
        same = {
            answer.value
            for n, answer in known.items()
            if are_alike(attempt.kind, check.cases[n], answer, attempt.answers[n])
        }
        distinct = len({answer.value for answer in known.values()})
        if len(same) >= max(_FEWEST_ALIKE, _SHARE_ALIKE * distinct):
            alike[mistake.name] = len(same)
    return [name for name, count in alike.items() if count == max(alike.values())]


@functools.lru_cache(maxsize=4096)
def separates(check: RecordedCheck, index: int, names: tuple[str, ...]) -> bool:
    """Whether no other mistake answers this case as one of those does."""
    answers = {m.name: answer for m in check.mistakes if (answer := m.answers.get(index))}
    own = [answers.pop(name) for name in names if name in answers]
    return not any(answer in own and not answer.fault for answer in answers.values())


def name_mistakes(
    matches: Mapping[str, Sequence[str]], passed: Iterable[RecordedCheck]
) -> dict[str, list[str]]:
    """Of each failed check's matches in one exercise, those that explain it best.

    A mistake that would have failed a check that the submission passed is ruled out. Of the rest,
    the one that explains the most checks wins.
    """
    ruled_out = {mistake.name for check in passed for mistake in check.mistakes}
    explained = Counter(name for found in matches.values() for name in set(found) - ruled_out)
    most = {id: max(map(explained.__getitem__, found), default=0) for id, found in matches.items()}
    return {
        id: [name for name in found if explained[name] == most[id] > 0]
        for id, found in matches.items()
    }


def are_alike(
    kind: Match, case: Case, known: Answer, given: Answer, *, any_crash: bool = False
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
    wrong, theirs = codec.decode(known.value), codec.decode_untrusted(given.value)
    if (is_alike := kind.are_alike(case, wrong, theirs)) is not None:
        return is_alike
    bounds = bounds_of(case) if kind.compares_values else case.bound
    distance = compare(codec.decode(case.expected), wrong, bounds).error
    if not math.isfinite(distance):  # The wrong answer has a shape, and so a scale, of its own.
        bounds, distance = case.bound, max(2, largest(wrong) / case.bound)
    gap = compare(wrong, theirs, bounds, dtypes=distance <= 1)
    return gap.error <= 2 + _LIKENESS * distance


def _matches(mistake: RecordedMistake, attempt: Attempt) -> bool:
    cases = attempt.check.cases
    for index, assessment in enumerate(attempt.assessments):
        may_fail = index in mistake.answers or index in mistake.untried
        if not may_fail and assessment.excess > _BORDERLINE:
            return False
    # Crashing on just the same cases is a pattern. Crashing on all is what any typo does, and
    # crashing on one or two may be chance: then the error must read the same too.
    any_crash = 3 <= len(mistake.answers) <= len(cases) - len(mistake.untried) - 3
    for index, known in mistake.answers.items():
        assessment = attempt.assessments[index]
        if known is None:
            if assessment.passed:
                return False
            continue
        given = Answer(fault=assessment.fault) if assessment.fault else attempt.answers[index]
        if not are_alike(
            attempt.kind,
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
