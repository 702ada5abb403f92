"""The solution and its helpers, out of whatever a student uploaded."""

import re
import sys
from collections.abc import Callable
from pathlib import Path, PurePosixPath

import msgspec

from gradeprop.errors import GradepropError, OtherAssignmentError, SubmissionError
from gradeprop.judge.data_uploads import find_uploads
from gradeprop.judge.package_files import find_package
from gradeprop.judge.solution_file import VERSION_FILE, Chooser
from gradeprop.judge.uploads import Listing, list_file, list_folder, listing_of
from gradeprop.model.manifest import fingerprint
from gradeprop.model.recording import Recording
from gradeprop.model.show import clipped
from gradeprop.model.solution import Solution, files_of, parts_of, past_the_limit

MAX_FILES = 1000

_NEVER_LOADED = {"conftest", "sitecustomize", "usercustomize", "gradeprop"}
_MAX_PATH_BYTES = 255
_MAX_NOTES = 10
_UNWRITABLE = re.compile(r"[\x00-\x1f\ud800-\udfff]")


class Submission(msgspec.Struct, frozen=True):
    """What was made of an upload: a solution, or why there is none."""

    solution: Solution = Solution()
    notes: tuple[str, ...] = ()
    problem: str = ""
    is_for_another: bool = False
    # By name, why a file that an exercise asks for was left out.
    refused: dict[str, str] = {}


def submission_of_source(source: str, recording: Recording) -> Submission:
    return Submission(recording.solution_of(files_of(source, recording.name)))


def read_submission(path: Path, recording: Recording) -> Submission:
    """A file, a folder or a zip."""
    if not path.exists():
        raise GradepropError(f"{path} does not exist")
    return take_in(lambda: list_folder(path) if path.is_dir() else list_file(path), recording)


def take_in(list_upload: Callable[[], Listing], recording: Recording) -> Submission:
    try:
        return _select(Chooser(list_upload(), recording), recording)
    except SubmissionError as error:
        is_for_another = isinstance(error, OtherAssignmentError)
        return Submission(problem=clipped(str(error), 2000), is_for_another=is_for_another)


def _select(chooser: Chooser, recording: Recording) -> Submission:
    uploads, refused, taken = find_uploads(chooser.listing, recording.config.uploads)
    for name in taken:
        del chooser.listing[name]
    beside = _code_and_data(chooser, recording, has_uploads=bool(taken))
    kept = {name: entry for name, entry in beside.items() if _is_wanted(name, recording)}
    # An opened zip is both a file and a folder, and so can any name inside one be.
    folders = {
        folder for part in parts_of(recording.stubs) for folder in PurePosixPath(part).parents
    }
    kept = {name: entry for name, entry in kept.items() if name not in folders}
    kept = {
        n: entry for n, entry in kept.items() if not any(folder in kept for folder in n.parents)
    }
    megabytes = recording.config.limits.upload_mb
    too_large = _past_the_limit(kept, megabytes)
    files = {str(name): kept[name].read() for name in sorted(kept.keys() - set(too_large))}

    notes = chooser.notes + [
        f"{name} ({kept[name].size / 2**20:.1f} MB) was left out: the limit for all your files "
        f"together is {megabytes:g} MB."
        for name in too_large[:_MAX_NOTES]
    ]
    notes += [
        f"{name} was left out, since a module of the standard library has that name."
        for name in sorted(beside)
        if name.suffix == ".py" and str(name).removesuffix(".py") in sys.stdlib_module_names
    ]
    notes += [
        f"Your {name} was replaced by the handout's. Put your own code in another file."
        for name, issued in recording.given.items()
        if fingerprint(files.get(name, issued)) != fingerprint(issued)
    ]
    for packed_with in files.pop(VERSION_FILE, b"")[:99].decode(errors="replace").split()[:1]:
        if packed_with != recording.handout_version:
            notes.append(
                f"This was made with another version of the handout ({packed_with[:16]}; the "
                f"current one is {recording.handout_version}). Download it again and run "
                "`gradeprop update handout.zip`."
            )
    solution = recording.solution_of(files | uploads)
    return Submission(solution, tuple(clipped(note, 400) for note in notes), refused=refused)


def _code_and_data(chooser: Chooser, recording: Recording, *, has_uploads: bool) -> Listing:
    """The solution under its proper names, and all that lies beside it."""
    notebooks = set(chooser.notebooks.named_as_such())
    listing = {name: entry for name, entry in chooser.listing.items() if name not in notebooks}
    parts = parts_of(recording.stubs)
    if parts and (package := find_package(listing, recording)):
        files, notes = package
        entries = (files.get(PurePosixPath(part)) for part in parts)
        if not chooser.has_notebook_beyond(entry.read() for entry in entries if entry):
            chooser.notes += notes
            return files
    if has_uploads and not notebooks and not any(".py" in name.suffixes for name in listing):
        return listing_of(files_of(recording.stubs, recording.name))
    main = chooser.choose()
    beside = {
        name.relative_to(main.parent): entry
        for name, entry in listing.items()
        if name != main and main.parent in name.parents
    }
    if not (module := chooser.notebooks.module(main)):
        return beside | {PurePosixPath(chooser.proper_name): listing[main]}
    chooser.notes += module.notes
    return beside | listing_of(module.helpers | {chooser.proper_name: module.source})


def _is_wanted(name: PurePosixPath, recording: Recording) -> bool:
    if _UNWRITABLE.search(str(name)) or len(bytes(name)) > _MAX_PATH_BYTES:
        return False
    if name.suffix != ".py":
        return name.suffix not in (".whl", ".pyc", ".so")
    top = name.parts[0].removesuffix(".py")
    return top == recording.name or not any(
        top in taken for taken in (_NEVER_LOADED, sys.stdlib_module_names, recording.setup.packages)
    )


def _past_the_limit(files: Listing, megabytes: float) -> list[PurePosixPath]:
    modules = [entry for name, entry in files.items() if name.suffix == ".py"]
    room = megabytes * 2**20 - sum(entry.size for entry in modules)
    if room < 0 or len(files) > MAX_FILES:
        raise SubmissionError(
            f"The solution's folder has more than {MAX_FILES:,} files or {megabytes:g} MB of code. "
            "Upload only your code: `gradeprop pack` collects it."
        )
    data = {str(name): entry.size for name, entry in files.items() if name.suffix != ".py"}
    if sum(data.values()) <= room:
        return []
    code = b"\n".join(entry.read() for entry in modules)
    return list(map(PurePosixPath, past_the_limit(data, code, room)))
