"""Trying edits on the likeliest statements, within a budget, until public cases pass."""

import ast
import functools
import itertools
from collections.abc import Iterator
from typing import Any

from gradeprop.locating.comparing import Comparison
from gradeprop.locating.edits import Edit, Editor
from gradeprop.locating.observations import Observations
from gradeprop.locating.tracing import Noted, Statement, Tracer
from gradeprop.locating.trials import Trials
from gradeprop.locating.weighing import Facts, mark, scores_of
from gradeprop.model.code_changes import put
from gradeprop.model.messages import Answer

_CASES_TO_CONFIRM = 8
# A run counts as one more for so many of the student's lines.
_LINES_FOR_A_RUN = 400
# The shares of the budget that one statement may take, and that is left after a first repair.
_FOR_A_STATEMENT, _AFTER_A_REPAIR = 0.3, 0.3
# In the order of trying, a wide edit is worth this much less than a plain one.
_WIDE_PENALTY = 2.5
# What an edit can do, the best first.
_EFFECTS = (
    "repair",
    "mends_cases",
    "gives_landmark",
    "mends_a_result",
    "mends_one_case",
    "mends_and_breaks",
)


class Repairs:
    """`edits` has, for each statement that any edit helps, the one that does most."""

    def __init__(
        self,
        trials: Trials,
        tracer: Tracer,
        case: int,
        seen: Observations,
        comparison: Comparison | None,
    ) -> None:
        self._trials, self._tracer, self._case, self._seen = trials, tracer, case, seen
        self._budget, self._runs_left = trials.request.budget, float(trials.request.budget)
        self._comparison, self._watched = comparison, comparison and comparison.first_strange()
        others = [other for other in trials.failing if other != case]
        self._failing = trials.light(others, _CASES_TO_CONFIRM)
        self._passing = trials.light(trials.passing, _CASES_TO_CONFIRM)
        self._right_entries = trials.right_entries(case, trials.answers[case])
        numbers = trials.request.numbers
        self._editors = {
            own: Editor(own.tree, seen.parts, seen.variables[own], numbers.get(own.tree.name, []))
            for own in tracer.functions
        }
        self._effects: dict[Statement, str] = {}
        self.edits: dict[Statement, Edit] = {}

    def add_facts(self, facts: Facts) -> None:
        scores, repaired = scores_of(facts), dict[Statement, bool]()
        rounds = [(statement, is_wide) for statement in facts for is_wide in (False, True)]
        rounds.sort(key=lambda pair: _WIDE_PENALTY * pair[1] - scores[pair[0]])
        with self._tracer.counting_loops(self._tracer.functions):
            for statement, is_wide in rounds:
                if statement in repaired or (is_wide and False in repaired.values()):
                    continue
                editor = self._editors[statement.owner]
                edits = (editor.wide_edits if is_wide else editor.plain_edits)(statement)
                if self._runs_left > 0 and self._try(statement, edits):
                    repaired[statement] = is_wide
                    self._runs_left = min(self._runs_left, _AFTER_A_REPAIR * self._budget)
        for statement, effect in self._effects.items():
            edit = self.edits[statement]
            mark(facts, effect, [statement])
            if effect in _EFFECTS[:3]:
                mark(facts, f"edit_{edit.sort}", [statement])
                mark(facts, "edit_is_wide", [statement] * repaired.get(statement, False))
                self._mark_bypassed(facts, statement, edit)

    def _mark_bypassed(self, facts: Facts, statement: Statement, edit: Edit) -> None:
        """An edit that reads a variable's source instead only undoes the variable's own line."""
        if not (isinstance(edit.original, ast.Name) and isinstance(edit.changed, ast.Name)):
            return
        steps = (step for step in self._seen.steps if step.statement is statement)
        makers = {source.statement for step in steps for source in step.sources}
        for maker in (
            m for m in makers if edit.original.id in m.names and edit.changed.id in m.reads
        ):
            mark(facts, "is_bypassed", [maker])
            facts[statement]["edit_bypasses"] = 1

    def _try(self, statement: Statement, edits: Iterator[Edit]) -> bool:
        """Whether one of them repairs the code."""
        floor = max(0, self._runs_left - _FOR_A_STATEMENT * self._budget)
        watched = self._watched.statement if self._watched else None
        for edit in itertools.takewhile(lambda _: self._runs_left > floor, edits):
            put(*edit.place, edit.changed)
            try:
                with self._tracer.counting_loops([statement.owner], watched):
                    effect = self._effect()
            except (SyntaxError, TypeError, ValueError):  # The edit makes no function.
                self._runs_left, effect = self._runs_left - 1, ""
            finally:
                put(*edit.place, edit.original)
            best = self._effects.get(statement)
            if effect and (not best or _EFFECTS.index(effect) < _EFFECTS.index(best)):
                self._effects[statement], self.edits[statement] = effect, edit
            if effect == "repair":
                return True
        return False

    def _effect(self) -> str:
        turns, landmarks = itertools.count(), []

        def on_statement(noted: Noted) -> None:
            if self._comparison and self._watched and next(turns) == self._watched.turn:
                landmarks.append(all(map(self._comparison.is_missing, noted.values)))

        answer = self._answer(self._case, on_statement)
        if not self._trials.assess(self._case, answer).passed:
            if any(landmarks):
                return "gives_landmark" if all(map(self._passes, self._passing[:2])) else ""
            is_better = self._trials.right_entries(self._case, answer) > self._right_entries
            return "mends_a_result" if is_better and all(map(self._passes, self._passing)) else ""
        if not all(map(self._passes, self._passing)):
            return "mends_and_breaks"
        mended = sum(map(self._passes, self._failing))
        return (
            "repair"
            if mended == len(self._failing)
            else "mends_cases"
            if mended
            else "mends_one_case"
        )

    def _passes(self, case: int) -> bool:
        self._runs_left += 0.6  # It needs no compiling.
        return self._trials.assess(case, self._answer(case)).passed

    def _answer(self, case: int, *on_statement: Any) -> Answer | None:
        trials = self._trials
        answer = self._tracer.run(
            functools.partial(trials.answer, case), trials.turns_for(case), *on_statement
        )
        lines = trials.turns_for(case) * (1 if answer else 4)
        self._runs_left -= 1 + lines / _LINES_FOR_A_RUN
        return answer
