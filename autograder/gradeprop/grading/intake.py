"""Finding the solution, and its helpers, in whatever a student uploaded."""

import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path, PurePosixPath

import msgspec

from gradeprop.errors import GradepropError, SubmissionError
from gradeprop.grading.uploads import Listing, list_file, list_folder, list_zip
from gradeprop.records.handout import fingerprint
from gradeprop.records.recording import Recording
from gradeprop.values.show import clipped

MAX_FILES = 1000
MAX_BYTES = 20 * 2**20
VERSION_FILE = "handout_version.txt"

_NEVER_LOADED = {"conftest", "sitecustomize", "usercustomize", "gradeprop"}
_HANDOUT_SCRIPTS = {"conftest.py", "experiment.py", "setup.py", "__init__.py"}
_MAX_DATA_FILE_BYTES = 2 * 2**20
_NESTED_ZIPS = 3
_MAX_PATH_BYTES = 255
_UNWRITABLE = re.compile(r"[\x00-\x1f\ud800-\udfff]")


class Submission(msgspec.Struct, frozen=True):
    """Files by relative path, the solution under its proper name; or why there are none."""

    files: dict[str, bytes] = {}
    notes: tuple[str, ...] = ()
    problem: str = ""

    def write_to(self, folder: Path) -> None:
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    def digest(self) -> str:
        return hashlib.sha256(msgspec.msgpack.encode(self, order="sorted")).hexdigest()


def submission_of_source(source: str, recording: Recording) -> Submission:
    return Submission(recording.given | {f"{recording.name}.py": source.encode()})


def read_submission(path: Path, recording: Recording) -> Submission:
    """A file, a folder or a zip."""
    if not path.exists():
        raise GradepropError(f"{path} does not exist")
    return take_in(lambda: list_folder(path) if path.is_dir() else list_file(path), recording)


def take_in(list_upload: Callable[[], Listing], recording: Recording) -> Submission:
    try:
        listing = list_upload()
        for _ in range(_NESTED_ZIPS):
            archives = [name for name in listing if name.suffix.lower() == ".zip"]
            if len(archives) == 1 and not _candidates(listing, recording.name):
                listing = list_zip(listing[archives[0]])
        return _select(listing, recording)
    except SubmissionError as error:
        return Submission(problem=clipped(str(error), 2000))


def _select(listing: Listing, recording: Recording) -> Submission:
    proper_name = f"{recording.name}.py"
    candidates = _candidates(listing, recording.name)
    main = _choose(candidates, listing, proper_name)
    beside = {
        name.relative_to(main.parent): entry
        for name, entry in listing.items()
        if name != main and name.is_relative_to(main.parent)
    }
    kept = {
        name: entry for name, entry in beside.items() if _is_wanted(name, entry.size, recording)
    }
    # A zip can hold a file and a folder of one name.
    folders = {folder for name in kept for folder in name.parents}
    kept = {name: kept[name] for name in kept.keys() - folders if name.parts[0] != proper_name}
    kept[PurePosixPath(proper_name)] = listing[main]
    _require_small(kept)
    files = {str(name): entry.read() for name, entry in sorted(kept.items())}

    notes = [
        f"{name} was left out, since a module of the standard library has that name."
        for name in sorted(beside)
        if name.suffix == ".py" and str(name).removesuffix(".py") in sys.stdlib_module_names
    ]
    if [name.name for name in candidates].count(proper_name) != 1:
        notes.append(clipped(f"Graded {main} as {proper_name}.", 300))
    notes += [
        f"Your {name} was replaced by the handout's. Put your own code in another file."
        for name, issued in recording.given.items()
        if fingerprint(files.get(name, issued)) != fingerprint(issued)
    ]
    packed_with = files.pop(VERSION_FILE, b"").decode(errors="replace").strip()
    if packed_with and packed_with != recording.handout_version:
        notes.append(
            f"This was made with another version of the handout ({clipped(packed_with, 16)}; the "
            f"current one is {recording.handout_version}). Download it again and run "
            "`gradeprop update handout.zip`."
        )
    return Submission(files | recording.given, tuple(notes))


def _candidates(listing: Listing, assignment: str) -> list[PurePosixPath]:
    """Python files named after the assignment or, failing that, any that could be a solution."""
    scripts = [
        name
        for name in sorted(listing)
        if name.name.lower().endswith((".py", ".py.txt"))
        and not name.name.startswith("test_")
        and name.name not in _HANDOUT_SCRIPTS
    ]
    named = [name for name in scripts if assignment.lower() in name.name.lower().replace("-", "_")]
    return named or scripts


def _choose(candidates: list[PurePosixPath], listing: Listing, proper_name: str) -> PurePosixPath:
    if not candidates:
        found = ", ".join(str(name) for name in sorted(listing)[:10]) or "nothing"
        raise SubmissionError(
            f"No Python solution was found. Upload {proper_name}, or the zip that "
            f"`gradeprop pack` makes. The upload holds: {found}."
        )
    if exact := [name for name in candidates if name.name == proper_name]:
        shallowest = min(len(name.parts) for name in exact)
        candidates = [name for name in exact if len(name.parts) == shallowest]
    if len(candidates) > 1:
        names = ", ".join(map(str, candidates[:20]))
        raise SubmissionError(
            f"Several files could be your solution: {names}. Upload just one, named {proper_name}."
        )
    return candidates[0]


def _is_wanted(name: PurePosixPath, size: int, recording: Recording) -> bool:
    if _UNWRITABLE.search(str(name)) or len(bytes(name)) > _MAX_PATH_BYTES:
        return False
    if name.suffix != ".py":
        return size <= _MAX_DATA_FILE_BYTES and name.suffix not in (".whl", ".pyc", ".so")
    top = name.parts[0].removesuffix(".py")
    return not any(
        top in taken for taken in (_NEVER_LOADED, sys.stdlib_module_names, recording.setup.packages)
    )


def _require_small(files: Listing) -> None:
    if len(files) > MAX_FILES or sum(entry.size for entry in files.values()) > MAX_BYTES:
        raise SubmissionError(
            f"The solution's folder has more than {MAX_FILES:,} files or {MAX_BYTES >> 20} MB. "
            "Upload only your code: `gradeprop pack` collects it."
        )
