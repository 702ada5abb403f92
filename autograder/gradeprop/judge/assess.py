"""Judging one answer."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from gradeprop.model import codec
from gradeprop.model.compare import NO_GAP, Bounds, Gap, compare
from gradeprop.model.messages import Answer, Fault
from gradeprop.model.recording import Case, RecordedCheck
from gradeprop.model.trees import map_leaves


class Assessment(NamedTuple):
    """`excess` is the error as a multiple of the case's bound: up to 1 passes."""

    excess: float
    gap: Gap = NO_GAP
    fault: Fault | None = None
    breaks_law: bool = False

    @property
    def passed(self) -> bool:
        return self.excess <= 1


_EXACT = Assessment(0.0)
# A class shares its expected values. Laws get their own copies, which they might change.
_decoded = functools.lru_cache(maxsize=8192)(codec.decode)


def bounds_of(case: Case) -> Bounds:
    return _decoded(case.bounds) if case.bounds else float(case.bound)


class Assessor:
    def __init__(self, laws: str) -> None:
        self._laws: dict[str, Any] = {}
        exec(compile(laws, "<laws>", "exec", dont_inherit=True), self._laws)

    def assess(self, check: RecordedCheck, case: Case, answer: Answer) -> Assessment:
        if answer.fault:
            return Assessment(math.inf, fault=answer.fault)
        if answer.value == case.expected and not check.law:
            return _EXACT
        try:
            actual = codec.decode_untrusted(answer.value)
        except codec.MalformedError as error:
            fault = Fault("unsendable", f"The result is not plain data: {error}.")
            return Assessment(math.inf, fault=fault)
        expected = codec.decode(case.expected) if check.law else _decoded(case.expected)
        bounds = 1.0 if check.law else bounds_of(case)
        gap = compare(expected, actual, bounds, dtypes=check.probe == "dtype")
        if check.law and gap.aspect not in ("type", "dtype", "shape"):
            return self._apply_law(check.law, case, expected, actual)
        return Assessment(gap.error, gap)

    def law_verdict(self, name: str, inputs: bytes, observed: Any) -> bool | tuple[Any, Any]:
        """Whether the law holds, or the two sides that must be equal."""
        with np.errstate(all="ignore"):
            verdict = self._laws[name](_as_arrays(observed), **_as_arrays(codec.decode(inputs)))
        if verdict is None:
            raise TypeError(f"the law {name} must return a boolean or a pair, and not assert")
        if not isinstance(verdict, tuple):
            return bool(np.all(verdict))
        left, right = _as_arrays(verdict)
        if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
            kind = complex if np.iscomplexobj(left) or np.iscomplexobj(right) else float
            left, right = np.broadcast_arrays(np.asarray(left, kind), np.asarray(right, kind))
        elif type(right) is int and isinstance(left, float | np.floating):
            right = float(right)
        return left, right

    def _apply_law(self, name: str, case: Case, expected: Any, actual: Any) -> Assessment:
        try:
            gap = self._law_gap(name, case, actual)
        except Exception:
            # If it crashes on the reference's answer too, this raises: a grader error.
            self._law_gap(name, case, expected)
            gap = Gap(math.inf)
        return Assessment(gap.error, gap, breaks_law=gap.error > 1)

    def _law_gap(self, name: str, case: Case, observed: Any) -> Gap:
        verdict = self.law_verdict(name, case.inputs, observed)
        if not isinstance(verdict, tuple):
            return NO_GAP if verdict else Gap(math.inf)
        # `compare` lets a NaN equal a NaN, which must not satisfy a law.
        left = map_leaves(_nan_as(-math.inf), verdict[0])
        return compare(map_leaves(_nan_as(math.inf), verdict[1]), left, bounds_of(case))


def _as_arrays(value: Any) -> Any:
    return map_leaves(
        lambda leaf: np.asarray(leaf) if isinstance(leaf, np.ndarray) else leaf, value
    )


def _nan_as(replacement: float) -> Any:
    def replace(leaf: Any) -> Any:
        has_nan = isinstance(leaf, float | np.ndarray) and np.any(leaf != leaf)
        return np.where(np.isnan(leaf), replacement, leaf) if has_nan else leaf

    return replace
