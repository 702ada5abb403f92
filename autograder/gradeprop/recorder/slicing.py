"""Cutting out of the check files only what one process may hold.

The worker gets the observing functions but no law, the judge gets the laws but no torch, and
neither gets the strategies, so neither waits for hypothesis.
"""

import ast
import copy
import symtable
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from gradeprop.errors import AuthoringError
from gradeprop.recorder.reference import parse


class Statement(NamedTuple):
    source: str
    defines: frozenset[str]
    uses: frozenset[str]
    imports: str | None
    # Such as TABLE[key] = value, which binds no name but matters to whoever reads TABLE.
    has_effects: bool


class Slicer:
    """The top-level statements of several files that share one namespace."""

    def __init__(self, sources: Mapping[Path, str]) -> None:
        self._statements: list[Statement] = []
        self._declarations: dict[str, ast.Call] = {}
        own_modules = {path.stem for path in sources}
        for path, source in sources.items():
            earlier = {name: found for found in self._statements for name in found.defines}
            for node in parse(source, path).body:
                where = f"{path}:{node.lineno}"
                if isinstance(node, ast.ImportFrom) and node.module in own_modules:
                    if any(alias.asname for alias in node.names):
                        raise AuthoringError(where, "import from the public checks without `as`")
                    continue
                for statement in map(_analysed, self._parts(node, where)):
                    for name in statement.defines & earlier.keys():
                        is_submodule = (
                            statement.imports and statement.imports == earlier[name].imports
                        )
                        if earlier[name].source != statement.source and not is_submodule:
                            raise AuthoringError(where, f"the public checks define {name!r} too")
                    self._statements.append(statement)

    def defines(self, name: str) -> bool:
        return any(name in statement.defines for statement in self._statements)

    def needed_by(self, names: Iterable[str]) -> list[Statement]:
        wanted = self._closure(set(names))
        while True:
            effects = [found for found in self._statements if self._affects(found, wanted)]
            more = self._closure(wanted.union(*(effect.uses for effect in effects)))
            if more == wanted:
                kept = (s for s in self._statements if s.defines & wanted or s in effects)
                # Both files may import one name, but an effect may be meant twice.
                return list({id(s) if s.has_effects else s: s for s in kept}.values())
            wanted = more

    def _closure(self, wanted: set[str]) -> set[str]:
        used = wanted.union(*(s.uses for s in self._statements if s.defines & wanted))
        return wanted if used == wanted else self._closure(used)

    def _affects(self, statement: Statement, wanted: set[str]) -> bool:
        if not statement.has_effects:
            return False
        touched = self._closure(set(statement.uses)) & wanted
        return any(found.defines & touched and not found.imports for found in self._statements)

    def source_for(self, names: Iterable[str]) -> str:
        return "".join(f"{statement.source}\n" for statement in self.needed_by(names))

    def strategy_source(self, check: str) -> str:
        """All the source that decides what a check draws, and nothing else."""
        call = self._declarations[check]
        keywords = [keyword.value for keyword in call.keywords if keyword.arg in ("strategy", None)]
        expression = ast.unparse(ast.Tuple([*call.args[1:], *keywords]))
        needed = self.needed_by(_analysed(ast.parse(expression).body[0]).uses)
        return "\n".join([*sorted(found.source for found in needed), expression])

    def is_declared(self, name: str) -> bool:
        return name in self._declarations

    def _parts(self, node: ast.stmt, where: str) -> Iterator[ast.stmt]:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if alias.name == "*":
                    raise AuthoringError(where, "import the names that the checks use, not *")
                single = copy.copy(node)
                single.names = [alias]
                yield single
            return
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.decorator_list:
            call = node.decorator_list[0]
            if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(
                ("check", "stand_in")
            ):
                if node.name in self._declarations:
                    raise AuthoringError(where, f"{node.name!r} is declared twice")
                self._declarations[node.name] = call
                node.decorator_list = node.decorator_list[1:]
        yield node


def _analysed(node: ast.stmt) -> Statement:
    source = ast.unparse(node)
    top = symtable.symtable(source, "<checks>", "exec")
    defines = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    uses, tables = set(), [top]
    for table in tables:
        tables.extend(table.get_children())
        uses |= {
            symbol.get_name()
            for symbol in table.get_symbols()
            if symbol.is_referenced() and (table is top or symbol.is_global())
        }
    imports = None
    if isinstance(node, ast.Import | ast.ImportFrom):
        imports = (getattr(node, "module", None) or node.names[0].name).partition(".")[0]
    only_binds = isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom)
    if isinstance(node, ast.Assign | ast.AnnAssign):
        only_binds = bool(defines)
    return Statement(source, frozenset(defines), frozenset(uses), imports, not only_binds)
