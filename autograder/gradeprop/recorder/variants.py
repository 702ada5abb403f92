"""The solutions that an assignment's accepted variants make, alone and together."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

from gradeprop.api import Mistake, Variant
from gradeprop.errors import AuthoringError, Problems
from gradeprop.judge.variants import as_followed
from gradeprop.judge.verdicts import prepared
from gradeprop.model.messages import Answer
from gradeprop.model.recording import RecordedCheck
from gradeprop.recorder.mistakes import apply

Choice = tuple[Variant, ...]


def choices_among(variants: Sequence[Variant]) -> Iterator[Choice]:
    """At least one variant, and at most one for each exercise."""
    exercises = dict.fromkeys(variant.exercise for variant in variants)
    options = ([None, *(v for v in variants if v.exercise == name)] for name in exercises)
    return filter(None, (tuple(filter(None, found)) for found in itertools.product(*options)))


def source_with(changes: Iterable[Variant | Mistake], source: str) -> str:
    return functools.reduce(lambda text, change: apply(change, text), changes, source)


def with_mistake(choice: Choice, mistake: Mistake, source: str) -> str | None:
    """None if they change the same text."""
    for changes in ([*choice, mistake], [mistake, *choice]):
        with contextlib.suppress(AuthoringError):
            return source_with(changes, source)  # type: ignore[arg-type]
    return None


def require_told_apart(
    variants: Sequence[Variant], public: Sequence[RecordedCheck], problems: Problems
) -> None:
    """The judge sees by those checks which one a submission follows."""
    for exercise, one, other in _rivals(variants):
        own = (check for check in public if check.exercise == exercise and not check.hidden)
        if not any(_differ(_under(check, one), _under(check, other)) for check in own):
            rival = repr(one.name) if one else "the reference"
            problem = f"no public check of {exercise!r} tells this variant from {rival}"
            problems.add(other.where, f"{problem}; add a case that does, or remove the variant")


def _rivals(variants: Sequence[Variant]) -> Iterator[tuple[str, Variant | None, Variant]]:
    for position, variant in enumerate(variants):
        earlier = (other for other in variants[:position] if other.exercise == variant.exercise)
        yield from ((variant.exercise, rival, variant) for rival in (None, *earlier))


def _under(check: RecordedCheck, variant: Variant | None) -> RecordedCheck:
    return as_followed(check, {variant.exercise: variant.name} if variant else {})


def _differ(one: RecordedCheck, other: RecordedCheck) -> bool:
    kind, answers = prepared(one).kind, {case.inputs: case.expected for case in other.cases}
    shared = (case for case in one.cases if case.inputs in answers and kind.compares_values)
    return any(not kind.assess(case, Answer(answers[case.inputs])).passed for case in shared)
