"""What the judge and a worker say to each other, and how it is framed on a pipe."""

from typing import IO, Literal

import msgspec

Probe = Literal["value", "gradient", "device", "dtype"]
FaultKind = Literal[
    "exception",
    "not_started",
    "modified",
    "banned",
    "device",
    "narrowed",
    "in_place",
    "numpy",
    "memory",
    "unsendable",
    "no_gpu",
]
Detachment = Literal["detached", "numpy"]

NO_GPU = "No CUDA or MPS device was found."


class Setup(msgspec.Struct, frozen=True):
    """All that a worker knows of an assignment."""

    module: str
    observers: str
    stand_ins: str
    bannable: tuple[str, ...]
    packages: tuple[str, ...]
    preload: tuple[str, ...]
    late_imports: tuple[str, ...] = ()
    # On a student's machine: which Python and libraries the grader has, encoded.
    grader: bytes = b""


class Load(msgspec.Struct, tag=True, frozen=True):
    """Import the submission in `folder`."""

    folder: str
    memory_mb: int = 0


class Run(msgspec.Struct, tag=True, frozen=True):
    """Observe the submission on each input."""

    function: str
    probe: Probe
    inputs: list[bytes] = []
    max_sizes: list[int] = []
    constants: tuple[str, ...] = ()
    banned: tuple[str, ...] = ()
    stand_ins: tuple[str, ...] = ()
    keeps_digits: bool = False
    gpu: str | None = None


class Fault(msgspec.Struct, array_like=True, frozen=True):
    kind: FaultKind
    message: str
    trace: str = ""
    # For a device fault: the line where the code picks a device by what the machine has.
    own_device: str = ""


class Answer(msgspec.Struct, array_like=True, frozen=True, gc=False):
    value: bytes = b""
    fault: Fault | None = None
    detachment: Detachment | None = None
    # The simulated device could not follow the code, so the CPU answered.
    unsimulated: bool = False


class Reply(msgspec.Struct, frozen=True):
    """One answer for each input, unless `fault` stopped the request after `answers`."""

    answers: list[Answer] = []
    fault: Fault | None = None
    printed: str = ""


class FramingError(ValueError):
    """The other side sent something that is not a message."""


def send(pipe: IO[bytes], message: object) -> None:
    body = msgspec.msgpack.encode(message)
    pipe.write(len(body).to_bytes(4, "big") + body)
    pipe.flush()


def receive(pipe: IO[bytes], max_bytes: int = 2**32) -> bytes:
    """One message's bytes. Raises EOFError if the other side has gone."""
    size = int.from_bytes(_read_exactly(pipe, 4), "big")
    if size > max_bytes:
        raise FramingError(f"a message of {size} bytes is past the limit of {max_bytes}")
    return _read_exactly(pipe, size)


def receive_reply(pipe: IO[bytes], max_bytes: int) -> Reply:
    body = receive(pipe, max_bytes)
    try:
        return _REPLY_DECODER.decode(body)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise FramingError(str(error)) from None


def _read_exactly(pipe: IO[bytes], size: int) -> bytes:
    data = pipe.read(size)
    if len(data) < size:
        raise EOFError
    return data


_REPLY_DECODER = msgspec.msgpack.Decoder(Reply)
