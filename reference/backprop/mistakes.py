"""Known mistakes in the backprop assignment. All are model-written."""

from gradeprop import equivalent, mistakes_in

in_central_difference = mistakes_in("central_difference", "central_difference", severity="formula")
in_topological_order = mistakes_in("topological_order", "topological_order", severity="formula")
in_deep_graphs = mistakes_in("deep_graphs", "topological_order")
in_backward = mistakes_in("backward", "Node.backward")
in_value = mistakes_in("value", severity="formula")
in_broadcasting = mistakes_in("broadcasting", severity="formula")
in_shapes = mistakes_in("shapes", severity="formula")
in_activations = mistakes_in("activations", "Tensor.log_softmax")
in_networks = mistakes_in("networks", "network_loss", severity="formula")
in_optimizers = mistakes_in("optimizers", "Adam.step", severity="formula")
in_train_step = mistakes_in("train_step", "train_step", severity="formula")

SORT = """stack = [(root, False)]
while stack:
    node, parents_listed = stack.pop()
    if parents_listed:
        order.append(node)
    elif node not in seen:
        seen.add(node)
        stack.append((node, True))
        stack.extend((parent, False) for parent in node.parents)"""

PASS_ON = """for node in reversed(order):
    for parent, rule in node.edges:
        receive(parent, rule(node.grad))"""

RECEIVE = "node.grad = gradient if node.grad is None else node.grad + gradient"
SEED = "receive(self, np.ones_like(self.data) if upstream is None else upstream)"
SKIP = "if parameter.grad is None:\n    continue"
EVERY_PATH = "A node is explored once for each path to it, and every diamond doubles them."

CENTRAL_DIFFERENCES = [
    in_central_difference(
        "one_sided_difference",
        "The difference is one-sided. A central one looks on both sides of x.",
        {"(f(above) - f(below)) / (2 * step)": "(f(above) - f(x)) / step"},
    ),
    in_central_difference(
        "divides_by_one_step",
        "The estimate is twice too large. How far apart are the two points?",
        {"/ (2 * step)": "/ step"},
    ),
    in_central_difference(
        "integer_copies",
        "A copy of an integer array cannot hold a fractional step.",
        {"x.astype(np.float64), x.astype(np.float64)": "x.copy(), x.copy()"},
        severity="slip",
    ),
    in_central_difference(
        "element_left_lowered",
        "An element stays moved while the later ones are measured.",
        {
            "gradient[index] = (f(above) - f(below)) / (2 * step)": """\
gradient[index] = (f(above) - f(below)) / (2 * step)
x = below"""
        },
        severity=None,
    ),
    in_central_difference(
        "steps_pile_up",
        "An element stays moved while the later ones are measured.",
        {
            "for index in np.ndindex(x.shape):\n"
            "    above, below = x.astype(np.float64), x.astype(np.float64)": (
                "above, below = x.astype(np.float64), x.astype(np.float64)\n"
                "for index in np.ndindex(x.shape):"
            )
        },
    ),
]

ORDER = [
    in_topological_order(
        "breadth_first_order",
        "A node is placed when it is first found. With paths of unequal length, that is too soon.",
        {
            SORT: """order.append(root)
seen.add(root)
for node in order:
    for parent in node.parents:
        if parent not in seen:
            seen.add(parent)
            order.append(parent)
order.reverse()"""
        },
    ),
    in_topological_order(
        "seen_when_pushed",
        "A node that is only waiting on the stack is treated as if it were already listed.",
        {
            "elif node not in seen:\n    seen.add(node)": "else:",
            "stack.extend((parent, False) for parent in node.parents)": (
                """for parent in node.parents:
    if parent not in seen:
        seen.add(parent)
        stack.append((parent, False))"""
            ),
        },
    ),
    in_topological_order(
        "root_first",
        "The order is back to front: parents come first and the root comes last.",
        {"return order": "return order[::-1]"},
    ),
    in_topological_order(
        "shared_node_listed_twice",
        "A shared node is listed again each time it is reached.",
        {
            "if parents_listed:": "if parents_listed or node in seen:",
            "elif node not in seen:": "else:",
        },
    ),
    in_topological_order(
        "nodes_identified_by_value",
        "Two different nodes that hold equal data are taken for one.",
        {
            "node not in seen": "str(node.data) not in seen",
            "seen.add(node)": "seen.add(str(node.data))",
        },
    ),
    in_deep_graphs(
        "recursive_sort",
        "A recursion goes as deep as the graph does. Keep a stack of your own.",
        {
            SORT: """def visit(node):
    if node not in seen:
        seen.add(node)
        for parent in node.parents:
            visit(parent)
        order.append(node)
visit(root)"""
        },
        severity="formula",
    ),
    in_deep_graphs(
        "revisits_nodes",
        EVERY_PATH,
        {
            "order.append(node)": (
                "if node not in seen:\n    seen.add(node)\n    order.append(node)"
            ),
            "elif node not in seen:\n    seen.add(node)": "else:",
        },
        times_out=True,
    ),
]

