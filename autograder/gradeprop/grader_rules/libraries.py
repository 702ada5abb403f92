"""What the grader's Python and libraries offer, and what this machine's have besides."""

import ast
import functools
import inspect
import pkgutil
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

# For each name, the keywords that it takes; None if it takes any, or if that is unknown.
Names = dict[str, list[str] | None]

_MAX_DEPTH = 3
_CLASSES = {"torch": ["Tensor"], "torch.nn": ["Module"], "numpy": ["ndarray"]}


class Grader(msgspec.Struct, frozen=True):
    python: tuple[int, int]
    versions: dict[str, str]
    # By the dotted path of a module or class of the assignment's packages.
    names: dict[str, Names]


class Difference(NamedTuple):
    """A name that the grader lacks or, if `keywords` are given, that takes only those there."""

    owner: Any
    name: str
    keywords: list[str] | None


def describe_grader(packages: Iterable[str]) -> Grader:
    """The grader gets the versions that are installed here."""
    modules = {name: sys.modules[name] for name in packages}
    names = {
        path: _names_of(owner)
        for name, module in modules.items()
        for path, owner in _owners(name, module)
    }
    versions = {name: _version_of(module) for name, module in modules.items()}
    return Grader(sys.version_info[:2], versions, names)


def describe(grader: Grader, module: str) -> str:
    """What the grader has in place of this module's library."""
    package = module.partition(".")[0]
    if package in grader.versions:
        return f"{package} {grader.versions[package]}"
    return "Python {}.{} on Linux".format(*grader.python)


def lacks_module(grader: Grader, module: str) -> bool:
    parent, _, name = module.rpartition(".")
    if _is_another_python(grader, module):
        here, there = (_stubs(module, system) for system in _systems(grader))
        return here is not None and (there is None or bool(_public(here) and not _public(there)))
    is_compared = _is_another_version(grader, module) and parent in grader.names
    return is_compared and name[0] != "_" and name not in grader.names[parent]


def differences(grader: Grader, module: str) -> Iterator[Difference]:
    """In a module that has been imported, and in those that can be reached through it."""
    if _is_another_python(grader, module):
        for path in (module, *["os.path"] * (module == "os")):
            yield from _standard_differences(grader, path)
    elif _is_another_version(grader, module):
        for path, owner in _owners(module, sys.modules[module]):
            if (there := grader.names.get(path)) is not None:
                yield from _compared(owner, _names_of(owner), there)


def _compared(owner: Any, here: Names, there: Names) -> Iterator[Difference]:
    for name, keywords in here.items():
        if name not in there:
            yield Difference(owner, name, None)
        elif keywords and (allowed := there[name]) is not None and set(keywords) - set(allowed):
            yield Difference(owner, name, allowed)


def _is_another_version(grader: Grader, module: str) -> bool:
    package = module.partition(".")[0]
    return (
        package in grader.versions and _version_of(sys.modules[package]) != grader.versions[package]
    )


def _version_of(module: types.ModuleType) -> str:
    return str(getattr(module, "__version__", "")).partition("+")[0]


def _owners(path: str, module: types.ModuleType) -> Iterator[tuple[str, Any]]:
    yield path, module
    yield from ((f"{path}.{name}", getattr(module, name)) for name in _CLASSES.get(path, ()))
    for name, value in sorted(vars(module).items()) if path.count(".") + 1 < _MAX_DEPTH else ():
        if (
            name[0] != "_"
            and inspect.ismodule(value)
            and sys.modules.get(f"{path}.{name}") is value
        ):
            yield from _owners(f"{path}.{name}", value)


def _names_of(owner: Any) -> Names:
    # Asking a module for a name that it has not loaded yet would load it.
    names = {*dir(owner), *(m.name for m in pkgutil.iter_modules(vars(owner).get("__path__", ())))}
    return {name: _keywords(vars(owner).get(name)) for name in sorted(_public(names))}


def _keywords(function: Any) -> list[str] | None:
    if not inspect.isroutine(function):
        return None
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return None
    return [parameter.name for parameter in parameters]


def _public(names: Iterable[str]) -> list[str]:
    return [name for name in names if not name.startswith("_")]


# The standard library is known from typeshed, since the grader's system need not be the TA's.


def _systems(grader: Grader) -> list[tuple[tuple[int, int], str]]:
    return [(sys.version_info[:2], sys.platform), (grader.python, "linux")]


def _is_another_python(grader: Grader, module: str) -> bool:
    here, there = _systems(grader)
    return here != there and module.partition(".")[0] in sys.stdlib_module_names


@functools.cache
def _resolver(system: tuple[tuple[int, int], str]) -> Any:
    import typeshed_client

    version, platform = system
    context = typeshed_client.get_search_context(search_path=[], version=version, platform=platform)
    return typeshed_client.Resolver(context)


def _stubs(module: str, system: tuple[tuple[int, int], str]) -> dict[str, Any] | None:
    found = _resolver(system).get_module(tuple(module.split(".")))
    if not found.exists:
        return None
    return {name: info for name, info in found.names.items() if info.is_exported}


def _standard_differences(grader: Grader, path: str) -> Iterator[Difference]:
    here, there = (_definitions(path, system) for system in _systems(grader))
    if not there:
        return
    module = sys.modules[path]
    yield from _compared(module, _stub_names(here), _stub_names(there))
    members = {name: getattr(info, "child_nodes", None) or {} for name, info in there.items()}
    for name in here.keys() & there.keys():
        if isinstance(kind := vars(module).get(name), type):
            own = _stub_names(getattr(here[name], "child_nodes", None) or {})
            for found in _compared(kind, own, _stub_names(members[name])):
                # It may only have moved between a class and its base.
                has_moved = any(
                    found.name in members.get(base.__name__, ())
                    if base.__module__.startswith(path)
                    else found.name in vars(base)
                    for base in kind.__mro__[1:]
                )
                if found.keywords is not None or not has_moved:
                    yield found


def _definitions(module: str, system: tuple[tuple[int, int], str]) -> dict[str, Any]:
    names = _public(_stubs(module, system) or ())
    found = {name: _resolver(system).get_name(tuple(module.split(".")), name) for name in names}
    found = {name: getattr(info, "info", info) for name, info in found.items()}
    for name, info in found.items():
        # Such as `rmtree: _RmtreeType`, a class whose `__call__` has the signature.
        if isinstance(kind := getattr(getattr(info, "ast", None), "annotation", None), ast.Name):
            protocol = _resolver(system).get_name(tuple(module.split(".")), kind.id)
            found[name] = (getattr(protocol, "child_nodes", None) or {}).get("__call__", info)
    return found


def _stub_names(definitions: dict[str, Any]) -> Names:
    return {name: _stub_keywords(definitions[name]) for name in _public(definitions)}


def _stub_keywords(info: Any) -> list[str] | None:
    node, keywords = getattr(info, "ast", None), []
    for overload in getattr(node, "definitions", [node]):
        if not isinstance(overload, ast.FunctionDef) or overload.args.kwarg:
            return None
        keywords += [argument.arg for argument in overload.args.args + overload.args.kwonlyargs]
    return keywords
