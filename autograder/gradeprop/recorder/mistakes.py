"""Making a whole wrong solution of a known mistake."""

import ast
import functools
import hashlib
import re
import textwrap

from gradeprop.api import Mistake, Variant
from gradeprop.errors import AuthoringError
from gradeprop.recorder.dependencies import require_parsable
from gradeprop.recorder.reference import without_docstrings


def stable_name(mistake: Mistake) -> str:
    """Changes with the mistake, but not with its hint or with the rest of the reference."""
    return f"{mistake.name}-{hashlib.sha256(repr(mistake.change).encode()).hexdigest()[:8]}"


def apply(mistake: Mistake | Variant, source: str) -> str:
    """A docstring repeats the formula, so a change must match the code alone."""
    source = without_docstrings(source)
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
        require_parsable(changed)
    except SyntaxError as error:
        problem = (
            f"the changed reference does not parse: {error.msg}, at {(error.text or '').strip()!r}"
        )
        raise AuthoringError(mistake.where, problem) from None
    return changed


def _span(mistake: Mistake | Variant, source: str) -> tuple[int, int]:
    if not mistake.inside:
        return 0, len(source)
    node: ast.Module | ast.FunctionDef | ast.ClassDef = _parsed(source)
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


_parsed = functools.lru_cache(maxsize=8)(ast.parse)
