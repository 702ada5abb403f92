"""Known mistakes in the attention assignment. They are model-written."""

from gradeprop import equivalent, mistakes_in

SCORES = "scores = q @ k.transpose(-2, -1) / math.sqrt(q.shape[-1])"
SCALE = " / math.sqrt(q.shape[-1])"
FILL = "scores = scores.masked_fill(~mask, -math.inf)"
SOFTMAX = "torch.softmax(scores, dim=-1)"
AVERAGE = "return attention_weights(q, k, mask) @ v"
RETURN_HEADS = "return self.output(join_heads(scaled_dot_product_attention(q, k, v, mask)))"
RESHAPED_ALONE = "q, k, v = (join_heads(h).reshape(h.shape) for h in (q, k, v))"
RESHAPED_BACK = "return self.output(scaled_dot_product_attention(q, k, v, mask).reshape(x.shape))"

MODEST_FILL = "Masked scores are lowered by too little: a real score can be lower still."
OVERFLOW = "exp overflows on large scores. Softmax is unchanged by shifting a row of scores."
MASKED_LATE = "The mask acts after the softmax, when hidden keys have already taken their share."


weights = mistakes_in("weights", "attention_weights", prefix="weights_")
attention = mistakes_in("attention", "scaled_dot_product_attention", prefix="attention_")
causal = mistakes_in("masks", "causal_mask", prefix="masks_", severity="formula")
padding = mistakes_in("masks", "padding_mask", prefix="masks_", severity="formula")
split = mistakes_in("heads", "split_heads", prefix="heads_", severity="formula")
join = mistakes_in("heads", "join_heads", prefix="heads_", severity="formula")
multi_head = mistakes_in(
    "multi_head", "MultiHeadAttention.forward", prefix="multi_head_", severity="formula"
)
backward = mistakes_in("backward", "attention_backward", prefix="backward_", severity="formula")
sinusoidal = mistakes_in(
    "sinusoidal", "sinusoidal_encoding", prefix="sinusoidal_", severity="formula"
)
rope = mistakes_in("rope", "rope", prefix="rope_", severity="formula")
rotary = mistakes_in(
    "rotary_attention",
    "RotarySelfAttention.forward",
    prefix="rotary_attention_",
    severity="formula",
)


def written_out(change):
    """The change to attention for a student who repeats the weights' code there, with `change`."""
    body = f"{SCORES}\nif mask is not None:\n    {FILL}\nreturn {SOFTMAX} @ v"
    for old, new in change.items():
        body = body.replace(old, new)
    return {AVERAGE: body}


