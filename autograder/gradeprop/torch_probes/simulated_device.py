"""A GPU for machines that have none: real CPU values, under CUDA's rules about where they lie.

A tensor is on the device when its storage carries a mark. So views, `.data`, `nn.Parameter` and
saved tensors follow with no help, and a table that a student caches stays there for the next case,
as it would on CUDA. Outside a simulation the mark does nothing.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Self

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gradeprop.torch_probes.device_blind_spots import BackwardPass, DeviceGenerator, patched
from gradeprop.torch_probes.device_products import PRODUCTS, judge_integer_product
from gradeprop.torch_probes.device_requests import CUDA, FACTORIES, MOVERS, parse_device, rewrite
from gradeprop.torch_probes.device_rules import (
    ATTENTION,
    SIGNATURES,
    Verdict,
    judge_mixture,
    tensors_in,
)
from gradeprop.torch_probes.private import shares_memory

Function = Callable[..., Any]
Args = Sequence[Any]
Kwargs = dict[str, Any]

MARK = "on_simulated_device"
DEVICE_ATTRIBUTES = {"device": CUDA, "is_cuda": True, "is_cpu": False}

# These accept tensors from anywhere, and return no tensor or only views.
PLACELESS = frozenset(
    """
    size dim numel stride item tolist is_floating_point is_complex is_contiguous __len__ __bool__
    __int__ __float__ __index__ __set__ __format__ _set_grad_enabled result_type is_same_size
    _has_compatible_shallow_copy_type broadcast_tensors atleast_1d atleast_2d atleast_3d
    """.split()  # noqa: SIM905
)
# Operations that students reach under another name.
KNOWN_AS = {
    "__setitem__": "Assigning by index",
    ATTENTION: "`MultiheadAttention`",
    "_nested_tensor_from_mask_left_aligned": "`TransformerEncoder`",
}
# What torch says when something reaches for a real GPU behind the simulation's back.
# A printed tensor in a student's own message is no such sign.
REAL_GPU_ERROR = re.compile("(?<!device=')cuda|nvidia|accelerator", re.IGNORECASE)


class DeviceError(RuntimeError):
    """Real CUDA would have raised here. The message is written for the student."""


class SimulatedDevice(TorchFunctionMode):
    """Inside its `with` block, torch acts as if it had the device cuda:0.

    `unmodelled` turns true when the code does something that the simulation cannot follow. Neither
    an exception nor `holds` then says anything about the code. Let exceptions leave the block
    before catching them, because some of them are the only sign.

    `torch.cuda.is_available()` still describes the real machine.
    """

    def __init__(self) -> None:
        self.unmodelled = False
        # Hooks and hand-written backward passes can keep gradients, which carry no mark.
        self._gradients_escaped = False
        self._patches = ExitStack()

    def __enter__(self) -> Self:
        self._patches.enter_context(patched(on_blind_spot=self._give_up))
        return super().__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        super().__exit__(kind, error, traceback)
        self._patches.close()
        if error is not None:
            self._examine(error)

    def place(self, tensor: Tensor) -> Tensor:
        """Puts a tensor that shares its memory with no other on the device, for good."""
        with torch._C.DisableTorchFunction():
            return self._mark(tensor)

    def holds(self, tensor: Tensor) -> bool:
        """Whether a tensor is on the device. This still works after the block."""
        with torch._C.DisableTorchFunction():
            return self._holds(tensor)

    def __torch_function__(
        self,
        func: Function,
        types: object,
        args: Args = (),
        kwargs: Kwargs | None = None,
    ) -> Any:
        name = func.__name__
        kwargs = kwargs or {}
        if name == "__get__":
            return self._attribute(func, args[0])
        if name in PLACELESS:
            return func(*args, **kwargs)
        try:
            if name in HANDLERS:
                result = HANDLERS[name](self, func, name, args, kwargs)
            elif "device" in kwargs:
                result = self._move(func, name, args, kwargs)
            else:
                result = self._compute(func, name, args, kwargs)
        except Exception as error:
            self._examine(error)
            raise
        if kwargs and kwargs.get("generator") is not None:
            self._check_generator(name, kwargs["generator"], result)
        return result

    def _compute(self, func: Function, name: str, args: Args, kwargs: Kwargs) -> Any:
        if not kwargs and self._are_plainly_placed(args):
            return self._mark(func(*args))
        on_cpu: list[Tensor] = []
        on_device: list[Tensor] = []
        for tensor in tensors_in((*args, *kwargs.values()) if kwargs else args):
            (on_device if self._holds(tensor) else on_cpu).append(tensor)
        if not on_device:
            return func(*args, **kwargs)
        if not on_cpu:
            return self._mark(func(*args, **kwargs))

        verdict = judge_mixture(name, args, kwargs, on_cpu, on_device)
        if verdict is Verdict.REFUSED:
            self._refuse(_mixture_message(name, on_cpu))
        elif verdict is Verdict.UNKNOWN:
            self._give_up()
        result = func(*args, **kwargs)
        if verdict is not Verdict.ON_DEVICE:
            return result
        if any(_shares_memory(tensor, on_cpu) for tensor in tensors_in([result])):
            self._give_up()
            return result
        return self._mark(result)

    def _are_plainly_placed(self, args: Args) -> bool:
        """Most calls have only numbers, and tensors that are all on the device."""
        is_placed = False
        for value in args:
            if (kind := type(value)) is Tensor and self._holds(value):
                is_placed = True
            elif kind is not int and kind is not float:
                return False
        return is_placed

    def _multiply(self, func: Function, name: str, args: Args, kwargs: Kwargs) -> Any:
        tensors = tensors_in((*args, *kwargs.values()) if kwargs else args)
        if tensors and all(_is_integer(tensor) and self._holds(tensor) for tensor in tensors):
            verdict = judge_integer_product(name, args, kwargs)
            if verdict is Verdict.REFUSED:
                self._refuse(
                    f"`{name.strip('_')}` got tensors of {tensors[0].dtype} on the GPU, but CUDA "
                    "has no matrix product for integers or booleans. Convert them to floating "
                    "point first, or multiply elementwise and sum."
                )
            elif verdict is Verdict.UNKNOWN:
                self._give_up()
        return self._compute(func, name, args, kwargs)

    def _pack(self, func: Function, name: str, args: Args, kwargs: Kwargs) -> Any:
        """Packing and unpacking sequences, whose lengths go in and come out on the CPU."""
        data, lengths = args[:2]
        if self._holds(lengths):
            self._refuse(
                f"`{name.strip('_')}` got lengths on the GPU, but it needs them on the CPU, "
                "wherever the sequences are. Pass `lengths.cpu()`."
            )
        result = func(*args, **kwargs)
        if self._holds(data):
            self._mark(result[0])
        return result

    def _move(self, func: Function, name: str, args: Args, kwargs: Kwargs) -> Any:
        sources = tensors_in((*args, *kwargs.values()))
        func, args, kwargs, target = rewrite(func, name, args, kwargs)
        if target is None:
            return self._compute(func, name, args, kwargs)
        if isinstance(target, Tensor):
            to_device = self._holds(target)
        else:
            to_device = target.type == "cuda"
            if target.index or target.type not in ("cpu", "cuda", "meta"):
                self._give_up()
        if name in ("linspace", "logspace") and not to_device and any(map(self._holds, sources)):
            self._give_up()
        result = func(*args, **kwargs)
        if not isinstance(result, Tensor):
            return result
        # On the CPU these calls may share memory with their input, which no real move can do.
        borrows_array = to_device and name in ("as_tensor", "asarray") and not sources
        crosses = sources and self._holds(result) != to_device and _shares_memory(result, sources)
        if borrows_array or crosses:
            result = result.clone()
        return self._mark(result) if to_device else result

    def _attribute(self, getter: Any, tensor: Tensor) -> Any:
        value = getter(tensor)
        name = getattr(getter.__self__, "__name__", "")
        if name in DEVICE_ATTRIBUTES:
            return DEVICE_ATTRIBUTES[name] if self._holds(tensor) else value
        if isinstance(value, Tensor) and self._holds(tensor):
            self._mark(value)
        return value

    def _describe(self, func: Function, name: str, args: Args, kwargs: Kwargs) -> Any:
        if name == "type" and (len(args) > 1 or kwargs):
            return self._move(func, name, args, kwargs)
        description = func(*args, **kwargs)
        if not self._holds(args[0]):
            return description
        if name == "get_device":
            return CUDA.index
        if name == "type":
            return description.replace("torch.", "torch.cuda.")
        return f"{description[:-1]}, device='{CUDA}')"

    def _parse(self, func: Function, name: str, args: Args, kwargs: Kwargs) -> Any:
        """`torch.device(...)`, and the arguments of `Module.to`."""
        first = args[0] if args else None
        if isinstance(first, int):
            args = (parse_device(first), *args[1:])
        if isinstance(kwargs.get("device"), int):
            kwargs = {**kwargs, "device": parse_device(kwargs["device"])}
        result = func(*args, **kwargs)
        model = kwargs.get("tensor", first)
        return (CUDA, *result[1:]) if isinstance(model, Tensor) and self._holds(model) else result

    def _to_numpy(self, func: Function, name: str, args: Args, kwargs: Kwargs) -> Any:
        if not self._holds(args[0]):
            return func(*args, **kwargs)
        if not kwargs.get("force"):
            self._refuse(
                "A tensor on the GPU was turned into a NumPy array, but NumPy can only read the "
                "CPU's memory. Use torch's own functions, which work on any device."
            )
        return func(*args, **kwargs).copy()

    def _differentiate(self, func: Function, name: str, args: Args, kwargs: Kwargs) -> Any:
        backward_pass = BackwardPass()
        try:
            gradients = backward_pass.run(func, args, kwargs)
        except Exception:
            if backward_pass.ran_python:
                self._give_up()
            raise
        self._gradients_escaped |= backward_pass.ran_python
        if name == "backward":
            return None
        inputs = args[1]
        if not isinstance(gradients, tuple) or len(tensors_in(inputs)) != len(gradients):
            self._give_up()
            return gradients
        return tuple(map(self._beside, gradients, inputs))

    def _beside(self, gradient: Tensor | None, tensor: Tensor) -> Tensor | None:
        if gradient is None or self._holds(gradient) == self._holds(tensor):
            return gradient
        # Autograd may hand one gradient to several inputs.
        copy = gradient.clone()
        return self._mark(copy) if self._holds(tensor) else copy

    def _hook(self, func: Function, name: str, args: Args, kwargs: Kwargs) -> Any:
        self._gradients_escaped = True
        return func(*args, **kwargs)

    def _expose_memory(self, func: Function, name: str, args: Args, kwargs: Kwargs) -> Any:
        """A tensor that is rebuilt from raw memory, as pickle does, has lost its mark."""
        if self._holds(args[0]):
            self._give_up()
        return func(*args, **kwargs)

    def _check_generator(self, name: str, generator: torch.Generator, result: object) -> None:
        if not isinstance(result, Tensor) or not result.numel():
            return
        on_device = self._holds(result)
        if on_device != isinstance(generator, DeviceGenerator):
            numbers, source = ("GPU", "CPU") if on_device else ("CPU", "GPU")
            self._refuse(
                f"`{name}` draws numbers on the {numbers}, but its generator is on the {source}. "
                "Draw on `generator.device`, or make the generator with `device=`."
            )

    def _holds(self, tensor: Tensor) -> bool:
        try:
            return hasattr(tensor.untyped_storage(), MARK)
        except (RuntimeError, ValueError):  # Sparse, lazy and torch.func's tensors have none.
            self._give_up()
            return False

    def _mark(self, result: Any) -> Any:
        if type(result) is Tensor or isinstance(result, Tensor):
            try:
                setattr(result.untyped_storage(), MARK, True)
            except (RuntimeError, ValueError):
                self._give_up()
        elif isinstance(result, (tuple, list)):
            for part in result:
                self._mark(part)
        return result

    def _refuse(self, message: str) -> None:
        if self._gradients_escaped:
            self._give_up()
        if not self.unmodelled:
            raise DeviceError(message)

    def _examine(self, error: BaseException) -> None:
        if not isinstance(error, DeviceError) and REAL_GPU_ERROR.search(str(error)):
            self._give_up()

    def _give_up(self) -> None:
        self.unmodelled = True


HANDLERS: dict[str, Callable[[SimulatedDevice, Function, str, Args, Kwargs], Any]] = {
    **dict.fromkeys(FACTORIES | MOVERS, SimulatedDevice._move),
    **dict.fromkeys(PRODUCTS, SimulatedDevice._multiply),
    **dict.fromkeys(("_pack_padded_sequence", "_pad_packed_sequence"), SimulatedDevice._pack),
    **dict.fromkeys(("type", "get_device", "__repr__"), SimulatedDevice._describe),
    **dict.fromkeys(("device", "_parse_to"), SimulatedDevice._parse),
    **dict.fromkeys(("numpy", "__array__"), SimulatedDevice._to_numpy),
    **dict.fromkeys(("backward", "grad"), SimulatedDevice._differentiate),
    **dict.fromkeys(("untyped_storage", "storage", "__dlpack__"), SimulatedDevice._expose_memory),
    "register_hook": SimulatedDevice._hook,
}


def _is_integer(tensor: Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex())


def _shares_memory(tensor: Tensor, others: Sequence[Tensor]) -> bool:
    return any(shares_memory(tensor, other) for other in others)


def _mixture_message(name: str, on_cpu: Sequence[Tensor]) -> str:
    shape = tuple(max(on_cpu, key=lambda tensor: tensor.dim()).shape)
    if name == "__getitem__":
        problem = f"A tensor of shape {shape} on the CPU was indexed with a tensor on the GPU."
    else:
        operation = KNOWN_AS.get(name, f"`{name.strip('_')}`")
        problem = f"{operation} got a tensor on the GPU and one of shape {shape} on the CPU."
        if not shape and name.strip("_") in SIGNATURES:
            problem += " Unlike `+` and `*`, it makes no exception for a tensor of one number."
    return (
        f"{problem} Make new tensors where the input is, with `device=x.device`. "
        "A module's own tensors follow `.to()` only if they are parameters or buffers."
    )
