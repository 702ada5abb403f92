"""One right submission, cold, through `run_autograder`."""

from pathlib import Path

from container import Container
from memory import peak_megabytes

from bench.baselines import Baselines
from bench.classes import Member, write_class
from bench.setting import ROOT, seconds_of
from gradeprop.recorder.course import Assignment
from gradeprop.recorder.reference import Reference
from gradeprop.staff.publish import publish

HEADER = ["assignment", "ours", "usual stack ÷ ours", "with speed checks", "peak memory"]


def cold(assignment: Assignment, scratch: Path) -> list[str]:
    source = Reference(assignment.reference_file).solution()
    [path] = write_class([Member(True, source)], assignment.name, scratch / "class")
    published = publish(assignment, scratch / "dist")
    container = _loaded(scratch / "bench", published.folder, path)
    ours = seconds_of(lambda: container.start().wait(), repeats=3)
    if container.results()["score"] != assignment.config().total:
        raise SystemExit(f"{assignment.name}: the reference failed, so the timing means nothing")
    baselines = Baselines(assignment, published.grader, scratch / "baselines")
    usual = seconds_of(lambda: baselines.usual(path), repeats=3)

    whole = "-"
    if "speed" in assignment.config().exercises:
        folder = publish(Assignment(ROOT, assignment.name), scratch / "dist").folder
        container = _loaded(scratch / "whole", folder, path)
        whole = f"{seconds_of(lambda: container.start().wait(), repeats=3):.1f} s"
    peak = peak_megabytes(container.start())
    return [assignment.name, f"{ours:.1f} s", f"{usual / ours:.1f}", whole, f"{peak:.0f} MB"]


def _loaded(root: Path, dist: Path, submission: Path) -> Container:
    container = Container(root, dist / "autograder.zip")
    container.upload({submission.name: submission.read_bytes()})
    return container
