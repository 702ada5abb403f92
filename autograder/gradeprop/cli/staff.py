"""The staff's commands for writing and proving assignments. They run in a course's root."""

import secrets
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from gradeprop.errors import GradepropError

if TYPE_CHECKING:
    from gradeprop.course.layout import Assignment

Names = Annotated[list[str] | None, Argument(help="Assignments; all of them if none is named.")]


def new(
    name: Annotated[str, Argument(help="Also the name of the students' file.")],
    origin: Annotated[
        Path | None, Option("--from", help="A course, or an assignment's folder, to copy.")
    ] = None,
) -> None:
    """Staff: start a working assignment (and a course, in an empty folder)."""
    from gradeprop.scaffold.starting import start_assignment

    start_assignment(Path(), name, origin)
    print(f"Made assignments/{name} (for students) and reference/{name} (for staff).")
    print(f"Next: gradeprop verify {name}")


def build(
    names: Names = None,
    out: Annotated[Path, Option(help="Gets a folder for each assignment.")] = Path("dist"),
) -> None:
    """Staff: write the stubs, handout.zip, autograder.zip and solution.zip."""
    from gradeprop.bundles.publish import publish

    def build_one(assignment: "Assignment") -> bool:
        folder, grader, changed = publish(assignment, out)
        print(f"{folder}: handout.zip, autograder.zip, solution.zip (build {grader.build})")
        if changed == {}:
            print("  no check changed")
        for check, difference in (changed or {}).items():
            print(f"  changed: {check} ({difference})")
        return True

    _for_each(names, build_one)


def verify(
    names: Names = None,
    seeds: Annotated[int, Option(min=0, help="Repeat with this many fresh secret seeds.")] = 0,
    mutate: Annotated[
        bool, Option("--mutate", help="List changes to the reference that no check notices.")
    ] = False,
) -> None:
    """Staff: prove that right solutions pass, and that mistakes fail and are named."""
    from gradeprop.outputs.proofs import mutation_lines, proof_lines
    from gradeprop.proving import verify as proving
    from gradeprop.proving.mutation import mutation_score

    def verify_one(assignment: "Assignment") -> bool:
        proof = proving.verify(assignment, [secrets.token_hex(8) for _ in range(seeds)])
        print(*proof_lines(assignment.name, proof), sep="\n", flush=True)
        holds = not proof.problems
        if mutate:
            score = mutation_score(assignment)
            print(*mutation_lines(score), sep="\n", flush=True)
            holds &= score.is_enough
        return holds

    _for_each(names, verify_one)


def parity(
    names: Names = None,
    device: Annotated[str, Option(help="A torch device, or auto for CUDA or MPS.")] = "auto",
) -> None:
    """Staff: on a real GPU, check parity and the simulated device's verdicts."""
    from gradeprop.outputs.proofs import parity_lines
    from gradeprop.proving import parity as proving

    def compare_one(assignment: "Assignment") -> bool:
        found = proving.parity(assignment, device)
        print(*parity_lines(assignment.name, found), sep="\n", flush=True)
        return found.has_device and not found.problems

    _for_each(names, compare_one)


def _for_each(names: list[str] | None, holds: Callable[["Assignment"], bool]) -> None:
    """An error in one assignment does not keep the others waiting."""
    from gradeprop.course.layout import assignments_of, find_assignment

    status = 0
    for assignment in [find_assignment(Path(), n) for n in names or ()] or assignments_of(Path()):
        try:
            status = max(status, 0 if holds(assignment) else 1)
        except GradepropError as error:
            print(f"error: {error}", file=sys.stderr)
            status = 2
    raise Exit(status)
