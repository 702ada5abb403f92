"""One check's cases, made from drawn inputs by a reference that is held to the rules."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from gradeprop.api import Declaration
from gradeprop.errors import MisuseError
from gradeprop.feedback.text import describe_failure, describe_fault, describe_input
from gradeprop.judge.verdicts import failure_of
from gradeprop.kinds.registry import all_kinds, kind_of
from gradeprop.model import codec
from gradeprop.model.compare import Bounds, compare
from gradeprop.model.messages import Answer
from gradeprop.model.precision import DOUBLE, SINGLE, is_wide
from gradeprop.model.recording import Case, RecordedCheck
from gradeprop.model.trees import float_arrays, is_floating, largest, leaves
from gradeprop.recorder.bounds import BoundFinder
from gradeprop.recorder.drawing import as_inputs, listed_inputs
from gradeprop.recorder.neighbours import finite
from gradeprop.recorder.workspace import Answers

_ROUGH_BOUND = 1e-3


class CaseMaker:
    """`base` makes the cases of the check that this one was added to. Faults raise MisuseError."""

    def __init__(
        self,
        declaration: Declaration,
        check: RecordedCheck,
        reference: Answers,
        public: Sequence[bytes],
        base: "CaseMaker | None" = None,
    ) -> None:
        self.declaration, self.check, self.reference = declaration, check, reference
        self.kind, self.base = kind_of(check.kinds), base
        self.listed: list[bytes] = base.listed if base else listed_inputs(declaration)
        self.inputs: Callable[[bytes], bytes] = functools.cache(self._inputs)
        self.case = functools.cache(self._case)
        self.usable_case = functools.cache(self._usable_case)
        self.assess = functools.cache(self.kind.assess)
        # A dtype or a device changes no result's size, so the base's inputs show it as well.
        sampler = base if base and not self.kind.has_own_results else self
        self._bound_finder: BoundFinder = BoundFinder(
            declaration,
            self.kind,
            reference,
            lambda: map(sampler.inputs, public),
            sampler._bound_finder if sampler is not self else None,
        )

    def needs_float64(self, drawn: bytes) -> bool:
        """Whether this is one of the TA's own cases, in float64, that float32 could not answer."""
        if self.base or drawn not in self.listed:
            return bool(self.base and self.base.needs_float64(drawn))
        arrays = float_arrays(codec.decode(inputs := self.inputs(drawn)))
        return bool(arrays) and all(map(is_wide, arrays)) and not self._bound_finder.case(inputs)

    def can_prepare(self, drawn: bytes) -> bool:
        """For an input that only a search has met, a fault is no reason to stop the build."""
        try:
            return not self.reference.answer(self.inputs(drawn)).fault
        except Exception:
            return False

    def _usable_case(self, drawn: bytes) -> Case | None:
        try:
            return self.case(drawn) if self.can_prepare(drawn) else None
        except MisuseError:
            return None

    def is_plainly_wrong(self, drawn: bytes, answer: Answer) -> bool:
        """Quicker than making the case, and blind to small errors."""
        own = self.reference.answer(inputs := self.inputs(drawn))
        return answer != own and not self.kind.assess(rough_case(inputs, own.value), answer).passed

    def is_surely_near(self, drawn: bytes, answer: Answer) -> bool:
        """Whether it is within a few bounds of the reference's, which spares making the case."""
        own = self.reference.answer(self.inputs(drawn))
        if answer == own:
            return True
        if answer.fault or own.fault or drawn in self.listed or not self.kind.compares_values:
            return False
        expected, actual = codec.decode(own.value), codec.decode(answer.value)
        return compare(expected, actual, _least_bounds(expected), dtypes=True).error <= 2

    def require_usable(self, chosen: list[bytes]) -> None:
        dropped = [drawn for drawn in chosen if not (self.case(drawn) or self.needs_float64(drawn))]
        advice = "ill-conditioned, at a kink or tie, or not answered in float64"
        if 2 * len(dropped) > len(chosen) or not chosen:
            problem = f"{len(dropped)} of {self.check.id}'s {len(chosen)} inputs are {advice}"
            raise MisuseError(f"{problem}; change the strategy")
        for position, drawn in enumerate(self.listed):
            if drawn in dropped and not self.base:
                raise MisuseError(f"cases[{position}] is {advice}")

    def _inputs(self, drawn: bytes) -> bytes:
        if not self.base:
            prepare = self.declaration.prepare
            if not prepare:
                return drawn
            return as_inputs(self.declaration, self.reference.call(prepare, drawn))
        inputs = self.base.inputs(drawn)
        return inputs if self.needs_float64(drawn) else self.kind.inputs_for(inputs, drawn)

    def _case(self, drawn: bytes) -> Case | None:
        inputs = self.inputs(drawn)
        answer = self.reference.answer(inputs)
        if answer.fault and self.kind.relaxed(answer.fault):
            return None
        if answer.fault:
            fault = describe_fault(answer.fault, self.check.kinds)
            raise self._error(f"rejects an input. {fault}", inputs)
        if self.reference.answer_again(inputs) != answer:
            advice = "Judge a random function by a `law`, and draw from no generator that it keeps."
            raise self._error(f"is nondeterministic: one input gave two answers. {advice}", inputs)
        self._require_recordable(codec.decode(answer.value), inputs)
        if not self.needs_float64(drawn):
            case = self._bound_finder.case(inputs)
        elif self.kind.judges_float64 or not _has_check_of_float64(self.declaration):
            case = self._bound_finder.case(inputs, DOUBLE)
        else:  # Computing in float32 costs the dtype's points, and no others.
            return None
        if case and not (found := self.kind.assess(case, answer)).passed:
            details = describe_failure(failure_of(self.kind, case, answer, found), self.check.kinds)
            raise MisuseError(f"the reference fails {self.check.id}. {details}")
        return case

    def _require_recordable(self, observed: object, inputs: bytes) -> None:
        for _, leaf in leaves(observed):
            if isinstance(leaf, codec.Opaque):
                advice = " Pass it to gradeprop.take." * (leaf.type_name == "generator")
                problem = f"gives a {leaf.type_name}, which cannot be recorded.{advice}"
                raise self._error(problem, inputs)
            if is_floating(leaf) and np.isnan(leaf).any():
                raise self._error("gives NaN.", inputs)

    def _error(self, problem: str, inputs: bytes) -> MisuseError:
        shown = describe_input(inputs, "Input")
        return MisuseError(f"in {self.check.id}, the reference {problem}\n{shown}")


