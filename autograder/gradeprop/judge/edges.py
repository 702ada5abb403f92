"""Whether a check that has failed some cases still holds: on ordinary inputs, and wherever the
exercises that it builds on are right."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

from msgspec.structs import replace

from gradeprop.judge import replays
from gradeprop.judge.empty_answers import are_telling, is_telling
from gradeprop.judge.verdicts import Verdict
from gradeprop.model.edges import AUTOMATIC, BATCH_AXES, MODIFIED, STRIDES, EdgeCases
from gradeprop.model.recording import RecordedCheck

# Where fewer of an automatic edge's cases fail, the cause is something else. Less will do for one
# that the staff have named, or that has every failing case.
_CONVINCING_SHARE, _LEAST_SHARE = 0.5, 0.1
# Code that hangs on an edge is told from slow code by how little time the other cases take.
_TIME_FOR_ORDINARY = 0.25
_CASES_FOR_A_RANK = 2

Run = Callable[[RecordedCheck], Verdict]


class Earlier(NamedTuple):
    """What is known of a submission before this check."""

    edges: Collection[str] = ()
    # Of the failed prerequisites that have no stand-in: their names, where they crashed, and the
    # known mistakes that they match.
    functions: Collection[str] = ()
    places: Collection[str] = ()
    mistakes: Collection[str] = ()
    # The verdict on the check that this one was added to, if that holds without having passed.
    base: Verdict | None = None


def examine(check: RecordedCheck, run: Run, earlier: Earlier) -> Verdict:
    """The verdict on a check, with the edges that account for its failing cases if any do."""
    copies = bool(earlier.base and MODIFIED in earlier.base.missed)
    judged = _where_values_are_right(check, earlier.base)
    if not judged:
        return Verdict("failed", blocked_by=check.base)
    if copies or len(judged) < len(check.cases):
        verdict = _of_part(check, run, judged, copies=copies)
    else:
        verdict = run(check)
    if verdict.status != "failed" or not verdict.failure or verdict.failure.case is None:
        return verdict
    if verdict.failure.stop:
        return _after_a_stop(check, run, verdict, judged, earlier.edges)

    if _needs_two_batch_axes(check, judged, verdict.failing):
        return replace(verdict, missed=[BATCH_AXES])

    excused = _through_earlier_defects(check, run, verdict.failing, earlier)
    failing = set(verdict.failing) - excused
    # A changed input can also spoil a case in which a second call happens to change it back.
    curable = {*(failing if verdict.modified else ()), *replays.strided_cases(check)}
    if not failing <= curable.union(*(found.cases for found in check.edges)):
        return verdict
    missed, failing = _replayed(check, run, failing, set(verdict.modified), copies=copies)
    right = set(judged) - failing - excused
    named = _edges_behind(failing, check.edges, right, earlier.edges)
    if named is None or not are_telling(check, right):
        return verdict
    return replace(
        verdict,
        is_empty=False if is_telling(check) else verdict.is_empty,
        missed=[*missed, *named],
        is_excused=bool(excused),
        failing=sorted(failing | excused),
    )


def _where_values_are_right(check: RecordedCheck, base: Verdict | None) -> replays.Indexes:
    if not base or not check.base_cases:
        return tuple(range(len(check.cases)))
    # A case that the base lacks could meet an earlier defect, or hang, unknown to anyone.
    is_unsafe = base.is_excused or bool(base.failure and base.failure.stop)
    wrong = {*base.failing, *[None] * is_unsafe}
    return tuple(index for index, origin in enumerate(check.base_cases) if origin not in wrong)


def _of_part(
    check: RecordedCheck, run: Run, indexes: replays.Indexes, **options: object
) -> Verdict:
    """With the cases numbered as in the whole check."""
    verdict = run(replays.part_of(check, indexes, **options))
    failure = verdict.failure
    if failure and failure.case is not None:
        failure = replace(failure, case=indexes[failure.case])
    return replace(
        verdict,
        failure=failure,
        failing=[indexes[n] for n in verdict.failing],
        modified=[indexes[n] for n in verdict.modified],
    )


def _wrong_among(indexes: replays.Indexes, verdict: Verdict) -> set[int]:
    """A run that was cut short shows no case to be right."""
    return set() if verdict.status == "passed" else set(verdict.failing or indexes)


def _needs_two_batch_axes(
    check: RecordedCheck, judged: replays.Indexes, failing: list[int]
) -> bool:
    """Code for (B, T, D) alone fails every ordinary case, and is as right as code for (B, D)."""
    right = set(judged) - set(failing)
    is_exact = right == set(judged).intersection(check.with_two_batch_axes)
    return is_exact and len(right) >= _CASES_FOR_A_RANK and are_telling(check, right)


def _replayed(
    check: RecordedCheck, run: Run, failing: set[int], modified: set[int], *, copies: bool
) -> tuple[list[str], set[int]]:
    """The edges that running the cases in another way shows, and the cases that still fail."""
    missed, contiguous = list[str](), tuple[int, ...]()
    if strided := tuple(sorted((failing - modified) & replays.strided_cases(check))):
        again = _of_part(check, run, strided, contiguous=strided, copies=copies)
        if cured := set(strided) - (_wrong_among(strided, again) - set(again.modified)):
            missed, contiguous = [STRIDES], tuple(sorted(cured))
            failing, modified = (
                (failing - cured) | set(again.modified),
                {*modified, *again.modified},
            )
    if modified and (changed := tuple(sorted(failing))):
        again = _of_part(check, run, changed, contiguous=contiguous, copies=True)
        if cured := set(changed) - _wrong_among(changed, again):
            missed, failing = [*missed, MODIFIED], failing - cured
    return missed, failing


def _edges_behind(
    failing: set[int], edges: list[EdgeCases], right: set[int], known: Collection[str]
) -> list[str] | None:
    """The few that best account for the failing cases; None if some case is left over."""
    named: dict[str, None] = {}
    while failing:
        hits = {found: len(failing.intersection(found.cases)) for found in edges}
        shares = {f: n / (n + len(right.intersection(f.cases))) for f, n in hits.items() if n}
        usual = len(failing) / (len(failing) + len(right))
        # How unlikely it is that so many of its cases fail by chance.
        weights = {found: hits[found] * math.log(share / usual) for found, share in shares.items()}
        # One defect must not go by two names, which would be charged twice.
        candidates = [found for found in shares if found.edge in known or found.edge in named]
        if not failing <= {index for found in candidates for index in found.cases}:
            candidates = [
                found
                for found, share in shares.items()
                if share >= _CONVINCING_SHARE
                or (share >= _LEAST_SHARE and found.edge not in AUTOMATIC)
                or (share >= _LEAST_SHARE and hits[found] == len(failing) and not named)
            ]
        if not candidates:
            return None
        best = max(candidates, key=lambda found: (weights[found], found.edge not in AUTOMATIC))
        named[best.edge] = None
        failing = failing - set(best.cases)
    return list(named)


def _after_a_stop(
    check: RecordedCheck,
    run: Run,
    verdict: Verdict,
    judged: replays.Indexes,
    known: Collection[str],
) -> Verdict:
    """The worker hung or died on one case, so nothing is known of the later ones."""
    stopped = verdict.failure and verdict.failure.case
    met = [found for found in check.edges if stopped in found.cases]
    unusual = {index for found in check.edges for index in found.cases}
    ordinary = tuple(index for index in judged if index not in unusual)
    if not met or not are_telling(check, ordinary):
        return verdict
    hurried = replace(
        replays.part_of(check, ordinary), time_factor=check.time_factor * _TIME_FOR_ORDINARY
    )
    if run(hurried).status != "passed":
        return verdict
    best = min(met, key=lambda f: (f.edge not in known, f.edge in AUTOMATIC, len(f.cases)))
    return replace(verdict, missed=[best.edge], failing=sorted(unusual))


def _through_earlier_defects(
    check: RecordedCheck, run: Run, failing: list[int], earlier: Earlier
) -> set[int]:
    """The failing cases on which an earlier exercise's function is at fault."""
    if not (earlier.functions or earlier.places) or len(failing) == len(check.cases):
        return set()
    calls = tuple(
        index
        for index, found in enumerate(check.earlier_calls)
        if found.function in earlier.functions and not set(failing).isdisjoint(found.cases)
    )
    wrong = run(replays.of_earlier_calls(check, calls)).failing if calls else []
    affected = {index for n in wrong for index in check.earlier_calls[calls[n]].cases}
    affected.update(*(check.earlier_mistakes.get(name, ()) for name in earlier.mistakes))
    if not (affected or earlier.places):
        return set()
    indexes = tuple(failing)
    met = run(replays.meeting_defect(check, indexes, affected, earlier.functions, earlier.places))
    others = _wrong_among(tuple(range(len(indexes))), met)
    return {index for position, index in enumerate(indexes) if position not in others}
