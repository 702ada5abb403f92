"""Known mistakes in the backprop assignment. All are model-written."""

from gradeprop import equivalent, mistake


def slip(name, exercise, inside, hint, change, **options):
    return mistake(name, exercise=exercise, inside=inside, hint=hint, change=change, **options)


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
    slip(
        "one_sided_difference",
        "central_difference",
        "central_difference",
        "The difference is one-sided. A central one looks on both sides of x.",
        {"(f(above) - f(below)) / (2 * step)": "(f(above) - f(x)) / step"},
    ),
    slip(
        "divides_by_one_step",
        "central_difference",
        "central_difference",
        "The estimate is twice too large. How far apart are the two points?",
        {"/ (2 * step)": "/ step"},
    ),
    slip(
        "integer_copies",
        "central_difference",
        "central_difference",
        "A copy of an integer array cannot hold a fractional step.",
        {"x.astype(np.float64), x.astype(np.float64)": "x.copy(), x.copy()"},
    ),
    slip(
        "steps_pile_up",
        "central_difference",
        "central_difference",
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
    slip(
        "breadth_first_order",
        "topological_order",
        "topological_order",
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
    slip(
        "seen_when_pushed",
        "topological_order",
        "topological_order",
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
    slip(
        "root_first",
        "topological_order",
        "topological_order",
        "The order is back to front: parents come first and the root comes last.",
        {"return order": "return order[::-1]"},
    ),
    slip(
        "shared_node_listed_twice",
        "topological_order",
        "topological_order",
        "A shared node is listed again each time it is reached.",
        {
            "if parents_listed:": "if parents_listed or node in seen:",
            "elif node not in seen:": "else:",
        },
    ),
    slip(
        "nodes_identified_by_value",
        "topological_order",
        "topological_order",
        "Two different nodes that hold equal data are taken for one.",
        {
            "node not in seen": "str(node.data) not in seen",
            "seen.add(node)": "seen.add(str(node.data))",
        },
    ),
    slip(
        "recursive_sort",
        "deep_graphs",
        "topological_order",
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
    ),
    slip(
        "revisits_nodes",
        "deep_graphs",
        "topological_order",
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
    slip(
        "assigns_gradients",
        "backward",
        "Node.backward",
        "When a node is used twice, one contribution to its gradient overwrites the other.",
        {"receive(parent, rule(node.grad))": "parent.grad = rule(node.grad)"},
    ),
    slip(
        "recurses_without_ordering",
        "backward",
        "Node.backward",
        "A shared node passes its gradient on before it is complete, and then passes it on again.",
        {
            PASS_ON: """def descend(node):
    for parent, rule in node.edges:
        receive(parent, rule(node.grad))
        descend(parent)
descend(self)"""
        },
    ),
    slip(
        "breadth_first_backward",
        "backward",
        "Node.backward",
        "Nodes are visited level by level, so one passes its gradient on before a longer path has "
        "reached it.",
        {
            PASS_ON: """queue, queued = [self], {self}
for node in queue:
    for parent, rule in node.edges:
        receive(parent, rule(node.grad))
        if parent not in queued:
            queued.add(parent)
            queue.append(parent)"""
        },
    ),
    slip(
        "output_not_seeded",
        "backward",
        "Node.backward",
        "The pass starts from 0. What is the derivative of the output with respect to itself?",
        {SEED: "receive(self, np.zeros_like(self.data) if upstream is None else upstream)"},
    ),
    slip(
        "upstream_argument_ignored",
        "backward",
        "Node.backward",
        "The pass always starts from ones, even when `upstream` is given.",
        {SEED: "receive(self, np.ones_like(self.data))"},
    ),
    slip(
        "seed_is_a_number",
        "backward",
        "Node.backward",
        "The default starting gradient is a single number, whatever the shape of the data.",
        {"np.ones_like(self.data)": "1.0"},
    ),
    slip(
        "stale_inner_gradients",
        "backward",
        "Node.backward",
        "What an earlier call left in the inner nodes is sent down the graph again.",
        {"for node in order:\n    if node.edges:\n        node.grad = None": "pass"},
    ),
    slip(
        "leaves_cleared",
        "backward",
        "Node.backward",
        "A second call wipes out the leaves' gradients, which should add up.",
        {"if node.edges:\n    node.grad = None": "node.grad = None"},
    ),
    slip(
        "shared_array_added_in_place",
        "backward",
        "Node.backward",
        "Two nodes hold the same gradient array, so adding to one in place changes both.",
        {
            RECEIVE: """if node.grad is None:
    node.grad = np.asarray(gradient, dtype=float) if isinstance(node, Tensor) else gradient
else:
    node.grad += gradient"""
        },
    ),
    slip(
        "integer_gradients",
        "backward",
        "Node.backward",
        "A gradient is stored in the data's dtype, so with integer data it loses its fractions.",
        {
            RECEIVE: """if node.grad is None:
    node.grad = np.zeros_like(node.data)
node.grad[...] = node.grad + gradient"""
        },
    ),
]

NO_UPSTREAM = "A rule returns its own slope alone. The chain rule also needs the incoming gradient."
SWAPPED_SUBTRACTION = "With a plain number on the left of `-`, the operands end up swapped."
SWAPPED_DIVISION = "With a plain number on the left of `/`, the operands end up swapped."
DENOMINATOR_SIGN = "The denominator's slope has the wrong sign: a larger one shrinks the quotient."
TANH_OF_INPUT = "The usual formula for tanh's slope is in terms of its output, not its input."
RELU_AT_ZERO = "At exactly 0, ReLU's slope is 0 in this assignment."

SCALARS = [
    slip(
        "product_ignores_upstream",
        "value",
        "Value.__mul__",
        NO_UPSTREAM,
        {"upstream * b.data": "b.data", "upstream * a.data": "a.data"},
    ),
    slip("exp_ignores_upstream", "value", "Value.exp", NO_UPSTREAM, {"upstream * y": "y"}),
    slip(
        "product_uses_own_factor",
        "value",
        "Value.__mul__",
        "In a product, each operand's slope is the other operand.",
        {
            "(a, lambda upstream: upstream * b.data), (b, lambda upstream: upstream * a.data)": (
                "(a, lambda upstream: upstream * a.data), (b, lambda upstream: upstream * b.data)"
            )
        },
    ),
    slip(
        "subtraction_detached",
        "value",
        "Value.__sub__",
        "Reading `.data` out of the right operand of `-` cuts it off from the graph.",
        {"-self.wrap(other)": "-self.wrap(other).data"},
    ),
    slip(
        "reflected_subtraction_swapped",
        "value",
        "Value.__rsub__",
        SWAPPED_SUBTRACTION,
        {"self.wrap(other) - self": "self - other"},
    ),
    slip(
        "reflected_division_swapped",
        "value",
        "Value.__rtruediv__",
        SWAPPED_DIVISION,
        {"self.wrap(other) / self": "self / other"},
    ),
    slip(
        "denominator_sign",
        "value",
        "Value.__truediv__",
        DENOMINATOR_SIGN,
        {"-upstream * a.data": "upstream * a.data"},
    ),
    slip(
        "power_zero_at_zero",
        "value",
        "Value.__pow__",
        "The power rule divides by 0 for x⁰ at x = 0, where the function is just a constant.",
        {" if exponent != 0 else 0.0": ""},
    ),
    slip(
        "power_slope_divides_by_base",
        "value",
        "Value.__pow__",
        "The slope of a power is found by dividing by the base, which may be 0.",
        {"self.data ** (exponent - 1)": "self.data**exponent / self.data"},
    ),
    slip(
        "power_flat_at_zero",
        "value",
        "Value.__pow__",
        "Not every power is flat at x = 0: think of x¹.",
        {"if exponent != 0": "if self.data != 0"},
    ),
    slip("tanh_slope_from_input", "value", "Value.tanh", TANH_OF_INPUT, {"y**2": "self.data**2"}),
    slip(
        "sigmoid_slope_from_input",
        "value",
        "Value.sigmoid",
        "The usual formula for the sigmoid's slope is in terms of its output, not its input.",
        {"y * (1 - y)": "self.data * (1 - self.data)"},
    ),
    slip("relu_at_zero", "value", "Value.relu", RELU_AT_ZERO, {"self.data > 0": "self.data >= 0"}),
    slip(
        "late_binding_closure",
        "value",
        "dot",
        "Rules made in a loop look up its variables when they run, so they all see the last pair.",
        {
            "[(x, times(w)), (w, times(x))]": (
                "[(x, lambda upstream: upstream * w.data), (w, lambda upstream: upstream * x.data)]"
            )
        },
    ),
]

SUM_COPIES = "return gradient.sum(axis=added).sum(axis=stretched, keepdims=True)"

BROADCASTING = [
    slip(
        "added_axes_not_summed",
        "broadcasting",
        "unbroadcast",
        "Broadcasting also adds axes on the left, and the copies along those are not summed.",
        {
            SUM_COPIES: (
                "return gradient.sum(tuple(len(added) + a for a in stretched), keepdims=True)"
            )
        },
    ),
    slip(
        "stretched_axes_not_summed",
        "broadcasting",
        "unbroadcast",
        "Broadcasting also stretches axes of length 1, and the copies along those are not summed.",
        {".sum(axis=stretched, keepdims=True)": ""},
    ),
    slip(
        "stretched_axes_dropped",
        "broadcasting",
        "unbroadcast",
        "An axis of length 1 disappears when it is summed, but the original shape still has it.",
        {", keepdims=True": ""},
    ),
    slip(
        "copies_averaged",
        "broadcasting",
        "unbroadcast",
        "The copies' gradients are averaged. Each copy affects the result in full.",
        {SUM_COPIES: "return gradient.mean(axis=added).mean(axis=stretched, keepdims=True)"},
    ),
    slip(
        "shapes_aligned_from_left",
        "broadcasting",
        "unbroadcast",
        "The shapes are lined up from the left. NumPy lines them up from the right.",
        {"range(gradient.ndim - len(shape))": "range(len(shape), gradient.ndim)"},
    ),
    slip(
        "left_operand_not_unbroadcast",
        "broadcasting",
        "Tensor.__add__",
        "The left operand of `+` can be broadcast too, so its gradient may have the wrong shape.",
        {"unbroadcast(upstream, a.shape)": "upstream"},
    ),
    slip(
        "unbroadcast_before_multiplying",
        "broadcasting",
        "Tensor.__mul__",
        "In `*`, the copies are summed before each has been multiplied by its own partner.",
        {
            "unbroadcast(upstream * b.data, a.shape)": "unbroadcast(upstream, a.shape) * b.data",
            "unbroadcast(upstream * a.data, b.shape)": "unbroadcast(upstream, b.shape) * a.data",
        },
    ),
    slip(
        "constant_widens_float32",
        "broadcasting",
        "Tensor.__mul__",
        "A plain number becomes an array of its own dtype, which makes float32 data float64.",
        {"self.wrap(other)": "other if isinstance(other, Tensor) else Tensor(other)"},
    ),
    slip(
        "tensor_subtraction_swapped",
        "broadcasting",
        "Tensor.__rsub__",
        SWAPPED_SUBTRACTION,
        {"self.wrap(other) - self": "self - other"},
    ),
    slip(
        "tensor_division_swapped",
        "broadcasting",
        "Tensor.__rtruediv__",
        SWAPPED_DIVISION,
        {"self.wrap(other) / self": "self / other"},
    ),
    slip(
        "tensor_denominator_sign",
        "broadcasting",
        "Tensor.__truediv__",
        DENOMINATOR_SIGN,
        {"-upstream * a.data": "upstream * a.data"},
    ),
]

SHAPES = [
    slip(
        "wrong_operand_transposed",
        "shapes",
        "Tensor.__matmul__",
        "The wrong factor is transposed in a product's gradient. Try the shapes (1, 2) and (2, 3).",
        {
            "upstream @ b.data.swapaxes(-1, -2)": "upstream.swapaxes(-1, -2) @ b.data",
            "a.data.swapaxes(-1, -2) @ upstream": "a.data @ upstream.swapaxes(-1, -2)",
        },
    ),
    slip(
        "matmul_not_transposed",
        "shapes",
        "Tensor.__matmul__",
        "A matrix product is differentiated like a product of numbers, with nothing transposed.",
        {"b.data.swapaxes(-1, -2)": "b.data", "a.data.swapaxes(-1, -2)": "a.data"},
    ),
    slip(
        "matmul_reverses_all_axes",
        "shapes",
        "Tensor.__matmul__",
        "`.T` reverses every axis, the batch axes included. Only the last two form the matrix.",
        {"b.data.swapaxes(-1, -2)": "b.data.T", "a.data.swapaxes(-1, -2)": "a.data.T"},
    ),
    slip(
        "matmul_batch_not_reduced",
        "shapes",
        "Tensor.__matmul__",
        "A matrix that was shared across the batch is left with one gradient for each use.",
        {
            "unbroadcast(upstream @ b.data.swapaxes(-1, -2), a.shape)": "upstream @ b.data.mT",
            "unbroadcast(a.data.swapaxes(-1, -2) @ upstream, b.shape)": "a.data.mT @ upstream",
        },
    ),
    slip(
        "permutation_reapplied",
        "shapes",
        "Tensor.transpose",
        "The gradient is permuted the same way again. That undoes a swap, but not a three-cycle.",
        {"upstream.transpose(inverse)": "upstream.transpose(axes)"},
    ),
    slip(
        "negative_axes_sorted_first",
        "shapes",
        "Tensor.transpose",
        "The permutation is inverted wrongly when it has a negative axis, which sorts first.",
        {"[axis % len(axes) for axis in axes]": "axes"},
    ),
    slip(
        "repeated_index_counted_once",
        "shapes",
        "Tensor.__getitem__",
        "An element picked twice gets one gradient. Even `+=` writes a repeated index only once.",
        {"np.add.at(gradient, key, upstream)": "gradient[key] += upstream"},
    ),
    slip(
        "index_casts_to_float32",
        "shapes",
        "Tensor.__getitem__",
        "Indexing gives float32, whatever the dtype of the data.",
        {"self.data[key]": "self.data[key].astype(np.float32)"},
    ),
    slip(
        "index_gradient_is_integer",
        "shapes",
        "Tensor.__getitem__",
        "Indexing's gradient takes the data's dtype, so with integer data it loses its fractions.",
        {"np.zeros(self.shape)": "np.zeros_like(self.data)"},
    ),
    slip(
        "reduced_axis_not_restored",
        "shapes",
        "Tensor.sum",
        "The summed axis is not put back, so the gradient is broadcast along the wrong one.",
        {"restore_axes(upstream, axis, keepdims)": "upstream"},
    ),
    slip(
        "negative_axis_misplaced",
        "shapes",
        "restore_axes",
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
    ),
    slip(
        "tuple_axes_restored_in_turn",
        "shapes",
        "restore_axes",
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
    ),
    slip(
        "mean_omits_count",
        "shapes",
        "Tensor.mean",
        "The mean's gradient is that of a sum. Each element counts for only a share of the mean.",
        {"upstream / count": "upstream"},
    ),
    slip(
        "mean_counts_every_element",
        "shapes",
        "Tensor.mean",
        "The mean's gradient is divided by the size of the whole array, not of the reduced axes.",
        {"upstream / count": "upstream / self.data.size"},
    ),
    slip(
        "mean_widens_float32",
        "shapes",
        "Tensor.mean",
        "Dividing float32 data by a NumPy integer makes it float64. A Python number does not.",
        {"self.data.size // total.data.size": "np.int64(self.data.size // total.data.size)"},
    ),
    slip(
        "every_tie_gets_full_gradient",
        "shapes",
        "Tensor.max",
        "Every tied maximum gets the whole gradient, so more comes out than went in.",
        {"winners / winners.sum(axis=axis, keepdims=True)": "winners"},
    ),
    slip(
        "ties_counted_globally",
        "shapes",
        "Tensor.max",
        "The gradient is shared among all the maxima in the array, not within each reduced group.",
        {"winners.sum(axis=axis, keepdims=True)": "winners.sum()"},
    ),
]

LOG_SOFTMAX = "shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))"
SOFTMAX = "np.exp(shifted) / np.exp(shifted).sum(axis=axis, keepdims=True)"
FLOORED = "A floor under the probabilities hides how small they are. Stay with logarithms."

ACTIVATIONS = [
    slip(
        "tensor_tanh_slope_from_input",
        "activations",
        "Tensor.tanh",
        TANH_OF_INPUT,
        {"y**2": "self.data**2"},
    ),
    slip(
        "tanh_overflows",
        "activations",
        "Tensor.tanh",
        "tanh is computed from an exponential that overflows for large inputs.",
        {"np.tanh(self.data)": "(np.exp(2 * self.data) - 1) / (np.exp(2 * self.data) + 1)"},
    ),
    slip(
        "tensor_relu_at_zero",
        "activations",
        "Tensor.relu",
        RELU_AT_ZERO,
        {"self.data > 0": "self.data >= 0"},
    ),
    slip(
        "relu_in_place",
        "activations",
        "Tensor.relu",
        "ReLU overwrites its operand's data, which the caller and other nodes still need.",
        {"np.maximum(self.data, 0)": "np.maximum(self.data, 0, out=self.data)"},
    ),
    slip(
        "gelu_gate_is_constant",
        "activations",
        "Tensor.gelu",
        "GELU is a product of two functions of x, and only one of them is differentiated.",
        {"(1 + gate + x * gate_slope)": "(1 + gate)"},
    ),
    slip(
        "gelu_cubic_slope",
        "activations",
        "Tensor.gelu",
        "In GELU's slope, the cubic inside the tanh is not differentiated correctly.",
        {"3 * cubic": "cubic"},
    ),
    slip(
        "gelu_widens_float32",
        "activations",
        "Tensor.gelu",
        "A NumPy float64 constant makes float32 data float64. A Python float does not.",
        {"math.sqrt": "np.sqrt"},
    ),
    slip(
        "log_softmax_unshifted",
        "activations",
        "Tensor.log_softmax",
        "The exponentials overflow or vanish for large inputs. Shifting a row does not change it.",
        {"self.data - self.data.max(axis=axis, keepdims=True)": "self.data"},
    ),
    slip(
        "log_softmax_global_shift",
        "activations",
        "Tensor.log_softmax",
        "One shift is used for the whole array, so a row far below the largest one vanishes.",
        {"self.data.max(axis=axis, keepdims=True)": "self.data.max()"},
    ),
    slip(
        "log_of_softmax",
        "activations",
        "Tensor.log_softmax",
        "A tiny probability rounds to 0 before its logarithm is taken. Stay with logarithms.",
        {LOG_SOFTMAX: f"np.log({SOFTMAX})"},
    ),
    slip(
        "log_softmax_adds_epsilon",
        "activations",
        "Tensor.log_softmax",
        FLOORED,
        {LOG_SOFTMAX: f"np.log({SOFTMAX} + 1e-12)"},
    ),
    slip(
        "log_softmax_clamps",
        "activations",
        "Tensor.log_softmax",
        FLOORED,
        {LOG_SOFTMAX: f"np.log(np.maximum({SOFTMAX}, 1e-9))"},
    ),
    slip(
        "maximum_not_added_back",
        "activations",
        "Tensor.log_softmax",
        "The shift is made inside the sum alone, so each row is off by its largest element.",
        {"y = shifted -": "y = self.data -"},
    ),
    slip(
        "log_softmax_drops_axis",
        "activations",
        "Tensor.log_softmax",
        "A reduction drops its axis, so its result is broadcast along the wrong one.",
        {
            "max(axis=axis, keepdims=True)": "max(axis=axis)",
            "(shifted).sum(axis=axis, keepdims=True)": "(shifted).sum(axis=axis)",
        },
    ),
    slip(
        "log_softmax_in_bits",
        "activations",
        "Tensor.log_softmax",
        "The logarithm has the wrong base. It is the natural one.",
        {"np.log(": "np.log2("},
    ),
    slip(
        "log_softmax_edits_result",
        "activations",
        "Tensor.log_softmax",
        "The rule overwrites the node's own data while it works out the probabilities.",
        {"np.exp(y)": "np.exp(y, out=y)"},
    ),
    slip(
        "log_softmax_ignores_axis",
        "activations",
        "Tensor.log_softmax",
        "Log-softmax always runs along the last axis, whatever `axis` says.",
        {"shifted = self.data -": "axis = -1\nshifted = self.data -"},
    ),
    slip(
        "log_softmax_diagonal_only",
        "activations",
        "Tensor.log_softmax",
        "Each input of log-softmax affects every output in its row, not only its own.",
        {"upstream.sum(axis=axis, keepdims=True)": "upstream"},
    ),
    slip(
        "log_softmax_edits_upstream",
        "activations",
        "Tensor.log_softmax",
        "A rule changes the gradient that it was given, which others may still be holding.",
        {
            "return upstream - np.exp(y) * upstream.sum(axis=axis, keepdims=True)": (
                "upstream -= np.exp(y) * upstream.sum(axis=axis, keepdims=True)\nreturn upstream"
            )
        },
    ),
]

NETWORKS = [
    slip(
        "table_detached",
        "networks",
        "network_loss",
        "The rows are taken from the table's `.data`, so no gradient finds its way back to it.",
        {'weights["table"][contexts]': 'Tensor(weights["table"].data[contexts])'},
    ),
    slip(
        "all_rows_by_all_targets",
        "networks",
        "network_loss",
        "Every example is scored against every example's target, and not only against its own.",
        {"log_p[np.arange(batch), targets]": "log_p[:, targets]"},
    ),
    slip(
        "loss_summed",
        "networks",
        "network_loss",
        "The loss is summed over the examples, and should be their mean.",
        {".mean()": ".sum()"},
    ),
    slip(
        "loss_divided_by_classes",
        "networks",
        "network_loss",
        "The loss is averaged over the characters of the vocabulary as well as over the examples.",
        {".mean()": ".sum() / log_p.data.size"},
    ),
    slip(
        "activation_omitted",
        "networks",
        "network_loss",
        "The hidden layer has no activation, so the two layers collapse into one.",
        {".gelu()": ""},
    ),
    slip(
        "loss_sign",
        "networks",
        "network_loss",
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
    slip("sgd_ascends", "optimizers", "SGD.step", ASCENDS, {"data -=": "data +="}),
    slip(
        "sgd_rebinds_local",
        "optimizers",
        "SGD.step",
        UNCHANGED,
        {"parameter.data -=": "parameter = parameter.data -"},
    ),
    slip(
        "momentum_forgotten",
        "optimizers",
        "SGD.step",
        "The velocity is not kept from one step to the next.",
        {
            VELOCITY: "velocity = self.momentum * self.velocities[i] + gradient",
            SGD_UPDATE: "parameter.data -= self.lr * velocity",
        },
    ),
    slip(
        "momentum_shared",
        "optimizers",
        "SGD.step",
        "The parameters share one velocity. Each needs its own.",
        {
            VELOCITY: "self.velocities[0] = self.momentum * self.velocities[0] + gradient",
            SGD_UPDATE: "parameter.data -= self.lr * self.velocities[0]",
        },
    ),
    slip(
        "momentum_dampened",
        "optimizers",
        "SGD.step",
        "The velocity is an average of the gradients, as in Adam. In SGD it is a decaying sum.",
        {"self.velocities[i] + gradient": "self.velocities[i] + (1 - self.momentum) * gradient"},
    ),
    slip(
        "sgd_decay_decoupled",
        "optimizers",
        "SGD.step",
        "SGD's L2 decay is part of the gradient, so it goes through the velocity too.",
        {
            "parameter.grad + self.weight_decay * parameter.data": "parameter.grad",
            "self.lr * self.velocities[i]": (
                "self.lr * (self.velocities[i] + self.weight_decay * parameter.data)"
            ),
        },
    ),
    slip(
        "sgd_decay_omitted",
        "optimizers",
        "SGD.step",
        NO_DECAY,
        {" + self.weight_decay * parameter.data": ""},
    ),
    slip(
        "sgd_edits_gradient",
        "optimizers",
        "SGD.step",
        "The decay is added into the parameter's `grad` array, which a step must leave alone.",
        {"gradient = parameter.grad + self": "gradient = parameter.grad\ngradient += self"},
    ),
    slip("sgd_missing_gradient", "optimizers", "SGD.step", NONE_CRASHES, {SKIP: "pass"}),
    slip(
        "sgd_missing_as_zero",
        "optimizers",
        "SGD.step",
        NONE_AS_ZERO,
        {"gradient = parameter.grad +": "gradient = gradient_or_zeros +", SKIP: ZEROS_FOR_NONE},
    ),
    slip(
        "sgd_extends_graph",
        "optimizers",
        "SGD.step",
        "The update is itself a Tensor operation, so a parameter drags its whole history along.",
        {
            SGD_UPDATE: (
                "updated = Tensor(parameter.data, parameter.edges) - self.lr * self.velocities[i]\n"
                "parameter.data, parameter.edges = updated.data, updated.edges"
            )
        },
    ),
    slip("adam_ascends", "optimizers", "Adam.step", ASCENDS, {"(direction +": "(-direction +"}),
    slip(
        "adam_rebinds_local",
        "optimizers",
        "Adam.step",
        UNCHANGED,
        {"parameter.data -=": "parameter = parameter.data -"},
    ),
    slip(
        "no_bias_correction",
        "optimizers",
        "Adam.step",
        "The two averages start at 0, and nothing corrects for that in the early steps.",
        {
            " / (1 - self.beta1 ** self.counts[i])": "",
            " / (1 - self.beta2 ** self.counts[i])": "",
        },
    ),
    slip(
        "count_starts_at_zero",
        "optimizers",
        "Adam.step",
        "The first step is corrected with t = 0, which divides by zero.",
        {
            "self.counts[i] += 1": "t = self.counts[i]\nself.counts[i] += 1",
            "self.beta1 ** self.counts[i]": "self.beta1**t",
            "self.beta2 ** self.counts[i]": "self.beta2**t",
        },
    ),
    slip(
        "count_advanced_per_parameter",
        "optimizers",
        "Adam.step",
        "One count is shared and goes up for every parameter, so it runs ahead of the steps.",
        {"self.counts[i] += 1": "self.counts = [count + 1 for count in self.counts]"},
    ),
    slip(
        "count_advanced_when_skipped",
        "optimizers",
        "Adam.step",
        "A parameter's count goes up even on the steps that skip it.",
        {"self.counts[i] += 1": "pass", SKIP: "self.counts[i] += 1\n" + SKIP},
    ),
    slip(
        "epsilon_inside_root",
        "optimizers",
        "Adam.step",
        "Epsilon is inside the square root, where it swamps small gradients.",
        {"(np.sqrt(square) + self.eps)": "np.sqrt(square + self.eps)"},
    ),
    slip(
        "corrected_moments_stored",
        "optimizers",
        "Adam.step",
        "The corrected averages are kept for the next step, so they are corrected again and again.",
        {"direction = mean /": "self.means[i], self.squares[i] = mean, square\ndirection = mean /"},
    ),
    slip(
        "adam_decay_as_l2",
        "optimizers",
        "Adam.step",
        "The decay goes into the gradient, where Adam rescales it. Here it is decoupled.",
        {
            "(direction + self.weight_decay * parameter.data)": "direction",
            "gradient = parameter.grad": (
                "gradient = parameter.grad + self.weight_decay * parameter.data"
            ),
        },
    ),
    slip(
        "adam_decay_after_update",
        "optimizers",
        "Adam.step",
        "The decay is applied to the parameter after its update, and not to its old value.",
        {
            "(direction + self.weight_decay * parameter.data)": (
                "direction\nparameter.data -= self.lr * self.weight_decay * parameter.data"
            )
        },
    ),
    slip(
        "adam_decay_omitted",
        "optimizers",
        "Adam.step",
        NO_DECAY,
        {" + self.weight_decay * parameter.data": ""},
    ),
    slip("adam_missing_gradient", "optimizers", "Adam.step", NONE_CRASHES, {SKIP: "pass"}),
]

TRAINING = [
    slip(
        "gradients_never_cleared",
        "train_step",
        "train_step",
        "Leaves add up their gradients, so a step also sees those of all the earlier losses.",
        {"optimizer.zero_grad()": "pass"},
    ),
    slip(
        "cleared_only_afterwards",
        "train_step",
        "train_step",
        "Gradients that the parameters held before the first step leak into it.",
        {
            "optimizer.zero_grad()": "pass",
            "optimizer.step()": "optimizer.step()\noptimizer.zero_grad()",
        },
    ),
    slip(
        "cleared_before_the_step",
        "train_step",
        "train_step",
        "The optimiser steps at a moment when the parameters have no gradients.",
        {"optimizer.step()": "optimizer.zero_grad()\noptimizer.step()"},
    ),
    slip(
        "cleared_to_zeros",
        "train_step",
        "Optimizer.zero_grad",
        "Clearing leaves zeros behind, so an unused parameter looks as if it had a gradient.",
        {"parameter.grad = None": "parameter.grad = np.zeros(parameter.shape)"},
    ),
    slip(
        "returns_the_graph",
        "train_step",
        "train_step",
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
