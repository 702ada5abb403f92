"""The calls that the reference makes to earlier exercises' functions while it answers a check.

By replaying them, the judge learns on which cases a student's earlier function is wrong.
"""

import contextlib
import functools
import types
from collections.abc import Callable, Collection, Sequence
from typing import Any

from gradeprop.errors import ProbeError
from gradeprop.model import codec
from gradeprop.model.recording import Case, EarlierCall
from gradeprop.recorder.cases import rough_case
from gradeprop.recorder.workspace import Answers
from gradeprop.worker.observing import LoadedSolution

_CALLS_FOR_EACH_CASE = 8
_MAX_BYTES = 2**14


def earlier_calls(
    reference: Answers, loaded: LoadedSolution, names: Collection[str], cases: Sequence[Case]
) -> list[EarlierCall]:
    found: dict[bytes, EarlierCall] = {}
    of_this_case: list[tuple[str, Case]] = []

    def noting(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        inputs = b""
        if len(of_this_case) < _CALLS_FOR_EACH_CASE:
            with contextlib.suppress(TypeError, OverflowError):  # Not plain data.
                inputs = codec.encode_exactly({"name": name, "args": args, "kwargs": kwargs})
        result = function(*args, **kwargs)
        if 0 < len(inputs) <= _MAX_BYTES:
            with contextlib.suppress(ProbeError):
                of_this_case.append((name, rough_case(inputs, codec.encode_observed(result))))
        return result

    known = vars(loaded.module)
    functions = {n: f for n in names if isinstance(f := known.get(n), types.FunctionType)}
    spies = [
        (module, name, own)
        for module in (loaded.modules if functions else ())
        for name, own in functions.items()
        if vars(module).get(name) is own
    ]
    for module, name, own in spies:
        setattr(module, name, functools.partial(noting, name, own))
    try:
        for index, case in enumerate(cases if spies else ()):
            reference.bare_answer(case.inputs)
            for name, call in of_this_case:
                found.setdefault(call.inputs, EarlierCall(name, call, [])).cases.append(index)
            of_this_case.clear()
    finally:
        for module, name, own in spies:
            setattr(module, name, own)
    return list(found.values())
