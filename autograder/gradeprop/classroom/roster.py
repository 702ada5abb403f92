"""A class's submissions: Gradescope's export, or a folder with one entry for each student."""

import contextlib
import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gradeprop.classroom.export_metadata import FILENAME, Listed, Student, read_export_metadata
from gradeprop.errors import GradepropError, SubmissionError
from gradeprop.judge.solution_file import VERSION_FILE
from gradeprop.judge.uploads import (
    ZIP_ERRORS,
    Listing,
    is_clutter,
    list_file,
    list_folder,
    list_members,
)

Uploads = dict[str, Callable[[], Listing]]

_LEFT_BY_THE_SYSTEM = ("desktop.ini", "Thumbs.db")


class Upload(NamedTuple):
    """One upload, and who handed it in."""

    id: str
    students: tuple[Student, ...]
    earlier_score: float | None
    list_upload: Callable[[], Listing]
    earlier_points: tuple[tuple[str, float], ...] = ()


@contextlib.contextmanager
def open_class(export: Path, solution_name: str, out: Path) -> Iterator[list[Upload]]:
    if not export.exists():
        raise GradepropError(f"{export} does not exist")
    with contextlib.ExitStack() as stack:
        if export.is_dir():
            uploads, listed = _from_folder(export, out)
        else:
            try:
                archive = stack.enter_context(zipfile.ZipFile(export))
                uploads, listed = _from_zip(archive, solution_name)
            except ZIP_ERRORS as error:
                raise GradepropError(f"{export} is not a folder or a whole zip: {error}") from None
        if not uploads:
            raise GradepropError(f"{export} holds no submissions")
        if listed is None and (VERSION_FILE in uploads or [*uploads] == [solution_name]):
            # One student's upload. Under its file's name, each latecomer would replace the last.
            uploads = {export.resolve().name: partial(_list_entry, export.resolve())}
        yield _with_students(uploads, listed)


def _from_folder(export: Path, out: Path) -> tuple[Uploads, dict[str, Listed] | None]:
    def entries(folder: Path) -> list[Path]:
        return [p for p in folder.iterdir() if _is_entry(p.name) and p.resolve() != out.resolve()]

    # Deeper down, a file of that name would be a student's own.
    inner = [path for path in entries(export) if (path / FILENAME).is_file()]
    if len(inner) == 1 and (len(entries(export)) == 1 or inner[0].name.endswith("_export")):
        export = export if (export / FILENAME).is_file() else inner[0]
    listed = None
    if (export / FILENAME).is_file():
        with (export / FILENAME).open("rb") as file:
            listed = read_export_metadata(file)
    return {path.name: partial(_list_entry, path) for path in entries(export)}, listed


def _list_entry(path: Path) -> Listing:
    if path.is_symlink() or not (path.is_dir() or path.is_file()):
        raise SubmissionError(f"{path.name} is a link or a device, and not a file or a folder.")
    return list_folder(path) if path.is_dir() else list_file(path)


def _from_zip(
    archive: zipfile.ZipFile, solution_name: str
) -> tuple[Uploads, dict[str, Listed] | None]:
    named = ((info.filename.replace("\\", "/"), info) for info in archive.infolist())
    members = {name: info for name, info in named if not is_clutter(name.partition("/")[0])}
    top = next(iter(members), "").partition("/")[0] + "/"
    is_wrapped = (
        all(name.startswith(top) for name in members) and top + solution_name not in members
    )
    prefix = top if is_wrapped else ""
    listed = None
    if prefix + FILENAME in members:
        with archive.open(members[prefix + FILENAME]) as file:
            listed = read_export_metadata(file)
    grouped: dict[str, dict[str, zipfile.ZipInfo]] = defaultdict(dict)
    for name, info in members.items():
        entry, _, rest = name.removeprefix(prefix).partition("/")
        if _is_entry(entry):
            grouped[entry][rest or entry] = info
    return {entry: partial(list_members, archive, own) for entry, own in grouped.items()}, listed


def _is_entry(name: str) -> bool:
    return bool(name) and not is_clutter(name) and name not in (FILENAME, *_LEFT_BY_THE_SYSTEM)


def _with_students(uploads: Uploads, listed: dict[str, Listed] | None) -> list[Upload]:
    # A listed submission with no folder is graded as empty, so that nobody drops out unseen.
    missing = (listed or {}).keys() - {name.lower() for name in uploads}
    uploads = uploads | dict.fromkeys(missing, dict)
    stems = {name: re.sub(r"(?i)\.(py|zip|py\.txt|pdf|ipynb)$", "", name) for name in uploads}
    counts = Counter(stem.lower() for stem in stems.values())
    found, taken = [], set[str]()
    for name in sorted(uploads):
        label = stems[name] if counts[stems[name].lower()] == 1 else name
        label = label.encode(errors="replace").decode()
        known = (listed or {}).get(name.lower(), Listed((Student(label),), None))
        id = _safe_filename(label)
        while id.lower() in taken:
            id += "_"
        taken.add(id.lower())
        found.append(Upload(id, known.students, known.score, uploads[name], known.points))
    return found


def _safe_filename(label: str) -> str:
    name = PurePosixPath(re.sub(r'[\x00-\x1f<>:"\\|?*]', "_", label)).name
    return name.encode()[:180].decode(errors="ignore")
