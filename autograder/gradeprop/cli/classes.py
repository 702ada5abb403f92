"""The staff's commands for a whole class."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gradeprop.classroom.origin import Layout
from gradeprop.cli.staff import Name
from gradeprop.errors import GradepropError


def _table(help: str) -> Any:
    return Option(help=help, exists=True, dir_okay=False, metavar="CSV")


def regrade(
    name: Name,
    export: Annotated[
        Path, Argument(help="Gradescope's export, an LMS's download, or a folder of submissions.")
    ],
    out: Annotated[Path, Option(help="Gets grades.csv, report.html, feedback/ and more.")],
    roster: Annotated[Path | None, _table("The LMS's gradebook, or a list of the class.")] = None,
    column: Annotated[str | None, Option(help="This assignment's column in the gradebook.")] = None,
    marks: Annotated[list[Path] | None, _table("Marks for written exercises; repeatable.")] = None,
    due: Annotated[str | None, Option(help='For the late policy: "2027-03-01 23:59".')] = None,
    extensions: Annotated[Path | None, _table("Students' own due dates.")] = None,
    timezone: Annotated[str | None, Option(help="The course's: America/New_York.")] = None,
    layout: Annotated[Layout | None, Option(help="If the download's is unclear.")] = None,
    jobs: Annotated[int | None, Option(min=1, help="Cores to use; all by default.")] = None,
    explore: Annotated[
        bool, Option("--explore", help="Then try those with full marks on fresh inputs, unscored.")
    ] = False,
    examples: Annotated[int, Option(min=1, help="How many fresh inputs for each check.")] = 200,
    scheduler: Annotated[str | None, Option(help="Run on this Dask scheduler.")] = None,
    tls_ca_file: Annotated[Path | None, Option(help="For a tls:// scheduler.", exists=True)] = None,
    tls_cert: Annotated[Path | None, Option(help="For a tls:// scheduler.", exists=True)] = None,
    tls_key: Annotated[Path | None, Option(help="For a tls:// scheduler.", exists=True)] = None,
) -> None:
    """Staff: grade a whole class, and report what it got wrong."""
    from gradeprop.classroom.command import Download, explore_class, grade_class, outputs_in
    from gradeprop.classroom.marking import MarkingOptions
    from gradeprop.classroom.pools import PoolOptions
    from gradeprop.recorder.course import find_assignment

    if explore and scheduler:
        raise GradepropError(
            "--explore runs on this machine only. Regrade with --scheduler first, and then with "
            "--explore into the same --out, which keeps those grades"
        )
    assignment = find_assignment(Path(), name)
    options = PoolOptions(jobs, scheduler, tls_ca_file, tls_cert, tls_key)
    marking = MarkingOptions(roster, tuple(marks or ()), due, extensions, timezone, column)
    download = Download(export, layout, marking)
    graded, summary, notes = grade_class(assignment, download, out, options)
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
    print(*notes, f"Wrote {', '.join(map(str, outputs_in(out)))}.", sep="\n")
    if explore:
        explore_class(assignment, download, out, graded, examples, jobs)


def add_cases(
    name: Name, out: Annotated[Path, Argument(help="The --out of a `regrade --explore`.")]
) -> None:
    """Staff: add the inputs that `regrade --explore` found to the grader's cases."""
    from gradeprop.classroom import finds
    from gradeprop.recorder.course import find_assignment

    finds.add_cases(find_assignment(Path(), name), out)
