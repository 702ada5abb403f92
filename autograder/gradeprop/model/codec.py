"""Plain data as bytes. Decoding builds only containers and arrays, so it is safe on any input."""

import importlib
import sys
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.msgpack import Decoder, Encoder, Ext
from numpy.typing import NDArray

from gradeprop.errors import ProbeError

MAX_DEPTH = 64

# NumPy has no bfloat16. float32 holds its values, and the label tells the two apart.
BFLOAT16 = np.dtype(np.float32, metadata={"name": "bfloat16"})

_ARRAY, _TENSOR, _TUPLE, _OPAQUE, _COMPLEX = range(1, 6)
_DTYPES = {np.dtype(code).str: np.dtype(code) for code in "?bhilqBHILQefdFD"}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_DTYPES["bfloat16"] = BFLOAT16
_SCALARS = (type(None), bool, int, float, complex, str, bytes)


class TensorArray(np.ndarray[Any, np.dtype[Any]]):
    """A tensor, in a process that has no torch."""

    is_strided = False


class Opaque(NamedTuple):
    """Something that is not plain data, known only by its type's name."""

    type_name: str


def as_encodable(leaf: object) -> object:
    """For what was decoded: an Opaque would otherwise be taken for a tuple."""
    return Ext(_OPAQUE, leaf.type_name.encode()) if isinstance(leaf, Opaque) else leaf


class MalformedError(ValueError):
    """The bytes are not an encoded value."""


def encode(value: object) -> bytes:
    """An observation. Tuples become lists, and anything that is not plain data becomes Opaque."""
    return _ENCODER.encode(value)


def encode_observed(value: object) -> bytes:
    """What a check returned. Raises ProbeError if that is not plain data."""
    try:
        return _ENCODER.encode(value)
    except (OverflowError, RecursionError, UnicodeError, TypeError) as error:
        raise ProbeError("unsendable", f"The result is not plain data: {error}.") from None


def encode_exactly(value: object) -> bytes:
    """Inputs: tuples and memory layouts survive, and anything else raises TypeError."""
    return _ENCODER.encode(_tagged(value))


def with_entries(**entries: object) -> bytes:
    """Encoded inputs, in which an entry that is bytes holds encoded inputs itself."""
    return _ENCODER.encode(
        {name: msgspec.Raw(v) if isinstance(v, bytes) else v for name, v in entries.items()}
    )


def decode(blob: bytes) -> Any:
    """Trusted bytes, with tensors as TensorArray."""
    return _DECODER.decode(blob)


