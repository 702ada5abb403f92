"""Running a reference's mutants in this process, where none may loop for ever."""

import __future__

import ast
import copy
import functools
import sys
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from gradeprop.model.messages import Answer
from gradeprop.recorder.mutants import Mutant, mutants
from gradeprop.recorder.reference import Reference
from gradeprop.recorder.workspace import Answers
from gradeprop.worker.observing import LoadedSolution

_FILE, _STEP = "<mutant>", "_gradeprop_step"
# A mutant may take this many times the reference's steps, and some more.
_PATIENCE, _SPARE_STEPS = 10, 100

Answering = Callable[[bytes], Answer]


class Mutants:
    """Loops are counted and not timed, so the same mutants are exposed on every machine."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._code_of = functools.cache(self._compile)
        self._steps_left = 0

    def reached(
        self,
        loaded: LoadedSolution,
        answers_of: Callable[[LoadedSolution], Answers],
        inputs: Iterable[bytes],
        besides: Collection[str],
    ) -> Iterator[tuple[str, Answering]]:
        """By label, those in the definitions that run on `inputs`, except those `besides`."""

        def answers_for(mutant: Mutant | None) -> Answers:
            changed = copy.copy(loaded)
            changed.module = self._module(loaded.module, mutant)
            return answers_of(changed)

        plain, scopes = answers_for(None), {""}

        @functools.cache
        def steps(blob: bytes) -> int:
            self._steps_left = sys.maxsize
            plain.bare_answer(blob)
            return sys.maxsize - self._steps_left

        def note(frame: types.FrameType, event: str, argument: object) -> None:
            if frame.f_code.co_filename == _FILE:
                scopes.add(frame.f_code.co_qualname.replace(".<locals>", ""))

        before = sys.gettrace()
        sys.settrace(note)
        try:
            for blob in inputs:
                steps(blob)
        finally:
            sys.settrace(before)

        def answering(mutant: Mutant) -> Answering:
            own = functools.cache(functools.partial(answers_for, mutant))

            @functools.cache
            def answer(blob: bytes) -> Answer:
                answers, self._steps_left = own(), _PATIENCE * steps(blob) + _SPARE_STEPS
                return answers.answer_again(blob)

            return answer

        for mutant in self._mutants:
            if mutant.scope in scopes and mutant.label not in besides:
                yield mutant.label, answering(mutant)

    @functools.cached_property
    def _mutants(self) -> list[Mutant]:
        return list(mutants(self._reference))

    @functools.cached_property
    def _texts(self) -> list[str]:
        return list(map(ast.unparse, self._reference.tree.body))

    def _module(self, like: types.ModuleType, mutant: Mutant | None) -> types.ModuleType:
        """One that cannot be imported is left half made, and so fails wherever it is asked."""
        module = types.ModuleType(like.__name__)
        vars(module).update({"__file__": like.__file__, _STEP: self._step})
        self._steps_left = 10**7
        for node, text in zip(self._reference.tree.body, self._texts):
            is_changed = mutant and node.lineno <= mutant.line <= (node.end_lineno or 0)
            try:
                exec(
                    self._code_of(mutant.text_of(node) if mutant and is_changed else text),
                    vars(module),
                )
            except Exception:
                break
        return module

    def _compile(self, text: str) -> types.CodeType:
        tree: Any = ast.parse(text)
        step = ast.parse(f"{_STEP}()", mode="eval").body
        for node in list(ast.walk(tree)):
            if isinstance(node, ast.While | ast.For):
                node.body.insert(0, ast.Expr(step))
            elif isinstance(node, ast.comprehension):
                node.ifs.insert(0, step)
        is_lazy = "from __future__ import annotations" in self._texts
        flags = __future__.annotations.compiler_flag * is_lazy
        return compile(ast.fix_missing_locations(tree), _FILE, "exec", flags, dont_inherit=True)

    def _step(self) -> bool:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise TimeoutError
        return True
