"""Holding the values of a failing run against the landmarks of the same case."""

import ast
import functools
import itertools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from gradeprop.locating.landmarks import Landmarks, Value, are_equal, name_number, values_in
from gradeprop.locating.observations import Observations, TracedStep
from gradeprop.locating.tracing import Noted, Statement, Tracer
from gradeprop.locating.trials import Trials
from gradeprop.locating.weighing import Facts, mark
from gradeprop.model import codec

_MOST_ORIGINS = 40
_LANDMARKS_FOR_A_STEP = 12


class Comparison:
    """A step is strange if its value is no landmark, and leads to none."""

    def __init__(self, trials: Trials, case: int, seen: Observations) -> None:
        self._trials, self._case = trials, case
        self._landmarks = landmarks = Landmarks(trials.request.landmarks[case])
        self._steps = steps = [step for step in seen.steps if any(step.values)]
        self._matches = {s: [landmarks.match(v) for some in s.values for v in some] for s in steps}
        self._exact = {s for s in steps if all(match.is_exact for match in self._matches[s])}
        self._sound = {
            s for s in steps if all(m.is_exact or m.is_rearranged for m in self._matches[s])
        }
        # A wrong answer can be a landmark too, of an earlier stage.
        wrong = _wrong_values(trials, case)
        results = {s for s in steps if any(_is_among(v, wrong) for some in s.values for v in some)}
        self._sound -= {
            s for s in results if not s.statement.can_rebind and not s.statement.is_entry
        }
        results |= {s for s in steps if isinstance(s.statement.node, ast.Return) and not s.depth}
        self._made = {n for some in self._matches.values() for match in some for n in match.indexes}
        last = {step.statement: step for step in steps}
        self._telling = {
            s for s in steps if s in results or _is_telling(s, is_last=last[s.statement] is s)
        }
        proofs = (s for s in self._sound & self._telling if not s.statement.is_entry)
        self._feeding = _upstream(source for step in proofs for source in step.sources)
        unexplained = (s for s in steps if s not in self._sound and s not in self._feeding)
        self._strange = [step for step in unexplained if not step.statement.is_entry]
        self._clearly = [step for step in self._strange if step in self._telling]
        self._origins = [
            step
            for step in self._clearly[:_MOST_ORIGINS]
            if _upstream(step.sources).isdisjoint(self._clearly)
        ]

    def add_facts(self, facts: Facts, share: float) -> None:
        """Checksums of lists and texts say less than numbers do, so their facts are kept apart."""
        strange, first, origins = _statements(self._strange), self._clearly[:1], self._origins
        has_numbers = any(_is_varied(v) for s in self._steps for some in s.values for v in some)
        found = {
            "is_landmark": _statements(self._exact & self._sound) - strange,
            "is_rearranged": _statements(self._sound - self._exact),
            "feeds_landmark": _statements(self._feeding) - strange,
            "is_strange": strange,
            "first_strange": _statements(first),
            "strange_from_sound": _statements(origins),
            "only_origin": _statements(origins) if len(_statements(origins)) == 1 else set(),
            "after_strange": _statements(self._clearly) - _statements(origins),
            "feeds_first_strange": _statements(source for step in first for source in step.sources),
            "unproven_before_strange": _statements(
                _upstream(s for step in first for s in step.sources) - self._feeding - self._exact
            ),
        }
        for fact, statements in found.items():
            mark(facts, fact if has_numbers else f"plainly_{fact}", statements, share)
        namings = {(step.statement, self._naming(step)) for step in self._steps}
        for fact in ("named_alike", "named_otherwise", "is_half_a_step"):
            mark(facts, fact, (statement for statement, naming in namings if naming == fact), share)

    def _naming(self, step: TracedStep) -> str:
        """Right solutions often have a variable of the same name, or one for the same value."""
        matches, names = self._matches[step], step.statement.names
        if (
            len(matches) != 1
            or len(names) != 1
            or step not in self._telling
            or step in self._feeding
        ):
            return ""
        if name_number(names[0]) in matches[0].names:
            return "named_alike"
        is_in_doubt = matches[0].is_exact or step in self._origins
        if name_number(names[0]) in self._landmarks.all_names and is_in_doubt:
            return "named_otherwise"
        return "is_half_a_step" if matches[0].is_exact and not matches[0].names else ""

    def first_strange(self) -> TracedStep | None:
        return next((step for step in self._clearly[:1] if step.statement.can_rebind), None)

    def is_missing(self, value: Any) -> bool:
        """Whether it is a landmark that the run did not make."""
        matches = list(map(self._landmarks.match, values_in(value)))
        return bool(matches) and all(
            m.indexes and self._made.isdisjoint(m.indexes) for m in matches
        )

    def add_replacements(self, facts: Facts, tracer: Tracer, runs: int) -> None:
        """If a landmark in a value's place gives the right answer, all that follows it is right."""
        landmarks, near = self._landmarks, {*self._strange, *(self._sound - self._exact)}
        near.update(source for step in self._origins for source in step.sources)
        for step in (
            s for s in self._steps if s in near and s.statement.can_rebind and not s.is_lambda
        ):
            value = step.values[0][0] if len(step.values) == 1 else 0
            others = [] if isinstance(value, int) else list(landmarks.like(value))
            others = [index for index in others if index not in self._matches[step][0].indexes]
            name = name_number(step.statement.names[0])
            others.sort(
                key=lambda n: (
                    name not in landmarks.names[n],
                    n in self._made,
                    not landmarks.names[n],
                )
            )
            for index in others[: min(runs, _LANDMARKS_FOR_A_STEP)]:
                runs -= 1
                if _passes_with(self._trials, tracer, self._case, step, landmarks.arrays[index]):
                    self._mark_replaceable(facts, step, index)
                    return
            mark(
                facts,
                "not_replaceable",
                [step.statement] * bool(others and runs and step in self._origins[:1]),
            )

    def _mark_replaceable(self, facts: Facts, step: TracedStep, landmark: int) -> None:
        statement, above = step.statement, _upstream(step.sources)
        before = _statements(above.intersection(self._strange)) - {statement}
        is_named = name_number(statement.names[0]) in self._landmarks.names[landmark]
        mark(facts, "before_replaceable", before)
        mark(facts, "beside_replaceable", facts.keys() - _statements([step, *above]))
        fact = "replaceable_after_strange" if before else "replaceable"
        mark(facts, "replaceable_though_sound" if step in self._sound else fact, [statement])
        is_only_origin = _statements(self._origins) == {statement}
        mark(facts, "replaceable_origin", [statement] * is_only_origin)
        mark(
            facts,
            "past_replaceable_origin",
            _statements(self._strange) - {statement} if is_only_origin else (),
        )
        mark(facts, "replaceable_by_name", [statement] * (is_named and not before))


