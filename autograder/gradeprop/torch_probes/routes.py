"""The ways to one of torch's operations: function, method, in place, alias or private binding."""

import functools
import inspect
import re
import types
from collections.abc import Iterator
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch.nn import functional

_PREFIXES = {torch.linalg: "linalg_", torch.fft: "fft_"}
_SPELLINGS = ("{}", "{}_", "_{}", "native_{}", "special_{}", "{}_loss", "{}_nd")
# Tensor.unfold makes windows, and functional.unfold cuts images into patches.
_HOMONYMS = {"unfold"}
_ALIAS = re.compile(r"Alias (?:for|of) :func:`~?torch\.(?:special\.)?([\w.]+)")

_BINDINGS: Any = vars(torch._C)
_NATIVE = _BINDINGS["_VariableFunctions"]


def routes_to(owner: Any, name: str) -> list[tuple[Any, str]]:
    """Each place whose attribute has to be wrapped, for a ban on `owner.name` to hold."""
    is_operation = any(owner is home for home in (*_homes(), *_PREFIXES)) and name not in _HOMONYMS
    places = [(owner, name)]
    if is_operation and not name.startswith("__"):
        own = {_PREFIXES.get(owner, "") + name, getattr(owner, name).__name__}
        names = {spelt.removeprefix("special_") for spelt in own}
        for _ in range(2):  # `concat` and `concatenate` are both aliases of `cat`.
            names |= {alias for pair in _aliases() if names & pair for alias in pair}
        places += [place for spelt in sorted(names) for place in _places_named(spelt)]
    return [inner for place in places for inner in _callables_at(*place)]


@functools.cache
def _homes() -> tuple[Any, ...]:
    # The class of torch's bindings is immutable, so a copy takes its place.
    names = (name for name in dir(_NATIVE) if not name.startswith("__"))
    copy = types.SimpleNamespace(**{name: getattr(_NATIVE, name) for name in names})
    _BINDINGS["_VariableFunctions"] = vars(torch._VF)["vf"] = copy
    private = (_BINDINGS[name] for name in ("_nn", "_special", "_linalg", "_fft"))
    return torch, torch.Tensor, functional, torch.special, torch.ops.aten, copy, *private


def _places_named(name: str) -> Iterator[tuple[Any, str]]:
    places = [(home, spelling.format(name)) for home in _homes() for spelling in _SPELLINGS]
    places += [(home, name.removeprefix(p)) for home, p in _PREFIXES.items() if name.startswith(p)]
    for home, spelt in places:
        # torch's own __getattr__ would import a module of that name.
        found = vars(torch).get(spelt) if home is torch else getattr(home, spelt, None)
        if inspect.isroutine(found) or isinstance(found, OpOverloadPacket):
            yield home, spelt


def _callables_at(owner: Any, name: str) -> list[tuple[Any, str]]:
    """torch's registries hold the objects of `torch.ops`, so those are guarded on the inside."""
    found: Any = getattr(owner, name)
    if isinstance(found, OpOverloadPacket):
        return [(op, "_op") for op in (found, *(getattr(found, n) for n in found.overloads()))]
    return [(found, "_op") if isinstance(found, OpOverload) else (owner, name)]


@functools.cache
def _aliases() -> list[set[str]]:
    """As torch's own docstrings state them."""
    return [
        {_PREFIXES.get(home, "") + name, match[1].replace(".", "_")}
        for home in (torch, torch.special, torch.linalg)
        for name, function in vars(home).items()
        if inspect.isbuiltin(function) and (match := _ALIAS.search((function.__doc__ or "")[:300]))
    ]