BACKWARD = [
    in_backward(
        "assigns_gradients",
        "When a node is used twice, one contribution to its gradient overwrites the other.",
        {"receive(parent, rule(node.grad))": "parent.grad = rule(node.grad)"},
        severity="formula",
    ),
    in_backward(
        "recurses_without_ordering",
        "A shared node passes its gradient on before it is complete, and then passes it on again.",
        {
            PASS_ON: """def descend(node):
    for parent, rule in node.edges:
        receive(parent, rule(node.grad))
        descend(parent)
descend(self)"""
        },
        severity="formula",
    ),
    in_backward(
        "breadth_first_backward",
        "Nodes are visited level by level, so one passes its gradient on before a longer "
        "path has reached it.",
        {
            PASS_ON: """queue, queued = [self], {self}
for node in queue:
    for parent, rule in node.edges:
        receive(parent, rule(node.grad))
        if parent not in queued:
            queued.add(parent)
            queue.append(parent)"""
        },
        severity="formula",
    ),
    in_backward(
        "output_not_seeded",
        "The pass starts from 0. What is the derivative of the output with respect to itself?",
        {SEED: "receive(self, np.zeros_like(self.data) if upstream is None else upstream)"},
        severity="formula",
    ),
    in_backward(
        "upstream_argument_ignored",
        "The pass always starts from ones, even when `upstream` is given.",
        {SEED: "receive(self, np.ones_like(self.data))"},
    ),
    in_backward(
        "seed_is_a_number",
        "The default starting gradient is a single number, whatever the shape of the data.",
        {"np.ones_like(self.data)": "1.0"},
    ),
    in_backward(
        "stale_inner_gradients",
        "What an earlier call left in the inner nodes is sent down the graph again.",
        {"for node in order:\n    if node.edges:\n        node.grad = None": "pass"},
    ),
    in_backward(
        "leaves_cleared",
        "A second call wipes out the leaves' gradients, which should add up.",
        {"if node.edges:\n    node.grad = None": "node.grad = None"},
    ),
    in_backward(
        "shared_array_added_in_place",
        "Two nodes hold the same gradient array, so adding to one in place changes both.",
        {
            RECEIVE: """if node.grad is None:
    node.grad = np.asarray(gradient, dtype=float) if isinstance(node, Tensor) else gradient
else:
    node.grad += gradient"""
        },
    ),
    in_backward(
        "stale_inner_gradients_with_fresh_root",
        "The inner nodes keep an earlier call's gradients, and pass them on again.",
        {"if node.edges:": "if node.edges and node is self:"},
    ),
    in_backward(
        "integer_gradients",
        "A gradient is stored in the data's dtype, so with integer data it loses its fractions.",
        {
            RECEIVE: """if node.grad is None:
    node.grad = np.zeros_like(node.data)
node.grad[...] = node.grad + gradient"""
        },
        severity="slip",
    ),
]

NO_UPSTREAM = "A rule returns its own slope alone. The chain rule also needs the incoming gradient."
SWAPPED_SUBTRACTION = "With a plain number on the left of `-`, the operands end up swapped."
SWAPPED_DIVISION = "With a plain number on the left of `/`, the operands end up swapped."
DENOMINATOR_SIGN = "The denominator's slope has the wrong sign: a larger one shrinks the quotient."
TANH_OF_INPUT = "The usual formula for tanh's slope is in terms of its output, not its input."
RELU_AT_ZERO = "At exactly 0, ReLU's slope is 0 in this assignment."

