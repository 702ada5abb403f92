"""Refusing a zip that holds solution text from any assignment of the course."""

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from gradeprop.bundles.archives import unzipped
from gradeprop.course.layout import assignments_of
from gradeprop.course.markers import Reference
from gradeprop.errors import AuthoringError

# Shorter text, such as `return total / count`, turns up by chance.
MIN_CHARACTERS = 40

_MARKER = re.compile(rb"(?im)^[ \t]*#+ *BEGIN[ _-]*SOLUTION")
_SPACE = re.compile(rb"(?:\s|\\[nrt])+")
_LONG_TEXT = re.compile(rb"[^\x00-\x1f]{%d,}" % MIN_CHARACTERS)


def require_no_solutions(root: Path, zip_name: str, files: Mapping[str, bytes]) -> None:
    assignments = [found for found in assignments_of(root) if found.reference_file.exists()]
    secrets = dict(
        pair for a in assignments for pair in _solution_texts(Reference(a.reference_file))
    )
    staff_files = {
        _squeezed(path.read_bytes()): path
        for a in assignments
        for path in (a.hidden_checks_file, a.mistakes_file, a.seed_file, *a.right_solutions())
        if path.exists() and path.read_bytes().strip()
    }
    for name, content in _with_nested(files):
        if name.endswith((".pyc", ".pyo")) or _MARKER.search(content):
            problem = f"it has solution markers or bytecode, so {zip_name} may not hold it"
            raise AuthoringError(name, problem)
        if original := staff_files.get(squeezed := _squeezed(content)):
            raise AuthoringError(original, f"a copy of this would be in {zip_name}, as {name}")
        text = b"\0".join(_LONG_TEXT.findall(squeezed))
        for secret, where in secrets.items():
            if secret in text:
                raise AuthoringError(where, f"this solution text would be in {zip_name}, in {name}")


def _solution_texts(reference: Reference) -> Iterator[tuple[bytes, str]]:
    """From each marked line, the shortest run of lines that is long enough to be no accident."""
    public = _squeezed(reference.stubs().encode())
    lines = [_squeezed(line.encode()) for line in reference.lines]
    for block in reference.blocks:
        marked = lines[block.begin : block.end - 1]
        runs = {start: _long_enough(marked[start:]) for start in range(len(marked))}
        if marked and not runs[0]:  # A short solution is known by the text that leads up to it.
            runs[0] = b"".join([*lines[: block.begin - 1], *marked])[-MIN_CHARACTERS:]
        for start, run in runs.items():
            if len(run) >= MIN_CHARACTERS and run not in public:
                yield run, f"{reference.path}:{block.begin + start + 1}"


def _long_enough(lines: list[bytes]) -> bytes:
    return next((run for run in itertools.accumulate(lines) if len(run) >= MIN_CHARACTERS), b"")


def _with_nested(files: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
    for name, content in files.items():
        if content.startswith(b"PK\x03\x04"):
            yield from _with_nested({f"{name}/{k}": v for k, v in unzipped(content).items()})
        else:
            yield name, content


def _squeezed(content: bytes) -> bytes:
    """Without white space, even where it is escaped, as in a notebook."""
    return _SPACE.sub(b"", content)
