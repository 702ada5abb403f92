"""Hiding from a submission, but not from the libraries, whatever the grader does not have."""

import ctypes
import functools
import gc
import inspect
import sys
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from gradeprop.grader_rules import libraries
from gradeprop.grader_rules.libraries import Difference, Grader

_IMMUTABLE_TYPE = 1 << 8


class Hider:
    """Code that tries a name and falls back on another then takes the grader's path here too."""

    def __init__(self, grader: Grader) -> None:
        self.grader = grader
        # Of the submission's files.
        self.prefix = "\0"
        self._lacks_module = functools.cache(functools.partial(libraries.lacks_module, grader))
        self._seen: set[str] = set()
        self._hidden: dict[tuple[int, str], str] = {}
        # Their values reach a submission that has imported nothing.
        for name in ("builtins", *grader.versions):
            self.imported(name, sys.modules[name], ())

    def require_module(self, name: str) -> None:
        for path in _with_parents(name):
            if self._lacks_module(path):
                raise ModuleNotFoundError(self._lacking(path, path), name=path)

    def imported(self, name: str, module: types.ModuleType, wanted: Sequence[str]) -> Any:
        """What an import statement should get."""
        for path in (*_with_parents(name), *(f"{name}.{item}" for item in wanted)):
            if path in sys.modules and path not in self._seen:
                self._seen.add(path)
                with warnings.catch_warnings(action="ignore"):  # Of looking at deprecated names.
                    differences = list(libraries.differences(self.grader, path))
                for difference in differences:
                    self._hide(path, difference)
        for item in wanted:
            if reason := self._hidden.get((id(module), item)):
                raise ImportError(reason, name=name)
        if "*" not in wanted:
            return module
        names = getattr(module, "__all__", None) or [n for n in vars(module) if n[0] != "_"]
        kept = [item for item in names if (id(module), item) not in self._hidden]
        return types.SimpleNamespace(__all__=kept, **{item: getattr(module, item) for item in kept})

    def _lacking(self, module: str, what: str) -> str:
        has = libraries.describe(self.grader, module)
        return f"the grader runs {has}, which has no {what}. Do without it"

    def _hide(self, module: str, difference: Difference) -> None:
        owner, name, keywords = difference
        is_class = isinstance(owner, type)
        if not (is_class or type(owner) is types.ModuleType or "_hides_names" in vars(type(owner))):
            return  # A module with a class of its own, such as a library's settings.
        kind = owner if is_class else self._own_class(owner)
        # Checking the keywords of `str.replace` would slow every call of it.
        if isinstance(vars(kind).get(name), _Hidden) or (
            is_built_in(kind) and keywords is not None
        ):
            return
        method = inspect.getattr_static(owner, name, None) if is_class else None
        if is_class and not inspect.isroutine(method):
            return
        label = f"{owner.__name__}.{name}"
        if keywords is None:
            self._hidden[id(owner), name] = self._lacking(module, label)

        def for_the_submission(value: Any) -> Any:
            if keywords is None:
                raise AttributeError(self._hidden[id(owner), name])

            @functools.wraps(value)
            def call(*args: Any, **kwargs: Any) -> Any:
                for keyword in kwargs.keys() - set(keywords):
                    raise TypeError(self._lacking(module, f"argument {keyword!r} in {label}"))
                return value(*args, **kwargs)

            return call

        hidden = _Hidden if is_class else _HiddenInModule
        # What `setattr` does, which a built-in type such as `int` would refuse.
        gc.get_referents(vars(kind))[0][name] = hidden(name, method, self, for_the_submission)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))

    def _own_class(self, module: types.ModuleType) -> type:
        """A module's class comes before its dict, which the module's own code goes on using."""
        if "_hides_names" not in vars(type(module)):

            def missing(_: object, name: str) -> Any:
                reason = self._hidden.get((id(module), name))
                if not reason and "__getattr__" in vars(module):
                    return vars(module)["__getattr__"](name)
                raise AttributeError(
                    reason or f"module {module.__name__!r} has no attribute {name!r}"
                )

            members = {"_hides_names": True, "__getattr__": missing}
            module.__class__ = type("module", (types.ModuleType,), members)
        return type(module)


class _Hidden:
    def __init__(self, name: str, method: Any, hider: Hider, change: Callable[[Any], Any]) -> None:
        self._name, self._method, self._hider, self._change = name, method, hider, change

    def __get__(self, instance: Any, kind: type) -> Any:
        value = self._value(instance, kind)
        is_submission = sys._getframe(1).f_code.co_filename.startswith(self._hider.prefix)
        return self._change(value) if is_submission else value

    def _value(self, instance: Any, kind: type) -> Any:
        return self._method.__get__(instance, kind)


class _HiddenInModule(_Hidden):
    def _value(self, instance: Any, kind: type) -> Any:
        if self._name not in vars(instance or kind):
            raise AttributeError(self._name)
        return vars(instance or kind)[self._name]

    def __set__(self, module: Any, value: Any) -> None:
        vars(module)[self._name] = value

    def __delete__(self, module: Any) -> None:
        del vars(module)[self._name]


def is_built_in(kind: type) -> bool:
    """Whether a class refuses new attributes, as `int` does."""
    return bool(kind.__flags__ & _IMMUTABLE_TYPE)


def _with_parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[: length + 1]) for length in range(len(parts))]