SCALARS = [
    in_value(
        "product_ignores_upstream",
        NO_UPSTREAM,
        {"upstream * b.data": "b.data", "upstream * a.data": "a.data"},
        inside="Value.__mul__",
    ),
    in_value(
        "exp_ignores_upstream",
        NO_UPSTREAM,
        {"upstream * y": "y"},
        inside="Value.exp",
    ),
    in_value(
        "product_uses_own_factor",
        "In a product, each operand's slope is the other operand.",
        {
            "(a, lambda upstream: upstream * b.data), (b, lambda upstream: upstream * a.data)": (
                "(a, lambda upstream: upstream * a.data), (b, lambda upstream: upstream * b.data)"
            )
        },
        inside="Value.__mul__",
    ),
    in_value(
        "subtraction_detached",
        "Reading `.data` out of the right operand of `-` cuts it off from the graph.",
        {"-self.wrap(other)": "-self.wrap(other).data"},
        inside="Value.__sub__",
    ),
    in_value(
        "reflected_subtraction_swapped",
        SWAPPED_SUBTRACTION,
        {"self.wrap(other) - self": "self - other"},
        inside="Value.__rsub__",
    ),
    in_value(
        "reflected_division_swapped",
        SWAPPED_DIVISION,
        {"self.wrap(other) / self": "self / other"},
        inside="Value.__rtruediv__",
    ),
    in_value(
        "denominator_sign",
        DENOMINATOR_SIGN,
        {"-upstream * a.data": "upstream * a.data"},
        inside="Value.__truediv__",
    ),
    in_value(
        "power_zero_at_zero",
        "The power rule divides by 0 for x⁰ at x = 0, where the function is just a constant.",
        {" if exponent != 0 else 0.0": ""},
        inside="Value.__pow__",
        severity="slip",
    ),
    in_value(
        "power_slope_divides_by_base",
        "The slope of a power is found by dividing by the base, which may be 0.",
        {"self.data ** (exponent - 1)": "self.data**exponent / self.data"},
        inside="Value.__pow__",
        severity="slip",
    ),
    in_value(
        "power_flat_at_zero",
        "Not every power is flat at x = 0: think of x¹.",
        {"if exponent != 0": "if self.data != 0"},
        inside="Value.__pow__",
        severity="slip",
    ),
    in_value(
        "tanh_slope_from_input",
        TANH_OF_INPUT,
        {"y**2": "self.data**2"},
        inside="Value.tanh",
    ),
    in_value(
        "sigmoid_slope_from_input",
        "The usual formula for the sigmoid's slope is in terms of its output, not its input.",
        {"y * (1 - y)": "self.data * (1 - self.data)"},
        inside="Value.sigmoid",
    ),
    in_value(
        "relu_at_zero",
        RELU_AT_ZERO,
        {"self.data > 0": "self.data >= 0"},
        inside="Value.relu",
        severity="slip",
    ),
    in_value(
        "one_slope_for_each_operand",
        "An operand that appears twice keeps only one of its slopes.",
        {"zip(xs, ws)), edges)": "zip(xs, ws)), dict(edges).items())"},
        inside="dot",
        severity=None,
    ),
    in_value(
        "weights_see_the_last_input",
        "Rules that are made in a loop all see the loop's last value.",
        {"(w, times(x))": "(w, times(xs[-1]))"},
        inside="dot",
        severity=None,
    ),
    in_value(
        "late_binding_closure",
        "Rules made in a loop look up its variables when they run, so they all see the last pair.",
        {
            "[(x, times(w)), (w, times(x))]": (
                "[(x, lambda upstream: upstream * w.data), (w, lambda upstream: upstream * x.data)]"
            )
        },
        inside="dot",
    ),
]

SUM_COPIES = "return gradient.sum(axis=added).sum(axis=stretched, keepdims=True)"

