"""assignment.toml."""

import difflib
import fnmatch
import functools
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec

from gradeprop.errors import AuthoringError, GradepropError, Problems
from gradeprop.files import read_source

Visibility = Literal["visible", "after_due_date", "after_published", "hidden"]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e6)]
Percent = Annotated[float, msgspec.Meta(ge=0, le=100)]
# Gradescope itself takes no more than 100.
Megabytes = Annotated[float, msgspec.Meta(gt=0, le=100)]

_READ_WITH = {".safetensors": ["safetensors", "torch"], ".pt": ["torch"], ".pth": ["torch"]}


class Table(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """A misspelt key is an error, never a silent default."""


class Exercise(Table, frozen=True):
    title: str
    builds_on: tuple[str, ...] = ()
    banned: tuple[str, ...] = ()
    points: Amount | None = None
    drop: bool = False
    # Marked by hand, out of `points`.
    written: bool = False
    # Its points are beyond the total.
    bonus: bool = False
    # A file that students hand in beside their code, such as weights, and its greatest size.
    upload: str = ""
    upload_mb: Megabytes = 10

    @property
    def is_autograded(self) -> bool:
        return not (self.drop or self.written)


class Limits(Table, frozen=True):
    check_seconds: Positive = 5
    total_seconds: Positive = 480
    memory_mb: Annotated[int, msgspec.Meta(ge=16)] = 300
    upload_mb: Megabytes = 20


class LatePenalty(Table, frozen=True):
    percent_per_day: Percent
    grace_minutes: Amount = 0
    max_percent: Percent = 100


class Policy(Table, frozen=True):
    visibility: Visibility = "visible"
    hidden_visibility: Visibility | None = None
    partial_credit: bool = False
    leaderboard: bool = False
    late: LatePenalty | None = None
    max_attempts: Annotated[int, msgspec.Meta(ge=1)] | None = None
    max_attempts_per_day: Annotated[int, msgspec.Meta(ge=1)] | None = None


class Config(Table, frozen=True, dict=True):
    title: str
    exercises: dict[str, Exercise]
    # Names that stand for a list in an exercise's `banned`.
    bans: dict[str, tuple[str, ...]] = {}
    # The prices of edges, by name, where they differ from the default.
    edges: dict[str, Amount] = {}
    total: Amount = 100
    packages: tuple[str, ...] = ("numpy",)
    experiment_packages: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    handout: tuple[str, ...] = ()
    github_workflow: bool = False
    limits: Limits = Limits()
    policy: Policy = Policy()

    @functools.cached_property
    def prerequisites(self) -> dict[str, list[str]]:
        """Everything that each exercise builds on, directly or not, in the handout's order."""
        found: dict[str, list[str]] = {}
        for name, exercise in self.exercises.items():
            needed = {n for parent in exercise.builds_on for n in (parent, *found[parent])}
            found[name] = [earlier for earlier in found if earlier in needed]
        return found

    @property
    def written(self) -> dict[str, float]:
        """The points of each exercise that is marked by hand."""
        return {n: e.points or 0 for n, e in self.exercises.items() if e.written and not e.drop}

    @property
    def uploads(self) -> dict[str, float]:
        """The files that students hand in beside their code, with each one's limit in MB."""
        return {e.upload: e.upload_mb for e in self.exercises.values() if e.upload and not e.drop}

    @property
    def autograded_total(self) -> float:
        """Without what is marked by hand, and without bonus points."""
        by_hand = (points for n, points in self.written.items() if not self.exercises[n].bonus)
        return round(self.total - sum(by_hand), 6)

    def hands_out(self, name: str) -> bool:
        return any(covers(pattern, name) for pattern in self.handout)

    def find_exercise(self, typed: str) -> str:
        """By its name or its number."""
        numbered = enumerate(self.exercises.items(), 1)
        graded = {
            str(number): name for number, (name, exercise) in numbered if exercise.is_autograded
        }
        known = graded | {name.lower(): name for name in graded.values()}
        if found := known.get(typed.lower().replace("-", "_")):
            return found
        guesses = difflib.get_close_matches(typed, graded.values(), n=1)
        advice = (
            f"did you mean {guesses[0]}?" if guesses else f"there are: {', '.join(graded.values())}"
        )
        raise GradepropError(f"no graded exercise is named {typed!r}; {advice}")


def covers(pattern: str, name: str) -> bool:
    """Whether an entry of `handout` names this file."""
    pattern = pattern.replace("\\", "/").removeprefix("./").rstrip("/")
    return name == pattern or name.startswith(f"{pattern}/") or fnmatch.fnmatchcase(name, pattern)


def read_config(path: Path, problems: Problems | None = None) -> Config:
    """With `problems`, a bad setting goes there and is left out, so that others can be found."""
    text, found = read_source(path), problems or Problems()
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise AuthoringError(path, f"not valid TOML: {error}") from None
    for rejection in list(_take_out_rejected(table)):
        found.messages.append(str(_rejected(path, text, rejection)))
    config, exercises = msgspec.convert(table, Config), dict[str, Exercise]()
    for name, exercise in config.exercises.items():
        for parent in (parent for parent in exercise.builds_on if parent not in exercises):
            problem = f"{name!r} builds on {parent!r}, which is not an earlier exercise"
            found.add(line_of(path, f"exercises.{name}"), problem)
        for problem in _faults_of(exercise, config.packages):
            found.add(line_of(path, f"exercises.{name}"), problem)
        banned = (call for ban in exercise.banned for call in config.bans.get(ban, [ban]))
        exercises[name] = msgspec.structs.replace(
            exercise,
            builds_on=tuple(parent for parent in exercise.builds_on if parent in exercises),
            banned=tuple(dict.fromkeys(banned)),
        )
    if not problems:
        found.raise_if_any()
    return msgspec.structs.replace(config, exercises=exercises)


def _faults_of(exercise: Exercise, packages: tuple[str, ...]) -> Iterator[str]:
    for package in _READ_WITH.get(Path(exercise.upload).suffix.lower(), ()):
        if package not in packages:
            yield f'reading {exercise.upload} needs "{package}" in `packages`'
    if exercise.written and exercise.points is None:
        yield "a written exercise needs `points`"
    if exercise.upload and not re.fullmatch(r"\w[\w-]*\.(?!py$|zip$|ipynb$)\w+", exercise.upload):
        yield '`upload` names one data file, in no folder, such as "weights.safetensors"'


def line_of(path: Path, key: str) -> str:
    """`path:line` of the first line that sets `key` or opens that table."""
    pattern = re.compile(rf"\s*\[?{re.escape(key)}\s*[=\]]")
    lines = enumerate(read_source(path).splitlines(), 1)
    return f"{path}:{next((number for number, line in lines if pattern.match(line)), 1)}"


def _take_out_rejected(table: dict[str, Any]) -> Iterator[str]:
    """msgspec stops at the first bad setting, so each is tried alone, beside what is required."""
    least: dict[str, Any] = {"title": "", "exercises": {}}

    def rejected(own: dict[str, Any], needed: dict[str, Any], *place: str) -> Iterator[str]:
        for key in dict.fromkeys([*own, *needed]):
            trial = (
                needed | {key: own[key]}
                if key in own
                else {k: needed[k] for k in needed if k != key}
            )
            for name in reversed(place):
                trial = {name: trial}
            try:
                msgspec.convert(least | trial if place else trial, Config)
            except msgspec.ValidationError as error:
                yield str(error)
                own.pop(key, None)
                own |= {key: needed[key]} if key in needed else {}

    tables = {name: own for name, own in table.items() if isinstance(own, dict)}
    for name, exercise in tables.get("exercises", {}).items():
        if isinstance(exercise, dict):
            yield from rejected(exercise, {"title": name}, "exercises", name)
    for name in (
        name for name in ("bans", "edges", "limits", "policy", "exercises") if name in tables
    ):
        yield from rejected(tables[name], {}, name)
    yield from rejected(table, least)


def _rejected(path: Path, text: str, problem: str) -> AuthoringError:
    unknown = re.search(r"unknown field `(.+?)`", problem)
    key = unknown or re.search(r"\.(\w+)`$", problem)
    problem = problem.replace("$.", "").replace("Object", "a table")
    if "Invalid enum value" in problem:
        problem += f" (write one of: {', '.join(get_args(Visibility))})"
    if unknown and unknown[1] in Config.__struct_fields__:
        problem += " (it belongs above the first [table])"
    elif unknown:
        known = [name for table in Table.__subclasses__() for name in table.__struct_fields__]
        for guess in difflib.get_close_matches(unknown[1].lower(), known, n=1):
            problem += f" (did you mean `{guess}`?)"
    is_unambiguous = key and len(re.findall(rf"(?m)^\s*\[?{re.escape(key[1])}\b", text)) == 1
    return AuthoringError(line_of(path, key[1]) if key and is_unambiguous else path, problem)
