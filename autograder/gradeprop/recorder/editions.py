"""Choosing one declaration's cases: for the handout, for the grader, and under any other seed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gradeprop.model.recording import Case, RecordedCheck
from gradeprop.recorder.cases import CaseMaker
from gradeprop.recorder.drawing import complexity
from gradeprop.recorder.edges import EdgeFinder

_MAX_TIME_FACTOR = 4
_ORDINARY_IN_A_SAMPLE = 3

# One list of checks for each edition: the handout's, the grader's, and those of any other seeds.
Editions = list[list[RecordedCheck]]


class Inputs(NamedTuple):
    """As drawn. Each list of `secrets` makes one edition for a grader."""

    public: list[bytes]
    secrets: list[list[bytes]]
    # From a class, for every grader.
    found: list[bytes]


def sample(maker: CaseMaker, inputs: list[bytes], edges: EdgeFinder) -> list[bytes]:
    """All of them, unless the check's kind needs only a few."""
    size = maker.kind.sample
    if not size or len(inputs) <= size:
        return inputs
    ordinary = _spread([*filter(edges.is_ordinary, inputs)], _ORDINARY_IN_A_SAMPLE)
    return ordinary + _spread([x for x in inputs if x not in ordinary], size - len(ordinary))


def add_check(
    editions: Editions,
    maker: CaseMaker,
    chosen: list[bytes],
    inputs: Inputs,
    edges: EdgeFinder,
    finish: Callable[[list[RecordedCheck]], RecordedCheck],
) -> None:
    """`chosen` are the handout's inputs. `finish` completes the last of an edition's checks."""
    in_handout: list[Case] = []
    extras = ([*sample(maker, secret, edges), *inputs.found] for secret in inputs.secrets)
    for edition, extra in zip(editions, [[], *extras]):
        origins = {case: drawn for drawn in chosen + extra if (case := maker.case(drawn))}
        cases = sorted(origins, key=lambda case: complexity(case.inputs))
        in_handout = in_handout or cases
        seen = set(cases if maker.check.hidden else in_handout)
        check = replace(
            maker.check,
            cases=cases,
            edges=[]
            if maker.kind.has_large_cases
            else edges.edges_of([origins[case] for case in cases]),
            with_two_batch_axes=[
                n for n, c in enumerate(cases) if edges.has_two_batch_axes(origins[c])
            ],
            secret_cases=[index for index, case in enumerate(cases) if case not in seen],
            time_factor=_time_factor(cases, in_handout),
        )
        if base := maker.base:
            places = {case.inputs: index for index, case in enumerate(edition[0].cases)}
            check = replace(check, base_cases=[places.get(base.inputs(origins[c])) for c in cases])
        edition.append(finish([*edition, check]))


def _spread(inputs: Sequence[bytes], size: int) -> list[bytes]:
    ordered, size = sorted(inputs, key=complexity), min(size, len(inputs))
    return [ordered[(2 * step + 1) * len(ordered) // (2 * size)] for step in range(size)]


def _time_factor(cases: list[Case], public: list[Case]) -> float:
    """Code that is in time on the handout's cases must be on the grader's."""
    sizes = [sum(len(case.inputs) for case in some) for some in (cases, public)]
    return round(max(len(cases) / len(public), min(sizes[0] / sizes[1], _MAX_TIME_FACTOR)), 1)
