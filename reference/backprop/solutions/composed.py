"""A model-written solution: Kahn's algorithm, gradients in a side table, and operations that are
put together from a few primitives wherever they can be.
"""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Axes = int | tuple[int, ...] | None
Rule = Callable[[Any], Any]


def axis_tuple(axis, rank):
    return tuple(range(rank)) if axis is None else tuple(int(a) % rank for a in np.atleast_1d(axis))


def kept_shape(shape, axis):
    axes = axis_tuple(axis, len(shape))
    return tuple(1 if i in axes else length for i, length in enumerate(shape))


def elementwise(x, result, slope):
    return type(x)(result, [(x, lambda g: slope * g)])


# Central differences


def central_difference(f: Callable[[Array], float], x: Array, step: float = 1e-5) -> Array:
    point = np.array(x, dtype=float)
    nudges = step * np.eye(point.size).reshape(point.size, *point.shape)
    rises = [f(np.asarray(point + nudge)) - f(np.asarray(point - nudge)) for nudge in nudges]
    return np.reshape(rises, point.shape) * (0.5 / step)


# The graph


class Node:
    def __init__(self, data: Any, edges: Iterable[tuple[Node, Rule]] = ()) -> None:
        self.data = data
        self.edges = tuple(edges)
        self.grad: Any = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.data}, grad={self.grad})"

    @property
    def parents(self) -> list[Node]:
        return [parent for parent, _ in self.edges]

    def backward(self, upstream: Any = None) -> None:
        totals = {self: np.ones(np.shape(self.data)) if upstream is None else upstream}
        for node in topological_order(self)[::-1]:
            total = totals.pop(node)
            node.grad = total if node.edges or node.grad is None else total + node.grad
            for parent, rule in node.edges:
                totals[parent] = totals.get(parent, 0.0) + rule(total)


def topological_order(root: Node) -> list[Node]:
    users, frontier = Counter(), [root]
    while frontier:
        for parent in frontier.pop().parents:
            users[parent] += 1
            if users[parent] == 1:
                frontier.append(parent)
    order, ready = deque(), deque([root])
    while ready:
        order.appendleft(ready.popleft())
        for parent in order[0].parents:
            users[parent] -= 1
            if not users[parent]:
                ready.append(parent)
    return list(order)


# Scalars


class Value(Node):
    def __init__(self, data: float, edges: Iterable[tuple[Node, Rule]] = ()) -> None:
        super().__init__(float(data), edges)

    def wrap(self, other: Value | float) -> Value:
        return other if isinstance(other, Value) else Value(other)

    def __neg__(self) -> Value:
        return Value(-self.data, [(self, lambda upstream: -upstream)])

    def __add__(self, other: Value | float) -> Value:
        other = self.wrap(other)
        return Value(self.data + other.data, [(node, lambda g: g) for node in (self, other)])

    def __sub__(self, other: Value | float) -> Value:
        return self + other * -1

    def __mul__(self, other: Value | float) -> Value:
        if not isinstance(other, Value):
            return elementwise(self, self.data * other, other)
        edges = [(other, lambda g: self.data * g), (self, lambda g: other.data * g)]
        return Value(self.data * other.data, edges)

    def __truediv__(self, other: Value | float) -> Value:
        return self * other**-1

    def __radd__(self, other: float) -> Value:
        return self + other

    def __rmul__(self, other: float) -> Value:
        return self * other

    def __rsub__(self, other: float) -> Value:
        return -self + other

    def __rtruediv__(self, other: float) -> Value:
        return self**-1 * other

    def __pow__(self, exponent: float) -> Value:
        if exponent == 0:
            return self * 0 + 1
        return elementwise(self, self.data**exponent, exponent * self.data ** (exponent - 1))

    def exp(self) -> Value:
        return elementwise(self, math.e**self.data, math.e**self.data)

    def log(self) -> Value:
        return elementwise(self, math.log(self.data), 1 / self.data)

    def tanh(self) -> Value:
        return 2 * (2 * self).sigmoid() - 1

    def sigmoid(self) -> Value:
        return 1 / (1 + (-self).exp())

    def relu(self) -> Value:
        return self * (1 if self.data > 0 else 0)


def dot(xs: Sequence[Value], ws: Sequence[Value]) -> Value:
    return sum(x * w for x, w in zip(xs, ws))


# Tensors


def unbroadcast(gradient: Array, shape: Shape) -> Array:
    while np.ndim(gradient) > len(shape):
        gradient = gradient.sum(0)
    for axis, length in enumerate(shape):
        if gradient.shape[axis] != length:
            gradient = gradient.sum(axis, keepdims=True)
    return gradient


