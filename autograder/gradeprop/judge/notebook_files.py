"""The notebooks in an upload, and how much of the assignment each one does."""

import ast
from collections.abc import Iterable
from pathlib import PurePosixPath

from gradeprop.errors import SubmissionError
from gradeprop.judge.uploads import MAX_SOURCE_BYTES, Listing
from gradeprop.model.recording import Recording
from gradeprop.model.solution import modules_in
from gradeprop.notebooks import reading
from gradeprop.notebooks.modules import Module, module_of
from gradeprop.notebooks.statements import Statement, is_stub, statements_of

# Looking into more than this, just to choose, would take too long.
_MAX_NOTEBOOKS = 8
_MAX_FILES = 30
# A notebook gets these from a browser, from Drive or from a student who was asked for a .py file.
_OTHER_ENDINGS = ("", ".json", ".txt", ".py")


class Notebooks:
    """Each is read once, and only its code is held."""

    def __init__(self, listing: Listing, recording: Recording) -> None:
        self._listing, self._recording = listing, recording
        self._read: dict[PurePosixPath, Module | SubmissionError | None] = {}

    def named_as_such(self) -> list[PurePosixPath]:
        """The likeliest first."""
        own = self._recording.name.lower()
        names = (name for name in self._listing if reading.has_notebook_name(name.name))
        return sorted(names, key=lambda n: (n.stem.lower() != own, own not in n.name.lower(), n))

    def misnamed(self) -> list[PurePosixPath]:
        others = sorted(name for name in self._listing if name.suffix.lower() in _OTHER_ENDINGS)
        return [name for name in others[:_MAX_NOTEBOOKS] if self.look_into(name)]

    def look_into(self, name: PurePosixPath) -> Module | SubmissionError | None:
        """None for any other file, and once enough notebooks have been looked into."""
        if name in self._read:
            return self._read[name]
        is_enough = (
            len(self._read) >= _MAX_FILES
            or sum(map(bool, self._read.values())) >= _MAX_NOTEBOOKS
            or sum(self._listing[read].size for read in self._read) > 3 * reading.MAX_NOTEBOOK_BYTES
        )
        return None if is_enough else self._outcome(name)

    def module(self, name: PurePosixPath) -> Module | None:
        """None if it is no notebook, nor Colab's export of one. Raises SubmissionError."""
        if isinstance(found := self._outcome(name), SubmissionError):
            raise found
        return found

    def _outcome(self, name: PurePosixPath) -> Module | SubmissionError | None:
        if name not in self._read:
            try:
                self._read[name] = self._convert(name)
            except SubmissionError as error:
                # Its traceback would hold on to the whole file.
                self._read[name] = SubmissionError(str(error))
        return self._read[name]

    def _convert(self, name: PurePosixPath) -> Module | None:
        entry, is_named = self._listing[name], reading.has_notebook_name(name.name)
        if entry.size > reading.MAX_NOTEBOOK_BYTES:
            if not is_named:
                return None
            raise SubmissionError(
                f"{name} is larger than {reading.MAX_NOTEBOOK_BYTES >> 20} MB. Clear its outputs, "
                "and download it again."
            )
        content = entry.read()
        if reading.is_colab_export(content):
            cells = reading.cells_of_export(content, name.name)
        elif is_named or reading.looks_like_notebook(content):
            cells = reading.cells_of_notebook(content, name.name)
        else:
            return None
        del content
        near = (other for other in self._listing if name.parent in other.parents)
        beside = [str(other.relative_to(name.parent)) for other in near if other != name]
        return module_of(cells, name.name, self._recording, beside)


def stubs_filled(sources: Iterable[bytes], recording: Recording) -> int:
    """How many of the functions and methods that students write are written in these modules."""
    issued = _last_bindings(modules_in(recording.stubs, recording.name).values())
    asked = {name: _stubs_in(statement) for name, statement in issued.items()}
    asked |= {name: 1 for check in recording.checks for name in check.uses if name not in issued}
    texts = (source[:MAX_SOURCE_BYTES].decode("utf-8-sig", "replace") for source in sources)
    own = _last_bindings(text.replace("\r", "") for text in texts)
    left = {name: _stubs_in(statement) for name, statement in own.items()}
    # What it lacks may come with `import *`.
    return sum(max(0, n - left.get(name, n * ("*" not in own))) for name, n in asked.items())


def _last_bindings(texts: Iterable[str]) -> dict[str, Statement]:
    """A definition before an import, which in a package only passes it on."""
    statements = [statement for text in texts for statement in statements_of(text, 0)[1]]
    statements.sort(key=lambda statement: not isinstance(statement.node, ast.ImportFrom))
    return {name: statement for statement in statements for name in statement.binds}


def _stubs_in(statement: Statement) -> int:
    node = statement.node
    return sum(map(is_stub, node.body if isinstance(node, ast.ClassDef) else [node]))
