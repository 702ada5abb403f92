"""A class of distinct, model-made submissions: a third right, and the rest with something wrong."""

import contextlib
import random
from pathlib import Path
from typing import NamedTuple

import msgspec

from gradeprop.errors import AuthoringError
from gradeprop.judge.grading import grade
from gradeprop.judge.intake import submission_of_source
from gradeprop.model.config import Limits
from gradeprop.recorder.build import Built
from gradeprop.recorder.mistakes import apply
from gradeprop.recorder.mutants import mutants
from gradeprop.sandbox.trusted_launcher import TrustedLauncher
from gradeprop.staff.verify import right_sources

_UNNAMED_KINDS = 20


class Member(NamedTuple):
    is_right: bool
    source: str


def make_class(built: Built, size: int) -> list[Member]:
    """Of each six: two right, two with a known mistake, one with two, one with an unnamed one.

    Code that never ends is left out, since the baselines have no time limit.
    """
    rng = random.Random(0)
    right = list(right_sources(built).values())
    known = [mistake for mistake in built.mistakes if not mistake.times_out]
    unnamed = _unnamed(built, rng)

    def twice_wrong() -> str:
        while True:
            first, second = rng.sample(known, 2)
            if first.exercise != second.exercise:
                with contextlib.suppress(AuthoringError):
                    return apply(second, built.source_with(first))

    members = []
    for number in range(size):
        is_right = number % 3 == 0
        if is_right:
            source = right[number // 3 % len(right)]
        elif number % 6 in (1, 4):
            source = built.source_with(rng.choice(known))
        else:
            source = twice_wrong() if number % 6 == 2 else rng.choice(unnamed)
        members.append(Member(is_right, f"{source}\n# submission {number}\n"))
    return members


def write_class(members: list[Member], name: str, folder: Path) -> list[Path]:
    paths = [folder / f"student_{number:04}" / f"{name}.py" for number in range(len(members))]
    for path, member in zip(paths, members):
        path.parent.mkdir(parents=True)
        path.write_text(member.source, encoding="utf-8")
    return paths


def _unnamed(built: Built, rng: random.Random) -> list[str]:
    recording, candidates, found = built.grader, list(mutants(built.reference)), []
    rng.shuffle(candidates)
    config = msgspec.structs.replace(recording.config, limits=Limits(check_seconds=1))
    hasty = msgspec.structs.replace(recording, config=config)
    with contextlib.closing(TrustedLauncher(recording.setup)) as launcher:
        for mutant in candidates:
            report = grade(hasty, launcher, submission_of_source(mutant.source, recording))
            signatures = {check.signature for check in report.checks} - {""}
            is_named = any(check.mistakes for check in report.checks)
            if signatures and signatures.isdisjoint({"time", "memory"}) and not is_named:
                found.append(mutant.source)
            if len(found) == _UNNAMED_KINDS:
                break
    return found
