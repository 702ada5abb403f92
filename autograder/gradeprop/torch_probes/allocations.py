"""Counting the bytes of tensors, which tracemalloc cannot see."""

import tracemalloc
import weakref
from typing import Any

import torch

from gradeprop.model.trees import leaves
from gradeprop.torch_probes.private import DispatchMode


class TensorBytes(DispatchMode):
    """While tracemalloc runs: the most bytes that new tensors and Python's objects took at once."""

    def __init__(self) -> None:
        super().__init__()
        self.peak = self._held = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if tracemalloc.is_tracing():
            # A view, or a result in place, has the storage of an argument.
            given = {} if func is torch.ops.aten.lift_fresh.default else _storages((args, kwargs))
            for address, storage in _storages(result).items():
                # Only torch's own can be resized: not NumPy's, which is counted, nor a mapped file.
                if address not in given and storage.resizable():
                    self._add(storage.nbytes())
                    weakref.finalize(storage, self._add, -storage.nbytes())
            self.peak = max(self.peak, self._held + tracemalloc.get_traced_memory()[0])
        return result

    def _add(self, size: int) -> None:
        self._held += size


def _storages(value: Any) -> dict[int, torch.UntypedStorage]:
    tensors = (leaf for _, leaf in leaves(value) if isinstance(leaf, torch.Tensor))
    found = (own.untyped_storage() for own in tensors if own.layout is torch.strided)
    return {storage.data_ptr(): storage for storage in found}