BROADCASTING = [
    in_broadcasting(
        "added_axes_not_summed",
        "Broadcasting also adds axes on the left, and the copies along those are not summed.",
        {
            SUM_COPIES: (
                "return gradient.sum(tuple(len(added) + a for a in stretched), keepdims=True)"
            )
        },
        inside="unbroadcast",
    ),
    in_broadcasting(
        "stretched_axes_not_summed",
        "Broadcasting also stretches axes of length 1, and the copies along those are not summed.",
        {".sum(axis=stretched, keepdims=True)": ""},
        inside="unbroadcast",
        severity=None,
    ),
    in_broadcasting(
        "stretched_axes_dropped",
        "An axis of length 1 disappears when it is summed, but the original shape still has it.",
        {", keepdims=True": ""},
        inside="unbroadcast",
        severity=None,
    ),
    in_broadcasting(
        "copies_averaged",
        "The copies' gradients are averaged. Each copy affects the result in full.",
        {SUM_COPIES: "return gradient.mean(axis=added).mean(axis=stretched, keepdims=True)"},
        inside="unbroadcast",
    ),
    in_broadcasting(
        "shapes_aligned_from_left",
        "The shapes are lined up from the left. NumPy lines them up from the right.",
        {"range(gradient.ndim - len(shape))": "range(len(shape), gradient.ndim)"},
        inside="unbroadcast",
    ),
    in_broadcasting(
        "left_operand_not_unbroadcast",
        "The left operand of `+` can be broadcast too, so its gradient may have the wrong shape.",
        {"unbroadcast(upstream, a.shape)": "upstream"},
        inside="Tensor.__add__",
    ),
    in_broadcasting(
        "unbroadcast_before_multiplying",
        "In `*`, the copies are summed before each has been multiplied by its own partner.",
        {
            "unbroadcast(upstream * b.data, a.shape)": "unbroadcast(upstream, a.shape) * b.data",
            "unbroadcast(upstream * a.data, b.shape)": "unbroadcast(upstream, b.shape) * a.data",
        },
        inside="Tensor.__mul__",
    ),
    in_broadcasting(
        "constant_widens_float32",
        "A plain number becomes an array of its own dtype, which makes float32 data float64.",
        {"self.wrap(other)": "other if isinstance(other, Tensor) else Tensor(other)"},
        inside="Tensor.__mul__",
        severity="slip",
    ),
    in_broadcasting(
        "tensor_subtraction_swapped",
        SWAPPED_SUBTRACTION,
        {"self.wrap(other) - self": "self - other"},
        inside="Tensor.__rsub__",
    ),
    in_broadcasting(
        "tensor_division_swapped",
        SWAPPED_DIVISION,
        {"self.wrap(other) / self": "self / other"},
        inside="Tensor.__rtruediv__",
    ),
    in_broadcasting(
        "tensor_denominator_sign",
        DENOMINATOR_SIGN,
        {"-upstream * a.data": "upstream * a.data"},
        inside="Tensor.__truediv__",
    ),
]

