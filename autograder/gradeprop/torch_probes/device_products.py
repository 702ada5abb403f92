"""Which products of integer tensors CUDA refuses: its matrix kernels take only floating point.

A product that sums over one element or none may take a short cut, and which ones do changes with
the version of torch. So only a sum over several elements is refused.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from gradeprop.torch_probes.device_rules import Verdict, operands_of, tensors_in

# Which of an operation's operands is the left factor. Its last dimension is summed over.
LEFT_FACTOR = {
    **dict.fromkeys(("matmul", "linalg_matmul", "mm", "bmm", "mv", "dot", "vdot", "linear"), 0),
    **dict.fromkeys(("rmatmul", "addmm", "addmv", "addbmm", "baddbmm"), 1),
}
POWERS = ("matrix_power", "linalg_matrix_power")
CHAINS = ("linalg_multi_dot", "chain_matmul")
PRODUCTS = frozenset(
    spelling
    for name in (*LEFT_FACTOR, *POWERS, *CHAINS, "bilinear", "einsum", "inner", "tensordot")
    for spelling in (name, f"{name}_", f"__{name}__")
)


def judge_integer_product(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Verdict:
    """The verdict on one of PRODUCTS, when all its tensors are integers on the device."""
    operation = name.strip("_")
    tensors = tensors_in((*args, *(value for key, value in kwargs.items() if key != "out")))
    if not all(tensor.numel() for tensor in tensors):
        return Verdict.UNKNOWN
    try:
        if operation == "einsum":
            refused = _einsum_contracts(args[0], tensors)
            return Verdict.REFUSED if refused else Verdict.ON_DEVICE
        if operation == "inner" and not all(tensor.dim() for tensor in tensors):
            return Verdict.ON_DEVICE
        refused = _contracts(operation, args, kwargs, tensors)
    except (IndexError, TypeError, ValueError):  # A malformed call: torch will say what is wrong.
        return Verdict.UNKNOWN
    return Verdict.REFUSED if refused else Verdict.UNKNOWN


def _contracts(
    operation: str, args: Sequence[Any], kwargs: Mapping[str, Any], tensors: Sequence[Tensor]
) -> bool:
    if operation in LEFT_FACTOR:
        return operands_of(operation, args, kwargs)[LEFT_FACTOR[operation]].size(-1) > 1
    if operation in POWERS:
        exponent = args[1] if len(args) > 1 else kwargs.get("n", 0)
        return bool(exponent > 1) and tensors[0].size(-1) > 1
    if operation in CHAINS:
        return any(factor.size(-1) > 1 for factor in tensors[:-1])
    if operation == "bilinear":
        return any(factor.size(-1) > 1 for factor in tensors_in(args[:2]))
    left, right = tensors
    return _tensordot_contracts(left, right, kwargs.get("dims", ([-1], [-1])))


def _tensordot_contracts(left: Tensor, right: Tensor, dims: Any) -> bool:
    left_dims, right_dims = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    sizes = [(left.size(i), right.size(j)) for i, j in zip(left_dims, right_dims)]
    if not any(min(pair) > 1 for pair in sizes):
        return False
    if math.prod(map(math.prod, sizes)) < left.numel() * right.numel():
        return True
    # The result is one number. Unless the factors line up in memory, torch multiplies and sums.
    return all(ours == theirs for ours, theirs in sizes) and all(
        factor.movedim(tuple(summed), tuple(range(len(summed)))).is_contiguous()
        for factor, summed in ((left, left_dims), (right, right_dims))
    )


def _einsum_contracts(equation: str, operands: Sequence[Tensor]) -> bool:
    """Whether it sums over a dimension that two operands have. Any other einsum is elementwise."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    # The dimensions under an ellipsis are labelled by their distance from its end.
    shared: Counter[str | int] = Counter()
    for term, operand in zip(inputs.split(","), operands, strict=True):
        before, _, after = term.partition("...")
        labels: list[str | int] = [*before, *range(len(before + after) - operand.dim(), 0), *after]
        shared.update({label for label, size in zip(labels, operand.shape) if size > 1})
    keeps_ellipsis = not arrow or "..." in output
    return any(
        label not in output if isinstance(label, str) else not keeps_ellipsis
        for label, count in shared.items()
        if count > 1
    )
