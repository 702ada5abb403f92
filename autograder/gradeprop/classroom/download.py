"""A class's submissions, zipped or not: an export, an LMS's download, or a folder of them."""

import contextlib
import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gradeprop.classroom.export_metadata import FILENAME, Listed, Student, read_export_metadata
from gradeprop.classroom.layouts import (
    MOODLE,
    Found,
    Item,
    Items,
    lms_that_named,
    read_clones,
    read_lms,
    refuse,
)
from gradeprop.classroom.origin import Layout, Origin
from gradeprop.errors import GradepropError, SubmissionError, some_of
from gradeprop.judge.solution_file import VERSION_FILE
from gradeprop.judge.uploads import (
    ZIP_ERRORS,
    Listing,
    is_clutter,
    list_file,
    list_folder,
    list_members,
)

_LEFT_BY_THE_SYSTEM = ("desktop.ini", "Thumbs.db")
_NAME_IS_UTF8 = 0x800


class Upload(NamedTuple):
    """One upload, and who handed it in."""

    id: str
    students: tuple[Student, ...]
    earlier_score: float | None
    list_upload: Callable[[], Listing]
    origin: Origin
    earlier_points: tuple[tuple[str, float], ...]


class _Contents(NamedTuple):
    folder: str
    items: Items
    listed: dict[str, Listed] | None


@contextlib.contextmanager
def open_class(
    export: Path,
    solution_name: str,
    *ignored: Path,
    layout: Layout | None = None,
    with_times: bool = False,
) -> Iterator[list[Upload]]:
    """`ignored` are the staff's own files and folders, which may lie among the students'."""
    if not export.exists():
        raise GradepropError(f"{export} does not exist")
    export = export.resolve()
    with contextlib.ExitStack() as stack:
        if export.is_dir():
            folder, items, listed = _from_folder(export, {path.resolve() for path in ignored})
        else:
            try:
                archive = stack.enter_context(zipfile.ZipFile(export))
                folder, items, listed = _from_zip(archive, solution_name)
            except ZIP_ERRORS as error:
                raise GradepropError(f"{export} is not a folder or a whole zip: {error}") from None
        if not items:
            raise GradepropError(f"{export} holds no submissions")
        is_one_clone = solution_name in items and _item(export).is_clone
        if not listed and (VERSION_FILE in items or [*items] == [solution_name] or is_one_clone):
            # One student's upload. Under its file's name, each latecomer would replace the last.
            folder, items = export.parent.name, {export.name: _item(export)}
        if listed or layout == "folders":
            found = _one_each(items, listed)
        elif layout == "git" or (not layout and _are_clones(items)):
            found = read_clones(items, folder, with_times=with_times)
        elif layout == "gradescope":
            refuse(f"it has no {FILENAME}")
        elif lms := layout or lms_that_named(items):
            found = read_lms(lms, items, is_certain=bool(layout))
        else:
            _require_one_each(items, solution_name)
            found = _one_each(items, None)
        yield _with_ids(found, listed or {})


def _from_folder(export: Path, ignored: Collection[Path]) -> _Contents:
    def entries(folder: Path) -> list[Path]:
        return [p for p in folder.iterdir() if _is_entry(p.name) and p.resolve() not in ignored]

    # Deeper down, a file of that name would be a student's own.
    inner = [path for path in entries(export) if (path / FILENAME).is_file()]
    if len(inner) == 1 and (len(entries(export)) == 1 or inner[0].name.endswith("_export")):
        export = export if (export / FILENAME).is_file() else inner[0]
    listed = None
    if (export / FILENAME).is_file():
        with (export / FILENAME).open("rb") as file:
            listed = read_export_metadata(file)
    return _Contents(export.name, {path.name: _item(path) for path in entries(export)}, listed)


def _item(path: Path) -> Item:
    is_folder = path.is_dir()
    return Item(partial(_list_entry, path), is_folder, is_folder and (path / ".git").is_dir(), path)


def _list_entry(path: Path) -> Listing:
    if path.is_symlink() or not (path.is_dir() or path.is_file()):
        raise SubmissionError(f"{path.name} is a link or a device, and not a file or a folder.")
    return list_folder(path) if path.is_dir() else list_file(path)


