"""Importing a student's modules statement by statement, without the statements that fail.

One that failed before it had done anything is passed over at once. Any other may have left half
of its work behind, so the import ends there, and the judge asks for a new one without it.
"""

import ast
import builtins
import contextlib
import dis
import importlib.util
import os
import sys
import traceback
import types
import zlib
from collections.abc import Callable, Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gradeprop.errors import is_leaving_debugger
from gradeprop.grader_rules.syntax import require_readable
from gradeprop.model.loading import LoadedFolder
from gradeprop.model.messages import MAX_FOLLOWERS, MAX_SKIPPED, Fault, Load, Skipped
from gradeprop.model.show import clipped
from gradeprop.worker.faults import fault_of
from gradeprop.worker.mending import Cut, mended
from gradeprop.worker.missing import MISSING, Missing, MissingMethod, missing_behind, missing_in
from gradeprop.worker.statements import Statement, statements_in

# A larger file is a table, whose syntax tree would not fit in memory. It is imported whole.
_MAX_SOURCE_BYTES = 2**19
_HURRIED = Fault("skipped", "It was not tried, since so many statements had failed or run on.")


class ImportAbandoned(BaseException):
    """`Skipper.crash` says why."""


class Skipper:
    """For one import of one solution. `python` is the grader's, on a student's machine."""

    def __init__(
        self,
        folder: LoadedFolder,
        load: Load,
        python: tuple[int, int] | None = None,
        on_statement: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._folder, self._load, self._python = folder, load, python
        self._files = {Path(folder.path, name): name for name in load.own}
        self._on_statement, self._mark = on_statement, 0
        self._is_importing, self._is_hurried = True, False
        # By its cause, each skipped statement with those that fell through it.
        self._skipped: dict[Fault, Skipped] = {}
        self._reported = 0
        # The last failure in a helper that was left to its importer's `try`.
        self._passed_on: tuple[BaseException, int, Fault] | None = None
        # The mark of the statement that ended the import, and its fault.
        self.crash: tuple[int, Fault] | None = None

    def loader_for(self, name: str, path: str) -> SourceFileLoader | None:
        return _Loader(name, path, self) if Path(path) in self._files else None

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and (loader := self.loader_for(name, _normal(spec.origin))):
            spec.loader = loader
        return spec

    @contextlib.contextmanager
    def finding_helpers(self) -> Iterator[None]:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        try:
            yield
        finally:
            with contextlib.suppress(ValueError):
                sys.meta_path.remove(self)

    def finish(self, module: types.ModuleType) -> Fault | None:
        """Why nothing can be graded, if so. From here on a helper loads only within a check."""
        self._is_importing, names, needed = False, vars(module), self._load.needed
        if not self._skipped or not needed or names.keys() & {*needed, "__getattr__"}:
            return None
        causes = [missing.cause for name, missing in missing_in(names).items() if name in needed]
        return [*causes, *self._skipped][0]

    def news(self) -> list[Skipped]:
        """What has been skipped since the last call."""
        found = list(self._skipped.values())[self._reported :]
        self._reported += len(found)
        return sorted(found, key=lambda skipped: (skipped.file, skipped.line))[:MAX_SKIPPED]

    def execute(self, module: types.ModuleType, path: str, content: bytes) -> bool:
        """False if the file has to be imported whole, which says what is wrong with it."""
        try:
            source = importlib.util.decode_source(content)
            if len(content) > _MAX_SOURCE_BYTES or "\0" in source:
                return False
            statements, cuts = self._statements(source, path)
        except SyntaxError as error:
            if error.filename == path:
                raise
            return False
        except (ValueError, RecursionError, MemoryError):
            return False
        file = _File(self._files[Path(path)], source.split("\n"), vars(module))
        for cut in cuts:
            self._skip(file, cut.line, Fault("exception", cut.problem), cut.names)
        outer = self._mark
        try:
            for index, statement in enumerate(statements):
                self._run(file, statement, zlib.crc32(f"{index} {file.name}".encode()) or 1)
        finally:
            self._announce(outer)
        self._note_other_definitions(file)
        return True

    def _statements(self, source: str, path: str) -> tuple[list[Statement], list[Cut]]:
        def read(text: str) -> list[Statement]:
            if self._python:
                require_readable(text, path, Path(self._folder.path), self._python)
            return statements_in(text, path)

        try:
            return read(source), []
        except SyntaxError:
            if not (found := mended(source, self._read_part)):
                raise
        return read(found[0]), found[1]

    def _read_part(self, text: str) -> None:
        """Not under the file's name, or Python would look an error's line up in the file."""
        if self._python:
            require_readable(text, "<part>", Path(self._folder.path), self._python)
        compile(text, "<part>", "exec", dont_inherit=True)

    def _run(self, file: "_File", statement: Statement, mark: int) -> None:
        line, known = statement.node.lineno, self._load.skip.get(mark)
        if known or (self._is_hurried and statement.may_run_on()):
            self._is_hurried |= mark == self._load.hurry_after
            self._skip(file, line, known or _HURRIED, statement.names())
            return
        if file.lacks_names():
            statement = statement.with_quoted_annotations(file.lacks)
        self._announce(mark)
        before = None if self._load.can_restart else dict(file.names)
        try:
            exec(statement.code, file.names)
        except (Exception, SystemExit, MissingMethod) as error:
            if is_leaving_debugger(error):
                raise
            if before is not None:
                file.names.clear()
                file.names.update(before)
            self._on_failure(file, statement, mark, error)
        else:
            file.note_imports(statement)
        if self.crash:
            raise ImportAbandoned

    def _on_failure(
        self, file: "_File", statement: Statement, mark: int, error: BaseException
    ) -> None:
        missing = missing_behind(error)
        fault = missing.cause if missing else fault_of(error, self._folder.path, with_trace=True)
        is_clean = statement.had_no_effect(error)
        if self._importer_may_catch() or not (is_clean or self._is_importing):
            if not self._came_from_helper(error):
                self._passed_on = error, mark, fault
            raise error
        if self._load.can_restart and self._is_importing and self._came_from_helper(error):
            assert self._passed_on
            self.crash = self.crash or self._passed_on[1:]
        elif self._load.can_restart and not is_clean:
            self.crash = self.crash or (mark, fault)
        else:
            self._skip(file, statement.node.lineno, fault, statement.names())

    def _importer_may_catch(self) -> bool:
        """`try: import fast` with a fallback is sound code, and needs the helper to fail."""
        return any(
            entry.start <= frame.f_lasti < entry.end
            for frame, _ in traceback.walk_stack(sys._getframe())
            if Path(frame.f_code.co_filename) in self._files
            for entry in vars(dis.Bytecode(frame.f_code))["exception_entries"]
        )

    def _came_from_helper(self, error: BaseException) -> bool:
        return bool(self._passed_on and self._passed_on[0] in (error, error.__context__))

    def _announce(self, mark: int) -> None:
        self._mark = mark
        if self._is_importing:
            self._on_statement(mark)

    def _skip(self, file: "_File", line: int, fault: Fault, names: Iterable[str]) -> None:
        place = f"{file.name}, line {line}"
        code = clipped(file.lines[min(line, len(file.lines)) - 1].strip(), 100)
        within, trace = "", f"{place}\n  {code}"
        if fault.kind != "skipped":  # Or else this statement fell through an earlier one.
            within = "" if fault.place.startswith(f"{place},") else fault.place
            fault = Fault("skipped", clipped(fault.message, 400), fault.trace or trace, place=place)
        first = self._skipped.get(fault)
        if not first:
            name = clipped(file.name, 100)
            self._skipped[fault] = Skipped(name, line, code, fault.message, clipped(within, 100))
        elif first.file == file.name and line not in (first.line, *first.followers):
            followers = (*first.followers, line)[:MAX_FOLLOWERS]
            self._skipped[fault] = replace(first, followers=followers)
        cause = fault if fault.place else replace(fault, trace=trace, place=place)
        file.names.setdefault(MISSING, {}).update({name: Missing(name, cause) for name in names})

    def _note_other_definitions(self, file: "_File") -> None:
        for name, missing in missing_in(file.names).items():
            skipped = self._skipped.get(missing.cause)
            if skipped and callable(file.names.get(name)):
                self._skipped[missing.cause] = replace(skipped, defined_twice=clipped(name, 60))


class _File:
    """A module while it is being imported."""

    def __init__(self, name: str, lines: list[str], names: dict[str, Any]) -> None:
        self.name, self.lines, self.names = name, lines, names
        # Imported under an `if` or a `try`, and so perhaps not at all.
        self._optional: set[str] = set()

    def lacks_names(self) -> bool:
        return MISSING in self.names or not self._optional <= self.names.keys()

    def lacks(self, name: str) -> bool:
        missing = missing_in(self.names)
        was_meant = name in missing or name in self._optional or "*" in missing
        return was_meant and name not in self.names and name not in vars(builtins)

    def note_imports(self, statement: Statement) -> None:
        is_optional = isinstance(statement.node, ast.If | ast.Try)
        self._optional.update(statement.imported_names() if is_optional else ())
        for node in ast.walk(statement.node) if is_optional else [statement.node]:
            if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                package = (self.names.get("__package__") or "").rsplit(".", node.level - 1)[0]
                name = ".".join(filter(None, [package * bool(node.level), node.module]))
                if theirs := missing_in(getattr(sys.modules.get(name), "__dict__", {})):
                    self.names.setdefault(MISSING, {}).update(theirs)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, skipper: Skipper) -> None:
        super().__init__(name, path)
        self._skipper = skipper

    def exec_module(self, module: types.ModuleType) -> None:
        if not self._skipper.execute(module, self.path, self.get_data(self.path)):
            super().exec_module(module)


def _normal(path: str) -> str:
    """A student may have put a relative folder on `sys.path`."""
    return os.path.abspath(path)  # noqa: PTH100
