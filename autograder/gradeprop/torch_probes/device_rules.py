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


def _signatures(text: str) -> dict[str, list[str]]:
    rows = (line.split(":") for line in text.strip().splitlines())
    return {name: parameters.split() for names, parameters in rows for name in names.split()}


# These take a 0-d CPU tensor as an input, as if it were a number.
ELEMENTWISE = _names("""
    add sub subtract rsub mul multiply div divide true_divide rdiv floordiv floor_divide rfloordiv
    remainder rmod fmod pow rpow float_power atan2 arctan2 hypot copysign xlogy special_xlogy
    max min maximum minimum fmax fmin where lerp addcmul addcdiv
    eq ne lt le gt ge not_equal less less_equal greater greater_equal
    and or xor iand ior ixor lshift rshift ilshift irshift bitwise_and bitwise_or bitwise_xor
    logical_and logical_or logical_xor
""")
IN_PLACE_OPERATORS = _names("__iand__ __ior__ __ixor__ __ilshift__ __irshift__")

# torch compares the devices of these operations' tensors before it looks at anything else, so even
# a 0-d or an empty one must be on the device. They are those of native_functions.yaml that have a
# CUDA kernel and no `device_check: NoCheck`; a test holds the list to that file. After the colon
# come the parameters, with `_` for one that would read a tensor as a number.
CHECKED = _signatures("""
    logaddexp logaddexp2 nextafter gcd lcm igamma igammac equal vdot linalg_cross: input other
    dot: input tensor
    mm bmm: input mat2
    addmm: input mat1 mat2
    addmv: input mat vec
    addr: input vec1 vec2
    addbmm baddbmm: input batch1 batch2
    gather index_select: input _ index
    scatter scatter_add scatter_reduce: input _ index src
    index_add index_copy index_reduce: input _ index source
    take: input index
    put: input index source
    masked_select: input mask
    masked_scatter: input mask source
    searchsorted: sorted_sequence input
    bucketize: input boundaries
    isin: elements test_elements
    bincount: input weights
    normal: mean std
    huber_loss: input target
    multi_margin_loss: input target _ _ weight
    max_unpool2d max_unpool3d: input indices
    linalg_solve_triangular: input B
    triangular_solve: input A
    ormqr: input input2 input3
    nested_tensor_from_mask_left_aligned: t mask
""")
# These have no check of their own, but hand the tensors named here to an operation that has.
COMPOSITE = _signatures("""
    matmul rmatmul linalg_matmul cross special_gammainc special_gammaincc: input other
    mv: input vec
    tensordot: a b
    linear prelu embedding embedding_bag: input weight
    take_along_dim: input indices
    repeat_interleave: input repeats
    cross_entropy nll_loss: input target weight
    grid_sample: input grid
    polar: abs angle
    complex: real imag
""")
SIGNATURES = CHECKED | COMPOSITE

RECURRENT = _names("rnn_tanh rnn_relu gru lstm")
ATTENTION = "multi_head_attention_forward"
# These need all their tensors in one place, though a 0-d one may be outcome in for a number.
ONE_PLACE = _names(f"""
    inner outer einsum linalg_vecdot linear bilinear conv1d conv2d conv3d masked_fill index_fill
    searchsorted layer_norm rms_norm group_norm batch_norm cosine_similarity cdist
    mse_loss l1_loss kl_div binary_cross_entropy binary_cross_entropy_with_logits
    allclose isclose meshgrid scaled_dot_product_attention {ATTENTION}
    rnn_tanh rnn_relu gru lstm rnn_tanh_cell rnn_relu_cell gru_cell lstm_cell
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


def operands_of(operation: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
    """The tensors given for the parameters that SIGNATURES names, in their order."""
    return tensors_in(
        args[position] if position < len(args) else kwargs.get(parameter)
        for position, parameter in enumerate(SIGNATURES[operation])
        if parameter != "_"
    )


def judge_mixture(
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    on_cpu: Sequence[Tensor],
    on_device: Sequence[Tensor],
) -> Verdict:
    """Where the result lies, if there is one. Neither `on_cpu` nor `on_device` is empty."""
    operation = name.strip("_")
    exempt = _exempt(operation, args, kwargs)
    on_cpu = [tensor for tensor in on_cpu if tensor is not exempt]
    on_device = [tensor for tensor in on_device if tensor is not exempt]
    if not (on_cpu and on_device):
        return Verdict.ON_CPU if on_cpu else Verdict.ON_DEVICE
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

    # With an empty tensor, a composite operation may return before it compares devices.
    mismatch = Verdict.REFUSED if all(t.numel() for t in (*on_cpu, *on_device)) else Verdict.UNKNOWN
    if name == "normal" and (len(args) > 2 or "size" in kwargs):
        return Verdict.UNKNOWN  # Given a size, it reads the mean and the deviation as numbers.
    if operation in SIGNATURES and name != "normal_":  # `normal_` always does.
        operands = operands_of(operation, args, kwargs) + tensors_in([kwargs.get("out")])
        places = _places(operands, on_cpu)
        if len(places) > 1:
            return Verdict.REFUSED if operation in CHECKED else mismatch
        if places == {Verdict.ON_CPU} and not device_array:
            return Verdict.ON_CPU
        if places == {Verdict.ON_DEVICE} and not cpu_array:
            return Verdict.ON_DEVICE
    if not cpu_array and (operation in ONE_PLACE or _among(first, on_device)):
        return Verdict.ON_DEVICE
    return mismatch if operation in ONE_PLACE and device_array else Verdict.UNKNOWN


def _exempt(operation: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> object:
    """The argument, if there is one, that need not lie with the others."""
    if operation in RECURRENT:
        # A packed sequence's batch sizes come second, where the state is otherwise.
        second = args[1] if len(args) > 1 else kwargs.get("batch_sizes")
        return second if isinstance(second, Tensor) and second.dim() == 1 else None
    # Told that the mask is causal, attention drops it, unless it has padding or returns weights.
    if operation == ATTENTION and kwargs.get("is_causal") and not kwargs.get("need_weights"):
        return kwargs.get("attn_mask") if kwargs.get("key_padding_mask") is None else None
    return None


def _judge_joining(
    args: Sequence[Any], kwargs: Mapping[str, Any], on_cpu: Sequence[Tensor]
) -> Verdict:
    parts = args[0] if args else kwargs.get("tensors", ())
    places = _places(parts, on_cpu)
    if len(places) > 1:
        return Verdict.REFUSED
    return places.pop() if places and "out" not in kwargs else Verdict.UNKNOWN


def _places(tensors: Iterable[Tensor], on_cpu: Sequence[Tensor]) -> set[Verdict]:
    return {Verdict.ON_CPU if _among(tensor, on_cpu) else Verdict.ON_DEVICE for tensor in tensors}


def _among(value: object, tensors: Iterable[object]) -> bool:
    return any(value is tensor for tensor in tensors)


def _is_advanced(index: object) -> bool:
    """Whether an index picks elements one by one. Assigning to any other is a copy."""
    if isinstance(index, tuple):
        return any(map(_is_advanced, index))
    if isinstance(index, list):
        return all(isinstance(entry, int) for entry in index)
    return isinstance(index, Tensor) and index.dim() > 0
