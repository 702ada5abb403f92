"""Holding a submission to one of an exercise's accepted variants throughout."""

from collections.abc import Iterable, Mapping

from gradeprop.judge.verdicts import Verdict
from gradeprop.model.recording import RecordedCheck

# By exercise, the name of a variant. The reference's own way has none.
Choices = Mapping[str, str]


def options_in(checks: Iterable[RecordedCheck]) -> dict[str, list[str]]:
    """For each exercise that has variants, the reference and then those."""
    found: dict[str, dict[str, None]] = {}
    for other in (other for check in checks for other in check.alternatives):
        for exercise, name in other.follows.items():
            found.setdefault(exercise, {"": None})[name] = None
    return {exercise: list(names) for exercise, names in found.items()}


def as_followed(check: RecordedCheck, choices: Choices) -> RecordedCheck:
    reached = {pair for other in check.alternatives for pair in other.follows.items()}
    wanted = dict(reached & choices.items())
    return next((other for other in check.alternatives if other.follows == wanted), check)


def nearness(tried: Mapping[RecordedCheck, Verdict]) -> tuple[float, ...]:
    """Marks come first, and then what explains the failures."""
    verdicts = tried.values()
    return (
        sum(check.points for check, verdict in tried.items() if verdict.holds),
        sum(verdict.status == "passed" for verdict in verdicts),
        sum(bool(verdict.matches) for verdict in verdicts),
        sum(verdict.share_right for verdict in verdicts),
    )
