"""Answering cases: the one way in which a reference, a mistake or a submission is run."""

import contextlib
import functools
import importlib
import random
import types
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np

from gradeprop.errors import is_leaving_debugger
from gradeprop.model import codec
from gradeprop.model.messages import Answer, Fault, Run, Setup
from gradeprop.model.trees import holds_set
from gradeprop.worker.bans import STAND_IN_FILE, BannedCall, Bans
from gradeprop.worker.faults import ProbeError, fault_of
from gradeprop.worker.loading import module_from_source
from gradeprop.worker.narrowing import narrowed_input


class Observer:
    """Holds an assignment's observing functions, with their libraries imported and warm."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        for name in (*setup.packages, *setup.preload):
            importlib.import_module(name)
        for name in setup.late_imports:
            with contextlib.suppress(ImportError):  # A cluster may have another version.
                importlib.import_module(name)
        self._torch: Any = None
        if "torch" in setup.packages:
            self._warm_torch()
        self._reseed()  # NumPy imports its generators on first use.
        self._bans = Bans(setup.bannable)
        self._functions = module_from_source("_gradeprop_checks", setup.observers, "<checks>")
        self.stand_ins = module_from_source("_gradeprop_stand_ins", setup.stand_ins, STAND_IN_FILE)

    def answers(self, solution: types.ModuleType, folder: str, run: Run) -> Iterator[Answer]:
        """One answer for each input. Only the first fault gets a trace, as only it is shown."""
        self._reseed()
        has_trace = False
        for blob, max_size in zip(run.inputs, run.max_sizes):
            answer = self.attempt(solution, folder, run, blob, with_trace=not has_trace)
            has_trace |= bool(answer.fault)
            yield capped(answer, max_size)

    def attempt(
        self,
        solution: types.ModuleType,
        folder: str,
        run: Run,
        blob: bytes,
        with_trace: bool = True,
    ) -> Answer:
        """The answer to one case, or the fault that prevented one."""
        try:
            return self.answer(solution, run, blob)
        except (Exception, SystemExit, BannedCall) as error:
            if is_leaving_debugger(error):
                raise
            return Answer(fault=fault_of(error, folder, with_trace=with_trace))

    def answer(self, solution: types.ModuleType, run: Run, blob: bytes) -> Answer:
        """The answer to one case. Raises whatever the solution raises."""
        observe = functools.partial(getattr(self._functions, run.function), solution)
        self._restore_defaults()
        inputs = codec.decode_live(blob)
        before = codec.encode(inputs) if run.probe == "value" else None
        self._bans.active = run.banned
        try:
            observed, details = self._probe(observe, inputs, run, blob)
        finally:
            self._bans.active = ()
        if before is not None and _encoded(inputs) != before:
            raise ProbeError("modified", _changed_input(inputs, codec.decode_live(blob)))
        value = _encoded(observed)
        if holds_set(observed):  # The encoder would pass it off as a list, in any order.
            raise ProbeError("unsendable", "The result holds a set, which is not plain data.")
        if run.keeps_digits and (name := narrowed_input(self._plainly(solution, run), blob, value)):
            raise ProbeError("narrowed", name)
        return Answer(value, **details)

    def _plainly(self, solution: types.ModuleType, run: Run) -> Callable[[bytes], bytes]:
        """From inputs to an answer, or to None where the solution refuses them."""
        plain = msgspec.structs.replace(run, keeps_digits=False)
        return lambda blob: self.attempt(solution, "", plain, blob, False).value or _encoded(None)

    def _probe(
        self, observe: Callable[..., Any], inputs: dict[str, Any], run: Run, blob: bytes
    ) -> tuple[Any, dict[str, Any]]:
        """The observation, and any other fields of its answer."""
        if run.gpu:
            device = self._devices.real_device(run.gpu)
            inputs = self._devices.moved_to(inputs, device)
        if run.probe == "gradient":
            found, is_connected = self._gradients.gradients(observe, inputs, run.constants)
            if is_connected:
                return found, {}
            by_numpy = self._gradients.goes_through_numpy(observe, codec.decode_live(blob))
            return found, {"detachment": "numpy" if by_numpy else "detached"}
        if run.probe == "device":
            observed, is_followed = self._devices.observe_simulated(observe, inputs)
            return observed, {"unsimulated": not is_followed}
        observed = observe(**inputs)
        if run.gpu:
            self._devices.require_placed(observed, lambda t: t.device.type == device.type)
        return observed, {}

    def _warm_torch(self) -> None:
        import torch

        from gradeprop.torch_probes import devices, gradients, warming

        self._torch, self._devices, self._gradients = torch, devices, gradients
        warming.warm_torch()

    def _reseed(self) -> None:
        random.seed(0)
        np.random.seed(0)
        np.seterr(all="warn", under="ignore")
        if self._torch:
            self._torch.default_generator.manual_seed(0)
            self._torch.autograd.set_detect_anomaly(False)

    def _restore_defaults(self) -> None:
        torch = self._torch
        if torch and torch.get_default_dtype() is not torch.float32:
            torch.set_default_dtype(torch.float32)
        if torch and not torch.is_grad_enabled():
            torch.set_grad_enabled(True)


def capped(answer: Answer, max_size: int) -> Answer:
    if len(answer.value) <= max_size:
        return answer
    problem = f"The result is far too large ({len(answer.value):,} bytes)."
    return Answer(fault=Fault("unsendable", problem))


def _encoded(value: object) -> bytes:
    try:
        return codec.encode(value)
    except (OverflowError, RecursionError, UnicodeError, TypeError) as error:
        raise ProbeError("unsendable", f"The result is not plain data: {error}.") from None


def _changed_input(after: dict[str, Any], before: dict[str, Any]) -> str:
    return next(name for name in before if _encoded(after[name]) != _encoded(before[name]))
