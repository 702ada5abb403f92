"""Drawing and shrinking a check's inputs with hypothesis, as a function of a seed alone."""

import contextlib
import hashlib
import inspect
import os
import site
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import hypothesis
import msgspec
import numpy as np
from hypothesis.configuration import set_hypothesis_home_dir

from gradeprop.api import Check
from gradeprop.errors import AuthoringError
from gradeprop.files import digest, write_atomically
from gradeprop.model import codec
from gradeprop.model.recording import check_format
from gradeprop.model.trees import leaves
from gradeprop.recorder.slicing import Slicer

PUBLIC_SEED = "public"


class _Enough(BaseException):
    """Ends a hypothesis run early. It lets nothing but an Exception count as a failure."""


class _FoundError(Exception):
    pass


def draw(check: Check, seed: str, count: int, *, besides: Collection[bytes] = ()) -> list[bytes]:
    """Up to `count` different inputs, in the order drawn."""
    drawn: dict[bytes, None] = {}

    def collect(blob: bytes) -> None:
        if blob not in besides:
            drawn[blob] = None
        if len(drawn) >= count:
            raise _Enough

    if count:
        # Hypothesis spends a share of its budget on tiny inputs, so the budget stays near `count`.
        _run(check, seed, 2 * count + 10, collect, shrinks=False)
    return list(drawn)


def search(
    check: Check, seed: str, count: int, exposes: Callable[[bytes], bool], *, shrink_steps: int
) -> bytes | None:
    """The smallest exposing input met among the inputs of `draw` and while shrinking the first."""
    found: list[bytes] = []
    steps = 0

    def attempt(blob: bytes) -> None:
        nonlocal steps
        steps += bool(found)
        if steps > shrink_steps:
            raise _Enough
        if blob in found or exposes(blob):
            found.append(blob)
            raise _FoundError

    _run(check, seed, 2 * count + 10, attempt, shrinks=True)
    return min(found, key=complexity, default=None)


def as_inputs(check: Check, value: Any) -> bytes:
    names = list(inspect.signature(check.observe).parameters)[1:]
    is_bare = len(names) == 1 and not (isinstance(value, dict) and list(value) == names)
    if is_bare and not (check.prepare and isinstance(value, dict)):
        value = {names[0]: value}
    if not isinstance(value, dict):
        raise AuthoringError(check.where, f"the strategy must draw a dict with the keys {names}")
    try:
        return codec.encode_exactly(value)
    except (TypeError, OverflowError, UnicodeError) as error:
        raise AuthoringError(check.where, f"an input cannot be recorded: {error}") from None


def complexity(blob: bytes) -> tuple[int, int, int, bytes]:
    """Orders inputs as a reader would: fewer values first, then rounder and smaller ones."""
    count = untidy = 0
    for _, leaf in leaves(codec.decode(blob)):
        if isinstance(leaf, np.ndarray):
            count += leaf.size
            untidy += (
                int(np.count_nonzero((leaf != leaf.round()) | (abs(leaf) > 99)))
                if leaf.dtype.kind == "f"
                else 0
            )
        else:
            count += len(leaf) if isinstance(leaf, str | bytes) else 1
    return count + untidy, count, len(blob), blob


def _run(
    check: Check, seed: str, budget: int, on_input: Callable[[bytes], None], *, shrinks: bool
) -> None:
    number = int.from_bytes(hashlib.sha256(f"{seed}/{check.name}".encode()).digest()[:16], "big")
    phases = [hypothesis.Phase.generate, *[hypothesis.Phase.shrink] * shrinks]

    @hypothesis.seed(number)
    @hypothesis.settings(
        max_examples=budget,
        phases=phases,
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        report_multiple_bugs=False,
    )
    @hypothesis.given(check.strategy)
    def on_value(value: Any) -> None:
        on_input(as_inputs(check, value))

    with _no_harvesting(), contextlib.suppress(_Enough, _FoundError):
        on_value()


@contextlib.contextmanager
def _no_harvesting() -> Iterator[None]:
    """Hypothesis draws literals from every imported file that is not an installed library.

    That would put the reference's strings into the handout, and let any edit change every case.
    It finds those files through `__file__`, so the others' is None while it runs.
    """
    set_hypothesis_home_dir(Path(tempfile.gettempdir(), "gradeprop-hypothesis"))
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    installed = tuple(folder + os.sep for folder in installed if folder != sys.prefix)
    hidden = [
        (attributes, file)
        for name, module in list(sys.modules.items())
        if isinstance(file := (attributes := getattr(module, "__dict__", {})).get("__file__"), str)
        and not file.startswith(installed)
        and name.partition(".")[0] != "hypothesis"
    ]
    try:
        for attributes, _ in hidden:
            attributes["__file__"] = None
        yield
    finally:
        for attributes, file in hidden:
            attributes["__file__"] = file


FORMAT = 1


class Drawn(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    strategy: str
    public: list[bytes]
    seed: str = ""
    secret: list[bytes] = []
    # Inputs that expose a mistake, or tell two apart. None records a search that found nothing.
    witnesses: dict[str, bytes | None] = {}
    observer: str = ""


def load_or_draw(path: Path, check: Check, slicer: Slicer, seed: str) -> Drawn:
    strategy = _digest(f"{slicer.strategy_source(check.name)}\n{check.examples}")
    drawn = _load(path)
    if drawn is None or drawn.strategy != strategy:
        drawn = Drawn(strategy=strategy, public=draw(check, PUBLIC_SEED, check.examples))
    if drawn.seed != _digest(seed):
        drawn.seed, drawn.secret = _digest(seed), draw_secret(check, drawn, seed)
    if drawn.observer != (observer := _digest(slicer.source_for([check.name]))):
        # The check now observes something else, so a search that failed may succeed.
        found = {key: blob for key, blob in drawn.witnesses.items() if blob}
        drawn.observer, drawn.witnesses = observer, dict(found)
    return drawn


def draw_secret(check: Check, drawn: Drawn, seed: str) -> list[bytes]:
    return draw(check, f"secret/{seed}", check.examples, besides=set(drawn.public))


def save(path: Path, drawn: Drawn) -> None:
    content = msgspec.msgpack.encode(drawn, order="deterministic")
    if not path.exists() or path.read_bytes() != content:
        write_atomically(path, content)


def _load(path: Path) -> Drawn | None:
    if not path.exists():
        return None
    try:
        check_format(path.read_bytes(), FORMAT, path)
        return msgspec.msgpack.decode(path.read_bytes(), type=Drawn)
    except msgspec.DecodeError as error:
        problem = f"the file is damaged ({error}); restore it, or delete it to draw new inputs"
        raise AuthoringError(path, problem) from None


def _digest(text: str) -> str:
    return digest([text.encode()])
