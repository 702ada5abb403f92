"""`gradeprop new`: an assignment from the template, or from another course."""

import importlib.util
import keyword
import re
from pathlib import Path

from gradeprop.errors import GradepropError
from gradeprop.files import write_atomically
from gradeprop.model.solution import files_of, write_files
from gradeprop.recorder.course import Assignment, course_around, find_assignment

_TEMPLATE = Assignment(Path(__file__).with_name("template"), "NAME")
_IGNORED = "__pycache__/ .*_cache/ .gradeprop/ .venv/ dist/ /*.zip /reproduce_*.py /results.json"
# These are the other course's: its seed's inputs, and its list of handouts.
_NOT_COPIED = ("drawn", "handouts.txt", "__pycache__")


def start_assignment(start: Path, name: str, origin: Path | None) -> Assignment:
    root = course_around(start) or start
    assignment = Assignment(root.resolve(), name)
    source = _find_source(origin, name) if origin else _TEMPLATE
    _require_free(assignment)
    assignment.seed_file.parent.mkdir(exist_ok=True)
    assignment.secret_seed()
    for old, new in (
        (source.public_folder, assignment.public_folder),
        (source.staff_folder, assignment.staff_folder),
    ):
        for path in (path.relative_to(old) for path in old.rglob("*") if path.is_file()):
            if not any(part in _NOT_COPIED or part.startswith(".") for part in path.parts):
                content = _renamed_in(path, (old / path).read_bytes(), source.name, name)
                filename = _renamed_in(path, path.name.encode(), source.name, name).decode()
                folders = (name if part == source.name else part for part in path.parent.parts)
                write_atomically(new.joinpath(*folders, filename), content)
    if not (root / ".gitignore").exists():
        write_atomically(root / ".gitignore", f"{_IGNORED} ".replace(" ", "\n").encode())
    write_files(files_of(assignment.reference().stubs(), name), assignment.public_folder)
    return assignment


def _find_source(origin: Path, name: str) -> Assignment:
    """`origin` is a course, or one assignment's folder in it."""
    origin = origin.resolve()
    if origin.parent.name in ("assignments", "reference"):
        return find_assignment(origin.parents[1], origin.name)
    return find_assignment(origin, name)


def _require_free(assignment: Assignment) -> None:
    name = assignment.name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or keyword.iskeyword(name):
        raise GradepropError(f"{name!r} cannot name a Python file: use letters, digits and _")
    if name in (
        "experiment",
        "hidden_checks",
        "mistakes",
        "strategies",
    ) or importlib.util.find_spec(name):
        raise GradepropError(f"{name!r} is the name of another Python module; choose another")
    for folder in (assignment.public_folder, assignment.staff_folder):
        if folder.exists():
            raise GradepropError(f"{folder} exists already")


def _renamed_in(path: Path, content: bytes, old: str, new: str) -> bytes:
    """Only where the name is the module's: a function may have the same one."""
    if old == new or path.suffix not in (".py", ".md", ".toml", ".ipynb"):
        return content
    replacements = {
        rf"\b(test_)?{old}\.(py|ipynb)\b": rf"\g<1>{new}.\g<2>",
        rf"\bfrom (test_)?{old} import\b": rf"from \g<1>{new} import",
        rf"\bfrom {old}\.": f"from {new}.",
        rf"(?m)^import {old} as\b": f"import {new} as",
        rf"(?m)^import {old}\b": f"import {new} as {old}",
    }
    for pattern, replacement in replacements.items():
        content = re.sub(pattern.encode(), replacement.encode(), content)
    return content
