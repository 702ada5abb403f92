"""Finding the mutants that no check notices."""

import contextlib
from dataclasses import dataclass, field

from gradeprop.course.build import build
from gradeprop.course.layout import Assignment
from gradeprop.course.markers import Reference
from gradeprop.course.variants import load_equivalents
from gradeprop.grading.connection import Launcher
from gradeprop.grading.intake import submission_of_source
from gradeprop.grading.judge import Judge
from gradeprop.grading.trusted import TrustedLauncher
from gradeprop.proving.mutants import Mutant, mutants
from gradeprop.records.recording import RecordedCheck, Recording

REQUIRED_SHARE = 0.98


@dataclass
class MutationScore:
    caught: int = 0
    excused: int = 0
    survivors: list[Mutant] = field(default_factory=list)
    # Excuses that match no survivor: the mutant is gone, or a check catches it after all.
    stale: list[str] = field(default_factory=list)

    @property
    def share(self) -> float:
        return self.caught / (self.caught + len(self.survivors)) if self.survivors else 1.0

    @property
    def is_enough(self) -> bool:
        return self.share >= REQUIRED_SHARE and not self.stale


def mutation_score(assignment: Assignment) -> MutationScore:
    recording = build(assignment).grader
    excuses = {excuse.mutant: excuse for excuse in load_equivalents(assignment)}
    scored = [check for check in recording.checks if check.points]
    score = MutationScore()
    with contextlib.closing(TrustedLauncher(recording.setup)) as launcher:
        for mutant in mutants(Reference(assignment.reference_file)):
            if _is_caught(mutant, scored, recording, launcher):
                score.caught += 1
            elif excuses.pop(mutant.label, None):
                score.excused += 1
            else:
                score.survivors.append(mutant)
    score.stale = [f"{excuse.where}: {excuse.mutant}" for excuse in excuses.values()]
    return score


def _is_caught(
    mutant: Mutant, checks: list[RecordedCheck], recording: Recording, launcher: Launcher
) -> bool:
    """Moves the check that caught it to the front, since the next mutant is from the next line."""
    submission = submission_of_source(mutant.source, recording)
    with Judge(recording, launcher, submission) as judge:
        for check in checks:
            if judge.try_cases(check).status != "passed":
                checks.insert(0, checks.pop(checks.index(check)))
                return True
    return False
