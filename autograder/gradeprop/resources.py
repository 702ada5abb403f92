"""What a check's function calls for files and iterators. This runs in the worker."""

import io
import itertools
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gradeprop.errors import ProbeError

FOLDER_PARAMETER = "tmp_path"


def take(iterator: Any, count: int | None = None) -> list[Any]:
    """The first `count` items, or all. A list is no iterator, and fails the check."""
    if not isinstance(iterator, Iterator):
        problem = f"should be an iterator, such as a generator, not a {type(iterator).__name__}"
        raise ProbeError("not_an_iterator", f"The result {problem}.")
    return list(itertools.islice(iterator, count))


def uploaded(name: str) -> Any:
    """What a student's file holds, read in a way that runs none of their code."""
    path = Path(name)
    reader = _READERS.get(path.suffix.lower(), _text)
    try:
        return reader(path.read_bytes())
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        detail = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise ProbeError("unreadable", detail) from None


def with_folder(observe: Callable[..., Any]) -> Callable[..., Any]:
    def observe_there(solution: Any, /, **inputs: Any) -> Any:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            try:
                return observe(solution, **inputs, **{FOLDER_PARAMETER: Path(folder)})
            except OSError as error:  # The same failure must read the same on every run.
                if isinstance(error.filename, str | os.PathLike):
                    error.filename = str(error.filename).replace(folder, FOLDER_PARAMETER)
                raise

    return observe_there


def _safetensors(content: bytes) -> Any:
    from safetensors.torch import load

    return load(content)


def _torch(content: bytes) -> Any:
    import torch

    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


def _numpy(content: bytes) -> Any:
    import numpy as np

    found = np.load(io.BytesIO(content), allow_pickle=False)
    return found if isinstance(found, np.ndarray) else dict(found)


def _text(content: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()


_READERS: dict[str, Callable[[bytes], Any]] = {
    ".safetensors": _safetensors,
    ".pt": _torch,
    ".pth": _torch,
    ".npy": _numpy,
    ".npz": _numpy,
    ".json": json.loads,
}
