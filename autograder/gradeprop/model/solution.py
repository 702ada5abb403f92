"""A solution is a set of files: the reference, the stubs, a mistake, a mutant or a submission."""

import ast
import fnmatch
import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

import msgspec

from gradeprop.files import key_of

# Contents by relative path.
Files = dict[str, bytes]
# The modules that students edit, by path, each with the names that its stubs define.
Parts = dict[str, tuple[str, ...]]

# The source of several modules is one text, so that a mistake, a mutant or a cache's key is made
# in one way. Each module starts with this line, which is Python and so survives `ast.unparse`.
HEADING = re.compile(r"(?m)^__file__ = '([^'\n]+\.py)'$")

_WORD = re.compile(rb"[A-Za-z_]\w*")
# Code without these words reaches a module or a file only by spelling out its name.
_IMPORTING = {b"import_module", b"__import__", b"exec", b"runpy", b"pkgutil", b"importlib"}
_READING = re.compile(
    rb"\b(open|Path|__file__|i?glob|listdir|scandir|walk|resources|load|loadtxt|genfromtxt"
    rb"|from_?file|load_file|memmap|read_\w+)\b"
)


class Solution(msgspec.Struct, frozen=True):
    """`module` is the entry point, which the checks get as `solution`."""

    module: str = ""
    files: Files = {}
    # Empty for a single file.
    parts: Parts = {}

    @property
    def filename(self) -> str:
        return next(iter(self.parts), f"{self.module}.py")

    @property
    def source(self) -> str:
        names = self.parts or [self.filename]
        return joined({name: self.files[name].decode() for name in names}, self.module)

    @property
    def size(self) -> int:
        return sum(map(len, self.files.values()))

    def digest(self) -> str:
        return digest_of_files(self.files)


def joined(texts: Mapping[str, str], module: str) -> str:
    """The source of these modules. That of NAME.py alone is just its text."""
    if list(texts) == [f"{module}.py"]:
        return texts[f"{module}.py"]
    return "".join(f"__file__ = '{name}'\n{_ended(text)}" for name, text in texts.items())


def modules_in(source: str, module: str) -> dict[str, str]:
    """By path, the texts that were joined."""
    if not HEADING.match(source):
        return {f"{module}.py": source}
    _, *pieces = HEADING.split(source)
    return {name: _ended(text[1:]) for name, text in zip(pieces[::2], pieces[1::2])}


def files_of(source: str, module: str) -> Files:
    return {name: text.encode() for name, text in modules_in(source, module).items()}


@functools.lru_cache(maxsize=16)
def parts_of(stubs: str) -> Parts:
    """The entry point comes first."""
    modules = modules_in(stubs, "") if HEADING.match(stubs) else {}
    return {name: tuple(_defined(ast.parse(text))) for name, text in modules.items()}


@functools.lru_cache(maxsize=16)
def defined_in(stubs: str) -> tuple[str, ...]:
    """The top-level names of all the modules, imports aside."""
    modules = modules_in(stubs, "").values()
    return tuple(name for text in modules for name in _defined(ast.parse(text)))


def dotted(name: str) -> str:
    """The name by which a file is imported."""
    return name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _ended(text: str) -> str:
    return text.rstrip("\n") + "\n" if text.strip() else ""


def _defined(tree: ast.Module) -> Iterator[str]:
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names = (part for part in ast.walk(node) if isinstance(part, ast.Name))
            targets = (name.id for name in names if isinstance(name.ctx, ast.Store))
            yield from (name for name in targets if not name.startswith("__"))


def digest_of_files(files: Mapping[str, bytes]) -> str:
    return key_of(sorted(files.items()))


def write_files(files: Mapping[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def code_in(files: Mapping[str, bytes]) -> list[bytes]:
    return [content for name, content in files.items() if name.endswith(".py")]


def within_reach(code: Iterable[bytes], files: Mapping[str, bytes]) -> Files:
    """All of `files` that the code might import or read. It errs towards too many."""
    found: Files = {}
    while files and (text := b"\n".join(code)):
        words = set(_WORD.findall(text))
        endings = {PurePosixPath(name).suffix or PurePosixPath(name).name for name in files}
        quoted = (f"{end}{quote}".encode() for end in endings - {".py"} for quote in "'\"")
        reads = bool(_READING.search(text)) or any(ending in text for ending in quoted)
        new = {
            name: content
            for name, content in files.items()
            if name not in found
            and (
                bool(words & _IMPORTING) or top_name(name).encode() in words
                if name.endswith(".py")
                else reads
            )
        }
        found, code = found | new, code_in(new)
    return dict(sorted(found.items()))


def named_by(code: Iterable[bytes], files: Mapping[str, bytes]) -> Files:
    """Those of `files` that the code imports, or names in a string. It errs towards too few."""
    found: Files = {}
    while files and (sources := list(code)):
        mentions, reads = list(map(_mentions, sources)), any(map(_READING.search, sources))
        imported = {module for modules, _ in mentions for module in modules}
        paths = {path for _, strings in mentions for path in strings}
        new = {
            name: content
            for name, content in files.items()
            if name not in found and (top_name(name) in imported or _is_named(name, paths, reads))
        }
        found, code = found | new, code_in(new)
    return dict(sorted(found.items()))


def past_the_limit(sizes: Mapping[str, int], code: bytes, room: float) -> list[str]:
    """The data files that do not fit. Those that the code names, and small ones, go in first."""
    left_out = []
    ranks = {n: (PurePosixPath(n).name.encode() not in code, sizes[n], n) for n in sizes}
    for name in sorted(sizes, key=ranks.__getitem__):
        if sizes[name] > room:
            left_out.append(name)
        else:
            room -= sizes[name]
    return left_out


def top_name(name: str) -> str:
    """Of the module or the package that a file is, or is in."""
    return name.partition("/")[0].removesuffix(".py")


def _is_named(name: str, paths: set[str], reads: bool) -> bool:
    """By itself or, in code that reads files, by a folder that it is in or a pattern like *.txt."""
    *folders, own = name.split("/")
    patterns = (path for path in paths if "*" in path and "." in path)
    is_covered = not paths.isdisjoint(folders) or any(fnmatch.fnmatchcase(own, p) for p in patterns)
    return own in paths or (reads and is_covered)


@functools.lru_cache(maxsize=512)
def _mentions(source: bytes) -> tuple[set[str], set[str]]:
    """The packages that it imports, and the last part of each string that could be a path."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # Whoever imports it is told.
        return set(), set()
    modules = {a.name for node in nodes if isinstance(node, ast.Import) for a in node.names}
    modules |= {n.module or "" for n in nodes if isinstance(n, ast.ImportFrom) and not n.level}
    paths = {text.rstrip("/").rpartition("/")[2] for text in _strings(nodes)}
    return {module.partition(".")[0] for module in modules}, paths


def _strings(nodes: list[ast.AST]) -> Iterator[str]:
    pieces = {piece for node in nodes if isinstance(node, ast.JoinedStr) for piece in node.values}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            yield "".join(str(p.value) if isinstance(p, ast.Constant) else "*" for p in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in pieces:
            yield node.value
