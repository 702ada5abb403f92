"""Importing a submission, and source that has no file."""

import builtins
import contextlib
import importlib
import importlib.util
import linecache
import os
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gradeprop.grader_rules.hiding import Hider
from gradeprop.grader_rules.syntax import require_readable

ALWAYS_ALLOWED = ("tqdm", "typing_extensions")


def module_from_source(name: str, source: str, filename: str) -> types.ModuleType:
    """The module has no `__file__`, so hypothesis harvests no literals from it."""
    sys.modules[name] = module = types.ModuleType(name)
    exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
    return module


class SubmissionFolder:
    """The modules of one submission, on the import path until `forget`."""

    def __init__(self, folder: str, packages: Iterable[str], hider: Hider | None) -> None:
        self.folder, self._hider = folder, hider
        self._prefix = folder + os.sep
        self._read: set[str] = set()
        if hider:
            hider.prefix = self._prefix
        self._packages = sorted({*packages, *ALWAYS_ALLOWED})
        self._known_before = set(sys.modules)
        self._path_before = sys.path.copy()
        sys.path.insert(0, folder)
        importlib.invalidate_caches()

    def load(self, name: str) -> types.ModuleType:
        spec = importlib.util.spec_from_file_location(name, f"{self._prefix}{name}.py")
        assert spec and spec.loader
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        self._known_before.discard(name)
        self._require_readable()
        spec.loader.exec_module(module)
        return module

    def modules(self) -> dict[str, types.ModuleType]:
        new = {name: sys.modules[name] for name in sys.modules.keys() - self._known_before}
        return {name: module for name, module in new.items() if self._owns(module)}

    def forget(self) -> None:
        for name in self.modules():
            del sys.modules[name]
        sys.path[:] = self._path_before
        linecache.clearcache()

    @contextlib.contextmanager
    def allowed_imports_only(self) -> Iterator[None]:
        """Make every machine lack what the grader lacks, so local results predict the grade."""
        original = builtins.__import__

        def guarded(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> types.ModuleType:
            if not (globals and str(globals.get("__file__")).startswith(self._prefix)):
                return original(name, globals, locals, fromlist, level)
            if not level:
                self._require_allowed(name.partition(".")[0])
            if self._hider and not level:
                self._hider.require_module(name)
            known = len(sys.modules)
            module = original(name, globals, locals, fromlist, level)
            if len(sys.modules) > known:
                self._require_readable()
            if not self._hider or self._owns(module):
                return module
            return self._hider.imported(name, module, fromlist or ())

        builtins.__import__ = guarded
        try:
            yield
        finally:
            builtins.__import__ = original

    def _require_readable(self) -> None:
        """Raises SyntaxError for a module that the grader's Python would refuse."""
        for module in self.modules().values() if self._hider else ():
            if self._hider and (file := vars(module).get("__file__")) and file not in self._read:
                require_readable(Path(file), Path(self.folder), self._hider.grader.python)
                self._read.add(file)

    def _require_allowed(self, package: str) -> None:
        is_own = self._owns(sys.modules.get(package))
        if is_own or package in sys.stdlib_module_names or package in self._packages:
            return
        own = (
            Path(entry) for entry in sys.path if Path(entry).resolve().is_relative_to(self.folder)
        )
        if not any(
            (folder / name).exists() for folder in own for name in (package, f"{package}.py")
        ):
            raise ModuleNotFoundError(
                f"the grader has no module named {package!r}. If it is a file of yours, submit it "
                f"too. Allowed packages: {', '.join(self._packages)} and the standard library.",
                name=package,
            )

    def _owns(self, module: object) -> bool:
        attributes = getattr(module, "__dict__", {})
        places = [attributes.get("__file__") or str(attributes.get("__path__"))]
        return any(self._prefix in str(place) for place in places)
