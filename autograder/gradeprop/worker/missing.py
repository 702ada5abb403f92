"""The names that a module lacks because a statement was skipped, and the errors that come of it."""

import re
import sys
import traceback
import types
from collections.abc import Mapping
from typing import Any, NoReturn

from gradeprop.model.messages import Fault

# A module that has skipped anything keeps a dict of `Missing` under this name.
MISSING = "__missing_names__"


class Missing:
    """Why a name is not defined. In a class it also takes the place of the method."""

    def __init__(self, name: str, cause: Fault) -> None:
        self.name, self.cause = name, cause

    def __get__(self, instance: object, owner: type) -> Any:
        return self if instance is None else self()

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise MissingMethod(self)


class MissingMethod(BaseException):
    """Not an Exception, so that no fallback turns it into an answer."""


def missing_in(namespace: Mapping[str, Any]) -> dict[str, Missing]:
    return namespace.get(MISSING, {})


def missing_behind(error: BaseException) -> Missing | None:
    """What the code looked for in vain, if a skipped statement would have defined it."""
    if isinstance(error, MissingMethod):
        return error.args[0]
    if isinstance(error, NameError) and error.name and error.__traceback__:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        missing = missing_in(frame.f_globals)
        return missing.get(error.name) or missing.get("*")
    if isinstance(error, AttributeError) and isinstance(error.obj, types.ModuleType):
        missing = missing_in(vars(error.obj))
        return missing.get(error.name or "") or missing.get("*")
    if isinstance(error, ImportError) and (module := sys.modules.get(error.name or "")):
        wanted = re.match(r"cannot import name '(\w+)'", str(error))
        return missing_in(vars(module)).get(wanted[1]) if wanted else None
    return None