# Each of these can be made in `attention_weights`, or in an attention that does not call it.
SCORE_MISTAKES = [
    ("no_scale", "The scores are not divided by √d.", {SCALE: ""}),
    ("scaled_by_d", "The scores are divided by d, not by its root.", {SCALE: " / q.shape[-1]"}),
    (
        "multiplied_by_scale",
        "The scores are multiplied by √d, which sharpens them when they should be damped.",
        {SCALE: " * math.sqrt(q.shape[-1])"},
    ),
    (
        "scaled_by_length",
        "The scale comes from the number of keys. It should come from the width of a key.",
        {SCALE: " / math.sqrt(k.shape[-2])"},
    ),
    (
        "normalised_over_queries",
        "The softmax runs over the queries. It is each query's weights that must sum to 1.",
        {SOFTMAX: "torch.softmax(scores, dim=-2)"},
    ),
    (
        "softmax_over_axis_1",
        "The softmax's axis is counted from the front, so a batch axis moves it off the keys.",
        {SOFTMAX: "torch.softmax(scores, dim=1)"},
    ),
    (
        "inverted_mask",
        "The mask is read backwards: True means that the query may attend.",
        {"~mask": "mask"},
    ),
    ("ignored_mask", "The mask has no effect.", {FILL: "pass"}),
    (
        "masked_after_softmax",
        MASKED_LATE,
        {FILL: "pass", SOFTMAX: f"({SOFTMAX} * (1 if mask is None else mask))"},
    ),
    (
        "renormalised_after_softmax",
        "A hidden key with a large score leaves the others nothing. Mask before the softmax.",
        {
            FILL: "pass",
            SOFTMAX: f"((kept := {SOFTMAX} * (1 if mask is None else mask))"
            " / kept.sum(-1, keepdim=True))",
        },
    ),
    (
        "scores_times_mask",
        "Masked scores become 0, but exp(0) is 1, so hidden keys still get weight.",
        {FILL: "scores = scores * mask"},
    ),
    (
        "boolean_mask_added",
        "The mask is added to the scores as 0 and 1, which favours keys but hides none.",
        {FILL: "scores = scores + mask"},
    ),
    (
        "zero_times_infinity",
        "The mask is multiplied by infinity, and 0 · ∞ is NaN. Select scores; don't scale them.",
        {FILL: "scores = scores + ~mask * -math.inf"},
    ),
    ("filled_with_1e3", MODEST_FILL, {"-math.inf": "-1e3"}),
    ("filled_with_1e4", MODEST_FILL, {"-math.inf": "-1e4"}),
    ("lowered_by_1e4", MODEST_FILL, {FILL: "scores = scores - 1e4 * ~mask"}),
    (
        "unshifted_exp",
        OVERFLOW,
        {SOFTMAX: "(scores.exp() / scores.exp().sum(-1, keepdim=True))"},
    ),
    (
        "mask_required",
        "The mask is used even when there is none. None allows every key.",
        {"if mask is not None:": "if True:"},
    ),
    (
        "one_batch_axis",
        "The code assumes a fixed number of axes. Count axes from the end, and let the rest be.",
        {"q @ k.transpose(-2, -1)": "torch.bmm(q, k.transpose(1, 2))"},
    ),
    (
        "query_scaled_in_place",
        "The caller's queries are changed: an operation such as /= works in place.",
        {SCORES: "q /= math.sqrt(q.shape[-1])\nscores = q @ k.transpose(-2, -1)"},
    ),
    (
        "mask_inverted_in_place",
        "The caller's mask is changed: a method that ends in _ works in place.",
        {"~mask": "mask.logical_not_()"},
    ),
    (
        "normalised_in_place",
        "An in-place step overwrites a result that autograd needs for the backward pass.",
        {
            SOFTMAX: "(powers := (scores - scores.amax(-1, keepdim=True)).exp())"
            ".div_(powers.sum(-1, keepdim=True))"
        },
    ),
    ("detached_keys", None, {"k.transpose(-2, -1)": "k.detach().transpose(-2, -1)"}),
    (
        "fill_on_cpu",
        None,
        {FILL: "scores = torch.where(mask, scores, torch.full(scores.shape, -math.inf))"},
    ),
]