SHAPES = [
    in_shapes(
        "wrong_operand_transposed",
        "The wrong factor is transposed in a product's gradient. Try the shapes (1, 2) and (2, 3).",
        {
            "upstream @ b.data.swapaxes(-1, -2)": "upstream.swapaxes(-1, -2) @ b.data",
            "a.data.swapaxes(-1, -2) @ upstream": "a.data @ upstream.swapaxes(-1, -2)",
        },
        inside="Tensor.__matmul__",
    ),
    in_shapes(
        "matmul_not_transposed",
        "A matrix product is differentiated like a product of numbers, with nothing transposed.",
        {"b.data.swapaxes(-1, -2)": "b.data", "a.data.swapaxes(-1, -2)": "a.data"},
        inside="Tensor.__matmul__",
    ),
    in_shapes(
        "matmul_reverses_all_axes",
        "`.T` reverses every axis, the batch axes included. Only the last two form the matrix.",
        {"b.data.swapaxes(-1, -2)": "b.data.T", "a.data.swapaxes(-1, -2)": "a.data.T"},
        inside="Tensor.__matmul__",
    ),
    in_shapes(
        "matmul_batch_not_reduced",
        "A matrix that was shared across the batch is left with one gradient for each use.",
        {
            "unbroadcast(upstream @ b.data.swapaxes(-1, -2), a.shape)": "upstream @ b.data.mT",
            "unbroadcast(a.data.swapaxes(-1, -2) @ upstream, b.shape)": "a.data.mT @ upstream",
        },
        inside="Tensor.__matmul__",
    ),
    in_shapes(
        "permutation_reapplied",
        "The gradient is permuted the same way again. That undoes a swap, but not a three-cycle.",
        {"upstream.transpose(inverse)": "upstream.transpose(axes)"},
        inside="Tensor.transpose",
    ),
    in_shapes(
        "negative_axes_sorted_first",
        "The permutation is inverted wrongly when it has a negative axis, which sorts first.",
        {"[axis % len(axes) for axis in axes]": "axes"},
        inside="Tensor.transpose",
        severity="slip",
    ),
    in_shapes(
        "repeated_index_counted_once",
        "An element picked twice gets one gradient. Even `+=` writes a repeated index only once.",
        {"np.add.at(gradient, key, upstream)": "gradient[key] += upstream"},
        inside="Tensor.__getitem__",
    ),
    in_shapes(
        "index_casts_to_float32",
        "Indexing gives float32, whatever the dtype of the data.",
        {"self.data[key]": "self.data[key].astype(np.float32)"},
        inside="Tensor.__getitem__",
        severity="slip",
    ),
    in_shapes(
        "index_gradient_is_integer",
        "Indexing's gradient takes the data's dtype, so with integer data it loses its fractions.",
        {"np.zeros(self.shape)": "np.zeros_like(self.data)"},
        inside="Tensor.__getitem__",
        severity="slip",
    ),
    in_shapes(
        "reduced_axis_not_restored",
        "The summed axis is not put back, so the gradient is broadcast along the wrong one.",
        {"restore_axes(upstream, axis, keepdims)": "upstream"},
        inside="Tensor.sum",
        severity=None,
    ),
    in_shapes(
        "negative_axis_misplaced",
        "A negative axis is put back in the wrong place. It refers to the original shape.",
        {
            "return reduced if keepdims or axis is None else np.expand_dims(reduced, axis)": (
                """if keepdims or axis is None:
    return reduced
if isinstance(axis, tuple):
    return np.expand_dims(reduced, axis)
shape = list(reduced.shape)
shape.insert(axis, 1)
return reduced.reshape(shape)"""
            )
        },
        inside="restore_axes",
        severity="slip",
    ),
    in_shapes(
        "tuple_axes_restored_in_turn",
        "Several reduced axes are put back one at a time, and each one shifts the others.",
        {
            "return reduced if keepdims or axis is None else np.expand_dims(reduced, axis)": (
                """if keepdims or axis is None:
    return reduced
for one in np.atleast_1d(axis):
    reduced = np.expand_dims(reduced, one)
return reduced"""
            )
        },
        inside="restore_axes",
        severity=None,
    ),
    in_shapes(
        "mean_omits_count",
        "The mean's gradient is that of a sum. Each element counts for only a share of the mean.",
        {"upstream / count": "upstream"},
        inside="Tensor.mean",
    ),
    in_shapes(
        "mean_counts_every_element",
        "The mean's gradient is divided by the size of the whole array, not of the reduced axes.",
        {"upstream / count": "upstream / self.data.size"},
        inside="Tensor.mean",
    ),
    in_shapes(
        "mean_widens_float32",
        "Dividing float32 data by a NumPy integer makes it float64. A Python number does not.",
        {"self.data.size // total.data.size": "np.int64(self.data.size // total.data.size)"},
        inside="Tensor.mean",
        severity="slip",
    ),
    in_shapes(
        "every_tie_gets_full_gradient",
        "Every tied maximum gets the whole gradient, so more comes out than went in.",
        {"winners / winners.sum(axis=axis, keepdims=True)": "winners"},
        inside="Tensor.max",
        severity="slip",
    ),
    in_shapes(
        "sum_gradient_tiled",
        "The gradient is tiled to fit. Put the reduced axes back, and broadcast it.",
        {
            "np.broadcast_to(restore_axes(upstream, axis, keepdims), self.shape)": (
                "np.resize(upstream, self.shape)"
            )
        },
        inside="Tensor.sum",
        severity=None,
    ),
    in_shapes(
        "ties_counted_globally",
        "The gradient is shared among all the maxima in the array, not within each reduced group.",
        {"winners.sum(axis=axis, keepdims=True)": "winners.sum()"},
        inside="Tensor.max",
    ),
]

LOG_SOFTMAX = "shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))"
SOFTMAX = "np.exp(shifted) / np.exp(shifted).sum(axis=axis, keepdims=True)"
FLOORED = "A floor under the probabilities hides how small they are. Stay with logarithms."

