"""`gradeprop regrade`, from an export to the files that a TA opens."""

import contextlib
import importlib.util
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gradeprop.classroom.download import Upload, open_class
from gradeprop.classroom.gradebook import grades_csv
from gradeprop.classroom.handing_back import (
    FEEDBACK_FOLDER,
    FEEDBACK_ZIP,
    IMPORT_FILE,
    feedback_file,
    hand_back,
)
from gradeprop.classroom.kept import (
    KEPT_FOLDER,
    Entry,
    KeptReports,
    entries_to_keep,
    read_entries,
    save_entries,
)
from gradeprop.classroom.lms_import import LmsImport
from gradeprop.classroom.marking import Marking, MarkingOptions
from gradeprop.classroom.origin import Layout
from gradeprop.classroom.pools import LocalPool, Pool, PoolOptions
from gradeprop.classroom.regrading import Graded, regrade
from gradeprop.classroom.report import Summary, report_html
from gradeprop.errors import GradepropError
from gradeprop.files import write_atomically
from gradeprop.model.recording import Recording
from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment
from gradeprop.sandbox.plan import require_confinement

_OUTPUTS = ("grades.csv", "report.html", "results", FEEDBACK_FOLDER, FEEDBACK_ZIP, IMPORT_FILE)
# A run without one of these would silently undo what it did to the marks.
_TO_REPEAT = ("roster", "marks", "due", "extensions")


class Download(NamedTuple):
    path: Path
    layout: Layout | None
    marking: MarkingOptions

    def open(
        self, assignment: Assignment, out: Path
    ) -> contextlib.AbstractContextManager[list[Upload]]:
        return open_class(
            self.path,
            assignment.stubs_file.name,
            *(out, *self.marking.files()),
            layout=self.layout,
            with_times=bool(self.marking.due),
        )


def grade_class(
    assignment: Assignment, download: Download, out: Path, options: PoolOptions
) -> tuple[Graded, Summary, list[str]]:
    """The last is what to tell the TA."""
    if not options.scheduler:
        require_confinement()
    elif not importlib.util.find_spec("distributed"):
        raise GradepropError("--scheduler needs Dask: pip install distributed")
    given, store = download.marking, KeptReports(out)
    with download.open(assignment, out) as uploads:
        recording = build(assignment).grader
        marking, lms_import = Marking(recording.config, given), None
        if marking.roster:
            lms_import = LmsImport(marking.roster, recording.config, assignment.name, given.column)
        _claim(out, download.path, assignment)
        earlier = read_entries(out, store)
        new = [
            Entry(u.id, u.students, u.earlier_score, "", u.earlier_points, origin=u.origin)
            for u in uploads
        ]
        kept = entries_to_keep(out, store, earlier, marking.with_names(new))
        marked = marking.apply([*new, *kept])
        _require_earlier_options(out, given)
        # Before a result is overwritten, so that a run that is killed loses nobody.
        save_entries(store, earlier)
        start = partial(_pool, recording, _private(assignment, download, out), options)
        graded = regrade(recording, uploads, marked.entries, out, start)
    graded = graded._replace(absent=marked.absent)
    summary = Summary(recording, graded)
    write_atomically(
        out / "grades.csv", grades_csv(recording, graded, has_due_date=bool(given.due))
    )
    write_atomically(out / "report.html", report_html(recording, graded, summary))
    for entry in earlier:  # A newer upload may have replaced it, under another id.
        feedback_file(out, entry).unlink(missing_ok=True)
    said = hand_back(recording.config, graded, marked, lms_import, out)
    return graded, summary, [*_read_as(uploads), *marked.warnings, *said]


def outputs_in(out: Path) -> list[Path]:
    return [out / name for name in _OUTPUTS if (out / name).exists()]


def explore_class(
    assignment: Assignment,
    download: Download,
    out: Path,
    graded: Graded,
    examples: int,
    jobs: int | None,
) -> None:
    # These import hypothesis, which a regrade alone does not wait for.
    from gradeprop.classroom.exploring import explore, with_full_marks
    from gradeprop.classroom.finds import finds_folder, print_finds, print_next_step
    from gradeprop.recorder import found_inputs

    built, folder = build(assignment), finds_folder(out, assignment.name)
    with download.open(assignment, out) as uploads:
        if not (candidates := with_full_marks(built.grader, graded, uploads)):
            print("No submission has full marks, so there is nothing to explore.")
            return
        print(
            f"Exploring those with full marks ({sum(len(who.ids) for who in candidates)}, of which "
            f"{len(candidates)} differ) on up to {examples} fresh inputs for each check.",
            flush=True,
        )
        earlier, private = found_inputs.read_all(folder), _private(assignment, download, out)
        explored = explore(built, candidates, earlier, examples, private, jobs)
    for found in explored.finds:
        found_inputs.save(folder, found)
    print_finds(built.grader, explored, out)
    print_next_step(assignment.name, out, len(explored.finds))


def _private(assignment: Assignment, download: Download, out: Path) -> list[Path]:
    given = (download.path, out, *download.marking.files())
    return [*assignment.private_paths, *(path.resolve() for path in given)]


def _read_as(uploads: list[Upload]) -> list[str]:
    layout = uploads[0].origin.layout
    kind = "git clones" if layout == "git" else f"a download from {layout.title()}"
    return [] if layout in ("folders", "gradescope") else [f"Read as {kind}."]


def _require_earlier_options(out: Path, given: MarkingOptions) -> None:
    record = out / KEPT_FOLDER / "options"
    used = [f"--{name}" for name in _TO_REPEAT if getattr(given, name)]
    earlier = record.read_text(encoding="utf-8").split() if record.exists() else []
    if dropped := [option for option in earlier if option not in used]:
        raise GradepropError(
            f"the marks in {out} were made with {' and '.join(dropped)}. "
            "Pass that again, or choose another --out"
        )
    write_atomically(record, " ".join(used).encode())


def _claim(out: Path, export: Path, assignment: Assignment) -> None:
    """Only an earlier run's files for the same assignment may be overwritten."""
    owner = out / KEPT_FOLDER / f"{assignment.name}.owner"
    if out.resolve() == export.resolve():
        raise GradepropError("--out is the folder of submissions; choose another")
    assignment.require_unseen(out)
    if not owner.exists() and (taken := outputs_in(out)):
        raise GradepropError(
            f"{taken[0]} is not from a regrade of {assignment.name}; choose another --out"
        )
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(owner, b"")
    # Names and grades stay out of the course's history.
    ignore = out / ".gitignore"
    lines = ignore.read_bytes().splitlines() if ignore.exists() else []
    missing = [name.encode() for name in (*_OUTPUTS, KEPT_FOLDER) if name.encode() not in lines]
    write_atomically(ignore, b"\n".join([*lines, *missing]))


def _pool(recording: Recording, private: list[Path], options: PoolOptions) -> Pool:
    if not options.scheduler:
        return LocalPool(recording, private, options.jobs)
    from gradeprop.classroom.cluster_pool import ClusterPool

    return ClusterPool(recording, private, options)
