"""A handout holds only what the TA has named."""

import fnmatch
import json
import re
from collections.abc import Mapping

from gradeprop.course.layout import Assignment
from gradeprop.course.markers import require_no_foreign_markers
from gradeprop.errors import AuthoringError
from gradeprop.grading.solution_file import VERSION_FILE
from gradeprop.records.config import line_of

_LEFT_BY_AN_EDITOR = re.compile(r"(~|\.(bak|orig|rej|old|swp|tmp)|#)$")
_LEFT_BY_GRADING = re.compile(
    rf"(^|/)(grades\.csv|report\.html|results\.json|results/[^/]*\.json|submission_\d+/.*"
    rf"|submission_metadata\.\w+|{VERSION_FILE}|reproduce_\w+\.py|[^/]*-submission[^/]*\.zip"
    r"|(solution|autograder|[^/]*export[^/]*)\.zip)$"
)
_MAX_LISTED = 10


def named_files(assignment: Assignment) -> dict[str, bytes]:
    """The handout's own files. Raises if assignments/NAME holds any other."""
    files, patterns = assignment.public_files(), assignment.config().handout
    where = line_of(assignment.config_file, "handout")
    always = [
        "README.md",
        "requirements.txt",
        "assignment.toml",
        assignment.public_checks_file.name,
    ]
    stray = [name for name in files if not any(_covers(p, name) for p in (*always, *patterns))]
    # A folder or a pattern must not sweep these in.
    private = [
        name
        for name in files
        if name not in patterns
        and (_LEFT_BY_AN_EDITOR.search(name) or _LEFT_BY_GRADING.search(name))
    ]
    if private:
        raise AuthoringError(
            assignment.public_folder,
            f"students get this folder, and {_listed(private)} may hold solutions, hidden checks "
            "or grades; move that out",
        )
    if stray:
        line = json.dumps([*patterns, *stray], ensure_ascii=False)
        raise AuthoringError(
            where,
            f"a handout holds only the files that are named here, and not {_listed(stray)}. Move "
            f"out what students must not see. For the rest, put this above the first [table]:\n"
            f"handout = {line}",
        )
    for pattern in patterns:
        if not any(_covers(pattern, name) for name in (*files, assignment.stubs_file.name)):
            raise AuthoringError(where, f"the handout is to hold {pattern!r}, which is not there")
    _require_unmarked(assignment, files)
    return files


def _covers(pattern: str, name: str) -> bool:
    pattern = pattern.replace("\\", "/").removeprefix("./").rstrip("/")
    return name == pattern or name.startswith(f"{pattern}/") or fnmatch.fnmatchcase(name, pattern)


def _require_unmarked(assignment: Assignment, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        if name.lower().endswith((".py", ".ipynb", ".md", ".qmd", ".rmd", ".tex")):
            lines = content.decode(errors="replace").split("\n")
            require_no_foreign_markers(assignment.public_folder / name, enumerate(lines, 1))


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + more
