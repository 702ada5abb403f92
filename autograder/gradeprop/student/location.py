"""Recognising a handout's folder. pytest asks in every project, so this imports little."""

from pathlib import Path

from gradeprop.errors import GradepropError
from gradeprop.model.manifest import FOLDER, MANIFEST_FILE, read_manifest


def is_issued(folder: Path) -> bool:
    return (folder / MANIFEST_FILE).exists()


def assignment_in(folder: Path) -> str | None:
    """The assignment's name, if this is an unzipped handout or a course's assignments/NAME."""
    if is_issued(folder):
        return read_manifest(folder).name
    is_in_course = (
        folder.parent.name == "assignments"
        and (folder / "assignment.toml").exists()
        and (folder.parents[1] / "reference" / folder.name).is_dir()
    )
    return folder.name if is_in_course else None


def find_folder(start: Path) -> Path:
    for folder in (start.resolve(), *start.resolve().parents):
        if assignment_in(folder):
            return folder
    raise GradepropError(
        f"{start.resolve()} is not a handout. Go to the folder that you unzipped: it holds "
        f"README.md and the hidden folder {FOLDER}."
    )
