"""Inputs that exploring a class has found, kept in the course as more cases for the grader.

Each is a file named by its check and its content, so two people's finds never conflict in git.
"""

import inspect
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import msgspec

from gradeprop.api import Declaration
from gradeprop.errors import AuthoringError, MisuseError, Problems
from gradeprop.files import digest, write_atomically
from gradeprop.model import codec
from gradeprop.model.recording import format_of
from gradeprop.recorder.cases import CaseMaker
from gradeprop.recorder.course import Assignment

FORMAT = 1


class Found(NamedTuple):
    # The name of the check's function.
    check: str
    # As the strategy drew it, before any `prepare`.
    drawn: bytes

    @property
    def filename(self) -> str:
        return f"{self.check}-{digest([self.drawn])}.msgpack"


class _Stored(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    # Git may take a file without a zero byte for text, and change its line endings.
    binary: bytes = b"\0"
    drawn: bytes


def save(folder: Path, found: Found) -> None:
    write_atomically(folder / found.filename, msgspec.msgpack.encode(_Stored(drawn=found.drawn)))


def read_all(folder: Path, check: str = "*") -> list[Found]:
    return [_read(path) for path in sorted(folder.glob(f"{check}-*.msgpack"))]


def load(assignment: Assignment, declaration: Declaration) -> list[bytes]:
    """As the strategy drew them, before any `prepare`."""
    finds, problems = read_all(assignment.found_folder, declaration.name), Problems()
    signature = inspect.signature(declaration.prepare or declaration.observe)
    for found in finds:
        inputs = codec.decode(found.drawn)
        try:
            signature.bind(None, **inputs)
        except TypeError as error:
            _refuse(assignment, found, f"It has {', '.join(inputs)} ({error}).", problems)
    problems.raise_if_any()
    return [found.drawn for found in finds]


def require_usable(assignment: Assignment, maker: CaseMaker) -> None:
    problems = Problems()
    for found in read_all(assignment.found_folder, maker.declaration.name):
        if reason := rejection(maker, found.drawn):
            _refuse(assignment, found, reason, problems)
        elif not (maker.check.base or maker.case(found.drawn)):
            _refuse(assignment, found, "It is ill-conditioned, or at a kink or tie.", problems)
    problems.raise_if_any()


def require_checks(assignment: Assignment, declared: Collection[str]) -> None:
    """Or renaming a check would silently drop its found inputs."""
    problems = Problems()
    for path in sorted(assignment.found_folder.glob("*.msgpack")):
        if (name := path.stem.rpartition("-")[0]) not in declared:
            problems.add(
                path,
                f"this found input is for a check {name!r}, and there is none. If the check has a "
                "new name, put that before the - in the file's name; or else delete the file",
            )
    problems.raise_if_any()


def rejection(maker: CaseMaker, drawn: bytes) -> str:
    """Why a build would fail with this input, or an empty text."""
    try:
        maker.case(drawn)
    except MisuseError as error:
        return str(error)
    except Exception as error:  # From the course's `prepare`, law or `magnitude`.
        return f"{maker.check.id} raised {type(error).__name__}: {error}"
    return ""


def _refuse(assignment: Assignment, found: Found, reason: str, problems: Problems) -> None:
    problem = f"this found input no longer fits {found.check}; undo the change, or delete the file"
    problems.add(assignment.found_folder / found.filename, f"{problem}.\n{reason}")


def _read(path: Path) -> Found:
    try:
        format_of(content := path.read_bytes(), FORMAT, path)
        drawn = msgspec.msgpack.decode(content, type=_Stored).drawn
        if (found := Found(path.stem.rpartition("-")[0], drawn)).filename == path.name:
            return found
        reason = "its name does not match its content"
    except (msgspec.DecodeError, UnicodeError) as error:
        reason = str(error)
    raise AuthoringError(path, f"the file is damaged ({reason}); restore it, or delete it")