def _passes_with(
    trials: Trials, tracer: Tracer, case: int, step: TracedStep, landmark: Any
) -> bool:
    turns = itertools.count()

    def replace(noted: Noted) -> tuple[Any, ...] | None:
        is_due = noted.statement is step.statement and next(turns) == step.turn
        return (_in_place_of(noted.values[0], landmark),) if is_due else None

    answer = tracer.run(functools.partial(trials.answer, case), trials.turns_for(case), replace)
    return trials.assess(case, answer).passed


def _wrong_values(trials: Trials, case: int) -> list[Value]:
    answer = trials.answers[case].value
    if not answer or not trials.kind.compares_values:
        return []
    right = values_in(codec.decode(trials.cases[case].expected))
    return [v for v in values_in(codec.decode_untrusted(answer)) if not _is_among(v, right)]


def _is_among(value: Value, others: list[Value]) -> bool:
    if isinstance(value, int):
        return any(value == other for other in others if isinstance(other, int))
    return any(
        not isinstance(o, int) and o.shape == value.shape and are_equal(o, value) for o in others
    )


def _statements(steps: Iterable[TracedStep]) -> set[Statement]:
    return {step.statement for step in steps}


def _upstream(steps: Iterable[TracedStep]) -> set[TracedStep]:
    """They, and all that they were made from."""
    found, pending = set(), list(steps)
    while pending:
        if (step := pending.pop()) not in found:
            found.add(step)
            pending += step.sources
    return found


def _is_telling(step: TracedStep, *, is_last: bool) -> bool:
    """Constants, counters and masks can be a landmark by chance, and half-built values be none."""
    node = step.statement.node
    if not (is_last or step.is_lambda) and (
        isinstance(node, ast.AugAssign) or not step.statement.can_rebind
    ):
        return False
    values = (value for some in step.values for value in some)
    return any(
        isinstance(value, int) or _is_varied(value) or _is_a_sequence(value) for value in values
    )


def _is_varied(value: Any) -> bool:
    is_real = not isinstance(value, int) and value.dtype.kind == "f"
    return is_real and bool((np.abs(value) != np.abs(value).round()).any())


def _is_a_sequence(value: Any) -> bool:
    return value.dtype.kind != "b" and value.size > 2 and value.min() != value.max()


def _in_place_of(value: Any, landmark: Any) -> Any:
    if codec.is_tensor(value):
        return sys.modules["torch"].from_numpy(np.array(landmark)).to(value.dtype)
    if isinstance(value, np.ndarray):
        return landmark.astype(value.dtype)
    return landmark.item() if isinstance(value, float) and landmark.size == 1 else value
