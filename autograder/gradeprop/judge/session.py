"""One solution's verdicts: from those that are kept, or else from a worker started when needed."""

import functools
import math
import platform
import shutil
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gradeprop.errors import is_leaving_debugger
from gradeprop.feedback.skipped import notes_on
from gradeprop.files import environment_digest, key_of
from gradeprop.judge.importing import Importer
from gradeprop.judge.verdicts import (
    KeptVerdicts,
    Verdict,
    answers_in,
    marshalled,
    prepared,
    sharing_with,
    verdict_on,
)
from gradeprop.model.cells import CellMap
from gradeprop.model.messages import STAND_IN_FILE, Answer, Explain, Reply, Run, Skipped
from gradeprop.model.recording import RecordedCheck, Recording
from gradeprop.model.report import Explanation, Failure, Stop
from gradeprop.model.solution import Solution
from gradeprop.sandbox.connection import Launcher, Worker, WorkerLostError
from gradeprop.sandbox.watchdog import MAX_PROCESSES, Allowance, awake_seconds

# Code that is endless everywhere must still get all its results in good time.
_PATIENT_TIMEOUTS = 12
_IMPATIENT_SHARE = 0.25
_TIME_TO_SPARE = 0.4
# An explanation's work is counted, not timed. This many times a check's time only ends a runaway.
_EXPLAINING = 2
# After so many workers are lost in explaining, nothing more is explained.
_MOST_LOST = 3


