"""Saying why an exercise failed: a prerequisite, a known mistake, or a pattern in the answers."""

from collections.abc import Mapping, Sequence

from gradeprop.grading.naming import Attempt, name_mistakes
from gradeprop.grading.patterns import remarks
from gradeprop.records.config import Config
from gradeprop.records.recording import RecordedCheck
from gradeprop.records.report import CheckResult


def blame_prerequisites(results: Sequence[CheckResult], failed: list[str], config: Config) -> None:
    """The answers may be wrong through those exercises alone, so no mistake is named."""
    titles = " and ".join(f'"{config.exercises[name].title}"' for name in failed)
    for result in results:
        if result.status == "failed" and not (result.blocked_by or result.follows_from):
            result.advice = [f"This builds on {titles}, which has to work first.", *result.advice]
            result.follows_from = failed


def diagnose(
    results: Mapping[str, CheckResult], failed: Sequence[Attempt], passed: Sequence[RecordedCheck]
) -> None:
    named = name_mistakes(failed, passed)
    for attempt in failed:
        result, mistakes = results[attempt.check.id], named[attempt.check.id]
        result.mistakes = [mistake.name for mistake in mistakes]
        if hints := " Or: ".join(dict.fromkeys(mistake.hint for mistake in mistakes)):
            result.advice = [f"Likely mistake: {hints}"]
        else:
            new = [remark for remark in remarks(attempt) if remark not in result.evidence]
            result.evidence = "\n".join([*new, result.evidence])