def _from_zip(archive: zipfile.ZipFile, solution_name: str) -> _Contents:
    named = ((_name_of(info), info) for info in archive.infolist())
    members = {name: info for name, info in named if not _is_clutter(name.partition("/")[0])}
    top = next(iter(members), "").partition("/")[0]
    is_wrapped = (
        all(name.startswith(f"{top}/") for name in members)
        and f"{top}/{solution_name}" not in members
        and not MOODLE.fullmatch(top)
    )
    prefix = f"{top}/" if is_wrapped else ""
    listed = None
    if prefix + FILENAME in members:
        with archive.open(members[prefix + FILENAME]) as file:
            listed = read_export_metadata(file)
    grouped: dict[str, dict[str, zipfile.ZipInfo]] = defaultdict(dict)
    folders = set()
    for name, info in members.items():
        entry, slash, rest = name.removeprefix(prefix).partition("/")
        if _is_entry(entry):
            grouped[entry][rest or entry] = info
            folders |= {entry} if slash else set()
    items = {
        entry: Item(partial(list_members, archive, own), entry in folders, ".git/HEAD" in own)
        for entry, own in grouped.items()
    }
    return _Contents(prefix.rstrip("/"), items, listed)


def _name_of(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & _NAME_IS_UTF8:  # Many programs write UTF-8 without saying so.
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _is_clutter(name: str) -> bool:
    """Moodle needs two names, so a student who has one is often given a dot as the first."""
    return is_clutter(name) and not name.startswith(". ")


def _is_entry(name: str) -> bool:
    return bool(name) and not _is_clutter(name) and name not in (FILENAME, *_LEFT_BY_THE_SYSTEM)


def _are_clones(items: Items) -> bool:
    """In a plain folder too, some students may have handed in their .git."""
    uploads = [i for name, i in items.items() if i.is_folder or name.endswith((".py", ".zip"))]
    return bool(uploads) and all(item.is_clone for item in uploads) and not lms_that_named(items)


def _require_one_each(items: Items, solution_name: str) -> None:
    """Refuses what would make a student of each file, or one student of a whole class."""
    files = sorted(name for name, item in items.items() if not item.is_folder)
    if tables := [name for name in files if name.lower().endswith((".csv", ".html"))]:
        refuse(f"{some_of(tables)} is no student's code; move that out")
    owners = {name.removesuffix(solution_name) for name in files if name.endswith(solution_name)}
    for name in (name for name in files if not name.endswith(solution_name)):
        starts = (name[: separator.end()] for separator in re.finditer(r"[-_ ]", name))
        for owner in owners.intersection(starts):
            refuse(
                f"{owner}{solution_name} and {name} look like one student's, but are not named as "
                "Canvas, Moodle or Blackboard would. Put each student's files in a folder"
            )
    if len(items) == 1 and (path := next(iter(items.values())).path) and _holds_a_class(path):
        refuse(f"the download seems to be {path}; pass that instead")


def _holds_a_class(path: Path) -> bool:
    names = [entry.name for entry in path.iterdir()] if path.is_dir() else []
    with contextlib.suppress(*ZIP_ERRORS), zipfile.ZipFile(path) as archive:
        names = [name.partition("/")[0] for name in archive.namelist()]
    has_clones = sum((path / name / ".git").is_dir() for name in names) > 1
    return has_clones or (bool(names) and all(lms_that_named([name]) for name in names))


def _one_each(items: Items, listed: dict[str, Listed] | None) -> list[Found]:
    uploads = {name: item.list_files for name, item in items.items()}
    # A listed submission with no folder is graded as empty, so that nobody drops out unseen.
    uploads |= dict.fromkeys((listed or {}).keys() - {name.lower() for name in items}, dict)
    stems = {
        name: re.sub(r"(?i)\.(py|zip|py\.txt|pdf|ipynb(\.json|\.txt)?)$", "", name)
        for name in uploads
    }
    with_code = {stems[name].lower() for name in stems if not name.lower().endswith(".pdf")}
    write_ups = {n for n in stems if n.lower().endswith(".pdf") and stems[n].lower() in with_code}
    names = sorted(uploads.keys() - write_ups)
    counts, found = Counter(stems[name].lower() for name in names), []
    for name in names:
        label = stems[name] if counts[stems[name].lower()] == 1 else name
        known = (listed or {}).get(name.lower())
        origin = Origin(submitted=known.submitted) if known else Origin("folders", label, label)
        found.append(Found(label, origin, uploads[name]))
    return found


def _with_ids(found: list[Found], listed: dict[str, Listed]) -> list[Upload]:
    uploads, taken = [], set[str]()
    for label, origin, list_files in found:
        origin = origin.encodable()
        known = listed.get(label.lower(), Listed((Student(origin.name or label),), None))
        id = _safe_filename(label)
        while id.lower() in taken:
            id += "_"
        taken.add(id.lower())
        uploads.append(Upload(id, known.students, known.score, list_files, origin, known.points))
    return uploads


def _safe_filename(label: str) -> str:
    name = PurePosixPath(re.sub(r'[\x00-\x1f<>:"\\|?*\ud800-\udfff]', "_", label)).name
    return name.encode()[:180].decode(errors="ignore")
