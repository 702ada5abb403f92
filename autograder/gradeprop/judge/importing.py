"""Getting a worker that has imported a solution, without the statements that would prevent it."""

from collections.abc import Callable

from msgspec.structs import replace

from gradeprop.feedback.skipped import stop_as_fault
from gradeprop.model.messages import Fault, Load, Reply
from gradeprop.model.recording import Recording
from gradeprop.model.solution import Solution
from gradeprop.sandbox.connection import Launcher, Worker, WorkerLostError
from gradeprop.sandbox.watchdog import Allowance

# An import may load libraries that no check does.
_IMPORT_ALLOWANCE = 3
# After this many imports, or this share of the total time, the rest of the top level is hurried.
# At twice as much the solution is given up.
_PATIENT_IMPORTS = 50
_PATIENT_SHARE = 0.2


class Importer:
    """Each try is in a new folder, so what a skipped statement did there is gone."""

    def __init__(self, recording: Recording, launcher: Launcher, solution: Solution) -> None:
        self._launcher, self._solution, self._limits = launcher, solution, recording.config.limits
        self.seconds = _IMPORT_ALLOWANCE * self._limits.check_seconds
        own = {solution.filename, *recording.own_files(solution)}
        # It grows by each statement that has to be skipped.
        self.load = Load(
            folder="",
            module=solution.module,
            memory_mb=self._limits.memory_mb,
            given=(*recording.given, *(recording.offered.keys() & solution.files.keys())),
            own=tuple(sorted(name for name in own if name.endswith(".py"))),
            needed=tuple(sorted({name for check in recording.checks for name in check.uses})),
            # Without limits it runs in the student's own folder, where nothing may happen twice.
            can_restart=launcher.has_limits,
            parts=solution.parts,
        )
        self._seconds_lost = 0.0
        self._has_succeeded = False

    def start(
        self, allowance: Callable[[float], Allowance], *, on_gpu: bool = False
    ) -> tuple[Worker, Reply]:
        """The worker is of no use if its reply has a fault. Raises WorkerLostError."""
        while True:
            worker, folder = self._launcher.launch(self._solution, on_gpu=on_gpu)
            try:
                reply = worker.ask(replace(self.load, folder=folder), allowance(self.seconds))
            except WorkerLostError as lost:
                fault = stop_as_fault(lost.cause, self.seconds, self._limits.memory_mb)
                used = self.seconds if lost.cause == "time" else worker.seconds_used
                if lost.cause == "deadline" or not self._will_skip(lost.case, fault, used):
                    raise
                self._launcher.release(spoiled=True)
                continue
            if not (reply.fault and self._will_skip(reply.mark, reply.fault, worker.seconds_used)):
                self._has_succeeded |= not reply.fault
                return worker, reply
            self._launcher.release(spoiled=reply.fault.kind == "memory")

    def _will_skip(self, mark: int, fault: Fault, seconds: float) -> bool:
        """Once the student has been told what was skipped, every worker must skip just that."""
        load = self.load
        self._seconds_lost += seconds
        spent = max(
            (len(load.skip) + 1) / _PATIENT_IMPORTS,
            self._seconds_lost / (_PATIENT_SHARE * self._limits.total_seconds),
        )
        if self._has_succeeded or not mark or mark in load.skip:
            return False
        if load.hurry_after and spent > 2:
            return False
        hurry_after = load.hurry_after or (mark if spent >= 1 else 0)
        self.load = replace(load, skip=load.skip | {mark: fault}, hurry_after=hurry_after)
        return True
