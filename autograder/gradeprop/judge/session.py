"""One submission's worker: started when needed, and again after it is lost."""

import functools
import math
import platform
import shutil
import sys
from pathlib import Path

from gradeprop.errors import SubmissionError
from gradeprop.feedback import text as evidence
from gradeprop.judge.intake import Submission
from gradeprop.model.messages import Load, Reply, Run
from gradeprop.model.recording import RecordedCheck, Recording
from gradeprop.sandbox.connection import Launcher, Worker, WorkerLostError
from gradeprop.sandbox.watchdog import Allowance, awake_seconds

# An import may load libraries that no check does.
_IMPORT_ALLOWANCE = 3
# Code that is endless everywhere must still get all its results in good time.
_PATIENT_TIMEOUTS = 12
_IMPATIENT_SHARE = 0.25


class Session:
    def __init__(self, recording: Recording, launcher: Launcher, submission: Submission) -> None:
        self._name, self._limits = recording.name, recording.config.limits
        self._launcher, self._submission = launcher, submission
        self._worker: Worker | None = None
        self._on_gpu = False
        # The exercise of each check that has run out of time.
        self.timed_out: list[str] = []
        # The share of its time limit that importing the code took.
        self.import_time_used = 0.0
        seconds = self._limits.total_seconds if launcher.has_limits else math.inf
        self._deadline = awake_seconds() + seconds

    @property
    def is_out_of_time(self) -> bool:
        return awake_seconds() > self._deadline

    def seconds_for(self, check: RecordedCheck) -> float:
        """An exercise that has never run out of time always gets all of it."""
        is_hopeless = len(self.timed_out) >= _PATIENT_TIMEOUTS and check.exercise in self.timed_out
        share = _IMPATIENT_SHARE if is_hopeless else 1
        return share * self._limits.check_seconds * check.time_factor

    def start(self) -> Worker:
        """Raises SubmissionError if the code cannot be imported."""
        if self._submission.problem:
            raise SubmissionError(self._submission.problem)
        if self._worker:
            return self._worker
        seconds = _IMPORT_ALLOWANCE * self._limits.check_seconds
        try:
            worker, folder = self._launcher.launch(self._submission, on_gpu=self._on_gpu)
            fault = worker.ask(Load(folder, self._limits.memory_mb), self._allowance(seconds)).fault
        except WorkerLostError as lost:
            self.close(spoiled=True)
            problem = evidence.describe_loss(lost, seconds, self._limits)
            problem += ' Put slow work under `if __name__ == "__main__":`.' * (lost.cause == "time")
        else:
            if not fault:
                self._worker, self.import_time_used = worker, worker.seconds_used / seconds
                return worker
            self.close()
            problem = evidence.describe_fault(fault)
        raise SubmissionError(f"{self._name}.py could not be imported. {problem}")

    def run(self, request: Run, seconds: float, *, is_timed: bool) -> tuple[Reply, float]:
        """The reply, and the seconds that it was charged. Raises WorkerLostError."""
        on_gpu = bool(request.gpu) and (request.gpu != "auto" or _may_have_gpu())
        if on_gpu != self._on_gpu:
            self.close()
            self._on_gpu = on_gpu
        worker = self.start()
        allowance = self._allowance(seconds)._replace(is_timed=is_timed)
        if request.gpu and not on_gpu:
            allowance = _for_a_gpu(allowance)
        try:
            reply = worker.ask(request, allowance)
        except WorkerLostError:
            self.close(spoiled=True)
            raise
        used = worker.seconds_used
        if reply.fault and reply.fault.kind == "memory":
            self.close(spoiled=True)
        return reply, used

    def close(self, *, spoiled: bool = False) -> None:
        self._worker = None
        self._launcher.release(spoiled=spoiled)

    def _allowance(self, seconds: float) -> Allowance:
        allowance = Allowance(seconds, self._limits.memory_mb, self._deadline)
        return _for_a_gpu(allowance) if self._on_gpu else allowance


def _for_a_gpu(allowance: Allowance) -> Allowance:
    """Starting one takes its own time and memory."""
    return allowance._replace(seconds=allowance.seconds + 60, memory_mb=math.inf)


@functools.cache
def _may_have_gpu() -> bool:
    """Asking torch would take another worker, and seconds, on every machine that has none."""
    is_apple = sys.platform == "darwin" and platform.machine() == "arm64"
    devices = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")
    return is_apple or bool(shutil.which("nvidia-smi")) or any(Path(d).exists() for d in devices)
