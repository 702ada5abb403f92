"""One solution as a file, as a notebook and as a package: cold on Gradescope, and in a class."""

import shutil
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from container import Container
from sample_notebooks import notebook, solved, texts_of

from bench.setting import seconds_of, start_regrade
from gradeprop.model.solution import Files, files_of, write_files
from gradeprop.notebooks.statements import DEFINITIONS, statements_of
from gradeprop.recorder.course import Assignment
from gradeprop.staff.publish import publish

HEADER = [
    "assignment",
    "a file, cold",
    "notebook ÷ file",
    "package ÷ file",
    "a class of files",
    "notebooks ÷ files",
    "packages ÷ files",
]
# Each has to be recorded again as a package. The first is the quickest to grade.
ASSIGNMENTS = ("cross_entropy", "transformer")

_ROUNDS = 5
_CLASS_SIZE = 30
_MODULES = 4
_EXTRA_CELLS = [
    "from google.colab import drive\ndrive.mount('/content/drive')\ngpus = !nvidia-smi",
    "%%time\nfor epoch in range(100):\n    model(batch).backward()",
]
# Under each code cell, which makes about a megabyte.
_OUTPUT = "epoch 1, loss 0.123\n" * 1500


def costs(assignment: Assignment, scratch: Path) -> list[str]:
    if len(assignment.parts()) > 1:
        return [assignment.name, "a package already", *"-" * (len(HEADER) - 2)]
    name, package = assignment.name, _as_a_package(assignment)
    dist = {own: publish(own, scratch / own.root.name).folder for own in (assignment, package)}
    edition = texts_of((dist[assignment] / f"{name}.ipynb").read_bytes())

    def work_in(own: Assignment, student: int) -> str:
        """No two are the same, or one grading would do for both."""
        return own.reference().solution().replace('"""\n', f'{student}"""\n')

    def as_notebook(student: int) -> Files:
        cells = solved(edition, work_in(assignment, student), name) + _EXTRA_CELLS
        return {f"Copy of {name}.ipynb": notebook(*cells, outputs=[_OUTPUT]).encode()}

    forms: list[tuple[Assignment, Callable[[int], Files]]] = [
        (assignment, lambda student: files_of(work_in(assignment, student), name)),
        (assignment, as_notebook),
        (package, lambda student: files_of(work_in(package, student), name)),
    ]
    cold, classes = [], []
    for number, (own, files) in enumerate(forms):
        folder = scratch / str(number)
        container = Container(folder / "container", dist[own] / "autograder.zip")
        container.upload(files(0))
        if container.run()["score"] < own.config().autograded_total:
            raise SystemExit(f"{name}: a right solution failed, so the timing means nothing")
        for student in range(_CLASS_SIZE):
            write_files(files(student), folder / "class" / str(student))
        cold.append(container.run)
        classes.append(partial(_regrade, own, folder))
    return [name, *_compared(cold), *_compared(classes)]


def _regrade(assignment: Assignment, folder: Path) -> None:
    if start_regrade(assignment, folder / "class", folder / "out").wait():
        raise SystemExit(f"{assignment.name}: regrade failed")


def _compared(actions: Sequence[Callable[[], object]]) -> list[str]:
    """They take turns, so that a change in the machine's load meets them all."""
    rounds = [[seconds_of(action) for action in actions] for _ in range(_ROUNDS)]
    ratios = (statistics.median(times[n] / times[0] for times in rounds) for n in (1, 2))
    return [
        f"{statistics.median(times[0] for times in rounds):.1f} s",
        *map("{:.2f}".format, ratios),
    ]


def _as_a_package(assignment: Assignment) -> Assignment:
    """The same checks and the same reference, cut into modules that each import the one before."""
    name = assignment.name
    copy = Assignment(assignment.root.with_name("bench-packages"), name)
    for folder in ("public_folder", "staff_folder"):
        shutil.copytree(getattr(assignment, folder), getattr(copy, folder), dirs_exist_ok=True)
    shutil.copy(assignment.seed_file, copy.seed_file)
    copy.reference_file.unlink()
    copy.stubs_file.unlink(missing_ok=True)
    lines, cuts = assignment.reference().lines, _places_to_cut(assignment)
    cuts = [0, *cuts[len(cuts) // _MODULES :: max(1, len(cuts) // _MODULES)][: _MODULES - 1]]
    files = {f"{name}/__init__.py": b""}
    for number, (start, end) in enumerate(zip(cuts, [*cuts[1:], None])):
        earlier = [f"from .part{number - 1} import *"] * bool(number)
        files[f"{name}/part{number}.py"] = "\n".join([*earlier, *lines[start:end], ""]).encode()
    write_files(files, copy.staff_folder)
    return copy


def _places_to_cut(assignment: Assignment) -> list[int]:
    """After definitions, where nothing needs what is below, or what `import *` leaves out."""
    reference = assignment.reference()
    statements, found = statements_of(reference.source, 0)[1], []
    for index, statement in enumerate(statements[:-1], 1):
        above, below = statements[:index], statements[index:]
        reads = [{n for s in part for n in s.reads | s.reads_later} for part in (above, below)]
        binds = [{n for s in part for n in s.binds} for part in (above, below)]
        is_crossed = reads[0] & binds[1] or any(n.startswith("_") for n in reads[1] & binds[0])
        is_marked = reference.is_solution(statement.first)
        if isinstance(statement.node, DEFINITIONS) and not (is_crossed or is_marked):
            found.append(statement.last)
    return found
