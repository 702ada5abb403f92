"""One explanation for each failed exercise, from the public check that shows it best."""

import ast
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from gradeprop.feedback.conditions import find_condition
from gradeprop.feedback.naming import Attempt, resembling_mistakes, separates
from gradeprop.feedback.patterns import find_pattern
from gradeprop.feedback.telling import telling_order
from gradeprop.judge.replays import part_of
from gradeprop.judge.verdicts import Verdict, failure_of, prepared
from gradeprop.model import codec
from gradeprop.model.compare import bound_of
from gradeprop.model.messages import Explain, Reply
from gradeprop.model.recording import RecordedCheck, Recording, checksum_of
from gradeprop.model.report import CheckResult, Explanation, Mismatch
from gradeprop.model.trees import at, map_leaves

# How many changed versions of the code may be run, and how sure a line must be.
BUDGET, _LEAST_CHANCE = 500, 0.8
# A known mistake has been explained already, so its line gets less work and needs more proof.
_BUDGET_IF_NAMED, _LEAST_CHANCE_IF_NAMED = 30, 0.9
_NUMBER = re.compile(r"(?<![\w.])\d+(?:[,_]\d{3})*(?:\.\d+)?(?:e-?\d+)?")

# Runs a request, under these stand-ins, and has its reply judged. It may give a kept answer.
Ask = Callable[
    [RecordedCheck, Explain, tuple[str, ...], Callable[[Reply], Explanation | None]],
    Explanation | None,
]


class Stubs(NamedTuple):
    """Of each function in a handout: its name, its lines of code and the constants in its rules."""

    names: tuple[str, ...]
    lines: tuple[str, ...]
    numbers: dict[str, list[float]]


class Explainer:
    def __init__(
        self,
        recording: Recording,
        results: Sequence[CheckResult],
        verdicts: Mapping[str, Verdict],
        ask: Ask,
    ) -> None:
        self._recording, self._verdicts, self._ask = recording, verdicts, ask
        self._checks = {check.id: check for check in recording.checks}
        by_id = {result.id: result for result in results if not result.hidden}
        self._results = [by_id[id] for id in self._checks if id in by_id]

    def explained(self, exercise: str, *, with_steps: bool = False) -> CheckResult | None:
        own = [r for r in self._results if r.exercise == exercise and self._can_explain(r)]
        return (
            self.with_explanation(min(own, key=self._rank), with_steps=with_steps) if own else None
        )

    def with_explanation(self, result: CheckResult, *, with_steps: bool) -> CheckResult | None:
        if not self._can_explain(result):
            return None
        assert result.failure
        check, cases = self._checks[result.id], self._cases_for(result)
        request = self._request(check, result, cases, with_steps=with_steps)
        # The same slip can be made in another function than the one that the staff put it in.
        ruled_out = {
            mistake.name
            for other in self._results
            if self._verdicts[other.id].status == "passed"
            and self._checks[other.id].uses == check.uses
            for mistake in self._checks[other.id].mistakes
        }
        judge = functools.partial(_explanation_from, check, cases)
        if not (found := self._ask(check, request, result.failure.stand_ins, judge)):
            return None
        names = result.mistakes or [name for name in found.mistakes if name not in ruled_out]
        hints = dict.fromkeys(m.hint for m in check.mistakes if m.name in names and m.hint)
        failure = replace(found.failure, stand_ins=result.failure.stand_ins)
        if request.endless_case is not None:
            failure = result.failure
        explanation = replace(
            found,
            mistakes=names,
            hints=list(hints) if result.mistakes or len(hints) == 1 else [],
            failure=replace(failure, pattern=None) if hints else failure,
        )
        return replace(result, explanation=explanation)

    def _can_explain(self, result: CheckResult) -> bool:
        failure, check = result.failure, self._checks[result.id]
        if result.status != "failed" or not failure or failure.case is None or not failure.inputs:
            return False
        if result.follows_from or prepared(check).kind.has_large_cases or result.hidden:
            return False
        if failure.stop:
            return (
                failure.stop.cause in ("time", "memory") and failure.case not in check.secret_cases
            )
        return bool({failure.case, *self._verdicts[result.id].failing} - set(check.secret_cases))

    def _rank(self, result: CheckResult) -> tuple[bool, ...]:
        check, failing = self._checks[result.id], set(self._verdicts[result.id].failing)
        has_ordinary = bool(failing.difference(*(found.cases for found in check.edges)))
        compares = prepared(check).kind.compares_values
        return (
            bool(result.edges),
            not result.hints,
            bool(check.base),
            not compares,
            not has_ordinary,
        )

    def _cases_for(self, result: CheckResult) -> tuple[int, ...]:
        """Nothing is known of those after a case that was stopped."""
        public, failure = sorted(telling_order(self._checks[result.id])), result.failure
        last = failure.case if failure and failure.stop else None
        return tuple(n for n in public if last is None or n <= last)

    def _request(
        self, check: RecordedCheck, result: CheckResult, cases: tuple[int, ...], *, with_steps: bool
    ) -> Explain:
        part, stubs = part_of(check, cases), stubs_of(self._recording.stubs)
        places = {index: place for place, index in enumerate(cases)}
        # Where a neighbouring mistake gives the same answer, the hint would not be borne out.
        order = sorted(
            telling_order(check), key=lambda n: not separates(check, n, tuple(result.mistakes))
        )
        landmarks = (check.traces.landmarks.get(checksum_of(case)) for case in part.cases)
        proven, as_helpers = self._proven(check)
        is_stopped = result.failure and result.failure.stop
        return Explain(
            run=prepared(part).request(self._recording.config.exercises[check.exercise].banned),
            check=check.id,
            kinds=check.kinds,
            expected=[(case.expected, case.bound, case.bounds) for case in part.cases],
            order=[places[index] for index in order if index in places],
            endless_case=len(cases) - 1 if is_stopped else None,
            landmarks={place: blob for place, blob in enumerate(landmarks) if blob},
            stub_names=stubs.names,
            given_lines=stubs.lines,
            numbers=stubs.numbers,
            proven=proven,
            proven_as_helpers=as_helpers,
            budget=_BUDGET_IF_NAMED if result.hints else BUDGET,
            least_chance=_LEAST_CHANCE_IF_NAMED if result.hints else _LEAST_CHANCE,
            with_steps=with_steps,
        )

    def _proven(self, check: RecordedCheck) -> tuple[list[str], list[str]]:
        """The functions of exercises that have passed, and those of checks in this one that have.

        A function belongs to the first check that reaches it.
        """
        passed = {r.id for r in self._results if self._verdicts[r.id].status == "passed"}
        failed = {r.exercise for r in self._results if r.id not in passed}
        owners: dict[str, RecordedCheck] = {}
        for other in (other for other in self._checks.values() if not other.hidden):
            owners = dict.fromkeys(other.traces.reaches or other.uses, other) | owners
        sound = {name: owner for name, owner in sorted(owners.items()) if owner.id in passed}
        return (
            [name for name, owner in sound.items() if owner.exercise not in failed],
            [name for name, owner in sound.items() if owner.id != check.base],
        )


