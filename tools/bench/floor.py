"""The students' code alone: imports and calls on ready-made inputs, in a warm process."""

import contextlib
import functools
import gc
import time
import warnings
from typing import Any

import msgspec

from bench.usual_checks import module_of
from gradeprop.model import codec
from gradeprop.model.recording import Recording
from gradeprop.torch_probes.gradients import gradients
from gradeprop.worker.observing import Libraries


def seconds_alone(recording: Recording, sources: list[str], passed: list[set[str]]) -> float:
    """For each source, the cases that the judge ran: it skips a check whose base has failed."""
    warnings.simplefilter("ignore")
    Libraries(msgspec.structs.replace(recording.setup, bannable=()))  # It warms them.
    functions = {
        c.id: getattr(module_of(c.code.name, c.code.source), c.code.name) for c in recording.checks
    }
    gc.freeze()  # Collections would otherwise walk the libraries, and inflate the floor.
    seconds = 0.0
    for source, has_passed in zip(sources, passed):
        started = time.process_time()
        solution = module_of(recording.name, source)
        seconds += time.process_time() - started
        for check in recording.checks:
            if check.base and check.base not in has_passed:
                continue
            observe: Any = functools.partial(functions[check.id], solution)
            if "gradient" in check.kinds:
                observe = functools.partial(_gradients, observe, check.kinds["gradient"])
            for inputs in [codec.decode_live(case.inputs) for case in check.cases]:
                started = time.process_time()
                with contextlib.suppress(Exception):
                    observe(**inputs)
                seconds += time.process_time() - started
    return seconds


def _gradients(observe: Any, constants: list[str], /, **inputs: Any) -> None:
    gradients(observe, inputs, constants)
