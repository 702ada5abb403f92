"""Gradients of an observation with respect to its inputs."""

import functools
import operator
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from gradeprop.errors import ProbeError
from gradeprop.model import codec
from gradeprop.model.precision import upstream_values
from gradeprop.model.trees import leaves, map_leaves, path_name
from gradeprop.torch_probes.private import run_engine

Tensors = tuple[torch.Tensor, ...]

_UPSTREAM = torch.tensor(upstream_values(4099))
_STEPS, _SLOPE_SHARE = (2.0**-6, 2.0**-9), 0.05
_CONFIRMATIONS = 24


def is_differentiable(value: object) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def gradients(
    observe: Callable[..., Any], inputs: dict[str, Any], constants: Collection[str]
) -> tuple[dict[str, torch.Tensor], list[str], int]:
    """The gradient for each input by name, those that the graph did not reach, and how many
    results there were."""
    tracked, variables = dict(inputs), {}
    for name, value in inputs.items():
        if name in constants:
            continue
        if is_differentiable(value):
            tracked[name] = variables[name] = torch.nn.Parameter(value)
        elif isinstance(value, dict | list | tuple):
            tracked[name] = map_leaves(_tracked, value)
            nested = leaves(tracked[name], (name,))
            variables |= {path_name(path): x for path, x in nested if is_differentiable(x)}
    results = _results(observe(**tracked))
    # Each with its place in the table of upstream gradients.
    outputs = [(37 * n, result) for n, result in enumerate(results) if result.requires_grad]
    found: Any = [None] * len(variables)
    if outputs and variables:
        outputs = [(start, _as_real(output)) for start, output in outputs]
        roots = tuple(output for _, output in outputs)
        upstream = tuple(_upstream(start, y.shape).to(y, copy=True) for start, y in outputs)
        found = _backward(roots, upstream, tuple(variables.values()))
    by_name = {
        name: torch.zeros_like(variable) if gradient is None else _dense(gradient)
        for (name, variable), gradient in zip(variables.items(), found)
    }
    return by_name, [name for name, own in zip(variables, found) if own is None], len(results)


def require_own_slopes(
    observe: Callable[..., Any], blob: bytes, constants: Collection[str], reseed: Callable[[], None]
) -> None:
    """For random code. It is passed if seeding does not repeat its draw, or near a kink or jump."""
    # Seeding misses a generator that the code keeps, whose few draws may still repeat by chance.
    for _ in range(_CONFIRMATIONS):
        reseed()
        found, _, _ = gradients(observe, codec.decode_live(blob), constants)
        if (name := _with_a_wrong_slope(observe, blob, found, reseed)) is None:
            return
    problem = "is not the slope of your result, with the same random numbers"
    raise ProbeError("wrong_slope", f"The gradient for `{name}` {problem}.")


def _with_a_wrong_slope(
    observe: Callable[..., Any],
    blob: bytes,
    found: dict[str, torch.Tensor],
    reseed: Callable[[], None],
) -> str | None:
    def value(name: str, step: float) -> tuple[float, float]:
        """The sum whose gradients were taken, and a bound on its rounding."""
        inputs = codec.decode_live(blob)
        for path, leaf in leaves(inputs):
            if path_name(path) == name:
                leaf += (step * _direction(leaf)).to(leaf)
        reseed()
        results = [(n, _as_real(y.detach())) for n, y in enumerate(_results(observe(**inputs)))]
        terms = [(y.double() * _upstream(37 * n, y.shape), y.dtype) for n, y in results]
        noise = sum(8 * torch.finfo(dtype).eps * float(t.abs().sum()) for t, dtype in terms)
        return sum(float(t.sum()) for t, _ in terms), noise

    def disagrees(name: str, step: float, claimed: float) -> bool:
        (low, _), (middle, noise), (high, _) = (value(name, s) for s in (-step, 0, step))
        slope, doubt = (high - low) / (2 * step), (4 * abs(high + low - 2 * middle) + noise) / step
        return abs(slope - claimed) > doubt + _SLOPE_SHARE * float(found[name].double().norm())

    for name in (n for n, own in found.items() if own.dtype in (torch.float32, torch.float64)):
        claimed = float((found[name].double() * _direction(found[name])).sum())
        if value(name, 0) == value(name, 0) and all(disagrees(name, s, claimed) for s in _STEPS):
            return name
    return None


def _direction(like: torch.Tensor) -> torch.Tensor:
    return _upstream(0, like.shape).sign()


def _backward(roots: Tensors, upstream: Tensors, variables: Tensors) -> list[torch.Tensor | None]:
    """torch.autograd.backward without its checks of the upstream gradients' shapes, which import
    SymPy (a third of a second) and take longer than most backward passes."""
    for variable in variables:
        variable.grad = None
    run_engine(roots, upstream, False, False, (), True, accumulate_grad=True)
    return [variable.grad for variable in variables]


def goes_through_numpy(observe: Callable[..., Any], inputs: dict[str, Any]) -> bool:
    with _NumpySpy() as spy:
        observe(**inputs)
    return bool(spy.seen)


class _NumpySpy(TorchFunctionMode):
    seen = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.seen |= getattr(func, "__name__", "") in ("numpy", "__array__")
        return func(*args, **(kwargs or {}))


def _tracked(leaf: Any) -> Any:
    return torch.nn.Parameter(leaf) if is_differentiable(leaf) else leaf


def _as_real(output: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(output.resolve_conj()) if output.is_complex() else output


def _dense(gradient: torch.Tensor) -> torch.Tensor:
    return gradient.to_dense() if gradient.is_sparse else gradient


def _results(observed: Any) -> list[torch.Tensor]:
    results = [(repr(path), leaf) for path, leaf in leaves(observed) if is_differentiable(leaf)]
    return [result for _, result in sorted(results, key=operator.itemgetter(0))]


@functools.lru_cache(maxsize=1024)
def _upstream(start: int, shape: torch.Size) -> torch.Tensor:
    """Random, since a plain sum would miss every mistake in a softmax, whose sum is constant."""
    stop = start + shape.numel()
    table = _UPSTREAM if stop <= len(_UPSTREAM) else _UPSTREAM.repeat(stop // len(_UPSTREAM) + 1)
    return table[start:stop].view(shape)
