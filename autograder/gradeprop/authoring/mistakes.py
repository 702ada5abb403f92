"""Declaring known mistakes, and mutants that change nothing."""

import sys
from collections.abc import Mapping
from typing import NamedTuple


class Mistake(NamedTuple):
    name: str
    exercise: str
    hint: str
    change: Mapping[str, str]
    inside: str | None
    times_out: bool
    where: str


class Equivalent(NamedTuple):
    mutant: str
    reason: str
    where: str


def mistake(
    name: str,
    *,
    exercise: str,
    hint: str,
    change: Mapping[str, str],
    inside: str | None = None,
    times_out: bool = False,
) -> Mistake:
    """A known mistake: the reference with each key of `change` replaced by its value."""
    return Mistake(name, exercise, hint, change, inside, times_out, _caller())


def equivalent(mutant: str, reason: str) -> Equivalent:
    """Excuse a mutant, by the label that `verify --mutate` prints, that no input can expose."""
    return Equivalent(mutant, reason, _caller())


def _caller() -> str:
    """The line of the list, also when a helper of the TA's makes the call."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_back.f_code.co_filename == frame.f_code.co_filename:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
