"""Giving cells, in place of a module's lines, in what is said of a notebook."""

from msgspec.structs import replace

from gradeprop.model.cells import CellMap
from gradeprop.model.explanation import Finding, Step
from gradeprop.model.report import CheckResult, Failure


def in_cells(result: CheckResult, cells: CellMap) -> CheckResult:
    if not cells:
        return result
    if found := result.explanation:
        failure, finding = _failure(found.failure, cells), _finding(found.finding, cells)
        found = replace(found, failure=failure, finding=finding)
    return replace(
        result, failure=result.failure and _failure(result.failure, cells), explanation=found
    )


def _failure(failure: Failure, cells: CellMap) -> Failure:
    if not (fault := failure.fault):
        return failure
    texts = ("message", "trace", "own_device", "place")
    located = {field: cells.located(getattr(fault, field)) for field in texts}
    return replace(failure, fault=replace(fault, **located))


def _finding(finding: Finding, cells: CellMap) -> Finding:
    """The module's own lines stay too, for the outputs that show its code."""
    place = finding.place
    if place and place.file == cells.filename and (found := cells.find(place.line)):
        place = replace(place, in_notebook="line {2} of cell {1} of {0}".format(*found))
    return replace(finding, place=place, steps=[_step(step, cells) for step in finding.steps])


def _step(step: Step, cells: CellMap) -> Step:
    """A step does not name its file, so its code tells whether it is a helper module's."""
    text = "".join(cells.lines[step.line - 1 : step.line]).strip()
    is_there = bool(text) and step.code.startswith(text[:100])
    return replace(step, in_notebook=cells.place(step.line)) if is_there else step
