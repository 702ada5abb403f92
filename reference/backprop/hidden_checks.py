"""The same rules as the public checks, on larger and longer inputs."""

from hypothesis import strategies as st
from strategies import (
    ADAM_SETTINGS,
    ANY_RANK,
    OPTIMIZER_EDGES,
    POWER_EDGES,
    PROGRAM_EDGES,
    SGD_SETTINGS,
    STEP_EDGES,
    matmul_steps,
    optimizer_runs,
    rearrangements,
    reductions,
    scalar_programs,
    tensor_programs,
    unary_steps,
)
from test_backprop import (
    is_topological,
    numbered_order,
    observe_rearrangement,
    optimize,
    scalar_gradients,
    scalar_output,
    tensor_gradients,
    tensor_output,
)

from gradeprop import check
from gradeprop.strategies import generators, shapes


@st.composite
def wide_graphs(draw):
    """Parents are uniform over the earlier nodes, so there are many edges but few levels."""
    rng = draw(generators())
    count = draw(st.integers(20, 80))
    graph = [[]]
    for node in range(1, count):
        degree = 12 if node == count - 1 else rng.integers(0, 4)
        graph.append([(int(parent), 1.0) for parent in rng.integers(0, node, degree)])
    return {"graph": graph, "values": rng.integers(0, 10, count).astype(float).tolist()}


@check("topological_order", wide_graphs(), points=2, examples=5, law=is_topological)
def test_wide_topological_order(solution, graph, values):
    """The order is right for graphs with dozens of shared nodes."""
    return numbered_order(solution, graph, values)


@check(
    "value",
    scalar_programs(12, 24),
    points=3,
    examples=6,
    gradient_of=scalar_output,
    edges=POWER_EDGES,
)
def test_long_scalar_programs(solution, leaves, program):
    """The gradients of long expressions agree with central differences."""
    return scalar_gradients(solution, leaves, program)


HIGH_RANKS = shapes(3, 5, max_side=3)


@check(
    "shapes",
    unary_steps(rearrangements, HIGH_RANKS)
    | unary_steps(reductions, HIGH_RANKS)
    | matmul_steps(60),
    points=4,
    examples=20,
    edges=STEP_EDGES,
    ordinary=ANY_RANK,
)
def test_larger_shapes(solution, leaves, step, upstream):
    """Products, rearrangements and reductions are right with more axes and longer ones."""
    return observe_rearrangement(solution, leaves, step, upstream)


@check(
    "networks",
    tensor_programs(6, 12),
    points=3,
    examples=8,
    gradient_of=tensor_output,
    edges=PROGRAM_EDGES,
    ordinary=ANY_RANK,
)
def test_long_tensor_programs(solution, leaves, program, upstream):
    """The gradients of long tensor expressions agree with central differences."""
    return tensor_gradients(solution, leaves, program, upstream)


def long_runs(name, settings):
    return optimizer_runs(settings, 10, 25).map(lambda run: {"name": name, **run})


@check(
    "optimizers",
    long_runs("SGD", SGD_SETTINGS) | long_runs("Adam", ADAM_SETTINGS),
    points=3,
    examples=6,
    edges=OPTIMIZER_EDGES,
)
def test_long_runs(solution, name, parameters, gradients, **settings):
    """SGD and Adam keep to their formulas over many steps."""
    return optimize(solution, getattr(solution, name), parameters, gradients, settings)
