"""`law=rule`: a rule that the answers must satisfy, in place of the reference's values."""

import contextlib
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gradeprop.api import Broken
from gradeprop.chance import Counted
from gradeprop.kinds.judges_code import as_arrays, as_settings, load_function
from gradeprop.kinds.match import Assessment, Declaring, Function, Match, bounds_of
from gradeprop.model import codec
from gradeprop.model.compare import NO_GAP, Gap, compare
from gradeprop.model.messages import Answer
from gradeprop.model.recording import Case
from gradeprop.model.report import Mismatch
from gradeprop.model.show import clipped, show, show_apart
from gradeprop.model.trees import map_leaves


class Law(Match):
    name = "law"
    runs_in_worker = False
    compares_values = needs_reference = False

    @classmethod
    def declare(cls, declaring: Declaring) -> Any:
        return as_settings(declaring.for_the_judge(declaring.options["law"]))

    def sides(self, inputs: bytes, observed: Any) -> tuple[Any, Any] | None:
        # If the law is broken, judging the reference by it says so.
        with contextlib.suppress(Exception):
            if type(verdict := self._verdict(inputs, observed)) is tuple:
                return codec.decode(codec.encode(verdict))
        return None

    def assess(self, case: Case, answer: Answer) -> Assessment:
        """Many in a class give the reference's very answer."""
        if answer.value != case.expected:
            return super().assess(case, answer)
        if case not in self._of_the_reference:
            self._of_the_reference[case] = super().assess(case, answer)
        return self._of_the_reference[case]

    @cached_property
    def _of_the_reference(self) -> dict[Case, Assessment]:
        return {}

    def assess_value(self, case: Case, actual: Any) -> Assessment:
        expected = codec.decode(case.expected)  # A copy of its own, which the law might change.
        gap = compare(expected, actual)
        if gap.aspect in ("type", "dtype", "shape"):
            return Assessment(gap.error, gap)
        try:
            gap = self._gap(case, actual)
        except Exception:
            # If it crashes on the reference's answer too, this raises: a grader error.
            self._gap(case, expected)
            gap = Gap(math.inf)
        return Assessment(gap.error, gap, breaks_law=gap.error > 1)

    def are_alike(self, case: Case, known: Any, given: Any) -> bool | None:
        """Random answers differ, so what the law saw in them is compared."""
        if "random" not in self.settings:
            return None
        try:
            one, other = (self._verdict(case.inputs, answer) for answer in (known, given))
        except Exception:
            return False
        if isinstance(one, Counted) and isinstance(other, Counted):
            return one.resembles(other)
        if isinstance(one, Broken):  # Words without a number could be said of any wrong answer.
            return type(other) is Broken and one == other and any(map(str.isdigit, one.reason))
        if type(one) is tuple and type(other) is tuple:
            return compare(one[0], other[0], case.bound).error <= 2
        return False

    def mismatch(self, case: Case, answer: Answer, found: Assessment) -> Mismatch:
        if not found.breaks_law:
            return Mismatch(case.expected, answer.value, codec.encode(1.0))
        if found.gap.expected is not None:
            with contextlib.suppress(OverflowError, TypeError, UnicodeError):
                sides = map_leaves(codec.as_encodable, [found.gap.expected, found.gap.actual])
                return Mismatch(*map(codec.encode, sides), breaks_law=True)  # type: ignore[arg-type,misc]
        reason = found.gap.actual.reason if isinstance(found.gap.actual, Broken | Counted) else ""
        return Mismatch(b"", answer.value, breaks_law=True, reason=clipped(reason, 400))

    def describe(self, mismatch: Mismatch) -> Iterator[str]:
        if not mismatch.breaks_law:
            yield from super().describe(mismatch)
            return
        yield f"Your result breaks this rule. {mismatch.reason}".strip()
        if mismatch.expected:
            right, left = show_apart(*map(codec.decode, (mismatch.expected, mismatch.actual)))
            yield f"this         {left}"
            yield f"should equal {right}"
        else:
            yield f"yours    {show(codec.decode_untrusted(mismatch.actual))}"

    def _gap(self, case: Case, observed: Any) -> Gap:
        verdict = self._verdict(case.inputs, observed)
        if isinstance(verdict, Counted):
            return Gap(verdict.excess, actual=verdict)
        if isinstance(verdict, bool | Broken):
            return NO_GAP if verdict else Gap(math.inf, actual=verdict)
        # `compare` lets a NaN equal a NaN, which must not satisfy a law.
        left = map_leaves(_nan_as(-math.inf), verdict[0])
        return compare(map_leaves(_nan_as(math.inf), verdict[1]), left, bounds_of(case))

    def _verdict(self, inputs: bytes, observed: Any) -> bool | Broken | Counted | tuple[Any, Any]:
        """Whether the law holds, or the two sides that must be equal."""
        with np.errstate(all="ignore"):
            verdict = self._rule(as_arrays(observed), **as_arrays(codec.decode(inputs)))
        if verdict is None:
            name = self.settings["law"]["name"]
            raise TypeError(f"the law {name} must return a boolean or a pair, and not assert")
        if isinstance(verdict, Broken | Counted):
            return verdict
        if not isinstance(verdict, tuple):
            return bool(np.all(verdict))
        left, right = as_arrays(verdict)
        if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
            kind = complex if np.iscomplexobj(left) or np.iscomplexobj(right) else float
            left, right = np.broadcast_arrays(np.asarray(left, kind), np.asarray(right, kind))
        elif type(right) is int and isinstance(left, float | np.floating):
            right = float(right)
        return left, right

    @cached_property
    def _rule(self) -> Function:
        return load_function(self.settings["law"])


def _nan_as(replacement: float) -> Any:
    def replace(leaf: Any) -> Any:
        has_nan = isinstance(leaf, float | np.ndarray) and np.any(leaf != leaf)
        return np.where(np.isnan(leaf), replacement, leaf) if has_nan else leaf

    return replace
