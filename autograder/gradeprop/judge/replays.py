"""Variants of a check, made to find out why some of its cases fail. Each is judged like any."""

import functools
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from gradeprop.files import key_of
from gradeprop.model import codec
from gradeprop.model.recording import Case, Code, RecordedCheck, RecordedMistake
from gradeprop.model.trees import leaves, map_leaves

Indexes = tuple[int, ...]

_HELPERS = "from gradeprop.worker import replaying as _replaying"


@functools.lru_cache(maxsize=1024)
def strided_cases(check: RecordedCheck) -> frozenset[int]:
    return frozenset(
        index
        for index, case in enumerate(check.cases)
        if any(codec.is_strided(leaf) for _, leaf in leaves(codec.decode(case.inputs)))
    )


@functools.lru_cache(maxsize=256)
def part_of(
    check: RecordedCheck, indexes: Indexes, *, contiguous: Indexes = (), copies: bool = False
) -> RecordedCheck:
    """Those cases alone. With `copies`, the solution can do no harm by changing its inputs."""
    cases = [_contiguous(check.cases[n]) if n in contiguous else check.cases[n] for n in indexes]
    mistakes = (
        RecordedMistake(
            mistake.name,
            mistake.hint,
            {new: mistake.answers[n] for new, n in enumerate(indexes) if n in mistake.answers},
            [new for new, n in enumerate(indexes) if n in mistake.untried],
        )
        for mistake in check.mistakes
    )
    code = _wrapped(check.code, "on_copies") if copies else check.code
    return _variant(check, code, cases, mistakes=[found for found in mistakes if found.answers])


@functools.lru_cache(maxsize=256)
def of_earlier_calls(check: RecordedCheck, indexes: Indexes) -> RecordedCheck:
    """These of the calls that the reference makes to earlier exercises' functions."""
    code = Code("_calling", f"{_HELPERS}\n_calling = _replaying.calling\n")
    return _variant(check, code, [check.earlier_calls[n].call for n in indexes], kinds={})


def meeting_defect(
    check: RecordedCheck,
    indexes: Indexes,
    affected: set[int],
    names: Iterable[str],
    places: Iterable[str],
) -> RecordedCheck:
    """A case passes if it crashes at one of `places`, or is affected and calls one of `names`."""
    cases = [
        Case(codec.with_entries(inputs=check.cases[n].inputs, is_affected=n in affected), _TRUE, 1)
        for n in indexes
    ]
    code = _wrapped(check.code, "meeting_defect", sorted(names), sorted(places))
    return _variant(check, code, cases, kinds={})


_TRUE = codec.encode(True)


def _variant(check: RecordedCheck, code: Code, cases: list[Case], **others: Any) -> RecordedCheck:
    plain: dict[str, Any] = {"mistakes": [], "edges": [], "earlier_calls": []}
    return replace(check, id=f"{check.id} again", code=code, cases=cases, **(plain | others))


def _wrapped(code: Code, wrapper: str, *arguments: object) -> Code:
    # A worker runs the code of each name once.
    name = f"{code.name}_{wrapper}_{key_of(arguments)[:8]}"
    call = f"_replaying.{wrapper}({code.name}, *{arguments!r})"
    return Code(name, f"{code.source}\n{_HELPERS}\n{name} = {call}\n", code.files)


def _contiguous(case: Case) -> Case:
    inputs = map_leaves(lambda x: x.copy() if codec.is_strided(x) else x, codec.decode(case.inputs))
    return replace(case, inputs=codec.encode_exactly(inputs))
