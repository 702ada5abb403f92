"""Proving that right code passes, and that each known mistake fails and is named."""

import ast
import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from gradeprop.judge.grading import grade
from gradeprop.judge.intake import submission_of_source
from gradeprop.model.recording import RecordedCheck, Recording
from gradeprop.model.report import CheckResult, Report
from gradeprop.recorder.build import build, graders_for
from gradeprop.recorder.course import Assignment, read_source
from gradeprop.recorder.mistakes import Variant, load_variants
from gradeprop.recorder.reference import Reference
from gradeprop.sandbox.connection import Launcher
from gradeprop.sandbox.trusted_launcher import TrustedLauncher
from gradeprop.staff import shortcuts
from gradeprop.worker.bans import GROUPS

_SPEED_MARGIN = 5


@dataclass
class Proof:
    """`nearest_right` and `nearest_wrong` are errors as multiples of the bound, and whose."""

    right_solutions: int
    mistakes: int
    seeds: int
    bans: int = 0
    problems: list[str] = field(default_factory=list)
    nearest_right: tuple[float, str] = (0.0, "")
    nearest_wrong: tuple[float, str] = (math.inf, "")
    unsimulated: set[str] = field(default_factory=set)
    speeds: dict[str, str] = field(default_factory=dict)


def right_sources(assignment: Assignment) -> dict[str, str]:
    others = {path.stem: read_source(path) for path in assignment.right_solutions()}
    return others | {"reference": Reference(assignment.reference_file).solution()}


def verify(assignment: Assignment, fresh_seeds: Sequence[str] = ()) -> Proof:
    built, variants, right = build(assignment), load_variants(assignment), right_sources(assignment)
    proof = Proof(len(right), len(variants), 1 + len(fresh_seeds))
    with contextlib.closing(TrustedLauncher(built.grader.setup)) as launcher:
        grader = _Round(proof, built.grader, launcher, "the grader's checks", variants)
        stubs = Reference(assignment.reference_file).stubs()
        grader.try_stubs(stubs)
        grader.try_empty_answers(stubs)
        grader.try_bans(stubs)
        grader.try_right(right)
        reach = AffectedExercises(right["reference"], grader.grade_quick_checks)
        for variant in variants:
            grader.try_mistake(
                variant, set() if variant.mistake.times_out else reach.of(variant.source)
            )
        # The grader has the public cases too, so right code needs no second run on those alone.
        rounds = [("the public checks", built.public)]
        seeded = zip((f"seed {seed}" for seed in fresh_seeds), graders_for(assignment, fresh_seeds))
        for label, recording in (*rounds, *seeded):
            again = _Round(proof, recording, launcher, label, variants)
            if recording is not built.public:
                again.try_right(right)
            for variant in variants:
                if recording is built.public or not variant.mistake.times_out:
                    again.try_mistake(variant, set())
    return proof


