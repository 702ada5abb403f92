"""What a course's files call: declaring checks, stand-ins and known mistakes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    import torch
    from hypothesis.strategies import SearchStrategy

Function = Callable[..., Any]


class Declaration(NamedTuple):
    """One use of `@check`. Options such as `gradient` make several checks of it."""

    exercise: str
    strategy: SearchStrategy[Any] | None
    observe: Function
    points: float
    cases: Sequence[Mapping[str, Any]]
    examples: int
    prepare: Function | None
    magnitude: Function | None
    timeout_hint: str | None
    edges: Mapping[str, Function]
    ordinary: Sequence[str]
    # Those that belong to a kind of check.
    options: Mapping[str, Any]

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


class Mistake(NamedTuple):
    name: str
    exercise: str
    hint: str
    change: dict[str, str]
    inside: str | None
    times_out: bool
    where: str
    # "slip", "formula", or empty.
    severity: str = ""


class Variant(NamedTuple):
    name: str
    exercise: str
    change: dict[str, str]
    inside: str | None
    where: str


class Equivalent(NamedTuple):
    mutant: str
    reason: str
    where: str


def check(
    exercise: str,
    strategy: SearchStrategy[Any] | None = None,
    *,
    points: float,
    cases: Sequence[Mapping[str, Any]] = (),
    examples: int = 30,
    prepare: Function | None = None,
    magnitude: Function | None = None,
    timeout_hint: str | None = None,
    edges: Mapping[str, Function] | None = None,
    ordinary: Sequence[str] = (),
    **options: Any,
) -> Callable[[Function], Declaration]:
    """Make a check of `def test_name(solution, **inputs)`.

    The other options are `gradient`, `constants`, `device`, `dtype`, `law`, `gradient_of`, `speed`,
    `memory`, `metric`, `at_most`, `at_least`, `seconds` and `leaderboard`.
    docs/authoring.md explains them all.
    """
    chosen = {name: v for name, v in options.items() if v is not None and v is not False}
    count = 0 if strategy is None else examples
    return lambda observe: Declaration(
        exercise,
        strategy,
        observe,
        points,
        cases,
        count,
        prepare,
        magnitude,
        timeout_hint,
        edges or {},
        [ordinary] if isinstance(ordinary, str) else ordinary,
        chosen,
    )


def stand_in(exercise: str) -> Callable[[Function], StandIn]:
    """When `exercise` has failed, use this in place of the student's definition of that name."""
    return lambda definition: StandIn(exercise, definition.__name__)


def unless_default(*arguments: Any, default: Any = None) -> tuple[Any, ...]:
    """The arguments less the last ones that equal `default`, so that the student's are used."""
    while arguments and type(arguments[-1]) is type(default) and arguments[-1] == default:
        arguments = arguments[:-1]
    return arguments


class Broken(NamedTuple):
    """False, with a reason."""

    reason: str

    def __bool__(self) -> bool:
        return False


def broken(reason: str) -> Broken:
    """For a law to return in place of False. The student reads `reason`."""
    return Broken(str(reason))


def floats(values: Any) -> torch.Tensor:
    """A float32 tensor, also from whole numbers, for a check's fixed cases."""
    import torch

    return torch.tensor(values, dtype=torch.float32)


def mistake(
    name: str,
    *,
    exercise: str,
    hint: str | None = None,
    change: Mapping[str, str],
    inside: str | None = None,
    times_out: bool = False,
    severity: Literal["slip", "formula"] | None = None,
) -> Mistake:
    """A known mistake: the reference with each key of `change` replaced by its value.

    It needs no hint if a probe says what is wrong, as for a device, a dtype or a detached value.
    With a `severity`, `verify` requires that it costs what a slip, or a wrong formula, should.
    """
    return Mistake(
        name, exercise, hint or "", dict(change), inside, times_out, _caller(), severity or ""
    )


def mistakes_in(
    exercise: str, inside: str | None = None, *, prefix: str = "", **defaults: Any
) -> Callable[..., Mistake]:
    """A shorter `mistake(name, hint, change)` for one exercise.

    `prefix` starts each name, and `defaults` are other options of `mistake`.
    """

    def declare(name: str, hint: str | None, change: Mapping[str, str], **options: Any) -> Mistake:
        shared: dict[str, Any] = {"exercise": exercise, "inside": inside, **defaults}
        return mistake(prefix + name, hint=hint, change=change, **(shared | options))

    return declare


def variant(
    name: str, *, exercise: str, change: Mapping[str, str], inside: str | None = None
) -> Variant:
    """Another accepted answer: the reference with each key of `change` replaced by its value."""
    return Variant(name, exercise, dict(change), inside, _caller())


def equivalent(mutant: str, reason: str) -> Equivalent:
    """Excuse a mutant, by the label that `verify --mutate` prints, that no input can expose."""
    return Equivalent(mutant, reason, _caller())


def _caller() -> str:
    """The line of the list, also when a helper of the TA's makes the call."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
