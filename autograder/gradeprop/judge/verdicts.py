"""What a worker's answers to one check show. A verdict has no points and no words, and is kept."""

import functools
import marshal
import math
from collections.abc import Callable
from typing import Any

import msgspec

from gradeprop.feedback.naming import Attempt, matching_mistakes
from gradeprop.feedback.patterns import find_pattern
from gradeprop.files import key_of
from gradeprop.judge.empty_answers import are_empty
from gradeprop.kinds.match import Assessment, Match, bounds_of
from gradeprop.kinds.registry import all_kinds, kind_of
from gradeprop.model.bulk_compare import BulkComparer
from gradeprop.model.loading import compiled
from gradeprop.model.messages import Answer, Fault, Reply, Run, Skipped
from gradeprop.model.recording import Case, RecordedCheck
from gradeprop.model.report import Explanation, Failure, Status
from gradeprop.model.show import show

# Room for a fault's text, and for an answer of the wrong shape.
_SPARE_BYTES = 2**14
_SIGNATURE_CASES = 4
_USES_BEFORE_BULK = 4


class Verdict(msgspec.Struct, frozen=True, omit_defaults=True):
    status: Status
    failure: Failure | None = None
    share_right: float = 0
    # The cases that fail, and those of them in which the solution changed an input.
    failing: list[int] = []
    modified: list[int] = []
    # If it holds though it has failed: the edges that it misses, and whether an earlier exercise
    # is at fault. `failing` then leaves out the cases that are right when run in another way.
    missed: list[str] = []
    is_excused: bool = False
    # The known mistakes that give the same answers.
    matches: list[str] = []
    # Whether wrong answers hold no work; None if there were none.
    is_empty: bool | None = None
    # These are passed on to the result, which explains them.
    signature: str = ""
    nearness: float | None = None
    time_used: float = 0
    unsimulated: int = 0
    figure: float | None = None
    staff_trace: str = ""
    # The id of the base check, if it failed and this one was not run.
    blocked_by: str | None = None
    # In the verdict on importing: what had to be left out.
    skipped: list[Skipped] = []
    # In the verdict on a request to explain.
    explanation: Explanation | None = None
    # What the run did to the worker, and to the submission's total time.
    changed_state: bool = False
    ended_worker: bool = False
    seconds: float = 0

    @property
    def holds(self) -> bool:
        return self.status == "passed" or bool(self.missed) or self.is_excused


class KeptVerdicts:
    """Verdicts by a key of all that they depend on, the last used last. `used` are this run's."""

    def __init__(self, known: dict[str, msgspec.Raw] | None = None) -> None:
        self.known, self.has_news = known or {}, False
        self.used: dict[str, msgspec.Raw] = {}
        # Gives a digest of only that part of the solution which a check, or importing, can reach.
        self.part_of: Callable[[RecordedCheck | None], str] | None = None

    def get(self, key: str) -> Verdict | None:
        if (found := self.known.pop(key, None)) is None:
            return None
        self.known[key] = self.used[key] = found
        return _DECODER.decode(found)

    def put(self, key: str, verdict: Verdict) -> None:
        """What the grader or the clock spoiled is tried again."""
        if verdict.status not in ("not run", "grader error"):
            self.known[key] = self.used[key] = msgspec.Raw(msgspec.msgpack.encode(verdict))
            self.has_news = True


_DECODER = msgspec.msgpack.Decoder(Verdict)


class PreparedCheck:
    """What is the same for every submission."""

    def __init__(self, check: RecordedCheck) -> None:
        self.check, self.kind = check, kind_of(check.kinds)
        self._uses = 0

    @functools.cached_property
    def key(self) -> str:
        """Of all that decides a verdict, and so not of titles, points or hints."""
        check = self.check
        mistakes = [(found.name, found.answers, found.untried) for found in check.mistakes]
        return key_of(check.code, check.kinds, check.cases, mistakes, check.on_gpu)

    @functools.cached_property
    def _request(self) -> Run:
        check = self.check
        return Run(
            function=check.code.name,
            code=marshalled(check.code.source, "<checks>"),
            files=check.code.files,
            kinds={name: v for name, v in check.kinds.items() if all_kinds()[name].runs_in_worker},
            inputs=[case.inputs for case in check.cases],
            prepared=[self.kind.prepare(case.inputs) for case in check.cases],
            max_sizes=[max_answer_size(case, self.kind) for case in check.cases],
        )

    def request(self, banned: tuple[str, ...], **options: Any) -> Run:
        return msgspec.structs.replace(self._request, banned=banned, **options)

    def worst_error_if_all_pass(self, answers: list[Answer]) -> float | None:
        """None says nothing. Setting this up pays only for a class."""
        self._uses += 1
        if self._uses < _USES_BEFORE_BULK or not self.kind.compares_values:
            return None
        return (
            None
            if any(a.fault for a in answers)
            else self._bulk.worst_error([a.value for a in answers])
        )

    @functools.cached_property
    def _bulk(self) -> BulkComparer:
        cases = self.check.cases
        return BulkComparer([case.expected for case in cases], list(map(bounds_of, cases)))


