"""What `verify` found, as text."""

import math
import textwrap
from collections.abc import Iterator

from gradeprop.proving.mutation import MutationScore
from gradeprop.proving.verify import Proof

_MAX_PROBLEMS = 30


def proof_lines(name: str, proof: Proof) -> Iterator[str]:
    scope = f"{proof.right_solutions} right solutions, {proof.mistakes} mistakes, {proof.seeds} seed{'s' * (proof.seeds > 1)}"
    yield f"{'✗' if proof.problems else '✓'} {name}: {scope}"
    if proof.nearest_right[0]:
        yield "  right code uses at most {:.0%} of the float bound ({})".format(
            *proof.nearest_right
        )
    if math.isfinite(proof.nearest_wrong[0]):
        yield "  the nearest mistake is {:,.0f} times the bound away ({})".format(
            *proof.nearest_wrong
        )
    yield from (
        f"  speed, in calibration units: {speed} ({whose})" for whose, speed in proof.speeds.items()
    )
    yield from (textwrap.indent(problem, "  ") for problem in proof.problems[:_MAX_PROBLEMS])
    if len(proof.problems) > _MAX_PROBLEMS:
        yield f"  ... and {len(proof.problems) - _MAX_PROBLEMS} more problems"


def mutation_lines(score: MutationScore) -> Iterator[str]:
    tried = score.caught + len(score.survivors)
    yield f"  mutants: {score.caught} of {tried} caught ({score.share:.1%}), and {score.excused} equivalent"
    yield from (f"  unnoticed, line {mutant.line}: {mutant.label}" for mutant in score.survivors)
    yield from (f"  called equivalent, but caught or gone: {excuse}" for excuse in score.stale)