def decode_untrusted(blob: bytes) -> Any:
    """A worker's bytes. Raises MalformedError and nothing else."""
    try:
        value = _UNTRUSTED_DECODER.decode(blob)
    except (msgspec.MsgspecError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise MalformedError(str(error)) from None
    if isinstance(value, list | dict):
        _limit_depth(value)
    return value


def decode_live(blob: bytes) -> Any:
    """Inputs, as the fresh and writable tensors and arrays that a solution is called with."""
    return _LIVE_DECODER.decode(blob)


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_strided(value: object) -> bool:
    """Of a decoded input."""
    return np.isfortran(value) if type(value) is np.ndarray else getattr(value, "is_strided", False)


def dtype_name(dtype: np.dtype[Any]) -> str:
    return dtype.metadata["name"] if dtype.metadata else dtype.name


def _as_array(tensor: Any) -> NDArray[Any]:
    if tensor.dtype is sys.modules["torch"].bfloat16:
        return tensor.float().numpy(force=True).view(BFLOAT16)
    return tensor.numpy(force=True)


def _pack(code: int, array: NDArray[Any], strides: tuple[int, ...] | None = None) -> Ext:
    dtype = "bfloat16" if array.dtype.metadata else _DTYPE_NAMES.get(array.dtype)
    if not dtype:
        return Ext(_OPAQUE, f"array of {array.dtype.name}".encode())
    return Ext(code, _FIELDS_ENCODER.encode((dtype, array.shape, strides, array.tobytes())))


def _encode_other(value: Any) -> object:
    if is_tensor(value):
        try:
            return _pack(_TENSOR, _as_array(value))
        except (TypeError, RuntimeError, NotImplementedError):
            return Ext(_OPAQUE, f"{value.layout} tensor of {value.dtype}".encode())
    if isinstance(value, np.ndarray):
        return _pack(_TENSOR if isinstance(value, TensorArray) else _ARRAY, value)
    if isinstance(value, complex | np.complex64):
        return _pack(_COMPLEX, np.array(value, np.complex128))
    if isinstance(value, np.generic) and type(value.item()) in _SCALARS:
        return value.item()
    return Ext(_OPAQUE, type(value).__name__[:80].encode())


def _tagged(value: Any) -> object:
    if type(value) is np.ndarray and np.isfortran(value):
        return _pack(_ARRAY, value, value.strides)
    if type(value) in _SCALARS or isinstance(value, np.ndarray | np.generic):
        return value
    if isinstance(value, list):
        return [_tagged(item) for item in value]
    if isinstance(value, tuple):
        return Ext(_TUPLE, encode_exactly(list(value)))
    if isinstance(value, dict):
        return {key: _tagged(item) for key, item in value.items()}
    if is_tensor(value):
        keeps_layout = not value.is_contiguous() and all(value.stride())
        return _pack(_TENSOR, _as_array(value), value.stride() if keeps_layout else None)
    raise TypeError(f"a {type(value).__name__} is not plain data")


def _unpack(data: memoryview) -> tuple[NDArray[Any], tuple[int, ...] | None]:
    dtype, shape, strides, content = _FIELDS_DECODER.decode(data)
    array = np.ndarray(shape, _DTYPES[dtype], content)
    if array.nbytes != len(content):
        raise ValueError("the array's bytes do not fit its shape")
    return array, strides


def _decode_answer_part(code: int, data: memoryview) -> object:
    if code == _OPAQUE:
        return Opaque(str(data[:80], "utf-8", "replace"))
    array, strides = _unpack(data)
    if code == _ARRAY:
        return np.asfortranarray(array) if strides else array
    if code == _COMPLEX:
        return complex(array.item())
    tensor = array.view(TensorArray)
    if strides:
        tensor.is_strided = True
    return tensor


def _decode_part(code: int, data: memoryview) -> object:
    return tuple(_DECODER.decode(data)) if code == _TUPLE else _decode_answer_part(code, data)


def _decode_live_part(code: int, data: memoryview) -> object:
    if code == _TUPLE:
        return tuple(_LIVE_DECODER.decode(data))
    array, strides = _unpack(data)
    if code == _ARRAY:
        return np.asfortranarray(array) if strides else array
    if code == _COMPLEX:
        return complex(array.item())
    torch = sys.modules.get("torch") or importlib.import_module("torch")
    tensor = torch.from_numpy(array)
    if array.dtype.metadata:
        tensor = tensor.bfloat16()
    if strides is None:
        return tensor
    return torch.empty_strided(array.shape, strides, dtype=tensor.dtype).copy_(tensor)


def _limit_depth(value: object) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for node in level
            for child in ((*node, *node.values()) if type(node) is dict else node)  # type: ignore[attr-defined]
            if type(child) in (list, dict, tuple)
        ]
        if not level:
            return
    raise MalformedError(f"nested more than {MAX_DEPTH} deep")


_ENCODER = Encoder(enc_hook=_encode_other)
_FIELDS_ENCODER = Encoder()
_FIELDS_DECODER = Decoder(tuple[str, tuple[int, ...], tuple[int, ...] | None, bytearray])
_DECODER = Decoder(ext_hook=_decode_part)
_UNTRUSTED_DECODER = Decoder(ext_hook=_decode_answer_part)
_LIVE_DECODER = Decoder(ext_hook=_decode_live_part)
