"""A module's top-level statements, each compiled so that it can be run, or skipped, alone."""

import __future__

import ast
import copy
import dis
import types
from collections.abc import Callable, Iterator
from typing import NamedTuple

_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_WITHOUT_EFFECT = ("LOAD_", "BUILD_", "PUSH_NULL", "RESUME", "NOP", "EXTENDED_ARG", "SETUP_ANN")


class Statement(NamedTuple):
    node: ast.stmt
    code: types.CodeType
    # Those of the __future__ imports that are in force.
    flags: int

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    def names(self) -> list[str]:
        """Those that it binds in the module."""
        return list(bound_by(self.node))

    def imported_names(self) -> list[str]:
        aliases = (node for node in ast.walk(self.node) if isinstance(node, ast.alias))
        return [name for alias in aliases for name in bound_by(alias)]

    def may_run_on(self) -> bool:
        slow = ast.Call | ast.For | ast.While | _COMPREHENSIONS
        is_definition = isinstance(self.node, _DEFINITIONS)
        return not is_definition and any(isinstance(node, slow) for node in ast.walk(self.node))

    def had_no_effect(self, error: BaseException) -> bool:
        """Whether it had only looked things up when it raised this, as in `plt.plot(x)`."""
        if self.is_import:
            return isinstance(error, ImportError)
        own = error.__traceback__
        while own and own.tb_frame.f_code is not self.code:
            own = own.tb_next
        if not own or own.tb_next:
            return False
        done = (step for step in dis.get_instructions(self.code) if step.offset <= own.tb_lasti)
        return all(step.opname.startswith(_WITHOUT_EFFECT) for step in done)

    def with_quoted_annotations(self, is_missing: Callable[[str], bool]) -> "Statement":
        """An annotation that uses a missing name becomes a string, which Python leaves unread."""
        has_changed = False
        for node in ast.walk(self.node):
            for field in ("annotation", "returns"):
                annotation = getattr(node, field, None)
                parts = ast.walk(annotation) if annotation else ()
                if any(isinstance(part, ast.Name) and is_missing(part.id) for part in parts):
                    assert annotation
                    quoted = ast.Constant(ast.unparse(annotation))
                    setattr(node, field, ast.copy_location(quoted, annotation))
                    has_changed = True
        return _compiled(self.node, self.code.co_filename, self.flags) if has_changed else self


def statements_in(source: str, filename: str) -> list[Statement]:
    """Raises SyntaxError. `import a, b` counts as two, since one may fail alone."""
    statements, flags = [], 0
    body = ast.parse(source, filename).body
    for index, node in enumerate(body):
        if isinstance(node, ast.ImportFrom) and node.module == "__future__":
            compile(ast.Module(body[: index + 1], []), filename, "exec", dont_inherit=True)
            for alias in node.names:
                flags |= getattr(__future__, alias.name).compiler_flag
        # Any string would pass for the docstring, if it were compiled alone.
        if not (index and isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            statements += [_compiled(part, filename, flags) for part in split_imports(node)]
    return statements


def split_imports(node: ast.stmt) -> Iterator[ast.stmt]:
    if not isinstance(node, ast.Import | ast.ImportFrom):
        yield node
        return
    for alias in node.names:
        part = copy.copy(node)
        part.names = [alias]
        yield part


def _compiled(node: ast.stmt, filename: str, flags: int) -> Statement:
    code = compile(ast.Module([node], []), filename, "exec", flags, dont_inherit=True)
    return Statement(node, code, flags)


def bound_by(statement: ast.AST) -> Iterator[str]:
    pending: list[ast.AST] = [statement]
    for node in pending:
        if isinstance(node, _DEFINITIONS):
            yield node.name
        elif isinstance(node, ast.alias):
            yield (node.asname or node.name).partition(".")[0]
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif not isinstance(node, _COMPREHENSIONS | ast.Lambda):
            pending += ast.iter_child_nodes(node)
