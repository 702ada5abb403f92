"""`law=rule`: a rule that the answers must satisfy, in place of the reference's values."""

import contextlib
import math
import tempfile
import threading
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from gradeprop.api import Broken
from gradeprop.kinds.match import Assessment, Declaring, Function, Match, bounds_of
from gradeprop.model import codec
from gradeprop.model.compare import NO_GAP, Gap, compare
from gradeprop.model.loading import LoadedFolder, compiled
from gradeprop.model.messages import Answer
from gradeprop.model.recording import Case, Code
from gradeprop.model.report import Mismatch
from gradeprop.model.show import clipped, show, show_apart
from gradeprop.model.solution import write_files
from gradeprop.model.trees import map_leaves

# A process has one working directory, and a cluster's judges are threads.
_ENTERING = threading.Lock()


class Law(Match):
    name = "law"
    runs_in_worker = False
    compares_values = needs_reference = False

    @classmethod
    def declare(cls, declaring: Declaring) -> Any:
        code = declaring.for_the_judge(declaring.options["law"])
        return msgspec.to_builtins(code, builtin_types=[bytes])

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

    def mismatch(self, case: Case, answer: Answer, found: Assessment) -> Mismatch:
        if not found.breaks_law:
            return Mismatch(case.expected, answer.value, codec.encode(1.0))
        if found.gap.expected is not None:
            with contextlib.suppress(OverflowError, TypeError, UnicodeError):
                sides = map_leaves(codec.as_encodable, [found.gap.expected, found.gap.actual])
                return Mismatch(*map(codec.encode, sides), breaks_law=True)  # type: ignore[arg-type,misc]
        reason = found.gap.actual.reason if isinstance(found.gap.actual, Broken) else ""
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
        if isinstance(verdict, bool | Broken):
            return NO_GAP if verdict else Gap(math.inf, actual=verdict)
        # `compare` lets a NaN equal a NaN, which must not satisfy a law.
        left = map_leaves(_nan_as(-math.inf), verdict[0])
        return compare(map_leaves(_nan_as(math.inf), verdict[1]), left, bounds_of(case))

    def _verdict(self, inputs: bytes, observed: Any) -> bool | Broken | tuple[Any, Any]:
        """Whether the law holds, or the two sides that must be equal."""
        with np.errstate(all="ignore"):
            verdict = self._rule(_as_arrays(observed), **_as_arrays(codec.decode(inputs)))
        if verdict is None:
            name = self.settings["law"]["name"]
            raise TypeError(f"the law {name} must return a boolean or a pair, and not assert")
        if isinstance(verdict, Broken):
            return verdict
        if not isinstance(verdict, tuple):
            return bool(np.all(verdict))
        left, right = _as_arrays(verdict)
        if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
            kind = complex if np.iscomplexobj(left) or np.iscomplexobj(right) else float
            left, right = np.broadcast_arrays(np.asarray(left, kind), np.asarray(right, kind))
        elif type(right) is int and isinstance(left, float | np.floating):
            right = float(right)
        return left, right

    @cached_property
    def _rule(self) -> Function:
        code = msgspec.convert(self.settings["law"], Code)
        program = compiled(code.source, "<laws>")
        if not code.files:
            exec(program, names := dict[str, Any]())
            return names[code.name]
        # Only the judge can enter it, and it goes when this object does.
        self._scratch = tempfile.TemporaryDirectory(prefix="gradeprop-")
        write_files(code.files, path := Path(self._scratch.name).resolve())
        folder = LoadedFolder(str(path))
        with _ENTERING, folder:
            rule = getattr(folder.run("laws", program), code.name)

        def among_its_files(observed: Any, /, **inputs: Any) -> Any:
            with _ENTERING, folder:
                return rule(observed, **inputs)

        return among_its_files


def _as_arrays(value: Any) -> Any:
    return map_leaves(
        lambda leaf: np.asarray(leaf) if isinstance(leaf, np.ndarray) else leaf, value
    )


def _nan_as(replacement: float) -> Any:
    def replace(leaf: Any) -> Any:
        has_nan = isinstance(leaf, float | np.ndarray) and np.any(leaf != leaf)
        return np.where(np.isnan(leaf), replacement, leaf) if has_nan else leaf

    return replace
