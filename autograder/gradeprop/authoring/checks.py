"""Declaring checks and stand-ins."""

from __future__ import annotations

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
