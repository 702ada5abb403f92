"""Which of a notebook's statements run: the wanted definitions, and whatever those need.

Nothing else does, so a cell that trains, plots or mounts a drive needs no recognising. The work is
in a name that several statements write, of which some belong to an experiment.
"""

import ast
import bisect
import builtins
import functools
from collections import defaultdict
from collections.abc import Collection, Iterable

from gradeprop.errors import SubmissionError
from gradeprop.notebooks.statements import (
    DEFINITIONS,
    IMPORTS,
    Statement,
    changed_by,
    is_stub,
    looks_like_training,
    name_of,
    root_of,
)

MAX_STEPS = 1_000_000

TRAINS = "it looks like training"
EXPERIMENT = "it looks like part of an experiment"

_BY_STRING = {"globals", "eval", "exec", "vars"}
_ONLY_FASTER = ("compile", "script", "trace", "jit", "njit")
_EMPTY = ("dict", "list", "set", "defaultdict", "Counter", "OrderedDict", "zeros", "empty")
_LOOPS = (ast.For, ast.While)


class Selection:
    """`own_modules` are the student's other files.

    With `is_history` the statements are those that a kernel has run, where a cell that sets
    much the same names as an earlier one is taken for that cell, edited.
    """

    def __init__(
        self,
        statements: list[Statement],
        wanted: Collection[str],
        own_modules: Collection[str] = (),
        *,
        is_history: bool = False,
    ) -> None:
        self._all, self._wanted, self._own_modules = statements, set(wanted), own_modules
        self._is_history, self._end, self._steps = is_history, len(statements), 0
        self._definitions = {n: s for s in statements if _is_definition(s) for n in s.binds}
        self._modules = {n for s in statements if isinstance(s.node, IMPORTS) for n in s.binds}
        self._effects = functools.cache(self._effects_of_calling)
        self._training_functions = self._find_training_functions()
        self._writers: dict[str, list[int]] = defaultdict(list)
        for index, statement in enumerate(statements):
            for name in statement.binds | self._changed_by(statement):
                self._writers[name].append(index)
        # Who uses a name tells an experiment from a correction, so a first pass finds the users.
        self._readers: dict[str, list[int]] = defaultdict(list)
        self._trials: dict[str, list[int]] = defaultdict(list)
        self._select()
        self._note_users()
        self._select()

    @property
    def kept(self) -> set[Statement]:
        return {self._all[index] for index in self._kept}

    def left_out(self) -> list[tuple[Statement, str, str]]:
        """Each that writes a needed name and does not run, with that name and the reason."""
        found = {i: (self._all[i], name, reason) for i, name, reason in sorted(self._refused)}
        return [item for index, item in found.items() if index not in self._kept]

    def _select(self) -> None:
        self._kept: set[int] = set()
        self._refused: set[tuple[int, str, str]] = set()
        # The names that are needed and that nothing defines.
        self.undefined: set[str] = set()
        self._accepted = functools.cache(self._accepted_writers)
        self._seen: set[tuple[str, int, bool]] = set()
        self._need((name, self._end, False) for name in self._wanted)
        if self.undefined & _BY_STRING:
            self._need((name, self._end, False) for name in self._definitions)
        last = max(self._kept, default=0)
        lacks_names = not self.undefined <= {*vars(builtins), *self._wanted, "display", "__file__"}
        for index, statement in enumerate(self._all):
            is_star = "*" in statement.binds and isinstance(statement.node, ast.ImportFrom)
            if _sets_up_python(statement) or (
                is_star and (lacks_names or index < last or self._imports_own(statement))
            ):
                self._kept.add(index)
                self._need((name, index, False) for name in statement.reads)

    def _need(self, needs: Iterable[tuple[str, int, bool]]) -> None:
        """Each is a name, the statement before which it is read, and whether it may be called."""
        pending = sorted(needs)
        while pending:
            if (need := pending.pop()) in self._seen:
                continue
            self._seen.add(need)
            name, before, is_called = need
            writers = self._accepted(name, before == self._end)
            self.undefined.update([] if writers else [name])
            for place in reversed(range(bisect.bisect_left(writers, before))):
                statement = self._all[index := writers[place]]
                self._count(1 + len(statement.reads_later) + len(statement.reads))
                if index not in self._kept:
                    self._kept.add(index)
                    pending += [(n, index, statement.has_call) for n in statement.reads]
                    pending += [(n, self._end, False) for n in statement.reads_later]
                    if statement.has_call and not _is_definition(statement):
                        pending += [(n, index, True) for n in statement.reads_later]
                if is_called:
                    pending += [(n, before, True) for n in statement.reads_later | statement.reads]
                if name in statement.binds and _always_replaces(statement):
                    break

    def _count(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise SubmissionError(
                "The notebook's cells depend on each other in too many ways to follow. Remove "
                "those that your definitions do not need."
            )

    def _note_users(self) -> None:
        """A trial is a call that no definition needs. Under "" are those of any own function."""
        for index, statement in enumerate(self._all):
            if index in self._kept:
                for name in statement.reads_later:
                    self._readers[name].append(index)
            elif statement.has_call and not _is_definition(statement):
                runs_own = not statement.reads.isdisjoint(self._definitions)
                for name in [*statement.reads, *[""] * runs_own]:
                    self._trials[name].append(index)

    def _accepted_writers(self, name: str, is_final: bool) -> list[int]:
        """An experiment's value may be what a statement reads, but is not the final one."""
        accepted: list[int] = []
        binding = None
        for index in self._writers.get(name, ()):
            statement = self._all[index]
            self._count(len(statement.nodes) + len(self._all[binding or 0].nodes))
            if self._trains(statement):
                self._refused.add((index, name, TRAINS))
            elif self._displaces_a_definition(name, index, binding) or (
                is_final and self._is_for_an_experiment(name, index, binding)
            ):
                self._refused.add((index, name, EXPERIMENT))
            else:
                accepted.append(index)
                binding = index if name in statement.binds and statement.node else binding
        return accepted

    def _displaces_a_definition(self, name: str, index: int, binding: int | None) -> bool:
        """As `train, test = split(data)` would the function `train`, or `F = 3` a module."""
        statement = self._all[index]
        if name not in statement.binds or not statement.node or self._defines(statement):
            return False
        is_in_use = _next(self._readers[name], -1, self._end) < index
        if binding is None:
            return is_in_use and name in vars(builtins)
        earlier = self._all[binding]
        if isinstance(earlier.node, IMPORTS):
            return is_in_use and not statement.has(ast.Import, ast.ImportFrom)
        if is_stub(earlier.node):
            return not _may_be_callable(statement)
        return self._defines(earlier)

    def _is_for_an_experiment(self, name: str, index: int, binding: int | None) -> bool:
        """Whether the name was already in use, and what uses its new value first is a trial."""
        statement, readers = self._all[index], self._readers[name]
        if binding is None or not statement.node or self._defines(statement):
            return False
        if _next(readers, -1, self._end) > index and name not in self._wanted:
            return False
        earlier = self._all[binding]
        is_filled = self._defines(earlier) or _is_empty(earlier)
        if name not in statement.binds and self._defines(earlier):
            return False
        if statement.has_call and not statement.reads.isdisjoint(self._graded):
            return True
        if is_filled or _repeats(statement, earlier):
            return False
        was_used = min(_next(readers, binding, self._end), self._next_trial(name, binding)) < index
        # In a kernel the checks may have used it, and they leave no statement.
        was_used |= self._is_history and earlier.cell != statement.cell
        if not (was_used or name in self._wanted):
            return False
        if statement.has(*_LOOPS):
            return True
        is_tried = self._next_trial(name, index) < _next(readers, index, self._end)
        return is_tried and not (self._is_history and self._is_edit(statement.cell, earlier.cell))

    def _is_edit(self, cell: int, earlier: int) -> bool:
        new, old = self._names_by_cell[cell], self._names_by_cell[earlier]
        return cell != earlier and 2 * len(new & old) >= len(new | old)

    @functools.cached_property
    def _names_by_cell(self) -> dict[int, set[str]]:
        found: dict[int, set[str]] = defaultdict(set)
        for statement in self._all:
            found[statement.cell] |= statement.binds
        return found

    @functools.cached_property
    def _graded(self) -> set[str]:
        return self._wanted & self._definitions.keys()

    def _next_trial(self, name: str, after: int) -> int:
        return min(_next(self._trials[key], after, self._end) for key in (name, ""))

    def _defines(self, statement: Statement) -> bool:
        """Whether it makes a function or a class, or passes one of the student's on."""
        if statement.has(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef):
            return not statement.has(*_LOOPS) or _is_definition(statement)
        match statement.node:
            case ast.Assign(value=value) | ast.AnnAssign(value=value):
                return self._is_function(value)
        return self._imports_own(statement)

    def _is_function(self, value: ast.expr | None) -> bool:
        match value:
            case ast.Call(args=[first, *others]) if name_of(value) not in _ONLY_FASTER:
                return self._is_function(first) and (not others or name_of(value) == "partial")
            case ast.Name() | ast.Attribute():
                return root_of(value) in self._definitions or root_of(value) in self._own_modules
        return isinstance(value, ast.Lambda)

    def _imports_own(self, statement: Statement) -> bool:
        node = statement.node
        return (
            isinstance(node, ast.ImportFrom)
            and (node.module or "").partition(".")[0] in self._own_modules
        )

    def _trains(self, statement: Statement) -> bool:
        if _is_definition(statement) or not statement.has(ast.Call, ast.For):
            return False
        called = {root_of(node.func) for node in statement.nodes if isinstance(node, ast.Call)}
        return looks_like_training(statement.nodes) or bool(called & self._training_functions)

    def _find_training_functions(self) -> set[str]:
        """Of those that a top-level statement can call."""
        pending = [n for s in self._all if s.has_call and not _is_definition(s) for n in s.reads]
        callers, reached, found = defaultdict(list), set[str](), []
        for name in pending:
            statement = self._definitions.get(name)
            if statement and isinstance(statement.node, ast.FunctionDef) and name not in reached:
                reached.add(name)
                found += [name] * looks_like_training(list(ast.walk(statement.node)))
                pending += statement.reads_later
                for callee in statement.reads_later:
                    callers[callee].append(name)
        for name in found:
            found += callers.pop(name, [])
        return set(found)

    def _changed_by(self, statement: Statement) -> set[str]:
        """Itself, through a helper that it calls for its effect, or through a decorator."""
        changed = changed_by(statement.nodes, self._modules)
        calls = [n.value for n in statement.nodes if isinstance(n, ast.Expr)]
        calls = [call for call in calls if isinstance(call, ast.Call)]
        decorators = getattr(statement.node, "decorator_list", [])
        for call in (*calls, *decorators):
            name = root_of(call.func if isinstance(call, ast.Call) else call)
            if name in self._definitions and name not in self._graded:
                names, changes_arguments = self._effects(name)
                arguments = getattr(call, "args", []) if changes_arguments else []
                changed |= names | set(map(root_of, arguments))
                self._count(len(names))
        # Such as `@area.register(Circle)`.
        owners = (getattr(call, "func", call) for call in decorators)
        changed |= {root_of(o) for o in owners if isinstance(o, ast.Attribute)} - self._modules
        return changed

    def _effects_of_calling(self, name: str) -> tuple[set[str], bool]:
        """The globals that the function changes, and whether it changes anything else."""
        function = self._definitions[name]
        nodes = list(ast.walk(function.node)) if function.node else []
        changed = changed_by(nodes, self._modules)
        declared = {n for node in nodes if isinstance(node, ast.Global) for n in node.names}
        parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
        return declared | (changed & function.reads_later), bool(changed & parameters)


def _is_definition(statement: Statement) -> bool:
    return isinstance(statement.node, DEFINITIONS)


def _always_replaces(statement: Statement) -> bool:
    """An import or a call may fail on the grader, which then goes on with the earlier value."""
    match statement.node:
        case ast.Assign(value=value) | ast.AnnAssign(value=value):
            return value is not None and not statement.has_call
    return _is_definition(statement)


def _may_be_callable(statement: Statement) -> bool:
    match statement.node:
        case ast.Assign([ast.Name()], ast.Name() | ast.Attribute() | ast.Call()):
            return True
    return statement.has(ast.Import, ast.ImportFrom) and not statement.has(*_LOOPS)


def _repeats(statement: Statement, earlier: Statement) -> bool:
    """As `import torch.nn as nn` does `from torch import nn`."""

    def value_of(node: ast.stmt | None) -> object:
        match node:
            case ast.Import([ast.alias(module, alias)]):
                return module if alias else module.partition(".")[0]
            case ast.ImportFrom(module, [ast.alias(name)]):
                return f"{module}.{name}"
            case ast.Assign(value=ast.Constant(value)):
                return [value]
        return node

    return value_of(statement.node) == value_of(earlier.node)


def _is_empty(statement: Statement) -> bool:
    """Whether it gives a name a value that later statements are meant to fill, or to replace."""
    match value := getattr(statement.node, "value", None):
        case ast.Constant(None) | ast.List([]) | ast.Dict([]):
            return True
    return isinstance(value, ast.Call) and name_of(value) in _EMPTY


def _sets_up_python(statement: Statement) -> bool:
    match statement.node:
        case ast.Expr(ast.Call(ast.Attribute(owner, method))) if root_of(owner) == "sys":
            return method == "setrecursionlimit" or name_of(owner) == "path"
    return False


def _next(indices: list[int], after: int, default: int) -> int:
    place = bisect.bisect_right(indices, after)
    return indices[place] if place < len(indices) else default
