"""Running an observation on a second device, simulated or real."""

from collections.abc import Callable
from typing import Any

import torch

from gradeprop.errors import ProbeError
from gradeprop.model import codec
from gradeprop.model.messages import NO_GPU
from gradeprop.model.trees import leaves, map_leaves, path_name
from gradeprop.torch_probes.simulated_device import DeviceError, SimulatedDevice


def observe_simulated(
    observe: Callable[..., Any], inputs: dict[str, Any], blob: bytes
) -> tuple[Any, bool]:
    """The observation, and whether the simulation could follow it. If not, the CPU answers.

    The inputs themselves go to the device. `blob` encodes them, for the CPU.
    """
    device = SimulatedDevice()
    for _, leaf in leaves(inputs):
        if isinstance(leaf, torch.Tensor):
            device.place(leaf)
    try:
        with device:
            observed = observe(**inputs)
        if not device.unmodelled:
            require_placed(observed, device.holds)
            return observed, True
    except DeviceError as error:
        if not device.unmodelled:
            raise ProbeError("device", str(error)) from error
    except ProbeError:
        raise
    except Exception:
        pass  # The same case passed on the CPU, so this may be the simulation's doing.
    return observe(**codec.decode_live(blob)), False


def real_device(name: str) -> torch.device:
    """The named device or, for "auto", the GPU. Matrix products are set to true float32."""
    if name == "auto":
        if not (torch.cuda.is_available() or torch.backends.mps.is_available()):
            raise ProbeError("no_gpu", NO_GPU)
        name = "cuda" if torch.cuda.is_available() else "mps"
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    return torch.device(name)


def moved_to(inputs: dict[str, Any], device: torch.device) -> dict[str, Any]:
    return map_leaves(lambda x: x.to(device) if isinstance(x, torch.Tensor) else x, inputs)


def require_placed(observed: Any, is_placed: Callable[[torch.Tensor], bool]) -> None:
    for path, leaf in leaves(observed):
        if isinstance(leaf, torch.Tensor) and not is_placed(leaf):
            name = path_name(path) or "the result"
            raise ProbeError("device", f"The inputs are on the GPU, but {name} is on the CPU.")
