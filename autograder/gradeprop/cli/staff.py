"""The staff's commands. They run in any folder of a course."""

import contextlib
import json
import os
import secrets
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from gradeprop.errors import GradepropError

if TYPE_CHECKING:
    from gradeprop.recorder.course import Assignment

Name = Annotated[str, Argument(help="The assignment.")]
Names = Annotated[
    list[str] | None, Argument(help="Assignments; by default the one that you are in, or else all.")
]


def new(
    name: Annotated[str, Argument(help="Also the name of the students' file.")],
    origin: Annotated[
        Path | None, Option("--from", help="A course, or an assignment's folder, to copy.")
    ] = None,
) -> None:
    """Staff: start a working assignment (and a course, in an empty folder)."""
    from gradeprop.staff.new_assignment import start_assignment

    assignment = start_assignment(Path(), name, origin)
    public, staff = map(os.path.relpath, (assignment.public_folder, assignment.staff_folder))
    print(f"Made {public} (for students) and {staff} (for staff).")
    print(f"Next: gradeprop verify {name}")


def build(
    names: Names = None,
    out: Annotated[
        Path | None,
        Option(help="Gets a folder for each assignment; the course's dist/ by default."),
    ] = None,
) -> None:
    """Staff: write the stubs, handout.zip, its notebook, autograder.zip and solution.zip."""
    from gradeprop.staff.publish import publish

    def build_one(assignment: "Assignment") -> bool:
        dist = out or Path(os.path.relpath(assignment.root / "dist"))
        folder, grader, changed = publish(assignment, dist)
        written = "handout.zip, the notebook, autograder.zip, solution.zip"
        print(f"{folder}: {written} (build {grader.build})")
        if changed == {}:
            print("  no check changed")
        for check, difference in (changed or {}).items():
            print(f"  changed: {check} ({difference})")
        return True

    raise Exit(_for_each(_chosen(names), build_one))


def verify(
    names: Annotated[
        list[str] | None,
        Argument(help="Assignments, or one and then exercises of it, by name or number."),
    ] = None,
    seeds: Annotated[int, Option(min=0, help="Repeat with this many fresh secret seeds.")] = 0,
    mutate: Annotated[
        bool, Option("--mutate", help="List changes to the reference that no check notices.")
    ] = False,
    watch: Annotated[bool, Option("--watch", help="Verify again on every save.")] = False,
) -> None:
    """Staff: prove that right solutions pass, and that mistakes fail and are named."""
    from gradeprop.staff.mutation import mutation_score
    from gradeprop.staff.proof_text import mutation_lines, proof_lines
    from gradeprop.staff.verify import Prover

    assignments, exercises = _assignments_and_exercises(names or [])
    provers: dict[Assignment, Prover] = {}

    def verify_one(assignment: "Assignment") -> bool:
        if assignment not in provers:  # Each keeps two processes warm, so only the last is kept.
            close_provers()
            provers[assignment] = Prover(assignment)
        prover = provers[assignment]
        for proof in prover.proofs(exercises, [secrets.token_hex(8) for _ in range(seeds)]):
            print(*proof_lines(assignment.name, proof), sep="\n", flush=True)
        if mutate:
            score = mutation_score(prover, proof.exercises)
            print(*mutation_lines(score), sep="\n", flush=True)
        return not proof.problems and (not mutate or score.is_enough)

    def close_provers() -> None:
        while provers:
            provers.popitem()[1].close()

    try:
        if not watch:
            raise Exit(_for_each(assignments, verify_one))
        from gradeprop.staff.watching import saved_assignments

        for saved in saved_assignments(assignments):
            _for_each(saved, verify_one)
            for prover in provers.values():
                prover.warm_up()
            print("\nWatching for changes. Ctrl-C stops.", flush=True)
    finally:
        close_provers()


def parity(
    names: Names = None,
    device: Annotated[str, Option(help="A torch device, or auto for CUDA or MPS.")] = "auto",
) -> None:
    """Staff: on a real GPU, check parity and the simulated device's verdicts."""
    from gradeprop.staff import parity as proving
    from gradeprop.staff.proof_text import parity_lines

    def compare_one(assignment: "Assignment") -> bool:
        found = proving.parity(assignment, device)
        print(*parity_lines(assignment.name, found), sep="\n", flush=True)
        return found.has_device and not found.problems

    raise Exit(_for_each(_chosen(names), compare_one))


def grade(
    name: Name,
    path: Annotated[Path, Argument(help="A file, a folder or a zip.", exists=True)],
    results: Annotated[Path | None, Option(help="Write results.json here.")] = None,
    metadata: Annotated[
        Path | None, Option(help="A submission_metadata.json, for the policy.", exists=True)
    ] = None,
    check: Annotated[
        str | None, Option(help="Show this check (id or number), and write a reproducer.")
    ] = None,
    explore: Annotated[
        bool, Option("--explore", help="Also search fresh inputs against the reference.")
    ] = False,
    examples: Annotated[int, Option(min=1, help="How many fresh inputs for each check.")] = 100,
) -> None:
    """Staff: grade one submission exactly as Gradescope will."""
    from gradeprop.feedback.terminal import print_report
    from gradeprop.gradescope.autograder import grade_upload
    from gradeprop.model.recording import find_check
    from gradeprop.recorder.build import build
    from gradeprop.recorder.course import find_assignment
    from gradeprop.sandbox.confined_launcher import confined_launcher
    from gradeprop.sandbox.plan import require_confinement

    assignment = find_assignment(Path(), name)
    require_confinement()
    built = build(assignment)
    recording = built.grader
    chosen = find_check(recording.checks, check) if check else None
    with contextlib.ExitStack() as stack:
        launcher = stack.enter_context(confined_launcher(recording, assignment.private_paths))
        report = None
        if results or not chosen:
            results = results or Path(stack.enter_context(tempfile.TemporaryDirectory()), "results")
            report = grade_upload(recording, lambda: launcher, path, results, metadata)
            if report:
                print_report(report)
            if metadata:
                written = json.loads(results.read_bytes())
                print(f"\n{written['output']}\n\nUnder the policy: {written['score']:g}")
        if chosen or explore:
            from gradeprop.staff.inspection import inspect_submission

            inspect_submission(built, launcher, path, chosen, examples if explore else 0)
    raise Exit(1 if report and report.has_grader_error and report.problem else 0)


def _chosen(names: list[str] | None) -> list["Assignment"]:
    from gradeprop.recorder.course import assignments_of, find_assignment

    if names:
        return [find_assignment(Path(), name) for name in names]
    here, everything = Path().resolve(), assignments_of(Path())
    around = (
        a for a in everything if any(map(here.is_relative_to, (a.public_folder, a.staff_folder)))
    )
    return list(around) or everything


def _assignments_and_exercises(words: list[str]) -> tuple[list["Assignment"], list[str]]:
    """A word that could be either is an assignment, unless it repeats the first."""
    from gradeprop.recorder.course import assignments_of

    others = {assignment.name for assignment in assignments_of(Path())} - set(words[:1])
    if all(Path(word).name in others for word in words[1:]):
        return _chosen(words), []
    return _chosen(words[:1]), words[1:]


def _for_each(assignments: list["Assignment"], holds: Callable[["Assignment"], bool]) -> int:
    """The exit status. An error in one assignment does not keep the others waiting."""
    status = 0
    for assignment in assignments:
        try:
            status = max(status, 0 if holds(assignment) else 1)
        except (GradepropError, OSError) as error:
            print(f"error: {error}", file=sys.stderr, flush=True)
            status = 2
    return status
