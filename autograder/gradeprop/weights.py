"""Loading a case's weights into a student's module."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    import torch

Module = TypeVar("Module", bound="torch.nn.Module")

_CONTAINERS = {list, tuple, dict}
_TORCHS_TABLES = {"_parameters", "_modules"}


class _View(NamedTuple):
    """Where a tensor lies in the memory of the parameter with that name."""

    name: str
    layout: tuple[Any, ...]
    is_tracked: bool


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
    parameters: dict[str, Any] = {name: table[key] for name, (table, key) in slots.items()}
    for name, weight in weights.items():
        if (parameter := parameters.get(name)) is None:
            raise LookupError(f"{type(module).__name__} has no parameter named {name!r}")
        if parameter.shape != weight.shape:
            raise ValueError(
                f"parameter {name!r} has shape {tuple(parameter.shape)}, not {tuple(weight.shape)}"
            )
    holders = [*_holders(parts.values()), *(slots[name] for name in slots.keys() - weights.keys())]
    # Before `to`, which parts a view from its parameter.
    held = [(table, key, table[key]) for table, key in holders]
    views = _views_among(
        [value for *_, value in held], {name: parameters[name] for name in weights}
    )
    if slots.keys() != weights.keys() or any(map(_moves_more_than_parameters, parts.values())):
        sample = next(iter(weights.values()))
        module.to(device=sample.device, dtype=sample.dtype)

    loaded = {
        name: weight if isinstance(weight, nn.Parameter) else nn.Parameter(weight.clone())
        for name, weight in weights.items()
    }
    replacements = {id(parameters[name]): weight for name, weight in loaded.items()}
    for identity, view in views.items():
        source = loaded[view.name] if view.is_tracked else loaded[view.name].detach()
        replacements[identity] = source.flatten().clone().as_strided(*view.layout)  # type: ignore[assignment]
    for name in weights:
        table, key = slots[name]
        table[key] = replacements[id(parameters[name])]
    for table, key, value in held:
        if any(id(tensor) in replacements for tensor in _tensors_in(value)):
            table[key] = _mapped(lambda leaf: replacements.get(id(leaf), leaf), value)
    return module


class _Cells:
    """A function's closure, as a table."""

    def __init__(self, function: types.FunctionType) -> None:
        self._cells = function.__closure__ or ()

    def __getitem__(self, index: int) -> Any:
        return self._cells[index].cell_contents

    def __setitem__(self, index: int, value: Any) -> None:
        self._cells[index].cell_contents = value


def _holders(parts: Iterable[torch.nn.Module]) -> Iterator[tuple[Any, Any]]:
    """Each table and key where a student may keep a parameter, or a view such as `weight.T`."""
    from torch import Tensor

    for part in parts:
        yield from ((part._buffers, key) for key in part._buffers)
        for key, value in (attributes := vars(part)).items():
            if type(value) in _CONTAINERS:
                if value and key not in _TORCHS_TABLES and key != "_buffers":
                    yield attributes, key
            elif type(value) is types.FunctionType:
                yield from ((_Cells(value), n) for n in range(len(value.__closure__ or ())))
            elif isinstance(value, Tensor | functools.partial):
                yield attributes, key


def _views_among(values: list[Any], parameters: Mapping[str, torch.Tensor]) -> dict[int, _View]:
    from torch import nn

    from gradeprop.torch_probes.private import shares_memory

    views, own = {}, set(map(id, parameters.values()))
    for tensor in (t for value in values for t in _tensors_in(value) if id(t) not in own):
        for name, parameter in parameters.items():
            if shares_memory(tensor, parameter) and parameter.is_contiguous():
                offset = tensor.storage_offset() - parameter.storage_offset()
                is_tracked = tensor.requires_grad and not isinstance(tensor, nn.Parameter)
                views[id(tensor)] = _View(name, (tensor.shape, tensor.stride(), offset), is_tracked)
    return views


def _tensors_in(value: Any) -> list[Any]:
    from torch import Tensor

    found: list[Any] = []
    _mapped(found.append, value)
    return [leaf for leaf in found if isinstance(leaf, Tensor)]


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    from gradeprop.model.trees import map_leaves

    if isinstance(value, functools.partial):
        args, keywords = map_leaves(change, (value.args, value.keywords))
        return functools.partial(value.func, *args, **keywords)
    return map_leaves(change, value)


def _moves_more_than_parameters(part: torch.nn.Module) -> bool:
    from torch.nn import Module

    kind = type(part)
    return bool(part._buffers) or kind.to is not Module.to or kind._apply is not Module._apply
