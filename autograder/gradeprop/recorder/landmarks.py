"""Recording what right solutions compute on the way to a few of each public check's answers."""

import ast
import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from gradeprop.errors import AuthoringError
from gradeprop.feedback.telling import telling_order
from gradeprop.judge.verdicts import prepared
from gradeprop.locating.functions import MAX_LINES, Coverage, covered, functions_in, own_functions
from gradeprop.locating.landmarks import (
    Value,
    encode_landmarks,
    identity_of,
    name_number,
    values_in,
)
from gradeprop.locating.tracing import Noted, Statement, Tracer
from gradeprop.model import codec
from gradeprop.model.recording import Case, RecordedCheck, Traces, checksum_of
from gradeprop.model.solution import Solution
from gradeprop.model.trees import leaves
from gradeprop.recorder.workspace import Workspace

_MOST_TELLING, _MOST_VARIED, _MOST_CASES = 2, 4, 16
_ENOUGH_VALUES = 40
_MAX_INPUT_BYTES = 2**14
_BYTES_FOR_A_CASE = 12_000
_VALUES_FOR_A_PLACE = 8

# By the place in the code: each value, with the name that it was given or with None.
_Made = dict[object, dict[object, tuple[Value, str | None]]]


class _Traced:
    """One solution, loaded for one check."""

    def __init__(
        self,
        workspace: Workspace,
        solution: Solution,
        check: RecordedCheck,
        banned: tuple[str, ...],
    ) -> None:
        self.loaded = loaded = workspace.load("right", solution, "")
        self._answers = workspace.answers(loaded, prepared(check).request(banned), reseeds=True)
        self._kind, self._files = (
            prepared(check).kind,
            [module.__file__ or "" for module in loaded.modules],
        )
        self.functions = dict(functions_in(loaded.modules))
        self.coverage: Callable[[Case], Coverage] = functools.cache(self._coverage)

    def _coverage(self, case: Case) -> Coverage:
        return covered(functools.partial(self._answers.bare_answer, case.inputs), self._files)

    def values(self, cases: Sequence[Case]) -> dict[Case, list[tuple[Value, str | None]]]:
        """Only from places whose values vary: a constant could be a part of the solution itself."""
        light = [case for case in cases if not self.coverage(case).is_cut_short]
        called = {code for case in light for code, _ in self.coverage(case).calls}
        tracer = Tracer(own_functions(f for f in self.functions.values() if f.__code__ in called))
        with tracer.tracing():
            made = {case: self._made(tracer, case) for case in light}
        seen = defaultdict(list)
        for places in made.values():
            for place, values in places.items():
                seen[place].append(list(values))
        varying = {place for place, runs in seen.items() if runs.count(runs[0]) < len(runs)}
        return {
            case: [
                pair for place, own in places.items() if place in varying for pair in own.values()
            ]
            for case, places in made.items()
        }

    def _made(self, tracer: Tracer, case: Case) -> _Made:
        made: _Made = defaultdict(dict)
        turns: dict[object, int] = defaultdict(int)

        def keep(place: object, value: Any, name: str | None) -> None:
            turns[place] += 1
            if turns[place] <= _VALUES_FOR_A_PLACE:
                made[place] |= {identity_of(v): (v, name) for v in values_in(value)}

        def on_statement(noted: Noted) -> None:
            for name, value in zip(noted.statement.names or [""], noted.values):
                if name != "self":
                    keep((noted.statement, name), value, name)

        def on_part(statement: Statement, node: ast.expr, value: Any) -> None:
            if not isinstance(node, ast.Name | ast.Attribute):
                keep(node, value, None)

        ask = functools.partial(self._answers.bare_answer, case.inputs)
        answer = tracer.run(ask, MAX_LINES, on_statement, on_part)
        return made if answer and self._kind.assess(case, answer).passed else {}


def record_traces(
    workspace: Workspace,
    check: RecordedCheck,
    banned: tuple[str, ...],
    reference: Solution,
    shown: Sequence[Solution],
    stub_names: Collection[str],
) -> Traces:
    """`shown` are the right solutions whose values may go into a handout."""
    own = _Traced(workspace, reference, check, banned)
    ordered = (check.cases[n] for n in telling_order(check))
    small = [case for case in ordered if len(case.inputs) <= _MAX_INPUT_BYTES]
    called = {code for case in small for code, _ in own.coverage(case).calls}
    reaches = [n for n, f in own.functions.items() if f.__code__ in called and n in stub_names]
    cases = _chosen(check, [c for c in small if not own.coverage(c).is_cut_short], own.coverage)
    found: dict[Case, dict[object, tuple[Value, set[int]]]] = {case: {} for case in cases}
    for solution in (s for n, s in enumerate(shown) if s not in shown[:n]):
        with contextlib.suppress(AuthoringError):  # `verify` says what is wrong with it.
            traced = own if solution == reference else _Traced(workspace, solution, check, banned)
            for case, values in traced.values(cases).items():
                for value, name in values:
                    names = found[case].setdefault(identity_of(value), (value, set()))[1]
                    names.update([name_number(name)] if name is not None else ())
            workspace.remove(traced.loaded.folder)
    landmarks = {
        checksum_of(case): encode_landmarks(_within_budget(list(values.values())))
        for case, values in found.items()
        if values
    }
    return Traces(sorted(reaches), landmarks)


def _chosen(
    check: RecordedCheck, cases: list[Case], coverage: Callable[[Case], Coverage]
) -> list[Case]:
    """The most telling, the most varied, and those that run other lines or show other mistakes."""
    shows: dict[Case, set[object]] = {case: set(coverage(case).lines) for case in cases}
    for mistake in check.mistakes:
        for index in mistake.answers:
            shows.get(check.cases[index], set()).add(mistake.name)
    varied = sorted(cases, key=lambda case: abs(math.log(_distinct_values(case) / _ENOUGH_VALUES)))
    chosen = list(dict.fromkeys(cases[:_MOST_TELLING] + varied[:_MOST_VARIED]))
    while chosen and len(chosen) < _MOST_CASES:
        shown = set().union(*map(shows.__getitem__, chosen))
        news = {case: len(shows[case] - shown) for case in cases}
        if not news[best := max(news, key=news.__getitem__)]:
            break
        chosen.append(best)
    # A bug that nobody foresaw may show on any of the others.
    return list(dict.fromkeys(chosen + varied[::3] + varied))[:_MOST_CASES]


def _distinct_values(case: Case) -> int:
    """Where there are few, a wrong value can equal a right one by chance."""
    parts = (leaf for _, leaf in leaves(codec.decode(case.inputs)))
    counts = (
        len(np.unique(p) if isinstance(p, np.ndarray) else set(p) if isinstance(p, str) else "1")
        for p in parts
    )
    return 1 + sum(counts)


def _within_budget(values: list[tuple[Value, set[int]]]) -> list[tuple[Value, set[int]]]:
    """The reference's come first."""
    kept, room = [], _BYTES_FOR_A_CASE
    for value, names in values:
        if (size := 30 + 4 * getattr(value, "size", 0)) <= room:
            kept.append((value, names))
            room -= size
    return kept
