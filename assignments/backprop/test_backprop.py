"""The public checks. Run them with `gradeprop test` or `pytest`.

Cases describe computations as plain data, in two notations.

A *graph* has one list of edges for each node, and an edge is (parent's number, slope). In
`[[], [(0, 2.0), (0, 3.0)]]`, node 0 is a leaf and node 1 has two edges to it. These nodes are built
directly, so they need none of your operations.

A *step* is (operation, operands and arguments...), where a string names a node: `("-", 2, "x")` is
`2 - x` and `("sum", "x", 0, True)` is `x.sum(0, True)`. A *program* is a dict that names the result
of each step, and its last step is the output.
"""

import functools
import gc
import math
import operator
import weakref

import numpy as np
from hypothesis import strategies as st

from gradeprop import check
from gradeprop.strategies import arrays, broadcastable, generators, inputs, shapes, sizes

# Running a case

OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "@": operator.matmul,
    "neg": operator.neg,
}


def rule_of(slope):
    """A slope of 1 hands on the very array that it gets, as the rule of an addition may."""
    return (lambda upstream: upstream) if slope == 1 else functools.partial(operator.mul, slope)


def build(kind, graph, values):
    nodes = []
    for edges, value in zip(graph, values):
        nodes.append(kind(value, [(nodes[parent], rule_of(slope)) for parent, slope in edges]))
    return nodes


def index_key(parts):
    """("1:", 0, "...") stands for the key of x[1:, 0, ...]."""

    def parse(part):
        if not isinstance(part, str):
            return part
        return ... if part == "..." else slice(*(int(n) if n else None for n in part.split(":")))

    return parse(parts[0]) if len(parts) == 1 else tuple(map(parse, parts))


def apply(step, nodes):
    operation, *given = step
    if operation == "index":
        return nodes[given[0]][index_key(given[1:])]
    operands = [nodes[item] if isinstance(item, str) else item for item in given]
    if operation in OPERATORS:
        return OPERATORS[operation](*operands)
    return getattr(operands[0], operation)(*operands[1:])


def run(kind, leaves, program):
    """The leaves as nodes, by name, and the program's output."""
    nodes = {name: kind(data) for name, data in leaves.items()}
    for name, step in program.items():
        nodes[name] = apply(step, nodes)
    return {name: nodes[name] for name in leaves}, nodes[next(reversed(program))]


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


# Drawing numbers


def numbers(low=-3, high=3):
    """Whole numbers and quarters."""
    whole = st.integers(math.ceil(low), math.floor(high)).map(float)
    return whole | st.integers(math.ceil(4 * low), math.floor(4 * high)).map(lambda n: n / 4)


def nonzero_numbers():
    return st.sampled_from([2.0, -1.0, 3.0, 0.5, -2.0, 1.0, -0.75, 1.5])


@st.composite
def laid_out(draw, shape, **options):
    """Arrays, some of them stored column by column."""
    values = draw(arrays(shape, **options))
    return values.copy(order="F") if draw(st.booleans()) else values


def smooth_arrays(shape, scale=1.0):
    """Arrays that seldom have a tie or a zero, where central differences would not apply."""
    return generators().map(lambda rng: np.array(rng.normal(0, scale, shape).round(3)))


def in_both_widths(steps):
    """All of these are listed as cases: each operation can lose the dtype in a way of its own."""
    return [{"step": step, "dtype": dtype} for step in steps for dtype in ("float32", "float64")]


def away_from_zero(values):
    return np.array(values + np.where(values < 0, -0.5, 0.5))


# Central differences


@st.composite
def difference_cases(draw):
    shape = draw(shapes(0, 3, max_side=3, rare_side=12))
    x = draw(laid_out(shape, scales=(1,)))
    return {
        "x": x.astype(np.int64) if draw(st.integers(0, 3)) == 3 else x,
        "weights": draw(arrays(shape, scales=(1,))),
        "step": draw(st.sampled_from([0.5, 0.25, 0.01, None])),
    }