ACTIVATIONS = [
    in_activations(
        "tensor_tanh_slope_from_input",
        TANH_OF_INPUT,
        {"y**2": "self.data**2"},
        inside="Tensor.tanh",
        severity="formula",
    ),
    in_activations(
        "tanh_overflows",
        "tanh is computed from an exponential that overflows for large inputs.",
        {"np.tanh(self.data)": "(np.exp(2 * self.data) - 1) / (np.exp(2 * self.data) + 1)"},
        inside="Tensor.tanh",
    ),
    in_activations(
        "tensor_relu_at_zero",
        RELU_AT_ZERO,
        {"self.data > 0": "self.data >= 0"},
        inside="Tensor.relu",
        severity="slip",
    ),
    in_activations(
        "relu_in_place",
        "ReLU overwrites its operand's data, which the caller and other nodes still need.",
        {"np.maximum(self.data, 0)": "np.maximum(self.data, 0, out=self.data)"},
        inside="Tensor.relu",
        severity="slip",
    ),
    in_activations(
        "gelu_gate_is_constant",
        "GELU is a product of two functions of x, and only one of them is differentiated.",
        {"(1 + gate + x * gate_slope)": "(1 + gate)"},
        inside="Tensor.gelu",
        severity="formula",
    ),
    in_activations(
        "gelu_cubic_slope",
        "In GELU's slope, the cubic inside the tanh is not differentiated correctly.",
        {"3 * cubic": "cubic"},
        inside="Tensor.gelu",
        severity="formula",
    ),
    in_activations(
        "gelu_widens_float32",
        "A NumPy float64 constant makes float32 data float64. A Python float does not.",
        {"math.sqrt": "np.sqrt"},
        inside="Tensor.gelu",
        severity="slip",
    ),
    in_activations(
        "log_softmax_unshifted",
        "The exponentials overflow or vanish for large inputs. Shifting a row does not change it.",
        {"self.data - self.data.max(axis=axis, keepdims=True)": "self.data"},
    ),
    in_activations(
        "log_softmax_global_shift",
        "One shift is used for the whole array, so a row far below the largest one vanishes.",
        {"self.data.max(axis=axis, keepdims=True)": "self.data.max()"},
    ),
    in_activations(
        "log_of_softmax",
        "A tiny probability rounds to 0 before its logarithm is taken. Stay with logarithms.",
        {LOG_SOFTMAX: f"np.log({SOFTMAX})"},
    ),
    in_activations(
        "log_softmax_adds_epsilon",
        FLOORED,
        {LOG_SOFTMAX: f"np.log({SOFTMAX} + 1e-12)"},
    ),
    in_activations(
        "log_softmax_clamps",
        FLOORED,
        {LOG_SOFTMAX: f"np.log(np.maximum({SOFTMAX}, 1e-9))"},
    ),
    in_activations(
        "maximum_not_added_back",
        "The shift is made inside the sum alone, so each row is off by its largest element.",
        {"y = shifted -": "y = self.data -"},
        severity="formula",
    ),
    in_activations(
        "log_softmax_drops_axis",
        "A reduction drops its axis, so its result is broadcast along the wrong one.",
        {
            "max(axis=axis, keepdims=True)": "max(axis=axis)",
            "(shifted).sum(axis=axis, keepdims=True)": "(shifted).sum(axis=axis)",
        },
        severity="formula",
    ),
    in_activations(
        "log_softmax_in_bits",
        "The logarithm has the wrong base. It is the natural one.",
        {"np.log(": "np.log2("},
        severity="formula",
    ),
    in_activations(
        "log_softmax_edits_result",
        "The rule overwrites the node's own data while it works out the probabilities.",
        {"np.exp(y)": "np.exp(y, out=y)"},
        severity="formula",
    ),
    in_activations(
        "log_softmax_ignores_axis",
        "Log-softmax always runs along the last axis, whatever `axis` says.",
        {"shifted = self.data -": "axis = -1\nshifted = self.data -"},
        severity="formula",
    ),
    in_activations(
        "log_softmax_diagonal_only",
        "Each input of log-softmax affects every output in its row, not only its own.",
        {"upstream.sum(axis=axis, keepdims=True)": "upstream"},
        severity="formula",
    ),
    in_activations(
        "log_softmax_edits_upstream",
        "A rule changes the gradient that it was given, which others may still be holding.",
        {
            "return upstream - np.exp(y) * upstream.sum(axis=axis, keepdims=True)": (
                "upstream -= np.exp(y) * upstream.sum(axis=axis, keepdims=True)\nreturn upstream"
            )
        },
        severity="slip",
    ),
]

NETWORKS = [
    in_networks(
        "table_detached",
        "The rows are taken from the table's `.data`, so no gradient finds its way back to it.",
        {'weights["table"][contexts]': 'Tensor(weights["table"].data[contexts])'},
    ),
    in_networks(
        "all_rows_by_all_targets",
        "Every example is scored against every example's target, and not only against its own.",
        {"log_p[np.arange(batch), targets]": "log_p[:, targets]"},
    ),
    in_networks(
        "loss_summed",
        "The loss is summed over the examples, and should be their mean.",
        {".mean()": ".sum()"},
    ),
    in_networks(
        "loss_divided_by_classes",
        "The loss is averaged over the characters of the vocabulary as well as over the examples.",
        {".mean()": ".sum() / log_p.data.size"},
    ),
    in_networks(
        "activation_omitted",
        "The hidden layer has no activation, so the two layers collapse into one.",
        {".gelu()": ""},
    ),
    in_networks(
        "loss_sign",
        "The loss has the wrong sign: a log-probability is never positive.",
        {"-log_p[": "log_p["},
    ),
]

