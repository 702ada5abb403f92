"""A cell's top-level statements, and the names that each one reads and writes."""

import ast
import contextlib
import functools
import re
import symtable
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

from gradeprop.notebooks.magics import UNREADABLE, parsed, without_line_magics
from gradeprop.worker.mending import mended
from gradeprop.worker.statements import bound_by, split_imports

DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
IMPORTS = ast.Import | ast.ImportFrom

_TRAINING = re.compile(r"backward|step|zero_grad|(fit|train|pretrain)(_(?!test).*)?")
_CHANGES_ITS_ARGUMENT = re.compile(r"shuffle|heapify|heappush|.*[^_]_")


@dataclass(eq=False)
class Statement:
    """Its lines are counted within its cell. One that Python cannot read has no node."""

    cell: int
    first: int
    last: int
    node: ast.stmt | None
    binds: set[str]
    # The globals that it reads as it runs, and those that its functions read when they are called.
    reads: set[str] = field(default_factory=set)
    reads_later: set[str] = field(default_factory=set)

    @functools.cached_property
    def nodes(self) -> list[ast.AST]:
        """Those that run with it, and so not the bodies of its functions."""
        return list(_running_with(self.node)) if self.node else []

    @functools.cached_property
    def has_call(self) -> bool:
        return self.has(ast.Call) or bool(getattr(self.node, "decorator_list", ()))

    def has(self, *kinds: type) -> bool:
        return any(isinstance(node, kinds) for node in self.nodes)


def statements_of(text: str, cell: int) -> tuple[str, list[Statement]]:
    """With the cell's text as Python."""
    with contextlib.suppress(*UNREADABLE):
        return text, _readable(text, cell)
    text = without_line_magics(text)
    with contextlib.suppress(*UNREADABLE):
        return text, _readable(text, cell)
    with contextlib.suppress(*UNREADABLE):
        if found := mended(text, parsed):
            statements = _readable(found[0], cell)
            by_line = {line: s for s in statements for line in range(s.first, s.last + 1)}
            for cut in found[1]:
                if around := by_line.get(cut.first):  # A method, which the worker cuts out again.
                    around.last = max(around.last, cut.last)
                else:
                    statements.append(Statement(cell, cut.first, cut.last, None, set(cut.names)))
            return text, sorted(statements, key=lambda statement: statement.first)
    names = set(re.findall(r"(?m)^(?:def|class) +(\w+)", text))
    return text, [Statement(cell, 1, text.count("\n") + 1, None, names)]


def last_line_of(node: ast.stmt, lines: list[str]) -> int:
    """With the indented comments that end its block, such as a solution's marker."""
    last = node.end_lineno or node.lineno
    for index in range(last, len(lines)) if hasattr(node, "body") else ():
        if re.match(r"\s+#", lines[index]):
            last = index + 1
        elif lines[index].strip():
            break
    return last


def name_of(node: ast.AST) -> str:
    """The last name in `a.b.c` or in `a.b.c(x)`."""
    while isinstance(node, ast.Call):
        node = node.func
    return getattr(node, "attr", "") or getattr(node, "id", "")


def root_of(node: ast.AST) -> str:
    """The first name in `a.b[c]`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return getattr(node, "id", "")


def changed_by(nodes: list[ast.AST], modules: set[str]) -> set[str]:
    """The names of the objects that these may change in place. To call a module's is no change."""
    changed: list[ast.AST] = []
    for node in nodes:
        match node:
            case (
                ast.Attribute(ctx=ast.Store() | ast.Del())
                | ast.Subscript(ctx=ast.Store() | ast.Del())
            ):
                changed.append(node)
            case ast.Call(ast.Name("setattr"), [owner, *_]):
                changed.append(owner)
            case ast.Expr(ast.Call(function, arguments)):
                if isinstance(function, ast.Attribute) and root_of(function) not in modules:
                    changed.append(function)
                elif _CHANGES_ITS_ARGUMENT.fullmatch(name_of(function)):
                    changed += arguments[:1]
    return set(map(root_of, changed)) - {""}


def looks_like_training(nodes: list[ast.AST]) -> bool:
    return any(
        (isinstance(node, ast.Call) and _TRAINING.fullmatch(name_of(node)))
        or (isinstance(node, ast.For) and name_of(node.target) == "epoch")
        for node in nodes
    )


def is_main_guard(node: ast.AST | None) -> bool:
    match node:
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()])):
            return True
    return False


def is_stub(node: ast.AST | None) -> bool:
    """Whether it is a function that gets as far as its `raise NotImplementedError`."""
    if not isinstance(node, ast.FunctionDef):
        return False
    for step in node.body:
        if isinstance(step, ast.Raise):
            return name_of(step.exc or step) == "NotImplementedError"
        if not isinstance(step, DEFINITIONS) and any(
            isinstance(inner, ast.Return) for inner in ast.walk(step)
        ):
            break
    return False


def _readable(text: str, cell: int) -> list[Statement]:
    statements, lines = [], text.split("\n")
    for whole in parsed(text).body:
        first = min(node.lineno for node in (whole, *getattr(whole, "decorator_list", ())))
        for node in split_imports(whole):
            found = Statement(cell, first, last_line_of(whole, lines), node, set(bound_by(node)))
            if hasattr(node, "body"):
                _note_reads(found, "\n".join(lines[first - 1 : found.last]))
            elif not isinstance(node, IMPORTS):
                _note_reads(found, ast.unparse(node))
            statements.append(found)
    return statements


def _note_reads(statement: Statement, code: str) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            pending = [(symtable.symtable(code, "<cell>", "exec"), False)]
    except SyntaxError:  # The worker will say what is wrong with it.
        return
    for table, is_later in pending:
        if isinstance(table, symtable.Function):
            is_later |= ".0" not in table.get_identifiers()  # Or else it is a comprehension.
            names = set(table.get_globals())
        else:
            names = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_referenced()}
        (statement.reads_later if is_later else statement.reads).update(names)
        pending += [(child, is_later) for child in table.get_children()]
    if isinstance(statement.node, ast.AugAssign):
        statement.reads |= statement.binds


def _running_with(statement: ast.AST) -> Iterator[ast.AST]:
    pending = [statement]
    for node in pending:
        yield node
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            pending += [*node.decorator_list, node.args]
        elif not isinstance(node, ast.Lambda):
            pending += ast.iter_child_nodes(node)
