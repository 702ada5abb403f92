"""Backpropagation: an automatic-differentiation engine on NumPy, and optimisers to drive it.

Throughout, L is the number being differentiated, and the gradient of a node is dL/d(node).
Inputs are finite. No function changes an array that it is given, unless its docstring says so.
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


# Central differences


def central_difference(f: Callable[[Array], float], x: Array, step: float = 1e-5) -> Array:
    """Estimate the gradient of `f` at `x`, one element at a time.

        result[i] = (f(x + step · e_i) - f(x - step · e_i)) / (2 · step)

    e_i is 1 at index i and 0 elsewhere. `f` takes an array shaped like `x` and returns a number.
    `x` has any shape, () included, and any memory layout. It may hold integers, so work on
    float64 copies. The result is a float64 array shaped like `x`.

    Example: for f(x) = x[0]³, x = [1] and step = 0.5, the result is [(1.5³ - 0.5³) / 1] = [3.25].
    """
    # BEGIN SOLUTION
    gradient = np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        above, below = x.astype(np.float64), x.astype(np.float64)
        above[index] += step
        below[index] -= step
        gradient[index] = (f(above) - f(below)) / (2 * step)
    return gradient
    # END SOLUTION


# The graph


class Node:
    """One result in a computation, with a record of where it came from.

    data   The result itself.
    edges  One pair (parent, rule) for each operand. `rule(upstream)` takes this node's gradient
           and returns the part of the parent's gradient that arrives along this edge. A parent
           that is used twice has two edges. A node with no edges is a *leaf*.
    grad   This node's gradient, or None until `backward` has reached it.

    Nodes compare and hash by identity, so they can go in sets and be dictionary keys.
    """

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
        """Find the gradient of this node and of every node that it depends on.

        `upstream` is this node's own gradient, shaped like its data. Left out, it is 1.0 for a
        number and an array of ones for an array. The gradient of any other node is the sum of what
        arrives along all the edges to it.

        - A leaf *adds* its gradient to what `grad` already holds (None counts as nothing), even
          when it is this very node. So a second call doubles the leaves' gradients.
        - Any other node's `grad` is *replaced*: what an earlier call left there plays no part.
        - Nodes that this one does not depend on are left alone, and so is every `data` and `edges`.

        This one method serves `Value` and `Tensor`, so gradients are numbers or arrays. A rule may
        return the very array that it was given: changing that in place changes it for everyone who
        holds it. You need not copy: a `grad` may be shared with other nodes, or be a read-only view
        such as `np.broadcast_to` gives. A gradient may have fractions even where `data` holds
        integers.

        Deep graphs: see `topological_order`. The same limits apply here.

        Example: with x = Value(3) and y = x * x, y.backward() leaves y.grad = 1 and x.grad = 6.
        After a second y.backward(), y.grad = 1 and x.grad = 12.
        """

        # BEGIN SOLUTION
        def receive(node: Node, gradient: Any) -> None:
            # Never `+=`: two nodes may be holding the same array.
            node.grad = gradient if node.grad is None else node.grad + gradient

        order = topological_order(self)
        for node in order:
            if node.edges:
                node.grad = None
        receive(self, np.ones_like(self.data) if upstream is None else upstream)
        # In reverse order, a node's gradient is complete before it is passed on.
        for node in reversed(order):
            for parent, rule in node.edges:
                receive(parent, rule(node.grad))
        # END SOLUTION


def topological_order(root: Node) -> list[Node]:
    """List `root` and every node that it depends on, each exactly once and after all its parents.

    Any such order is right. Two nodes that hold equal data are still two nodes.

    Deep graphs: the time must grow with the number of edges, not of paths (40 stacked diamonds
    have 2⁴⁰ paths), and a chain of 5,000 nodes must work, though Python stops a recursion at
    about 1,000 calls.

    Example: for c = a * b and d = c + a, the order of d is [a, b, c, d] or [b, a, c, d].
    """
    # BEGIN SOLUTION
    order: list[Node] = []
    seen: set[Node] = set()
    # A node is on the stack twice: first to queue its parents, then, once they are listed, itself.
    stack = [(root, False)]
    while stack:
        node, parents_listed = stack.pop()
        if parents_listed:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((parent, False) for parent in node.parents)
    return order
    # END SOLUTION


# Scalars


class Value(Node):
    """A node that holds one float.

    Every operation returns a Value through which `backward` reaches the operands. It may be one
    new node with edges of its own, as in `__neg__`, or be put together from other operations.
    `other` is a Value or a plain number; `self.wrap(other)` is a Value either way.
    """

    def __init__(self, data: float, edges: Iterable[tuple[Node, Rule]] = ()) -> None:
        super().__init__(float(data), edges)

    def wrap(self, other: Value | float) -> Value:
        return other if isinstance(other, Value) else Value(other)

    def __neg__(self) -> Value:
        """-self, as a model for the rest: the result, then a (parent, rule) for each operand."""
        return Value(-self.data, [(self, lambda upstream: -upstream)])

    def __add__(self, other: Value | float) -> Value:
        """self + other. Example: Value(2) + 3 holds 5."""
        # BEGIN SOLUTION
        a, b = self, self.wrap(other)
        return Value(
            a.data + b.data,
            [(a, lambda upstream: upstream), (b, lambda upstream: upstream)],
        )
        # END SOLUTION

    def __sub__(self, other: Value | float) -> Value:
        """self - other. Example: Value(2) - 3 holds -1."""
        # BEGIN SOLUTION
        return self + -self.wrap(other)
        # END SOLUTION

    def __mul__(self, other: Value | float) -> Value:
        """self · other. Example: Value(2) * 3 holds 6."""
        # BEGIN SOLUTION
        a, b = self, self.wrap(other)
        return Value(
            a.data * b.data,
            [(a, lambda upstream: upstream * b.data), (b, lambda upstream: upstream * a.data)],
        )
        # END SOLUTION

    def __truediv__(self, other: Value | float) -> Value:
        """self / other, where `other` is not 0. Example: Value(2) / 4 holds 0.5."""
        # BEGIN SOLUTION
        a, b = self, self.wrap(other)
        return Value(
            a.data / b.data,
            [
                (a, lambda upstream: upstream / b.data),
                (b, lambda upstream: -upstream * a.data / b.data**2),
            ],
        )
        # END SOLUTION

    def __radd__(self, other: float) -> Value:
        return self + other

    def __rmul__(self, other: float) -> Value:
        return self * other

    def __rsub__(self, other: float) -> Value:
        """other - self: Python calls this for `3 - Value(2)`, which holds 1."""
        # BEGIN SOLUTION
        return self.wrap(other) - self
        # END SOLUTION

    def __rtruediv__(self, other: float) -> Value:
        """other / self: Python calls this for `4 / Value(2)`, which holds 2."""
        # BEGIN SOLUTION
        return self.wrap(other) / self
        # END SOLUTION

    def __pow__(self, exponent: float) -> Value:
        """self to the power of a plain number.

        A negative base comes with a whole exponent, and a base of 0 with one of 0, 1, 2, ...
        x⁰ is the constant 1, so its slope is 0 everywhere, at x = 0 too.

        Example: Value(3) ** 2 holds 9, and its slope is 6.
        """
        # BEGIN SOLUTION
        slope = exponent * self.data ** (exponent - 1) if exponent != 0 else 0.0
        return Value(self.data**exponent, [(self, lambda upstream: upstream * slope)])
        # END SOLUTION

    def exp(self) -> Value:
        """eˣ, for |x| ≤ 100. Example: Value(0).exp() holds 1."""
        # BEGIN SOLUTION
        y = math.exp(self.data)
        return Value(y, [(self, lambda upstream: upstream * y)])
        # END SOLUTION

    def log(self) -> Value:
        """The natural logarithm, for x > 0. Example: Value(1).log() holds 0."""
        # BEGIN SOLUTION
        return Value(math.log(self.data), [(self, lambda upstream: upstream / self.data)])
        # END SOLUTION

    def tanh(self) -> Value:
        """tanh x, for |x| ≤ 100. Example: Value(0).tanh() holds 0, and its slope is 1."""
        # BEGIN SOLUTION
        y = math.tanh(self.data)
        return Value(y, [(self, lambda upstream: upstream * (1 - y**2))])
        # END SOLUTION

    def sigmoid(self) -> Value:
        """1 / (1 + e⁻ˣ), for |x| ≤ 100. Example: Value(0).sigmoid() holds 0.5, with slope 0.25."""
        # BEGIN SOLUTION
        y = 1 / (1 + math.exp(-self.data))
        return Value(y, [(self, lambda upstream: upstream * y * (1 - y))])
        # END SOLUTION

    def relu(self) -> Value:
        """max(x, 0). At exactly 0 the slope is 0. Example: Value(-2).relu() holds 0.

        Where the slope is 0 the operand still gets a gradient: 0, and not None.
        """
        # BEGIN SOLUTION
        return Value(max(self.data, 0), [(self, lambda upstream: upstream * (self.data > 0))])
        # END SOLUTION


def dot(xs: Sequence[Value], ws: Sequence[Value]) -> Value:
    """Σ xs[i] · ws[i], for two equally long lists of at least one Value: a neuron's weighted sum.

    One node with an edge for each operand is much faster than a node for every `+` and `*`, but
    either is right. The same Value may appear more than once.

    Example: for xs holding [1, 2] and ws holding [3, 4] the result holds 11.
    """

    # BEGIN SOLUTION
    def times(factor: Value) -> Rule:
        # Each call has its own `factor`. Lambdas made in a loop would all see the last one.
        return lambda upstream: upstream * factor.data

    edges: list[tuple[Node, Rule]] = []
    for x, w in zip(xs, ws):
        edges += [(x, times(w)), (w, times(x))]
    return Value(sum(x.data * w.data for x, w in zip(xs, ws)), edges)
    # END SOLUTION


# Tensors


def unbroadcast(gradient: Array, shape: Shape) -> Array:
    """The gradient of an array of `shape`, given the gradient of its broadcast copy.

    Broadcasting lines shapes up from the right, adds axes on the left and stretches axes of
    length 1. Each original element's gradient is the sum over its copies. The result has exactly
    `shape`, which may be () or the shape of `gradient` itself.

    Example: [[1, 2, 3], [4, 5, 6]] gives [5, 7, 9] for shape (3,), and [[6], [15]] for (2, 1).
    """
    # BEGIN SOLUTION
    added = tuple(range(gradient.ndim - len(shape)))
    stretched = tuple(axis for axis, length in enumerate(shape) if length == 1)
    return gradient.sum(axis=added).sum(axis=stretched, keepdims=True)
    # END SOLUTION


# BEGIN SOLUTION
def restore_axes(reduced: Array, axis: Axes, keepdims: bool) -> Array:
    """Make the result of a reduction, or its gradient, broadcast against what was reduced."""
    return reduced if keepdims or axis is None else np.expand_dims(reduced, axis)


# END SOLUTION


class Tensor(Node):
    """A node that holds a NumPy array, of any rank (0 included) and any memory layout.

    Every operation returns a Tensor whose data is what NumPy would compute, and through which
    `backward` reaches the operands. An operand's gradient has exactly the operand's shape.
    `other` is a Tensor, an array or a plain number; `self.wrap(other)` is a Tensor either way.
    Float32 data gives float32 data, and float64 gives float64. Any float dtype will do for a
    gradient.
    """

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
        """self + other. Either side may be broadcast: shapes (2, 1) and (3,) give (2, 3)."""
        # BEGIN SOLUTION
        a, b = self, self.wrap(other)
        return Tensor(
            a.data + b.data,
            [
                (a, lambda upstream: unbroadcast(upstream, a.shape)),
                (b, lambda upstream: unbroadcast(upstream, b.shape)),
            ],
        )
        # END SOLUTION

    def __sub__(self, other: Tensor | Array | float) -> Tensor:
        """self - other, broadcast like `+`. Example: Tensor([1., 2.]) - 1 holds [0, 1]."""
        # BEGIN SOLUTION
        return self + -self.wrap(other)
        # END SOLUTION

    def __mul__(self, other: Tensor | Array | float) -> Tensor:
        """self · other, broadcast like `+`. Example: Tensor([1., 2.]) * 3 holds [3, 6]."""
        # BEGIN SOLUTION
        a, b = self, self.wrap(other)
        return Tensor(
            a.data * b.data,
            [
                (a, lambda upstream: unbroadcast(upstream * b.data, a.shape)),
                (b, lambda upstream: unbroadcast(upstream * a.data, b.shape)),
            ],
        )
        # END SOLUTION

    def __truediv__(self, other: Tensor | Array | float) -> Tensor:
        """self / other, broadcast like `+`; `other` has no 0. Tensor([1.]) / 2 holds [0.5]."""
        # BEGIN SOLUTION
        a, b = self, self.wrap(other)
        return Tensor(
            a.data / b.data,
            [
                (a, lambda upstream: unbroadcast(upstream / b.data, a.shape)),
                (b, lambda upstream: unbroadcast(-upstream * a.data / b.data**2, b.shape)),
            ],
        )
        # END SOLUTION

    def __radd__(self, other: Array | float) -> Tensor:
        return self + other

    def __rmul__(self, other: Array | float) -> Tensor:
        return self * other

    def __rsub__(self, other: Array | float) -> Tensor:
        """other - self. Example: 3 - Tensor([1., 2.]) holds [2, 1]."""
        # BEGIN SOLUTION
        return self.wrap(other) - self
        # END SOLUTION

    def __rtruediv__(self, other: Array | float) -> Tensor:
        """other / self. Example: 4 / Tensor([1., 2.]) holds [4, 2]."""
        # BEGIN SOLUTION
        return self.wrap(other) / self
        # END SOLUTION

    def __matmul__(self, other: Tensor) -> Tensor:
        """The matrix product of Tensors (..., n, k) and (..., k, m): (..., n, m).

        Both have at least two axes. The axes before the last two are batch axes, which broadcast.

        Example: shapes (5, 2, 3) and (3, 4) give (5, 2, 4), and the second gradient is (3, 4).
        """
        # BEGIN SOLUTION
        a, b = self, other
        return Tensor(
            a.data @ b.data,
            [
                (a, lambda upstream: unbroadcast(upstream @ b.data.swapaxes(-1, -2), a.shape)),
                (b, lambda upstream: unbroadcast(a.data.swapaxes(-1, -2) @ upstream, b.shape)),
            ],
        )
        # END SOLUTION

    def transpose(self, axes: Shape | None = None) -> Tensor:
        """Permute the axes as NumPy does: axis i of the result is axis `axes[i]` of this Tensor.

        `axes` names every axis once, and negative numbers count from the end. None reverses them.

        Example: shape (2, 3, 4) with axes (1, -1, 0) gives (3, 4, 2).
        """
        # BEGIN SOLUTION
        inverse = None if axes is None else np.argsort([axis % len(axes) for axis in axes])
        return Tensor(
            self.data.transpose(axes), [(self, lambda upstream: upstream.transpose(inverse))]
        )
        # END SOLUTION

    def reshape(self, shape: Shape) -> Tensor:
        """The same elements in another shape, read and written with the last axis fastest.

        One length may be -1, for "whatever fits". Example: (2, 3) with shape (-1, 2) gives (3, 2).
        """
        # BEGIN SOLUTION
        return Tensor(
            self.data.reshape(shape), [(self, lambda upstream: upstream.reshape(self.shape))]
        )
        # END SOLUTION

    def __getitem__(self, key: Any) -> Tensor:
        """self.data[key], for any NumPy key: integers, slices, None, ..., index arrays and masks.

        An element that is picked several times gets the sum of its gradients, and one that is not
        picked gets 0. The data may be integers; the gradient still has fractions.

        Example: for x of shape (3,), x[[0, 0, 2]].backward() leaves x.grad = [2, 0, 1].
        """

        # BEGIN SOLUTION
        def rule(upstream: Array) -> Array:
            gradient = np.zeros(self.shape)
            # Unlike `gradient[key] += upstream`, this counts a repeated index every time.
            np.add.at(gradient, key, upstream)
            return gradient

        return Tensor(self.data[key], [(self, rule)])
        # END SOLUTION

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """Add up along `axis`: one axis, a tuple of axes in any order, or None for all of them.

        Negative axes count from the end. With `keepdims`, the reduced axes stay, with length 1.

        Example: shape (2, 3, 4) with axis (-1, 0) gives (3,), or (1, 3, 1) with `keepdims`.
        """

        # BEGIN SOLUTION
        def rule(upstream: Array) -> Array:
            return np.broadcast_to(restore_axes(upstream, axis, keepdims), self.shape)

        return Tensor(self.data.sum(axis=axis, keepdims=keepdims), [(self, rule)])
        # END SOLUTION

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The average, with the arguments of `sum`. Example: Tensor([1., 2.]).mean() holds 1.5."""
        # BEGIN SOLUTION
        total = self.sum(axis, keepdims)
        count = self.data.size // total.data.size
        return Tensor(total.data / count, [(total, lambda upstream: upstream / count)])
        # END SOLUTION

    def max(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The largest element, with the arguments of `sum`. Ties share the gradient equally.

        Example: for x holding [3, 1, 3], x.max().backward() leaves x.grad = [0.5, 0, 0.5].
        """
        # BEGIN SOLUTION
        largest = self.data.max(axis=axis, keepdims=keepdims)

        def rule(upstream: Array) -> Array:
            winners = self.data == restore_axes(largest, axis, keepdims)
            shares = winners / winners.sum(axis=axis, keepdims=True)
            return restore_axes(upstream, axis, keepdims) * shares

        return Tensor(largest, [(self, rule)])
        # END SOLUTION

    def tanh(self) -> Tensor:
        """tanh of each element. Example: at 0 the result is 0 and the slope is 1.

        Here and in the three methods below, results and gradients must be right for elements as
        large as ±10,000.
        """
        # BEGIN SOLUTION
        y = np.tanh(self.data)
        return Tensor(y, [(self, lambda upstream: upstream * (1 - y**2))])
        # END SOLUTION

    def relu(self) -> Tensor:
        """max(x, 0) of each element. At exactly 0 the slope is 0. Example: [-1, 2] gives [0, 2]."""
        # BEGIN SOLUTION
        return Tensor(
            np.maximum(self.data, 0), [(self, lambda upstream: upstream * (self.data > 0))]
        )
        # END SOLUTION

    def gelu(self) -> Tensor:
        """GELU of each element, in the tanh form that GPT-2 uses; differentiate this very formula.

            gelu(x) = ½ · x · (1 + tanh(√(2/π) · (x + 0.044715 · x³)))

        Example: at 1 the result is 0.8412 and the slope is 1.0830.
        """
        # BEGIN SOLUTION
        x = self.data
        scale, cubic = math.sqrt(2 / math.pi), 0.044715
        gate = np.tanh(scale * (x + cubic * x * x * x))

        def rule(upstream: Array) -> Array:
            gate_slope = (1 - gate**2) * scale * (1 + 3 * cubic * x**2)
            return upstream * (1 + gate + x * gate_slope) / 2

        return Tensor(x * (1 + gate) / 2, [(self, rule)])
        # END SOLUTION

    def log_softmax(self, axis: int = -1) -> Tensor:
        """y_i = x_i - ln Σ_j exp(x_j), where j runs along `axis`, which may be negative.

        The Tensor has at least one axis, and the result has its shape.

        Example: [0, 0] gives [-0.6931, -0.6931]; upstream [1, 0] gives the gradient [0.5, -0.5].
        """
        # BEGIN SOLUTION
        # The shift leaves the result as it is, and keeps every exponential at or below 1.
        shifted = self.data - self.data.max(axis=axis, keepdims=True)
        y = shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))

        def rule(upstream: Array) -> Array:
            return upstream - np.exp(y) * upstream.sum(axis=axis, keepdims=True)

        return Tensor(y, [(self, rule)])
        # END SOLUTION


def network_loss(weights: dict[str, Tensor], contexts: Array, targets: Array) -> Tensor:
    """The loss of a small network that predicts a character from the C characters before it.

    `contexts` (B, C) and `targets` (B,) are arrays of character ids below V. `weights` holds
    "table" (V, D), "w1" (C·D, H), "b1" (H,), "w2" (H, V) and "b2" (V,). For each example:

        e = the table's rows for its C ids, joined end to end      (C·D,)
        h = gelu(e · w1 + b1)                                      (H,)
        p = softmax(h · w2 + b2)                                   (V,)

    The result, a Tensor of shape (), is the mean over the examples of -ln p(target). Build it from
    Tensor operations, so that `backward` reaches all five weights, but do not call `backward`.

    Example: with all weights 0, the loss is ln V.
    """
    # BEGIN SOLUTION
    batch = len(targets)
    joined = weights["table"][contexts].reshape((batch, -1))
    hidden = (joined @ weights["w1"] + weights["b1"]).gelu()
    log_p = (hidden @ weights["w2"] + weights["b2"]).log_softmax()
    return -log_p[np.arange(batch), targets].mean()
    # END SOLUTION


# Optimisers


class Optimizer:
    """What SGD and Adam share. The parameters are leaf Tensors of floats, of any shapes.

    `step` gives each parameter new `data`, in place or by assignment. It never changes a `grad`,
    and the parameters remain the same leaves. A parameter whose `grad` is None is skipped
    altogether: no decay, and its state stays as it is.
    """

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self.parameters = list(parameters)

    def zero_grad(self) -> None:
        """Set every parameter's `grad` back to None, which is not the same as zeros."""
        # BEGIN SOLUTION
        for parameter in self.parameters:
            parameter.grad = None
        # END SOLUTION

    def step(self) -> None:
        raise TypeError("Optimizer has no update rule: use SGD or Adam")


class SGD(Optimizer):
    """Stochastic gradient descent, with momentum and L2 weight decay."""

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
        """Update each parameter θ that has a gradient g, and its own velocity v.

            v ← momentum · v + (g + weight_decay · θ)
            θ ← θ - lr · v

        The rules in `Optimizer` apply. Example: θ = 1, lr = 0.1 and momentum = 0.5, with g = 2 on
        both of two steps, give θ = 0.8 and then θ = 0.5.
        """
        # BEGIN SOLUTION
        for i, parameter in enumerate(self.parameters):
            if parameter.grad is None:
                continue
            gradient = parameter.grad + self.weight_decay * parameter.data
            self.velocities[i] = self.momentum * self.velocities[i] + gradient
            parameter.data -= self.lr * self.velocities[i]
        # END SOLUTION


class Adam(Optimizer):
    """Adam, with decoupled weight decay (the variant known as AdamW)."""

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
        """Update each parameter θ that has a gradient g, and its own count t, mean m and square s.

            t ← t + 1
            m ← β₁ · m + (1 - β₁) · g           m̂ = m / (1 - β₁ᵗ)
            s ← β₂ · s + (1 - β₂) · g²          ŝ = s / (1 - β₂ᵗ)
            θ ← θ - lr · (m̂ / (√ŝ + eps) + weight_decay · θ)

        The rules in `Optimizer` apply, so t counts the updates of this parameter alone.
        Example: θ = 1 and lr = 0.1, with g = 50, give θ = 0.9 after the first step.
        """
        # BEGIN SOLUTION
        for i, parameter in enumerate(self.parameters):
            if parameter.grad is None:
                continue
            gradient = parameter.grad
            self.counts[i] += 1
            self.means[i] = self.beta1 * self.means[i] + (1 - self.beta1) * gradient
            self.squares[i] = self.beta2 * self.squares[i] + (1 - self.beta2) * gradient**2
            # Both averages start at 0, so early on they are too small by these factors.
            mean = self.means[i] / (1 - self.beta1 ** self.counts[i])
            square = self.squares[i] / (1 - self.beta2 ** self.counts[i])
            direction = mean / (np.sqrt(square) + self.eps)
            parameter.data -= self.lr * (direction + self.weight_decay * parameter.data)
        # END SOLUTION


def train_step(optimizer: Optimizer, compute_loss: Callable[[], Tensor]) -> float:
    """Take one step of `optimizer` down the loss, and return the loss from before that step.

    Call `compute_loss` once; it builds a graph and returns a Tensor of shape (). The step must see
    the gradients of this loss alone, whatever the parameters held before: None for a parameter that
    the loss does not use. Return a Python float and keep no node, because a node keeps its whole
    graph in memory.

    Example: θ = 3, the loss θ², and SGD with lr = 0.1 return 9.0 and leave θ = 2.4.
    """
    # BEGIN SOLUTION
    optimizer.zero_grad()
    loss = compute_loss()
    loss.backward()
    optimizer.step()
    return float(loss.data)
    # END SOLUTION
