"""Serving the judge's requests for one submission at a time."""

import contextlib
import types
from collections.abc import Callable, Iterator

import msgspec

from gradeprop.agreement.hiding import Hider
from gradeprop.agreement.libraries import Grader
from gradeprop.records.messages import Answer, Load, Reply, Run
from gradeprop.worker.faults import fault_of
from gradeprop.worker.loading import SubmissionFolder
from gradeprop.worker.observing import Observer


class Runner:
    def __init__(self, observer: Observer, on_case: Callable[[int], None] = lambda _: None) -> None:
        self._observer = observer
        self._on_case = on_case
        self._folder: SubmissionFolder | None = None
        grader = observer.setup.grader
        self._hider = Hider(msgspec.msgpack.decode(grader, type=Grader)) if grader else None
        self.solution = types.ModuleType(observer.setup.module)

    def handle(self, request: Load | Run) -> Reply:
        return self._load(request) if isinstance(request, Load) else self._run(request)

    def _load(self, request: Load) -> Reply:
        if self._folder:
            self._folder.forget()
        setup = self._observer.setup
        self._folder = SubmissionFolder(request.folder, setup.packages, self._hider)
        try:
            with self._folder.allowed_imports_only():
                self.solution = self._folder.load(setup.module)
        except (Exception, SystemExit) as error:
            return Reply(fault=fault_of(error, request.folder, with_trace=True))
        return Reply()

    def _run(self, run: Run) -> Reply:
        assert self._folder
        answers: list[Answer] = []
        with self._folder.allowed_imports_only(), self._standing_in(run.stand_ins):
            self._on_case(0)
            for answer in self._observer.answers(self.solution, self._folder.folder, run):
                kind = answer.fault and answer.fault.kind
                if kind in ("memory", "no_gpu") or (kind == "not_started" and not answers):
                    return Reply(answers, answer.fault)
                answers.append(answer)
                self._on_case(len(answers))
        return Reply(answers)

    @contextlib.contextmanager
    def _standing_in(self, names: tuple[str, ...]) -> Iterator[None]:
        """Swap each name wherever the submission has it, since a helper module may define it."""
        assert self._folder
        replaced = []
        for name in names:
            own = vars(self.solution).get(name)
            for module in self._folder.modules().values():
                if own is not None and vars(module).get(name) is own:
                    replaced.append((module, name, own))
                    setattr(module, name, getattr(self._observer.stand_ins, name))
        try:
            yield
        finally:
            for module, name, own in replaced:
                setattr(module, name, own)
