"""The staff's commands that run other people's code, always confined."""

import contextlib
import json
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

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
    from gradeprop.course.build import build
    from gradeprop.course.layout import find_assignment
    from gradeprop.gradescope.run import grade_upload
    from gradeprop.grading.confined import confined_launcher
    from gradeprop.outputs.terminal import print_report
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
            from gradeprop.office.visit import look_closely

            look_closely(assignment, recording, launcher, path, chosen, examples if explore else 0)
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
    from gradeprop.classroom.class_run import grade_class
    from gradeprop.classroom.pools import Placement
    from gradeprop.course.layout import find_assignment

    placement = Placement(jobs, scheduler, tls_ca_file, tls_cert, tls_key)
    graded, summary = grade_class(find_assignment(Path(), name), export, out, placement)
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
