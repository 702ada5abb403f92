"""The public checks. Run them with `gradeprop test` or `pytest`.

Cases describe computations as plain data, in two notations.

A *graph* has one list of edges for each node, and an edge is (parent's number, slope). In
`[[], [(0, 2.0), (0, 3.0)]]`, node 0 is a leaf and node 1 has two edges to it. These nodes are built
directly, so they need none of your operations.

A *step* is (operation, operands and arguments...), where a string names a node: `("-", 2, "x")` is
`2 - x` and `("sum", "x", 0, True)` is `x.sum(0, True)`. A *program* is a dict that names the result
of each step, and its last step is the output.
"""

import copy
import functools
import gc
import graphlib
import math
import operator
import weakref

import numpy as np
from hypothesis import strategies as st
from strategies import (
    ADAM_SETTINGS,
    ANY_RANK,
    ELEMENTWISE,
    FUNCTIONS,
    OPERAND_EDGES,
    OPTIMIZER_EDGES,
    POWER_EDGES,
    PROGRAM_EDGES,
    RELU_EDGES,
    SGD_SETTINGS,
    STEP_EDGES,
    activation_steps,
    apply,
    arithmetic_steps,
    array_graphs,
    binary_step,
    difference_cases,
    dot_cases,
    in_both_widths,
    matmul_steps,
    network_cases,
    nonzero_numbers,
    optimizer_runs,
    rearrangements,
    reductions,
    repeated_calls,
    result_shape,
    scalar_graphs,
    scalar_programs,
    tensor_programs,
    training_runs,
    unary_steps,
    unbroadcast_cases,
    value_steps,
)

from gradeprop import broken, check, stand_in, unless_default
from gradeprop.strategies import inputs, shapes


def run(kind, leaves, program):
    """The leaves as nodes, by name, and the program's output."""
    nodes = {name: kind(data) for name, data in leaves.items()}
    for name, step in program.items():
        nodes[name] = apply(step, nodes)
    return {name: nodes[name] for name in leaves}, nodes[next(reversed(program))]


# Central differences


@check(
    "central_difference",
    difference_cases(),
    points=5,
    examples=16,
    edges={"integer data": lambda x: x.dtype.kind == "i"},
    cases=[{"x": np.array([1.0]), "weights": np.array([1.0]), "step": 0.5}],
)
def test_central_difference(solution, x, weights, step):
    """Each element is moved a step up and a step down, with the others held still."""

    def f(point):
        return float(np.sum(weights * point**3) + np.sin(np.sum(point - x)))

    return np.asarray(solution.central_difference(f, x, *unless_default(step)))


# Topological order and the backward pass


# Node 1 is reached by a short path and a long one, with its two edges in either order.
UNEVEN_PATHS = [
    {"graph": [[], [(0, 2.0)], [(1, 3.0)], [(2, 0.5)], last], "values": [1.0, 2.0, 3.0, 4.0, 5.0]}
    for last in ([(1, 1.0), (3, 1.0)], [(3, 1.0), (1, 1.0)])
]


def is_topological(order, graph, values):
    """The last node ends the list, and the rest are there once each, as parents of later ones."""
    place = {node: position for position, node in enumerate(order)}
    if None in place:
        return broken("The list holds something that is not a node of the graph.")
    if len(place) != len(order):
        return broken(f"Node {max(order, key=order.count)} is listed more than once.")
    edges = [(parent, node) for node in order for parent, _ in graph[node]]
    wanted = {len(graph) - 1} | {parent for parent, _ in edges}
    if missing := wanted - set(order):
        return broken(f"Node {min(missing)} is missing.")
    if extra := set(order) - wanted:
        return broken(f"Node {min(extra)} is listed, though the root does not depend on it.")
    for parent, node in edges:
        if place[parent] > place[node]:
            return broken(f"Node {node} comes before its parent, node {parent}.")
    return True


def numbered_order(solution, graph, values):
    nodes = build(solution.Value, graph, values)
    number = {id(node): position for position, node in enumerate(nodes)}
    return [number.get(id(node)) for node in solution.topological_order(nodes[-1])]


@check("topological_order", scalar_graphs(), points=5, law=is_topological, cases=UNEVEN_PATHS)
def test_topological_order(solution, graph, values):
    """The root and all that it depends on are listed once each, parents first."""
    return numbered_order(solution, graph, values)


