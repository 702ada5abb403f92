"""A right solution, model-written from the handout alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Axes = int | tuple[int, ...] | None
Rule = Callable[[Any], Any]


def central_difference(f: Callable[[Array], float], x: Array, step: float = 1e-5) -> Array:
    x = np.array(x, dtype=np.float64)
    result = np.zeros(x.shape)
    for i in np.ndindex(x.shape):
        up, down = x.copy(), x.copy()
        up[i] += step
        down[i] -= step
        result[i] = (f(up) - f(down)) / (2 * step)
    return result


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
        if upstream is None:
            upstream = np.ones(self.data.shape) if isinstance(self.data, np.ndarray) else 1.0
        pending = {self: upstream}
        for node in reversed(topological_order(self)):
            gradient = pending.pop(node)
            if node.edges or node.grad is None:
                node.grad = gradient
            else:
                node.grad = node.grad + gradient
            for parent, rule in node.edges:
                share = rule(gradient)
                pending[parent] = pending[parent] + share if parent in pending else share


def topological_order(root: Node) -> list[Node]:
    order, seen, stack = [], set(), [(root, False)]
    while stack:
        node, finished = stack.pop()
        if finished:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((parent, False) for parent in node.parents)
    return order


class Value(Node):
    def __init__(self, data: float, edges: Iterable[tuple[Node, Rule]] = ()) -> None:
        super().__init__(float(data), edges)

    def wrap(self, other: Value | float) -> Value:
        return other if isinstance(other, Value) else Value(other)

    def __neg__(self) -> Value:
        return Value(-self.data, [(self, lambda upstream: -upstream)])

    def __add__(self, other: Value | float) -> Value:
        other = self.wrap(other)
        return Value(self.data + other.data, [(self, lambda g: g), (other, lambda g: g)])

    def __sub__(self, other: Value | float) -> Value:
        return self + -self.wrap(other)

    def __mul__(self, other: Value | float) -> Value:
        other = self.wrap(other)
        a, b = self.data, other.data
        return Value(a * b, [(self, lambda g: g * b), (other, lambda g: g * a)])

    def __truediv__(self, other: Value | float) -> Value:
        return self * self.wrap(other) ** -1

    def __radd__(self, other: float) -> Value:
        return self + other

    def __rmul__(self, other: float) -> Value:
        return self * other

    def __rsub__(self, other: float) -> Value:
        return self.wrap(other) - self

    def __rtruediv__(self, other: float) -> Value:
        return self.wrap(other) / self

    def __pow__(self, exponent: float) -> Value:
        slope = exponent * self.data ** (exponent - 1) if exponent else 0.0
        return Value(self.data**exponent, [(self, lambda g: g * slope)])

    def exp(self) -> Value:
        y = math.exp(self.data)
        return Value(y, [(self, lambda g: g * y)])

    def log(self) -> Value:
        return Value(math.log(self.data), [(self, lambda g: g / self.data)])

    def tanh(self) -> Value:
        y = math.tanh(self.data)
        return Value(y, [(self, lambda g: g * (1 - y * y))])

    def sigmoid(self) -> Value:
        return 1 / (1 + (-self).exp())

    def relu(self) -> Value:
        return Value(max(self.data, 0), [(self, lambda g: g if self.data > 0 else 0.0)])


def dot(xs: Sequence[Value], ws: Sequence[Value]) -> Value:
    edges = []
    for x, w in zip(xs, ws):
        edges.append((x, lambda g, slope=w.data: g * slope))
        edges.append((w, lambda g, slope=x.data: g * slope))
    return Value(sum(x.data * w.data for x, w in zip(xs, ws)), edges)


def unbroadcast(gradient: Array, shape: Shape) -> Array:
    gradient = np.asarray(gradient)
    gradient = gradient.sum(axis=tuple(range(gradient.ndim - len(shape))))
    stretched = tuple(i for i, n in enumerate(shape) if n == 1)
    return gradient.sum(axis=stretched, keepdims=True)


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
        return self._binary(other, self.data + other.data, lambda g: g, lambda g: g)

    def _binary(self, other, result, left, right):
        edges = [
            (self, lambda g: unbroadcast(left(g), self.shape)),
            (other, lambda g: unbroadcast(right(g), other.shape)),
        ]
        return Tensor(result, edges)

    def __sub__(self, other: Tensor | Array | float) -> Tensor:
        return self + -self.wrap(other)

    def __mul__(self, other: Tensor | Array | float) -> Tensor:
        other = self.wrap(other)
        a, b = self.data, other.data
        return self._binary(other, a * b, lambda g: g * b, lambda g: g * a)

    def __truediv__(self, other: Tensor | Array | float) -> Tensor:
        other = self.wrap(other)
        a, b = self.data, other.data
        return self._binary(other, a / b, lambda g: g / b, lambda g: -g * a / b**2)

    def __radd__(self, other: Array | float) -> Tensor:
        return self + other

    def __rmul__(self, other: Array | float) -> Tensor:
        return self * other

    def __rsub__(self, other: Array | float) -> Tensor:
        return self.wrap(other) - self

    def __rtruediv__(self, other: Array | float) -> Tensor:
        return self.wrap(other) / self

    def __matmul__(self, other: Tensor) -> Tensor:
        a, b = self.data, other.data
        return self._binary(
            other, a @ b, lambda g: g @ b.swapaxes(-1, -2), lambda g: a.swapaxes(-1, -2) @ g
        )

    def transpose(self, axes: Shape | None = None) -> Tensor:
        inverse = None if axes is None else np.argsort([a % self.data.ndim for a in axes])
        return Tensor(self.data.transpose(axes), [(self, lambda g: np.transpose(g, inverse))])

    def reshape(self, shape: Shape) -> Tensor:
        return Tensor(self.data.reshape(shape), [(self, lambda g: np.reshape(g, self.shape))])

    def __getitem__(self, key: Any) -> Tensor:
        def rule(g):
            out = np.zeros(self.shape)
            np.add.at(out, key, g)
            return out

        return Tensor(self.data[key], [(self, rule)])

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        def rule(g):
            if axis is not None and not keepdims:
                g = np.expand_dims(g, axis)
            return np.broadcast_to(g, self.shape)

        return Tensor(self.data.sum(axis, keepdims=keepdims), [(self, rule)])

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        total = self.sum(axis, keepdims)
        return total / (self.data.size // total.data.size)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        top = self.data.max(axis, keepdims=True)
        winners = self.data == top
        shares = winners / winners.sum(axis, keepdims=True)
        result = self.data.max(axis, keepdims=keepdims)
        return Tensor(result, [(self, lambda g: np.reshape(g, top.shape) * shares)])

    def tanh(self) -> Tensor:
        y = np.tanh(self.data)
        return Tensor(y, [(self, lambda g: g * (1 - y * y))])

    def relu(self) -> Tensor:
        return Tensor(np.maximum(self.data, 0), [(self, lambda g: g * (self.data > 0))])

    def gelu(self) -> Tensor:
        inner = math.sqrt(2 / math.pi) * (self + 0.044715 * self * self * self)
        return 0.5 * self * (1 + inner.tanh())

    def log_softmax(self, axis: int = -1) -> Tensor:
        shifted = self.data - self.data.max(axis, keepdims=True)
        y = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
        return Tensor(y, [(self, lambda g: g - np.exp(y) * g.sum(axis, keepdims=True))])


def network_loss(weights: dict[str, Tensor], contexts: Array, targets: Array) -> Tensor:
    batch = len(targets)
    e = weights["table"][contexts].reshape((batch, -1))
    h = (e @ weights["w1"] + weights["b1"]).gelu()
    log_p = (h @ weights["w2"] + weights["b2"]).log_softmax()
    return -log_p[np.arange(batch), targets].mean()


class Optimizer:
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self.parameters = list(parameters)

    def zero_grad(self) -> None:
        for parameter in self.parameters:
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
        for p, v in zip(self.parameters, self.velocities):
            if p.grad is None:
                continue
            v *= self.momentum
            v += p.grad + self.weight_decay * p.data
            p.data -= self.lr * v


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
        for i, p in enumerate(self.parameters):
            if p.grad is None:
                continue
            self.counts[i] += 1
            self.means[i] = self.beta1 * self.means[i] + (1 - self.beta1) * p.grad
            self.squares[i] = self.beta2 * self.squares[i] + (1 - self.beta2) * p.grad**2
            m = self.means[i] / (1 - self.beta1 ** self.counts[i])
            s = self.squares[i] / (1 - self.beta2 ** self.counts[i])
            p.data -= self.lr * (m / (np.sqrt(s) + self.eps) + self.weight_decay * p.data)


def train_step(optimizer: Optimizer, compute_loss: Callable[[], Tensor]) -> float:
    optimizer.zero_grad()
    loss = compute_loss()
    loss.backward()
    before = float(loss.data)
    optimizer.step()
    return before