VELOCITY = "self.velocities[i] = self.momentum * self.velocities[i] + gradient"
SGD_UPDATE = "parameter.data -= self.lr * self.velocities[i]"
ASCENDS = "The step goes up the gradient, which makes the loss larger."
UNCHANGED = "The parameters never change. Is the new value given only to a local name?"
NO_DECAY = "Weight decay has no effect."
NONE_CRASHES = "A parameter that the loss did not use has None for a gradient."
NONE_AS_ZERO = "A missing gradient is treated as zeros, so that parameter keeps moving."
ZEROS_FOR_NONE = (
    "gradient_or_zeros = np.zeros(parameter.shape) if parameter.grad is None else parameter.grad"
)

OPTIMIZERS = [
    in_optimizers(
        "sgd_ascends",
        ASCENDS,
        {"data -=": "data +="},
        inside="SGD.step",
    ),
    in_optimizers(
        "sgd_rebinds_local",
        UNCHANGED,
        {"parameter.data -=": "parameter = parameter.data -"},
        inside="SGD.step",
    ),
    in_optimizers(
        "momentum_forgotten",
        "The velocity is not kept from one step to the next.",
        {
            VELOCITY: "velocity = self.momentum * self.velocities[i] + gradient",
            SGD_UPDATE: "parameter.data -= self.lr * velocity",
        },
        inside="SGD.step",
    ),
    in_optimizers(
        "momentum_shared",
        "The parameters share one velocity. Each needs its own.",
        {
            VELOCITY: "self.velocities[0] = self.momentum * self.velocities[0] + gradient",
            SGD_UPDATE: "parameter.data -= self.lr * self.velocities[0]",
        },
        inside="SGD.step",
    ),
    in_optimizers(
        "momentum_dampened",
        "The velocity is an average of the gradients, as in Adam. In SGD it is a decaying sum.",
        {"self.velocities[i] + gradient": "self.velocities[i] + (1 - self.momentum) * gradient"},
        inside="SGD.step",
    ),
    in_optimizers(
        "sgd_decay_decoupled",
        "SGD's L2 decay is part of the gradient, so it goes through the velocity too.",
        {
            "parameter.grad + self.weight_decay * parameter.data": "parameter.grad",
            "self.lr * self.velocities[i]": (
                "self.lr * (self.velocities[i] + self.weight_decay * parameter.data)"
            ),
        },
        inside="SGD.step",
    ),
    in_optimizers(
        "sgd_decay_omitted",
        NO_DECAY,
        {" + self.weight_decay * parameter.data": ""},
        inside="SGD.step",
    ),
    in_optimizers(
        "sgd_edits_gradient",
        "The decay is added into the parameter's `grad` array, which a step must leave alone.",
        {"gradient = parameter.grad + self": "gradient = parameter.grad\ngradient += self"},
        inside="SGD.step",
    ),
    in_optimizers(
        "sgd_missing_gradient",
        NONE_CRASHES,
        {SKIP: "pass"},
        inside="SGD.step",
        severity="slip",
    ),
    in_optimizers(
        "sgd_missing_as_zero",
        NONE_AS_ZERO,
        {"gradient = parameter.grad +": "gradient = gradient_or_zeros +", SKIP: ZEROS_FOR_NONE},
        inside="SGD.step",
        severity="slip",
    ),
    in_optimizers(
        "sgd_extends_graph",
        "The update is itself a Tensor operation, so a parameter drags its whole history along.",
        {
            SGD_UPDATE: (
                "updated = Tensor(parameter.data, parameter.edges) - self.lr * self.velocities[i]\n"
                "parameter.data, parameter.edges = updated.data, updated.edges"
            )
        },
        inside="SGD.step",
    ),
    in_optimizers(
        "adam_ascends",
        ASCENDS,
        {"(direction +": "(-direction +"},
    ),
    in_optimizers(
        "adam_rebinds_local",
        UNCHANGED,
        {"parameter.data -=": "parameter = parameter.data -"},
    ),
    in_optimizers(
        "no_bias_correction",
        "The two averages start at 0, and nothing corrects for that in the early steps.",
        {
            " / (1 - self.beta1 ** self.counts[i])": "",
            " / (1 - self.beta2 ** self.counts[i])": "",
        },
    ),
    in_optimizers(
        "count_starts_at_zero",
        "The first step is corrected with t = 0, which divides by zero.",
        {
            "self.counts[i] += 1": "t = self.counts[i]\nself.counts[i] += 1",
            "self.beta1 ** self.counts[i]": "self.beta1**t",
            "self.beta2 ** self.counts[i]": "self.beta2**t",
        },
    ),
    in_optimizers(
        "count_advanced_per_parameter",
        "One count is shared and goes up for every parameter, so it runs ahead of the steps.",
        {"self.counts[i] += 1": "self.counts = [count + 1 for count in self.counts]"},
    ),
    in_optimizers(
        "count_advanced_when_skipped",
        "A parameter's count goes up even on the steps that skip it.",
        {"self.counts[i] += 1": "pass", SKIP: "self.counts[i] += 1\n" + SKIP},
        severity="slip",
    ),
    in_optimizers(
        "epsilon_inside_root",
        "Epsilon is inside the square root, where it swamps small gradients.",
        {"(np.sqrt(square) + self.eps)": "np.sqrt(square + self.eps)"},
    ),
    in_optimizers(
        "corrections_folded_into_rate",
        "The corrections are folded into the learning rate, which changes the effect of epsilon.",
        {"+ self.eps)": "+ self.eps / math.sqrt(1 - self.beta2 ** self.counts[i]))"},
    ),
    in_optimizers(
        "corrected_moments_stored",
        "The corrected averages are kept for the next step, so they are corrected again and again.",
        {"direction = mean /": "self.means[i], self.squares[i] = mean, square\ndirection = mean /"},
    ),
    in_optimizers(
        "adam_decay_as_l2",
        "The decay goes into the gradient, where Adam rescales it. Here it is decoupled.",
        {
            "(direction + self.weight_decay * parameter.data)": "direction",
            "gradient = parameter.grad": (
                "gradient = parameter.grad + self.weight_decay * parameter.data"
            ),
        },
    ),
    in_optimizers(
        "adam_decay_after_update",
        "The decay is applied to the parameter after its update, and not to its old value.",
        {
            "(direction + self.weight_decay * parameter.data)": (
                "direction\nparameter.data -= self.lr * self.weight_decay * parameter.data"
            )
        },
    ),
    in_optimizers(
        "adam_decay_omitted",
        NO_DECAY,
        {" + self.weight_decay * parameter.data": ""},
    ),
    in_optimizers(
        "adam_missing_gradient",
        NONE_CRASHES,
        {SKIP: "pass"},
        severity="slip",
    ),
]