@check(
    "backward",
    scalar_graphs(),
    points=5,
    cases=[{"graph": [[], [(0, 3.0), (0, 3.0)]], "values": [3.0, 9.0]}, *UNEVEN_PATHS],
)
def test_backward(solution, graph, values):
    """A node's gradient is the sum of what arrives along all the edges to it."""
    nodes = build(solution.Value, graph, values)
    nodes[-1].backward()
    data = {f"data of node {number}": node.data for number, node in enumerate(nodes)}
    return {**node_grads(nodes), **data}


@check(
    "backward",
    repeated_calls(),
    points=3,
    examples=16,
    cases=[
        {"graph": [[], [(0, 2.0)], [(1, 3.0)]], "roots": [2, 2]},
        {"graph": [[]], "roots": [0, 0]},
    ],
)
def test_backward_again(solution, graph, roots):
    """Over several calls, leaves add up their gradients and the other nodes start afresh."""
    nodes = build(solution.Value, graph, range(len(graph)))
    for root in roots:
        nodes[root].backward()
    return node_grads(nodes)


@check(
    "backward",
    array_graphs(),
    points=3,
    examples=16,
    edges={"integer data": lambda data: data.dtype.kind == "i"},
    ordinary=ANY_RANK,
    cases=[
        {"graph": [[], [], [(0, 1.0), (1, 1.0), (0, 1.0)]], "data": np.ones(2), "upstream": None},
        {"graph": [[], [(0, 0.5)]], "data": np.array([1, 2]), "upstream": np.array([1.0, 3.0])},
    ],
)
def test_backward_arrays(solution, graph, data, upstream):
    """Array gradients start from `upstream`, keep their fractions and never disturb each other."""
    nodes = build(solution.Tensor, graph, [data + number for number in range(len(graph))])
    nodes[-1].backward(*unless_default(copy.copy(upstream)))
    return node_grads(nodes, array_grad)


# Deep graphs


@check(
    "deep_graphs",
    inputs(diamonds=st.just(40), slope=st.sampled_from([0.25, -0.75, 0.5])),
    points=3,
    examples=2,
    timeout_hint="A node is explored once for each path to it, and every diamond doubles them.",
)
def test_diamonds(solution, diamonds, slope):
    """Forty stacked diamonds take no longer than their 160 edges need."""
    graph = [[]]
    for top in range(0, 3 * diamonds, 3):
        graph += [[(top, slope)], [(top, 1 - slope)], [(top + 1, 1.0), (top + 2, 1.0)]]
    nodes = build(solution.Value, graph, range(len(graph)))
    nodes[-1].backward()
    return {
        "nodes listed": len(list(solution.topological_order(nodes[-1]))),
        **node_grads(nodes[:3]),
    }


@check("deep_graphs", inputs(length=st.just(5000), slope=nonzero_numbers()), points=3, examples=1)
def test_long_chain(solution, length, slope):
    """A chain of 5,000 nodes works."""
    graph = [[], [(0, slope)]] + [[(parent, -1.0)] for parent in range(1, length - 1)]
    nodes = build(solution.Value, graph, range(length))
    nodes[-1].backward()
    return {
        "nodes listed": len(list(solution.topological_order(nodes[-1]))),
        **node_grads(nodes[:3]),
    }


# Scalar operations


VALUE_CASES = [
    {**case, "upstream": -1.5}
    for case in [
        *(
            binary_step(operation, sides, 3, 0.5)
            for operation in "+-*/"
            for sides in ("x y", "x constant", "constant x")
        ),
        *({"leaves": {"x": 0.75}, "step": (name, "x")} for name in FUNCTIONS),
        *({"leaves": {"x": x}, "step": ("relu", "x")} for x in (0.0, -2.0)),
        *(
            {"leaves": {"x": x}, "step": (name, "x")}
            for name in ("exp", "tanh", "sigmoid")
            for x in (100.0, -100.0)
        ),
        *({"leaves": {"x": 0.0}, "step": ("**", "x", n)} for n in (0, 1, 2)),
        *({"leaves": {"x": x}, "step": ("**", "x", n)} for x, n in [(-2.0, 3), (4.0, -0.5)]),
        binary_step("*", "x y", 0.0, 2.0),
        binary_step("/", "x y", 0.0, 2.0),
    ]
]