class Tensor(Node):
    # Makes `array * tensor` call `__rmul__`, where NumPy would otherwise loop over the elements.
    __array_ufunc__ = None

    def __init__(self, data: ArrayLike, edges: Iterable[tuple[Node, Rule]] = ()) -> None:
        super().__init__(np.asarray(data), edges)

    @property
    def shape(self) -> Shape:
        return self.data.shape

    def wrap(self, other: Tensor | Array | float) -> Tensor:
        if isinstance(other, Tensor):
            return other
        return Tensor(np.asarray(other, dtype=np.result_type(self.data, other)))

    def __neg__(self) -> Tensor:
        return Tensor(-self.data, [(self, lambda upstream: -upstream)])

    def __add__(self, other: Tensor | Array | float) -> Tensor:
        other = self.wrap(other)
        edges = [
            (node, lambda g, shape=node.shape: unbroadcast(g, shape)) for node in (self, other)
        ]
        return Tensor(self.data + other.data, edges)

    def __sub__(self, other: Tensor | Array | float) -> Tensor:
        return -(-self + other)

    def __mul__(self, other: Tensor | Array | float) -> Tensor:
        other = self.wrap(other)
        edges = [
            (a, lambda g, a=a, b=b: unbroadcast(b.data * g, a.shape))
            for a, b in [(self, other), (other, self)]
        ]
        return Tensor(self.data * other.data, edges)

    def __truediv__(self, other: Tensor | Array | float) -> Tensor:
        return self * (1 / other)

    def __radd__(self, other: Array | float) -> Tensor:
        return self + other

    def __rmul__(self, other: Array | float) -> Tensor:
        return self * other

    def __rsub__(self, other: Array | float) -> Tensor:
        return -self + other

    def __rtruediv__(self, other: Array | float) -> Tensor:
        return elementwise(self, 1 / self.data, -(self.data**-2.0)) * other

    def __matmul__(self, other: Tensor) -> Tensor:
        return (self[..., None] * other[..., None, :, :]).sum(-2)

    def transpose(self, axes: Shape | None = None) -> Tensor:
        rank = self.data.ndim
        source = list(range(rank))
        destination = source[::-1] if axes is None else axes
        return Tensor(
            np.moveaxis(self.data, destination, source),
            [(self, lambda g: np.moveaxis(np.asarray(g), source, destination))],
        )

    def reshape(self, shape: Shape) -> Tensor:
        return Tensor(np.reshape(self.data, shape), [(self, lambda g: np.reshape(g, self.shape))])

    def __getitem__(self, key: Any) -> Tensor:
        picked = np.ravel(np.arange(self.data.size).reshape(self.shape)[key])

        def rule(g):
            return np.bincount(picked, np.ravel(g), self.data.size).reshape(self.shape)

        return Tensor(self.data[key], [(self, rule)])

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        kept = kept_shape(self.shape, axis)
        return Tensor(
            np.sum(self.data, axis, keepdims=keepdims),
            [(self, lambda g: np.reshape(g, kept) * np.ones(self.shape))],
        )

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        count = math.prod(self.shape[a] for a in axis_tuple(axis, self.data.ndim))
        return (self / count).sum(axis, keepdims)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        winners = (self.data >= self.data.max(axis, keepdims=True)).astype(self.data.dtype)
        return (self * (winners / winners.sum(axis, keepdims=True))).sum(axis, keepdims)

    def tanh(self) -> Tensor:
        small = np.exp(-2 * np.abs(self.data))
        y = np.sign(self.data) * (1 - small) / (1 + small)
        return elementwise(self, y, 4 * small / (1 + small) ** 2)

    def relu(self) -> Tensor:
        return self * (self.data > 0)

    def gelu(self) -> Tensor:
        inner = (self + self * self * self * 0.044715) * math.sqrt(2 / math.pi)
        return 0.5 * self * (1 + inner.tanh())

    def log_softmax(self, axis: int = -1) -> Tensor:
        shifted = self - self.data.max(axis, keepdims=True)
        total = elementwise(shifted, np.exp(shifted.data), np.exp(shifted.data)).sum(axis, True)
        return shifted - elementwise(total, np.log(total.data), 1 / total.data)


def network_loss(weights: dict[str, Tensor], contexts: Array, targets: Array) -> Tensor:
    vocabulary, width = weights["table"].shape
    one_hot = np.eye(vocabulary)
    hidden = weights["b1"]
    for place, ids in enumerate(contexts.T):
        rows = Tensor(one_hot[ids]) @ weights["table"]
        hidden = hidden + rows @ weights["w1"][place * width : (place + 1) * width]
    scores = hidden.gelu() @ weights["w2"] + weights["b2"]
    return (scores.log_softmax(1) * one_hot[targets]).sum() / -len(targets)


# Optimisers


class Optimizer:
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self.parameters = list(parameters)

    def zero_grad(self) -> None:
        for parameter in filter(lambda p: p.grad is not None, self.parameters):
            parameter.grad = None

    def step(self) -> None:
        raise TypeError("Optimizer has no update rule: use SGD or Adam")


class SGD(Optimizer):
    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(parameters)
        self.lr = lr
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.velocities = [np.zeros(parameter.shape) for parameter in self.parameters]

    def step(self) -> None:
        for parameter, velocity in zip(self.parameters, self.velocities):
            if parameter.grad is not None:
                velocity *= self.momentum
                velocity += parameter.grad
                velocity += self.weight_decay * parameter.data
                parameter.data = parameter.data - self.lr * velocity


class Adam(Optimizer):
    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(parameters)
        self.lr = lr
        self.beta1, self.beta2 = betas
        self.eps = eps
        self.weight_decay = weight_decay
        self.counts = [0 for _ in self.parameters]
        self.means = [np.zeros(parameter.shape) for parameter in self.parameters]
        self.squares = [np.zeros(parameter.shape) for parameter in self.parameters]

    def step(self) -> None:
        for i, (parameter, m, s) in enumerate(zip(self.parameters, self.means, self.squares)):
            if parameter.grad is not None:
                self.counts[i] = t = self.counts[i] + 1
                m += (1 - self.beta1) * (parameter.grad - m)
                s += (1 - self.beta2) * (np.square(parameter.grad) - s)
                root = math.sqrt(1 - self.beta2**t)
                rate = self.lr * root / (1 - self.beta1**t)
                decayed = parameter.data * (1 - self.lr * self.weight_decay)
                parameter.data = decayed - rate * m / (np.sqrt(s) + self.eps * root)


def train_step(optimizer: Optimizer, compute_loss: Callable[[], Tensor]) -> float:
    loss = compute_loss()
    before = loss.data.item()
    optimizer.zero_grad()
    loss.backward(np.array(1.0))
    optimizer.step()
    optimizer.zero_grad()
    return before
