"""`gradeprop regrade`, from an export to the files that a TA opens."""

import importlib.util
import os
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
        private = [*assignment.private_paths, export.resolve(), out.resolve()]
        graded = regrade(recording, uploads, out, partial(_pool, recording, private, options))
    summary = Summary(recording, graded)
    write_atomically(out / "grades.csv", grades_csv(recording, graded))
    write_atomically(out / "report.html", report_html(recording, graded, summary))
    return graded, summary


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
        return LocalPool(recording, private, options.jobs or len(os.sched_getaffinity(0)))
    from gradeprop.classroom.cluster_pool import ClusterPool

    return ClusterPool(recording, private, options)
