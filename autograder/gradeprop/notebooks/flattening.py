"""The stubs as a notebook's cells. A package's modules share one namespace there."""

import ast
import importlib.util
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gradeprop.errors import AuthoringError
from gradeprop.model.solution import dotted, modules_in
from gradeprop.notebooks.statements import DEFINITIONS, is_main_guard, last_line_of
from gradeprop.worker.statements import bound_by


class Piece(NamedTuple):
    """A definition, a run of other statements, or a module's docstring."""

    text: str
    defines: str = ""
    is_docstring: bool = False
    module: str = ""


def pieces_of(stubs: str, name: str) -> list[Piece]:
    """In an order in which they can run."""
    texts = modules_in(stubs, name)
    modules = {dotted(path): path for path in texts}
    needs = {path: _imported_parts(path, text, modules) for path, text in texts.items()}
    _require_distinct_names(texts)
    ordered: dict[str, None] = {}
    for path in texts:
        _add_in_order(path, needs, ordered, set())
    pieces = {path: _split(_merged(path, texts[path], modules)) for path in ordered}
    return [piece._replace(module=path) for path, own in pieces.items() for piece in own]


def in_order_of(pieces: list[Piece], ranks: Mapping[str, int]) -> list[Piece]:
    """By the ranks of the names that they define, but each after the earlier ones that it needs.

    So a package's cells follow its exercises. A single module keeps its author's order.
    """
    if len({piece.module for piece in pieces}) < 2:
        return pieces
    last = max(ranks.values(), default=0)
    with_code = {piece.module for piece in pieces if not piece.is_docstring}
    found = [ranks.get(piece.defines, last) if piece.module in with_code else 0 for piece in pieces]
    reads = [set() if piece.is_docstring else _names_in(piece.text) for piece in pieces]
    for index in reversed(range(len(pieces))):
        own = pieces[index]
        gives = {own.defines} if own.defines else reads[index]
        for later in range(index + 1, len(pieces)):
            is_its_preamble = not own.defines and pieces[later].module == own.module
            if is_its_preamble or not gives.isdisjoint(reads[later]):
                found[index] = min(found[index], found[later])
    return [pieces[index] for index in sorted(range(len(pieces)), key=found.__getitem__)]


def _names_in(text: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}


def _add_in_order(
    path: str, needs: dict[str, list[str]], ordered: dict[str, None], started: set[str]
) -> None:
    """Unlike graphlib, this keeps the given order where it can, and allows a cycle."""
    if path not in started:
        for needed in needs[path]:
            _add_in_order(needed, needs, ordered, started | {path})
        ordered.setdefault(path)


def _origin(node: ast.ImportFrom, path: str) -> str:
    package = path.rpartition("/")[0].replace("/", ".")
    return importlib.util.resolve_name("." * node.level + (node.module or ""), package)


def _imported_parts(path: str, text: str, modules: dict[str, str]) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom):
            names += [origin := _origin(node, path), *(f"{origin}.{a.name}" for a in node.names)]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    return [modules[name] for name in names if name in modules]


def _merged(path: str, text: str, modules: dict[str, str]) -> str:
    """Without what it imports from the other modules, and with no relative import."""
    tree, lines = ast.parse(text), text.split("\n")
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    for node in sorted(imports, key=lambda node: -node.lineno):
        origin = _origin(node, path)
        if not (node.level or origin in modules):
            continue
        node.module, node.level = origin, 0
        if origin in modules and node in tree.body:
            node.names = [a for a in node.names if a.asname or f"{origin}.{a.name}" in modules]
        before = lines[node.lineno - 1][: node.col_offset]
        lines[node.lineno - 1 : node.end_lineno] = [before + ast.unparse(node)] * bool(node.names)
    return "\n".join(lines)


def _split(text: str) -> Iterator[Piece]:
    """A comment goes with the statement below it."""
    tree, lines = ast.parse(text), text.split("\n")
    start, run = 0, list[str]()
    for index, node in enumerate(tree.body):
        end = last_line_of(node, lines)
        own, start = lines[start:end], end
        if not index and (docstring := ast.get_docstring(tree)):
            yield Piece(docstring, is_docstring=True)
        elif isinstance(node, DEFINITIONS):
            yield from [Piece("\n".join(run).strip())] * bool(run)
            yield Piece("\n".join(own).strip(), node.name)
            run = []
        elif not is_main_guard(node):  # In a notebook it would run.
            run += own
    yield from [Piece("\n".join(run).strip())] * bool(run)


def _require_distinct_names(texts: dict[str, str]) -> None:
    seen: dict[str, tuple[str, str]] = {}
    for path, text in texts.items():
        for node in ast.parse(text).body:
            if not isinstance(node, DEFINITIONS | ast.Assign | ast.AnnAssign):
                continue
            for name in (name for name in bound_by(node) if not name.startswith("__")):
                home, code = seen.setdefault(name, (path, ast.dump(node)))
                if home != path and code != ast.dump(node) and name != "main":
                    problem = f"each define {name}, and the notebook has both; rename one"
                    raise AuthoringError(f"{home} and {path}", problem)
