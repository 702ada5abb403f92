"""Calls that name a device, rewritten so that they run on the CPU."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils import _device as default_device

CPU = torch.device("cpu")
CUDA = torch.device("cuda", 0)

# The functions that obey `with torch.device(...)`, and not the device of any argument.
FACTORIES = frozenset(factory.__name__ for factory in default_device._device_constructors())
CONVERTERS = frozenset({"tensor", "as_tensor", "asarray"})
MOVERS = frozenset({"to", "cuda", "cpu", "type", "type_as", "pin_memory"})


class Request(NamedTuple):
    """A call that is safe to run, and the device, or the tensor whose device, it had asked for."""

    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]
    target: torch.device | Tensor | None


def parse_device(value: Any) -> torch.device:
    """`torch.device(value)`, on a machine whose accelerator is CUDA."""
    return torch.device("cuda", value) if isinstance(value, int) else torch.device(value)


def current_default() -> torch.device | None:
    return default_device.CURRENT_DEVICE


def rewrite(
    function: Callable[..., Any], name: str, args: Sequence[Any], kwargs: dict[str, Any]
) -> Request:
    kwargs = {key: value for key, value in kwargs.items() if key != "pin_memory"}
    if name == "cpu":
        return Request(function, args, kwargs, CPU)
    if name == "pin_memory":
        return Request(Tensor.clone, args[:1], {}, CPU)
    if name == "cuda":
        wanted = args[1] if len(args) > 1 else kwargs.get("device")
        layout = {key: value for key, value in kwargs.items() if key == "memory_format"}
        return Request(Tensor.to, args[:1], layout, parse_device(0 if wanted is None else wanted))
    if name == "type":
        return _rewrite_type(function, args, kwargs)

    wanted = kwargs.get("device")
    if wanted is None and name in FACTORIES:
        wanted = current_default()
    if wanted is not None:
        device = parse_device(wanted)
        return Request(function, args, {**kwargs, "device": _stand_in(device)}, device)

    if name in ("to", "type_as"):
        wanted = args[1] if len(args) > 1 else kwargs.get("other", kwargs.get("tensor"))
        if isinstance(wanted, Tensor):
            return Request(function, args, kwargs, wanted)
        if isinstance(wanted, (str, int, torch.device)):
            device = parse_device(wanted)
            return Request(function, (args[0], _stand_in(device), *args[2:]), kwargs, device)
    if name in FACTORIES:
        data = args[0] if args else kwargs.get("data", kwargs.get("obj"))
        source = data if name in CONVERTERS else kwargs.get("out")
        return Request(function, args, kwargs, source if isinstance(source, Tensor) else CPU)
    return Request(function, args, kwargs, None)


def _rewrite_type(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Request:
    """A tensor type, unlike a dtype, names a device: torch.FloatTensor lives on the CPU."""
    wanted = args[1] if len(args) > 1 else kwargs.get("dtype")
    if isinstance(wanted, type):
        wanted = f"{wanted.__module__}.{wanted.__name__}"
    if not isinstance(wanted, str):
        return Request(function, args, kwargs, None)
    device = CUDA if ".cuda." in wanted else CPU
    return Request(function, (args[0], wanted.replace(".cuda.", ".")), {}, device)


def _stand_in(device: torch.device) -> torch.device:
    return CPU if device.type == "cuda" else device
