"""`gradeprop verify --watch`: noticing each save in an assignment's two folders."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from gradeprop.files import possible_saves
from gradeprop.recorder.course import Assignment, files_in


def saved_assignments(assignments: Sequence[Assignment]) -> Iterator[list[Assignment]]:
    """All of them at once, and then those that have changed, until Ctrl-C."""
    folders = [f for a in assignments for f in (a.public_folder, a.staff_folder) if f.is_dir()]
    seen = {assignment: _file_times(assignment) for assignment in assignments}
    yield list(assignments)
    for _ in possible_saves(*folders, recursive=True):
        with contextlib.suppress(FileNotFoundError):  # The editor is still swapping files.
            before, seen = seen, {assignment: _file_times(assignment) for assignment in assignments}
            if changed := [own for own in assignments if seen[own] != before[own]]:
                yield changed


def _file_times(assignment: Assignment) -> dict[Path, tuple[int, int]]:
    """Of all but what `build` and `verify` write themselves."""
    stubs = (assignment.public_folder / name for name in assignment.parts())
    written = (assignment.drawn_folder, assignment.history_file, *stubs)
    folders = (assignment.public_folder, assignment.staff_folder)
    paths = (path for folder in folders for path in files_in(folder).values())
    own = {path: path.stat() for path in paths if not any(map(path.is_relative_to, written))}
    return {path: (status.st_mtime_ns, status.st_size) for path, status in own.items()}