prepared = functools.lru_cache(maxsize=512)(PreparedCheck)


@functools.lru_cache(maxsize=512)
def sharing_with(check: RecordedCheck, added: RecordedCheck) -> dict[str, Any]:
    """The options of a request whose calls answer the added check too.

    The first case is never shared, so code that works only on that check's inputs still fails.
    """
    inputs = {case.inputs for case in added.cases}
    cases = frozenset(n for n, case in enumerate(check.cases) if n and case.inputs in inputs)
    return {"shared_cases": cases, "next_kinds": prepared(added).request(()).kinds}


@functools.lru_cache(maxsize=512)
def marshalled(source: str, filename: str) -> bytes:
    return marshal.dumps(compiled(source, filename))


def max_answer_size(case: Case, kind: Match | None = None) -> int:
    return 4 * (kind.answer_size(case) if kind else len(case.expected)) + _SPARE_BYTES


def answers_in(check: RecordedCheck, reply: Reply) -> list[Answer]:
    """A fault that ended the request is the answer to each case that is left."""
    left = len(check.cases) - len(reply.answers) if reply.fault else 0
    return reply.answers + [Answer(fault=reply.fault)] * left


def verdict_on(check: RecordedCheck, reply: Reply) -> Verdict:
    kind, answers = prepared(check).kind, answers_in(check, reply)
    if reply.fault:
        if reply.fault.kind == "no_gpu" and check.on_gpu:
            return Verdict("not run", Failure(fault=reply.fault))
        if reply.fault.kind == "not_started":
            return Verdict("not started", Failure(fault=reply.fault))
    if kind.has_labels:
        return _by_figure(check, kind, answers)
    if (worst := prepared(check).worst_error_if_all_pass(answers)) is None:
        assessments = list(map(kind.assess, check.cases, answers))
        worst = max(assessment.excess for assessment in assessments)
    nearness = float(f"{worst:.4g}") if math.isfinite(worst) else None
    if worst <= 1:
        unsimulated = sum(answer.unsimulated for answer in answers)
        return Verdict("passed", share_right=1, nearness=nearness, unsimulated=unsimulated)

    attempt = Attempt(check, kind, answers, assessments)
    failing = [index for index, assessment in enumerate(assessments) if not assessment.passed]
    first = failing[0]
    failure = failure_of(kind, check.cases[first], answers[first], assessments[first])
    pattern = find_pattern(attempt)
    return Verdict(
        "failed",
        msgspec.structs.replace(
            failure, case=first, pattern=pattern, printed=reply.printed.get(first, "")
        ),
        share_right=0 if kind.has_large_cases else 1 - len(failing) / len(answers),
        failing=failing,
        modified=[n for n in failing if (fault := answers[n].fault) and fault.kind == "modified"],
        matches=matching_mistakes(attempt),
        is_empty=None if check.base else are_empty(attempt),
        signature=_signature(attempt, failing),
        nearness=nearness,
    )


def _by_figure(check: RecordedCheck, kind: Match, answers: list[Answer]) -> Verdict:
    found, goal = kind.figure(check.cases, answers), kind.goal()
    if isinstance(found, Fault):
        return Verdict("failed", Failure(fault=found), signature=key_of(ascii(found.message))[:12])
    share = goal.share_for(found) if goal else 1
    return Verdict("passed" if share == 1 else "failed", share_right=share, figure=found)


def failure_of(kind: Match, case: Case, answer: Answer, found: Assessment) -> Failure:
    mismatch = None if found.fault else kind.mismatch(case, answer, found)
    return Failure(inputs=case.inputs, fault=found.fault, mismatch=mismatch)


def _signature(attempt: Attempt, failing: list[int]) -> str:
    """The first wrong answers as they print, which rounds away differences of spelling."""
    shown = []
    for index in failing[:_SIGNATURE_CASES]:
        found = attempt.assessments[index]
        shown.append((index, found.fault.message if found.fault else show(found.gap.actual)))
    return key_of(ascii(shown))[:12]
