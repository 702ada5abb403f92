"""What students and the image must install, read from this environment."""

import base64
import functools
import hashlib
import importlib.metadata
import re
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gradeprop.errors import AuthoringError, GradepropError
from gradeprop.files import PACKAGE_FOLDER, digest, read_source, zipped
from gradeprop.staff import requirements

_STAFF_ONLY = {
    "gradescope-utils",
    "itables",
    "jinja2",
    "landlockpy",
    "nbformat",
    "packaging",
    "pygments",
    "pyseccomp",
    "python-dateutil",
    "pyyaml",
}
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


def added_by(path: Path, packages: Iterable[str]) -> list[str]:
    """The lines of a TA's requirements.txt, which must allow the versions that the grader has."""
    graded = {canonicalize_name(name) for name in distributions_of(packages)}
    lines = read_source(path).replace("\\\n", " ").splitlines() if path.exists() else []
    kept = []
    for number, line in enumerate(lines, 1):
        where, text = f"{path}:{number}", _without_remarks(line)
        if re.match(r"-[rc]|--requirement|--constraint", text):
            raise AuthoringError(where, "list the packages here, where their versions are checked")
        # A line starts with the package's name, or is the path of a wheel that does.
        start = text if "@" in text else text.rpartition("/")[2]
        name = canonicalize_name(re.split(r"[^\w.-]|-\d", start)[0])
        if name in graded and not _allows(text, version := installed_version(name)):
            raise AuthoringError(
                where,
                f"students would get {text}, but the grader gets {name} {version}, as installed "
                "here. Install that version and build again, or delete the line",
            )
        if name != "torch" or name not in graded:  # The handout has its own pin for torch.
            kept.append(line)
    return kept


def without_options(lines: list[str]) -> list[str]:
    """Those lines of a requirements.txt that pip also takes as arguments."""
    texts = map(_without_remarks, lines)
    return [text for text in texts if text and not text.startswith("-")]


def _without_remarks(line: str) -> str:
    return re.split(r"(?:^|\s)(?:#|--hash)", line)[0].strip()


def _allows(text: str, version: str) -> bool:
    try:
        need = Requirement(re.sub(r"\+\w+", "", text))
    except InvalidRequirement:
        return False
    return not need.url and need.specifier.contains(version, prereleases=True)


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


@functools.cache
def _needs(distribution: str) -> list[Requirement]:
    needs = map(Requirement, importlib.metadata.requires(distribution) or [])
    return [need for need in needs if not need.marker or need.marker.evaluate(_ON_THE_IMAGE)]


@functools.cache
def _version(distribution: str) -> str | None:
    try:
        return Version(importlib.metadata.version(distribution)).public
    except importlib.metadata.PackageNotFoundError:
        return None


_providers = functools.cache(importlib.metadata.packages_distributions)


# The template's solution is the solution of every assignment that starts from it.
_LEFT_OUT = {"template", "__pycache__"}
_WHEEL = "Wheel-Version: 1.0\nGenerator: gradeprop\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


@functools.cache
def engine_wheel() -> tuple[str, bytes]:
    """Its file name and its content."""
    names = (path.relative_to(PACKAGE_FOLDER) for path in sorted(PACKAGE_FOLDER.rglob("*")))
    files = {
        f"gradeprop/{name.as_posix()}": (PACKAGE_FOLDER / name).read_bytes()
        for name in names
        if (PACKAGE_FOLDER / name).is_file() and _LEFT_OUT.isdisjoint(name.parts)
    }
    installed = importlib.metadata.distribution("gradeprop")
    # pip replaces an installed wheel only if the version differs.
    version = f"{requirements.installed_version('gradeprop')}+h{digest(files.values())}"
    metadata = [
        "Metadata-Version: 2.1",
        "Name: gradeprop",
        f"Version: {version}",
        f"Requires-Python: {installed.metadata['Requires-Python']}",
        *(f"Requires-Dist: {need}" for need in requirements.for_students()),
    ]
    info = f"gradeprop-{version}.dist-info"
    files[f"{info}/METADATA"] = "\n".join([*metadata, ""]).encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    files[f"{info}/entry_points.txt"] = (installed.read_text("entry_points.txt") or "").encode()
    record = [
        f"{name},sha256={_checksum(content)},{len(content)}" for name, content in files.items()
    ]
    files[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,", ""]).encode()
    return f"gradeprop-{version}-py3-none-any.whl", zipped(files)


def _checksum(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
