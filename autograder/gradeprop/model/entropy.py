"""Making random code repeatable, also where it asks the system for a seed."""

import contextlib
import os
import random
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

Patch = tuple[Any, str, Any]

_SEED = random.Random.seed
_ENTROPY = random.Random(0)


def seed_everything(number: int) -> None:
    random.seed(number)
    np.random.seed(number)
    _SEED(_ENTROPY, ~number - 2**32)  # Not the stream of `random` itself.
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(number)


def new_seed() -> int:
    return _ENTROPY.getrandbits(63)


def repeatable() -> contextlib.AbstractContextManager[None]:
    """Meanwhile a generator that is given no seed gets one that `seed_everything` decides."""
    patches: list[Patch] = [
        (os, "urandom", _ENTROPY.randbytes),
        # `secrets` reads this, and NumPy asks `secrets`.
        (random, "_urandom", _ENTROPY.randbytes),
        (random.Random, "seed", _seed),
        (random, "seed", _seed.__get__(random.seed.__self__)),  # type: ignore[attr-defined]
    ]
    if "torch" in sys.modules:
        from gradeprop.torch_probes.seeding import PATCHES

        patches += PATCHES
    return applied(patches)


@contextlib.contextmanager
def applied(patches: Iterable[Patch]) -> Iterator[None]:
    before = [(owner, name, vars(owner)[name], new) for owner, name, new in patches]
    for owner, name, _, new in before:
        setattr(owner, name, new)
    try:
        yield
    finally:
        for owner, name, old, _ in before:
            setattr(owner, name, old)


def _seed(self: random.Random, a: Any = None, version: int = 2) -> None:
    _SEED(self, new_seed() if a is None else a, version)
