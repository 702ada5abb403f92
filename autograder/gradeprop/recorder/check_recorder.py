"""Recording one declaration: its cases in each edition, and what the mistakes answer on them."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gradeprop.api import Mistake
from gradeprop.errors import MisuseError, Problems
from gradeprop.files import key_of
from gradeprop.judge.verdicts import prepared
from gradeprop.model import codec
from gradeprop.model.config import Config
from gradeprop.model.recording import RecordedCheck
from gradeprop.model.solution import Solution
from gradeprop.recorder import drawn_inputs, found_inputs
from gradeprop.recorder.cases import CaseMaker, case_makers
from gradeprop.recorder.declarations import Declarations
from gradeprop.recorder.drawing import listed_inputs
from gradeprop.recorder.drawn_inputs import Drawn
from gradeprop.recorder.earlier_calls import earlier_calls
from gradeprop.recorder.edges import EdgeFinder, Ranks
from gradeprop.recorder.editions import Editions, Inputs, add_check, sample
from gradeprop.recorder.labels import with_labels
from gradeprop.recorder.reference import Reference
from gradeprop.recorder.running_mutants import Answering, Mutants
from gradeprop.recorder.witnesses import Witnesses, WitnessSearch
from gradeprop.recorder.workspace import Answers, Workspace
from gradeprop.recorder.wrong_answers import LoadedMistake, wrong_answers
from gradeprop.worker.observing import LoadedSolution


class Learned(NamedTuple):
    """What recording some checks has shown, which the checks after them take into account."""

    ranks: Ranks
    # The labels of the mutants that have their smallest input.
    exposed: list[str]


class CheckRecorder:
    def __init__(
        self,
        workspace: Workspace,
        config: Config,
        problems: Problems,
        declared: Declarations,
        reference: Reference,
        stubs: LoadedSolution,
    ) -> None:
        self._workspace, self._config, self._problems = workspace, config, problems
        self._sources, self._assignment = workspace.sources, workspace.sources.assignment
        self._declared, self._mutants, self._stubs = declared, Mutants(reference), stubs

    def makers(self, name: str, public: Sequence[bytes], loaded: LoadedSolution) -> list[CaseMaker]:
        checks = self._declared.checks_of(name)
        answers = functools.partial(self._answers, loaded)
        return case_makers(self._declared.by_name[name], checks, answers, public)

    def record(
        self,
        name: str,
        reference: LoadedSolution,
        drawn: Drawn,
        own: list[tuple[Mistake, Solution]],
        learned: Learned,
        seeds: Sequence[str],
        *,
        searches: bool = True,
    ) -> tuple[Editions, Learned]:
        """Without `searches`, the inputs that were found for the reference itself are used."""
        drawer, wrong = self._declared.drawer(name), []
        if prepared(check := self._declared.checks_of(name)[0]).kind.has_labels:
            check = with_labels(drawer.declaration, check, self._answers(reference, check))
            self._workspace.remove(reference.folder)
            return [[check] for _ in range(2 + len(seeds))], Learned(learned.ranks, [])
        public = [*listed_inputs(drawer.declaration), *drawn.public]
        for mistake, solution in own:
            with self._problems.gathering():
                wrong.append(LoadedMistake(mistake, solution, self._workspace, self._answers))
        folders = [reference.folder, *(found.loaded.folder for found in wrong)]
        earlier = [
            found for found in wrong if found.mistake.exercise != drawer.declaration.exercise
        ]
        wrong = [found for found in wrong if found not in earlier]
        makers = self.makers(name, public, reference)
        makers[0].require_usable(public)
        edges = EdgeFinder(makers[0], drawer, public, learned.ranks)
        inputs = self._inputs(makers[0], drawn, edges, seeds)
        editions: Editions = [[] for _ in range(2 + len(seeds))]
        witnesses, exposed = Witnesses(), list[str]()
        for maker in makers:
            maker.require_usable(chosen := sample(maker, inputs.public, edges))
            found_inputs.require_usable(self._assignment, maker)
            if not searches:
                own_keys = (key for key in drawn.witnesses if key.startswith(f"{maker.check.id}:"))
                known = filter(None, map(drawn.witnesses.get, own_keys))
                chosen = [*chosen, *filter(maker.usable_case, known)]
            elif not maker.kind.has_large_cases:
                search = WitnessSearch(maker, drawer, edges, drawn.witnesses, inputs.public)
                if not (maker.base or maker.check.hidden) and drawer.declaration.examples:
                    search.add_smallest()
                    exposed = search.add_mutants(
                        self._mutants_for(maker, reference, inputs, learned)
                    )
                search.add_mistakes([(own.mistake, own.answers(maker.check)) for own in wrong])
                witnesses |= search.found
                chosen = [*chosen, *filter(maker.usable_case, filter(None, search.found.values()))]
            chosen = [*chosen, *filter(maker.needs_float64, maker.listed)]
            finish = functools.partial(self._finished, maker, reference, wrong, earlier)
            add_check(editions, maker, chosen, inputs, edges, finish)
            if not maker.base:
                self._require_telling(maker, base := editions[0][0], wrong)
                caught = {mistake.name for mistake in base.mistakes}
                wrong = [own for own in wrong if own.mistake.name not in caught]
        drawn.witnesses = witnesses if searches else drawn.witnesses
        for folder in folders:
            self._workspace.remove(folder)
        return editions, Learned(edges.ranks, exposed)

    def _inputs(
        self, maker: CaseMaker, drawn: Drawn, edges: EdgeFinder, seeds: Sequence[str]
    ) -> Inputs:
        name, seed = maker.declaration.name, self._sources.seed
        drawer, public = self._declared.drawer(name), [*maker.listed, *drawn.public]
        secrets = [drawn_inputs.draw_secret(drawer, drawn, other) for other in seeds]
        finds = found_inputs.load(self._assignment, maker.declaration)
        if maker.kind.has_large_cases:
            return Inputs(public, [drawn.secret, *secrets], finds)
        source = self._declared.slicer.option_source(name, "edges", "ordinary", "prepare", "cases")
        ordinary = drawn_inputs.ordinary_inputs(
            drawn, edges, key_of(source, sorted(edges.ranks.items())), seed
        )
        secrets = [
            secret + drawn_inputs.secret_ordinary(drawn, edges, secret, other)
            for secret, other in zip(secrets, seeds)
        ]
        own = [
            [*filter(maker.usable_case, some or ())] for some in (ordinary.public, ordinary.secret)
        ]
        return Inputs(public + own[0], [drawn.secret + own[1], *secrets], finds)

    def _mutants_for(
        self, maker: CaseMaker, reference: LoadedSolution, inputs: Inputs, learned: Learned
    ) -> Iterator[tuple[str, Answering]]:
        answers_of = functools.partial(self._answers, check=maker.check)
        blobs = map(maker.inputs, inputs.public)
        return self._mutants.reached(reference, answers_of, blobs, set(learned.exposed))

    def _finished(
        self,
        maker: CaseMaker,
        reference: LoadedSolution,
        wrong: list[LoadedMistake],
        earlier: list[LoadedMistake],
        checks: list[RecordedCheck],
    ) -> RecordedCheck:
        """The last of `checks`, with what the mistakes answer and what the reference calls."""
        check, mistakes = checks[-1], (found.recorded(maker, checks) for found in wrong)
        names = self._declared.names_before(check.exercise) - {
            s.name for s in self._declared.stand_ins
        }
        # What the reference passes on from its own upload is not for students to see.
        is_private = self._config.exercises[check.exercise].upload
        cases = [] if check.base or maker.kind.has_large_cases or is_private else check.cases
        calls = earlier_calls(maker.reference, reference, names, cases)
        spoiled = {found.mistake.name: found.spoiled(maker, cases) for found in earlier if cases}
        return replace(
            check,
            mistakes=list(filter(None, mistakes)),
            earlier_calls=calls,
            earlier_mistakes={
                name: some for name, some in spoiled.items() if 0 < len(some) < len(cases)
            },
        )

    def _answers(self, loaded: LoadedSolution, check: RecordedCheck, **options: bool) -> Answers:
        run = prepared(check).request(self._config.exercises[check.exercise].banned)
        return self._workspace.answers(loaded, run, **options)

    def _require_telling(
        self, maker: CaseMaker, check: RecordedCheck, wrong: list[LoadedMistake]
    ) -> None:
        places = {found.mistake.name: found.mistake.where for found in wrong}
        for mistake in check.mistakes:
            errors = [a.fault.message if a and a.fault else "" for a in mistake.answers.values()]
            is_typo = all(error.startswith(("NameError", "AttributeError")) for error in errors)
            if is_typo and len(errors) == len(check.cases):
                self._problems.add(places[mistake.name], f"this mistake never runs: {errors[0]}")
        stubs = self._answers(self._stubs, maker.check)
        if not any(
            wrong_answers(maker, check.cases, (stubs.answer(c.inputs) for c in check.cases))
        ):
            raise MisuseError(f"the stubs pass {check.id}, so it tests nothing")
        if all(case.expected == codec.encode(None) for case in check.cases):
            problem = "always returns None; return what it observes, and do not assert"
            raise MisuseError(f"{check.id} {problem}")
