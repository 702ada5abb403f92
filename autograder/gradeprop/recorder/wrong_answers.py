"""Recording what a known mistake answers on the cases that it fails."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator

from gradeprop.api import Mistake
from gradeprop.judge.verdicts import max_answer_size
from gradeprop.model.messages import Answer, Fault
from gradeprop.model.recording import Case, RecordedCheck, RecordedMistake
from gradeprop.model.solution import Solution
from gradeprop.recorder.cases import CaseMaker
from gradeprop.recorder.workspace import Answers, Workspace
from gradeprop.worker.observing import capped
from gradeprop.worker.state import StateWatcher

_SMALL_ANSWER_BYTES = 1024
_ANSWERS_ALWAYS_KEPT = 4
# A check with fewer cases tends to have slow ones, and too few to be judged on a part.
_FEWEST_TO_SPLIT = 8


class LoadedMistake:
    def __init__(
        self,
        mistake: Mistake,
        solution: Solution,
        workspace: Workspace,
        answers: Callable[..., Answers],
    ) -> None:
        self.mistake, self._workspace = mistake, workspace
        self._load = functools.partial(workspace.load, mistake.name, solution, mistake.where)
        self._answers_of = functools.partial(answers, reseeds=True)
        self.loaded = self._load()
        self.answers = functools.cache(functools.partial(self._answers_of, self.loaded))
        self._state, self._keeps_state = StateWatcher(self.loaded.folder), False

    def spoiled(self, maker: CaseMaker, cases: list[Case]) -> list[int]:
        """The cases that it fails, in a check of a later exercise."""
        if len(cases) < _FEWEST_TO_SPLIT:
            return []
        own = self.answers(maker.check)
        return [n for n, _ in wrong_answers(maker, cases, (own.answer(c.inputs) for c in cases))]

    def recorded(self, maker: CaseMaker, checks: list[RecordedCheck]) -> RecordedMistake | None:
        """For the last of `checks`, which run one after the other."""
        cases, own = checks[-1].cases, self.answers(maker.check)
        answers = [own.answer(case.inputs) for case in cases]
        self._workspace.enter(self.loaded.folder)
        self._keeps_state = self._keeps_state or self._state.has_changed()
        if self._keeps_state:  # Its answers must not depend on what a search has asked it.
            fresh = self._load()
            for check in checks:
                own = self._answers_of(fresh, check)
                answers = [own.answer(case.inputs) for case in check.cases]
            self._workspace.remove(fresh.folder)
        kept = without_large(wrong_answers(maker, cases, answers))
        return RecordedMistake(self.mistake.name, "", kept) if kept else None


def wrong_answers(
    maker: CaseMaker, cases: list[Case], answers: Iterator[Answer] | list[Answer]
) -> Iterator[tuple[int, Answer]]:
    for index, case, answer in zip(itertools.count(), cases, answers):
        is_right = answer == maker.reference.answer(case.inputs)
        if not (is_right or maker.assess(case, answer).passed):
            yield index, as_shipped(case, answer)


def as_shipped(case: Case, answer: Answer) -> Answer:
    answer = capped(answer, max_answer_size(case))
    # A trace would be lines of a near-solution.
    fault = answer.fault and Fault(answer.fault.kind, answer.fault.message)
    return Answer(fault=fault) if fault else answer


def without_large(answers: Iterable[tuple[int, Answer]]) -> dict[int, Answer | None]:
    kept: dict[int, Answer | None] = {}
    for index, answer in answers:
        is_kept = len(answer.value) <= _SMALL_ANSWER_BYTES or len(kept) < _ANSWERS_ALWAYS_KEPT
        kept[index] = answer if is_kept else None
    return kept
