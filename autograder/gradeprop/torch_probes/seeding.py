"""Stand-ins for the calls with which torch asks the system for a seed."""

import torch

from gradeprop.model.entropy import Patch, new_seed

_TORCHS = torch.Generator


class _AnyGenerator(type(_TORCHS)):  # type: ignore[misc]
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _TORCHS) if cls is Generator else super().__instancecheck__(value)


class Generator(_TORCHS, metaclass=_AnyGenerator):
    """Torch's own class cannot be changed."""

    def seed(self) -> int:
        return self.manual_seed(new_seed()).initial_seed()


def _seed() -> int:
    return torch.default_generator.manual_seed(new_seed()).initial_seed()


PATCHES: list[Patch] = [
    (torch, "Generator", Generator),
    (torch, "seed", _seed),
    (torch.random, "seed", _seed),
]
