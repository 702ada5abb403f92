"""Stopping a run, and going on as if it had never stopped."""

import random
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer


def save_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer, step: int) -> None:
    """Write all that a run needs in order to go on to the one file `path`, in any format.

    - The parameters and buffers of `model`, which is any module.
    - The state and the settings of `optimizer`, which is any of torch's, or yours.
    - `step`, the number of steps taken so far.
    - The states of the three global random generators: torch's (on the CPU), `np.random`'s and
      `random`'s. A run may draw from any of them.

    A file that is already at `path` is replaced. Saving changes nothing in the run, and so draws
    no number from those generators and seeds none.
    """
    # BEGIN SOLUTION
    kind, key, *rest = np.random.get_state()
    checkpoint = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "step": step,
        "torch": torch.get_rng_state(),
        # A list, because `torch.load` accepts tensors and plain data, but no NumPy array.
        "numpy": (kind, key.tolist(), *rest),
        "python": random.getstate(),
    }
    torch.save(checkpoint, path)
    # END SOLUTION


def load_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer) -> int:
    """Restore all that `save_checkpoint` wrote to `path`, and return the step.

    `model` and `optimizer` are built like the saved ones, but hold other values. Change them in
    place. The run must then go on exactly as the saved one would have, to the last bit. The file
    may have been moved, or written by another process, and may be loaded more than once.

    Example: 3 steps, a save, a load into a new model and optimizer, and 2 more steps give the
    same weights as 5 steps. The load returns 3.
    """
    # BEGIN SOLUTION
    checkpoint = torch.load(path, weights_only=True)
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    torch.set_rng_state(checkpoint["torch"])
    np.random.set_state(checkpoint["numpy"])
    random.setstate(checkpoint["python"])
    return checkpoint["step"]
    # END SOLUTION
