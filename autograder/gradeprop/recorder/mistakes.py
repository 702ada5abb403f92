"""The known mistakes of an assignment, each as a whole wrong solution."""

import ast
import contextlib
import hashlib
import re
import sys
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from gradeprop.api import Equivalent, Mistake
from gradeprop.errors import AuthoringError
from gradeprop.recorder.course import Assignment, read_source
from gradeprop.recorder.declarations import blaming
from gradeprop.recorder.reference import Reference
from gradeprop.worker.loading import module_from_source


class Variant(NamedTuple):
    mistake: Mistake
    source: str

    @property
    def key(self) -> str:
        """Changes with the mistake, but not with its hint or with the rest of the reference."""
        digest = hashlib.sha256(repr(dict(self.mistake.change)).encode()).hexdigest()
        return f"{self.mistake.name}-{digest[:8]}"


def load_variants(assignment: Assignment) -> list[Variant]:
    reference, exercises = Reference(assignment.reference_file), assignment.config().exercises
    source = _without_docstrings(reference.solution())
    variants: dict[str, Variant] = {}
    for mistake in _declared(assignment, "MISTAKES", Mistake):
        if mistake.name in variants:
            raise AuthoringError(mistake.where, f"two mistakes are named {mistake.name!r}")
        if mistake.exercise not in exercises:
            raise AuthoringError(mistake.where, f"there is no exercise {mistake.exercise!r}")
        variants[mistake.name] = Variant(mistake, apply(mistake, source))
    return [
        variant for variant in variants.values() if not exercises[variant.mistake.exercise].drop
    ]


def load_equivalents(assignment: Assignment) -> list[Equivalent]:
    return _declared(assignment, "EQUIVALENT", Equivalent)


def apply(mistake: Mistake, source: str) -> str:
    start, stop = _span(mistake, source)
    region = source[start:stop]
    for old, new in mistake.change.items():
        pattern = r"\s*\n\s*".join(
            re.escape(line.strip()) for line in old.split("\n") if line.strip()
        )
        matches = list(re.finditer(pattern, region))
        if len(matches) != 1:
            place = mistake.inside or "the reference"
            raise AuthoringError(
                mistake.where, f"{old!r} occurs {len(matches)} times in {place}, not once"
            )
        before, after = region[: matches[0].start()], region[matches[0].end() :]
        line = before.rpartition("\n")[2]
        indent = line[: len(line) - len(line.lstrip())]
        replacement = textwrap.dedent(new).strip("\n").rstrip().replace("\n", f"\n{indent}")
        region = before + replacement + after
    changed = source[:start] + region + source[stop:]
    try:
        ast.parse(changed)
    except SyntaxError as error:
        problem = (
            f"the changed reference does not parse: {error.msg}, at {(error.text or '').strip()!r}"
        )
        raise AuthoringError(mistake.where, problem) from None
    return changed


def _without_docstrings(source: str) -> str:
    """A docstring repeats the formula, and a change must match the code alone."""
    lines = source.split("\n")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            text = node.body[0]
            if text.lineno > node.lineno and text.end_lineno:
                blank = [""] * (text.end_lineno - text.lineno)
                lines[text.lineno - 1 : text.end_lineno] = [" " * text.col_offset + '""', *blank]
    return "\n".join(lines)


def _span(mistake: Mistake, source: str) -> tuple[int, int]:
    if not mistake.inside:
        return 0, len(source)
    node: ast.Module | ast.FunctionDef | ast.ClassDef = ast.parse(source)
    for name in mistake.inside.split("."):
        definitions = {
            n.name: n for n in node.body if isinstance(n, ast.FunctionDef | ast.ClassDef)
        }
        if name not in definitions:
            raise AuthoringError(mistake.where, f"the reference has no {mistake.inside!r}")
        node = found = definitions[name]
    lines = source.split("\n")
    start = sum(len(line) + 1 for line in lines[: found.lineno - 1])
    return start, len("\n".join(lines[: found.end_lineno]))


def _declared(assignment: Assignment, name: str, kind: type) -> list:  # type: ignore[type-arg]
    path = assignment.mistakes_file
    if not path.exists():
        return []
    with blaming(assignment.root, path, "the file"), _public_checks_importable(assignment):
        module = module_from_source("_gradeprop_mistakes", read_source(path), str(path))
    declared = getattr(module, name, [] if kind is Equivalent else None)
    if not isinstance(declared, list) or not all(isinstance(item, kind) for item in declared):
        raise AuthoringError(path, f"{name} must be a list of {kind.__name__.lower()}(...) calls")
    return declared


@contextlib.contextmanager
def _public_checks_importable(assignment: Assignment) -> Iterator[None]:
    """A slow mistake shares its hint with a check."""
    name = assignment.public_checks_file.stem
    was_loaded = name in sys.modules
    sys.path.append(str(assignment.public_folder))
    try:
        yield
    finally:
        sys.path.remove(str(assignment.public_folder))
        if not was_loaded:
            sys.modules.pop(name, None)
