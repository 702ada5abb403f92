"""Declaring checks, stand-ins and known mistakes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Function = Callable[..., Any]


class Check(NamedTuple):
    """A strategy and the function that observes a solution on its inputs."""

    exercise: str
    strategy: SearchStrategy[Any]
    observe: Function
    points: float
    gradient: float | None
    device: float | None
    dtype: float | None
    constants: Sequence[str]
    law: Function | None
    gradient_of: Function | None
    prepare: Function | None
    magnitude: Function | None
    cases: Sequence[Mapping[str, Any]]
    examples: int
    speed: float | None
    leaderboard: str | None
    timeout_hint: str | None

    @property
    def name(self) -> str:
        return self.observe.__name__

    @property
    def where(self) -> str:
        return f"{self.observe.__code__.co_filename}:{self.observe.__code__.co_firstlineno}"


class StandIn(NamedTuple):
    """A library call that replaces a student's failed function in later exercises."""

    exercise: str
    name: str


def check(
    exercise: str,
    strategy: SearchStrategy[Any],
    *,
    points: float,
    gradient: float | None = None,
    device: float | None = None,
    dtype: float | None = None,
    constants: Sequence[str] = (),
    law: Function | None = None,
    gradient_of: Function | None = None,
    prepare: Function | None = None,
    magnitude: Function | None = None,
    cases: Sequence[Mapping[str, Any]] = (),
    examples: int = 30,
    speed: float | None = None,
    leaderboard: str | None = None,
    timeout_hint: str | None = None,
) -> Callable[[Function], Check]:
    """Make a check of `def test_name(solution, **inputs)`. docs/authoring.md has the options."""

    def declare(observe: Function) -> Check:
        return Check(
            exercise=exercise,
            strategy=strategy,
            observe=observe,
            points=points,
            gradient=_points_of(gradient),
            device=_points_of(device),
            dtype=_points_of(dtype),
            constants=constants,
            law=law,
            gradient_of=gradient_of,
            prepare=prepare,
            magnitude=magnitude,
            cases=cases,
            examples=examples,
            speed=speed,
            leaderboard=leaderboard,
            timeout_hint=timeout_hint,
        )

    return declare


def stand_in(exercise: str) -> Callable[[Function], StandIn]:
    """When `exercise` has failed, use this in place of the student's definition of that name."""
    return lambda definition: StandIn(exercise, definition.__name__)


def _points_of(option: float | None) -> float | None:
    return None if option is None or option is False else float(option)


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
