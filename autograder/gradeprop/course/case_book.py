"""One scored check's cases, made from drawn inputs by a reference that is held to the rules."""

import functools
import math
import types

import numpy as np

from gradeprop.authoring.checks import Check
from gradeprop.course.drawing import as_inputs
from gradeprop.course.expectation import Subject, expect, varied
from gradeprop.errors import AuthoringError
from gradeprop.grading import evidence
from gradeprop.grading.assess import Assessor
from gradeprop.records.recording import Case, RecordedCheck
from gradeprop.values import codec
from gradeprop.values.trees import is_floating, leaves


def prepared(check: Check, reference: types.ModuleType, drawn: bytes) -> bytes:
    if not check.prepare:
        return drawn
    return as_inputs(check, check.prepare(reference, **codec.decode_live(drawn)))


class CaseBook:
    def __init__(
        self, check: Check, row: RecordedCheck, reference: Subject, assessor: Assessor
    ) -> None:
        self.check, self.row, self.reference, self.assessor = check, row, reference, assessor
        self.inputs = functools.cache(self._inputs)
        self.case = functools.cache(self._case)

    def _inputs(self, drawn: bytes) -> bytes:
        inputs = prepared(self.check, self.reference.solution, drawn)
        if self.row.probe == "dtype":
            width = np.float64 if sum(drawn) % 2 else np.float32
            return varied(lambda array: array.astype(width), codec.decode(inputs))
        return inputs

    def _case(self, drawn: bytes) -> Case | None:
        inputs = self.inputs(drawn)
        answer = self.reference.answer(inputs)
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
        case = expect(self.check, self.row, self.reference, inputs)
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
