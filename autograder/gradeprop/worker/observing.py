"""Answering cases: the one way in which a reference, a mistake or a submission is run."""

import contextlib
import functools
import importlib
import marshal
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gradeprop.errors import ProbeError, is_leaving_debugger
from gradeprop.kinds.match import Call, Function
from gradeprop.kinds.registry import all_kinds, kind_of
from gradeprop.model import codec
from gradeprop.model.entropy import seed_everything
from gradeprop.model.loading import LoadedFolder, LoaderFor
from gradeprop.model.messages import Answer, Fault, Run, Setup
from gradeprop.model.solution import Parts, dotted, write_files
from gradeprop.model.trees import holds_set
from gradeprop.worker.bans import BannedCall, Bans
from gradeprop.worker.faults import fault_of
from gradeprop.worker.missing import MISSING, MissingMethod, missing_in


class Libraries:
    """An assignment's libraries: imported, warm, and with whatever can be banned wrapped."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        for name in (*setup.packages, *setup.preload):
            importlib.import_module(name)
        for name in setup.late_imports:
            with contextlib.suppress(ImportError):  # A cluster may have another version.
                importlib.import_module(name)
        self._torch: Any = None
        if "torch" in setup.packages:
            from gradeprop.torch_probes.warming import warm_torch

            self._torch = importlib.import_module("torch")
            warm_torch()
        for name in all_kinds():
            kind_of({name: None})
        self.reseed()  # NumPy imports its generators on first use.
        self.bans = Bans(setup.bannable)

    def reseed(self) -> None:
        """Before each check."""
        seed_everything(0)
        np.seterr(all="warn", under="ignore")
        if self._torch:
            self._torch.autograd.set_detect_anomaly(False)

    def restore_defaults(self) -> None:
        """Before each case."""
        torch = self._torch
        if torch and torch.get_default_dtype() is not torch.float32:
            torch.set_default_dtype(torch.float32)
        if torch and not torch.is_grad_enabled():
            torch.set_grad_enabled(True)


def gather_parts(entry: types.ModuleType, parts: Parts) -> list[types.ModuleType]:
    """Imports them, so that a check finds each name in `solution`, whichever module defines it."""
    modules = [importlib.import_module(dotted(path)) for path in parts]
    for own, names in zip(map(vars, modules), parts.values()):
        for name in names:
            # Importing the package's `dropout` module has bound the name of its function.
            held = vars(entry).get(name, entry)
            if name in own and isinstance(held, types.ModuleType):
                setattr(entry, name, own[name])
            elif missing := missing_in(own).get(name):
                vars(entry).setdefault(MISSING, {}).setdefault(name, missing)
    return modules or [entry]


class LoadedSolution:
    """A solution's modules, and the course's code that runs among them. Its folder is entered."""

    def __init__(
        self,
        libraries: Libraries,
        folder: LoadedFolder,
        module: str,
        parts: Parts,
        loader_for: LoaderFor | None = None,
    ) -> None:
        self.libraries, self.folder = libraries, folder
        self.module = folder.import_file(module, loader_for)
        self.parts, self.modules = parts, gather_parts(self.module, parts)
        self._staff_modules: dict[str, types.ModuleType] = {}

    def staff_module(self, name: str, code: bytes) -> types.ModuleType:
        """Each check has its own, so that none depends on which others there are."""
        if name not in self._staff_modules:
            self.libraries.restore_defaults()
            self.libraries.reseed()
            self._staff_modules[name] = self.folder.run(name, marshal.loads(code))
        return self._staff_modules[name]

    def answerer(self, run: Run) -> "Answerer":
        if run.files and run.function not in self._staff_modules:
            write_files(run.files, Path(self.folder.path))
            importlib.invalidate_caches()
        function = getattr(self.staff_module(run.function, run.code), run.function)
        observe = functools.partial(function, self.module)
        return Answerer(self.libraries, observe, run, self.folder.path)


class Answerer:
    """One check's function, bound to one solution."""

    def __init__(self, libraries: Libraries, observe: Function, run: Run, folder: str) -> None:
        self.libraries, self.observe, self._run, self._folder = libraries, observe, run, folder
        self._kind = kind_of(run.kinds)

    def answers(self, shared: dict[bytes, Answer]) -> Iterator[Answer]:
        """One answer for each input. Only the first fault gets a trace, as only it is shown.

        `shared` has those that the last check's calls gave, or gets those for the next check.
        """
        run, has_trace, can_share = self._run, False, True
        self.libraries.reseed()
        for index, (blob, prepared, max_size) in enumerate(
            zip(run.inputs, run.prepared, run.max_sizes)
        ):
            answer = shared.get(blob) if run.takes_shared else None
            if can_share and index in run.shared_cases:
                answer = self._answer_both(blob, prepared, shared)
                can_share = answer is not None
            answer = answer or self.attempt(blob, prepared, with_trace=not has_trace)
            has_trace |= bool(answer.fault)
            yield capped(answer, max_size)

    def attempt(
        self, blob: bytes, prepared: Any = None, *, with_trace: bool = True, is_bare: bool = False
    ) -> Answer:
        """The answer to one case, or the fault that prevented one."""
        try:
            return self.answer(blob, prepared, is_bare=is_bare)
        except (Exception, SystemExit, BannedCall, MissingMethod) as error:
            if is_leaving_debugger(error):
                raise
            return Answer(fault=fault_of(error, self._folder, with_trace=with_trace))

    def answer(self, blob: bytes, prepared: Any = None, *, is_bare: bool = False) -> Answer:
        """Raises whatever the solution raises. A bare answer is held to no ban and no rule."""
        bans = self.libraries.bans
        self.libraries.restore_defaults()
        inputs = codec.decode_live(blob)
        bans.active = () if is_bare else self._run.banned
        try:
            if self._run.gpu:
                observed, details = self._on_real_device(self._run.gpu, inputs, blob)
            else:
                observed, details = self._kind.observe(self.observe, inputs, blob)
        finally:
            bans.active = ()
        if is_bare:
            return Answer(codec.encode_observed(observed), **details)
        return Answer(self._inspected(observed, inputs, blob, prepared), **details)

    def _inspected(
        self, observed: Any, inputs: dict[str, Any], blob: bytes, prepared: Any
    ) -> bytes:
        value = codec.encode_observed(observed)
        prepared = self._kind.prepare(blob) if prepared is None else prepared
        self._kind.inspect(Call(blob, inputs, prepared, value, self._value_for))
        if holds_set(observed):  # The encoder would pass it off as a list, in any order.
            raise ProbeError("unsendable", "The result holds a set, which is not plain data.")
        return value

    def _value_for(self, blob: bytes) -> bytes:
        return self.attempt(blob, with_trace=False, is_bare=True).value or codec.encode(None)

    def _answer_both(
        self, blob: bytes, prepared: Any, shared: dict[bytes, Answer]
    ) -> Answer | None:
        """This check's answer, from the call that the next check makes; None if that goes wrong."""
        values = []

        def observe(**inputs: Any) -> Any:
            observed = self.observe(**inputs)
            values.append(self._inspected(observed, inputs, blob, prepared))
            return observed

        answer = Answerer(self.libraries, observe, self._next_run, self._folder).attempt(
            blob, with_trace=False
        )
        if answer.fault:
            return None
        shared[blob] = answer
        return Answer(values[0])

    @functools.cached_property
    def _next_run(self) -> Run:
        return Run(self._run.function, b"", kinds=self._run.next_kinds, banned=self._run.banned)

    def _on_real_device(
        self, name: str, inputs: dict[str, Any], blob: bytes
    ) -> tuple[Any, dict[str, Any]]:
        from gradeprop.torch_probes import devices

        device = devices.real_device(name)
        found = self._kind.observe(self.observe, devices.moved_to(inputs, device), blob)
        devices.require_placed(found[0], lambda tensor: tensor.device.type == device.type)
        return found


def capped(answer: Answer, max_size: int) -> Answer:
    if len(answer.value) <= max_size:
        return answer
    problem = f"The result is far too large ({len(answer.value):,} bytes)."
    return Answer(fault=Fault("unsendable", problem))
