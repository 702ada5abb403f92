"""Finding functions that are the same in several submissions, but for comments and names."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from gradeprop.files import digest

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef

# People who work apart often write the same function if it has less than this.
FEWEST_STATEMENTS, _FEWEST_NODES = 4, 30
_IGNORED_FIELDS = ("annotation", "returns", "type_comment", "kind", "ctx")
_BUILT_IN = frozenset(dir(builtins))


class Match(NamedTuple):
    """Submissions, and the forms of all the functions that every one of them has."""

    ids: tuple[str, ...]
    forms: frozenset[str]


def form_of(function: FunctionNode, issued: Collection[str]) -> str:
    """Equal for two that differ only in comments, layout, annotations and the author's own names.

    `issued` are the names of the handout's functions. A trivial function has no form.
    """
    nodes = [n for part in function.body if not _is_comment(part) for n in ast.walk(part)]
    statements = sum(isinstance(node, ast.stmt) for node in nodes)
    size = sum(isinstance(node, ast.stmt | ast.expr) for node in nodes)
    if statements < FEWEST_STATEMENTS or size < _FEWEST_NODES:
        return ""
    names = (node for node in nodes if isinstance(node, ast.Name))
    local = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    local |= {node.arg for node in (*ast.walk(function.args), *nodes) if isinstance(node, ast.arg)}
    parts = _parts(function, (_BUILT_IN | {*issued}) - local, {})
    return digest([" ".join(parts).encode()], 16)


def find_matches(forms: Mapping[str, Mapping[str, int]]) -> list[Match]:
    """From each submission's forms and their lines. Much code shared by few comes first."""
    holders = defaultdict(list)
    for id, own in forms.items():
        for form in own:
            holders[form].append(id)
    sets = dict.fromkeys(tuple(ids) for ids in holders.values() if len(ids) > 1)
    matches = [
        Match(ids, frozenset(forms[ids[0]]).intersection(*(forms[id] for id in ids)))
        for ids in sets
    ]
    return sorted(
        matches, key=lambda m: -sum(map(forms[m.ids[0]].__getitem__, m.forms)) / len(m.ids)
    )


def _parts(node: object, fixed: Collection[str], numbers: dict[str, int]) -> Iterator[str]:
    """The tree in order, with a number for each name that its author was free to choose."""
    if isinstance(node, ast.AnnAssign) and node.value:
        node = ast.Assign([node.target], node.value)
    if isinstance(node, list):
        yield "["
        for item in (item for item in node if not _is_comment(item)):
            yield from _parts(item, fixed, numbers)
        yield "]"
    elif isinstance(node, ast.AST):
        yield type(node).__name__
        for field, value in ast.iter_fields(node):
            if isinstance(value, str) and _is_a_name(node, field) and value not in fixed:
                name = f".{value}" if field == "attr" else value
                yield f"#{numbers.setdefault(name, len(numbers))}"
            elif field not in _IGNORED_FIELDS:
                yield from _parts(value, fixed, numbers)
    else:
        # Python refuses to write a very large integer in decimal.
        yield hex(node) if type(node) is int else ascii(node)


def _is_a_name(node: ast.AST, field: str) -> bool:
    """A library's attributes and keywords are not the author's to choose."""
    if isinstance(node, ast.Attribute):
        return isinstance(node.value, ast.Name) and node.value.id == "self"
    return field in ("id", "arg", "name") and not isinstance(node, ast.keyword | ast.alias)


def _is_comment(node: object) -> bool:
    """A docstring, or any other constant that stands alone."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
