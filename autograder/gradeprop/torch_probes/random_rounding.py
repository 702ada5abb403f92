"""Rounding each of torch's operations at random, in the forward and the backward pass.

Noise in the inputs cannot show the error of an angle made from whole numbers, or of terms that
cancel exactly. This does.
"""

import functools
import re
import zlib
from typing import Any

import torch

from gradeprop.model.precision import nudged
from gradeprop.torch_probes.private import DispatchMode

# Large enough that the noise itself is not rounded away.
ULPS = 8
# With this noise, a loop that runs until it converges may never end.
_MAX_OPERATIONS = 20_000

# These only make, move or choose values.
_EXACT = re.compile(
    "copy|clone|view|^cat$|stack|index|gather|scatter|select|slice|where|mask|fill|pad|tri[lu]"
    "|max$|min$|maximum|minimum|sort|topk|^abs|^neg|sign|sgn|^relu|threshold|clamp|floor|ceil"
    "|round|trunc|zero|ones|full|empty|eye|arange|lift|scalar_tensor|rand|uniform|normal_"
    "|bernoulli|embedding|repeat|roll|flip|^set_|resize"
)


class RandomRounding(DispatchMode):
    """Each result is rounded in its own dtype, but no more finely than `least_ulp`.

    `operations` collects the names of those that round.
    """

    def __init__(self, seed: int, least_ulp: float, operations: set[str]) -> None:
        super().__init__()
        self._seed, self._least_ulp, self._operations = seed, least_ulp, operations
        self._count = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._count += 1
        if self._count > _MAX_OPERATIONS:
            raise TimeoutError
        result = func(*args, **(kwargs or {}))
        if salt := _salt_of(func):
            self._operations.add(func.overloadpacket.__name__)
            for output in result if isinstance(result, tuple | list) else [result]:
                if isinstance(output, torch.Tensor) and output.layout is torch.strided:
                    _round(output.data, salt + self._seed, self._least_ulp)
        return result


@functools.cache
def _salt_of(operation: Any) -> int:
    """Different for each operation that rounds, and 0 for any other."""
    name = operation.overloadpacket.__name__
    is_exact = operation.is_view or (_EXACT.search(name) and "softmax" not in name)
    return 0 if is_exact else zlib.crc32(name.encode())


def _round(tensor: torch.Tensor, salt: int, least_ulp: float) -> None:
    if tensor.is_floating_point() or tensor.is_complex():
        values = (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy(force=True)
        ulp = max(torch.finfo(tensor.dtype).eps, least_ulp)
        tensor.copy_(torch.from_numpy(nudged(values, ULPS * ulp, salt)))
