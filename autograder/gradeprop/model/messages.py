"""What the judge and a worker say to each other, and how it is framed on a pipe."""

from typing import IO, Annotated, Any, Literal

import msgspec

from gradeprop.model.explanation import Finding
from gradeprop.model.solution import Parts

Detachment = Literal["detached", "numpy"]

# Code that is compiled under this name is exempt from bans.
STAND_IN_FILE = "<stand-ins>"
NO_GPU = "No CUDA or MPS device was found."
MAX_PRINTED = 1000
MAX_SKIPPED = 12
MAX_FOLLOWERS = 10

_Short = Annotated[str, msgspec.Meta(max_length=120)]


class Setup(msgspec.Struct, frozen=True):
    """What a worker does once, before any submission: imports, and wrapping what is banned."""

    packages: tuple[str, ...]
    bannable: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    # Imported if they can be: what libraries load on first use, and what the checks import.
    late_imports: tuple[str, ...] = ()
    # On a student's machine: which Python and libraries the grader has, encoded.
    grader: bytes = b""


class Load(msgspec.Struct, tag=True, frozen=True):
    """Import the solution in `folder`."""

    folder: str
    module: str
    memory_mb: int = 0
    # Which of its files are the course's.
    given: tuple[str, ...] = ()
    # The student's modules. Only these may have statements skipped.
    own: tuple[str, ...] = ()
    # The names that the checks call. With none of them, there is nothing to grade.
    needed: tuple[str, ...] = ()
    # Why each of these statements ended an earlier import. A mark is a number for a statement.
    skip: dict[int, "Fault"] = {}
    # The mark after which no statement is tried that could run on.
    hurry_after: int = 0
    can_restart: bool = False
    parts: Parts = {}


class Run(msgspec.Struct, tag=True, frozen=True):
    """Observe the solution on each input. Code comes compiled, and only when it is due."""

    function: str
    code: bytes
    # The staff's files that a hidden check's code needs.
    files: dict[str, bytes] = {}
    kinds: dict[str, Any] = {}
    inputs: list[bytes] = []
    prepared: list[Any] = []
    max_sizes: list[int] = []
    banned: tuple[str, ...] = ()
    stand_ins: tuple[str, ...] = ()
    stand_in_code: bytes = b""
    gpu: str | None = None
    # For these cases, one call answers both this check and the next, which has those kinds.
    shared_cases: frozenset[int] = frozenset()
    next_kinds: dict[str, Any] = {}
    takes_shared: bool = False


class Explain(msgspec.Struct, tag=True, frozen=True, kw_only=True):
    """Answer public cases, and look for the line at fault. It holds only what a handout does."""

    run: Run
    check: str
    # With those that only the judge usually has, since changed code has to be assessed.
    kinds: dict[str, Any]
    # For each input: the answer, and its bounds.
    expected: list[tuple[bytes, float, bytes]]
    # The cases, the most telling first.
    order: list[int]
    # The case during which an earlier worker was stopped.
    endless_case: int | None
    landmarks: dict[int, bytes]
    # From the stubs: their functions, their code, and the constants that each one mentions.
    stub_names: tuple[str, ...]
    given_lines: tuple[str, ...]
    numbers: dict[str, list[float]]
    # Functions that are not looked into; the second kind only when another one calls them.
    proven: list[str]
    proven_as_helpers: list[str]
    # How many changed versions of the code may be run, and how likely a line must be to be given.
    budget: int
    least_chance: float
    with_steps: bool


class Fault(msgspec.Struct, array_like=True, frozen=True):
    # Such as "exception", "not_started", "modified", "banned", "memory", or one of a probe's.
    kind: str
    message: str
    trace: str = ""
    # For a device fault: the line where the code picks a device by what the machine has.
    own_device: str = ""
    # The last place in the trace.
    place: str = ""


class Skipped(msgspec.Struct, frozen=True):
    """A part of a solution that was left out, so that the rest could be graded."""

    file: _Short
    line: int
    code: _Short
    cause: Annotated[str, msgspec.Meta(max_length=420)]
    # Where the error was raised, if in a function that the line called.
    within: _Short = ""
    # The later lines of the file that were skipped because this one was.
    followers: Annotated[tuple[int, ...], msgspec.Meta(max_length=MAX_FOLLOWERS)] = ()
    # A name that it would have defined, and that another statement does.
    defined_twice: _Short = ""


class Answer(msgspec.Struct, array_like=True, frozen=True, gc=False):
    value: bytes = b""
    fault: Fault | None = None
    detachment: Detachment | None = None
    # The simulated device could not follow the code, so the CPU answered.
    unsimulated: bool = False
    # For gradients: how many results they were summed over.
    results: int = 1


class Reply(msgspec.Struct, frozen=True):
    """One answer for each input, unless `fault` stopped the request after `answers`."""

    answers: list[Answer] = []
    fault: Fault | None = None
    # By case, the start of what the code printed.
    printed: dict[int, str] = {}
    # Whether a later request could be answered otherwise for this one having run.
    changed_state: bool = False
    # Whether any answer came from a shared call.
    has_shared: bool = False
    skipped: Annotated[list[Skipped], msgspec.Meta(max_length=MAX_SKIPPED)] = []
    # The statement at which `fault` ended an import, if another could do without it.
    mark: int = 0
    finding: Finding | None = None


Request = Load | Run | Explain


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
