"""Loading a case's weights into a student's module."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import torch

Module = TypeVar("Module", bound="torch.nn.Module")

_CONTAINERS = {list, tuple, dict}
_TORCHS_TABLES = {"_parameters", "_buffers", "_modules"}


def load_weights(module: Module, weights: Mapping[str, torch.Tensor]) -> Module:
    """Move `module` to the weights' device and dtype, and make them its parameters.

    Unlike `load_state_dict`, this lets gradients reach the case's own tensors, keeps tied
    parameters tied, and leaves a student free to add buffers.
    """
    from torch import nn

    parts = dict(module.named_modules(remove_duplicate=False))
    # torch's accessors, and `to`, take longer than a small model's forward pass.
    slots = {
        f"{prefix}.{key}" if prefix else key: (part._parameters, key)
        for prefix, part in parts.items()
        for key, parameter in part._parameters.items()
        if parameter is not None
    }
    if slots.keys() != weights.keys() or any(map(_moves_more_than_parameters, parts.values())):
        sample = next(iter(weights.values()))
        module.to(device=sample.device, dtype=sample.dtype)

    parameters = {name: table[key] for name, (table, key) in slots.items()}
    replacements = {}
    for name, weight in weights.items():
        if (parameter := parameters.get(name)) is None:
            raise LookupError(f"{type(module).__name__} has no parameter named {name!r}")
        if parameter.shape != weight.shape:
            raise ValueError(
                f"parameter {name!r} has shape {tuple(parameter.shape)}, not {tuple(weight.shape)}"
            )
        is_tracked = isinstance(weight, nn.Parameter)
        replacements[id(parameter)] = weight if is_tracked else nn.Parameter(weight.clone())
    for name, (table, key) in slots.items():
        table[key] = replacements.get(id(parameters[name]), parameters[name])
    _replace_in_containers(parts.values(), replacements)
    return module


def _replace_in_containers(
    parts: Iterable[torch.nn.Module], replacements: Mapping[int, torch.Tensor]
) -> None:
    """A student may also keep parameters in a list, as in `self.gates = [self.w1, self.w2]`."""
    from gradeprop.values.trees import leaves, map_leaves

    for attributes in map(vars, parts):
        for name, value in attributes.items():
            if type(value) not in _CONTAINERS or name in _TORCHS_TABLES:
                continue
            if any(id(leaf) in replacements for _, leaf in leaves(value)):
                attributes[name] = map_leaves(lambda leaf: replacements.get(id(leaf), leaf), value)


def _moves_more_than_parameters(part: torch.nn.Module) -> bool:
    from torch.nn import Module

    kind = type(part)
    return bool(part._buffers) or kind.to is not Module.to or kind._apply is not Module._apply
