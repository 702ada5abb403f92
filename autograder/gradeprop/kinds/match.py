"""The plain kind of check, in which the answers must match the reference's.

Every other kind is a subclass, and overrides what it does differently.
"""

import functools
import importlib
import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gradeprop.errors import ProbeError
from gradeprop.model import codec
from gradeprop.model.compare import NO_GAP, Bounds, Gap, compare, errors
from gradeprop.model.messages import Answer, Fault
from gradeprop.model.recording import Case, Code
from gradeprop.model.report import Goal, Mismatch
from gradeprop.model.show import clipped, kind_of, show, show_apart
from gradeprop.model.trees import at, is_floating, path_name

Function = Callable[..., Any]


class Declaring(NamedTuple):
    """What a kind knows when a TA has used one of its options."""

    options: Mapping[str, Any]
    packages: tuple[str, ...]
    # Cuts a function out of the check files, to run in the judge. Raises MisuseError if it cannot.
    for_the_judge: Callable[[Function], Code]


class Call(NamedTuple):
    """A call of a check's function that has returned, in the worker."""

    # The inputs as they were, encoded, and as they are now.
    blob: bytes
    inputs: dict[str, Any]
    prepared: Any
    # The observation, encoded, and a way to get it for other encoded inputs.
    value: bytes
    value_for: Callable[[bytes], bytes]


class UnusableCaseError(Exception):
    """The check cannot judge this input, so it is dropped."""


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
# A class shares its expected values.
_decoded = functools.lru_cache(maxsize=8192)(codec.decode)


@functools.cache
def torch_probe(name: str) -> Any:
    """A module of `torch_probes`, which the judge must never import."""
    return importlib.import_module(f"gradeprop.torch_probes.{name}")


def bounds_of(case: Case) -> Bounds:
    return _decoded(case.bounds) if case.bounds else float(case.bound)


