"""Which file of an upload is the solution."""

import ast
import contextlib
import functools
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from gradeprop.errors import OtherAssignmentError, SubmissionError
from gradeprop.judge.notebook_files import Notebooks, stubs_filled
from gradeprop.judge.uploads import MAX_SOURCE_BYTES, MAX_ZIP_BYTES, Listing, list_zip
from gradeprop.model.recording import Recording
from gradeprop.notebooks.modules import Module
from gradeprop.notebooks.reading import has_notebook_name

# What `pack` adds: the handout's version and, on a second line, the assignment.
VERSION_FILE = "handout_version.txt"

_HANDOUT_SCRIPTS = {"conftest.py", "experiment.py", "setup.py", "__init__.py"}
_BINDING = re.compile(rb"(?m)(?:def|class) +\w+|^\w+ *=|^from \S+ import +(?:\([^()]*|.*)")
_INDIRECT = re.compile(rb"import \*|\b(exec|globals|__getattr__)\(")
_MAX_ZIPS = 8
# Reading and parsing more than this, just to choose, would take too long.
_MAX_CANDIDATES = 20


class Chooser:
    """`listing` grows by the contents of zips, as NAME.zip/FILE, until the solution is in it."""

    def __init__(self, listing: Listing, recording: Recording) -> None:
        self.listing, self._recording = dict(listing), recording
        self.proper_name = f"{recording.name}.py"
        self.notes: list[str] = []
        self._is_untouched = functools.cache(self._has_only_stubs)
        self._sources: dict[PurePosixPath, bytes] = {}
        self.notebooks = Notebooks(self.listing, recording)
        self._filled = functools.cache(lambda name: stubs_filled([self._source(name)], recording))
        self._damage = self._open_zips()

    def choose(self) -> PurePosixPath:
        scripts = self._scripts()
        named = [name for name in scripts if self._is_named(name)]
        pool = self._worked_in(named) or self._worked_in([*filter(self._defines, scripts)])
        if not pool:
            if self._damage and not named:
                raise self._damage
            self.require_readable_notebooks()
            scripts = scripts or self.notebooks.misnamed()
        main = self._the_one(pool or named or scripts)
        is_notebook = self.notebooks.module(main)
        self._require_this_assignment(main)
        # The handout has a notebook, which most who work in the .py file leave as it is.
        others = [n for n in named[:5] if n != main and not self._is_idle_notebook(n)]
        if is_notebook:
            self.notes.append(f"Graded the definitions in {main}, without running its other code.")
        elif main.name != self.proper_name or others:
            self.notes.append(f"Graded {main} as {self.proper_name}.")
        for other in others:
            self.notes.append(f"{other} was not graded{self._why_not(other)}.")
        return main

    def has_notebook_beyond(self, sources: Iterable[bytes]) -> bool:
        """Whether one does more of the assignment than these modules."""
        if not (notebooks := self.notebooks.named_as_such()):
            return False
        worked = [name for name in notebooks if self._filled(name)]
        most = max(map(self._filled, worked), default=0)
        filled = stubs_filled(sources, self._recording)
        if not (most or filled):
            self.require_readable_notebooks()
        elif most <= filled:
            self.notes += [f"{name} was not graded: the modules do as much." for name in worked]
        return most > filled

    def require_readable_notebooks(self) -> None:
        """For an upload with no other work in it."""
        for name in self.notebooks.named_as_such():
            if isinstance(found := self.notebooks.look_into(name), SubmissionError):
                raise found

    def _is_idle_notebook(self, name: PurePosixPath) -> bool:
        is_read = has_notebook_name(name.name) and self.notebooks.look_into(name)
        return isinstance(is_read, Module) and not self._filled(name)

    def _why_not(self, name: PurePosixPath) -> str:
        if isinstance(found := self.notebooks.look_into(name), SubmissionError):
            return f". {found}".removesuffix(".")
        return ": its stubs are untouched" if self._is_untouched(name) else ""

    def _open_zips(self) -> SubmissionError | None:
        """Returns what was wrong with one that could not be opened."""
        damage, tried = None, set[PurePosixPath]()
        while len(tried) < _MAX_ZIPS:
            closed = [n for n in self.listing if n.suffix.lower() == ".zip" and n not in tried]
            if not closed or self._worked_in([*filter(self._is_named, self._scripts())]):
                break
            # All that are named after the assignment, so that a choice among them is no accident.
            for name in ([*filter(self._is_named, closed)] or sorted(closed)[:1])[:_MAX_ZIPS]:
                tried.add(name)
                held = sum(self.listing[opened].size for opened in tried - {name})
                if held > MAX_ZIP_BYTES:  # Each stays in memory.
                    continue
                try:
                    self.listing |= {name / n: e for n, e in list_zip(self.listing[name]).items()}
                except SubmissionError as error:
                    damage = damage or error
        return damage

    def _scripts(self) -> list[PurePosixPath]:
        issued = {*_HANDOUT_SCRIPTS, *self._recording.given, *self._recording.offered}
        issued |= {"strategies.py"} - {self.proper_name}
        return [
            name
            for name in sorted(self.listing)
            if name.name.lower().endswith((".py", ".py.txt"))
            and not name.name.startswith("test_")
            and name.name not in issued
        ] + self.notebooks.named_as_such()

    def _is_named(self, name: PurePosixPath) -> bool:
        return self._recording.name.lower() in name.name.lower().replace("-", "_")

    def _the_one(self, pool: list[PurePosixPath]) -> PurePosixPath:
        if not pool:
            found = ", ".join(str(name) for name in sorted(self.listing)[:10]) or "nothing"
            raise SubmissionError(
                f"No Python solution was found. Upload {self.proper_name}, your notebook, or the "
                f"zip that `gradeprop pack` makes. The upload holds: {found}."
            )
        if len(pool) > 1 and any(has_notebook_name(name.name) for name in pool):
            pool = self._furthest_along(pool)
        for proper in (self.proper_name, f"{self._recording.name}.ipynb"):
            if exact := [name for name in pool if name.name == proper]:
                shallowest = min(len(name.parts) for name in exact)
                pool = [name for name in exact if len(name.parts) == shallowest]
        if len(pool) > 1:
            self._require_this_assignment(*pool)
            raise SubmissionError(
                f"Several files could be your solution: {', '.join(map(str, pool[:20]))}. "
                f"Upload just one, named {self.proper_name}."
            )
        return pool[0]

    def _furthest_along(self, pool: list[PurePosixPath]) -> list[PurePosixPath]:
        """A student may have begun in one and gone on in another, or sent an export as well."""
        most = max(map(self._filled, pool))
        pool = [name for name in pool if self._filled(name) == most]
        notebooks = [name for name in pool if has_notebook_name(name.name)]
        scripts = (name for name in pool if name not in notebooks)
        return [n for n in scripts if not (notebooks and self.notebooks.look_into(n))] + notebooks

    def _require_this_assignment(self, main: PurePosixPath, *others: PurePosixPath) -> None:
        label, own = main.parent / VERSION_FILE, self._recording.name
        words = (
            self._source(label).decode(errors="replace").split() if label in self.listing else []
        )
        is_foreign = not any(self._is_named(n) or self._binds_any(n) for n in (main, *others))
        if words[1:] and words[1] != own and main.name != self.proper_name:
            raise OtherAssignmentError(f"This is for {words[1]}, not for {own}.")
        if is_foreign and (words or not others):
            raise OtherAssignmentError(
                f"This is for {main.stem}, not for {own}: it has none of {own}'s functions."
            )

    def _worked_in(self, names: list[PurePosixPath]) -> list[PurePosixPath]:
        """A lone candidate needs no look inside."""
        has_rivals = len(self.listing) > 1
        return [name for name in names if not (has_rivals and self._is_untouched(name))]

    def _has_only_stubs(self, name: PurePosixPath) -> bool:
        source = self._source(name)
        if has_notebook_name(name.name) or self._is_converted(name):
            return not self._filled(name)
        if not self._recording.stubs or b"NotImplementedError" not in source:
            return False
        with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            theirs, issued = _definitions(source), _definitions(self._recording.stubs)
            stubs = (key for key, code in issued.items() if "NotImplementedError" in code)
            return "*" not in theirs and all(theirs.get(key) == issued[key] for key in stubs)
        return False

    def _is_converted(self, name: PurePosixPath) -> bool:
        is_small = self.listing[name].size <= MAX_SOURCE_BYTES
        return (is_small or self._is_named(name)) and bool(self.notebooks.look_into(name))

    def _defines(self, name: PurePosixPath) -> bool:
        if has_notebook_name(name.name):  # Colab calls a new one Untitled0.
            return bool(self._filled(name))
        defined = re.findall(rb"(?m)^(?:def|class) +(\w+)", self._source(name))
        return 2 * len(self._used() & set(defined)) > len(self._used())

    def _binds_any(self, name: PurePosixPath) -> bool:
        source = self._source(name)
        if isinstance(module := self.notebooks.look_into(name), Module):
            return not module.is_foreign
        # It may take its functions from elsewhere, or be in an encoding that hides them.
        is_unclear = not self._used() or b"def " not in source or bool(_INDIRECT.search(source))
        bindings = _BINDING.findall(source)
        return is_unclear or not self._used().isdisjoint(re.findall(rb"\w+", b" ".join(bindings)))

    def _used(self) -> set[bytes]:
        return {name.encode() for check in self._recording.checks for name in check.uses}

    def _source(self, name: PurePosixPath) -> bytes:
        entry = self.listing[name]
        if name not in self._sources:
            if len(self._sources) >= _MAX_CANDIDATES:
                return b""
            if has_notebook_name(name.name) or self._is_converted(name):
                found = self.notebooks.look_into(name)
                self._sources[name] = found.source if isinstance(found, Module) else b""
            elif entry.size > MAX_SOURCE_BYTES:
                return b""
            else:
                self._sources[name] = entry.read()
        return self._sources[name]


def _definitions(source: str | bytes) -> dict[str, str]:
    """What each top-level name is last bound to, comments and docstrings aside."""
    tree, bound = ast.parse(source), {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body = node.body[1:]
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            bound[statement.name] = ast.dump(statement)
            continue
        for node in ast.walk(statement):
            if isinstance(node, ast.alias):
                bound[node.asname or node.name] = ""
            elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
                bound[ast.unparse(node).partition(".")[0]] = ""
    return bound
