"""Proving that right code passes, and that each known mistake fails and is named."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from gradeprop import cache
from gradeprop.api import Mistake
from gradeprop.feedback.text import advice, describe_figure, evidence
from gradeprop.files import environment_digest
from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import Submission
from gradeprop.judge.verdicts import KeptVerdicts, prepared
from gradeprop.kinds.registry import kind_of
from gradeprop.model.recording import RecordedCheck, Recording
from gradeprop.model.report import CheckResult, Report, total
from gradeprop.model.solution import code_in
from gradeprop.recorder.build import Builder, Built, progress_bar
from gradeprop.recorder.course import Assignment
from gradeprop.recorder.dependencies import EVERYTHING, ReachedCode, keeping_analyses, words_in
from gradeprop.recorder.reference import without_docstrings
from gradeprop.sandbox.trusted_launcher import TrustedLauncher
from gradeprop.staff import shortcuts
from gradeprop.worker.bans import GROUPS

_SPEED_MARGIN = 5
# Of its exercise at most, and of its function at least.
_SHARE_FOR_A_SLIP, _SHARE_FOR_A_FORMULA = 0.25, 0.5
_MAX_KEPT_VERDICTS = 30_000


@dataclass
class Proof:
    """`nearest_right` and `nearest_wrong` are errors as multiples of the bound, and whose."""

    exercises: list[str]
    right_solutions: int
    mistakes: int
    seeds: int
    bans: int = 0
    problems: list[str] = field(default_factory=list)
    nearest_right: tuple[float, str] = (0.0, "")
    nearest_wrong: tuple[float, str] = (math.inf, "")
    unsimulated: set[str] = field(default_factory=set)
    speeds: dict[str, str] = field(default_factory=dict)
    figures: dict[str, str] = field(default_factory=dict)
    # By an exercise and its points, the points that each of its mistakes loses in all.
    costs: dict[tuple[str, float], dict[str, float]] = field(default_factory=dict)


def right_sources(built: Built) -> dict[str, str]:
    variants = {f"variant {found.name}": built.source_with(found) for found in built.variants}
    return built.sources.right | variants | {"reference": built.reference.solution()}


class Prover:
    """Grades the staff's own solutions, with one warm worker and the verdicts of earlier runs."""

    def __init__(self, assignment: Assignment) -> None:
        self.builder = Builder(assignment)
        self._launcher: TrustedLauncher | None = None
        self._file = assignment.cache_folder / "proofs"
        known = cache.load(self._file, environment_digest(), dict[str, msgspec.Raw])
        self._kept = KeptVerdicts(known)
        self._last_checks: set[tuple[str, str]] = set()

    def close(self) -> None:
        self.builder.close()
        if self._launcher:
            self._launcher.close()
        self._save()

    def warm_up(self) -> None:
        """Between two runs, so that the next waits for no library."""
        self.builder.warm_up()
        if self._launcher:
            self._launcher.warm_up()
        self._save()

    def _save(self) -> None:
        if self._kept.has_news:
            latest = dict(list(self._kept.known.items())[-_MAX_KEPT_VERDICTS:])
            cache.save(self._file, environment_digest(), latest)
            self._kept = KeptVerdicts(latest)

    def _launcher_for(self, recording: Recording) -> TrustedLauncher:
        if not self._launcher or self._launcher.setup != recording.setup:
            if self._launcher:
                self._launcher.close()
            self._launcher = TrustedLauncher(recording.setup)
        return self._launcher

    @contextlib.contextmanager
    def judging(
        self, built: Built, recording: Recording, source: str, *, with_uploads: bool = True
    ) -> Iterator[Judge]:
        """A check that cannot reach what differs between two solutions runs for one of them."""
        solution = built.solution_of(source, with_uploads=with_uploads)
        parts, kept = ReachedCode(recording.trimmed(solution)), self._kept

        def part_of(check: RecordedCheck | None) -> str:
            if not check:
                return parts.reached_by(EVERYTHING)
            files = recording.given_to(check) | check.code.files
            return parts.reached_by(_words_in(check.code.source, *code_in(files)))

        kept.used, kept.part_of = {}, part_of
        launcher = self._launcher_for(built.grader)
        with Judge(recording, launcher, Submission(solution), kept=kept) as judge:
            yield judge

    def distrust_last(self) -> None:
        """What showed a problem is run again next time: a busy machine may have caused it."""
        for key in self._kept.used:
            self._kept.known.pop(key, None)

    def proofs(
        self, exercises: Sequence[str] = (), fresh_seeds: Sequence[str] = ()
    ) -> Iterator[Proof]:
        """If the checks of some exercises have changed since the last call, theirs comes first."""
        built, before = self.builder.build(exercises, fresh_seeds), self._last_checks
        chosen = list(dict.fromkeys(map(built.grader.config.find_exercise, exercises)))
        self._last_checks = {(check.exercise, prepared(check).key) for check in built.grader.checks}
        edited = {exercise for exercise, _ in self._last_checks - before}
        if not chosen and 0 < len(edited) < len({check.exercise for check in built.grader.checks}):
            yield self._prove(built, [n for n in built.grader.config.exercises if n in edited], ())
        yield self._prove(built, chosen, fresh_seeds)

    def _prove(self, built: Built, chosen: list[str], fresh_seeds: Sequence[str]) -> Proof:
        mistakes = [found for found in built.mistakes if not chosen or found.exercise in chosen]
        right = right_sources(built)
        proof = Proof(chosen, len(right), len(mistakes), 1 + len(fresh_seeds))
        grader = _Round(self, proof, built, built.grader, "the grader's checks")
        # The grader has the public cases too, so right code needs no second run on those alone.
        public = _Round(self, proof, built, built.public, "the public checks")
        steps: list[Callable[[], None]] = [
            grader.try_stubs,
            grader.try_empty_answers,
            grader.try_margins,
        ]
        steps += [
            functools.partial(grader.try_bans, n) for n in chosen or built.grader.config.exercises
        ]
        steps += [functools.partial(grader.try_right, *pair) for pair in right.items()]
        steps += [functools.partial(grader.try_mistake, m, everywhere=True) for m in mistakes]
        steps += [functools.partial(public.try_mistake, mistake) for mistake in mistakes]
        for seed, recording in zip(fresh_seeds, built.other_graders):
            again = _Round(self, proof, built, recording, f"seed {seed}")
            steps += [functools.partial(again.try_right, *pair) for pair in right.items()]
            steps += [functools.partial(again.try_mistake, m) for m in mistakes if not m.times_out]
        bar = progress_bar(f"Verifying {built.grader.name}", len(steps))
        with bar, keeping_analyses(self._file.parent):
            for step in steps:
                step()
                bar.update()
        return proof