@check(
    "central_difference",
    difference_cases(),
    points=5,
    examples=16,
    cases=[{"x": np.array([1.0]), "weights": np.array([1.0]), "step": 0.5}],
)
def test_central_difference(solution, x, weights, step):
    """Each element is moved a step up and a step down, with the others held still."""

    def f(point):
        return float(np.sum(weights * point**3) + np.sin(np.sum(point - x)))

    arguments = () if step is None else (step,)
    return np.asarray(solution.central_difference(f, x, *arguments))


# Topological order and the backward pass

SLOPES = st.sampled_from([1.0, 2.0, -1.0, 0.5, 3.0, -0.25])


@st.composite
def graphs(draw, slopes=SLOPES):
    """Small graphs with shared nodes, repeated edges and nodes that the last one does not use."""
    graph = [[]]
    for count in range(1, draw(sizes(1, 8))):
        parents = st.integers(1, count).map(functools.partial(operator.sub, count))
        degree = draw(st.sampled_from([1, 2, 2, 2, 3, 0]))
        graph.append([(draw(parents), draw(slopes)) for _ in range(degree)])
    return graph


@st.composite
def scalar_graphs(draw):
    graph = draw(graphs())
    return {"graph": graph, "values": [draw(numbers(-1, 2)) for _ in graph]}


# Node 1 is reached by a short path and a long one, with its two edges in either order.
UNEVEN_PATHS = [
    {"graph": [[], [(0, 2.0)], [(1, 3.0)], [(2, 0.5)], last], "values": [1.0, 2.0, 3.0, 4.0, 5.0]}
    for last in ([(1, 1.0), (3, 1.0)], [(3, 1.0), (1, 1.0)])
]


def is_topological(order, graph, values):
    """The last node ends the list, and the rest are there once each, as parents of later ones."""
    place = {node: position for position, node in enumerate(order)}
    if None in place or len(place) != len(order):
        return False
    edges = [(parent, node) for node in order for parent, _ in graph[node]]
    wanted = {len(graph) - 1} | {parent for parent, _ in edges}
    return set(order) == wanted and all(place[parent] < place[node] for parent, node in edges)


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


@st.composite
def repeated_calls(draw):
    graph = draw(graphs())
    roots = st.integers(0, len(graph) - 1).map(lambda back: len(graph) - 1 - back)
    return {"graph": graph, "roots": draw(st.lists(roots, min_size=2, max_size=3))}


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


@st.composite
def array_graphs(draw):
    shape = draw(shapes(0, 2, max_side=3))
    data = draw(arrays(shape))
    return {
        "graph": draw(graphs(st.sampled_from([1.0, 1.0, 0.5, -2.0]))),
        "data": data.astype(np.int64) if draw(st.booleans()) else data,
        "upstream": draw(arrays(shape) | st.none()),
    }


@check(
    "backward",
    array_graphs(),
    points=3,
    examples=16,
    cases=[
        {"graph": [[], [], [(0, 1.0), (1, 1.0), (0, 1.0)]], "data": np.ones(2), "upstream": None},
        {"graph": [[], [(0, 0.5)]], "data": np.array([1, 2]), "upstream": np.array([1.0, 3.0])},
    ],
)
def test_backward_arrays(solution, graph, data, upstream):
    """Array gradients start from `upstream`, keep their fractions and never disturb each other."""
    nodes = build(solution.Tensor, graph, [data + number for number in range(len(graph))])
    nodes[-1].backward(*(() if upstream is None else (upstream.copy(),)))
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

FUNCTIONS = ["exp", "log", "tanh", "sigmoid", "relu"]
SIDES = st.sampled_from(["x y", "x constant", "constant x"])


