"""Making every machine lack the modules that the grader lacks, so local results predict grades."""

import builtins
import contextlib
import sys
import types
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from gradeprop.grader_rules.hiding import Hider
from gradeprop.model.loading import STAFF_MODULE, LoadedFolder

ALWAYS_ALLOWED = ("tqdm", "typing_extensions")
# A course's own helper may hold strategies beside what a check calls.
FOR_THE_COURSE = ("gradeprop", "hypothesis")


class ImportRules:
    """For the modules of one solution. `given` are the course's own files among them."""

    def __init__(
        self,
        folder: LoadedFolder,
        packages: Collection[str],
        given: Collection[str],
        hider: Hider | None,
    ) -> None:
        self._folder, self._hider = folder, hider
        self._packages = sorted({*packages, *ALWAYS_ALLOWED})
        self._given = {str(Path(folder.path, name)) for name in given}
        self._staff_prefix = folder.prefix + STAFF_MODULE
        if hider:
            hider.prefix = folder.prefix

    @contextlib.contextmanager
    def enforcing(self) -> Iterator[None]:
        original = builtins.__import__

        def guarded(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> types.ModuleType:
            file = str(globals.get("__file__")) if globals else ""
            if not file.startswith(self._folder.prefix) or file.startswith(self._staff_prefix):
                return original(name, globals, locals, fromlist, level)
            package = name.partition(".")[0]
            if not level and not (package in FOR_THE_COURSE and file in self._given):
                self._require_allowed(package)
            if self._hider and not level:
                self._hider.require_module(name)
            module = original(name, globals, locals, fromlist, level)
            if not self._hider or self._folder.owns(module):
                return module
            return self._hider.imported(name, module, fromlist or ())

        builtins.__import__ = guarded
        try:
            yield
        finally:
            builtins.__import__ = original

    def _require_allowed(self, package: str) -> None:
        is_own = self._folder.owns(sys.modules.get(package))
        if is_own or package in sys.stdlib_module_names or package in self._packages:
            return
        entries = map(Path, sys.path)
        own = (entry for entry in entries if entry.resolve().is_relative_to(self._folder.path))
        if not any(
            (folder / name).exists() for folder in own for name in (package, f"{package}.py")
        ):
            raise ModuleNotFoundError(
                f"the grader has no module named {package!r}. If it is a file of yours, submit it "
                f"too. Allowed packages: {', '.join(self._packages)} and the standard library.",
                name=package,
            )