@check("value", value_steps(), points=7, edges=POWER_EDGES | RELU_EDGES, cases=VALUE_CASES)
def test_value_operations(solution, leaves, step, upstream):
    """Each operation gives its result, and sends back the upstream gradient times its slope."""
    nodes, output = run(solution.Value, leaves, {"output": step})
    send_back(output, upstream)
    gradients = {f"{name}.grad": scalar_grad(node) for name, node in nodes.items()}
    return {"data": float(output.data), **gradients}


@check(
    "value",
    dot_cases(),
    points=2,
    examples=10,
    cases=[{"values": [1.0, 2.0, 3.0, 4.0], "pairs": [(0, 2), (1, 3)], "upstream": 1.0}],
)
def test_dot(solution, values, pairs, upstream):
    """In `dot`, every operand's slope is its own partner."""
    nodes = [solution.Value(value) for value in values]
    output = solution.dot([nodes[i] for i, _ in pairs], [nodes[j] for _, j in pairs])
    send_back(output, upstream)
    gradients = {f"grad of values[{i}]": scalar_grad(node) for i, node in enumerate(nodes)}
    return {"data": float(output.data), **gradients}


def scalar_output(solution, leaves, program):
    return run(solution.Value, leaves, program)[1].data


def scalar_gradients(solution, leaves, program):
    nodes, output = run(solution.Value, leaves, program)
    send_back(output, 1.0)
    return {"leaves": {name: scalar_grad(node) for name, node in nodes.items()}}


@check(
    "value",
    scalar_programs(),
    points=2,
    examples=20,
    gradient_of=scalar_output,
    edges=POWER_EDGES,
    cases=[
        {
            "leaves": {"a": 2.0, "b": -3.0},
            "program": {"c": ("*", "a", "b"), "d": ("+", "c", "a"), "e": ("*", "d", "c")},
        }
    ],
)
def test_scalar_programs(solution, leaves, program):
    """The gradients of whole expressions agree with central differences."""
    return scalar_gradients(solution, leaves, program)


# Broadcasting


@check(
    "broadcasting",
    unbroadcast_cases(),
    points=4,
    examples=20,
    edges={"a 0-d array": lambda shape: not shape, "an axis of 1": lambda shape: 1 in shape},
    ordinary=ANY_RANK,
    cases=[
        *(
            {"gradient": np.arange(1.0, 7).reshape(2, 3), "shape": shape}
            for shape in [(3,), (2, 1), ()]
        ),
        {"gradient": np.arange(8.0).reshape(2, 2, 2), "shape": (2, 1)},
        {"gradient": np.arange(6.0).reshape(1, 2, 3), "shape": (3,)},
    ],
)
def test_unbroadcast(solution, gradient, shape):
    """`unbroadcast` sums over the copies of each element, and gives exactly the shape asked for."""
    return np.array(solution.unbroadcast(gradient, shape))


@check(
    "broadcasting",
    arithmetic_steps(),
    points=4,
    examples=20,
    edges=OPERAND_EDGES,
    ordinary=ANY_RANK,
    cases=[
        {
            **binary_step(operation, sides, left, right),
            "upstream": np.arange(1.0, 7).reshape(2, 3),
        }
        for operation in "+-*/"
        for sides in ("x y", "constant x")
        for left, right in [
            (np.array([[3.0], [0.0]]), np.array([2.0, -1.0, 4.0])),
            (np.array([3.0, 0.0, -2.0]), np.arange(1.0, 7).reshape(2, 3)),
        ]
    ],
)
def test_tensor_arithmetic(solution, leaves, step, upstream):
    """+, -, * and / broadcast either operand, and give each a gradient of its own shape."""
    return tensor_step(solution, leaves, step, upstream)


ARITHMETIC_WIDTHS = in_both_widths(
    (operation, *operands)
    for operation in "+-*/"
    for operands in [("x", "y"), ("x", 2), (0.5, "x")]
)


@check("broadcasting", points=1, cases=ARITHMETIC_WIDTHS)
def test_arithmetic_dtype(solution, step, dtype):
    """+, -, * and / keep float32 and float64, beside a plain number too."""
    return result_dtype(solution, step, dtype)


# Products, rearrangements and reductions


def counting(*shape):
    return np.arange(1.0, 1 + math.prod(shape)).reshape(shape)


def worked(step, **leaves):
    """A case for `step`, with an upstream gradient whose elements all differ."""
    operand_shapes = {name: data.shape for name, data in leaves.items()}
    upstream = np.array(counting(*result_shape(step, **operand_shapes)) / 2)
    return {"leaves": leaves, "step": step, "upstream": upstream}