def binary_step(operation, sides, left, right):
    """The leaves and the step for `left operation right`, where one side may be a constant."""
    if sides == "x y":
        return {"leaves": {"x": left, "y": right}, "step": (operation, "x", "y")}
    if sides == "x constant":
        return {"leaves": {"x": left}, "step": (operation, "x", right)}
    return {"leaves": {"x": right}, "step": (operation, left, "x")}


@st.composite
def value_steps(draw):
    operation = draw(st.sampled_from(["+", "-", "*", "/", "**", *FUNCTIONS]))
    x = draw(numbers())
    if operation == "**":
        exponents = [2, 3, 1, 0] + [-1, -2] * (x != 0) + [0.5, -1.5] * (x > 0)
        case = {"leaves": {"x": x}, "step": ("**", "x", draw(st.sampled_from(exponents)))}
    elif operation in FUNCTIONS:
        x = draw(numbers(0.25, 6)) if operation == "log" else x
        case = {"leaves": {"x": x}, "step": (operation, "x")}
    else:
        right = draw(nonzero_numbers() if operation == "/" else numbers())
        case = binary_step(operation, draw(SIDES), x, right)
    return {**case, "upstream": draw(nonzero_numbers())}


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


@check("value", value_steps(), points=7, cases=VALUE_CASES)
def test_value_operations(solution, leaves, step, upstream):
    """Each operation gives its result, and sends back the upstream gradient times its slope."""
    nodes, output = run(solution.Value, leaves, {"output": step})
    send_back(output, upstream)
    gradients = {f"{name}.grad": scalar_grad(node) for name, node in nodes.items()}
    return {"data": float(output.data), **gradients}


@st.composite
def dot_cases(draw):
    pairs = st.tuples(st.integers(0, 5), st.integers(0, 5))
    count = draw(sizes(1, 6, rare=100))
    return {
        "values": draw(st.lists(numbers(), min_size=6, max_size=6)),
        "pairs": draw(st.lists(pairs, min_size=count, max_size=count)),
        "upstream": draw(nonzero_numbers()),
    }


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


def with_total(program, leaves):
    """`program`, ending in the sum of the nodes that nothing uses, so that every node matters."""
    used = {item for step in program.values() for item in step if isinstance(item, str)}
    total, *rest = [name for name in [*leaves, *program] if name not in used]
    for name in rest:
        program[f"s{len(program)}"] = ("+", total, name)
        total = next(reversed(program))
    return program


def rough_value(step, values):
    """Roughly what a step gives, to keep later steps within their domains."""
    operation, x = step[0], values.get(step[1])
    if operation in OPERATORS:
        return apply(step, values)
    if operation == "sigmoid":
        return 0.5 + math.tanh(x / 2) / 2
    return max(x, 0.0) if operation == "relu" else getattr(math, operation)(x)


@st.composite
def scalar_programs(draw, min_steps=2, max_steps=8):
    leaves = {name: draw(nonzero_numbers()) for name in "xyz"[: draw(sizes(1, 3))]}
    values, paths, program = dict(leaves), dict.fromkeys(leaves, 1), {}
    for number in range(draw(sizes(min_steps, max_steps))):
        # Few paths, so that an engine that follows every one loses only "Deep graphs".
        modest = [name for name in reversed(values) if abs(values[name]) <= 4 and paths[name] < 50]
        a, b = draw(st.sampled_from(modest)), draw(st.sampled_from(modest))
        constant = draw(nonzero_numbers())
        steps = [("*", a, b), ("+", a, b), ("-", a, b), ("-", constant, a), ("*", constant, a)]
        steps += [("tanh", a), ("sigmoid", a), ("exp", a), ("neg", a), ("**", a, 2), ("**", a, 3)]
        if abs(values[a]) >= 0.25:
            steps += [("/", b, a), ("/", constant, a), ("**", a, -1), ("relu", a)]
        if values[a] >= 0.25:
            steps += [("log", a), ("**", a, 0.5)]
        program[f"v{number}"] = step = draw(st.sampled_from(steps))
        values[f"v{number}"] = rough_value(step, values)
        paths[f"v{number}"] = sum(paths.get(item, 0) for item in step[1:])
    return {"leaves": leaves, "program": with_total(program, leaves)}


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