TRAINING = [
    in_train_step(
        "gradients_never_cleared",
        "Leaves add up their gradients, so a step also sees those of all the earlier losses.",
        {"optimizer.zero_grad()": "pass"},
    ),
    in_train_step(
        "cleared_only_afterwards",
        "Gradients that the parameters held before the first step leak into it.",
        {
            "optimizer.zero_grad()": "pass",
            "optimizer.step()": "optimizer.step()\noptimizer.zero_grad()",
        },
    ),
    in_train_step(
        "cleared_before_the_step",
        "The optimiser steps at a moment when the parameters have no gradients.",
        {"optimizer.step()": "optimizer.zero_grad()\noptimizer.step()"},
    ),
    in_train_step(
        "cleared_to_zeros",
        "Clearing leaves zeros behind, so an unused parameter looks as if it had a gradient.",
        {"parameter.grad = None": "parameter.grad = np.zeros(parameter.shape)"},
        inside="Optimizer.zero_grad",
    ),
    in_train_step(
        "returns_the_graph",
        "The loss is returned as a node, so a list of losses keeps every step's graph in memory.",
        {"float(loss.data)": "loss"},
    ),
]

MISTAKES = [
    *CENTRAL_DIFFERENCES,
    *ORDER,
    *BACKWARD,
    *SCALARS,
    *BROADCASTING,
    *SHAPES,
    *ACTIVATIONS,
    *NETWORKS,
    *OPTIMIZERS,
    *TRAINING,
]

EQUIVALENT = [
    equivalent(
        "central_difference: `np.zeros(x.shape)` -> `np.ones(x.shape)`",
        "Every element is overwritten.",
    ),
    equivalent(
        "network_loss: `-1` -> `-2`",
        "NumPy's reshape reads any negative length as the one to work out.",
    ),
]