class Match:
    """`settings` holds what `declare` returned, under the name of each of the check's kinds."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = settings

    # Declaring

    # The option of `@check` that turns the kind on, and any others that it reads.
    name: ClassVar[str] = ""
    other_options: ClassVar[tuple[str, ...]] = ()
    # With this, the option adds a check that is worth its value. Without, it changes the check.
    added_title: ClassVar[str] = ""
    # Which of its base's kinds an added check has too, and where it comes among the added ones.
    keeps: ClassVar[tuple[str, ...]] = ()
    position: ClassVar[int] = 9

    @classmethod
    def declare(cls, declaring: Declaring) -> Any:
        """Its settings, as plain data; None if it does not apply. It may raise MisuseError."""
        return True

    # Observing, in the worker

    # False keeps the settings from the worker.
    runs_in_worker: ClassVar[bool] = True
    forbids_changed_inputs: ClassVar[bool] = True
    # Whether its one call of the function can serve its base too.
    shares_calls: ClassVar[bool] = False

    def observe(
        self, function: Function, inputs: dict[str, Any], blob: bytes
    ) -> tuple[Any, dict[str, Any]]:
        """The observation, and any other fields of its answer. `blob` encodes the inputs."""
        return function(**inputs), {}

    def observe_random(
        self, function: Function, inputs: dict[str, Any], blob: bytes, reseed: Callable[[], None]
    ) -> tuple[Any, dict[str, Any]] | None:
        """In place of `observe`, for a kind whose answers would depend on the numbers drawn."""
        return None

    def prepare(self, blob: bytes) -> Any:
        """What `inspect` needs of an input. The judge works it out once, for a whole class."""
        return zlib.crc32(codec.encode(codec.decode(blob))) if self.forbids_changed_inputs else None

    def inspect(self, call: Call) -> None:
        """Raises ProbeError if a call that returned shows a fault."""
        if not self.forbids_changed_inputs:
            return
        if zlib.crc32(codec.encode_observed(call.inputs)) != call.prepared:
            for name, value in codec.decode(call.blob).items():
                if codec.encode_observed(call.inputs[name]) != codec.encode(value):
                    raise ProbeError("modified", name)

    # Recording

    # How many of each seed's inputs it needs, if its faults do not depend on the values.
    sample: ClassVar[int | None] = None
    # Whether an added check observes something else than its base does.
    has_own_results: ClassVar[bool] = False
    judges_float64: ClassVar[bool] = False
    # With this, no inputs are searched for, and no edge or line is looked for.
    has_large_cases: ClassVar[bool] = False
    has_landmarks: ClassVar[bool] = True
    # Whether its cases hold labels, in place of the reference's answers.
    has_labels: ClassVar[bool] = False

    def inputs_for(self, inputs: bytes, drawn: bytes) -> bytes:
        """An added check's inputs, from its base's."""
        return inputs

    def relaxed(self, fault: Fault) -> dict[str, Any] | None:
        """Settings that ask less, if the reference may have this fault."""
        return None

    def stricter(self) -> dict[str, Any] | None:
        """Settings that the reference must pass too, so that other right code has room."""
        return None

    def labelled(self, labels: Any, answer: Answer) -> bytes:
        """With `has_labels`: what a case expects."""
        raise NotImplementedError

    def sides(self, inputs: bytes, observed: Any) -> tuple[Any, Any] | None:
        """Two values that are compared in place of the answers, and so need the float bounds."""
        return None

    def expected(
        self, exact: Any, inputs: Any, bounds: Bounds, call: Callable[[str, Any], Any]
    ) -> Any:
        """From the reference's answer. Raises UnusableCaseError or MisuseError.

        `call(option, inputs)` calls the function that an option gives, with the reference.
        """
        return exact

    # Scoring, in the judge

    # False if `assess_value` may pass what is far from the expected answer, or fail what is near.
    compares_values: ClassVar[bool] = True
    # False if a student can try it on new inputs.
    needs_reference: ClassVar[bool] = True
    compares_dtypes: ClassVar[bool] = False
    is_timed: ClassVar[bool] = False

    def unit_seconds(self) -> float:
        """For a timed check: the time of a case that makes a figure of 1."""
        raise NotImplementedError

    def figure_limit(self) -> float:
        raise NotImplementedError

    def leaderboard(self) -> str | None:
        return None

    def seconds(self) -> float:
        """A time limit of its own, or 0."""
        return 0

    def answer_size(self, case: Case) -> int:
        return len(case.expected)

    def goal(self) -> Goal | None:
        """With `has_labels`: what its figure earns."""
        return None

    def figure(self, cases: Sequence[Case], answers: Sequence[Answer]) -> float | Fault:
        raise NotImplementedError

    def are_alike(self, case: Case, known: Any, given: Any) -> bool | None:
        """Whether two wrong answers show one mistake. None leaves it to their values."""
        return None

    def assess(self, case: Case, answer: Answer) -> Assessment:
        if answer.fault:
            return Assessment(math.inf, fault=answer.fault)
        if answer.value == case.expected and self.compares_values:
            return _EXACT
        try:
            actual = codec.decode_untrusted(answer.value)
        except codec.MalformedError as error:
            fault = Fault("unsendable", f"The result is not plain data: {error}.")
            return Assessment(math.inf, fault=fault)
        return self.assess_value(case, actual)

    def assess_value(self, case: Case, actual: Any) -> Assessment:
        gap = compare(_decoded(case.expected), actual, bounds_of(case), dtypes=self.compares_dtypes)
        return Assessment(gap.error, gap)

    def mismatch(self, case: Case, answer: Answer, found: Assessment) -> Mismatch:
        """What `describe` will need."""
        bounds = case.bounds or codec.encode(float(case.bound))
        return Mismatch(
            case.expected, answer.value, bounds, answer.detachment, results=answer.results
        )

    # Wording. A stored result has only the names of its kinds, so these get no settings.

    fault_sentences: ClassVar[dict[str, str]] = {
        "modified": "Your code changed its input `{}`, which belongs to the caller.",
        "banned": "Your code called {}, which is banned in this exercise.",
        "in_place": "An in-place step overwrote a value that the backward pass needs.\n{}",
        "numpy": "The value goes through NumPy, where autograd cannot follow it. "
        "Stay in torch.\n{}",
        "memory": "Your code ran out of memory.\n{}",
    }

    def describe_fault(self, fault: Fault) -> str:
        return self.fault_sentences.get(fault.kind, "{}").format(clipped(fault.message, 420))

    def describe_figure(self, figure: float) -> str:
        return f"{figure:g}"

    def gap_in(self, mismatch: Mismatch) -> Gap:
        expected, actual = codec.decode(mismatch.expected), codec.decode_untrusted(mismatch.actual)
        return compare(expected, actual, codec.decode(mismatch.bounds), dtypes=self.compares_dtypes)

    def describe(self, mismatch: Mismatch) -> Iterator[str]:
        """What is wrong, and then the lines that go below the input."""
        gap = self.gap_in(mismatch)
        values = self.values_to_show(mismatch, gap)
        expected, actual = show_apart(*values)
        if gap.aspect == "dtype":
            expected, actual = (f"{show(v)} ({codec.dtype_name(v.dtype)})" for v in values)
        yield self.headline(mismatch, gap)
        yield f"expected {expected}"
        yield f"yours    {actual}"

    def values_to_show(self, mismatch: Mismatch, gap: Gap) -> tuple[Any, Any]:
        if not gap.path or isinstance(gap.expected, np.ndarray | list | dict):
            return gap.expected, gap.actual
        # A lone number or token says little without its neighbours.
        expected, actual = codec.decode(mismatch.expected), codec.decode_untrusted(mismatch.actual)
        return at(expected, gap.path[:-1]), at(actual, gap.path[:-1])

    def subject(self, name: str) -> str:
        """How a sentence calls the entry of the answer that has this name."""
        if not name:
            return "The result"
        label, bracket, place = name.partition("[")
        if " " in label and bracket:  # A check's own words for one of its results.
            return f'In "{label}", the result at [{place}'
        return f"The result at {name}" if name[0] == "[" else f"The result's `{name}`"

    def describe_non_finite(self, subject: str, actual: Any) -> str:
        return f"{subject} is {'NaN' if np.isnan(actual) else 'infinite'}."

    def headline(self, mismatch: Mismatch, gap: Gap) -> str:
        subject = self.subject(clipped(path_name(gap.path), 100))
        expected, actual = gap.expected, gap.actual
        if gap.aspect == "type":
            return f"{subject} should be {kind_of(expected)}, but it is {kind_of(actual)}."
        if gap.aspect == "dtype":
            wanted, given = codec.dtype_name(expected.dtype), codec.dtype_name(actual.dtype)
            return f"{subject} should have dtype {wanted}, but it has {given}."
        if gap.aspect == "shape":
            return f"{subject} should have shape {expected.shape}, but it has {actual.shape}."
        if gap.aspect == "length":
            return f"{subject} should have length {len(expected)}, but it has {len(actual)}."
        if gap.aspect == "keys":
            if missing := [key for key in expected if key not in actual]:
                return f"{subject} lacks the keys {show(missing)}."
            return f"{subject} has the extra keys {show([k for k in actual if k not in expected])}."
        return self._value_headline(subject, expected, actual, gap.bound)

    def _value_headline(self, subject: str, expected: Any, actual: Any, bound: Bounds) -> str:
        if isinstance(expected, np.ndarray):
            index = np.unravel_index((errors(expected, actual) / bound).argmax(), expected.shape)
            subject += f" at index {[int(i) for i in index]}" if index else ""
            bound = np.broadcast_to(bound, expected.shape)[index]
            expected, actual = expected[index].item(), actual[index].item()
        if isinstance(expected, str | bytes):
            return f"{subject} differs."
        if not is_floating(expected):
            return f"{subject} should be {show(expected)}, not {show(actual)}."
        if np.isfinite(expected) and not np.isfinite(actual):
            return self.describe_non_finite(subject, actual)
        wanted, given = show_apart(expected, actual)
        return f"{subject} should be {wanted} (within {bound:.1g}), not {given}."
