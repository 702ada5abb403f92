"""Which modules of reference/NAME/ make up the solution, and so go to students as stubs.

Nothing is parsed, since the leak scan asks this of unfinished assignments too.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping

from gradeprop.model.solution import top_name
from gradeprop.recorder.reference import MARKER

_IMPORT = re.compile(r"(?m)^\s*(?:from\s+(\S+)\s+)?import\s+(\([^)]*\)|[^#\n]*)")


def find_parts(name: str, staff: Mapping[str, bytes]) -> list[str]:
    """The entry point first. A module without markers could be a piece of the solution, so it is
    one of them only if it is in a package that has some, and the stubs import it."""
    texts = {n: data.decode(errors="replace") for n, data in staff.items() if n.endswith(".py")}
    marked = {path for path, text in texts.items() if MARKER.search(text)}
    packages = {top_name(path) for path in marked if "/" in path}
    is_package = f"{name}.py" not in staff and name in packages
    found = [f"{name}/__init__.py" if is_package else f"{name}.py"]
    found += sorted(p for p in marked if is_package and top_name(p) == name and p not in found)
    for path in found:
        imported = {*_imported_by(path, _unmarked(texts.get(path, ""))), *_packages_of(path)}
        new = (p for p in imported & texts.keys() if p in marked or top_name(p) in packages)
        found += sorted(set(new) - set(found))
    return [found[0], *sorted(found[1:])]


def _unmarked(text: str) -> str:
    kept, is_inside = [], False
    for line in text.split("\n"):
        if marker := MARKER.search(line):
            is_inside = marker[1].upper() == "BEGIN"
        elif not is_inside:
            kept.append(line)
    return "\n".join(kept)


def _imported_by(path: str, text: str) -> Iterator[str]:
    """The paths that its imports could mean."""
    for origin, listed in _IMPORT.findall(text):
        level = len(origin) - len(origin.lstrip("."))
        start = "/".join([path, *[".."] * level]) if level else ""
        for name in ["", *re.findall(r"(?:^|[(,])\s*([\w.]+)", listed)]:
            pieces = filter(None, f"{origin}.{name}".split("."))
            module = posixpath.normpath(posixpath.join(start, *pieces))
            yield from (f"{module}.py", *_packages_of(f"{module}/"))


def _packages_of(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield f"{path}/__init__.py"
