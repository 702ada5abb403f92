"""Finding the mutants of a reference that no check notices."""

import dataclasses
import re
from collections.abc import Collection

from gradeprop.judge.verdicts import prepared
from gradeprop.recorder.build import progress_bar
from gradeprop.recorder.mutants import Mutant, mutants
from gradeprop.staff.verify import Prover

REQUIRED_SHARE = 0.98


@dataclasses.dataclass
class MutationScore:
    caught: int = 0
    excused: int = 0
    # Each with its place.
    survivors: list[tuple[str, Mutant]] = dataclasses.field(default_factory=list)
    # Excuses that match no survivor: the mutant is gone, or a check catches it after all.
    stale: list[str] = dataclasses.field(default_factory=list)

    @property
    def share(self) -> float:
        return self.caught / (self.caught + len(self.survivors)) if self.survivors else 1.0

    @property
    def is_enough(self) -> bool:
        return self.share >= REQUIRED_SHARE and not self.stale


def mutation_score(prover: Prover, exercises: Collection[str] = ()) -> MutationScore:
    """With `exercises`, only in the definitions that their checks call."""
    built, score = prover.builder.build(), MutationScore()
    excuses = {excuse.mutant: excuse for excuse in built.equivalents}
    scored = [check for check in built.grader.checks if check.points]
    scored = [check for check in scored if not prepared(check).kind.has_labels]
    called = {name for check in scored if check.exercise in exercises for name in check.uses}

    def is_wanted(label: str) -> bool:
        return not exercises or re.split("[.:]", label)[0] in called

    chosen = [mutant for mutant in mutants(built.reference) if is_wanted(mutant.label)]
    with progress_bar(f"Mutating {built.grader.name}", len(chosen)) as bar:
        for mutant in chosen:
            with prover.judging(built, built.grader, mutant.source) as judge:
                failed = next((c for c in scored if judge.try_cases(c).status != "passed"), None)
            if failed:
                # To the front, since the next mutant is from the next line.
                scored.insert(0, scored.pop(scored.index(failed)))
                score.caught += 1
            elif excuses.pop(mutant.label, None):
                score.excused += 1
            else:
                place = built.sources.assignment.in_cells(built.reference.place(mutant.line))
                score.survivors.append((place, mutant))
            bar.update()
    score.stale = [f"{e.where}: {e.mutant}" for e in excuses.values() if is_wanted(e.mutant)]
    return score
