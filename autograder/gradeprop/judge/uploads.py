"""Listing the files of a folder or a zip, without trusting either."""

import io
import os
import posixpath
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gradeprop.errors import SubmissionError

MAX_ZIP_BYTES = 100 * 2**20
# Reading and parsing more than this of a file, just to choose the solution, would take too long.
MAX_SOURCE_BYTES = 2**18
MAX_ENTRIES = 50_000
MAX_DEPTH = 32

_CLUTTER = {"__MACOSX", "__pycache__", "site-packages", "node_modules"}
_ZIP_ENTRY_MARK = b"PK\x01\x02"
# Python inflates other methods in one piece, however large the result.
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    ValueError,
    OSError,
    OverflowError,
    RuntimeError,
)


class Entry(NamedTuple):
    size: int
    read: Callable[[], bytes]


Listing = dict[PurePosixPath, Entry]


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in _CLUTTER


def list_file(path: Path) -> Listing:
    return {PurePosixPath(path.name): Entry(path.stat().st_size, path.read_bytes)}


def listing_of(files: Mapping[str, bytes]) -> Listing:
    return {PurePosixPath(name): Entry(len(data), data.__bytes__) for name, data in files.items()}


def list_folder(root: Path, *, skips_links: bool = False) -> Listing:
    """Links are never followed: the judge can read what the student may not."""
    listing: Listing = {}
    for count, (name, entry) in enumerate(_walk(root, PurePosixPath())):
        _require_within_limits(count, name)
        if entry.is_symlink() and not skips_links:
            _require_inside(name, str(Path(entry).readlink()))
        elif entry.is_file(follow_symlinks=False):
            listing[name] = Entry(entry.stat().st_size, Path(entry).read_bytes)
    return listing


def list_zip(archive: Entry) -> Listing:
    if archive.size > MAX_ZIP_BYTES:
        raise SubmissionError(
            f"The zip is larger than {MAX_ZIP_BYTES >> 20} MB. Upload only your code."
        )
    content = archive.read()
    _require_within_limits(content.count(_ZIP_ENTRY_MARK), PurePosixPath())
    try:
        opened = zipfile.ZipFile(io.BytesIO(content))
    except ZIP_ERRORS as error:
        raise _damaged(error) from None
    return list_members(opened, {info.filename: info for info in opened.infolist()})


def list_members(archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo]) -> Listing:
    """Some members of an open zip, under the given names."""
    named = {PurePosixPath(name.replace("\\", "/")): info for name, info in members.items()}
    virtualenvs = {name.parent for name in named if name.name == "pyvenv.cfg" and name.parent.parts}
    listing: Listing = {}
    for count, (name, info) in enumerate(named.items()):
        _require_within_limits(count, name)
        if name.is_absolute() or ".." in name.parts or re.match("[A-Za-z]:/", str(name)):
            raise SubmissionError(f"The zip has a path that leads out of it: {str(name)[:200]!r}.")
        is_folder = info.filename.endswith(("/", "\\")) or not name.parts
        if (
            is_folder
            or any(map(is_clutter, name.parts))
            or not virtualenvs.isdisjoint(name.parents)
        ):
            continue
        if stat.S_ISLNK(info.external_attr >> 16):
            _require_inside(name, _read_member(archive, info, 4096).decode(errors="replace"))
        else:
            listing[name] = Entry(
                info.file_size, partial(_read_member, archive, info, info.file_size)
            )
    return listing


def _walk(folder: Path, prefix: PurePosixPath) -> Iterator[tuple[PurePosixPath, os.DirEntry[str]]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_clutter(entry.name):
                continue
            yield prefix / entry.name, entry
            if entry.is_dir(follow_symlinks=False) and not _is_environment(Path(entry)):
                yield from _walk(Path(entry), prefix / entry.name)


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _read_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo, limit: int) -> bytes:
    if info.compress_type not in _BOUNDED_METHODS:
        raise SubmissionError("The zip uses an unusual compression. Make it with `gradeprop pack`.")
    try:
        with archive.open(info) as member:
            return member.read(limit + 1)[:limit]
    except ZIP_ERRORS as error:
        raise _damaged(error) from None


def _require_within_limits(count: int, name: PurePosixPath) -> None:
    if count > MAX_ENTRIES:
        raise SubmissionError(f"The upload has over {MAX_ENTRIES:,} files. Upload only your code.")
    if len(name.parts) > MAX_DEPTH:
        raise SubmissionError(f"The upload has folders nested more than {MAX_DEPTH} deep.")


def _require_inside(link: PurePosixPath, target: str) -> None:
    resolved = PurePosixPath(posixpath.normpath(link.parent / target))
    if resolved.is_absolute() or ".." in resolved.parts:
        raise SubmissionError(f"{str(link)!r} is a link out of the upload. Upload the file itself.")


def _damaged(error: Exception) -> SubmissionError:
    return SubmissionError(f"The zip is damaged or encrypted ({str(error)[:200]}). Make it again.")