MISTAKES = [
    *(weights(name, hint, change) for name, hint, change in SCORE_MISTAKES),
    weights(
        "cast_to_float32", None, {SOFTMAX: "torch.softmax(scores.float(), dim=-1)"}, severity="slip"
    ),
    *(attention(name, hint, written_out(change)) for name, hint, change in SCORE_MISTAKES),
    attention(
        "scaled_by_value_width",
        "The scale comes from the values' width. It should come from the queries' and keys'.",
        written_out({SCALE: " / math.sqrt(v.shape[-1])"}),
        severity="formula",
    ),
    attention(
        "averages_keys",
        "The weights average the keys. Keys decide where to look; values are what is found.",
        {"@ v": "@ k"},
        severity="formula",
    ),
    attention(
        "cast_to_float32", None, {AVERAGE: f"{AVERAGE[:-4]}.float() @ v.float()"}, severity="slip"
    ),
    attention(
        "float32_weights",
        "The weights are forced to float32, and then cannot be multiplied by float64 values.",
        {" @ v": ".float() @ v"},
        severity="slip",
    ),
    attention(
        "numpy_round_trip",
        None,
        {"@ v": "@ torch.from_numpy(v.detach().cpu().numpy()).to(v.device)"},
    ),
    attention(
        "blocks_normalised_apart",
        "Long inputs are split into blocks that each get their own softmax. A row has only one.",
        {
            AVERAGE: "if mask is None and k.shape[-2] > 512:\n"
            "    blocks = list(zip(k.split(512, -2), v.split(512, -2)))\n"
            "    parts = [attention_weights(q, keys) @ values for keys, values in blocks]\n"
            "    return sum(parts) / len(parts)\n" + AVERAGE
        },
    ),
    causal(
        "hidden_diagonal",
        "A query cannot see its own token, so the first has nothing to attend to.",
        {"<= query_positions": "< query_positions"},
    ),
    causal(
        "one_future_step",
        "Each query sees one token of the future: the very one that it is meant to predict.",
        {"query_positions[:, None]": "query_positions[:, None] + 1"},
    ),
    causal(
        "aligned_with_first_keys",
        "With fewer queries than keys, the queries are taken for the first tokens, not the last.",
        {"[num_keys - num_queries :]": "[:num_queries]"},
        severity=None,
    ),
    causal(
        "inverted_causal",
        "The causal mask marks what is hidden. Here True means that the query may attend.",
        {"<= query_positions": "> query_positions"},
    ),
    causal(
        "sees_only_future",
        "The triangle is on the wrong side: queries see the future and not the past.",
        {"<= query_positions": ">= query_positions"},
    ),
    causal(
        "float_causal",
        "The mask holds the numbers 0 and 1. It must be boolean.",
        {
            "return key_positions <= query_positions[:, None]": "ones = torch.ones(num_queries, "
            "num_keys, device=device)\nreturn ones.tril(num_keys - num_queries)"
        },
    ),
    causal(
        "causal_on_cpu",
        "The mask is not made on `device`.",
        {", device=device": ""},
        severity="slip",
    ),
    padding(
        "padded_queries",
        "The mask runs along the queries. It is the padded keys that must be hidden.",
        {
            "torch.arange(num_keys, device=lengths.device)": "torch.arange(num_keys, "
            "device=lengths.device)[:, None]"
        },
    ),
    padding(
        "no_query_axis",
        "The mask has no axis for the queries, so its batch axis would line up with them.",
        {"[..., None, None]": "[..., None]"},
    ),
    padding("one_pad_shown", "The first padding key is visible.", {"< lengths": "<= lengths"}),
    padding(
        "inverted_padding",
        "The mask marks the padding. Here True means a real key, which may be attended to.",
        {"< lengths": ">= lengths"},
    ),
    padding(
        "one_padding_position",
        "Only the first padding position is hidden, and not those after it.",
        {" < lengths": " != lengths"},
        severity=None,
    ),
    padding("padding_on_cpu", None, {", device=lengths.device": ""}, severity="slip"),
    split(
        "split_without_transpose",
        "A reshape alone deals whole tokens out to the heads. Each head needs part of every token.",
        {
            "x.unflatten(-1, (num_heads, -1)).transpose(-3, -2)": (
                "x.reshape(*x.shape[:-2], num_heads, x.shape[-2], -1)"
            )
        },
    ),
    split(
        "heads_after_tokens",
        "The head axis is left after the token axis, so attention would run across heads.",
        {".transpose(-3, -2)": ""},
    ),
    split(
        "interleaved_heads",
        "Each head gets every H-th feature. It should get d neighbouring ones.",
        {"(num_heads, -1)).transpose(-3, -2)": "(-1, num_heads)).movedim(-1, -3)"},
    ),
    split("detached_split", None, {"x.unflatten": "x.detach().unflatten"}, severity=None),
    join(
        "join_without_transpose",
        "A reshape alone joins one head's different tokens. A row needs one token's heads.",
        {"x.transpose(-3, -2).flatten(-2)": "x.reshape(*x.shape[:-3], x.shape[-2], -1)"},
    ),
    join(
        "view_after_transpose",
        "`view` needs memory in order, which a transposed tensor's is not.",
        {".flatten(-2)": ".view(*x.shape[:-3], x.shape[-2], -1)"},
    ),
    multi_head(
        "scaled_by_model_width",
        "The scores are scaled by the model's width. Each head's dot product has only d terms.",
        {"self.query(x)": "self.query(x) / math.sqrt(self.num_heads)"},
    ),
    multi_head(
        "reshaped_without_transpose",
        "The heads are made by a reshape alone, which deals whole tokens out to them.",
        {"if mask is not None:": f"{RESHAPED_ALONE}\nif mask is not None:"},
    ),
    multi_head(
        "reshaped_there_and_back",
        "The heads are made by a reshape alone, which deals whole tokens out to them.",
        {RETURN_HEADS: f"{RESHAPED_ALONE}\n{RESHAPED_BACK}"},
    ),
    multi_head(
        "joined_without_transpose",
        "The heads are joined by a reshape alone, which puts different tokens in one row.",
        {RETURN_HEADS: RESHAPED_BACK},
    ),
    multi_head(
        "no_output_projection",
        "The joined heads are returned without the output layer, which mixes them.",
        {"self.output(": "("},
    ),
    multi_head(
        "keys_from_queries",
        "In cross-attention the keys come from x. They should come from the context.",
        {"self.key(context)": "self.key(x)"},
    ),
    multi_head(
        "values_from_queries",
        "In cross-attention the values come from x. They should come from the context.",
        {"self.value(context)": "self.value(x)"},
    ),
    multi_head(
        "ignored_context",
        "The context has no effect: the tokens always attend to themselves.",
        {"if context is None:": "if True:"},
    ),
    multi_head(
        "values_through_key_layer",
        "The values are made by the keys' layer.",
        {"self.value(context)": "self.key(context)"},
    ),
    multi_head(
        "batch_lined_up_with_heads",
        "The mask's batch axis lines up with the heads, so a head gets another example's mask.",
        {"mask = mask.unsqueeze(-3)": "pass"},
    ),
    multi_head(
        "head_axis_from_front",
        "The mask's new axis is counted from the front, which suits exactly one batch axis.",
        {"mask.unsqueeze(-3)": "mask.unsqueeze(1)"},
        severity=None,
    ),
    multi_head(
        "ignored_mask", "The mask never reaches the heads.", {"(q, k, v, mask)": "(q, k, v)"}
    ),
    multi_head(
        "mask_reshaped_in_place",
        "The caller's mask is changed: a method that ends in _ works in place.",
        {"mask.unsqueeze(-3)": "mask.unsqueeze_(-3)"},
        severity="slip",
    ),
    multi_head(
        "one_big_head",
        "There is one softmax over the whole width. Each head needs its own.",
        {
            RETURN_HEADS: "q, k, v = (join_heads(part).unsqueeze(-3) for part in (q, k, v))\n"
            + RETURN_HEADS
        },
    ),
    multi_head(
        "untrained_layer",
        "A layer's weights get no gradient: `.data` and `.detach()` leave the graph.",
        {"self.query(x)": "x @ self.query.weight.data.T + self.query.bias"},
        severity=None,
    ),
    backward(
        "no_scale",
        "The gradients of q and k lack the 1/√d that the scores have.",
        {SCALE: ""},
    ),
    backward(
        "diagonal_jacobian",
        "Only the diagonal of softmax's Jacobian is used. A score moves every weight in its row.",
        {"(grad_weights - row_average)": "(1 - weights) * grad_weights"},
    ),
    backward(
        "softmax_skipped",
        "The weights' gradient is used as the scores' gradient, as if there were no softmax.",
        {"weights * (grad_weights - row_average)": "grad_weights"},
    ),
    backward(
        "no_row_average",
        "The softmax's denominator is treated as a constant, but it depends on every score.",
        {"(grad_weights - row_average)": "grad_weights"},
    ),
    backward(
        "unweighted_average",
        "The term that a row of the softmax shares is not weighted by that row's weights.",
        {"(weights * grad_weights).sum(": "grad_weights.sum("},
    ),
    backward(
        "average_over_queries",
        "The softmax's backward pass sums over the queries. The softmax ran over the keys.",
        {"dim=-1": "dim=-2"},
    ),
    backward(
        "ignored_mask",
        "The weights are recomputed without the mask, so hidden keys get a gradient.",
        {"attention_weights(q, k, mask)": "attention_weights(q, k)"},
    ),
    backward(
        "values_without_transpose",
        "The gradient of v sums over the wrong axis. A value collects from all the queries.",
        {"weights.transpose(-2, -1) @ grad_output": "weights @ grad_output"},
    ),
    backward(
        "keys_without_transpose",
        "The gradient of k sums over the wrong axis. A key collects from all the queries.",
        {"grad_products.transpose(-2, -1)": "grad_products"},
    ),
    backward(
        "swapped_results",
        "The gradients of q and k are returned in each other's places.",
        {"return grad_q, grad_k": "return grad_k, grad_q"},
    ),
    backward(
        "upstream_ignored",
        "`grad_output` has no effect, as if the loss were the plain sum of the outputs.",
        {"grad_v = weights": "grad_output = torch.ones_like(grad_output)\ngrad_v = weights"},
    ),
    backward(
        "upstream_scaled_in_place",
        "The caller's `grad_output` is changed: an operation such as /= works in place.",
        {
            "grad_weights = grad_output @": "grad_output /= math.sqrt(q.shape[-1])\n"
            "grad_weights = grad_output @",
            "grad_scores" + SCALE: "grad_scores",
        },
        severity="slip",
    ),
    backward(
        "cast_to_float32", None, {"grad_k, grad_v": "grad_k, grad_v.float()"}, severity="slip"
    ),
    backward(
        "mask_on_gradients_alone",
        "The weights are recomputed without the mask. Zeroing gradients later cannot undo that.",
        {
            "attention_weights(q, k, mask)": "attention_weights(q, k)",
            "grad_products = grad_scores /": """\
grad_scores = grad_scores if mask is None else grad_scores * mask
grad_products = grad_scores /""",
        },
        severity=None,
    ),
    backward(
        "accumulator_on_cpu",
        None,
        {"grad_v = weights": "grad_v = torch.zeros(v.shape) + weights"},
        severity="slip",
    ),
    sinusoidal(
        "concatenated",
        "All the sines come first and then all the cosines. They should alternate.",
        {
            "torch.where(feature % 2 == 0, angles.sin(), angles.cos())": (
                "torch.cat([angles[..., 0::2].sin(), angles[..., 1::2].cos()], dim=-1)"
            )
        },
    ),
    sinusoidal("swapped", "Sines and cosines have changed places.", {"% 2 == 0": "% 2 == 1"}),
    sinusoidal(
        "doubled_exponent",
        "The frequencies fall twice too fast. i counts pairs, so 2i is already a feature's index.",
        {"-2 * pair": "-4 * pair"},
    ),
    sinusoidal(
        "halved_exponent",
        "The frequencies fall half as fast as they should: the exponent has 2i, not i.",
        {"-2 * pair": "-pair"},
    ),
    sinusoidal(
        "frequency_per_feature",
        "Each cosine has a frequency of its own. It should share that of the sine before it.",
        {"-2 * pair": "-feature"},
    ),
    sinusoidal(
        "rising_frequencies",
        "The frequencies rise along the vector. They should fall from 1.",
        {"-2 * pair": "2 * pair"},
    ),
    sinusoidal(
        "positions_from_1",
        "The positions are shifted by one. Position 0 has the angle 0.",
        {"positions[..., None]": "(positions[..., None] + 1)"},
    ),
    sinusoidal(
        "frequencies_from_1",
        "The pairs are counted from 1. The first is pair 0, with the frequency 1.",
        {"feature // 2": "feature // 2 + 1"},
    ),
    sinusoidal(
        "ignored_positions",
        "The tokens are numbered 0, 1, 2, ... whatever positions are given.",
        {
            "pair = feature // 2": "pair = feature // 2\nif positions.ndim:\n"
            "    steps = torch.arange(positions.shape[-1], device=positions.device)\n"
            "    positions = steps.expand(positions.shape)"
        },
    ),
    sinusoidal(
        "odd_width_crashes",
        "An odd width has one more sine than it has cosines.",
        {
            "return torch.where(feature % 2 == 0, angles.sin(), angles.cos())": (
                "table = torch.zeros_like(angles)\n"
                "table[..., 0::2] = angles[..., 0::2].sin()\n"
                "table[..., 1::2] = angles[..., 0::2].cos()\n"
                "return table"
            )
        },
        severity="slip",
    ),
    sinusoidal(
        "odd_width_truncated",
        "An odd width has one more sine than it has cosines.",
        {"torch.arange(dim,": "torch.arange(dim // 2 * 2,"},
        severity="slip",
    ),
    sinusoidal(
        "one_axis_of_positions",
        "The code assumes one axis of positions. They can have any shape.",
        {"positions[..., None]": "positions[:, None]"},
        severity="slip",
    ),
    sinusoidal("frequencies_on_cpu", None, {", device=positions.device": ""}, severity="slip"),
    sinusoidal(
        "float64_table",
        "The table is float64. It must be float32.",
        {"-2 * pair": "-2 * pair.double()"},
        severity="slip",
    ),
    sinusoidal(
        "integer_table",
        "The table has the positions' integer dtype, which cuts off every fraction.",
        {"angles.cos())": "angles.cos()).to(positions.dtype)"},
    ),
    rope(
        "halves_paired",
        "Feature i is paired with feature i + d/2. Here a pair is two neighbours.",
        {
            "x[..., 0::2], x[..., 1::2]": "x.chunk(2, dim=-1)",
            "torch.stack(turned, dim=-1).flatten(-2)": "torch.cat(turned, dim=-1)",
        },
    ),
    rope(
        "not_interleaved",
        "The pairs turn rightly, but are not put back side by side.",
        {"torch.stack(turned, dim=-1).flatten(-2)": "torch.cat(turned, dim=-1)"},
    ),
    rope(
        "clockwise",
        "The pairs turn clockwise. A small positive angle should move (1, 0) towards (0, 1).",
        {"angles.sin()": "-angles.sin()"},
    ),
    rope(
        "no_minus_sign",
        "The map is not a rotation: it changes a pair's length. Look at the signs.",
        {"even * cos - odd * sin": "even * cos + odd * sin"},
    ),
    rope(
        "even_half_overwritten",
        "A pair's second feature is computed from the first one's new value, not its old one.",
        {"turned = (even * cos - odd * sin,": "even = even * cos - odd * sin\nturned = (even,"},
    ),
    rope(
        "ignored_positions",
        "The tokens are numbered 0, 1, 2, ... whatever positions are given.",
        {"positions[..., None]": "torch.arange(x.shape[-2], device=x.device)[:, None]"},
    ),
    rope(
        "positions_from_1",
        "The positions are shifted by one. Position 0 does not turn at all.",
        {"positions[..., None]": "(positions[..., None] + 1)"},
    ),
    rope(
        "frequencies_from_1",
        "The pairs are counted from 1. The first is pair 0, with the frequency 1.",
        {"-2 * pair": "-2 * (pair + 1)"},
    ),
    rope(
        "doubled_exponent",
        "The frequencies fall twice too fast. i counts pairs, so 2i is already a feature's index.",
        {"-2 * pair": "-4 * pair"},
    ),
    rope(
        "halved_exponent",
        "The frequencies fall half as fast as they should: the exponent has 2i, not i.",
        {"-2 * pair": "-pair"},
    ),
    rope("ignored_base", "The base is always 10,000.", {"base **": "10000.0 **"}),
    rope(
        "first_example_positions",
        "Every example gets the first one's positions.",
        {"positions[..., None]": "positions.reshape(-1, positions.shape[-1])[0, :, None]"},
        severity=None,
    ),
    rope(
        "one_axis_of_positions",
        "The code assumes one axis of positions. Each example can have its own.",
        {"positions[..., None]": "positions[:, None]"},
        severity=None,
    ),
    rope(
        "batch_lined_up_with_heads",
        "The positions lose an axis of size 1, so their batch axis lines up with the heads.",
        {
            "d = x.shape[-1]": "d = x.shape[-1]\nif positions.ndim == 3:\n"
            "    positions = positions.squeeze(1)"
        },
        severity=None,
    ),
    rope(
        "table_too_short",
        "The angles come from a table of fixed length. Positions have no upper limit.",
        {"positions[..., None]": "torch.arange(2048, device=x.device)[positions][..., None]"},
        severity=None,
    ),
    rope(
        "turned_in_place",
        "The result is written into the caller's x.",
        {
            "return torch.stack(turned, dim=-1).flatten(-2)": (
                "x[..., 0::2], x[..., 1::2] = turned\nreturn x"
            )
        },
        severity="slip",
    ),
    rope(
        "detached",
        None,
        {"x[..., 0::2], x[..., 1::2]": "x.data[..., 0::2], x.data[..., 1::2]"},
        severity="slip",
    ),
    rope("frequencies_on_cpu", None, {", device=x.device": ""}, severity="slip"),
    rope("cast_to_float32", None, {".flatten(-2)": ".flatten(-2).float()"}, severity="slip"),
    rope(
        "promoted_to_float64",
        "Float64 angles make the result float64 even when x is float32.",
        {"dtype=x.dtype": "dtype=torch.float64"},
        severity=None,
    ),
    rotary(
        "values_rotated",
        "The values are rotated too. Positions should decide where to look, not what is found.",
        {
            "split_heads(self.value(x), self.num_heads)": (
                "rope(split_heads(self.value(x), self.num_heads), positions, self.base)"
            )
        },
    ),
    rotary(
        "model_width_rotated",
        "The rotation spans the model's width, so heads get different frequencies. Split first.",
        {
            "positions = positions.unsqueeze(-2)": "",
            "rope(split_heads(self.query(x), self.num_heads), positions, self.base)": (
                "split_heads(rope(self.query(x), positions, self.base), self.num_heads)"
            ),
            "rope(split_heads(self.key(x), self.num_heads), positions, self.base)": (
                "split_heads(rope(self.key(x), positions, self.base), self.num_heads)"
            ),
        },
    ),
    rotary(
        "keys_not_rotated",
        "Only the queries turn. A score depends on distance only if the keys turn too.",
        {
            "rope(split_heads(self.key(x), self.num_heads), positions, self.base)": (
                "split_heads(self.key(x), self.num_heads)"
            )
        },
    ),
    rotary(
        "positions_lined_up_with_heads",
        "The positions' batch axis lines up with the heads, so a head gets another example's.",
        {"positions = positions.unsqueeze(-2)": ""},
        severity=None,
    ),
    rotary(
        "mask_lined_up_with_heads",
        "The mask's batch axis lines up with the heads, so a head gets another example's mask.",
        {"mask = mask.unsqueeze(-3)": "pass"},
    ),
    rotary(
        "ignored_positions",
        "The tokens are numbered 0, 1, 2, ... whatever positions are given.",
        {"positions.unsqueeze(-2)": "torch.arange(x.shape[-2], device=x.device)"},
    ),
    rotary(
        "ignored_base",
        "The layer's base never reaches the rotation.",
        {
            "self.query(x), self.num_heads), positions, self.base": (
                "self.query(x), self.num_heads), positions"
            ),
            "self.key(x), self.num_heads), positions, self.base": (
                "self.key(x), self.num_heads), positions"
            ),
        },
    ),
    rotary(
        "no_output_projection",
        "The joined heads are returned without the output layer, which mixes them.",
        {"self.output(": "("},
    ),
]

EQUIVALENT = [
    equivalent(
        "rope: `torch.arange(d // 2, dtype=x.dtype, device=x.device)` -> "
        "`torch.arange(d // 2, device=x.device)`",
        "The angles become float32, the accuracy that is asked for, and x still sets the dtype.",
    ),
]
