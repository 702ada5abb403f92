import random
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer


def save_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer, step: int) -> None:
    saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
    saved["torch"] = torch.get_rng_state()
    saved["numpy"] = np.random.get_state()
    saved["random"] = random.getstate()
    torch.save(saved, path)


def load_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer) -> int:
    saved = torch.load(path, map_location="cpu", weights_only=False)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    torch.set_rng_state(saved["torch"])
    np.random.set_state(saved["numpy"])
    random.setstate(saved["random"])
    return saved["step"]