@check(
    "shapes",
    matmul_steps(),
    points=4,
    examples=16,
    ordinary=ANY_RANK,
    cases=[
        worked(("@", "x", "y"), x=counting(*left), y=counting(*right) - 2)
        for left, right in [
            ((2, 2), (2, 2)),
            ((1, 2), (2, 3)),
            ((2, 2, 2), (2, 2, 2)),
            ((2, 1, 3), (3, 2)),
            ((1, 2, 3), (2, 3, 1)),
        ]
    ],
)
def test_matmul(solution, leaves, step, upstream):
    """The matrix product is right for any sizes, with batch axes that broadcast."""
    return tensor_step(solution, leaves, step, upstream)


def observe_rearrangement(solution, leaves, step, upstream):
    observed = tensor_step(solution, leaves, step, upstream)
    return {**observed, "data": observed["data"].astype(np.float64)}


@check(
    "shapes",
    unary_steps(rearrangements, shapes(0, 4, max_side=3, rare_side=20)),
    points=4,
    examples=24,
    edges=STEP_EDGES,
    ordinary=ANY_RANK,
    cases=[
        worked(("transpose", "x"), x=counting(2, 1, 3)),
        worked(("transpose", "x", (1, 2, 0)), x=counting(2, 2, 2)),
        worked(("transpose", "x", (1, -1, 0)), x=counting(2, 3, 4)),
        worked(("reshape", "x", (-1, 2)), x=counting(2, 3)),
        worked(("index", "x", [0, 0, 2]), x=counting(3)),
        worked(("index", "x", 1), x=np.array([1, 2])),
        worked(("index", "x", "...", "1:"), x=counting(2, 3)),
        worked(("index", "x", np.array([0, 1, 0]), np.array([2, 0, 2])), x=counting(2, 3)),
        worked(("index", "x", np.array([True, False, True])), x=counting(3)),
    ],
)
def test_rearrangements(solution, leaves, step, upstream):
    """Transposing, reshaping and indexing send each gradient back to where its element was."""
    return observe_rearrangement(solution, leaves, step, upstream)


@check(
    "shapes",
    unary_steps(reductions, shapes(0, 4, max_side=3, rare_side=20)),
    points=4,
    examples=20,
    edges=STEP_EDGES,
    ordinary=ANY_RANK,
    cases=[
        worked(("max", "x"), x=np.array([3.0, 1.0, 3.0])),
        worked(("max", "x", 1), x=np.array([[2.0, 2.0], [1.0, 2.0]])),
        *(
            worked((operation, "x", *arguments), x=counting(2, 2, 3))
            for operation in ("sum", "mean", "max")
            for arguments in [(-2,), ((-1, 0),), (0, True)]
        ),
    ],
)
def test_reductions(solution, leaves, step, upstream):
    """`sum`, `mean` and `max` work along any axes, and tied maxima share the gradient."""
    return tensor_step(solution, leaves, step, upstream)


SHAPE_WIDTHS = in_both_widths(
    [
        ("@", "x", "y"),
        ("transpose", "x"),
        ("reshape", "x", (-1,)),
        ("index", "x", [0, 0]),
        *((name, "x", *axis) for name in ("sum", "mean", "max") for axis in [(), (0,)]),
    ]
)


@check("shapes", points=1, cases=SHAPE_WIDTHS)
def test_shapes_dtype(solution, step, dtype):
    """Products, rearrangements and reductions keep float32 and float64."""
    return result_dtype(solution, step, dtype)


# Activations


def activation_case(step, x):
    x = np.array(x)
    return {"leaves": {"x": x}, "step": step, "upstream": counting(*x.shape) - 1.5}


@check(
    "activations",
    activation_steps(),
    points=5,
    examples=20,
    edges=OPERAND_EDGES | RELU_EDGES,
    ordinary=ANY_RANK,
    cases=[
        *(activation_case((name, "x"), [-2.0, 0.0, 0.5, 1.0]) for name in ELEMENTWISE),
        *(
            activation_case(("log_softmax", "x", *axis), [[0.0, 1.0], [3.0, -1.0]])
            for axis in [(), (0,)]
        ),
    ],
)
def test_activations(solution, leaves, step, upstream):
    """tanh, ReLU, GELU and log-softmax give their results and gradients."""
    return tensor_step(solution, leaves, step, upstream)