@functools.lru_cache(maxsize=1024)
def _words_in(*sources: str | bytes) -> frozenset[str]:
    return words_in(sources)


class _Round:
    """The trials on one recording."""

    def __init__(
        self, prover: Prover, proof: Proof, built: Built, recording: Recording, label: str
    ) -> None:
        self._prover, self._proof, self._built = prover, proof, built
        self._recording, self._label = recording, label
        checks = (own for check in recording.checks for own in (check, *check.alternatives))
        self._hints = {m.name: m.hint for check in checks for m in check.mistakes}
        self._points_of_function = functools.cache(self._lost_without)

    def try_stubs(self) -> None:
        report = self._grade(self._recording.stubs, with_uploads=False)
        if problem := _problem_in(report):
            self._fail(f"the stubs: {problem}")
        for result in report.checks:
            if result.status != "not started" and not problem:
                self._fail(f"the stubs should be 'not started' in {result.id}", result)

    def try_empty_answers(self) -> None:
        for label, source in shortcuts.empty_solutions(self._recording.stubs):
            if earning := _earning(self._grade(source, with_uploads=False)):
                self._fail(f"returning {label} from every stub earns points in {earning}")

    def try_bans(self, exercise: str) -> None:
        recording, stubs = self._recording, self._recording.stubs
        if not (own := [check for check in recording.checks if check.exercise == exercise]):
            return
        one_case = [replace(own[0], cases=own[0].cases[-1:], mistakes=[], alternatives=[])]
        banned = recording.config.exercises[exercise].banned
        for path in (path for ban in banned for path in GROUPS.get(ban, [ban])):
            self._proof.bans += 1
            for source in shortcuts.calling(stubs, path):
                failure = self._grade(source, one_case).checks[0].failure
                if not (failure and failure.fault and failure.fault.kind == "banned"):
                    self._fail(f"the ban on {path} does not fire in {own[0].id}")
                    break
        if exercise in recording.stand_ins:
            report = self._grade(shortcuts.with_stand_ins_pasted(recording, exercise), own)
            if earning := _earning(report):
                self._fail(
                    f"pasting the public stand-in of {exercise!r} earns points in {earning}; "
                    "ban the library call that it makes"
                )

    def try_right(self, name: str, source: str) -> None:
        proof, report = self._proof, self._grade(source)
        if problem := _problem_in(report):
            self._fail(f"the right solution {name!r}: {problem}")
            return
        for check, result in zip(self._recording.checks, report.checks):
            if result.unsimulated:
                proof.unsimulated.add(f"{name}, {result.id}")
            if result.status == "passed" and not (result.edges or result.is_excused):
                nearness = (result.nearness or 0, f"{name}, {result.id}")
                proof.nearest_right = max(proof.nearest_right, nearness)
            elif not result.blocked_by:
                self._fail(f"the right solution {name!r} fails {result.id}", result)
            if result.goal and name == "reference":
                proof.figures[result.id] = describe_figure(result)
            if result.figure is not None and not result.goal:
                limit = prepared(check).kind.figure_limit()
                speed = f"{result.figure:g} of {limit:g}"
                proof.speeds.setdefault(f"{result.id}, {name}", speed)
                if name == "reference" and result.figure * _SPEED_MARGIN > limit:
                    self._fail(f"the reference takes {speed} in {result.id}: too thin a margin")

    def try_margins(self) -> None:
        for check in self._recording.checks:
            if stricter := prepared(check).kind.stricter():
                own = [replace(check, kinds=check.kinds | stricter, alternatives=[])]
                [result] = self._grade(self._built.reference.solution(), own).checks
                if result.status != "passed":
                    self._fail(f"the reference has too thin a margin in {check.id}", result)

    def try_mistake(self, mistake: Mistake, *, everywhere: bool = False) -> None:
        """In its own exercise or `everywhere`, since no wrong name may come anywhere."""
        checks = self._recording.checks
        own = [check for check in checks if check.exercise == mistake.exercise]
        # Each time-out takes seconds, and one is proof enough.
        if mistake.times_out and not (everywhere and mistake.severity):
            own = [check for check in own if check.timeout_hint == mistake.hint][:1]
        elif everywhere:
            own = [
                c
                for c in checks
                if c.exercise == mistake.exercise or not prepared(c).kind.has_large_cases
            ]
        report = self._grade(source := self._built.source_with(mistake), own)
        subject = f"the mistake {mistake.name!r} ({mistake.where})"
        results = report.of_exercise(mistake.exercise)
        failed = [result for result in results if result.status != "passed"]
        if everywhere:
            self._require_fair_cost(mistake, subject, source, report)
        if problem := _problem_in(report):
            self._fail(f"{subject}: {problem}")
        elif not any(result.points < result.max_points for result in failed):
            self._fail(f"{subject} loses no points in its exercise")
        elif mistake.hint and not any(mistake.hint in result.hints for result in failed):
            self._fail(f"{subject} is caught but not named", failed[0])
        elif not mistake.hint and not any(map(_is_explained_by_a_probe, failed)):
            self._fail(f"{subject} needs a hint: no probe says what is wrong", failed[0])
        else:
            excess = max(result.nearness or math.inf for result in failed if not result.blocked_by)
            self._proof.nearest_wrong = min(self._proof.nearest_wrong, (excess, mistake.name))
        for result in report.checks:
            for name in result.mistakes:
                if self._hints[name] not in (mistake.hint, ""):
                    self._fail(f"{subject} is wrongly named {name!r} in {result.id}")

    def _require_fair_cost(
        self, mistake: Mistake, subject: str, source: str, report: Report
    ) -> None:
        exercise, cost = mistake.exercise, _lost(report.checks)
        points = total(c.points for c in self._recording.checks if c.exercise == exercise)
        self._proof.costs.setdefault((exercise, points), {})[mistake.name] = cost
        if mistake.severity == "slip" and cost > _SHARE_FOR_A_SLIP * points:
            self._fail(
                f"{subject} is a slip, but costs {cost:g} where its exercise has {points:g}: over "
                "a quarter. Name its inputs in the checks' `edges`, or lower that edge's price"
            )
        if mistake.severity == "formula":
            right = without_docstrings(self._built.reference.solution())
            body, cost = (
                shortcuts.function_changed(right, source),
                _lost(report.of_exercise(exercise)),
            )
            points = self._points_of_function(exercise, right, body) if body else points
            if cost < _SHARE_FOR_A_FORMULA * points:
                self._fail(
                    f"{subject} is a wrong formula, but costs {cost:g} of its function's "
                    f"{points:g}: under half. Move points to the checks that catch it, or list "
                    "the edge that it shows on as `ordinary`"
                )

    def _lost_without(self, exercise: str, source: str, body: tuple[int, int]) -> float:
        """A function's points are those that its exercise loses if it is left unwritten."""
        own = [check for check in self._recording.checks if check.exercise == exercise]
        return _lost(self._grade(shortcuts.left_unwritten(source, body), own).checks)

    def _grade(
        self, source: str, checks: list[RecordedCheck] | None = None, *, with_uploads: bool = True
    ) -> Report:
        recording = self._recording if checks is None else replace(self._recording, checks=checks)
        with self._prover.judging(
            self._built, recording, source, with_uploads=with_uploads
        ) as judge:
            return judge.grade(judge.checks)

    def _fail(self, problem: str, result: CheckResult | None = None) -> None:
        self._prover.distrust_last()
        details = [*advice(result), evidence(result), result.staff_trace] if result else []
        self._proof.problems.append(
            "\n".join(filter(None, [f"On {self._label}, {problem}", *details]))
        )


def _is_explained_by_a_probe(result: CheckResult) -> bool:
    failure = result.failure
    if failure and failure.mismatch and not failure.mismatch.breaks_law:
        gap = kind_of(dict.fromkeys(result.kinds)).gap_in(failure.mismatch)
        return bool(failure.mismatch.detachment) or gap.aspect == "dtype"
    return bool(failure and failure.fault and failure.fault.kind not in ("exception", "unsendable"))


def _problem_in(report: Report) -> str:
    """The staff's own code is held to every line."""
    return report.problem or "\n".join(report.notes)


def _lost(results: list[CheckResult]) -> float:
    return total(result.max_points - result.points for result in results)


def _earning(report: Report) -> str:
    return ", ".join(result.id for result in report.checks if result.points)
