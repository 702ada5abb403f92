"""What `verify` found, as text."""

import math
import textwrap
from collections.abc import Iterator
from pathlib import Path

from gradeprop.feedback.text import points_text
from gradeprop.staff.mutation import REQUIRED_SHARE, MutationScore
from gradeprop.staff.parity import Parity
from gradeprop.staff.verify import Proof

_MAX_PROBLEMS = 30
_WIDTH = 100


def proof_lines(name: str, proof: Proof) -> Iterator[str]:
    counts = {
        "right solution": proof.right_solutions,
        "mistake": proof.mistakes,
        "seed": proof.seeds,
    }
    scope = ", ".join(f"{count} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
    yield f"{'✗' if proof.problems else '✓'} {' '.join([name, *proof.exercises])}: {scope}"
    if not proof.problems:
        yield f"  {proof.bans} bans fire; empty answers and pasted stand-ins earn nothing"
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
    yield from (f"  the reference in {id}: {figure}" for id, figure in proof.figures.items())
    yield from (f"  the simulated GPU gave up ({whose})" for whose in sorted(proof.unsimulated))
    for (exercise, points), costs in proof.costs.items():
        yield f"  what each mistake in {exercise} costs, of its {points_text(points)} points:"
        for cost in sorted(set(costs.values())):
            names = ", ".join(name for name in costs if costs[name] == cost)
            start = f"  {points_text(cost):>6}  "
            yield textwrap.fill(names, _WIDTH, initial_indent=start, subsequent_indent=" " * 10)
    yield from _problem_lines(proof.problems)


def mutation_lines(score: MutationScore) -> Iterator[str]:
    tried = score.caught + len(score.survivors)
    caught = f"{score.caught} of {tried} caught ({score.share:.1%})"
    verdict = "" if score.share >= REQUIRED_SHARE else f"; {REQUIRED_SHARE:.0%} are needed"
    mark = " " if score.is_enough else "✗"
    yield f"{mark} mutants: {caught}, and {score.excused} equivalent{verdict}"
    for place, mutant in score.survivors:
        file, _, line = Path(place).name.rpartition(":")
        yield f"  unnoticed, line {line} of {file}: {mutant.label}"
    yield from (f"  called equivalent, but caught or gone: {excuse}" for excuse in score.stale)


def parity_lines(name: str, parity: Parity) -> Iterator[str]:
    if not parity.has_device:
        yield f"- {name}: not run, since there is no CUDA or MPS device"
    elif not parity.right_checks:
        yield f"- {name}: no check has the device option"
    else:
        yield (
            f"{'✗' if parity.problems else '✓'} {name}: {parity.right_checks} parity checks of "
            f"right solutions, {parity.verdicts} simulated verdicts held against the device's"
        )
        yield from _problem_lines(parity.problems)


def _problem_lines(problems: list[str]) -> Iterator[str]:
    yield from (textwrap.indent(problem, "  ") for problem in problems[:_MAX_PROBLEMS])
    if len(problems) > _MAX_PROBLEMS:
        yield f"  ... and {len(problems) - _MAX_PROBLEMS} more problems"
