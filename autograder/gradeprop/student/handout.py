"""The folder that a student works in."""

import shutil
from pathlib import Path, PurePosixPath

import msgspec

from gradeprop.judge.intake import Submission, take_in
from gradeprop.judge.notebook_files import Notebooks
from gradeprop.judge.uploads import Listing, list_folder
from gradeprop.model.manifest import FOLDER, GRADER_FILE, fingerprint, read_manifest
from gradeprop.model.recording import RECORDING_FILE, Recording, read_recording
from gradeprop.model.solution import Solution, modules_in, write_files
from gradeprop.student.location import find_folder, is_issued


class Handout:
    """An unzipped handout or, for a TA, assignments/NAME in a course."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.recording = self._recording()
        self.stubs = [
            folder / name for name in modules_in(self.recording.stubs, self.recording.name)
        ]
        self.checks_file = folder / f"test_{self.recording.name}.py"
        self.issued = read_manifest(folder).files if is_issued(folder) else {}

    def submission(self) -> Submission:
        notebooks = (path.name for path in self.folder.glob("*.ipynb"))
        if not any(path.exists() for path in self.stubs) and not any(map(self._is_own, notebooks)):
            name = self.stubs[0].relative_to(self.folder).as_posix()
            return Submission(problem=f"{name} is missing from {self.folder}.")
        submission = take_in(self.own_files, self.recording)
        return msgspec.structs.replace(submission, notes=(*submission.notes, *self.edit_notes()))

    def own_files(self, in_memory: bytes | None = None) -> Listing:
        """The student's modules and notebooks, and any other file that one of them names.

        `in_memory` is code that takes the place of the notebooks.
        """
        listing = {
            name: entry
            for name, entry in list_folder(self.folder, skips_links=True).items()
            if self._is_own(str(name))
        }
        modules = {name: entry for name, entry in listing.items() if _is_module(name)}
        code = b"\n".join([in_memory or b"", *(entry.read() for entry in modules.values())])
        if in_memory is None:
            notebooks = Notebooks(listing, self.recording)
            for name in notebooks.named_as_such():
                modules[name] = listing[name]
                code += getattr(notebooks.look_into(name), "source", b"")
        named = {name: entry for name, entry in listing.items() if _is_named(name, code)}
        asked_for = map(PurePosixPath, self.recording.config.uploads)
        return modules | named | {name: listing[name] for name in asked_for if name in listing}

    def folder_for(self, solution: Solution) -> Path:
        """Where its files lie, for running them in place. A notebook's module is written out."""
        path = self.folder / solution.filename
        if not solution.files or (
            path.exists() and path.read_bytes() == solution.files[solution.filename]
        ):
            return self.folder
        shutil.rmtree(folder := self.folder / FOLDER / "solution", ignore_errors=True)
        write_files(solution.files, folder)
        return folder

    def edit_notes(self) -> list[str]:
        graded_with = {self.checks_file.name, "assignment.toml"}
        return [
            f"{name} has been edited or removed. That changes nothing: here and on Gradescope the "
            "file is used as it was issued. Put tests of your own in another file."
            for name in sorted(graded_with & self.issued.keys())
            if is_edited(self.folder / name, self.issued[name])
        ]

    def _is_own(self, name: str) -> bool:
        """A file of the handout's is the student's once they have edited it."""
        if name not in self.issued:
            return True
        return name != "experiment.py" and is_edited(self.folder / name, self.issued[name])

    def _recording(self) -> Recording:
        if is_issued(self.folder):
            recording = read_recording(self.folder / FOLDER / RECORDING_FILE)
            # The first release's handouts do not say what the grader has.
            described = self.folder / FOLDER / GRADER_FILE
            grader = described.read_bytes() if described.exists() else b""
            setup = msgspec.structs.replace(recording.setup, grader=grader)
            return msgspec.structs.replace(recording, setup=setup)
        from gradeprop.recorder.build import build
        from gradeprop.recorder.course import Assignment

        return build(Assignment(self.folder.parents[1], self.folder.name)).public


def find_handout(start: Path) -> Handout:
    return Handout(find_folder(start))


def is_edited(path: Path, issued: str) -> bool:
    return not path.exists() or fingerprint(path.read_bytes()) != issued


def _is_module(name: PurePosixPath) -> bool:
    return name.suffix == ".py" and not name.name.startswith(("test_", "conftest"))


def _is_named(name: PurePosixPath, code: bytes) -> bool:
    return name.suffix != ".py" and any(f"{name.name}{quote}".encode() in code for quote in "'\"")
