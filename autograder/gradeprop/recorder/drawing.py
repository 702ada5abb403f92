"""Drawing and shrinking a check's inputs with hypothesis, as a function of a seed alone."""

import contextlib
import functools
import hashlib
import inspect
import os
import secrets
import site
import sys
import sysconfig
import tempfile
import types
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import hypothesis
import numpy as np
from hypothesis.configuration import set_hypothesis_home_dir

from gradeprop.api import Declaration, check
from gradeprop.errors import AuthoringError
from gradeprop.model import codec
from gradeprop.model.trees import leaves
from gradeprop.resources import FOLDER_PARAMETER
from gradeprop.strategies import AVOIDING_EDGES

PUBLIC_SEED = "public"
# Under a metric, the entry of a case that is no input.
LABELS = "labels"


class _Enough(BaseException):
    """Ends a hypothesis run early. It lets nothing but an Exception count as a failure."""


class _FoundError(Exception):
    pass


class Drawer:
    """`enter` makes the strategy's own folder the current one."""

    def __init__(self, declaration: Declaration, enter: Callable[[], None] = lambda: None) -> None:
        self.declaration, self._enter = declaration, enter
        self.draw_public = functools.cache(functools.partial(self.draw, PUBLIC_SEED))

    def draw(self, seed: str, count: int, *, besides: Collection[bytes] = ()) -> list[bytes]:
        """Up to `count` different inputs, in the order drawn."""
        return self._collect(seed, count, lambda blob: blob not in besides, count)

    def draw_avoiding_edges(
        self, seed: str, count: int, is_wanted: Callable[[bytes], bool], tries: int
    ) -> list[bytes]:
        before = AVOIDING_EDGES.set(True)
        try:
            return self._collect(seed, count, is_wanted, tries // 2)
        finally:
            AVOIDING_EDGES.reset(before)

    def _collect(
        self, seed: str, count: int, is_wanted: Callable[[bytes], bool], budget: int
    ) -> list[bytes]:
        drawn: dict[bytes, None] = {}

        def collect(blob: bytes) -> None:
            if is_wanted(blob):
                drawn[blob] = None
            if len(drawn) >= count:
                raise _Enough

        self._run(seed, budget, collect, shrinks=False)
        return list(drawn)

    def search(
        self, seed: str, count: int, exposes: Callable[[bytes], bool], *, shrink_steps: int
    ) -> bytes | None:
        """The smallest exposing input among those of `draw`, or met while shrinking the first."""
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

        self._run(seed, count, attempt, shrinks=True)
        return min(found, key=complexity, default=None)

    def smallest_fresh_failure(self, count: int, describe: Callable[[bytes], str]) -> str:
        """What `describe` says of it, or an empty text if it finds nothing wrong with any."""
        described = functools.cache(describe)
        found = self.search(
            secrets.token_hex(8), count, lambda blob: bool(described(blob)), shrink_steps=300
        )
        return described(found) if found else ""

    def _run(
        self, seed: str, count: int, on_input: Callable[[bytes], None], *, shrinks: bool
    ) -> None:
        declaration = self.declaration
        if not count or declaration.strategy is None:
            return
        number = hashlib.sha256(f"{seed}/{declaration.name}".encode()).digest()[:16]

        @hypothesis.seed(int.from_bytes(number, "big"))
        @hypothesis.settings(
            # It spends a share of its budget on tiny inputs, so the budget stays near `count`.
            max_examples=2 * count + 10,
            phases=[hypothesis.Phase.generate, *[hypothesis.Phase.shrink] * shrinks],
            database=None,
            deadline=None,
            derandomize=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
            report_multiple_bugs=False,
        )
        @hypothesis.given(declaration.strategy)
        def on_value(value: Any) -> None:
            try:
                on_input(as_inputs(declaration, value))
            finally:
                self._enter()
                hidden.hide_new_modules()

        set_hypothesis_home_dir(Path(tempfile.gettempdir(), "gradeprop-hypothesis"))
        self._enter()
        with (
            contextlib.closing(_HiddenFiles()) as hidden,
            contextlib.suppress(_Enough, _FoundError),
        ):
            hidden.hide_new_modules()
            on_value()


def warm_hypothesis() -> None:
    """Its first run looks at every imported module."""
    Drawer(check("", hypothesis.strategies.text(), points=0)(lambda solution, x: None)).draw("", 2)


def listed_inputs(declaration: Declaration) -> list[bytes]:
    """Those of its `cases`."""
    withheld = [LABELS] if "metric" in declaration.options else []
    cases = ({n: v for n, v in case.items() if n not in withheld} for case in declaration.cases)
    return [as_inputs(declaration, case) for case in cases]


def as_inputs(declaration: Declaration, value: Any) -> bytes:
    parameters = list(inspect.signature(declaration.observe).parameters)[1:]
    names = [name for name in parameters if name != FOLDER_PARAMETER]
    is_bare = len(names) == 1 and not (isinstance(value, dict) and list(value) == names)
    if is_bare and not (declaration.prepare and isinstance(value, dict)):
        value = {names[0]: value}
    if not isinstance(value, dict):
        raise AuthoringError(
            declaration.where, f"the strategy must draw a dict with the keys {names}"
        )
    try:
        return codec.encode_exactly(value)
    except (TypeError, OverflowError, UnicodeError) as error:
        raise AuthoringError(declaration.where, f"an input cannot be recorded: {error}") from None


@functools.lru_cache(maxsize=4096)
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


class _HiddenFiles:
    """Hypothesis draws literals from every imported file that is not an installed library.

    That would put the reference's strings into the handout, and let any edit change every case.
    It finds those files through `module.__file__`, which is None here but to the module's own code.
    """

    def __init__(self) -> None:
        folders = (
            sysconfig.get_path("stdlib"),
            *site.getsitepackages(),
            site.getusersitepackages(),
        )
        self._installed = tuple(folder + os.sep for folder in folders if folder != sys.prefix)
        self._classes: dict[Any, Any] = {}
        self._count = 0

    def hide_new_modules(self) -> None:
        if len(sys.modules) == self._count:
            return
        self._count = len(sys.modules)
        modules: dict[str, Any] = dict(sys.modules)
        for name, module in modules.items():
            file = vars(module).get("__file__") if isinstance(module, types.ModuleType) else None
            is_local = isinstance(file, str) and not file.startswith(self._installed)
            if is_local and module not in self._classes and name.partition(".")[0] != "hypothesis":
                kind: Any = type(module)
                self._classes[module] = kind
                object.__setattr__(module, "__class__", _without_file(kind))

    def close(self) -> None:
        for module, kind in self._classes.items():
            object.__setattr__(module, "__class__", kind)


@functools.cache
def _without_file(kind: Any) -> type:
    return type(kind.__name__, (kind,), {"__file__": property(lambda _: None)})
