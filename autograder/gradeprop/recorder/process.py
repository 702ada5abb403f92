"""The job of recording an assignment."""

import faulthandler
import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from gradeprop.errors import Problems
from gradeprop.model.messages import Setup
from gradeprop.recorder.dependencies import keeping_analyses
from gradeprop.recorder.drawing import warm_hypothesis
from gradeprop.recorder.jobs import Failed, Progress, Record, Recorded, serve_job
from gradeprop.recorder.recording import Recorder
from gradeprop.recorder.workspace import Workspace
from gradeprop.worker.observing import Libraries

_STUCK_SECONDS = 300
_RECORDING_MB = 1500


def record(setup: Setup, wait_for: Callable[[Any], Any], say: Callable[[object], None]) -> object:
    try:
        libraries = Libraries(setup)
    except Exception as error:
        where = wait_for(Record).sources.assignment.config_file
        return Failed([f"{where}: importing the packages raised {type(error).__name__}: {error}"])
    warm_hypothesis()
    gc.freeze()  # Each collection would walk the libraries.
    gc.enable()
    job: Record = wait_for(Record)
    _cap_memory(job.config.limits.memory_mb)

    def on_start(name: str, total: int) -> None:
        faulthandler.dump_traceback_later(_STUCK_SECONDS + 10 * len(job.seeds), exit=True)
        say(Progress(name, total))

    problems, workspace = Problems(), Workspace(job.sources, libraries, Path(job.scratch))
    with keeping_analyses(job.sources.assignment.cache_folder):
        recorder = Recorder(workspace, job.config, problems, job.exercises)
    public, *graders = recorder.editions(job.seeds, on_start)
    workspace.enter(None)
    if problems.messages:
        return Failed(problems.messages)
    declared, root = recorder.declared, job.sources.root + os.sep
    for path in job.sources.assignment.drawn_folder.glob("*.msgpack"):
        if path.stem not in declared.by_name:
            path.unlink()
    editions = [[check for check in public if not check.hidden], *graders]
    return Recorded(
        list(map(recorder.assembled, editions)),
        [found._replace(where=found.where.removeprefix(root)) for found in declared.mistakes],
        [found._replace(where=found.where.removeprefix(root)) for found in declared.equivalents],
        [found._replace(where=found.where.removeprefix(root)) for found in declared.variants],
    )


def _cap_memory(megabytes: int) -> None:
    """A mistake that eats memory must meet a MemoryError, and not take the machine down."""
    if sys.platform == "linux":
        process = psutil.Process()
        cap = process.memory_info().data + (megabytes + _RECORDING_MB) * 2**20
        if not 0 < process.rlimit(psutil.RLIMIT_DATA)[0] < cap:
            process.rlimit(psutil.RLIMIT_DATA, (cap, cap))


if __name__ == "__main__":
    gc.disable()
    serve_job(record)