@check(
    "activations",
    activation_steps(extremes=(1e4, -1e4, 1e3, -1e3)),
    points=2,
    examples=8,
    edges=OPERAND_EDGES | RELU_EDGES,
    ordinary=ANY_RANK,
    cases=[
        activation_case((name, "x"), [[1e3, -1e3], [-1e4, -9e3], [1e4, 0.0]])
        for name in [*ELEMENTWISE, "log_softmax"]
    ],
)
def test_extreme_activations(solution, leaves, step, upstream):
    """The activations and their gradients are right for elements as large as ±10,000."""
    return tensor_step(solution, leaves, step, upstream)


ACTIVATION_WIDTHS = in_both_widths((name, "x") for name in [*ELEMENTWISE, "log_softmax"])


@check("activations", points=1, cases=ACTIVATION_WIDTHS)
def test_activations_dtype(solution, step, dtype):
    """The activations keep float32 and float64."""
    return result_dtype(solution, step, dtype)


# Whole networks


def tensor_output(solution, leaves, program, upstream):
    return float(np.sum(run(solution.Tensor, leaves, program)[1].data * upstream))


def tensor_gradients(solution, leaves, program, upstream):
    nodes, output = run(solution.Tensor, leaves, program)
    send_back(output, upstream)
    return {"leaves": {name: array_grad(node) for name, node in nodes.items()}}


# y = xᵀAx + b·x + c, whose gradient in x is (A + Aᵀ)x + b = [[13], [20]].
QUADRATIC_FORM = {
    "leaves": {
        "x": np.array([[1.0], [2.0]]),
        "A": np.array([[1.0, 2.0], [3.0, 4.0]]),
        "b": np.array([[1.0], [-1.0]]),
        "c": np.array(5.0),
    },
    "program": {
        "xT": ("transpose", "x"),
        "Ax": ("@", "A", "x"),
        "xTAx": ("@", "xT", "Ax"),
        "bx": ("*", "b", "x"),
        "b.x": ("sum", "bx"),
        "both": ("+", "xTAx", "b.x"),
        "y": ("+", "both", "c"),
    },
    "upstream": np.array([[1.0]]),
}


@check(
    "networks",
    tensor_programs(),
    points=2,
    examples=16,
    gradient_of=tensor_output,
    edges=PROGRAM_EDGES,
    ordinary=ANY_RANK,
    cases=[QUADRATIC_FORM],
)
def test_tensor_programs(solution, leaves, program, upstream):
    """The gradients of whole tensor expressions agree with central differences."""
    return tensor_gradients(solution, leaves, program, upstream)


@check("networks", network_cases(), points=3, examples=12)
def test_network_loss(solution, weights, contexts, targets):
    """The network's loss follows the formula, and its gradient reaches all five weights."""
    nodes = {name: solution.Tensor(data) for name, data in weights.items()}
    loss = solution.network_loss(dict(nodes), contexts, targets)
    loss.backward()
    gradients = {f"{name}.grad": array_grad(node) for name, node in nodes.items()}
    return {"loss": np.array(loss.data), **gradients}


# Optimisers


def optimize(solution, kind, parameters, gradients, settings):
    leaves = [solution.Tensor(data.copy()) for data in parameters]
    optimizer = kind(list(leaves), *settings.values())
    observed = {}
    for number, step_gradients in enumerate(gradients, 1):
        for leaf, gradient in zip(leaves, step_gradients):
            leaf.grad = gradient
        optimizer.step()
        observed[f"after step {number}"] = [np.array(leaf.data, dtype=float) for leaf in leaves]
    observed["grad after the last step"] = [array_grad(leaf) for leaf in leaves]
    observed["still leaves"] = not any(leaf.edges for leaf in leaves)
    return observed


def one_element_run(parameters, gradients, **settings):
    return {
        "parameters": [np.array([value]) for value in parameters],
        "gradients": [[g if g is None else np.array([g]) for g in step] for step in gradients],
        **settings,
    }


SKIPPED_STEPS = ([1.0, -2.0], [[2.0, None], [None, 1.0], [-1.0, 3.0], [0.0, 1.0]])


