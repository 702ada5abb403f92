"""A model-written solution: every operation is a primitive, gradients are added in place to
arrays of their own, and the index work is done in Python loops.
"""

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


def scalar(result, *operands_and_slopes):
    return Value(result, [(x, lambda g, s=slope: g * s) for x, slope in operands_and_slopes])


def binary(result, *operands_and_slopes):
    return Tensor(
        result,
        [(x, lambda g, x=x, s=s: unbroadcast(g * s, x.shape)) for x, s in operands_and_slopes],
    )


def moved(x, move):
    """Any operation that only moves or copies elements: follow where their numbers go."""
    sources = np.asarray(move(np.arange(x.data.size).reshape(x.shape)))

    def rule(g):
        flat = [0.0] * x.data.size
        for source, amount in zip(sources.flat, np.asarray(g).flat):
            flat[source] += amount
        return np.array(flat).reshape(x.shape)

    return Tensor(move(x.data), [(x, rule)])


def reduced(x, reduce, axis, keepdims, slopes):
    """A reduction, given a function from one group of elements to their slopes."""
    rank = x.data.ndim
    axes = range(rank) if axis is None else [a % rank for a in np.ravel(axis)]

    def rule(g):
        gradient = np.zeros(x.shape)
        groups = np.ndindex(*(1 if a in axes else n for a, n in enumerate(x.shape)))
        for group, amount in zip(groups, np.asarray(g).flat):
            key = tuple(slice(None) if a in axes else i for a, i in enumerate(group))
            gradient[key] = amount * slopes(x.data[key])
        return gradient

    return Tensor(reduce(x.data, axis=axis, keepdims=keepdims), [(x, rule)])


# Central differences


def central_difference(f: Callable[[Array], float], x: Array, step: float = 1e-5) -> Array:
    point = np.array(x, dtype=np.float64, order="C")
    flat, slopes = point.reshape(-1), []
    for i, original in enumerate(flat.tolist()):
        flat[i] = original - step
        low = f(point)
        flat[i] = original + step
        slopes.append((f(point) - low) / step / 2)
        flat[i] = original
    return np.array(slopes).reshape(point.shape)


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
        order = topological_order(self)
        for node in order:
            if node.edges or node.grad is None:
                node.grad = 0.0 if isinstance(node, Value) else np.zeros(node.data.shape)
        self.grad += 1.0 if upstream is None else upstream
        while order:
            node = order.pop()
            for parent, rule in node.edges:
                parent.grad += rule(node.grad)


def topological_order(root: Node) -> list[Node]:
    done, path = {}, [root]
    while path:
        waiting = [parent for parent in path[-1].parents if id(parent) not in done]
        if waiting:
            path.append(waiting[0])
        else:
            node = path.pop()
            done[id(node)] = node
    return list(done.values())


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
        return scalar(self.data + other.data, (self, 1), (other, 1))

    def __sub__(self, other: Value | float) -> Value:
        other = self.wrap(other)
        return scalar(self.data - other.data, (self, 1), (other, -1))

    def __mul__(self, other: Value | float) -> Value:
        return dot([self], [self.wrap(other)])

    def __truediv__(self, other: Value | float) -> Value:
        other = self.wrap(other)
        quotient = self.data / other.data
        return scalar(quotient, (self, 1 / other.data), (other, -quotient / other.data))

    def __radd__(self, other: float) -> Value:
        return self + other

    def __rmul__(self, other: float) -> Value:
        return self * other

    def __rsub__(self, other: float) -> Value:
        return scalar(other - self.data, (self, -1))

    def __rtruediv__(self, other: float) -> Value:
        return scalar(other / self.data, (self, -other / self.data / self.data))

    def __pow__(self, exponent: float) -> Value:
        result = math.pow(self.data, exponent)
        slope = exponent * result / self.data if self.data else float(exponent == 1)
        return scalar(result, (self, slope))

    def exp(self) -> Value:
        return scalar(np.exp(self.data), (self, np.exp(self.data)))

    def log(self) -> Value:
        return scalar(np.log(self.data), (self, self.data**-1))

    def tanh(self) -> Value:
        return scalar(
            math.sinh(self.data) / math.cosh(self.data), (self, math.cosh(self.data) ** -2)
        )

    def sigmoid(self) -> Value:
        grown = math.exp(self.data)
        return scalar(grown / (1 + grown), (self, grown / (1 + grown) ** 2))

    def relu(self) -> Value:
        return scalar(self.data, (self, 1)) if self.data > 0 else scalar(0, (self, 0))


def dot(xs: Sequence[Value], ws: Sequence[Value]) -> Value:
    total = math.fsum(x.data * w.data for x, w in zip(xs, ws))
    return scalar(total, *zip([*xs, *ws], [partner.data for partner in [*ws, *xs]]))


# Tensors