def _explanation_from(
    check: RecordedCheck, cases: tuple[int, ...], reply: Reply
) -> Explanation | None:
    """The judge assesses the answers itself, and numbers the cases as the whole check does."""
    part, finding, kind = part_of(check, cases), reply.finding, prepared(check).kind
    if not finding or reply.fault or not 0 <= finding.case < len(cases):
        return None
    assessments = list(map(kind.assess, part.cases, reply.answers))
    attempt, shown = Attempt(part, kind, reply.answers, assessments), finding.case
    if assessments[shown].passed:
        return None
    failure = failure_of(kind, part.cases[shown], reply.answers[shown], assessments[shown])
    is_plain = kind.compares_values and kind.needs_reference  # Other kinds' labels say something.
    if failure.mismatch and finding.call and finding.within and is_plain:
        failure = replace(failure, mismatch=_narrowed(failure.mismatch, finding.within))
    failing = [index for index, found in zip(cases, assessments) if not found.passed]
    return Explanation(
        failure=replace(
            failure, case=cases[shown], printed=finding.printed, pattern=find_pattern(attempt)
        ),
        finding=replace(finding, printed=""),
        condition=find_condition(check, failing, set(cases) - set(failing)),
        mistakes=resembling_mistakes(attempt),
    )


def _narrowed(mismatch: Mismatch, path: list[Any]) -> Mismatch:
    """To the result of the call that is shown, without the check's label for it."""
    expected, actual = codec.decode(mismatch.expected), codec.decode_untrusted(mismatch.actual)
    try:
        parts = [at(value, tuple(path)) for value in (expected, actual)]
        parts.append(functools.reduce(bound_of, path, codec.decode(mismatch.bounds)))
        blobs = [codec.encode(map_leaves(codec.as_encodable, part)) for part in parts]
    except (LookupError, TypeError, ValueError, OverflowError):  # The path is the worker's.
        return mismatch
    return replace(mismatch, expected=blobs[0], actual=blobs[1], bounds=blobs[2])


@functools.lru_cache(maxsize=8)
def stubs_of(source: str) -> Stubs:
    functions, lines = dict(_functions_in(ast.parse(source), "")), source.split("\n")
    code, numbers = set[str](), {}
    for name, node in functions.items():
        has_docstring = ast.get_docstring(node) is not None and len(node.body) > 1
        code.update(map(str.strip, lines[node.body[has_docstring].lineno - 1 : node.end_lineno]))
        rules = "\n".join(lines[node.lineno - 1 : node.end_lineno])
        found = dict.fromkeys(float(re.sub("[,_]", "", text)) for text in _NUMBER.findall(rules))
        # Small whole numbers are tried anyway.
        numbers[name.rpartition(".")[2]] = [n for n in found if n > 16 or n != int(n)][:6]
    return Stubs(tuple(functions), tuple(sorted(code)), numbers)


def _functions_in(node: Any, prefix: str) -> Iterator[tuple[str, ast.FunctionDef]]:
    for child in node.body:
        if isinstance(child, ast.FunctionDef):
            yield prefix + child.name, child
        elif isinstance(child, ast.ClassDef):
            yield from _functions_in(child, f"{child.name}.")
