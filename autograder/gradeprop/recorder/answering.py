"""One solution answering one check's inputs in this process."""

import functools
import sys
import types
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import msgspec

from gradeprop.model.messages import Answer, Run
from gradeprop.worker.observing import Observer


class Answerer:
    """`answer` remembers its answers."""

    def __init__(
        self,
        observer: Observer,
        solution: types.ModuleType,
        folder: str,
        run: Run,
        around: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self._solution = solution
        self._observer, self._folder, self._run, self._around = observer, folder, run, around
        self.uses_torch = "torch" in observer.setup.packages
        self.answer = functools.cache(self.answer_again)

    @property
    def solution(self) -> types.ModuleType:
        """The reference and its mistakes share one name, by which pickle finds their classes."""
        sys.modules[self._solution.__name__] = self._solution
        return self._solution

    def answer_again(self, inputs: bytes) -> Answer:
        with self._around():
            return self._observer.attempt(self.solution, self._folder, self._run, inputs)

    def bare_answer(self, inputs: bytes) -> Answer:
        """The values alone: no ban applies, and no dtype is probed."""
        probe = "value" if self._run.probe == "dtype" else self._run.probe
        run = msgspec.structs.replace(self._run, banned=(), probe=probe, keeps_digits=False)
        return self._observer.attempt(self.solution, self._folder, run, inputs, with_trace=False)
