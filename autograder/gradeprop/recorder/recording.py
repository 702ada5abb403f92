"""Recording an assignment, one declaration at a time. Those that no edit can reach are cached."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from gradeprop import cache
from gradeprop.api import Mistake, Variant
from gradeprop.errors import AuthoringError, Problems
from gradeprop.files import environment_digest, key_of
from gradeprop.judge.explaining import stubs_of
from gradeprop.judge.verdicts import prepared
from gradeprop.model import codec
from gradeprop.model.config import Config
from gradeprop.model.recording import RecordedCheck, Recording, Traces
from gradeprop.model.solution import Solution, code_in, dotted, named_by, top_name, within_reach
from gradeprop.recorder import drawn_inputs, found_inputs, variants
from gradeprop.recorder.check_recorder import CheckRecorder, Learned
from gradeprop.recorder.declarations import Declarations
from gradeprop.recorder.dependencies import ReachedCode, words_in
from gradeprop.recorder.drawing import listed_inputs
from gradeprop.recorder.drawn_inputs import Drawn
from gradeprop.recorder.editions import Editions
from gradeprop.recorder.landmarks import record_traces
from gradeprop.recorder.mistakes import apply, stable_name
from gradeprop.recorder.reference import Reference
from gradeprop.recorder.workspace import Workspace
from gradeprop.worker.imports import FOR_THE_COURSE
from gradeprop.worker.observing import LoadedSolution

_WORDING = ("number", "title", "points", "is_bonus", "timeout_hint")


class Recorder:
    """Whatever is wrong with the course goes to `problems`."""

    def __init__(
        self, workspace: Workspace, config: Config, problems: Problems, exercises: Collection[str]
    ) -> None:
        self._workspace, self._config, self._problems = workspace, config, problems
        self._sources, self._assignment = workspace.sources, workspace.sources.assignment
        self.declared = Declarations(workspace, config, problems, exercises)
        self._reference = self._stubs = Solution()
        self._wrong: list[tuple[Mistake, Solution]] = []
        self._variants: list[tuple[Variant, Solution]] = []
        self._is_loadable = False
        # By exercise, from each of its checks so far.
        self._learned: dict[str, list[Learned]] = defaultdict(list)
        self._stubs_source = self._reference_source = ""
        with problems.gathering():
            self._load_solutions(self._sources.reference())

    def editions(self, seeds: Sequence[str], on_start: Callable[[str, int], None]) -> Editions:
        """`seeds` are besides the course's. `on_start` gets a name, and how many there are."""
        names = list(dict.fromkeys(check.code.name for check in self.declared.checks))
        editions: Editions = [[] for _ in range(2 + len(seeds))]
        for name in names if self._is_loadable else ():
            on_start(name, len(names))
            where = self.declared.by_name[name].where
            with self._problems.gathering(), self._workspace.blaming(where, f"recording {name}"):
                found = [] if name in self.declared.faulty else self._cached(name, seeds)
                for edition, checks in zip(editions, found):
                    edition += checks
        if not self._problems.messages:  # After a fault, a check may only seem to be gone.
            with self._problems.gathering():
                found_inputs.require_checks(self._assignment, self.declared.by_name)
            variants.require_told_apart(self.declared.variants, editions[0], self._problems)
        return editions

    def assembled(self, checks: list[RecordedCheck]) -> Recording:
        stand_ins: dict[str, tuple[str, ...]] = {}
        for exercise, name in self.declared.stand_ins:
            stand_ins[exercise] = (*stand_ins.get(exercise, ()), name)
        names = [check.code.name for check in checks] + [s.name for s in self.declared.stand_ins]
        imported = {found.imports or "" for found in self.declared.slicer.needed_by(names)} - {""}
        own = set(map(top_name, self._sources.public | self._sources.staff))
        imported = {module for module in imported if module.partition(".")[0] not in own}
        if not words_in(code_in(self._given)).isdisjoint(FOR_THE_COURSE):
            imported.add("gradeprop.strategies")
        return replace(
            self._empty_recording,
            setup=replace(self._workspace.libraries.setup, late_imports=tuple(sorted(imported))),
            stand_ins=stand_ins,
            checks=checks,
        )

    def load_reference(self, name: str, variant: Solution | None = None) -> LoadedSolution:
        """Beside the staff's files that a hidden check's `prepare` or `gradient_of` may read."""
        code = [self.declared.slicer.recording_source(name).encode()]
        solution = variant or self._reference
        files = named_by(code, self.declared.helpers_of(name)) | solution.files
        solution = self._with_upload(name, replace(solution, files=files))
        return self._workspace.load("reference", solution, self._assignment.reference_file)

    @functools.cached_property
    def _given(self) -> dict[str, bytes]:
        helpers, checks = self._sources.handout_helpers, self.declared.checks
        code = [self._stand_in_source.encode(), *(check.code.source.encode() for check in checks)]
        code += [module for check in checks for module in code_in(check.code.files)]
        solution = self._sources.reference_code
        solution += code_in(self._sources.staff_helpers_of(solution))
        return dict(sorted((within_reach(code, helpers) | named_by(solution, helpers)).items()))

    @functools.cached_property
    def _stand_in_source(self) -> str:
        return self.declared.slicer.source_for(found.name for found in self.declared.stand_ins)

    @functools.cached_property
    def _empty_recording(self) -> Recording:
        helpers = self._sources.handout_helpers
        return Recording(
            name=self._sources.name,
            config=self._config,
            setup=self._workspace.libraries.setup,
            stand_ins={},
            stand_in_source=self._stand_in_source,
            given=self._given,
            offered={
                name: content
                for name, content in helpers.items()
                if name not in self._given and self._config.hands_out(name)
            },
            checks=[],
            stubs=self._stubs_source,
        )

    def _uploads_for(self, name: str) -> dict[str, bytes]:
        wanted = self._config.exercises[self.declared.by_name[name].exercise].upload
        if wanted and wanted not in self._sources.uploads:
            problem = "the file is missing: the reference hands one in, as students do"
            raise AuthoringError(self._assignment.staff_folder / wanted, problem)
        return {wanted: self._sources.uploads[wanted]} if wanted else {}

    def _solution_of(self, source: str) -> Solution:
        return self._empty_recording.solution_of(self._sources.own_files(source))

    def _load_solutions(self, reference: Reference) -> None:
        solution = self._reference_source = reference.solution()
        self._stubs_source = reference.stubs()
        for mistake in self.declared.mistakes:
            with self._problems.gathering():
                wrong = self._solution_of(apply(mistake, solution))
                self._wrong += [] if mistake.times_out else [(mistake, wrong)]
        for variant in self.declared.variants:
            with self._problems.gathering():
                self._variants.append((variant, self._solution_of(apply(variant, solution))))
        stubs, path = self._stubs_source, reference.path
        self._reference, self._stubs = map(self._solution_of, (reference.source, stubs))
        packages = set(map(top_name, self._stubs.parts))
        for name in self._sources.own_files(stubs).keys() - set(self._sources.parts):
            is_outside_module = name.endswith(".py") and top_name(name) not in packages
            if is_outside_module or Path(name).name in stubs:
                problem = f"the stubs use {name}, which students would not get; move it to"
                self._problems.add(path, f"{problem} assignments/{self._sources.name}/")
        self._require_one_home_for_each_name(path)
        self._workspace.load("reference", self._reference, path)
        self._loaded_stubs = self._workspace.load("stubs", self._stubs, self._assignment.stubs_file)
        self.checks = CheckRecorder(
            self._workspace,
            self._config,
            self._problems,
            self.declared,
            reference,
            self._loaded_stubs,
        )
        self._is_loadable = True

    def _require_one_home_for_each_name(self, path: Path) -> None:
        """Checks must also work on one file that defines everything, as a notebook does."""
        parts = self._stubs.parts
        modules = {dotted(part).rpartition(".")[2] for part in parts}
        for check in (check for check in self.declared.checks if not check.base):
            for name in check.uses:
                homes = [part for part, names in parts.items() if name in names]
                if len(homes) > 1:
                    problem = f"{' and '.join(homes)} each define {name}; rename one"
                    self._problems.add(path.parent, problem)
                elif name in modules and not homes:
                    problem = f"write `solution.NAME`, without the module `{name}`"
                    self._problems.add(self.declared.by_name[check.id].where, problem)

    def _cached(self, name: str, seeds: Sequence[str]) -> Editions:
        declared, path = self.declared, self._assignment.drawn_folder / f"{name}.msgpack"
        drawer, helpers = declared.drawer(name), declared.helpers_of(name)
        key, wrong, accepted, learned = self._key_and_changes(name)
        file = self._assignment.cache_folder / "checks" / name
        stored = path.read_bytes() if path.exists() else b""
        if seeds or not (kept := cache.load(file, key_of(key, stored), tuple[Editions, Learned])):
            seed, before = self._sources.seed, len(self._problems.messages)
            drawn = drawn_inputs.load_or_draw(path, drawer, declared.slicer, helpers, seed)
            drawn_inputs.save(path, drawn)
            kept = self.checks.record(name, self.load_reference(name), drawn, wrong, learned, seeds)
            for choice in variants.choices_among(accepted):
                others = self._under(choice, name, drawn, wrong, learned, seeds)
                kept = (
                    [list(map(_with_alternative, *pair)) for pair in zip(kept[0], others)],
                    kept[1],
                )
            # A mistake that could not be loaded must not lose its stored inputs.
            if len(self._problems.messages) == before:
                cache.save(
                    file, key_of(key, drawn_inputs.save(path, drawn)), (kept[0][:2], kept[1])
                )
        editions = kept[0]
        self._learned[declared.by_name[name].exercise].append(kept[1])
        hints = {mistake.name: mistake.hint for mistake, _ in wrong}
        checks = declared.checks_of(name)
        traces = self._traces(first := editions[0][0], self._reference)
        solutions = map(self._following, variants.choices_among(accepted))
        own = list(map(self._traces, first.alternatives, solutions))
        editions = [[_traced(base, traces, own), *added] for base, *added in editions]
        return [[_worded(*pair, hints) for pair in zip(edition, checks)] for edition in editions]

    def _following(self, choice: variants.Choice) -> Solution:
        return self._solution_of(variants.source_with(choice, self._reference_source))

    def _under(
        self,
        choice: variants.Choice,
        name: str,
        drawn: Drawn,
        wrong: list[tuple[Mistake, Solution]],
        learned: Learned,
        seeds: Sequence[str],
    ) -> Editions:
        """A declaration's checks, with the answers of these variants and their mistakes."""
        sources = ((m, variants.with_mistake(choice, m, self._reference_source)) for m, _ in wrong)
        own = [(m, self._with_upload(name, self._solution_of(text))) for m, text in sources if text]
        loaded = self.load_reference(name, self._following(choice))
        editions, _ = self.checks.record(name, loaded, drawn, own, learned, seeds, searches=False)
        follows = {variant.exercise: variant.name for variant in choice}
        return [[replace(check, follows=follows) for check in edition] for edition in editions]

    def _with_upload(self, name: str, solution: Solution) -> Solution:
        return replace(solution, files=solution.files | self._uploads_for(name))

    def _traces(self, check: RecordedCheck, reference: Solution) -> Traces:
        """They have a cache of their own, so that editing a right solution records nothing else."""
        kind = prepared(check).kind
        if check.hidden or kind.has_large_cases or not kind.has_landmarks:
            return Traces()
        exercise = self._config.exercises[check.exercise]
        if exercise.upload:  # Its values would come from the reference's own file.
            return Traces()
        banned = exercise.banned
        # What is computed from the staff's own files could give them away.
        sources = (reference.source, *self._sources.right.values())
        open_sources = (s for s in sources if not self._sources.staff_helpers_of([s.encode()]))
        shown = list(map(self._solution_of, open_sources))
        given, names = self._empty_recording.given_to(check), stubs_of(self._stubs.source).names
        words = words_in([check.code.source, *code_in(given)])
        parts = [
            ReachedCode(self._empty_recording.trimmed(s)).reached_by(words)
            for s in (reference, *shown)
        ]
        libraries = self._config.packages, self._config.preload
        key = key_of(
            environment_digest(),
            prepared(check).key,
            check.edges,
            libraries,
            given,
            banned,
            parts,
            names,
        )
        file = self._assignment.cache_folder / "traces" / f"{check.id}-{key_of(check.follows)[:8]}"
        if not (traces := cache.load(file, key, Traces)):
            traces = record_traces(self._workspace, check, banned, reference, shown, names)
            cache.save(file, key, traces)
        return traces

    def _key_and_changes(
        self, name: str
    ) -> tuple[str, list[tuple[Mistake, Solution]], list[Variant], Learned]:
        """A key of all that the recording depends on but the drawn inputs, the mistakes and
        variants that the check can reach, and what it takes from earlier checks."""
        declaration, source = (
            self.declared.by_name[name],
            self.declared.slicer.recording_source(name),
        )
        files = within_reach([source.encode()], self.declared.helpers_of(name))
        words = words_in([source, *code_in(files)])

        def part_of(solution: Solution) -> str:
            return ReachedCode(self._empty_recording.trimmed(solution)).reached_by(words)

        right = part_of(self._reference)
        exercises = [declaration.exercise, *self._earlier_with_classes(declaration.exercise)]
        own = ((m, wrong) for m, wrong in self._wrong if m.exercise in exercises)
        wrong = [(mistake, solution) for mistake, solution in own if part_of(solution) != right]
        has_labels = "metric" in declaration.options
        accepted = [v for v, other in self._variants if part_of(other) != right and not has_labels]
        hints = [mistake.hint for mistake, _ in wrong]
        learned = self._learned_before(declaration.exercise, words)
        key = key_of(
            environment_digest(),
            self._sources.seed,
            (self._config.packages, self._config.preload, self._config.limits.memory_mb),
            self._config.exercises[declaration.exercise].banned,
            (source, files, listed_inputs(declaration), declaration.examples),
            [(c.id, c.code, c.kinds, c.hidden) for c in self.declared.checks_of(name)],
            (right, part_of(self._stubs), found_inputs.load(self._assignment, declaration)),
            learned,
            sorted(self.declared.names_before(declaration.exercise)),
            sorted(found.name for found in self.declared.stand_ins),
            # Two mistakes are told apart only if their hints differ.
            [(stable_name(m), m.exercise, hints.index(m.hint), part_of(s)) for m, s in wrong],
            [
                (v.name, v.exercise, v.change, part_of(s))
                for v, s in self._variants
                if v in accepted
            ],
            self._uploads_for(name),
            has_labels and [codec.encode_exactly(dict(case)) for case in declaration.cases],
        )
        return key, [(m, self._with_upload(name, s)) for m, s in wrong], accepted, learned

    def _learned_before(self, exercise: str, words: frozenset[str]) -> Learned:
        own, reached = self._learned[exercise], ReachedCode(self._reference).words_reached_by(words)
        earlier = (f for name in self._config.prerequisites[exercise] for f in self._learned[name])
        labels = (label for found in (*earlier, *own) for label in found.exposed)
        return Learned(
            dict(sorted(own[-1].ranks.items())) if own else {},
            sorted(
                x for x in labels if re.split("[.:]", x)[0] in reached or x.startswith("module:")
            ),
        )

    def _earlier_with_classes(self, exercise: str) -> list[str]:
        """Prerequisites that have no stand-in, and methods, whose calls cannot be recorded."""
        names = vars(self._loaded_stubs.module)
        supported = {found.exercise for found in self.declared.stand_ins}
        return [
            earlier
            for earlier in self._config.prerequisites[exercise]
            if earlier not in supported
            and any(isinstance(names.get(name), type) for name in self.declared.names_in([earlier]))
        ]


def _with_alternative(check: RecordedCheck, other: RecordedCheck) -> RecordedCheck:
    return replace(check, alternatives=[*check.alternatives, other])


def _traced(check: RecordedCheck, traces: Traces, others: list[Traces]) -> RecordedCheck:
    alternatives = [replace(other, traces=own) for other, own in zip(check.alternatives, others)]
    return replace(check, traces=traces, alternatives=alternatives)


def _worded(recorded: RecordedCheck, check: RecordedCheck, hints: dict[str, str]) -> RecordedCheck:
    """What was recorded, under today's titles, points and hints."""
    return replace(
        recorded,
        **{name: getattr(check, name) for name in _WORDING},
        time_factor=float(recorded.time_factor),
        mistakes=[replace(mistake, hint=hints[mistake.name]) for mistake in recorded.mistakes],
        alternatives=[_worded(other, check, hints) for other in recorded.alternatives],
    )