@st.composite
def unbroadcast_cases(draw):
    full = draw(shapes(0, 4, max_side=3, rare_side=30))
    return {"gradient": draw(laid_out(full)), "shape": draw(broadcastable(full))}


@check(
    "broadcasting",
    unbroadcast_cases(),
    points=4,
    examples=20,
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


@st.composite
def arithmetic_steps(draw):
    operation, sides = draw(st.sampled_from("+-*/")), draw(SIDES)
    full = draw(shapes(0, 3, max_side=3, rare_side=30))
    left, right = (draw(laid_out(broadcastable(full) | st.just(full))) for _ in range(2))
    right = away_from_zero(right) if operation == "/" else right
    if sides != "x y" and draw(st.booleans()):
        number = draw(nonzero_numbers())
        left, right = (left, number) if sides == "x constant" else (number, right)
    upstream = draw(arrays(np.broadcast_shapes(np.shape(left), np.shape(right))))
    return {**binary_step(operation, sides, left, right), "upstream": upstream}


@check(
    "broadcasting",
    arithmetic_steps(),
    points=4,
    examples=20,
    cases=[
        {
            **binary_step(operation, sides, np.array([[3.0], [0.0]]), np.array([2.0, -1.0, 4.0])),
            "upstream": np.arange(1.0, 7).reshape(2, 3),
        }
        for operation in "+-*/"
        for sides in ("x y", "constant x")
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


@check(
    "broadcasting",
    st.sampled_from(ARITHMETIC_WIDTHS),
    points=1,
    examples=1,
    cases=ARITHMETIC_WIDTHS,
)
def test_arithmetic_dtype(solution, step, dtype):
    """+, -, * and / keep float32 and float64, beside a plain number too."""
    return result_dtype(solution, step, dtype)


# Products, rearrangements and reductions


def result_shape(step, **operand_shapes):
    if step[0] in ("sum", "mean", "max"):
        options = dict(zip(["axis", "keepdims"], step[2:]))
        return np.zeros(operand_shapes[step[1]]).any(**options).shape
    return np.shape(apply(step, {name: np.ones(shape) for name, shape in operand_shapes.items()}))


def counting(*shape):
    return np.arange(1.0, 1 + math.prod(shape)).reshape(shape)


def worked(step, **leaves):
    """A case for `step`, with an upstream gradient whose elements all differ."""
    operand_shapes = {name: data.shape for name, data in leaves.items()}
    upstream = np.array(counting(*result_shape(step, **operand_shapes)) / 2)
    return {"leaves": leaves, "step": step, "upstream": upstream}


@st.composite
def matmul_steps(draw, rare=30):
    batch = draw(shapes(0, 2, max_side=3))
    n, k, m = draw(shapes(3, 3, max_side=3, rare_side=rare))
    x, y = (
        draw(laid_out((*draw(st.just(batch) | broadcastable(batch)), *matrix), scales=(1, 2)))
        for matrix in [(n, k), (k, m)]
    )
    upstream = draw(arrays((x @ y).shape, scales=(1,)))
    return {"leaves": {"x": x, "y": y}, "step": ("@", "x", "y"), "upstream": upstream}


@check(
    "shapes",
    matmul_steps(),
    points=4,
    examples=16,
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


@st.composite
def signed_axes(draw, rank):
    """Every axis once, in any order, some of them counted from the end."""
    return tuple(axis - rank * draw(st.booleans()) for axis in draw(st.permutations(range(rank))))


@st.composite
def index_parts(draw, shape):
    """A key that picks at least one element."""
    rng = draw(generators())
    if draw(st.integers(0, 5)) == 5:
        noise = rng.random(shape[: draw(st.integers(1, len(shape)))])
        return (noise >= np.median(noise),)
    picks = draw(st.sampled_from([(3,), (1,), (2, 2)]))
    parts = []
    for length in shape[: draw(st.integers(1, len(shape)))]:
        rows = rng.integers(-length, length, picks)
        position = int(rows.flat[0])
        options = [rows, rows.tolist(), position, ":", "::-1", "::2", f"{position}:"]
        parts.append(options[draw(st.integers(0, len(options) - 1))])
    return (*parts, *draw(st.sampled_from([(), (), (None,), ("...",)])))


@st.composite
def rearrangements(draw, name, shape):
    operation = draw(st.sampled_from(["transpose", "reshape"] + ["index"] * 2 * bool(shape)))
    if operation == "index":
        return ("index", name, *draw(index_parts(shape)))
    if operation == "transpose":
        axes = draw(st.none() | signed_axes(len(shape)) | signed_axes(len(shape)))
        return ("transpose", name) if axes is None else ("transpose", name, axes)
    options = [(-1,), shape[::-1], (*shape[1:], -1), (1, *shape)]
    return ("reshape", name, draw(st.sampled_from(options)))


@st.composite
def reductions(draw, name, shape):
    operation = draw(st.sampled_from(["sum", "mean", "max"]))
    axes = draw(signed_axes(len(shape)))
    options = [*axes[:1], None, *(axes[:count] for count in range(1, len(axes) + 1))]
    arguments = (draw(st.sampled_from(options)), draw(st.booleans()))
    return (operation, name, *arguments[: draw(st.sampled_from([2, 2, 1, 1, 0]))])


@st.composite
def unary_steps(draw, operations, operand_shapes):
    x = draw(laid_out(operand_shapes))
    step = draw(operations("x", x.shape))
    if step[0] == "index" and draw(st.integers(0, 3)) == 3:
        x = x.astype(np.int64)
    upstream = draw(laid_out(result_shape(step, x=x.shape)))
    return {"leaves": {"x": x}, "step": step, "upstream": upstream}


def observe_rearrangement(solution, leaves, step, upstream):
    observed = tensor_step(solution, leaves, step, upstream)
    return {**observed, "data": observed["data"].astype(np.float64)}


@check(
    "shapes",
    unary_steps(rearrangements, shapes(0, 4, max_side=3, rare_side=20)),
    points=4,
    examples=24,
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


@check("shapes", st.sampled_from(SHAPE_WIDTHS), points=1, examples=1, cases=SHAPE_WIDTHS)
def test_shapes_dtype(solution, step, dtype):
    """Products, rearrangements and reductions keep float32 and float64."""
    return result_dtype(solution, step, dtype)


# Activations

ELEMENTWISE = ["tanh", "relu", "gelu"]


def activations(name, shape):
    steps = st.sampled_from([(operation, name) for operation in ELEMENTWISE])
    if not shape:
        return steps
    axes = [(), *((axis,) for axis in range(-len(shape), len(shape)))]
    return steps | st.sampled_from([("log_softmax", name, *axis) for axis in axes])


def activation_case(step, x):
    x = np.array(x)
    return {"leaves": {"x": x}, "step": step, "upstream": counting(*x.shape) - 1.5}


@st.composite
def activation_steps(draw, **options):
    x = draw(laid_out(shapes(0, 3, max_side=3, rare_side=60), scales=(1, 3), **options))
    step = draw(activations("x", x.shape))
    return {"leaves": {"x": x}, "step": step, "upstream": draw(arrays(x.shape, scales=(1,)))}


@check(
    "activations",
    activation_steps(),
    points=5,
    examples=20,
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
    cases=[
        activation_case((name, "x"), [[1e3, -1e3], [-1e4, -9e3], [1e4, 0.0]])
        for name in [*ELEMENTWISE, "log_softmax"]
    ],
)
def test_extreme_activations(solution, leaves, step, upstream):
    """The activations and their gradients are right for elements as large as ±10,000."""
    return tensor_step(solution, leaves, step, upstream)


ACTIVATION_WIDTHS = in_both_widths((name, "x") for name in [*ELEMENTWISE, "log_softmax"])


@check(
    "activations", st.sampled_from(ACTIVATION_WIDTHS), points=1, examples=1, cases=ACTIVATION_WIDTHS
)
def test_activations_dtype(solution, step, dtype):
    """The activations keep float32 and float64."""
    return result_dtype(solution, step, dtype)


# Whole networks


@st.composite
def tensor_programs(draw, min_steps=2, max_steps=5):
    """Programs in which each step uses the one before, and often an earlier node as well."""
    leaves, program, known = {}, {}, {}

    def new_leaf(shape, adjust=np.array):
        name = f"x{len(leaves)}"
        leaves[name], known[name] = adjust(draw(smooth_arrays(shape))), shape
        return name

    last = new_leaf(draw(shapes(1, 3, max_side=3)))
    for number in range(draw(sizes(min_steps, max_steps))):
        shape = known[last]
        kind = draw(st.sampled_from(["shared", "activation", "@", "new", "rearrange", "reduce"]))
        if kind == "activation":
            step = draw(activations(last, shape))
        elif kind == "rearrange" and len(shape) < 4:
            step = draw(rearrangements(last, shape))
        elif kind == "reduce" and len(shape) > 1:
            step = draw(reductions(last, shape))
        elif kind == "@" and len(shape) > 1:
            step = ("@", last, new_leaf((shape[-1], draw(sizes(1, 3)))))
        elif kind == "new":
            other = new_leaf(draw(broadcastable(shape)), away_from_zero)
            step = (draw(st.sampled_from("+-*/")), last, other)
        else:
            fitting = [
                name
                for name, other in known.items()
                if all(a == b or 1 in (a, b) for a, b in zip(shape[::-1], other[::-1]))
            ]
            other = draw(st.sampled_from(fitting))
            # Multiplying by leaves alone keeps a long program from squaring its way to infinity.
            step = (draw(st.sampled_from("*+-" if other in leaves else "+-")), other, last)
        last = f"v{number}"
        program[last] = step
        known[last] = shape if kind == "activation" else result_shape(step, **known)
    return {"leaves": leaves, "program": program, "upstream": draw(smooth_arrays(known[last]))}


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
    cases=[QUADRATIC_FORM],
)
def test_tensor_programs(solution, leaves, program, upstream):
    """The gradients of whole tensor expressions agree with central differences."""
    return tensor_gradients(solution, leaves, program, upstream)


@st.composite
def network_cases(draw):
    batch, context, width, hidden = draw(shapes(4, 4, max_side=3, rare_side=20))
    vocabulary, rng = draw(sizes(2, 5, rare=65)), draw(generators())
    named_shapes = {
        "table": (vocabulary, width),
        "w1": (context * width, hidden),
        "b1": (hidden,),
        "w2": (hidden, vocabulary),
        "b2": (vocabulary,),
    }
    return {
        "weights": {name: rng.normal(0, 1, shape).round(2) for name, shape in named_shapes.items()},
        "contexts": rng.integers(0, vocabulary, (batch, context)),
        "targets": rng.integers(0, vocabulary, batch),
    }


@check("networks", network_cases(), points=3, examples=12)
def test_network_loss(solution, weights, contexts, targets):
    """The network's loss follows the formula, and its gradient reaches all five weights."""
    nodes = {name: solution.Tensor(data) for name, data in weights.items()}
    loss = solution.network_loss(dict(nodes), contexts, targets)
    loss.backward()
    gradients = {f"{name}.grad": array_grad(node) for name, node in nodes.items()}
    return {"loss": np.array(loss.data), **gradients}


# Optimisers

RATES = st.sampled_from([0.5, 0.1, 1.0])
DECAYS = st.sampled_from([0.0, 0.5, 0.1])
SGD_SETTINGS = st.tuples(RATES, st.sampled_from([0.5, 0.9, 0.0]), DECAYS)
ADAM_SETTINGS = st.tuples(
    RATES,
    st.sampled_from([(0.5, 0.75), (0.9, 0.999), (0.8, 0.6), (0.0, 0.9)]),
    st.sampled_from([1e-8, 0.5, 1e-3]),
    DECAYS,
)


@st.composite
def optimizer_runs(draw, settings, min_steps=1, max_steps=4):
    """`gradients` has a list for each step, with an array or None for each parameter."""
    parameter_shapes = draw(st.lists(shapes(0, 2, max_side=3), min_size=1, max_size=3))
    rng, settings = draw(generators()), draw(settings)
    scale, missing = draw(st.sampled_from([1, 1, 1e-5])), draw(st.sampled_from([0, 0.3]))

    def values(shape):
        return np.array(rng.normal(0, 2, shape).round(1))

    def gradient(shape):
        return None if rng.random() < missing else np.array(scale * values(shape))

    steps = range(draw(sizes(min_steps, max_steps)))
    return {
        "parameters": [values(shape) for shape in parameter_shapes],
        "gradients": [[gradient(shape) for shape in parameter_shapes] for _ in steps],
        "settings": settings[: draw(st.sampled_from([4, 4, 4, 1]))],
    }


def optimize(solution, kind, parameters, gradients, settings):
    leaves = [solution.Tensor(data.copy()) for data in parameters]
    optimizer = kind(list(leaves), *settings)
    observed = {}
    for number, step_gradients in enumerate(gradients, 1):
        for leaf, gradient in zip(leaves, step_gradients):
            leaf.grad = gradient
        optimizer.step()
        observed[f"after step {number}"] = [np.array(leaf.data, dtype=float) for leaf in leaves]
    observed["grad after the last step"] = [array_grad(leaf) for leaf in leaves]
    observed["still leaves"] = not any(leaf.edges for leaf in leaves)
    return observed


def one_element_run(parameters, gradients, *settings):
    return {
        "parameters": [np.array([value]) for value in parameters],
        "gradients": [[g if g is None else np.array([g]) for g in step] for step in gradients],
        "settings": settings,
    }


SKIPPED_STEPS = ([1.0, -2.0], [[2.0, None], [None, 1.0], [-1.0, 3.0], [0.0, 1.0]])


@check(
    "optimizers",
    optimizer_runs(SGD_SETTINGS),
    points=4,
    examples=14,
    cases=[
        one_element_run([1.0], [[2.0], [2.0]], 0.1, 0.5),
        one_element_run(*SKIPPED_STEPS, 0.5, 0.5, 0.25),
    ],
)
def test_sgd(solution, parameters, gradients, settings):
    """SGD follows its formula, with a velocity for each parameter, and skips missing gradients."""
    return optimize(solution, solution.SGD, parameters, gradients, settings)


@check(
    "optimizers",
    optimizer_runs(ADAM_SETTINGS),
    points=5,
    examples=14,
    cases=[
        one_element_run([1.0], [[50.0]], 0.1),
        one_element_run([1.0], [[1e-6], [1e-8]], 0.5),
        one_element_run(*SKIPPED_STEPS, 0.5, (0.5, 0.75), 0.5, 0.25),
    ],
)
def test_adam(solution, parameters, gradients, settings):
    """Adam follows its formula, with state for each parameter, and skips missing gradients."""
    return optimize(solution, solution.Adam, parameters, gradients, settings)


@st.composite
def training_runs(draw):
    """`slopes` has a list for each step: the loss's slope in each parameter, or None if unused."""
    count = draw(sizes(1, 3))
    step = st.lists(nonzero_numbers() | st.none(), min_size=count, max_size=count)
    return {
        "leftovers": draw(st.lists(st.none() | nonzero_numbers(), min_size=count, max_size=count)),
        "slopes": draw(st.lists(step, min_size=1, max_size=3)),
    }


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
