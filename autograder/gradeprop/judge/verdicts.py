"""Replaying one check's cases, and turning the answers into a result."""

import hashlib
import math
import statistics
import time
from typing import Any

from gradeprop.feedback import text as evidence
from gradeprop.feedback.naming import Attempt
from gradeprop.judge.assess import Assessor
from gradeprop.judge.session import Session
from gradeprop.model.config import Config
from gradeprop.model.messages import Answer, Run
from gradeprop.model.recording import Case, RecordedCheck
from gradeprop.model.report import CheckResult, Status
from gradeprop.model.show import clipped, show
from gradeprop.sandbox.connection import WorkerLostError

# Room for a fault's text, and for an answer of the wrong shape.
_SPARE_BYTES = 2**14
_SIGNATURE_CASES = 4


def result_of(check: RecordedCheck, status: Status, **details: Any) -> CheckResult:
    details.setdefault("points", check.points if status == "passed" else 0)
    return CheckResult(
        id=check.id,
        number=check.number,
        title=check.title,
        exercise=check.exercise,
        hidden=check.hidden,
        max_points=check.points,
        on_gpu=check.on_gpu,
        leaderboard=check.leaderboard,
        status=status,
        **details,
    )


def max_answer_size(case: Case) -> int:
    return 4 * len(case.expected) + _SPARE_BYTES


def request_for(check: RecordedCheck, config: Config, **options: Any) -> Run:
    return Run(
        function=check.function,
        probe=check.probe,
        inputs=[case.inputs for case in check.cases],
        max_sizes=[max_answer_size(case) for case in check.cases],
        constants=check.constants,
        keeps_digits=check.keeps_digits,
        banned=config.exercises[check.exercise].banned,
        **options,
    )


def replay(
    check: RecordedCheck, request: Run, session: Session, assessor: Assessor, config: Config
) -> tuple[CheckResult, Attempt | None]:
    """The result and, if every case was answered and some wrongly, the answers to explain."""
    if session.is_out_of_time:
        return _out_of_time(check, config), None
    unit = calibration_seconds() * len(check.cases) if check.speed else 0
    seconds = check.speed * unit if check.speed else session.seconds_for(check)
    try:
        reply, used = session.run(request, seconds, is_timed=bool(check.speed))
        if check.speed and used > seconds:
            raise WorkerLostError("time", len(check.cases) - 1, "")
    except WorkerLostError as lost:
        session.timed_out += [check.exercise] * (lost.cause == "time")
        return _lost(check, lost, seconds, config), None

    answers = reply.answers
    if reply.fault:
        if reply.fault.kind == "no_gpu" and check.on_gpu:
            return result_of(check, "not run", advice=[clipped(reply.fault.message, 400)]), None
        if reply.fault.kind == "not_started":
            return result_of(
                check, "not started", evidence=evidence.describe_fault(reply.fault)
            ), None
        answers = answers + [Answer(fault=reply.fault)] * (len(check.cases) - len(answers))
    assessments = [assessor.assess(check, *pair) for pair in zip(check.cases, answers)]
    worst = max(assessment.excess for assessment in assessments)
    nearness = worst if math.isfinite(worst) else None
    if worst <= 1:
        ratio = round(used / unit, 2) if check.speed else None
        return result_of(
            check,
            "passed",
            nearness=nearness,
            speed_ratio=ratio,
            time_used=round(max(session.import_time_used, 0 if check.speed else used / seconds), 1),
            unsimulated=sum(answer.unsimulated for answer in answers),
        ), None

    failing = [index for index, assessment in enumerate(assessments) if not assessment.passed]
    first = failing[0]
    parts = [
        evidence.describe_case(check, check.cases[first], answers[first], assessments[first]),
        evidence.describe_printed(reply.printed),
    ]
    attempt = Attempt(check, answers, assessments)
    share = (
        1 - len(failing) / len(answers) if config.policy.partial_credit and not check.speed else 0
    )
    result = result_of(
        check,
        "failed",
        points=math.floor(100 * share * check.points) / 100,
        evidence="\n".join(filter(None, parts)),
        failing_case=first,
        nearness=nearness,
        signature=_signature(attempt, failing),
    )
    return result, attempt


def _lost(
    check: RecordedCheck, lost: WorkerLostError, seconds: float, config: Config
) -> CheckResult:
    if lost.cause == "deadline":
        return _out_of_time(check, config)
    hints = [check.timeout_hint] if lost.cause == "time" and check.timeout_hint else []
    running = evidence.describe_input(check.cases[lost.case]).partition("\n")[2]
    return result_of(
        check,
        "failed",
        advice=[evidence.describe_loss(lost, seconds, config.limits), *hints],
        evidence=f"The input at that moment\n{running}",
        failing_case=lost.case,
        signature=lost.cause,
    )


def _out_of_time(check: RecordedCheck, config: Config) -> CheckResult:
    reason = evidence.describe_loss(WorkerLostError("deadline", 0, ""), 0, config.limits)
    return result_of(check, "not run", advice=[reason])


def _signature(attempt: Attempt, failing: list[int]) -> str:
    """The first wrong answers as they print, which rounds away differences of spelling."""
    shown = []
    for index in failing[:_SIGNATURE_CASES]:
        found = attempt.assessments[index]
        shown.append((index, found.fault.message if found.fault else show(found.gap.actual)))
    return hashlib.sha256(ascii(shown).encode()).hexdigest()[:12]


_REPEATS = 3


def calibration_seconds() -> float:
    return statistics.median(_time_workload() for _ in range(_REPEATS))


def _time_workload() -> float:
    started = time.thread_time()
    counts: dict[tuple[int, int], int] = {}
    state = 1
    for _ in range(100_000):
        previous, state = state, (state * 75 + 74) % 65537
        pair = previous % 61, state % 67
        counts[pair] = counts.get(pair, 0) + 1
    # Some systems count CPU time in steps as long as the whole workload.
    return max(time.thread_time() - started, 0.005)