class _NotImportedError(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class Session:
    """`gpu` names the real device for the checks that want one."""

    def __init__(
        self,
        recording: Recording,
        launcher: Launcher,
        solution: Solution,
        gpu: str | None = None,
        kept: KeptVerdicts | None = None,
    ) -> None:
        self._recording, self._limits = recording, recording.config.limits
        self._launcher, self._solution, self._gpu, self._kept = launcher, solution, gpu, kept
        self._importer = Importer(recording, launcher, solution)
        self.cells = CellMap(solution.filename, solution.files.get(solution.filename, b""))
        self._worker: Worker | None = None
        # The lines that the last import left out, and all that the student is to be told of.
        self._lines_left_out: list[Skipped] = []
        self._lines_to_tell: list[Skipped] = []
        self._on_gpu = self._has_seen_hidden = self._is_explaining = False
        self._explanations_lost = 0
        # The exercise of each check that has run out of time.
        self.timed_out: list[str] = []
        # The share of its time limit that importing the code took.
        self.import_time_used = 0.0
        # The keys of the runs that left state in this worker, had none been skipped.
        self._history: list[str] = []
        # Those of them that were skipped, and must be made up for before another check runs.
        self._skipped: list[tuple[RecordedCheck, tuple[str, ...], float]] = []
        # By the id of its base, each check that can share that one's calls.
        self._sharing = {c.base: c for c in recording.checks if prepared(c).kind.shares_calls}
        # The check, and its stand-ins, for which the worker holds answers.
        self._shared_for: tuple[str, tuple[str, ...]] | None = None
        seconds = self._limits.total_seconds if launcher.has_limits else math.inf
        self._deadline = awake_seconds() + seconds

    @functools.cached_property
    def import_verdict(self) -> Verdict:
        needed = self._importer.load.needed
        key = key_of(self._shared_key, self._part_for(None), needed) if self._kept else ""
        if not (self._kept and (verdict := self._kept.get(key))):
            try:
                used = (self._worker or self._start()).seconds_used
                verdict = Verdict(
                    "passed", time_used=used / self._importer.seconds, skipped=self._lines_left_out
                )
            except _NotImportedError as error:
                verdict = error.verdict
            if self._kept:
                self._kept.put(key, verdict)
        self.import_time_used = verdict.time_used
        self._lines_to_tell += verdict.skipped
        return verdict

    @property
    def notes(self) -> list[str]:
        """What the student is told of importing their code."""
        return notes_on(self._lines_to_tell, self.cells)

    def verdict(self, check: RecordedCheck, stand_ins: tuple[str, ...]) -> Verdict:
        seconds = self.seconds_for(check)
        key = self._key(check, stand_ins, seconds)
        if self._kept and (verdict := self._kept.get(key)):
            self._deadline -= verdict.seconds
            self._skipped += [(check, stand_ins, seconds)] * verdict.changed_state
        else:
            while self._skipped:
                self._run(*self._skipped.pop(0))
            verdict = self._run(check, stand_ins, seconds)
            if self._kept:
                self._kept.put(key, verdict)
        self._has_seen_hidden |= check.hidden
        if not self._has_seen_hidden:  # A function may import a helper when it is called.
            self._lines_to_tell += verdict.skipped
        self._history += [key] * verdict.changed_state
        if verdict.ended_worker:
            self.close()
        stop = verdict.failure and verdict.failure.stop
        self.timed_out += [check.exercise] * bool(stop and stop.cause == "time")
        return verdict

    def answers(self, check: RecordedCheck, stand_ins: tuple[str, ...]) -> list[Answer]:
        """As they come, unjudged and not kept. There are none if the worker is lost."""
        banned = self._recording.config.exercises[check.exercise].banned
        request = prepared(check).request(banned, **self._standing_in(stand_ins))
        try:
            reply, _ = self._ask(request, self.seconds_for(check), is_timed=False)
        except (WorkerLostError, _NotImportedError):
            self._release(spoiled=True)
            return []
        is_started = not (reply.fault and reply.fault.kind == "not_started")
        return answers_in(check, reply) if is_started else []

    def explanation(
        self,
        check: RecordedCheck,
        request: Explain,
        stand_ins: tuple[str, ...],
        judge: Callable[[Reply], Explanation | None],
    ) -> Explanation | None:
        """Only once every verdict is final, since the code is run with changes."""
        run = replace(request.run, **self._standing_in(stand_ins))
        request, source = replace(request, run=run), stand_ins and self._recording.stand_in_source
        key = self._kept and key_of(
            self._shared_key,
            self._digest,
            (prepared(check).key, check.edges, check.secret_cases),
            self._recording.given_to(check),
            replace(request, run=Run("", b"", banned=run.banned, stand_ins=stand_ins)),
            source,
        )
        if self._kept and key and (kept := self._kept.get(key)):
            return kept.explanation
        # A changed version may run on, or fill the memory. Then the code is only looked at.
        tries = [request, replace(request, budget=0)]
        for asked in tries if request.endless_case is None else tries[:1]:
            if awake_seconds() > self._deadline or self._explanations_lost >= _MOST_LOST:
                return None
            if reply := self._ask_to_explain(asked):
                break
        explanation = judge(reply) if reply else None
        if self._kept and key:
            self._kept.put(key, Verdict("failed", explanation=explanation))
        return explanation

    def _ask_to_explain(self, request: Explain) -> Reply | None:
        """A new worker has seen no hidden input, and holds nothing that a check has left."""
        if not self._is_explaining:
            self.close()
            self._is_explaining, self._on_gpu = True, False
        try:
            worker = self._worker or self._start()
            return worker.ask(request, self._allowance(_EXPLAINING * self._limits.check_seconds))
        except (WorkerLostError, _NotImportedError):
            self._explanations_lost += 1
            self._release(spoiled=True)
            return None

    def seconds_for(self, check: RecordedCheck) -> float:
        """An exercise that has never run out of time always gets all of it."""
        is_hopeless = len(self.timed_out) >= _PATIENT_TIMEOUTS and check.exercise in self.timed_out
        share = _IMPATIENT_SHARE if is_hopeless else 1
        own = prepared(check).kind.seconds()
        return share * (own or self._limits.check_seconds) * check.time_factor

    def close(self) -> None:
        self._history, self._skipped = [], []
        self._release(spoiled=False)

    def _key(self, check: RecordedCheck, stand_ins: tuple[str, ...], seconds: float) -> str:
        if not self._kept:
            return ""
        return key_of(
            self._shared_key,
            self._part_for(check),
            prepared(check).key,
            (added := self._sharing_check(check)) and prepared(added).key,
            self._recording.given_to(check),
            self._recording.config.exercises[check.exercise].banned,
            stand_ins and (stand_ins, self._recording.stand_in_source),
            seconds,
            self._history,
            # What was said after hidden inputs must not be taken for what may be shown.
            self._has_seen_hidden and not check.hidden,
        )

    def _part_for(self, check: RecordedCheck | None) -> str:
        return self._kept.part_of(check) if self._kept and self._kept.part_of else self._digest

    @functools.cached_property
    def _shared_key(self) -> str:
        setup = self._recording.setup
        return key_of(environment_digest(), setup.packages, setup.preload, self._limits)

    @functools.cached_property
    def _digest(self) -> str:
        return self._recording.trimmed(self._solution).digest()

    def _run(self, check: RecordedCheck, stand_ins: tuple[str, ...], seconds: float) -> Verdict:
        if awake_seconds() > self._deadline:
            return self._stopped(WorkerLostError("deadline", 0), 0)
        if self._is_explaining:  # No verdict comes from a worker that has run changed code.
            self._release(spoiled=False)
            self._is_explaining = False
        started = awake_seconds()
        try:
            verdict = self._replay(check, stand_ins, seconds)
        except _NotImportedError as error:
            verdict = error.verdict
        except Exception as error:
            if is_leaving_debugger(error):
                raise
            verdict = Verdict("grader error", staff_trace=traceback.format_exc(), ended_worker=True)
        if verdict.ended_worker:
            self._release(spoiled=True)
        return replace(verdict, seconds=awake_seconds() - started)

    def _replay(self, check: RecordedCheck, stand_ins: tuple[str, ...], seconds: float) -> Verdict:
        """A check and its gradients can share each forward pass. That counts only if it passes,
        and with time to spare; anything else is found out again in the plain way."""
        added, options = self._sharing_check(check), dict[str, Any]()
        if self._shared_for == (check.id, stand_ins):
            options = {"takes_shared": True}
        elif added:
            options = sharing_with(check, added)
        self._shared_for = None
        verdict, has_shared = self._ask_and_judge(check, stand_ins, seconds, options)
        if not has_shared:
            return verdict
        if verdict.status == "passed" and verdict.time_used <= _TIME_TO_SPARE:
            self._shared_for = (
                (added.id, stand_ins) if added and not verdict.changed_state else None
            )
            return verdict
        if verdict.ended_worker:
            self._release(spoiled=True)
        again, _ = self._ask_and_judge(check, stand_ins, seconds, {})
        return replace(
            again,
            skipped=verdict.skipped + again.skipped,
            changed_state=again.changed_state or verdict.changed_state,
            ended_worker=again.ended_worker or verdict.ended_worker,
        )

    def _sharing_check(self, check: RecordedCheck) -> RecordedCheck | None:
        """After a time-out nothing is shared, or endless code would take twice the time."""
        is_alone = self.timed_out or prepared(check).kind.has_large_cases
        return None if is_alone else self._sharing.get(check.id)

    def _ask_and_judge(
        self,
        check: RecordedCheck,
        stand_ins: tuple[str, ...],
        seconds: float,
        options: dict[str, Any],
    ) -> tuple[Verdict, bool]:
        """And whether a shared call had a part in it."""
        kind = prepared(check).kind
        request = prepared(check).request(
            self._recording.config.exercises[check.exercise].banned,
            gpu=self._gpu if check.on_gpu else None,
            **self._standing_in(stand_ins),
            **options,
        )
        unit = kind.unit_seconds() * len(check.cases) if kind.is_timed else 0
        seconds = kind.figure_limit() * unit if unit else seconds
        try:
            reply, used = self._ask(request, seconds, is_timed=kind.is_timed)
        except WorkerLostError as lost:
            has_shared = min(request.shared_cases, default=math.inf) <= lost.case
            return self._stopped(lost, seconds, check), has_shared
        if kind.is_timed and used > seconds:
            return self._stopped(
                WorkerLostError("time", len(check.cases) - 1), seconds, check
            ), False
        verdict = verdict_on(check, reply)
        return replace(
            verdict,
            figure=round(used / unit, 2) if unit and verdict.status == "passed" else verdict.figure,
            time_used=0 if unit else used / seconds,
            skipped=reply.skipped,
            changed_state=reply.changed_state,
            ended_worker=bool(reply.fault and reply.fault.kind == "memory"),
        ), reply.has_shared

    def _standing_in(self, names: tuple[str, ...]) -> dict[str, Any]:
        code = marshalled(self._recording.stand_in_source, STAND_IN_FILE) if names else b""
        return {"stand_ins": names, "stand_in_code": code}

    def _ask(self, request: Run, seconds: float, *, is_timed: bool) -> tuple[Reply, float]:
        """The reply, and the seconds that it was charged. Raises WorkerLostError."""
        on_gpu = bool(request.gpu) and (request.gpu != "auto" or _may_have_gpu())
        if on_gpu != self._on_gpu:
            self._release(spoiled=False)
            self._on_gpu = on_gpu
        worker = self._worker or self._start()
        allowance = self._allowance(seconds)._replace(is_timed=is_timed)
        if request.gpu and not on_gpu:
            allowance = _for_a_gpu(allowance)
        return worker.ask(request, allowance), worker.seconds_used

    def _start(self) -> Worker:
        solution, seconds = self._solution, self._importer.seconds
        try:
            worker, reply = self._importer.start(self._allowance, on_gpu=self._on_gpu)
        except WorkerLostError as lost:
            self._release(spoiled=True)
            failure = Failure(stop=self._stop(lost, seconds), importing=solution.filename)
            verdict = Verdict("not run" if lost.cause == "deadline" else "failed", failure)
            raise _NotImportedError(verdict) from None
        if reply.fault:
            self._release(spoiled=False)
            failure = Failure(fault=reply.fault, importing=solution.filename)
            raise _NotImportedError(Verdict("failed", failure))
        self._worker, self._lines_left_out = worker, reply.skipped
        return worker

    def _release(self, *, spoiled: bool) -> None:
        self._worker = self._shared_for = None
        self._launcher.release(spoiled=spoiled)

    def _allowance(self, seconds: float) -> Allowance:
        allowance = Allowance(seconds, self._limits.memory_mb, self._deadline)
        return _for_a_gpu(allowance) if self._on_gpu else allowance

    def _stopped(
        self, lost: WorkerLostError, seconds: float, check: RecordedCheck | None = None
    ) -> Verdict:
        stop = self._stop(lost, seconds)
        if not check or lost.cause == "deadline":
            return Verdict("not run", Failure(stop=stop), ended_worker=bool(check))
        failure = Failure(case=lost.case, inputs=check.cases[lost.case].inputs, stop=stop)
        return Verdict("failed", failure, signature=lost.cause, ended_worker=True)

    def _stop(self, lost: WorkerLostError, seconds: float) -> Stop:
        limits = {
            "time": seconds,
            "deadline": self._limits.total_seconds,
            "memory": self._limits.memory_mb,
            "processes": MAX_PROCESSES,
        }
        return Stop(lost.cause, limits.get(lost.cause, 0), lost.detail)


def _for_a_gpu(allowance: Allowance) -> Allowance:
    """Starting one takes its own time and memory."""
    return allowance._replace(seconds=allowance.seconds + 60, memory_mb=math.inf)


@functools.cache
def _may_have_gpu() -> bool:
    """Asking torch would take another worker, and seconds, on every machine that has none."""
    is_apple = sys.platform == "darwin" and platform.machine() == "arm64"
    devices = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")
    return is_apple or bool(shutil.which("nvidia-smi")) or any(Path(d).exists() for d in devices)
