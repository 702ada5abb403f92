"""`gradeprop regrade`, from an export to the files that a TA opens."""

import importlib.util
from functools import partial
from pathlib import Path

from gradeprop.classroom.gradebook import grades_csv
from gradeprop.classroom.kept import KEPT_FOLDER
from gradeprop.classroom.pools import LocalPool, Pool, PoolOptions
from gradeprop.classroom.regrading import Graded, regrade
from gradeprop.classroom.report import Summary, report_html
from gradeprop.classroom.roster import open_class
from gradeprop.errors import GradepropError
from gradeprop.files import write_atomically
from gradeprop.model.recording import Recording
from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment
from gradeprop.sandbox.plan import require_confinement

_OUTPUTS = ("grades.csv", "report.html", "results")


def grade_class(
    assignment: Assignment, export: Path, out: Path, options: PoolOptions
) -> tuple[Graded, Summary]:
    if not options.scheduler:
        require_confinement()
    elif not importlib.util.find_spec("distributed"):
        raise GradepropError("--scheduler needs Dask: pip install distributed")
    with open_class(export, assignment.stubs_file.name, out) as uploads:
        recording = build(assignment).grader
        _claim(out, export, assignment)
        private = _private(assignment, export, out)
        graded = regrade(recording, uploads, out, partial(_pool, recording, private, options))
    summary = Summary(recording, graded)
    write_atomically(out / "grades.csv", grades_csv(recording, graded))
    write_atomically(out / "report.html", report_html(recording, graded, summary))
    return graded, summary


def explore_class(
    assignment: Assignment, export: Path, out: Path, graded: Graded, examples: int, jobs: int | None
) -> None:
    # These import hypothesis, which a regrade alone does not wait for.
    from gradeprop.classroom.exploring import explore, with_full_marks
    from gradeprop.classroom.finds import finds_folder, print_finds, print_next_step
    from gradeprop.recorder import found_inputs

    built, folder = build(assignment), finds_folder(out, assignment.name)
    with open_class(export, assignment.stubs_file.name, out) as uploads:
        if not (candidates := with_full_marks(built.grader, graded, uploads)):
            print("No submission has full marks, so there is nothing to explore.")
            return
        print(
            f"Exploring those with full marks ({sum(len(who.ids) for who in candidates)}, of which "
            f"{len(candidates)} differ) on up to {examples} fresh inputs for each check.",
            flush=True,
        )
        earlier, private = found_inputs.read_all(folder), _private(assignment, export, out)
        explored = explore(built, candidates, earlier, examples, private, jobs)
    for found in explored.finds:
        found_inputs.save(folder, found)
    print_finds(built.grader, explored, out)
    print_next_step(assignment.name, out, len(explored.finds))


def _private(assignment: Assignment, export: Path, out: Path) -> list[Path]:
    return [*assignment.private_paths, export.resolve(), out.resolve()]


def _claim(out: Path, export: Path, assignment: Assignment) -> None:
    """Only an earlier run's files for the same assignment may be overwritten."""
    owner = out / KEPT_FOLDER / f"{assignment.name}.owner"
    if out.resolve() == export.resolve():
        raise GradepropError("--out is the folder of submissions; choose another")
    assignment.require_unseen(out)
    if not owner.exists() and (taken := [name for name in _OUTPUTS if (out / name).exists()]):
        raise GradepropError(
            f"{out / taken[0]} is not from a regrade of {assignment.name}; choose another --out"
        )
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(owner, b"")
    if not (out / ".gitignore").exists():  # Names and grades stay out of the course's history.
        write_atomically(out / ".gitignore", "\n".join([*_OUTPUTS, KEPT_FOLDER]).encode())


def _pool(recording: Recording, private: list[Path], options: PoolOptions) -> Pool:
    if not options.scheduler:
        return LocalPool(recording, private, options.jobs)
    from gradeprop.classroom.cluster_pool import ClusterPool

    return ClusterPool(recording, private, options)
