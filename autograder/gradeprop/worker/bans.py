"""Catching banned library calls as they run."""

import functools
import inspect
import pkgutil
import sys
import traceback
import types
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from gradeprop.grader_rules.hiding import is_built_in
from gradeprop.model.messages import STAND_IN_FILE

# Names that stand for a list. With `autograd` banned, a gradient has to be written by hand.
GROUPS = {
    "autograd": """
        torch.Tensor.backward torch.autograd.backward torch.autograd.grad
        torch.autograd.graph._engine_run_backward torch.autograd.forward_ad.make_dual
        torch._make_dual torch.autograd.functional.jacobian torch.autograd.functional.hessian
        torch.autograd.functional.vjp torch.autograd.functional.jvp torch.func.grad
        torch.func.grad_and_value torch.func.vjp torch.func.jvp torch.func.jacrev torch.func.jacfwd
        torch.func.hessian torch.func.linearize torch._softmax_backward_data
        torch._log_softmax_backward_data torch.ops.aten.sigmoid_backward
        torch.ops.aten.tanh_backward torch.ops.aten.gelu_backward torch.ops.aten.nll_loss_backward
        torch.ops.aten.embedding_backward torch.ops.aten.embedding_dense_backward
        torch.ops.aten.native_layer_norm_backward
    """.split()  # noqa: SIM905
}

Place = tuple[Any, str]


class BannedCall(BaseException):
    """Not an Exception, so that a student's `except Exception` does not hide it."""


class Bans:
    """Wraps each bannable function wherever its library keeps it, before a submission loads."""

    def __init__(self, banned: Iterable[str]) -> None:
        self.active: tuple[str, ...] = ()
        places: dict[tuple[int, str], Place] = {}
        # For each function, the bans that cover it and the path by which each names it.
        covering: dict[int, dict[str, str]] = defaultdict(dict)
        libraries = set()
        for ban in banned:
            for path in GROUPS.get(ban, [ban]):
                for owner, name in _routes(path):
                    places[id(owner), name] = owner, name
                    function = inspect.getattr_static(owner, name, None) or getattr(owner, name)
                    covering[id(function)].setdefault(ban, path)
                    home = getattr(function, "__module__", None) or path
                    libraries |= {path.partition(".")[0], home.partition(".")[0]}
        places |= {
            (id(owner), name): (owner, name) for owner, name in _aliases(covering, libraries)
        }
        found = [
            (owner, name, inspect.getattr_static(owner, name, None) or getattr(owner, name))
            for owner, name in places.values()
        ]
        for owner, name, function in found:
            paths = covering.get(id(function)) or covering[id(function.__func__)]
            guard = self._guarded(paths, function)
            is_plain = inspect.isroutine(function) and name != "_op"
            setattr(owner, name, guard if is_plain else _GuardedObject(function, guard))

    def _guarded(self, paths: dict[str, str], original: Any) -> Any:
        if isinstance(original, staticmethod | classmethod):
            return type(original)(self._guarded(paths, original.__func__))

        @functools.wraps(original)
        def guard(*args: Any, **kwargs: Any) -> Any:
            for ban in self.active:
                if ban in paths and not _inside_stand_in():
                    raise BannedCall(paths[ban])
            return original(*args, **kwargs)

        return guard


class _GuardedObject:
    """For a callable that is more than a function: NumPy's `maximum` has `accumulate`, and torch's
    tables find an operation by the hash of its `_op`."""

    def __init__(self, original: Any, guard: Callable[..., Any]) -> None:
        self.__wrapped__, self._guard = original, guard

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._guard(*args, **kwargs)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)


def require_bannable(ban: str) -> None:
    """Raises ValueError unless the ban names a group, or a function that can be watched."""
    for path in GROUPS.get(ban, [ban]):
        _place_of(path)


def _place_of(path: str) -> Place:
    owner_path, _, name = path.rpartition(".")
    try:
        owner = pkgutil.resolve_name(owner_path)
        original = getattr(owner, name)
    except (ImportError, AttributeError, ValueError):
        raise ValueError(f"the banned call {path!r} does not exist") from None
    if isinstance(original, type) or not callable(original):
        raise ValueError(f"{path!r} is not a function; for a class, ban a method such as forward")
    if isinstance(owner, type) and is_built_in(owner):
        raise ValueError(f"{path!r} is a method of a built-in type, so no ban could fire")
    return owner, name


def _routes(path: str) -> list[Place]:
    try:
        place = _place_of(path)
    except ValueError:  # `build` says so, and a student's library may be of another version.
        return []
    if not path.startswith("torch."):
        return [place]
    from gradeprop.torch_probes.routes import routes_to

    return routes_to(*place)


def _aliases(functions: Collection[int], libraries: set[str]) -> Iterator[Place]:
    """Other libraries' imports are left alone: banning math.log should not ban random.gauss."""
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] in libraries:
            for name, value in list(getattr(module, "__dict__", {}).items()):
                if id(value.__func__ if type(value) is types.MethodType else value) in functions:
                    yield module, name


def _inside_stand_in() -> bool:
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_code.co_filename == STAND_IN_FILE for frame, _ in frames)
