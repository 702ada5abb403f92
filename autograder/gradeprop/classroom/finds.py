"""What exploring a class has found: showing it, keeping it in --out, adding it to the course."""

import os
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from gradeprop.classroom.exploring import Candidate, Explored
from gradeprop.classroom.kept import KEPT_FOLDER
from gradeprop.errors import GradepropError
from gradeprop.feedback.terminal import print_findings
from gradeprop.feedback.text import describe_input
from gradeprop.model.recording import RecordedCheck, Recording, find_check
from gradeprop.model.show import clipped
from gradeprop.recorder import found_inputs
from gradeprop.recorder.course import Assignment
from gradeprop.recorder.exploring import describe, is_wrong


def finds_folder(out: Path, name: str) -> Path:
    return out / KEPT_FOLDER / "finds" / name


def print_finds(recording: Recording, explored: Explored, out: Path) -> None:
    def findings() -> Iterator[tuple[RecordedCheck, str]]:
        for found, failing in sorted(explored.finds.items(), key=lambda pair: -len(pair[1])):
            result = next(iter(failing.values()))
            lines = [
                f"Failed by: {_ids(failing)}",
                describe(result),
                f"Kept as {finds_folder(out, recording.name) / found.filename}",
            ]
            yield find_check(recording.checks, result.id), "\n".join(lines)

    if explored.finds:
        print_findings("On fresh inputs (unscored)", findings())
    for who, result in explored.unexplained:
        reason = "the grader could not finish"
        if is_wrong(result):
            reason = "it fails, but on no input alone: it may be slow, random, or keep state"
        print(f"Note: {_ids([who])} in {result.id}: {reason}.")
    for rejection in explored.rejections:
        print(f"Note: fresh inputs were left out, since {rejection}")
    caught = {id for failing in explored.finds.values() for who in failing for id in who.ids}
    print(f"\nInputs found: {len(explored.finds)}. Submissions that fail on them: {len(caught)}.")


def print_next_step(name: str, out: Path, shown: int) -> None:
    if kept := len(found_inputs.read_all(finds_folder(out, name))):
        earlier = f" ({kept - shown} more are from earlier runs)" * (kept > shown)
        print(f"No score has changed. To add the finds to the grader's cases{earlier}:")
        print(f"  {shlex.join(['gradeprop', 'add-cases', name, str(out)])}")


def add_cases(assignment: Assignment, out: Path) -> None:
    name, folder = assignment.name, assignment.found_folder
    if not (out / KEPT_FOLDER / f"{name}.owner").exists():
        raise GradepropError(f"{out} is not the --out of a regrade of {name}")
    if not (finds := found_inputs.read_all(finds_folder(out, name))):
        raise GradepropError(f"{out} holds no finds; `gradeprop regrade --explore` looks for some")
    present = found_inputs.read_all(folder)
    new = [found for found in finds if found not in present]
    for found in new:
        found_inputs.save(folder, found)
        print(describe_input(found.drawn, f"Added {os.path.relpath(folder / found.filename)}"))
    print(f"Cases added: {len(new)}. In the course already: {len(finds) - len(new)}.")
    print(
        f"Next: `gradeprop verify {name}`, regrade to see whose scores fall, `gradeprop build "
        f"{name}`, and commit {os.path.relpath(folder)}."
    )


def _ids(candidates: Iterable[Candidate]) -> str:
    return ", ".join(clipped(id, 200) for who in candidates for id in who.ids)