@check(
    "optimizers",
    optimizer_runs(SGD_SETTINGS),
    points=4,
    examples=14,
    edges=OPTIMIZER_EDGES,
    cases=[
        one_element_run([1.0], [[2.0], [2.0]], lr=0.1, momentum=0.5),
        one_element_run(*SKIPPED_STEPS, lr=0.5, momentum=0.5, weight_decay=0.25),
    ],
)
def test_sgd(solution, parameters, gradients, **settings):
    """SGD follows its formula, with a velocity for each parameter, and skips missing gradients."""
    return optimize(solution, solution.SGD, parameters, gradients, settings)


@check(
    "optimizers",
    optimizer_runs(ADAM_SETTINGS),
    points=5,
    examples=14,
    edges=OPTIMIZER_EDGES,
    cases=[
        one_element_run([1.0], [[50.0]], lr=0.1),
        one_element_run([1.0], [[1e-6], [1e-8]], lr=0.5),
        one_element_run(*SKIPPED_STEPS, lr=0.5, betas=(0.5, 0.75), eps=0.5, weight_decay=0.25),
    ],
)
def test_adam(solution, parameters, gradients, **settings):
    """Adam follows its formula, with state for each parameter, and skips missing gradients."""
    return optimize(solution, solution.Adam, parameters, gradients, settings)


@check(
    "train_step",
    training_runs(),
    points=3,
    examples=8,
    cases=[{"leftovers": [1.0, 2.0], "slopes": [[2.0, None], [3.0, 0.5], [None, 1.0]]}],
)
def test_train_step(solution, leftovers, slopes):
    """Each step sees its own loss's gradients alone, returns a float and lets the graph go."""
    leaves = [solution.Tensor(1.0) for _ in leftovers]
    for leaf, leftover in zip(leaves, leftovers):
        leaf.grad = None if leftover is None else np.array(leftover)
    seen, losses = [], []

    class Watcher(solution.Optimizer):
        def step(self):
            seen.append([scalar_grad(leaf) for leaf in leaves])

    def compute_loss(step_slopes):
        edges = [(leaf, rule_of(s)) for leaf, s in zip(leaves, step_slopes) if s is not None]
        loss = solution.Tensor(len(losses) + 0.5, edges)
        losses.append(weakref.ref(loss))
        return loss

    optimizer = Watcher(leaves)
    results = [solution.train_step(optimizer, functools.partial(compute_loss, s)) for s in slopes]
    if any(loss() is not None for loss in losses):
        gc.collect()
    return {
        "gradients at each step": seen,
        "returned": [r if isinstance(r, float) else f"a {type(r).__name__}" for r in results],
        "graphs still in memory": sum(loss() is not None for loss in losses),
    }


# A stand-in: if your sort fails, later exercises are checked with the library's in its place.


@stand_in("topological_order")
def topological_order(root):
    parents_of, pending = {}, [root]
    while pending:
        parents_of |= {node: node.parents for node in pending}
        found = dict.fromkeys(parent for node in pending for parent in node.parents)
        pending = [node for node in found if node not in parents_of]
    return list(graphlib.TopologicalSorter(parents_of).static_order())


# How the checks above run a case.


def rule_of(slope):
    """A slope of 1 hands on the very array that it gets, as the rule of an addition may."""
    return (lambda upstream: upstream) if slope == 1 else functools.partial(operator.mul, slope)


def build(kind, graph, values):
    nodes = []
    for edges, value in zip(graph, values):
        nodes.append(kind(value, [(nodes[parent], rule_of(slope)) for parent, slope in edges]))
    return nodes


def send_back(output, upstream):
    """`output.backward(upstream)`, except that a slip in starting the pass costs nothing here."""
    type(output)(0.0, [(output, lambda _: upstream)]).backward()


def scalar_grad(node):
    return None if node.grad is None else float(node.grad)


def array_grad(node):
    return None if node.grad is None else np.array(node.grad, dtype=np.float64)


def node_grads(nodes, read=scalar_grad):
    return {f"grad of node {number}": read(node) for number, node in enumerate(nodes)}


def tensor_step(solution, leaves, step, upstream):
    nodes, output = run(solution.Tensor, leaves, {"output": step})
    send_back(output, upstream)
    gradients = {f"{name}.grad": array_grad(node) for name, node in nodes.items()}
    return {"data": np.array(output.data), **gradients}


def result_dtype(solution, step, dtype):
    """A square operand with no 0, so that slips of shape or domain cost nothing here."""
    data = np.array([[1, 2], [4, 3]], dtype=dtype)
    nodes = {"x": solution.Tensor(data), "y": solution.Tensor(data + 1)}
    return np.asarray(apply(step, nodes).data).dtype.name
