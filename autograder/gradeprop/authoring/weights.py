"""Loading a case's weights into a student's module."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import torch

Module = TypeVar("Module", bound="torch.nn.Module")


def load_weights(module: Module, weights: Mapping[str, torch.Tensor]) -> Module:
    """Move `module` to the weights' device and dtype, and make them its parameters.

    Unlike `load_state_dict`, this lets gradients reach the case's own tensors, keeps tied
    parameters tied, and leaves a student free to add buffers.
    """
    from torch import nn

    sample = next(iter(weights.values()))
    module.to(device=sample.device, dtype=sample.dtype)
    parameters = dict(module.named_parameters(remove_duplicate=False))
    replacements = {}
    for name, weight in weights.items():
        if name not in parameters:
            raise LookupError(f"{type(module).__name__} has no parameter named {name!r}")
        if parameters[name].shape != weight.shape:
            raise ValueError(
                f"parameter {name!r} has shape {tuple(parameters[name].shape)}, "
                f"not {tuple(weight.shape)}"
            )
        is_tracked = isinstance(weight, nn.Parameter)
        replacements[id(parameters[name])] = weight if is_tracked else nn.Parameter(weight.clone())
    for name, parameter in parameters.items():
        if id(parameter) in replacements:
            owner, _, attribute = name.rpartition(".")
            module.get_submodule(owner).register_parameter(attribute, replacements[id(parameter)])  # type: ignore[arg-type]
    return module
