"""The parts of torch that a function mode cannot see: generators, TorchScript and backward."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from gradeprop.worker.device_requests import CUDA, current_default, parse_device, rewrite

CpuGenerator = torch.Generator

# Runs a function without leaving the current mode. Older versions of torch cannot.
REDISPATCH = getattr(torch.overrides, "redispatch_function", None)


class DeviceGenerator(CpuGenerator):
    """A CPU generator that belongs to the simulated device."""

    device = CUDA

    def clone_state(self) -> torch.Generator:
        return DeviceGenerator().set_state(self.get_state())


class _GeneratorType(type):
    def __call__(cls, device: Any = "cpu") -> torch.Generator:
        device = parse_device(device)
        return DeviceGenerator() if device.type == "cuda" else CpuGenerator(device)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, CpuGenerator)


class Generator(metaclass=_GeneratorType):
    """Takes the place of `torch.Generator`."""


@contextmanager
def patched(on_blind_spot: Callable[[], None]) -> Iterator[None]:
    """Allow generators on the device, and report work done in TorchScript or in a thread."""

    def reporting(call: Callable[..., Any]) -> Callable[..., Any]:
        def report_and_call(*args: Any, **kwargs: Any) -> Any:
            on_blind_spot()
            return call(*args, **kwargs)

        return report_and_call

    patches: list[tuple[Any, str, Any]] = [(torch, "Generator", Generator)]
    for script in (torch.ScriptFunction, torch.ScriptMethod):
        patches.append((script, "__call__", reporting(script.__call__)))
    for owner, name in ((threading.Thread, "start"), (ThreadPoolExecutor, "submit")):
        patches.append((owner, name, reporting(getattr(owner, name))))
    originals = [(owner, name, vars(owner)[name]) for owner, name, _ in patches]
    default = current_default()
    for patch in patches:
        setattr(*patch)
    try:
        yield
    finally:
        for original in originals:
            setattr(*original)
        # A default device that outlived the simulation would break every later case.
        if current_default() != default:
            torch.set_default_device(default)


class BackwardPass(TorchFunctionMode):
    """Lets a hand-written backward pass name the device. It checks nothing.

    Autograd makes its gradients out of sight, so here nobody knows where a tensor lies.
    """

    def __init__(self) -> None:
        self.may_have_run_python = REDISPATCH is None

    def run(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if REDISPATCH is None:
            return function(*args, **kwargs)
        with self:
            return REDISPATCH(function, (), args, kwargs)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if torch._C._current_graph_task_id() != -1:
            self.may_have_run_python = True
        if func.__name__ in ("backward", "grad"):
            return self.run(func, args, kwargs or {})
        request = rewrite(func, func.__name__, args, kwargs or {})
        return request.function(*request.args, **request.kwargs)
