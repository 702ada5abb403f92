"""What CUDA does when one call has tensors on both the CPU and the device.

Operations are known by name, because a banned call is replaced by a wrapper. A name is listed only
where torch's source settles the matter; tests/device_snippets.py gives the places.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any

from torch import Tensor


class Verdict(Enum):
    ON_CPU = auto()
    ON_DEVICE = auto()
    REFUSED = auto()
    UNKNOWN = auto()


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These take a 0-d CPU tensor as an input, as if it were a number.
ELEMENTWISE = _names("""
    add sub subtract rsub mul multiply div divide true_divide rdiv floordiv floor_divide rfloordiv
    remainder rmod fmod pow rpow float_power atan2 arctan2 hypot copysign xlogy special_xlogy
    logaddexp logaddexp2 max min maximum minimum fmax fmin where lerp addcmul addcdiv
    eq ne lt le gt ge not_equal less less_equal greater greater_equal
    and or xor iand ior ixor lshift rshift ilshift irshift bitwise_and bitwise_or bitwise_xor
    logical_and logical_or logical_xor
""")
IN_PLACE_OPERATORS = _names("__iand__ __ior__ __ixor__ __ilshift__ __irshift__")

# These need all their tensors in one place, though a 0-d one may be standing in for a number.
ONE_PLACE = _names("""
    matmul rmatmul linalg_matmul mm bmm mv dot vdot inner outer addmm addmv addbmm baddbmm einsum
    tensordot linalg_vecdot linear bilinear conv1d conv2d conv3d scaled_dot_product_attention
    gather take take_along_dim index_select embedding masked_fill masked_select masked_scatter
    scatter scatter_add scatter_reduce index_add index_copy index_fill searchsorted bucketize
    layer_norm rms_norm group_norm batch_norm cosine_similarity cdist polar complex
    cross_entropy nll_loss mse_loss l1_loss kl_div binary_cross_entropy
    binary_cross_entropy_with_logits equal allclose isclose meshgrid
""")
JOINING = _names("cat concat concatenate stack hstack vstack dstack column_stack")
CLAMPING = _names("clamp clip clamp_min clamp_max")

# Any tensor after the first gives only a shape, a number or values to copy.
FOLLOW_FIRST = _names("""
    copy fill view view_as reshape reshape_as expand expand_as broadcast_to repeat narrow select
    split chunk roll tril triu topk one_hot pad deepcopy resize resize_as full_like
    new_empty new_full new_ones new_tensor new_zeros
""")


def tensors_in(values: Iterable[Any]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (tuple, list)):
            found += tensors_in(value)
    return found


def judge_mixture(
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    on_cpu: Sequence[Tensor],
    on_device: Sequence[Tensor],
) -> Verdict:
    """Where the result lies, if there is one. Neither `on_cpu` nor `on_device` is empty."""
    operation = name.strip("_")
    first = args[0] if args else kwargs.get("input")
    first_on_cpu = _among(first, on_cpu)
    with_first = Verdict.ON_CPU if first_on_cpu else Verdict.ON_DEVICE
    cpu_array = any(tensor.dim() for tensor in on_cpu)
    device_array = any(tensor.dim() for tensor in on_device)

    if operation == "getitem":
        # An index moves to the device by itself, but never back. A 0-d one is just a number.
        return Verdict.REFUSED if first_on_cpu and device_array else with_first
    if operation in ("setitem", "index_put") and len(args) >= 3:
        _, index, value = args[:3]
        crosses = isinstance(value, Tensor) and _among(value, on_cpu) != first_on_cpu
        refused = crosses and value.numel() > 1 and _is_advanced(index)
        return Verdict.REFUSED if refused else with_first
    if operation in FOLLOW_FIRST and isinstance(first, Tensor):
        return with_first
    if operation in JOINING:
        return _judge_joining(args, kwargs, on_cpu)
    if operation in CLAMPING:
        # Beside a Python number, a 0-d bound is read as a number too.
        numbers = any(isinstance(value, (int, float)) for value in (*args, *kwargs.values()))
        return with_first if numbers else Verdict.REFUSED
    if operation in ELEMENTWISE:
        if all(_among(tensor, [kwargs.get("alpha"), kwargs.get("value")]) for tensor in on_device):
            return Verdict.ON_CPU
        in_place = name in IN_PLACE_OPERATORS or name == f"{operation}_"
        writes_to_cpu = (in_place and first_on_cpu) or _among(kwargs.get("out"), on_cpu)
        return Verdict.REFUSED if cpu_array or writes_to_cpu else Verdict.ON_DEVICE
    if not cpu_array and (operation in ONE_PLACE or _among(first, on_device)):
        return Verdict.ON_DEVICE
    # With an empty tensor, an operation may return before it compares devices.
    if operation in ONE_PLACE and device_array and all(t.numel() for t in (*on_cpu, *on_device)):
        return Verdict.REFUSED
    return Verdict.UNKNOWN


def _judge_joining(
    args: Sequence[Any], kwargs: Mapping[str, Any], on_cpu: Sequence[Tensor]
) -> Verdict:
    parts = args[0] if args else kwargs.get("tensors", ())
    places = {Verdict.ON_CPU if _among(part, on_cpu) else Verdict.ON_DEVICE for part in parts}
    if len(places) > 1:
        return Verdict.REFUSED
    return places.pop() if places and "out" not in kwargs else Verdict.UNKNOWN


def _among(value: object, tensors: Iterable[object]) -> bool:
    return any(value is tensor for tensor in tensors)


def _is_advanced(index: object) -> bool:
    """Whether an index picks elements one by one. Assigning to any other is a copy."""
    if isinstance(index, tuple):
        return any(map(_is_advanced, index))
    if isinstance(index, list):
        return all(isinstance(entry, int) for entry in index)
    return isinstance(index, Tensor) and index.dim() > 0
