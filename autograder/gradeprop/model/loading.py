"""Importing from a folder: the one way in which a solution, or a course's own code, is loaded."""

import contextlib
import functools
import importlib.util
import itertools
import os
import sys
import types
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path

# Starts the name of each module that is made of a course's checks, laws or stand-ins.
STAFF_MODULE = "_gradeprop"
# Python moves a module to the end once it has loaded, and a library may remove one.
_MOVED = 16

# From a module's name and path to its loader, or to None for Python's own.
LoaderFor = Callable[[str, str], SourceFileLoader | None]


class LoadedFolder:
    """Between `enter` and `leave` it is the working directory, and its modules can be imported.

    Several can take turns in one process, each with its own modules of the same names.
    """

    def __init__(self, path: str) -> None:
        self.path, self.prefix = path, path + os.sep
        self._own: dict[str, types.ModuleType] = {}
        sys.path_importer_cache.pop(path, None)

    def enter(self) -> None:
        self._path_before, self._directory_before = sys.path.copy(), self.path
        with contextlib.suppress(OSError):  # It may have been removed.
            self._directory_before = os.getcwd()  # noqa: PTH109
        sys.path.insert(0, self.path)
        sys.modules.update(self._own)
        self._count = len(sys.modules)
        os.chdir(self.path)

    def leave(self) -> None:
        self._note_new_modules()
        for name in self._own:
            sys.modules.pop(name, None)
        sys.path[:] = self._path_before
        with contextlib.suppress(OSError):
            os.chdir(self._directory_before)

    def __enter__(self) -> None:
        self.enter()

    def __exit__(self, *exception: object) -> None:
        self.leave()

    def import_file(self, name: str, loader_for: LoaderFor | None = None) -> types.ModuleType:
        """NAME.py or else the package NAME, even if a library has that name."""
        path, package = f"{self.prefix}{name}.py", Path(self.path, name, "__init__.py")
        path = path if Path(path).exists() or not package.exists() else str(package)
        loader = loader_for(name, path) if loader_for else None
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec and spec.loader
        spec.loader.exec_module(module := self._add(importlib.util.module_from_spec(spec)))
        return module

    def new_module(self, name: str) -> types.ModuleType:
        """An empty one, which takes itself for a file in this folder."""
        module = types.ModuleType(name)
        module.__file__ = f"{self.prefix}{name}.py"
        return self._add(module)

    def run(self, name: str, code: types.CodeType) -> types.ModuleType:
        exec(code, vars(module := self.new_module(f"{STAFF_MODULE}_{name}")))
        return module

    def modules(self) -> dict[str, types.ModuleType]:
        """Those that came from the folder's files."""
        self._note_new_modules()
        return {n: module for n, module in self._own.items() if not n.startswith(STAFF_MODULE)}

    def owns(self, module: object) -> bool:
        attributes = getattr(module, "__dict__", {})
        places = [file] if (file := attributes.get("__file__")) else attributes.get("__path__")
        return any(str(place).startswith(self.prefix) for place in places or ())

    def _add(self, module: types.ModuleType) -> types.ModuleType:
        sys.modules[module.__name__] = self._own[module.__name__] = module
        return module

    def _note_new_modules(self) -> None:
        """`sys.modules` keeps its order, so the new ones are its last."""
        if not (added := len(sys.modules) - self._count):
            return
        newest = list(itertools.islice(reversed(sys.modules.items()), abs(added) + _MOVED))
        self._own |= {name: module for name, module in newest if self.owns(module)}
        self._count = len(sys.modules)


@functools.lru_cache(maxsize=512)
def compiled(source: str, filename: str) -> types.CodeType:
    return compile(source, filename, "exec", dont_inherit=True)
