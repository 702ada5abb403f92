"""One check's public cases, and trying the student's code on them."""

import functools
from collections.abc import Callable, Collection
from typing import Any, Protocol

from gradeprop.kinds.match import Assessment, Function, bounds_of
from gradeprop.kinds.registry import kind_of
from gradeprop.locating.functions import Coverage, covered
from gradeprop.model import codec
from gradeprop.model.compare import bound_of, compare
from gradeprop.model.messages import Answer, Explain, Fault
from gradeprop.model.recording import Case

_LIGHT_LINES = 3000
_ENDLESS = Answer(fault=Fault("endless", "It ran on."))


class Answerer(Protocol):
    observe: Function

    def attempt(self, blob: bytes, prepared: Any = None, *, with_trace: bool = True) -> Answer: ...


class Trials:
    """`files` are the paths of the student's own modules."""

    def __init__(
        self,
        request: Explain,
        answerer: Answerer,
        reseed: Callable[[], None],
        files: Collection[str],
    ) -> None:
        self.request, self.files, self.kind = request, files, kind_of(request.kinds)
        self._answerer, self._reseed = answerer, reseed
        self.cases = [Case(blob, *rest) for blob, rest in zip(request.run.inputs, request.expected)]
        self.coverage = functools.cache(self._coverage)
        self.answers = [
            _ENDLESS if n == request.endless_case else self.answer(n)
            for n in range(len(self.cases))
        ]
        self.assessments = list(map(self.kind.assess, self.cases, self.answers))
        # The most telling come first.
        self.failing = [n for n in request.order if not self.assessments[n].passed]
        self.passing = [n for n in request.order if self.assessments[n].passed]

    def answer(
        self,
        case: int,
        *,
        with_trace: bool = False,
        around: Callable[[Function], Function] | None = None,
    ) -> Answer:
        """`around` wraps the check's function, which takes the live inputs."""
        run, answerer, observe = self.request.run, self._answerer, self._answerer.observe
        if with_trace or around:
            self._reseed()
        answerer.observe = around(observe) if around else observe
        try:
            return answerer.attempt(run.inputs[case], run.prepared[case], with_trace=with_trace)
        finally:
            answerer.observe = observe

    def assess(self, case: int, answer: Answer | None) -> Assessment:
        return self.kind.assess(self.cases[case], answer or _ENDLESS)

    def right_entries(self, case: int, answer: Answer | None) -> set[Any]:
        """Of an answer that has several results, the keys of those that are right."""
        expected = codec.decode(self.cases[case].expected)
        if (
            not (answer and answer.value and self.kind.compares_values)
            or type(expected) is not dict
        ):
            return set()
        actual, bounds = codec.decode_untrusted(answer.value), bounds_of(self.cases[case])
        shared = expected.keys() & actual.keys() if type(actual) is dict else ()
        return {
            k for k in shared if compare(expected[k], actual[k], bound_of(bounds, k)).error <= 1
        }

    def light(self, cases: list[int], count: int) -> list[int]:
        """So many, spread over them, less those that take long."""
        spread = cases[:: max(1, len(cases) // count)][:count]
        return [case for case in spread if self.coverage(case).count <= _LIGHT_LINES]

    def turns_for(self, case: int) -> int:
        """How many steps changed code may take. It must first be asked while none is changed."""
        coverage = self.coverage(case)
        return 300 if coverage.is_cut_short else 2 * coverage.count + 20

    def _coverage(self, case: int) -> Coverage:
        return covered(functools.partial(self.answer, case), self.files)
