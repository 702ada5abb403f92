"""One scored check's cases, made from drawn inputs by a reference that is held to the rules."""

import functools
import math
import types
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gradeprop.api import Check, Mistake
from gradeprop.errors import AuthoringError
from gradeprop.feedback import text as evidence
from gradeprop.judge.assess import Assessor
from gradeprop.model import codec
from gradeprop.model.precision import DOUBLE, is_wide, widened
from gradeprop.model.recording import Case, RecordedCheck
from gradeprop.model.trees import is_floating, leaves
from gradeprop.recorder.answering import Answerer
from gradeprop.recorder.bounds import BoundFinder
from gradeprop.recorder.drawing import as_inputs
from gradeprop.recorder.rounding import float_arrays, varied


def prepared(check: Check, reference: types.ModuleType, drawn: bytes) -> bytes:
    if not check.prepare:
        return drawn
    return as_inputs(check, check.prepare(reference, **codec.decode_live(drawn)))


class CaseMaker:
    """`base` is the maker of the check that this one was added to."""

    def __init__(
        self,
        check: Check,
        row: RecordedCheck,
        reference: Answerer,
        assessor: Assessor,
        public: Sequence[bytes],
        base: "CaseMaker | None" = None,
    ) -> None:
        self.check, self.row, self.reference, self.assessor = check, row, reference, assessor
        self.listed = [as_inputs(check, dict(case)) for case in check.cases]
        self.inputs = functools.cache(self._inputs)
        self.case = functools.cache(self._case)
        self._base = base
        # A dtype or a device changes no result's size, so the base's inputs show it as well.
        sampler = base if base and row.probe != "gradient" else self
        self._bound_finder: BoundFinder = BoundFinder(
            check,
            row,
            reference,
            assessor,
            lambda: map(sampler.inputs, public),
            sampler._bound_finder if sampler is not self else None,
        )

    def needs_float64(self, drawn: bytes) -> bool:
        """Whether this is one of the TA's own cases, in float64, that float32 could not answer."""
        if self._base or drawn not in self.listed:
            return bool(self._base and self._base.needs_float64(drawn))
        arrays = float_arrays(codec.decode(inputs := self.inputs(drawn)))
        return bool(arrays) and all(map(is_wide, arrays)) and not self._bound_finder.case(inputs)

    def _inputs(self, drawn: bytes) -> bytes:
        inputs = prepared(self.check, self.reference.solution, drawn)
        if self.row.probe == "dtype" and not self.needs_float64(drawn):
            width = widened if sum(drawn) % 2 else _as_single
            return codec.encode_exactly(varied(width, codec.decode(inputs)))
        return inputs

    def _case(self, drawn: bytes) -> Case | None:
        inputs = self.inputs(drawn)
        answer = self.reference.answer(inputs)
        if answer.fault and answer.fault.kind == "narrowed":
            return None
        if answer.fault:
            raise self._error(f"rejects an input. {evidence.describe_fault(answer.fault)}", inputs)
        if self.reference.answer_again(inputs) != answer:
            raise self._error("is nondeterministic: it gave two answers to one input.", inputs)
        observed = codec.decode(answer.value)
        self._require_recordable(observed, inputs)
        if self.row.by_differences and not (
            isinstance(observed, dict) and observed.keys() <= codec.decode(inputs).keys()
        ):
            raise self._error("must give a dict from input names to their gradients.", inputs)
        if not self.needs_float64(drawn):
            case = self._bound_finder.case(inputs)
        elif self.row.probe == "dtype" or self.check.dtype is None:
            case = self._bound_finder.case(inputs, DOUBLE)
        else:  # Computing in float32 costs the dtype's points, and no others.
            return None
        if case and not (found := self.assessor.assess(self.row, case, answer)).passed:
            details = evidence.describe_case(self.row, case, answer, found)
            raise AuthoringError(self.check.where, f"the reference fails {self.row.id}. {details}")
        return case

    def _require_recordable(self, observed: object, inputs: bytes) -> None:
        for _, leaf in leaves(observed):
            if isinstance(leaf, codec.Opaque):
                raise self._error(f"gives a {leaf.type_name}, which cannot be recorded.", inputs)
            if is_floating(leaf) and np.isnan(leaf).any():
                raise self._error("gives NaN.", inputs)

    def _error(self, problem: str, inputs: bytes) -> AuthoringError:
        shown = evidence.describe_input(Case(inputs, b"", math.nan)).replace(
            "Smallest failing i", "I"
        )
        return AuthoringError(
            self.check.where, f"in {self.row.id}, the reference {problem}\n{shown}"
        )


def _as_single(array: Any) -> Any:
    return array.astype(np.complex64 if array.dtype.kind == "c" else np.float32)


def require_usable(maker: CaseMaker, chosen: list[bytes]) -> None:
    dropped = [drawn for drawn in chosen if not (maker.case(drawn) or maker.needs_float64(drawn))]
    advice = "ill-conditioned, at a kink or tie, or not answered in float64"
    if 2 * len(dropped) > len(chosen) or not chosen:
        problem = f"{len(dropped)} of {maker.row.id}'s {len(chosen)} inputs are {advice}"
        raise AuthoringError(maker.check.where, f"{problem}; change the strategy")
    for position, drawn in enumerate(maker.listed):
        if drawn in dropped and not maker.row.base:
            raise AuthoringError(maker.check.where, f"cases[{position}] is {advice}")


def require_telling(check: Check, row: RecordedCheck, *, stubs_fail: bool) -> None:
    if not stubs_fail:
        raise AuthoringError(check.where, f"the stubs pass {row.id}, so it tests nothing")
    if all(case.expected == codec.encode(None) for case in row.cases):
        problem = f"{row.id} always returns None; return what it observes, and do not assert"
        raise AuthoringError(check.where, problem)


def require_no_typos(row: RecordedCheck, declared: Iterable[Mistake]) -> None:
    places = {mistake.name: mistake.where for mistake in declared}
    for mistake in row.mistakes:
        errors = [a.fault.message if a and a.fault else "" for a in mistake.answers.values()]
        is_typo = all(error.startswith(("NameError", "AttributeError")) for error in errors)
        if is_typo and len(errors) == len(row.cases):
            raise AuthoringError(places[mistake.name], f"this mistake never runs: {errors[0]}")