def case_makers(
    declaration: Declaration,
    checks: Iterable[RecordedCheck],
    reference: Callable[[RecordedCheck], Answers],
    public: Sequence[bytes],
) -> list[CaseMaker]:
    """For a declaration's check, and then for each that was added to it."""
    makers: list[CaseMaker] = []
    for check in checks:
        maker = CaseMaker(declaration, check, reference(check), public, *makers[:1])
        if "random" in makers[0].check.kinds if makers else _is_random(maker, public):
            check = replace(check, kinds=check.kinds | {"random": 0})
            maker = CaseMaker(declaration, check, reference(check), public, *makers[:1])
        faults = (maker.reference.answer(maker.inputs(drawn)).fault for drawn in public)
        if relaxed := next(filter(None, map(maker.kind.relaxed, filter(None, faults))), None):
            check = replace(check, kinds=check.kinds | relaxed)
            maker = CaseMaker(declaration, check, reference(check), public, *makers[:1])
        makers.append(maker)
    return makers


def _is_random(maker: CaseMaker, public: Sequence[bytes]) -> bool:
    """Only a law can judge that. Anywhere else it is a fault of the reference's."""
    own, inputs = maker.reference, map(maker.inputs, public)
    return "law" in maker.check.kinds and any(own.answer(x) != own.answer_again(x) for x in inputs)


def rough_case(inputs: bytes, expected: bytes) -> Case:
    """With a bound that is far wider than float32 needs."""
    return Case(inputs, expected, _ROUGH_BOUND * max(1, largest(codec.decode(expected))))


def _least_bounds(value: Any) -> Bounds:
    """No bound is below this many ulps of the element itself."""
    if isinstance(value, list | dict):
        entries = enumerate(value) if isinstance(value, list) else value.items()
        return {key: _least_bounds(item) for key, item in entries}
    least = SINGLE.safety * SINGLE.ulp * finite(np.abs(value)) if is_floating(value) else 0
    return np.asarray(least, float) + DOUBLE.tiny if np.ndim(least) else float(least) + DOUBLE.tiny


def _has_check_of_float64(declaration: Declaration) -> bool:
    return any(kind.judges_float64 and n in declaration.options for n, kind in all_kinds().items())
