"""The inputs that the checks in test_backprop.py draw."""

import functools
import math
import operator

import numpy as np
from hypothesis import strategies as st

from gradeprop.strategies import arrays, broadcastable, generators, shapes, sizes

OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "@": operator.matmul,
    "neg": operator.neg,
}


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


@st.composite
def repeated_calls(draw):
    graph = draw(graphs())
    roots = st.integers(0, len(graph) - 1).map(lambda back: len(graph) - 1 - back)
    return {"graph": graph, "roots": draw(st.lists(roots, min_size=2, max_size=3))}


@st.composite
def array_graphs(draw):
    shape = draw(shapes(0, 2, max_side=3))
    data = draw(arrays(shape))
    return {
        "graph": draw(graphs(st.sampled_from([1.0, 1.0, 0.5, -2.0]))),
        "data": data.astype(np.int64) if draw(st.booleans()) else data,
        "upstream": draw(arrays(shape) | st.none()),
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


@st.composite
def dot_cases(draw):
    pairs = st.tuples(st.integers(0, 5), st.integers(0, 5))
    count = draw(sizes(1, 6, rare=100))
    return {
        "values": draw(st.lists(numbers(), min_size=6, max_size=6)),
        "pairs": draw(st.lists(pairs, min_size=count, max_size=count)),
        "upstream": draw(nonzero_numbers()),
    }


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


# Broadcasting


@st.composite
def unbroadcast_cases(draw):
    full = draw(shapes(0, 4, max_side=3, rare_side=30))
    return {"gradient": draw(laid_out(full)), "shape": draw(broadcastable(full))}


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


# Products, rearrangements and reductions


def result_shape(step, **operand_shapes):
    if step[0] in ("sum", "mean", "max"):
        options = dict(zip(["axis", "keepdims"], step[2:]))
        return np.zeros(operand_shapes[step[1]]).any(**options).shape
    return np.shape(apply(step, {name: np.ones(shape) for name, shape in operand_shapes.items()}))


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


# Activations


ELEMENTWISE = ["tanh", "relu", "gelu"]


def activations(name, shape):
    steps = st.sampled_from([(operation, name) for operation in ELEMENTWISE])
    if not shape:
        return steps
    axes = [(), *((axis,) for axis in range(-len(shape), len(shape)))]
    return steps | st.sampled_from([("log_softmax", name, *axis) for axis in axes])


@st.composite
def activation_steps(draw, **options):
    x = draw(laid_out(shapes(0, 3, max_side=3, rare_side=60), scales=(1, 3), **options))
    step = draw(activations("x", x.shape))
    return {"leaves": {"x": x}, "step": step, "upstream": draw(arrays(x.shape, scales=(1,)))}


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


# Optimisers


RATES = st.sampled_from([0.5, 0.1, 1.0])
DECAYS = st.sampled_from([0.0, 0.5, 0.1])
SGD_SETTINGS = {"lr": RATES, "momentum": st.sampled_from([0.5, 0.9, 0.0]), "weight_decay": DECAYS}
ADAM_SETTINGS = {
    "lr": RATES,
    "betas": st.sampled_from([(0.5, 0.75), (0.9, 0.999), (0.8, 0.6), (0.0, 0.9)]),
    "eps": st.sampled_from([1e-8, 0.5, 1e-3]),
    "weight_decay": DECAYS,
}


@st.composite
def optimizer_runs(draw, settings, min_steps=1, max_steps=4):
    """`gradients` has a list for each step, with an array or None for each parameter."""
    parameter_shapes = draw(st.lists(shapes(0, 2, max_side=3), min_size=1, max_size=3))
    rng, settings = (
        draw(generators()),
        [(name, draw(options)) for name, options in settings.items()],
    )
    scale, missing = draw(st.sampled_from([1, 1, 1e-5])), draw(st.sampled_from([0, 0.3]))

    def values(shape):
        return np.array(rng.normal(0, 2, shape).round(1))

    def gradient(shape):
        return None if rng.random() < missing else np.array(scale * values(shape))

    steps = range(draw(sizes(min_steps, max_steps)))
    return {
        "parameters": [values(shape) for shape in parameter_shapes],
        "gradients": [[gradient(shape) for shape in parameter_shapes] for _ in steps],
        **dict(settings[: draw(st.sampled_from([4, 4, 4, 1]))]),
    }


@st.composite
def training_runs(draw):
    """`slopes` has a list for each step: the loss's slope in each parameter, or None if unused."""
    count = draw(sizes(1, 3))
    step = st.lists(nonzero_numbers() | st.none(), min_size=count, max_size=count)
    return {
        "leftovers": draw(st.lists(st.none() | nonzero_numbers(), min_size=count, max_size=count)),
        "slopes": draw(st.lists(step, min_size=1, max_size=3)),
    }


# Edges: inputs on which a wrong answer costs a small price, once. gradeprop finds others itself.


def steps_in(step=None, program=None, **_):
    return [step] if step else list(program.values())


def axes_in(**inputs):
    """The axes that each transpose or reduction is given."""
    takes_axes = ("transpose", "sum", "mean", "max", "log_softmax")
    given = (step[2] for step in steps_in(**inputs) if step[0] in takes_axes and step[2:])
    return [axes for axes in given if axes is not None]


def has_power_of_zero(leaves, **inputs):
    values, steps = dict(leaves), inputs.get("program") or {"output": inputs["step"]}
    for name, step in steps.items():
        if step[0] == "**" and values[step[1]] == 0:
            return True
        values[name] = rough_value(step, values)
    return False


def has_tied_maxima(leaves, step):
    if step[0] != "max":
        return False
    x, axis = leaves["x"], step[2] if step[2:] else None
    return np.any(np.count_nonzero(x == np.amax(x, axis, keepdims=True), axis) > 1)


# Here the number of axes is what is being taught, so it is no edge.
ANY_RANK = ["no batch axis, or several", "an input that must be broadcast"]

RELU_EDGES = {
    "ReLU at exactly 0": lambda leaves, step: step[0] == "relu" and np.any(leaves["x"] == 0)
}
POWER_EDGES = {"0 to a power": has_power_of_zero}
OPERAND_EDGES = {
    "a 0-d array": lambda leaves: any(np.ndim(x) == 0 for x in leaves.values()),
    "integer data": lambda leaves: any(np.asarray(x).dtype.kind == "i" for x in leaves.values()),
}
PROGRAM_EDGES = OPERAND_EDGES | {
    "a negative axis": lambda **inputs: any(np.min(a, initial=0) < 0 for a in axes_in(**inputs)),
    "a reduction along a tuple of axes": lambda **inputs: any(
        step[0] in ("sum", "mean", "max") and step[2:] and isinstance(step[2], tuple)
        for step in steps_in(**inputs)
    ),
}
STEP_EDGES = PROGRAM_EDGES | {"tied maxima": has_tied_maxima}
OPTIMIZER_EDGES = {
    "a 0-d array": lambda parameters: any(x.ndim == 0 for x in parameters),
    "a parameter with no gradient": lambda gradients: any(
        gradient is None for step in gradients for gradient in step
    ),
}
