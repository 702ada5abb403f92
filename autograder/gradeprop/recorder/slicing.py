"""Cutting out of the check files only what one process may hold.

The worker gets the observing functions but no law, the judge gets the laws but no torch, and
neither gets the strategies, so neither waits for hypothesis.
"""

import ast
import copy
import functools
import symtable
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from gradeprop.errors import Problems
from gradeprop.recorder.reference import parse, remove_docstrings


class Statement(NamedTuple):
    source: str
    # Without docstrings, which change nothing that the code does.
    code: str
    defines: frozenset[str]
    uses: frozenset[str]
    # The module's dotted name, if this imports one.
    imports: str | None
    # Such as TABLE[key] = value, which binds no name but matters to whoever reads TABLE.
    has_effects: bool

    @property
    def package(self) -> str:
        return (self.imports or "").partition(".")[0]


class Slicer:
    """The top-level statements of several files that share one namespace."""

    def __init__(self, sources: Mapping[Path, str]) -> None:
        problems = Problems()
        self._closure = functools.cache(self._find_closure)
        self._statements: list[Statement] = []
        self._declarations: dict[str, ast.Call] = {}
        own_modules = {path.stem for path in sources}
        for path, source in sources.items():
            earlier = {name: found for found in self._statements for name in found.defines}
            for node in parse(source, path).body:
                where = f"{path}:{node.lineno}"
                if isinstance(node, ast.ImportFrom) and node.module in own_modules:
                    if any(alias.asname for alias in node.names):
                        problems.add(where, f"import from {node.module} without `as`")
                    continue
                for statement in map(_analysed, self._parts(node, where, problems)):
                    for name in statement.defines & earlier.keys():
                        is_submodule = (
                            statement.package and statement.package == earlier[name].package
                        )
                        if earlier[name].source != statement.source and not is_submodule:
                            problems.add(where, f"another of the check files defines {name!r} too")
                    self._statements.append(statement)
        problems.raise_if_any()

    def defines(self, name: str) -> bool:
        return any(name in statement.defines for statement in self._statements)

    def needed_by(self, names: Iterable[str]) -> list[Statement]:
        wanted = self._closure(frozenset(names))
        while True:
            effects = [found for found in self._statements if self._affects(found, wanted)]
            more = self._closure(wanted.union(*(effect.uses for effect in effects)))
            if more == wanted:
                kept = (s for s in self._statements if s.defines & wanted or s in effects)
                # Both files may import one name, but an effect may be meant twice.
                return list({id(s) if s.has_effects else s: s for s in kept}.values())
            wanted = more

    def _find_closure(self, wanted: frozenset[str]) -> frozenset[str]:
        used = wanted.union(*(s.uses for s in self._statements if s.defines & wanted))
        return wanted if used == wanted else self._closure(used)

    def _affects(self, statement: Statement, wanted: frozenset[str]) -> bool:
        if not statement.has_effects:
            return False
        touched = self._closure(statement.uses) & wanted
        return any(found.defines & touched and not found.imports for found in self._statements)

    def source_for(self, names: Iterable[str], *, docstrings: bool = False) -> str:
        return "".join(f"{_text(found, docstrings)}\n" for found in self.needed_by(names))

    def strategy_source(self, check: str, *, docstrings: bool = False) -> str:
        """All the source that decides what a check draws, and nothing else."""
        call = self._declarations[check]
        keywords = [keyword.value for keyword in call.keywords if keyword.arg in ("strategy", None)]
        expression = ast.unparse(ast.Tuple([*call.args[1:], *keywords]))
        needed = self.needed_by(_uses(expression))
        return "\n".join([*sorted(_text(found, docstrings) for found in needed), expression])

    def option_source(self, check: str, *options: str) -> str:
        """All the source behind these options of a check."""
        keywords = (
            k.value for k in self._declarations[check].keywords if k.arg in (*options, None)
        )
        expression = ast.unparse(ast.Tuple(list(keywords)))
        return f"{self.source_for(_uses(expression))}{expression}"

    def recording_source(self, check: str) -> str:
        """All the source that can change a check's recording, apart from numbers in its options."""
        call = self._declarations[check]
        kept = [
            keyword
            for keyword in call.keywords
            if keyword.arg not in ("points", "timeout_hint")
            and (keyword.arg == "ordinary" or not isinstance(keyword.value, ast.Constant))
        ]
        expression = ast.unparse(ast.Call(ast.Name("_"), call.args, kept))
        # Such as torch.manual_seed(0), which touches no name of ours.
        ours = {name for s in self._statements if not s.imports for name in s.defines}
        settings = [
            s.code for s in self._statements if s.has_effects and s.uses and not s.uses & ours
        ]
        return "\n".join([*settings, self.source_for([check, *_uses(expression)]), expression])

    def names_behind(self, check: str) -> set[str]:
        """Every top-level name that its function or its options rest on."""
        needed = self.needed_by([check, *_uses(ast.unparse(self._declarations[check]))])
        return {name for found in needed for name in found.defines}

    def is_empty(self) -> bool:
        return not self._statements

    def is_declared(self, name: str) -> bool:
        return name in self._declarations

    def _parts(self, node: ast.stmt, where: str, problems: Problems) -> Iterator[ast.stmt]:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if alias.name == "*":
                    problems.add(where, "import the names that the checks use, not *")
                    continue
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
                    problems.add(where, f"{node.name!r} is declared twice")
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
        imports = getattr(node, "module", None) or node.names[0].name
    only_binds = isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom)
    if isinstance(node, ast.Assign | ast.AnnAssign):
        only_binds = bool(defines)
    code = ast.unparse(node) if remove_docstrings(node) else source
    return Statement(source, code, frozenset(defines), frozenset(uses), imports, not only_binds)


def _uses(expression: str) -> frozenset[str]:
    return _analysed(ast.parse(expression).body[0]).uses


def _text(statement: Statement, docstrings: bool) -> str:
    return statement.source if docstrings else statement.code
