"""Finding the modules that libraries import only when a function is first called.

torch imports SymPy on its first attention with a padding mask, which takes a third of a second, and
more for its first optimizer. Each worker would do so anew, and on the student's clock.
"""

import contextlib
import sys
from collections.abc import Collection, Iterator


class LateImports:
    def __init__(self, packages: Collection[str]) -> None:
        self._packages = packages
        self.names: tuple[str, ...] = ()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        known = len(sys.modules)
        yield
        if len(sys.modules) > known:
            # A module is listed once it has loaded. Starting with an inner one could meet a cycle.
            outermost_first = reversed(list(sys.modules)[known:])
            self.names += tuple(
                name for name in outermost_first if name.partition(".")[0] in self._packages
            )
