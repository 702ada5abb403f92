"""From verdicts to results: points, and what each failure is blamed on. Nothing runs here."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gradeprop.feedback.naming import name_mistakes
from gradeprop.judge.empty_answers import is_telling
from gradeprop.judge.verdicts import Verdict, prepared
from gradeprop.model.edges import default_price
from gradeprop.model.recording import RecordedCheck, Recording
from gradeprop.model.report import Blocker, CheckResult, MissedEdge, total

Decided = Sequence[tuple[RecordedCheck, Verdict]]
Results = dict[str, CheckResult]


def score(recording: Recording, decided: Decided, import_time_used: float = 0) -> Results:
    config, by_exercise = recording.config, defaultdict(list)
    results: Results = {}
    for check, verdict in decided:
        by_exercise[check.exercise].append((check, verdict))
        result = result_of(check, verdict, config.policy.partial_credit, import_time_used)
        if base := results.get(verdict.blocked_by or ""):
            result = replace(result, blocked_by=Blocker(base.id, base.number))
        results[check.id] = result
    failing = {c.exercise for c, verdict in decided if verdict.status != "passed" and not c.on_gpu}
    for exercise, own in by_exercise.items():
        if all(verdict.status != "failed" for _, verdict in own):
            continue
        results |= _without_points_for_empty_answers(own, results)
        unsupported = [
            config.exercises[name].title
            for name in config.prerequisites[exercise]
            if name in failing and name not in recording.stand_ins
        ]
        results |= _blamed(own, results, unsupported) if unsupported else _named(own, results)
    return results | _charged_for_edges(recording, decided, results)


def result_of(
    check: RecordedCheck, verdict: Verdict, partial_credit: bool = False, import_time: float = 0
) -> CheckResult:
    has_passed, stop = verdict.status == "passed", verdict.failure and verdict.failure.stop
    partial = math.floor(100 * verdict.share_right * check.points) / 100 if partial_credit else 0
    if goal := prepared(check).kind.goal():
        partial = round(verdict.share_right * check.points, 6)
    return CheckResult(
        id=check.id,
        number=check.number,
        title=check.title,
        exercise=check.exercise,
        hidden=check.hidden,
        max_points=check.points,
        is_bonus=check.is_bonus,
        on_gpu=check.on_gpu,
        kinds=tuple(check.kinds),
        leaderboard=prepared(check).kind.leaderboard(),
        status="passed" if verdict.holds else verdict.status,
        points=check.points if verdict.holds else partial,
        is_excused=verdict.is_excused,
        failure=verdict.failure,
        hints=[check.timeout_hint] if stop and stop.cause == "time" and check.timeout_hint else [],
        signature=verdict.signature,
        nearness=verdict.nearness,
        time_used=round(max(verdict.time_used, import_time), 1) if has_passed else 0,
        unsimulated=verdict.unsimulated,
        figure=verdict.figure,
        goal=goal,
        variants=check.follows,
        staff_trace=verdict.staff_trace,
    )


def _charged_for_edges(recording: Recording, decided: Decided, results: Results) -> Results:
    """Each edge's price is taken once, from the first checks that miss it, public ones first."""
    missing = {c.id: v.missed for c, v in decided if v.missed and results[c.id].status == "passed"}
    if not missing:
        return {}
    config, changed = recording.config, {}
    owed, charged_in = dict[str, float](), dict[str, str]()
    for check in sorted((c for c in recording.checks if c.id in missing), key=lambda c: c.hidden):
        points, edges = check.points, []
        for name in missing[check.id]:
            if name not in owed:
                of_exercise = (c.points for c in recording.checks if c.exercise == check.exercise)
                owed[name] = config.edges.get(name, default_price(config.total, total(of_exercise)))
            cost = min(owed[name], points)
            owed[name], points = total([owed[name], -cost]), total([points, -cost])
            edges.append(MissedEdge(name, cost, charged_in.get(name, "")))
            charged_in |= {name: check.number} if cost and name not in charged_in else {}
        is_charged = any(edge.cost for edge in edges)
        changed[check.id] = replace(
            results[check.id],
            status="failed" if is_charged else "passed",
            points=points if is_charged else check.points,
            edges=edges,
        )
    return changed


def _without_points_for_empty_answers(own: Decided, results: Results) -> Results:
    """Where a function's answers are empty, neither a law nor a lucky case earns it points."""
    changed = {}
    for check, shown_by in _earned_by_empty_answers(own, results):
        result = replace(results[check.id], points=0)
        if result.status == "passed":
            blocker = Blocker(shown_by.id, shown_by.number, is_base=False)
            result = replace(result, status="failed", blocked_by=blocker, figure=None)
        changed[check.id] = result
    return changed


def _earned_by_empty_answers(
    own: Decided, results: Results
) -> Iterator[tuple[RecordedCheck, RecordedCheck]]:
    """Each check whose points rest on no work, with a check that shows it."""
    bases = [(check, verdict) for check, verdict in own if not check.base]
    if not any(verdict.is_empty for _, verdict in bases):
        return
    for check in (check for check, _ in bases if results[check.id].points):
        related = [
            (other, verdict.is_empty)
            for other, verdict in bases
            if (verdict.is_empty is not None or verdict.status == "passed")
            and (not check.uses or set(check.uses) & set(other.uses))
            # A public check's verdict must not rest on one that the student cannot run.
            and (check.hidden or not other.hidden)
            and is_telling(other)
        ]
        if related and all(is_empty for _, is_empty in related):
            yield from ((c, related[0][0]) for c, _ in own if check.id in (c.id, c.base))


def _blamed(own: Decided, results: Results, prerequisites: list[str]) -> Results:
    """The answers may be wrong through those exercises alone, so nothing more is said of them."""
    failed = (
        results[check.id]
        for check, verdict in own
        if verdict.is_excused or results[check.id].status == "failed"
    )
    return {
        result.id: replace(_without_pattern(result), follows_from=prerequisites)
        for result in failed
        if not result.blocked_by
    }


def _named(own: Decided, results: Results) -> Results:
    wrong = {c.id for c, v in own if v.status != "passed" or results[c.id].status != "passed"}
    passed = (check for check, _ in own if wrong.isdisjoint([check.id, check.base]))
    named = name_mistakes({c.id: verdict.matches for c, verdict in own if verdict.matches}, passed)
    changed = {}
    for check in (check for check, _ in own if named.get(check.id)):
        hints = (mistake.hint for mistake in check.mistakes if mistake.name in named[check.id])
        changed[check.id] = replace(
            _without_pattern(results[check.id]),
            mistakes=named[check.id],
            hints=list(dict.fromkeys(filter(None, hints))),
        )
    return changed


def _without_pattern(result: CheckResult) -> CheckResult:
    return replace(result, failure=result.failure and replace(result.failure, pattern=None))
