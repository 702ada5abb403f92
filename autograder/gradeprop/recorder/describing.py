"""The job of describing the grader: what its libraries offer, and what they import on first use.

torch imports SymPy on its first attention with a padding mask, which takes a third of a second, and
more for its first optimizer. Each worker would do so anew, and on the student's clock.
"""

import gc
import sys
from collections.abc import Callable
from typing import Any

import msgspec

from gradeprop.grader_rules.libraries import describe_grader
from gradeprop.model.messages import Load, Run, Setup
from gradeprop.recorder.jobs import Described, serve_job
from gradeprop.worker.observing import Libraries
from gradeprop.worker.serving import Runner


def describe(setup: Setup, wait_for: Callable[[Any], Any], say: object) -> Described:
    runner = Runner(Libraries(setup))
    libraries = msgspec.msgpack.encode(describe_grader(setup.packages))
    known = set(sys.modules)
    for request in wait_for(list[Load | Run]):
        runner.handle(request)
    # A module is listed once it has loaded. Starting with an inner one could meet a cycle.
    outermost_first = (name for name in reversed(sys.modules) if name not in known)
    late = tuple(name for name in outermost_first if name.partition(".")[0] in setup.packages)
    return Described(libraries, late)


if __name__ == "__main__":
    gc.disable()
    serve_job(describe)
