"""What one traced run of a failing case shows: each step's values, and any sign of trouble."""

import ast
import re
import types
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradeprop.kinds.match import Function
from gradeprop.locating.edits import Kind, kind_of_value
from gradeprop.locating.functions import MAX_LINES, OwnFunction
from gradeprop.locating.landmarks import Value, values_in
from gradeprop.locating.tracing import Noted, Statement, Tracer
from gradeprop.locating.trials import Trials
from gradeprop.model import codec
from gradeprop.model.show import describe_value
from gradeprop.model.trees import float_arrays, is_floating

# Later steps are counted, but not looked at.
_MAX_STEPS = 400
_MAX_ATTRIBUTES = 16


@dataclass(eq=False)
class TracedStep:
    statement: Statement
    # How often the statement had run before.
    turn: int
    depth: int
    # For each of the statement's names, or for its result.
    values: list[list[Value]]
    # The steps that made what it reads.
    sources: list["TracedStep"]
    made: list[str] = field(default_factory=list)
    # Whether it is the result of a lambda in the statement, which may have run much later.
    is_lambda: bool = False


class Observations:
    """`signs` has, for each sign that the failure calls for, the statements that show it."""

    def __init__(self, trials: Trials, tracer: Tracer, case: int, *, describes: bool) -> None:
        self.steps: list[TracedStep] = []
        self.signs: dict[str, list[Statement]] = defaultdict(list)
        self.parts: dict[ast.AST, Kind] = {}
        self.variables: dict[OwnFunction, dict[str, Kind]] = defaultdict(dict)
        self.reached: dict[Statement, None] = {}
        self._writers: dict[tuple[OwnFunction, str], TracedStep] = {}
        self._turns = Counter[Statement]()
        self._frames: list[types.FrameType] = []
        self._results: list[TracedStep] = []
        self._describes = describes
        # Looking at a value would take it off the simulated device.
        self._reads_values = "device" not in trials.request.kinds
        self._choose_signs(trials, case)
        answer = tracer.run(
            lambda: trials.answer(case, around=self._seeing_inputs),
            MAX_LINES // 10,
            self._on_statement,
            self._on_part,
        )
        if answer is None and case == trials.request.endless_case:
            recent = (step.statement for step in reversed(self.steps))
            self.signs["endless"] += [s for s in recent if isinstance(s.node, ast.While)][:1]
        self._frames.clear()

    def _choose_signs(self, trials: Trials, case: int) -> None:
        found, answer = trials.assessments[case], trials.answers[case]
        fault, gap = found.fault.kind if found.fault else "", found.gap
        self._watches_inputs = fault == "modified"
        self._watches_graph = "gradient" in trials.request.kinds
        is_numeric = is_floating(gap.expected) and is_floating(gap.actual) and self._reads_values
        self._watches_range = (
            is_numeric and np.isfinite(gap.expected).all() and not np.isfinite(gap.actual).all()
        )
        arrays = float_arrays(codec.decode(trials.cases[case].inputs))
        is_dtype = "dtype" in trials.request.kinds and (answer.fault or gap.aspect == "dtype")
        self._dtype = arrays[0].dtype.name if is_dtype and arrays else ""
        self._in_graph: ast.AST | None = None
        self._has_infinity = False

    def _seeing_inputs(self, observe: Function) -> Function:
        def call(**inputs: Any) -> Any:
            self._inputs = inputs
            self._checksum = self._watches_inputs and zlib.crc32(codec.encode(inputs))
            return observe(**inputs)

        return call

    def _on_statement(self, noted: Noted) -> None:
        statement, owner = noted.statement, noted.statement.owner
        self.reached[statement] = None
        if self._watches_inputs and zlib.crc32(codec.encode(self._inputs)) != self._checksum:
            self._watches_inputs = False
            self.signs["modified"].append(statement)
        if len(self.steps) >= _MAX_STEPS:
            return
        self._note_variables(noted)
        is_inside = noted.frame in self._frames
        depth = self._frames.index(noted.frame) if is_inside else self._depth_of(noted.frame)
        self._frames[depth:] = [noted.frame]
        sources = self._sources_of(statement)
        if not statement.is_entry:  # It takes the results of the calls that it made.
            sources += [step for step in self._results if step.depth > depth]
            self._results = [step for step in self._results if step.depth <= depth]
        values = [values_in(value) if self._reads_values else [] for value in noted.values]
        step = TracedStep(statement, self._turns[statement], depth, values, sources)
        self._turns[statement] += 1
        if self._describes:
            names = statement.names or [
                "result" if isinstance(statement.node, ast.Return) else "condition"
            ]
            step.made = [
                f"{name} = {describe_value(value, with_numbers=self._reads_values)}"
                for name, value in zip(names, noted.values)
                if name != "self" and not isinstance(value, types.ModuleType)
            ]
        self.steps.append(step)
        self._writers |= {(owner, name): step for name in statement.names}
        self._results += [step] * isinstance(statement.node, ast.Return)

    def _sources_of(self, statement: Statement) -> list[TracedStep]:
        keys = ((statement.owner, name) for name in sorted(statement.reads))
        return [self._writers[key] for key in keys if key in self._writers]

    def _depth_of(self, frame: types.FrameType) -> int:
        caller = frame.f_back
        while caller and caller not in self._frames:
            caller = caller.f_back
        return self._frames.index(caller) + 1 if caller else 0

    def _note_variables(self, noted: Noted) -> None:
        known = self.variables[noted.statement.owner]
        for name, value in zip(noted.statement.names, noted.values):
            if name == "self" and noted.statement.is_entry:
                tables = (
                    getattr(value, table, {}) for table in ("_modules", "_parameters", "__dict__")
                )
                own = [pair for table in tables for pair in table.items() if pair[0][0] != "_"]
                known |= {f"self.{key}": kind_of_value(v) for key, v in own[:_MAX_ATTRIBUTES]}
            elif name not in known and not isinstance(value, types.ModuleType):
                known[name] = kind_of_value(value)

    def _on_part(self, statement: Statement, node: ast.expr, value: Any) -> None:
        if node not in self.parts:
            self.reached[statement] = None
            self.parts[node] = kind_of_value(value)
        is_real = self.parts[node].name in ("float", "floats")
        if (
            is_real
            and node in statement.lambda_bodies
            and self._reads_values
            and len(self.steps) < _MAX_STEPS
        ):
            made = [f"its lambda gives {describe_value(value)}"] if self._describes else []
            sources = self._sources_of(statement)
            self.steps.append(TracedStep(statement, -1, 1, [values_in(value)], sources, made, True))
        if self._watches_graph:
            self._follow_graph(statement, node, value, is_real=is_real)
        if isinstance(node, ast.Name) or not is_real:
            return
        if self._dtype and not str(getattr(value, "dtype", self._dtype)).endswith(self._dtype):
            self.signs["loses_dtype"].append(statement)
        if self._watches_range and isinstance(node, ast.Call | ast.BinOp):
            self._follow_range(statement, value)

    def _follow_range(self, statement: Statement, value: Any) -> None:
        """After code has asked for an infinity, as for a mask, only a NaN is news."""
        self._has_infinity |= bool(re.search(r"\binf\b", statement.owner.text_at(statement.line)))
        for array in (found for found in values_in(value) if not isinstance(found, int)):
            if np.isnan(array).any() or (np.isinf(array).any() and not self._has_infinity):
                self._watches_range = False
                self.signs["non_finite"].append(statement)

    def _follow_graph(self, statement: Statement, node: Any, value: Any, *, is_real: bool) -> None:
        """Parts come after their own parts, so the last one in the graph may be this one's."""
        last, self._in_graph = self._in_graph, node if getattr(value, "requires_grad", 0) else None
        word = getattr(getattr(node, "func", None), "attr", "")
        is_new = word.endswith("_like") or word.startswith("new_") or word == "to"
        if last and is_real and not (self._in_graph or is_new) and last in ast.walk(node):
            self.signs["cuts_graph"].append(statement)
