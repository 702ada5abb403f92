"""The calls that a check makes to the student's code, as Python that is ready to paste."""

import contextlib
import functools
import inspect
import io
import math
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gradeprop.kinds.match import Function
from gradeprop.locating.trials import Trials
from gradeprop.model import codec
from gradeprop.model.trees import Path, at, leaves

_MAX_CALLS = 3
# A longer argument is taken from `failing_input`.
_MAX_CHARACTERS = 240
_WIDTH = 84


class ShownCall(NamedTuple):
    text: str
    within: Path
    printed: str


@dataclass
class _Call:
    # Lines of Python; None if an argument cannot be written down.
    lines: list[str] | None
    result: Any = None
    printed: str = ""
    has_returned: bool = False


class _UnwritableError(Exception):
    pass


def shown_call(trials: Trials, module: types.ModuleType, case: int) -> ShownCall:
    """The one call whose result is wrong or, if that cannot be told, all of them."""
    # A literal is contiguous, so it will do only if contiguous inputs fail too.
    inputs = (leaves(codec.decode(trials.cases[n].inputs)) for n in trials.failing)
    only_strided = all(any(codec.is_strided(leaf) for _, leaf in parts) for parts in inputs)
    spy, output = _Spy(module, trials.request.check, only_strided), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        trials.answer(case, around=functools.partial(spy.around, output))
    calls, within = spy.calls, ()
    path = trials.assessments[case].gap.path if "gradient" not in trials.request.kinds else None
    if calls and not calls[-1].has_returned:
        calls = calls[-1:]
    elif trials.kind.compares_values and path is not None:
        for start in (path[:length] for length in range(min(len(path), 2) + 1)):
            with contextlib.suppress(LookupError, TypeError):
                if found := [call for call in calls if call.result is at(spy.observed, start)]:
                    calls, within = found[-1:], start
                    break
        else:
            calls = [call for call in calls if _holds(call.result, spy.observed, path)][-1:]
    if not 0 < len(calls) <= _MAX_CALLS or any(call.lines is None for call in calls):
        return ShownCall("", (), output.getvalue())
    lines = [line for call in calls for line in call.lines or ()]
    setup = dict.fromkeys(line for line in lines if line.startswith(("inputs = ", "model = ")))
    text = "\n".join([*setup, *(line for line in lines if line not in setup)])
    return ShownCall(text, within, "".join(call.printed for call in calls))


def _holds(result: Any, observed: Any, path: Path) -> bool:
    """Whether the check has only given a label to a part of the result."""
    try:
        return any(leaf is at(observed, path) for _, leaf in leaves(result))
    except (LookupError, TypeError):
        return False


