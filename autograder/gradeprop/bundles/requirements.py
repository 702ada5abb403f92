"""What students and the image must install, read from this environment."""

import functools
import importlib.metadata
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gradeprop.errors import GradepropError

_STAFF_ONLY = {"gradescope-utils", "jinja2", "landlockpy", "packaging", "pyseccomp", "pyyaml"}
_ON_THE_IMAGE = {
    "sys_platform": "linux",
    "platform_system": "Linux",
    "os_name": "posix",
    "extra": "",
}
# A CUDA build of torch needs these. The image has the CPU build.
_GPU_PREFIXES = ("nvidia-", "cuda-", "triton")


def for_students() -> list[str]:
    return [
        str(need) for need in _engine_needs() if canonicalize_name(need.name) not in _STAFF_ONLY
    ]


def distributions_of(packages: Iterable[str]) -> list[str]:
    """Import names as the names that pip knows."""
    return [name if _version(name) else _providers().get(name, [name])[0] for name in packages]


def installed_version(distribution: str) -> str:
    if version := _version(distribution):
        return version
    raise GradepropError(f"{distribution} is not installed, so its version cannot be pinned")


def image_pins(packages: Iterable[str]) -> dict[str, str]:
    """The engine's and the assignment's libraries, and all that they need, at the versions here."""
    pins: dict[str, str] = {}
    pending = [*_engine_needs(), *map(Requirement, distributions_of(packages))]
    for need in pending:
        name = canonicalize_name(need.name)
        if name in pins or name.startswith(_GPU_PREFIXES):
            continue
        if version := _version(name):
            pins[name] = version
            pending += _needs(name)
        else:  # It is for Linux, and this is not. Take the oldest version that is allowed.
            lowest = (bound.version for bound in need.specifier if bound.operator in (">=", "=="))
            pins[name] = next(lowest, None) or installed_version(name)
    return dict(sorted(pins.items()))


def _engine_needs() -> list[Requirement]:
    """torch is left to the assignments that use it."""
    return [need for need in _needs("gradeprop") if need.name != "torch"]


def _needs(distribution: str) -> list[Requirement]:
    needs = map(Requirement, importlib.metadata.requires(distribution) or [])
    return [need for need in needs if not need.marker or need.marker.evaluate(_ON_THE_IMAGE)]


def _version(distribution: str) -> str | None:
    try:
        return Version(importlib.metadata.version(distribution)).public
    except importlib.metadata.PackageNotFoundError:
        return None


_providers = functools.cache(importlib.metadata.packages_distributions)
