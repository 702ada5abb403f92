"""What the samples are told, with the known mistakes and without them."""

import contextlib
from collections import Counter
from collections.abc import Iterator

from bench.setting import bench_assignment
from msgspec.structs import replace

from explanations.wrong_functions import Sample, first_failed_exercise, samples_of
from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import submission_of_source
from gradeprop.model.recording import Recording
from gradeprop.recorder.build import build
from gradeprop.sandbox.connection import Launcher
from gradeprop.sandbox.trusted_launcher import TrustedLauncher


def measure(group: str, name: str) -> Counter[str]:
    """It prints each name beside the defect, since only a reader can tell whether it is right."""
    built = build(bench_assignment(name))
    public, counts = built.public, Counter[str]()
    bare = replace(public, checks=[replace(check, mistakes=[]) for check in public.checks])
    with contextlib.closing(TrustedLauncher(public.setup)) as launcher:
        for sample in samples_of(group, public.name, built.reference.solution()):
            counts.update(_outcomes(public, launcher, sample))
            counts.update(f"no catalogue: {found}" for found in _outcomes(bare, launcher, sample))
    return counts


def _outcomes(recording: Recording, launcher: Launcher, sample: Sample) -> Iterator[str]:
    with Judge(recording, launcher, submission_of_source(sample.source, recording)) as judge:
        if not (report := first_failed_exercise(judge, sample.function)):
            yield "passes the public checks"
            return
        failed = [result for result in judge.explain(report).checks if result.failure]
    result = next((result for result in failed if result.explanation), failed[0])
    found, failure = result.explanation, (result.explanation or result).failure
    hints, place = (found.hints, found.finding.place) if found else (result.hints, None)
    if hints:
        print(f"{sample.defect}\n    named: {' Or: '.join(hints)}")
    yield "fails"
    yield from ["name, line or condition"] * bool(hints or place or (found and found.condition))
    if failure and failure.fault and failure.fault.kind == "exception":
        return
    is_right = bool(place and place.line in sample.faulty)
    facts = {
        "does not crash": True,
        "named": hints,
        "right line": is_right,
        "named, or right line": hints or is_right,
        "wrong line": place and not is_right,
        "wrong line, where an edit repairs it": place and not is_right and place.edit,
    }
    yield from (fact for fact, holds in facts.items() if holds)
