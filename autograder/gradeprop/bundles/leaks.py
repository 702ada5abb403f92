"""Refusing a zip that holds solution text from any assignment of the course."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from gradeprop.bundles.archives import unzipped
from gradeprop.course.layout import assignments_of
from gradeprop.course.markers import Reference
from gradeprop.errors import AuthoringError

# Shorter text, such as `return total / count`, turns up by chance.
MIN_CHARACTERS = 40

_SPACE = re.compile(rb"(?:\s|\\[nrt])+")
_LONG_TEXT = re.compile(rb"[^\x00-\x1f]{%d,}" % MIN_CHARACTERS)


def require_no_solutions(root: Path, zip_name: str, files: Mapping[str, bytes]) -> None:
    secrets = {
        text: where
        for assignment in assignments_of(root)
        if assignment.reference_file.exists()
        for text, where in _solution_texts(Reference(assignment.reference_file))
    }
    for name, content in _with_nested(files):
        if name.endswith((".pyc", ".pyo")):
            raise AuthoringError(
                name, f"bytecode could hide a solution, so {zip_name} may not hold it"
            )
        text = b"\0".join(_LONG_TEXT.findall(_squeezed(content)))
        for secret, where in secrets.items():
            if secret in text:
                raise AuthoringError(where, f"this solution text would be in {zip_name}, in {name}")


def _solution_texts(reference: Reference) -> Iterator[tuple[bytes, str]]:
    """From each marked line, the shortest run of lines that is long enough to be no accident."""
    public = _squeezed(reference.stubs().encode())
    for block in reference.blocks:
        lines = [_squeezed(line.encode()) for line in reference.lines[block.begin : block.end - 1]]
        for start in range(len(lines)):
            run = b""
            for line in lines[start:]:
                run += line
                if len(run) >= MIN_CHARACTERS:
                    if run not in public:
                        yield run, f"{reference.path}:{block.begin + start + 1}"
                    break


def _with_nested(files: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
    for name, content in files.items():
        if content.startswith(b"PK\x03\x04"):
            yield from _with_nested({f"{name}/{k}": v for k, v in unzipped(content).items()})
        else:
            yield name, content


def _squeezed(content: bytes) -> bytes:
    """Without white space, even where it is escaped, as in a notebook."""
    return _SPACE.sub(b"", content)
