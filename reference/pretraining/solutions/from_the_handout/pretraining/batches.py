from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor


def get_batch(tokens: Tensor, batch_size: int, length: int) -> tuple[Tensor, Tensor]:
    starts = torch.randint(len(tokens) - length, (batch_size, 1), device=tokens.device)
    index = starts + torch.arange(length, device=tokens.device)
    return (tokens[index].long(), tokens[index + 1].long())


def stream_windows(path: Path, length: int) -> Iterator[tuple[bytes, bytes]]:
    with open(path, "rb") as f:  # noqa: PTH123
        last = f.read(1)
        while len(chunk := f.read(length)) == length:
            yield (last + chunk[:-1], chunk)
            last = chunk[-1:]
