"""The students' code alone: imports and calls on ready-made inputs, in a warm process."""

import contextlib
import functools
import gc
import time
import warnings
from typing import Any

import msgspec

from gradeprop.model import codec
from gradeprop.model.recording import Recording
from gradeprop.torch_probes.gradients import gradients
from gradeprop.worker.loading import module_from_source
from gradeprop.worker.observing import Observer


def seconds_alone(recording: Recording, sources: list[str], passed: list[set[str]]) -> float:
    """For each source, the cases that the judge ran: it skips a check whose base has failed."""
    warnings.simplefilter("ignore")
    Observer(msgspec.structs.replace(recording.setup, bannable=()))  # It warms the libraries.
    functions = module_from_source("checks", recording.setup.observers, "<checks>")
    gc.freeze()  # Collections would otherwise walk the libraries, and inflate the floor.
    seconds = 0.0
    for source, has_passed in zip(sources, passed):
        started = time.process_time()
        solution = module_from_source(recording.name, source, "<submission>")
        seconds += time.process_time() - started
        for check in recording.checks:
            if check.base and check.base not in has_passed:
                continue
            observe: Any = functools.partial(getattr(functions, check.function), solution)
            for inputs in [codec.decode_live(case.inputs) for case in check.cases]:
                started = time.process_time()
                with contextlib.suppress(Exception):
                    if check.probe == "gradient":
                        gradients(observe, inputs, check.constants)
                    else:
                        observe(**inputs)
                seconds += time.process_time() - started
    return seconds
