"""The staff's commands. They run in any folder of a course."""

import contextlib
import json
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

Names = Annotated[list[str] | None, Argument(help="Assignments; all of them if none is named.")]


def new(
    name: Annotated[str, Argument(help="Also the name of the students' file.")],
    origin: Annotated[
        Path | None, Option("--from", help="A course, or an assignment's folder, to copy.")
    ] = None,
) -> None:
    """Staff: start a working assignment (and a course, in an empty folder)."""
    from gradeprop.staff.new_assignment import start_assignment

    start_assignment(Path(), name, origin)
    print(f"Made assignments/{name} (for students) and reference/{name} (for staff).")
    print(f"Next: gradeprop verify {name}")


def build(
    names: Names = None,
    out: Annotated[Path, Option(help="Gets a folder for each assignment.")] = Path("dist"),
) -> None:
    """Staff: write the stubs, handout.zip, autograder.zip and solution.zip."""
    from gradeprop.staff.publish import publish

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
    from gradeprop.staff import verify as proving
    from gradeprop.staff.mutation import mutation_score
    from gradeprop.staff.proof_text import mutation_lines, proof_lines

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
    from gradeprop.staff import parity as proving
    from gradeprop.staff.proof_text import parity_lines

    def compare_one(assignment: "Assignment") -> bool:
        found = proving.parity(assignment, device)
        print(*parity_lines(assignment.name, found), sep="\n", flush=True)
        return found.has_device and not found.problems

    _for_each(names, compare_one)


def _for_each(names: list[str] | None, holds: Callable[["Assignment"], bool]) -> None:
    """An error in one assignment does not keep the others waiting."""
    from gradeprop.recorder.course import assignments_of, find_assignment

    status = 0
    for assignment in [find_assignment(Path(), n) for n in names or ()] or assignments_of(Path()):
        try:
            status = max(status, 0 if holds(assignment) else 1)
        except GradepropError as error:
            print(f"error: {error}", file=sys.stderr)
            status = 2
    raise Exit(status)


Name = Annotated[str, Argument(help="The assignment.")]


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
    from gradeprop.recorder.build import build
    from gradeprop.recorder.course import find_assignment
    from gradeprop.sandbox.confined_launcher import confined_launcher
    from gradeprop.sandbox.plan import require_confinement

    assignment = find_assignment(Path(), name)
    require_confinement()
    recording = build(assignment).grader
    chosen = recording.find_check(check, on_gpu=False) if check else None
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

            inspect_submission(
                assignment, recording, launcher, path, chosen, examples if explore else 0
            )
    raise Exit(1 if report and report.has_grader_error and report.problem else 0)


def regrade(
    name: Name,
    export: Annotated[Path, Argument(help="Gradescope's export, or a folder of submissions.")],
    out: Annotated[Path, Option(help="Gets grades.csv, report.html and results/.")],
    jobs: Annotated[int | None, Option(min=1, help="Cores to use; all by default.")] = None,
    scheduler: Annotated[str | None, Option(help="Run on this Dask scheduler.")] = None,
    tls_ca_file: Annotated[Path | None, Option(help="For a tls:// scheduler.", exists=True)] = None,
    tls_cert: Annotated[Path | None, Option(help="For a tls:// scheduler.", exists=True)] = None,
    tls_key: Annotated[Path | None, Option(help="For a tls:// scheduler.", exists=True)] = None,
) -> None:
    """Staff: grade a whole class, and report what it got wrong."""
    from gradeprop.classroom.command import grade_class
    from gradeprop.classroom.pools import PoolOptions
    from gradeprop.recorder.course import find_assignment

    options = PoolOptions(jobs, scheduler, tls_ca_file, tls_cert, tls_key)
    graded, summary = grade_class(find_assignment(Path(), name), export, out, options)
    size = len(graded.entries) - graded.kept
    rest = " (the rest are duplicates, or unchanged)" * (graded.newly_graded < size)
    kept = f" Kept from earlier runs: {graded.kept}." * bool(graded.kept)
    scores = f" Mean {summary.mean:.1f}, median {summary.median:g}." * bool(summary.scores)
    print(
        f"{size} submissions, {graded.newly_graded} graded now{rest}.{kept}{scores} "
        f"Grader errors: {len(summary.grader_errors)}. Scores that fell: {len(summary.falls)}."
    )
    for check, count in summary.unsimulated.items():
        print(f"The simulated GPU gave up in {check} on {count} of them, so the CPU answered.")
    print(f"Wrote {out / 'grades.csv'}, {out / 'report.html'} and {out / 'results'}.")
