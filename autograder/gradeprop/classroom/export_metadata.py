"""submission_metadata.yml of Gradescope's export.

It is read as a stream of events, for two reasons: its histories can run to hundreds of megabytes,
and every scalar must stay text, or a student id such as 0012 would become a number.
"""

import base64
import contextlib
import io
import math
import re
from collections.abc import Iterator
from datetime import datetime
from typing import IO, Any, NamedTuple

import yaml

from gradeprop.errors import GradepropError

FILENAME = "submission_metadata.yml"

_MAX_DEPTH = 64
_NULLS = ("", "~", "null")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Student(NamedTuple):
    name: str
    sid: str = ""
    email: str = ""


class Listed(NamedTuple):
    students: tuple[Student, ...]
    # The autograder's, before any late penalty.
    score: float | None
    # By the id of each check, where gradeprop graded it.
    points: tuple[tuple[str, float], ...] = ()
    submitted: datetime | None = None


def read_export_metadata(file: IO[bytes]) -> dict[str, Listed]:
    try:
        text = _WithoutDocumentMarkers(io.TextIOWrapper(file, "utf-8-sig"))
        events, anchors, listed = yaml.parse(text, _LOADER), dict[str, Any](), {}
        for event in events:
            if isinstance(event, yaml.SequenceStartEvent | yaml.ScalarEvent):
                raise ValueError("it should map submission_ID to that submission's details")
            if isinstance(event, yaml.MappingStartEvent):
                for key, details in _pairs(events, anchors, depth=1):
                    listed[key] = _listed(key, details)
        if not listed:
            raise ValueError("it lists no submissions")
        return listed
    except (yaml.YAMLError, ValueError) as error:
        raise GradepropError(f"{FILENAME} cannot be read: {error}") from None


class _WithoutDocumentMarkers:
    """Real exports have `...` between submissions, which is not valid YAML."""

    name = FILENAME

    def __init__(self, lines: IO[str]) -> None:
        self._lines = lines

    def read(self, size: int = -1, /) -> str:
        lines = self._lines.readlines(size)
        return "".join("\n" if line.rstrip() in ("...", "---") else line for line in lines)


def _pairs(events: Iterator[Any], anchors: dict[str, Any], depth: int) -> Iterator[tuple[str, Any]]:
    while not isinstance(event := next(events), yaml.MappingEndEvent):
        key = _node(event, events, anchors, depth)
        if not isinstance(key, str):
            raise ValueError(f"line {event.start_mark.line + 1} has a key that is not text")
        yield key.removeprefix(":").lower(), _node(next(events), events, anchors, depth)


def _node(event: Any, events: Iterator[Any], anchors: dict[str, Any], depth: int) -> Any:
    value: Any
    if isinstance(event, yaml.ScalarEvent):
        value = "" if event.implicit[0] and event.value in _NULLS else event.value
        if event.tag and event.tag.endswith("binary"):  # Ruby writes some names so.
            value = base64.b64decode(value).decode(errors="replace")
    elif isinstance(event, yaml.AliasEvent):
        return anchors.get(event.anchor or "")
    elif depth > _MAX_DEPTH:
        raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
    elif isinstance(event, yaml.MappingStartEvent):
        value = dict(_pairs(events, anchors, depth + 1))
    else:
        value = []
        while not isinstance(item := next(events), yaml.SequenceEndEvent):
            value.append(_node(item, events, anchors, depth + 1))
    if event.anchor:
        anchors[event.anchor] = value
    return value


def _listed(key: str, details: Any) -> Listed:
    submitters = _field(details, "submitters")
    if not submitters or not isinstance(submitters, list):
        raise ValueError(f"{key} has no list of :submitters")
    rows = [[_field(submitter, field) for field in Student._fields] for submitter in submitters]
    if not all(any(row) and all(isinstance(cell, str) for cell in row) for row in rows):
        raise ValueError(f"{key} has a submitter with no :name, :sid or :email")
    results, score = _field(details, "results"), None
    with contextlib.suppress(TypeError, ValueError, ZeroDivisionError):
        penalty = float(_field(_field(results, "extra_data"), "penalty_percent") or 0)
        score = float(_field(results, "score") or _field(details, "score")) / (1 - penalty / 100)
    is_number = score is not None and math.isfinite(score)
    students, submitted = tuple(Student(*row) for row in rows), None
    with contextlib.suppress(TypeError, ValueError):  # Ruby puts a space before the zone.
        submitted = datetime.fromisoformat(re.sub(r" (?=[Z+-])", "", _field(details, "created_at")))
    return Listed(students, score if is_number else None, tuple(_points(results)), submitted)


def _points(results: Any) -> Iterator[tuple[str, float]]:
    for test in _field(results, "tests") or ():
        id = _field(_field(test, "extra_data"), "id")
        with contextlib.suppress(TypeError, ValueError):
            if id and isinstance(id, str) and math.isfinite(points := float(_field(test, "score"))):
                yield id, points


def _field(mapping: Any, name: str) -> Any:
    return mapping.get(name, "") if isinstance(mapping, dict) else ""
