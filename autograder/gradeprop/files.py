"""Files: digests, zips, and writing so that nobody ever sees half of one."""

import functools
import hashlib
import io
import os
import secrets
import site
import stat
import sys
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

from gradeprop.errors import AuthoringError

PACKAGE_FOLDER = Path(__file__).parent


def digest(parts: Iterable[bytes], length: int = 12) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(b"%d:" % len(part))
        hashed.update(part)
    return hashed.hexdigest()[:length]


@functools.cache
def engine_digest() -> str:
    """Changes with any of gradeprop's own code."""
    paths = sorted(path for glob in ("*.py", "*/*.py") for path in PACKAGE_FOLDER.glob(glob))
    return digest(path.read_bytes().replace(b"\r\n", b"\n") for path in paths)


@functools.cache
def environment_digest() -> str:
    """Of the engine, Python and the version of every installed library."""
    folders = map(Path, (*site.getsitepackages(), site.getusersitepackages()))
    installed = sorted(path.name for folder in folders for path in folder.glob("*-info"))
    return key_of(engine_digest(), sys.version, installed)


def read_source(path: Path) -> str:
    try:
        return as_source(path.read_bytes(), path)
    except FileNotFoundError:
        raise AuthoringError(path, "the file is missing") from None


def as_source(content: bytes, path: Path) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise AuthoringError(path, "the file is not UTF-8; save it as UTF-8") from None


def write_atomically(
    path: Path, content: bytes | Iterable[bytes], *, private: bool = False
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    mode = 0o600 if private else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def zipped(files: Mapping[str, bytes], executable: Collection[str] = ()) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(name)
            info.create_system = 3  # Unix, or a zip built on Windows would lose its modes.
            info.external_attr = (stat.S_IFREG | (0o755 if name in executable else 0o644)) << 16
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def unzipped(content: bytes) -> dict[str, bytes]:
    """For the staff's own zips. A student's goes through `grading.uploads`."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {
            info.filename: archive.read(info) for info in archive.infolist() if not info.is_dir()
        }


def key_of(*values: object) -> str:
    """A cache's key for plain data, too long for anyone to find two that have the same."""
    return digest([msgspec.msgpack.encode(values)], 32)


def possible_saves(*folders: Path, recursive: bool) -> Iterator[object]:
    """Yields after each save, until Ctrl-C, and each second for mounts that send no events."""
    import watchfiles

    return watchfiles.watch(
        *folders,
        recursive=recursive,
        step=10,  # An editor's save can be several writes. So many quiet milliseconds end one.
        rust_timeout=1000,
        yield_on_timeout=True,
        raise_interrupt=False,
    )
