"""Finding the kinds of check: every class in this folder that has a `name`."""

import functools
import importlib
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gradeprop.errors import GradepropError
from gradeprop.kinds.match import Match


@functools.cache
def all_kinds() -> dict[str, type[Match]]:
    files = pkgutil.iter_modules([str(Path(__file__).parent)])
    modules = (importlib.import_module(f"{__package__}.{file.name}") for file in files)
    members = (value for module in modules for value in vars(module).values())
    found = {kind for kind in members if isinstance(kind, type) and issubclass(kind, Match)}
    ordered = sorted(found, key=lambda kind: (kind.position, kind.name))
    return {kind.name: kind for kind in ordered if kind.name}


def kind_of(settings: Mapping[str, Any]) -> Match:
    """One object for all of a check's kinds, such as a law on the simulated device."""
    return _combined(tuple(settings))(settings)


@functools.cache
def _combined(names: tuple[str, ...]) -> type[Match]:
    for name in set(names) - all_kinds().keys():
        raise GradepropError(f"a check of the kind {name!r} needs a newer gradeprop")
    return type("Kind", (*(all_kinds()[name] for name in reversed(names)), Match), {})
