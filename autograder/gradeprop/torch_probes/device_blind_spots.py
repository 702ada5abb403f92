"""The parts of torch that a function mode cannot see: generators, TorchScript and backward."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from gradeprop.model.entropy import Patch, applied
from gradeprop.torch_probes.device_requests import CUDA, current_default, parse_device, rewrite
from gradeprop.torch_probes.private import ENGINE
from gradeprop.torch_probes.seeding import Generator as CpuGenerator

# A backward pass calls a custom Function through one of these methods.
CUSTOM_BACKWARD = {"apply", "apply_boxed"} & vars(BackwardCFunction).keys()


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
    patches: list[Patch] = [
        (torch, "Generator", Generator),
        # It only saves memory, and would reach for a real GPU in a build of torch that has cuDNN.
        (torch.nn.RNNBase, "flatten_parameters", lambda module: None),
        _reporting(torch.ScriptFunction, "__call__", on_blind_spot),
        _reporting(torch.ScriptMethod, "__call__", on_blind_spot),
        _reporting(threading.Thread, "start", on_blind_spot),
        _reporting(ThreadPoolExecutor, "submit", on_blind_spot),
    ]
    default = current_default()
    try:
        with applied(patches):
            yield
    finally:
        # A default device that outlived the simulation would break every later case.
        if current_default() != default:
            torch.set_default_device(default)


class BackwardPass(TorchFunctionMode):
    """Lets a hand-written backward pass name the device. It checks nothing.

    Autograd makes its gradients out of sight, so here nobody knows where a tensor lies.
    """

    def __init__(self) -> None:
        self.ran_python = False

    def run(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Call `backward` or `grad`, with this mode active inside autograd's engine.

        Entered any sooner, the mode would be handed that very call, and be left while it ran.
        """
        run_engine = vars(torch.autograd)[ENGINE]

        def run_engine_in_mode(*args: Any, **kwargs: Any) -> Any:
            with self:
                return run_engine(*args, **kwargs)

        # A custom backward can keep a gradient without calling anything that a mode would see.
        watched = [_reporting(BackwardCFunction, name, self._notice) for name in CUSTOM_BACKWARD]
        with applied([(torch.autograd, ENGINE, run_engine_in_mode), *watched]):
            return function(*args, **kwargs)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        self._notice()
        request = rewrite(func, func.__name__, args, kwargs or {})
        return request.function(*request.args, **request.kwargs)

    def _notice(self) -> None:
        self.ran_python = True


def _reporting(owner: object, name: str, report: Callable[[], None]) -> Patch:
    call = getattr(owner, name)

    def report_and_call(*args: Any, **kwargs: Any) -> Any:
        report()
        return call(*args, **kwargs)

    return owner, name, report_and_call
