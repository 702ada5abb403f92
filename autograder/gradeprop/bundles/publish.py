"""Writing an assignment's stubs and zips."""

import zipfile
from pathlib import Path
from typing import NamedTuple

import msgspec

from gradeprop.bundles.archives import unzipped, zipped
from gradeprop.bundles.contents import SCRIPTS, autograder_files, handout_files
from gradeprop.bundles.leaks import require_no_solutions
from gradeprop.bundles.named_files import named_files
from gradeprop.course.build import build
from gradeprop.course.changes import changes_between
from gradeprop.course.layout import Assignment
from gradeprop.course.markers import Reference
from gradeprop.files import write_atomically
from gradeprop.records.recording import RECORDING_FILE, Recording


class Published(NamedTuple):
    folder: Path
    grader: Recording
    # Against the autograder.zip that was there before. None if there was none.
    changed_checks: dict[str, str] | None


def publish(assignment: Assignment, out: Path) -> Published:
    folder = out / assignment.name
    assignment.require_unseen(folder)
    reference, named = Reference(assignment.reference_file), named_files(assignment)
    built = build(assignment)
    handout, manifest = handout_files(assignment, built, named)
    autograder = autograder_files(built.grader)
    require_no_solutions(assignment.root, "handout.zip", handout)
    require_no_solutions(assignment.root, "autograder.zip", autograder, is_public=False)

    _write_stubs(assignment, reference.stubs().encode())
    previous = _previous(folder / "autograder.zip")
    inside_folder = {f"{assignment.name}/{name}": content for name, content in handout.items()}
    solution = {f"{assignment.name}.py": reference.solution().encode()}
    write_atomically(assignment.history_file, "\n".join([*manifest.history, ""]).encode())
    write_atomically(folder / "handout.zip", zipped(inside_folder))
    write_atomically(folder / "autograder.zip", zipped(autograder, SCRIPTS), private=True)
    write_atomically(folder / "solution.zip", zipped(solution), private=True)
    return Published(
        folder, built.grader, changes_between(previous, built.grader) if previous else None
    )


def _write_stubs(assignment: Assignment, stubs: bytes) -> None:
    path = assignment.stubs_file
    if path.exists() and path.read_bytes() != stubs:
        # Someone may have worked in the generated file.
        write_atomically(assignment.cache_folder / f"replaced_{path.name}", path.read_bytes())
    write_atomically(path, stubs)


def _previous(path: Path) -> Recording | None:
    try:
        return msgspec.msgpack.decode(unzipped(path.read_bytes())[RECORDING_FILE], type=Recording)
    except (OSError, KeyError, zipfile.BadZipFile, msgspec.DecodeError):
        return None