class _Round:
    def __init__(
        self,
        proof: Proof,
        recording: Recording,
        launcher: Launcher,
        label: str,
        variants: list[Variant],
    ) -> None:
        self._proof, self._recording, self._launcher, self._label = (
            proof,
            recording,
            launcher,
            label,
        )
        self._hints = {variant.mistake.name: variant.mistake.hint for variant in variants}

    def try_stubs(self, source: str) -> None:
        report = self._grade(source)
        if report.problem:
            self._fail(f"the stubs: {report.problem}")
        for result in report.checks:
            if result.status != "not started" and not report.problem:
                self._fail(f"the stubs should be 'not started' in {result.id}", result)

    def try_empty_answers(self, stubs: str) -> None:
        for label, source in shortcuts.empty_solutions(stubs):
            if earning := _earning(self._grade(source)):
                self._fail(f"returning {label} from every stub earns points in {earning}")

    def try_bans(self, stubs: str) -> None:
        recording = self._recording
        for name, exercise in recording.config.exercises.items():
            own = [check for check in recording.checks if check.exercise == name]
            one_case = [
                msgspec.structs.replace(c, cases=c.cases[-1:], mistakes=[]) for c in own[:1]
            ]
            paths = [path for ban in exercise.banned for path in GROUPS.get(ban, [ban])]
            for path in paths if own else ():
                self._proof.bans += 1
                reports = (
                    self._grade(source, one_case) for source in shortcuts.calling(stubs, path)
                )
                if not all("which is banned" in report.checks[0].evidence for report in reports):
                    self._fail(f"the ban on {path} does not fire in {own[0].id}")
            if own and name in recording.stand_ins:
                report = self._grade(shortcuts.with_stand_ins_pasted(stubs, recording, name), own)
                if earning := _earning(report):
                    self._fail(
                        f"pasting the public stand-in of {name!r} earns points in {earning}; "
                        "ban the library call that it makes"
                    )

    def try_right(self, sources: dict[str, str]) -> None:
        limits = {check.id: check.speed for check in self._recording.checks if check.speed}
        for name, source in sources.items():
            report = self._grade(source)
            if report.problem:
                self._fail(f"the right solution {name!r}: {report.problem}")
                continue
            for result in report.checks:
                if result.unsimulated:
                    self._proof.unsimulated.add(f"{name}, {result.id}")
                if result.status == "passed":
                    nearness = (result.nearness or 0, f"{name}, {result.id}")
                    self._proof.nearest_right = max(self._proof.nearest_right, nearness)
                elif not result.blocked_by:
                    self._fail(f"the right solution {name!r} fails {result.id}", result)
                if result.speed_ratio is not None:
                    speed = f"{result.speed_ratio:g} of {limits[result.id]:g}"
                    self._proof.speeds.setdefault(f"{result.id}, {name}", speed)
                    if (
                        name == "reference"
                        and result.speed_ratio * _SPEED_MARGIN > limits[result.id]
                    ):
                        self._fail(f"the reference takes {speed} in {result.id}: too thin a margin")

    def try_mistake(self, variant: Variant, also: set[str] | None) -> None:
        """In its own exercise and in those of `also`, or in all, where no wrong name may come."""
        mistake, checks = variant.mistake, self._recording.checks
        own = [check for check in checks if check.exercise == mistake.exercise]
        if mistake.times_out:  # Each time-out takes seconds, and one is proof enough.
            own = [check for check in own if check.timeout_hint == mistake.hint][:1]
        ids = {check.id for check in own} | {
            check.id
            for check in checks
            if not check.speed and (also is None or check.exercise in also)
        }
        report = self._grade(variant.source, [check for check in checks if check.id in ids])
        subject = f"the mistake {mistake.name!r} ({mistake.where})"
        failed = [
            result for result in report.of_exercise(mistake.exercise) if result.status != "passed"
        ]
        if report.problem:
            self._fail(f"{subject}: {report.problem}")
        elif not any(result.points < result.max_points for result in failed):
            self._fail(f"{subject} loses no points in its exercise")
        elif not any(mistake.hint in advice for result in failed for advice in result.advice):
            self._fail(f"{subject} is caught but not named", failed[0])
        else:
            excess = max(result.nearness or math.inf for result in failed if not result.blocked_by)
            self._proof.nearest_wrong = min(self._proof.nearest_wrong, (excess, mistake.name))
        for result in report.checks:
            for name in result.mistakes:
                if self._hints[name] != mistake.hint:
                    self._fail(f"{subject} is wrongly named {name!r} in {result.id}")

    def grade_quick_checks(self, source: str) -> Report:
        return self._grade(source, [check for check in self._recording.checks if not check.speed])

    def _grade(self, source: str, checks: list[RecordedCheck] | None = None) -> Report:
        recording = self._recording
        if checks is not None:
            recording = msgspec.structs.replace(recording, checks=checks)
        return grade(recording, self._launcher, submission_of_source(source, recording))

    def _fail(self, problem: str, result: CheckResult | None = None) -> None:
        details = [*result.advice, result.evidence, result.staff_trace] if result else []
        self._proof.problems.append(
            "\n".join(filter(None, [f"On {self._label}, {problem}", *details]))
        )


def _earning(report: Report) -> str:
    return ", ".join(result.id for result in report.checks if result.points)


class AffectedExercises:
    """Found by experiment: make the changed functions raise, and see which exercises fail."""

    def __init__(self, reference: str, grade: Callable[[str], Report]) -> None:
        self._reference, self._grade = reference, grade
        tree = ast.parse(reference)
        self._parts = dict(_parts(tree, ""))
        self._functions = {name for name, _ in _functions(tree, "")}
        self._exercises = functools.cache(self._failing_without)

    def of(self, source: str) -> set[str] | None:
        """None means any exercise."""
        parts = dict(_parts(ast.parse(source), ""))
        changed = frozenset(name for name in self._parts if parts.get(name) != self._parts[name])
        return self._exercises(changed) if changed and changed <= self._functions else None

    def _failing_without(self, broken: frozenset[str]) -> set[str]:
        tree = ast.parse(self._reference)
        for name, function in _functions(tree, ""):
            if name in broken:
                function.body = ast.parse("raise NotImplementedError").body
        report = self._grade(ast.unparse(tree))
        return {check.exercise for check in report.checks if check.status != "passed"}


def _functions(
    node: ast.Module | ast.ClassDef, scope: str
) -> Iterator[tuple[str, ast.FunctionDef]]:
    for child in node.body:
        if isinstance(child, ast.FunctionDef):
            yield scope + child.name, child
        elif isinstance(child, ast.ClassDef):
            yield from _functions(child, f"{scope}{child.name}.")


def _parts(node: ast.Module | ast.ClassDef, scope: str) -> Iterator[tuple[str, str]]:
    """Each function by name, and each other statement by its own text, docstrings aside."""
    for child in node.body:
        if isinstance(child, ast.ClassDef):
            yield from _parts(child, f"{scope}{child.name}.")
        elif isinstance(child, ast.FunctionDef):
            code = child.body[ast.get_docstring(child) is not None :]
            yield scope + child.name, repr([ast.dump(part) for part in (child.args, *code)])
        elif not isinstance(child, ast.Expr):
            yield scope + ast.dump(child), ""
