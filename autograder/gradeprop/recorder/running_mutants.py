"""Running a reference's mutants in this process, where none may loop for ever."""

import __future__

import ast
import contextlib
import copy
import functools
import importlib
import sys
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from importlib.util import spec_from_file_location
from typing import Any

from gradeprop.model.messages import Answer
from gradeprop.model.solution import HEADING, dotted
from gradeprop.recorder.mutants import Mutant, mutants
from gradeprop.recorder.reference import Reference
from gradeprop.recorder.workspace import Answers
from gradeprop.worker.observing import LoadedSolution, gather_parts

_FILE, _STEP = "<mutant>", "_gradeprop_step"
# A mutant may take this many times the reference's steps, and some more.
_PATIENCE, _SPARE_STEPS = 10, 100

Answering = Callable[[bytes], Answer]


class _Replacing:
    """Meanwhile, importing one of these modules makes a new one from its program."""

    def __init__(
        self,
        modules: Iterable[types.ModuleType],
        programs: dict[str, list[types.CodeType]],
        step: Callable[[], bool],
    ) -> None:
        self._modules = {module.__name__: module for module in modules}
        self._programs, self._step = programs, step

    def __enter__(self) -> None:
        self._before = {name: sys.modules.pop(name, None) for name in self._modules}
        sys.meta_path.insert(0, self)

    def __exit__(self, *exception: object) -> None:
        sys.meta_path.remove(self)
        for name, module in self._before.items():
            sys.modules.pop(name, None)
            sys.modules.update({name: module} if module else {})

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._modules:
            return None
        loader: Any = self
        found = getattr(self._modules[name], "__path__", None)
        return spec_from_file_location(
            name, self._modules[name].__file__, loader=loader, submodule_search_locations=found
        )

    def create_module(self, spec: object) -> None:
        """Python's own will do."""

    def exec_module(self, module: types.ModuleType) -> None:
        """One that cannot be imported is left half made, and so fails wherever it is asked."""
        setattr(module, _STEP, self._step)
        with contextlib.suppress(Exception):
            for code in self._programs[module.__name__]:
                exec(code, vars(module))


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
            changed.module = self._module(loaded, mutant)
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

    def _module(self, like: LoadedSolution, mutant: Mutant | None) -> types.ModuleType:
        programs: dict[str, list[types.CodeType]] = {m.__name__: [] for m in like.modules}
        name = entry = like.module.__name__
        for node, text in zip(self._reference.tree.body, self._texts):
            if heading := HEADING.match(text):
                name = dotted(heading[1])
            elif mutant and node.lineno <= mutant.line <= (node.end_lineno or 0):
                programs[name].append(self._code_of(mutant.text_of(node)))
            else:
                programs[name].append(self._code_of(text))
        self._steps_left = 10**7
        with _Replacing(like.modules, programs, self._step):
            gather_parts(module := importlib.import_module(entry), like.parts)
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