class _Spy:
    """It stands for the solution, and notes what the check asks of it."""

    def __init__(self, module: types.ModuleType, check: str, needs_strides: bool) -> None:
        self._module, self._check, self._needs_strides = module, check, needs_strides
        self.calls: list[_Call] = []
        self.observed: Any = None
        self._is_inside = False

    def around(self, output: io.StringIO, observe: Any) -> Function:
        def call(**inputs: Any) -> Any:
            if self.calls:  # A kind of check may call it again, on other inputs.
                return observe(**inputs)
            self._inputs, self._output = inputs, output
            self.observed = observe.func(_Solution(self._module, self), **inputs)
            return self.observed

        return call

    def noting(self, name: str, function: Any, setup: Any, /, *args: Any, **kwargs: Any) -> Any:
        """`setup` gives the lines that must come first."""
        if self._is_inside:
            return function(*args, **kwargs)
        try:
            lines: list[str] | None = [*setup(), self._written(name, function, args, kwargs)]
        except _UnwritableError:
            lines = None
        if lines and any('inputs["' in line for line in lines):
            lines.insert(0, f'inputs = gradeprop.failing_input("{self._check}")')
        self.calls.append(call := _Call(lines))
        start, self._is_inside = self._output.tell(), True
        try:
            call.result, call.has_returned = function(*args, **kwargs), True
        finally:
            self._is_inside, call.printed = False, self._output.getvalue()[start:]
        return call.result

    def make(self, name: str, kind: type, /, *args: Any, **kwargs: Any) -> Any:
        """A torch module, whose methods are noted in their turn."""
        model = kind(*args, **kwargs)

        def setup() -> Iterator[str]:
            made, own = self._written(name, kind, args, kwargs), dict(model.named_parameters())
            for key, value in self._inputs.items():
                if isinstance(value, dict) and value and value.keys() <= own.keys():
                    yield f"model = gradeprop.load_weights({made}, {self._literal(value, key)})"
                    return
            raise _UnwritableError

        for method, function in vars(kind).items():
            if isinstance(function, types.FunctionType) and method[0] != "_":
                label = "model" if method == "forward" else f"model.{method}"
                noted = functools.partial(self.noting, label, getattr(model, method), setup)
                object.__setattr__(model, method, noted)
        return model

    def _written(self, name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> str:
        named = [("", value) for value in args]
        with contextlib.suppress(TypeError, ValueError):
            parameters = list(inspect.signature(function).parameters.values())[: len(args)]
            if [p.kind for p in parameters] == [inspect.Parameter.POSITIONAL_OR_KEYWORD] * len(
                args
            ):
                # A None that only holds the place for a later argument need not be named.
                pairs = zip(parameters, args)
                named = [
                    (f"{p.name}=", v) for p, v in pairs if v is not None or p.default is not None
                ]
        named += [(f"{key}=", value) for key, value in kwargs.items()]
        parts = [label + self._literal(value) for label, value in named]
        one_line = f"{name}({', '.join(parts)})"
        if len(one_line) <= _WIDTH or name[0].isupper():
            return one_line
        return f"{name}(\n" + ",\n".join(f"    {part}" for part in parts) + ")"

    def _literal(self, value: Any, key: str = "") -> str:
        size = sum(math.prod(getattr(leaf, "shape", ())) for _, leaf in leaves(value))
        is_strided = self._needs_strides and any(_is_strided(leaf) for _, leaf in leaves(value))
        with contextlib.suppress(_UnwritableError):
            if (
                size <= _MAX_CHARACTERS
                and not is_strided
                and len(text := _literal(value)) <= _MAX_CHARACTERS
            ):
                return text
        if key := key or next((k for k, given in self._inputs.items() if given is value), ""):
            return f'inputs["{key}"]'
        raise _UnwritableError


class _Solution:
    def __init__(self, module: types.ModuleType, spy: _Spy) -> None:
        self._module, self._spy = module, spy

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._module, name)
        if isinstance(found, type):
            torch = sys.modules.get("torch")
            if torch and issubclass(found, torch.nn.Module):
                return functools.partial(self._spy.make, name, found)
            # What is done with its instances cannot be followed.
            self._spy.calls.append(_Call(None, has_returned=True))
            return found
        return functools.partial(self._spy.noting, name, found, list) if callable(found) else found


def _literal(value: Any) -> str:
    if codec.is_tensor(value) or isinstance(value, np.ndarray):
        return _array_literal(value)
    if type(value) is dict:
        return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    if type(value) in (list, tuple):
        items = ", ".join(map(_literal, value))
        return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, float | np.floating):
        return str(value) if math.isfinite(value) else f'float("{value}")'
    if isinstance(value, str):  # An accent that stands alone would be lost in pasting.
        return (
            repr(value) if all(map(str.isalnum, filter(lambda c: c > "~", value))) else ascii(value)
        )
    if type(value) in (int, bool, bytes, type(None)):
        return repr(value)
    raise _UnwritableError


def _is_strided(value: Any) -> bool:
    return not value.is_contiguous() if codec.is_tensor(value) else codec.is_strided(value)


def _array_literal(value: Any) -> str:
    array, is_tensor = codec.decode(codec.encode(value)), codec.is_tensor(value)
    if not isinstance(array, np.ndarray) or not array.size or array.dtype.kind == "c":
        raise _UnwritableError

    def numbers(part: Any) -> str:
        if np.ndim(part):
            return f"[{', '.join(map(numbers, part))}]"
        return _literal(part if array.dtype.kind == "f" else part.item())

    library, dtype = "torch" if is_tensor else "np", codec.dtype_name(array.dtype)
    is_default = dtype in ("bool", "int64", "float32" if is_tensor else "float64")
    options = "" if is_default else f", dtype={library}.{dtype}"
    options += ", requires_grad=True" * bool(getattr(value, "requires_grad", False))
    return (
        f"{library}.{'tensor' if is_tensor else 'array'}({numbers(np.asarray(array)[()])}{options})"
    )
