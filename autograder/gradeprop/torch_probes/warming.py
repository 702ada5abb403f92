"""torch sets up each operation on first use. Doing that once, before any fork, spares every
worker the wait. Only torch's own calls are made here."""

import torch
from torch import nn

from gradeprop.model import codec
from gradeprop.torch_probes.devices import observe_simulated
from gradeprop.torch_probes.gradients import gradients

_UNARY = "exp log log1p tanh sigmoid sqrt rsqrt abs neg sin cos relu square clone contiguous"
_ALONG_AN_AXIS = "sum mean amax logsumexp softmax log_softmax cumsum var unsqueeze flatten"


def warm_torch() -> None:
    # One thread: sums come out the same on any machine, and no pool is alive at a fork.
    torch.set_num_threads(1)
    gradients(_common_operations, {"x": torch.ones(2, 2, 2)}, ())
    blob = codec.encode_exactly({"x": torch.ones(2, 2, 2, dtype=torch.float64).mT})
    observe_simulated(_common_operations, codec.decode_live(blob), blob)


def _common_operations(x: torch.Tensor) -> list[torch.Tensor]:
    ids = torch.arange(2, device=x.device)
    mask = (x > 0) & ~(x == 1).tril()
    return [
        *(getattr(x, name)() for name in _UNARY.split()),
        *(getattr(x, name)(-1) for name in _ALONG_AN_AXIS.split()),
        (x + 1) * (x - x) / 2 / x**2,
        x @ x.transpose(-1, -2) @ x[0],
        x[ids][..., ::2].reshape(-1).view(1, -1).to(torch.float64),
        x[mask],
        x.gather(-1, ids.expand(2, 2, 2)).squeeze(-1),
        x.masked_fill(mask, 0).clamp(min=0),
        torch.where(mask, x, torch.zeros_like(x)),
        torch.cat([torch.stack([x, x])] * 2),
        torch.einsum("...i,...i->...", x, x),
        nn.Linear(2, 2).to(x)(x),
    ]
