"""One submission's worker: started when needed, and again after it is lost."""

import math
import time

from gradeprop.errors import SubmissionError
from gradeprop.grading import evidence
from gradeprop.grading.connection import Launcher, Worker, WorkerLostError
from gradeprop.grading.intake import Submission
from gradeprop.grading.watchdog import Allowance
from gradeprop.records.messages import Load, Reply, Run
from gradeprop.records.recording import Recording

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
        self._timeouts = 0
        seconds = self._limits.total_seconds if launcher.has_limits else math.inf
        self.deadline = time.monotonic() + seconds

    @property
    def check_seconds(self) -> float:
        share = 1 if self._timeouts < _PATIENT_TIMEOUTS else _IMPATIENT_SHARE
        return share * self._limits.check_seconds

    def start(self) -> Worker:
        """Raises SubmissionError if the code cannot be imported."""
        if self._submission.problem:
            raise SubmissionError(self._submission.problem)
        if self._worker:
            return self._worker
        seconds = _IMPORT_ALLOWANCE * self._limits.check_seconds
        try:
            worker, folder = self._launcher.launch(self._submission)
            fault = worker.ask(Load(folder), self._allowance(seconds)).fault
        except WorkerLostError as lost:
            self.close(spoiled=True)
            problem = evidence.describe_loss(lost, seconds, self._limits)
            problem += ' Put slow work under `if __name__ == "__main__":`.' * (lost.cause == "time")
        else:
            if not fault:
                self._worker = worker
                return worker
            self.close()
            problem = evidence.describe_fault(fault)
        raise SubmissionError(f"{self._name}.py could not be imported. {problem}")

    def run(self, request: Run, seconds: float, *, is_timed: bool) -> tuple[Reply, float]:
        """The reply, and the seconds that it was charged. Raises WorkerLostError."""
        worker = self.start()
        allowance = self._allowance(seconds)._replace(is_timed=is_timed)
        if request.gpu:  # Starting a GPU takes its own time and memory.
            allowance = allowance._replace(seconds=seconds + 60, memory_mb=math.inf)
        try:
            reply = worker.ask(request, allowance)
        except WorkerLostError as lost:
            self._timeouts += lost.cause == "time"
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
        return Allowance(seconds, self._limits.memory_mb, self.deadline)