def unbroadcast(gradient: Array, shape: Shape) -> Array:
    gradient, result = np.asarray(gradient), np.zeros(shape)
    for index in np.ndindex(gradient.shape):
        tail = index[len(index) - len(shape) :]
        result[tuple(i % length for i, length in zip(tail, shape))] += gradient[index]
    return result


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
        return binary(self.data + other.data, (self, 1), (other, 1))

    def __sub__(self, other: Tensor | Array | float) -> Tensor:
        other = self.wrap(other)
        return binary(self.data - other.data, (self, 1), (other, -1))

    def __mul__(self, other: Tensor | Array | float) -> Tensor:
        other = self.wrap(other)
        return binary(self.data * other.data, (self, other.data), (other, self.data))

    def __truediv__(self, other: Tensor | Array | float) -> Tensor:
        other = self.wrap(other)
        quotient = self.data / other.data
        return binary(quotient, (self, 1 / other.data), (other, -quotient / other.data))

    def __radd__(self, other: Array | float) -> Tensor:
        return self + other

    def __rmul__(self, other: Array | float) -> Tensor:
        return self * other

    def __rsub__(self, other: Array | float) -> Tensor:
        return binary(other - self.data, (self, -1))

    def __rtruediv__(self, other: Array | float) -> Tensor:
        return binary(other / self.data, (self, -other / np.square(self.data)))

    def __matmul__(self, other: Tensor) -> Tensor:
        def left(g):
            return unbroadcast(np.einsum("...nm,...km->...nk", g, other.data), self.shape)

        def right(g):
            return unbroadcast(np.einsum("...nm,...nk->...km", g, self.data), other.shape)

        product = np.einsum("...nk,...km->...nm", self.data, other.data)
        return Tensor(product, [(self, left), (other, right)])

    def transpose(self, axes: Shape | None = None) -> Tensor:
        return moved(self, lambda array: np.transpose(array, axes))

    def reshape(self, shape: Shape) -> Tensor:
        return moved(self, lambda array: np.reshape(array, shape))

    def __getitem__(self, key: Any) -> Tensor:
        return moved(self, lambda array: array[key])

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return reduced(self, np.sum, axis, keepdims, lambda group: 1)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return reduced(self, np.mean, axis, keepdims, lambda group: 1 / group.size)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        def slopes(group):
            return (group == group.max()) / np.count_nonzero(group == group.max())

        return reduced(self, np.max, axis, keepdims, slopes)

    def tanh(self) -> Tensor:
        y = np.tanh(self.data)
        return binary(y, (self, (1 - y) * (1 + y)))

    def relu(self) -> Tensor:
        return binary(self.data.clip(min=0), (self, np.heaviside(self.data, 0)))

    def gelu(self) -> Tensor:
        x, c = self.data, math.sqrt(8 / math.pi)
        gate = np.exp(-np.logaddexp(0, -c * x * (1 + 0.044715 * x**2)))
        slope = gate + x * gate * (1 - gate) * c * (1 + 0.134145 * x**2)
        return binary(x * gate, (self, slope))

    def log_softmax(self, axis: int = -1) -> Tensor:
        y = self.data - np.logaddexp.reduce(self.data, axis=axis, keepdims=True)

        def rule(g):
            rows, gradient = np.moveaxis(y, axis, -1), np.moveaxis(np.array(g, float), axis, -1)
            for index in np.ndindex(rows.shape[:-1]):
                jacobian = np.eye(rows.shape[-1]) - np.exp(rows[index])
                gradient[index] = gradient[index] @ jacobian
            return np.moveaxis(gradient, -1, axis)

        return Tensor(y, [(self, rule)])


def network_loss(weights: dict[str, Tensor], contexts: Array, targets: Array) -> Tensor:
    total = Tensor(0.0)
    for context, target in zip(contexts, targets):
        joined = weights["table"][context].reshape((1, -1))
        hidden = (joined @ weights["w1"] + weights["b1"]).gelu()
        total = total - (hidden @ weights["w2"] + weights["b2"])[0].log_softmax(0)[target]
    return total * (1 / len(targets))


# Optimisers


class Optimizer:
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self.parameters = list(parameters)

    def zero_grad(self) -> None:
        for i in range(len(self.parameters)):
            self.parameters[i].grad = None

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
            for at in np.ndindex(parameter.shape) if parameter.grad is not None else ():
                pull = parameter.grad[at] + self.weight_decay * parameter.data[at]
                velocity[at] = pull + velocity[at] * self.momentum
                parameter.data[at] -= velocity[at] * self.lr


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
        for i, parameter in enumerate(self.parameters):
            if parameter.grad is None:
                continue
            self.counts[i] += 1
            t, m, s = self.counts[i], self.means[i], self.squares[i]
            for at in np.ndindex(parameter.shape):
                g = float(parameter.grad[at])
                m[at] = g + self.beta1 * (m[at] - g)
                s[at] = g * g + self.beta2 * (s[at] - g * g)
                spread = math.sqrt(s[at] / (1 - self.beta2**t)) + self.eps
                parameter.data[at] *= 1 - self.lr * self.weight_decay
                parameter.data[at] -= self.lr * m[at] / (1 - self.beta1**t) / spread


def train_step(optimizer: Optimizer, compute_loss: Callable[[], Tensor]) -> float:
    for parameter in optimizer.parameters:
        parameter.grad = None
    loss = compute_loss()
    loss.backward()
    optimizer.step()
    return float(np.sum(loss.data))
