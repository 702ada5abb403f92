"""assignment.toml."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec

from gradeprop.errors import AuthoringError

Visibility = Literal["visible", "after_due_date", "after_published", "hidden"]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e6)]
Percent = Annotated[float, msgspec.Meta(ge=0, le=100)]


class Table(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """A misspelt key is an error, never a silent default."""


class Exercise(Table, frozen=True):
    title: str
    builds_on: tuple[str, ...] = ()
    banned: tuple[str, ...] = ()
    points: Amount | None = None
    drop: bool = False


class Limits(Table, frozen=True):
    check_seconds: Positive = 5
    total_seconds: Positive = 480
    memory_mb: Annotated[int, msgspec.Meta(ge=16)] = 300
    # Gradescope itself takes no more than 100.
    upload_mb: Annotated[float, msgspec.Meta(gt=0, le=100)] = 20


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


class Config(Table, frozen=True):
    title: str
    exercises: dict[str, Exercise]
    total: Amount = 100
    packages: tuple[str, ...] = ("numpy",)
    experiment_packages: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    handout: tuple[str, ...] = ()
    limits: Limits = Limits()
    policy: Policy = Policy()

    def prerequisites(self, exercise: str) -> list[str]:
        """Everything that an exercise builds on, directly or not, in the handout's order."""
        direct = self.exercises[exercise].builds_on
        needed = {*direct, *(name for parent in direct for name in self.prerequisites(parent))}
        return [name for name in self.exercises if name in needed]


def read_config(path: Path) -> Config:
    try:
        text = path.read_text(encoding="utf-8-sig")
        config = msgspec.convert(tomllib.loads(text), Config)
    except FileNotFoundError:
        raise AuthoringError(path, "the file is missing") from None
    except UnicodeDecodeError:
        raise AuthoringError(path, "the file is not UTF-8; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise AuthoringError(path, f"not valid TOML: {error}") from None
    except msgspec.ValidationError as error:
        raise _rejected(path, text, str(error)) from None
    earlier: set[str] = set()
    for name, exercise in config.exercises.items():
        for parent in set(exercise.builds_on) - earlier:
            problem = f"{name!r} builds on {parent!r}, which is not an earlier exercise"
            raise AuthoringError(line_of(path, f"exercises.{name}"), problem)
        earlier.add(name)
    return config


def line_of(path: Path, key: str) -> str:
    """`path:line` of the first line that sets `key` or opens that table."""
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    pattern = re.compile(rf"\s*\[?{re.escape(key)}\s*[=\]]")
    numbers = (number for number, line in enumerate(lines, 1) if pattern.match(line))
    return f"{path}:{next(numbers, 1)}"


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
