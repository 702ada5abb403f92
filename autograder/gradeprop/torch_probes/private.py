"""Parts of torch that have no public name, and that several files need."""

import torch
from torch.autograd import graph
from torch.utils._python_dispatch import TorchDispatchMode

# Every backward pass starts here. Taken now, since a ban may wrap it later.
ENGINE = "_engine_run_backward"
run_engine = getattr(graph, ENGINE)


def shares_memory(one: torch.Tensor, other: torch.Tensor) -> bool:
    """Asking for their storages would make the simulated device give up."""
    return torch._C._is_alias_of(one, other)  # type: ignore[attr-defined]


class DispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping it would import it, which takes seconds.
