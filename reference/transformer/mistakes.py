"""Known mistakes in the Transformer assignment. All are model-written."""

from gradeprop import equivalent, mistakes_in

NEEDS_A_MASK = "The mask may be None, which means that nothing is padding."
INVERTED_MASK = (
    "The padding mask is inverted: True marks a real token here, but a masked one in torch."
)
MODEST_CONSTANT = "The mask uses a modest constant, so a masked score can still beat the others."
NEEDLESS_SOFTMAX = "The model returns probabilities where it should return logits."


embeddings = mistakes_in("embeddings", "Embeddings.forward", prefix="embeddings_")
DEFAULT_POSITIONS = "torch.arange(ids.shape[-1], device=ids.device)"
EMBEDDINGS = [
    embeddings(
        "without_positions",
        "The position vectors are never added, so word order is lost.",
        {" + self.position(positions)": ""},
        severity="formula",
    ),
    embeddings(
        "count_from_one",
        "Positions are counted from 1. The first token is at position 0.",
        {DEFAULT_POSITIONS: f"{DEFAULT_POSITIONS} + 1"},
        severity="formula",
    ),
    embeddings(
        "length_from_the_first_axis",
        "The positions are counted along the first axis. Time is the last axis of the ids.",
        {"ids.shape[-1]": "len(ids)"},
        severity="formula",
    ),
    embeddings(
        "assume_one_batch_axis",
        "The ids may have any number of leading axes, or none.",
        {"if positions is None:": "_, length = ids.shape\nif positions is None:"},
        severity="slip",
    ),
    embeddings(
        "ignore_given_positions",
        "The positions that are passed in are ignored.",
        {"if positions is None:": "if True:"},
        severity="formula",
    ),
    embeddings(
        "share_the_first_positions",
        "Every example gets the first example's positions, though each may have its own.",
        {
            "self.position(positions)": (
                "self.position(positions.expand_as(ids).reshape(-1, ids.shape[-1])[0])"
            )
        },
    ),
    embeddings(
        "scaled_tokens",
        "The token vectors are multiplied by √D. The original paper does that; GPT-2 does not.",
        {"self.token(ids)": "self.token(ids) * math.sqrt(self.token.embedding_dim)"},
        severity="formula",
    ),
    embeddings(
        "frozen_positions",
        None,
        {"self.position(positions)": "self.position.weight.data[positions]"},
    ),
    embeddings("cpu_positions", None, {", device=ids.device": ""}, severity="slip"),
    embeddings(
        "positions_as_an_offset",
        "Only each row's first position is used, and the others are counted on from it.",
        {
            "return self.token(ids)": """\
steps = torch.arange(ids.shape[-1], device=ids.device)
positions = (positions.expand_as(ids)[..., :1] + steps) % len(self.position.weight)
return self.token(ids)"""
        },
    ),
    embeddings(
        "float32",
        None,
        {
            "self.token(ids) + self.position(positions)": (
                "(self.token(ids) + self.position(positions)).float()"
            )
        },
        severity="slip",
    ),
]

layer_norm = mistakes_in("layer_norm", "layer_norm", prefix="layer_norm_")
MEAN = "x.mean(dim=-1, keepdim=True)"
VARIANCE = "centred.square().mean(dim=-1, keepdim=True)"
NORMALISED = "centred / torch.sqrt(variance + eps) * weight + bias"


def statistics_over(axes):
    return {
        MEAN: f"x.mean(dim={axes}, keepdim=True)",
        VARIANCE: f"centred.square().mean(dim={axes}, keepdim=True)",
    }


LAYER_NORM = [
    layer_norm(
        "unbiased_variance",
        "The variance divides by D − 1, as `torch.var` and `torch.std` do by default.",
        {VARIANCE: "x.var(dim=-1, keepdim=True)"},
        severity="formula",
    ),
    layer_norm(
        "epsilon_outside_the_root",
        "Epsilon is added to the standard deviation. It belongs under the square root.",
        {"torch.sqrt(variance + eps)": "(torch.sqrt(variance) + eps)"},
        severity="formula",
    ),
    layer_norm(
        "fixed_epsilon",
        "The `eps` argument is ignored.",
        {"variance + eps": "variance + 1e-5"},
        severity="formula",
    ),
    layer_norm(
        "without_epsilon",
        "Epsilon is left out, so a constant vector is divided by zero.",
        {"variance + eps": "variance"},
        severity="formula",
    ),
    layer_norm(
        "without_the_root",
        "The vector is divided by its variance, not by its standard deviation.",
        {"torch.sqrt(variance + eps)": "(variance + eps)"},
        severity="formula",
    ),
    layer_norm(
        "over_the_batch",
        "The statistics are taken over the first axis. Each vector is normalised by itself.",
        statistics_over("0"),
        severity="formula",
    ),
    layer_norm(
        "over_time",
        "The statistics are taken over axis 1, which is the last axis only for a matrix.",
        statistics_over("1"),
    ),
    layer_norm(
        "over_everything",
        "One mean and one variance serve the whole tensor. Each vector needs its own.",
        {MEAN: "x.mean()", VARIANCE: "centred.square().mean()"},
        severity="formula",
    ),
    layer_norm(
        "dropped_axis",
        "The statistics lose their last axis, so they line up with the wrong axis of the input.",
        {MEAN: "x.mean(dim=-1)", VARIANCE: "centred.square().mean(dim=-1)"},
        severity="formula",
    ),
    layer_norm(
        "without_centring",
        "The mean is never subtracted. That is RMS norm, a different layer.",
        {f"x - {MEAN}": "x"},
        severity="formula",
    ),
    layer_norm(
        "centred_only_for_the_variance",
        "The variance is right, but the vector that it divides has not been centred.",
        {"return centred /": "return x /"},
        severity="formula",
    ),
    layer_norm(
        "without_gain",
        "The gain `weight` is not applied.",
        {" * weight + bias": " + bias"},
        severity="formula",
    ),
    layer_norm(
        "without_bias",
        "The `bias` is not added.",
        {" * weight + bias": " * weight"},
        severity="formula",
    ),
    layer_norm(
        "without_gain_or_bias",
        "The vector is standardised, but the gain and the bias are not applied.",
        {" * weight + bias": ""},
        severity="formula",
    ),
    layer_norm(
        "difference_of_means",
        "The mean square less the squared mean cancels badly in float32 when the offset is large.",
        {VARIANCE: f"x.square().mean(dim=-1, keepdim=True) - {MEAN}.square()"},
    ),
    *(
        layer_norm(
            f"constant_{name}",
            "The mean or the variance is treated as a constant, but both depend on the input.",
            {statistic: f"{statistic}.detach()" for statistic in statistics},
        )
        for name, statistics in [
            ("mean", [MEAN]),
            ("variance", [VARIANCE]),
            ("statistics", [MEAN, VARIANCE]),
        ]
    ),
    layer_norm("centres_in_place", None, {f"x - {MEAN}": f"x.sub_({MEAN})"}, severity="slip"),
    layer_norm(
        "divides_in_place",
        None,
        {
            f"return {NORMALISED}": (
                "centred /= torch.sqrt(variance + eps)\nreturn centred * weight + bias"
            )
        },
        severity="slip",
    ),
    layer_norm(
        "bias_before_gain",
        "The bias is added before the gain is applied.",
        {
            "centred / torch.sqrt(variance + eps) * weight + bias": (
                "(centred / torch.sqrt(variance + eps) + bias) * weight"
            )
        },
    ),
    layer_norm("float32", None, {NORMALISED: f"({NORMALISED}).float()"}, severity="slip"),
]

gelu = mistakes_in("gelu", "gelu", prefix="gelu_", severity="formula")
GATE = "torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))"
GELU = [
    gelu(
        "error_function",
        "This is the exact GELU, with the error function. GPT-2 uses the tanh form.",
        {GATE: "torch.erf(x / math.sqrt(2))"},
    ),
    gelu(
        "sigmoid_form",
        "This is the rougher sigmoid approximation of GELU. GPT-2 uses the tanh form.",
        {"0.5 * x * (1 + gate)": "x * torch.sigmoid(1.702 * x)"},
    ),
    gelu(
        "cubic_outside_the_factor",
        "The factor √(2/π) multiplies x alone. It should multiply the cubic term too.",
        {"(x + 0.044715 * x**3)": "x + 0.044715 * x**3"},
    ),
    gelu("without_the_half", "The result is twice too large.", {"0.5 * x": "x"}),
    gelu(
        "through_numpy",
        None,
        {
            f"gate = {GATE}": (
                "import numpy as np\n"
                "a = x.detach().cpu().numpy()\n"
                "gate = torch.as_tensor(np.tanh(math.sqrt(2 / math.pi) * (a + 0.044715 * a**3)))"
            )
        },
        severity=None,
    ),
    gelu(
        "adds_in_place",
        None,
        {"return 0.5 * x * (1 + gate)": "gate += 1\nreturn 0.5 * x * gate"},
        severity="slip",
    ),
]

feed_forward = mistakes_in(
    "feed_forward", "feed_forward", prefix="feed_forward_", severity="formula"
)
NETWORK = "linear2(gelu(linear1(x)))"
FEED_FORWARD = [
    feed_forward(
        "without_activation",
        "With no activation between them, the two layers are one linear map.",
        {NETWORK: "linear2(linear1(x))"},
    ),
    feed_forward(
        "relu",
        "The activation is ReLU, as in the original paper. This course uses GELU.",
        {NETWORK: "linear2(F.relu(linear1(x)))"},
    ),
    feed_forward(
        "exact_gelu",
        "torch's GELU defaults to the error-function form. This course uses the tanh form.",
        {NETWORK: "linear2(F.gelu(linear1(x)))"},
    ),
    feed_forward(
        "activation_on_the_output",
        "GELU is applied to the output as well. It belongs only between the layers.",
        {NETWORK: f"gelu({NETWORK})"},
    ),
    feed_forward(
        "adds_the_residual",
        "The input is added to the output. The block does that, not this layer.",
        {NETWORK: f"x + {NETWORK}"},
    ),
    feed_forward(
        "without_biases",
        "The layers' weights are applied without their biases.",
        {NETWORK: "gelu(x @ linear1.weight.T) @ linear2.weight.T"},
    ),
]

encoder = mistakes_in("encoder_block", "EncoderBlock.forward", prefix="encoder_block_")
decoder = mistakes_in("decoder_block", "DecoderBlock.forward", prefix="decoder_block_")


def mistakes_of_either_block(block, last_norm):
    last_sublayer = f"return x + transform(self.{last_norm}(x))"
    return [
        block(
            "residual_from_the_norm",
            "In pre-norm, the residual connection starts from the value before it is normalised.",
            {
                "x = x + attend(self.norm1(x))": "x = self.norm1(x)\nx = x + attend(x)",
                last_sublayer: f"x = self.{last_norm}(x)\nreturn x + transform(x)",
            },
        ),
        block(
            "swapped_norm_placement",
            "Pre-norm and post-norm are swapped.",
            {"if self.norm_first:": "if not self.norm_first:"},
        ),
        block(
            "always_pre_norm",
            "The block is pre-norm even when `norm_first` is False.",
            {"if self.norm_first:": "if True:"},
        ),
        block(
            "always_post_norm",
            "The block is post-norm even when `norm_first` is True.",
            {"if self.norm_first:": "if False:"},
        ),
        block(
            "post_norm_inside_the_residual",
            "In post-norm, the sum is normalised, not just the sublayer's output.",
            {
                "self.norm1(x + attend(x))": "x + self.norm1(attend(x))",
                f"self.{last_norm}(x + transform(x))": f"x + self.{last_norm}(transform(x))",
            },
        ),
        block(
            "without_the_last_residual",
            "The feed-forward layer has no residual connection.",
            {"x + transform(self": "transform(self", "(x + transform(x))": "(transform(x))"},
        ),
        block(
            "reuses_a_norm",
            "One norm serves two sublayers. Each sublayer has its own.",
            {
                last_sublayer: "return x + transform(self.norm1(x))",
                f"return self.{last_norm}(": "return self.norm1(",
            },
        ),
        block(
            "adds_in_place",
            None,
            {"x = x + attend(self.norm1(x))": "x += attend(self.norm1(x))"},
        ),
        block(
            "sees_one_step_ahead",
            "The causal mask is off by one: each position also sees the next.",
            {".triu(1)": ".triu(2)"},
        ),
        block(
            "hides_the_diagonal",
            "The causal mask covers each position itself, so the first has nothing to see.",
            {".triu(1)": ".triu()"},
        ),
        block(
            "inverted_causal_mask",
            "The causal mask is inverted: in torch's attention layer, True means masked.",
            {".triu(1)": ".tril()"},
        ),
        block(
            "hides_the_past",
            "The causal mask is transposed: it masks the past and shows the future.",
            {".triu(1)": ".tril(-1)"},
        ),
        block(
            "adds_the_causal_mask",
            "A floating mask is added to the scores, so zeros and ones mask nothing.",
            {"dtype=torch.bool": "dtype=x.dtype"},
        ),
        block("cpu_causal_mask", None, {", device=x.device": ""}),
    ]


SELF_ATTENTION = "return self.self_attn(h, h, h, key_padding_mask=padding, attn_mask=future)[0]"
# The mistakes of a student who unpacks `self_attn` and does the attention with its weights.
ATTENTION_BY_HAND = """\
layer, (batch, _, width) = self.self_attn, h.shape
q, k, v = (
    part.reshape(batch, length, layer.num_heads, -1).transpose(1, 2)
    for part in F.linear(h, layer.in_proj_weight, layer.in_proj_bias).chunk(3, dim=-1)
)
hidden = torch.zeros(length, length, dtype=torch.bool, device=h.device)
if future is not None:
    hidden = future
if padding is not None:
    hidden = hidden | padding[:, None, None, :]
scores = q @ k.transpose(-2, -1) / math.sqrt(layer.head_dim)
attention = scores.masked_fill(hidden, -math.inf).softmax(dim=-1)
return layer.out_proj((attention @ v).transpose(1, 2).reshape(batch, length, width))"""
MASKED_SOFTMAX = "scores.masked_fill(hidden, -math.inf).softmax(dim=-1)"


def by_hand(name, hint, right, wrong):
    return encoder(name, hint, {SELF_ATTENTION: ATTENTION_BY_HAND.replace(right, wrong)})


ENCODER_BLOCK = [
    *mistakes_of_either_block(encoder, "norm2"),
    encoder(
        "normalises_only_the_queries",
        "In pre-norm, the keys and the values come from the normalised input too.",
        {"self.self_attn(h, h, h,": "self.self_attn(h, x, x,"},
        severity="formula",
    ),
    encoder(
        "inverted_padding_mask", INVERTED_MASK, {"else ~mask": "else mask"}, severity="formula"
    ),
    encoder(
        "ignores_padding",
        "The mask is ignored, so real tokens attend to padding.",
        {"key_padding_mask=padding, ": ""},
        severity="formula",
    ),
    encoder(
        "needs_a_mask", NEEDS_A_MASK, {"None if mask is None else ~mask": "~mask"}, severity="slip"
    ),
    encoder(
        "masks_queries",
        "The mask silences the padded positions' outputs. It should mask them as keys.",
        {
            SELF_ATTENTION: (
                "attended = self.self_attn(h, h, h, attn_mask=future)[0]\n"
                "return attended if mask is None else attended * mask[..., None]"
            )
        },
        severity="formula",
    ),
    encoder(
        "one_mask_or_the_other",
        "Padding is ignored when the block is causal. Both masks may apply at once.",
        {"None if mask is None else": "None if mask is None or causal else"},
        severity="formula",
    ),
    encoder(
        "never_causal",
        "`causal` is ignored, so positions see the future.",
        {"if causal:": "if False:"},
        severity="formula",
    ),
    encoder(
        "always_causal",
        "The future is masked even when `causal` is False.",
        {"if causal:": "if True:"},
        severity="formula",
    ),
    encoder(
        "detached_attention",
        None,
        {"attn_mask=future)[0]": "attn_mask=future)[0].detach()"},
    ),
    by_hand(
        "unscaled_scores",
        "The attention scores are not divided by the root of a head's width.",
        " / math.sqrt(layer.head_dim)",
        "",
    ),
    by_hand(
        "scaled_by_the_head_width",
        "The attention scores are divided by a head's width, not by its square root.",
        "math.sqrt(layer.head_dim)",
        "layer.head_dim",
    ),
    by_hand(
        "scaled_by_the_model_width",
        "The attention scores are scaled by the whole width, not by one head's.",
        "layer.head_dim",
        "width",
    ),
    by_hand(
        "normalises_over_queries",
        "The softmax runs over the queries. Each query's weights over the keys must sum to 1.",
        "softmax(dim=-1)",
        "softmax(dim=-2)",
    ),
    by_hand(
        "masks_after_the_softmax",
        "The mask is applied after the softmax, so the weights no longer sum to 1.",
        MASKED_SOFTMAX,
        "scores.softmax(dim=-1).masked_fill(hidden, 0)",
    ),
    by_hand(
        "multiplies_scores_by_the_mask",
        "Masked scores are set to 0, and a score of 0 still gets weight.",
        MASKED_SOFTMAX,
        "(scores * ~hidden).softmax(dim=-1)",
    ),
    by_hand(
        "multiplies_zero_by_infinity",
        "The mask is multiplied by infinity, and 0 times infinity is NaN.",
        MASKED_SOFTMAX,
        "(scores - hidden * math.inf).softmax(dim=-1)",
    ),
    by_hand(
        "fills_with_a_modest_constant",
        MODEST_CONSTANT,
        "-math.inf",
        "-100.0",
    ),
    by_hand(
        "subtracts_a_modest_constant",
        MODEST_CONSTANT,
        "scores.masked_fill(hidden, -math.inf)",
        "(scores - 10_000 * hidden)",
    ),
    by_hand(
        "lines_batch_up_with_heads",
        "The padding mask's batch axis lines up with the heads.",
        "padding[:, None, None, :]",
        "padding[:, None, :]",
    ),
    by_hand(
        "splits_heads_without_transposing",
        "The heads are split by a reshape alone, which mixes up positions and heads.",
        "(batch, length, layer.num_heads, -1).transpose(1, 2)",
        "(batch, layer.num_heads, length, -1)",
    ),
    by_hand(
        "joins_heads_without_transposing",
        "The heads are joined by a reshape alone, which mixes up positions and heads.",
        "(attention @ v).transpose(1, 2)",
        "(attention @ v)",
    ),
    by_hand(
        "without_the_output_projection",
        "The joined heads skip attention's output projection.",
        "layer.out_proj",
        "",
    ),
]

CROSS_ATTENTION = "self.multihead_attn(h, memory, memory, key_padding_mask=padding)"
DECODER_BLOCK = [
    *mistakes_of_either_block(decoder, "norm3"),
    decoder(
        "not_causal",
        "Self-attention is not causal, so the decoder can read the token that it must predict.",
        {", attn_mask=future": ""},
        severity="formula",
    ),
    decoder(
        "ignores_the_memory",
        "Cross-attention takes its keys and values from the target, so the source is never read.",
        {CROSS_ATTENTION: "self.multihead_attn(h, h, h)"},
        severity="formula",
    ),
    decoder(
        "queries_from_the_block_input",
        "Cross-attention's queries come from the block's input, so they miss what self-attention "
        "added. Each sublayer reads the result of the one before.",
        {
            "length = x.shape[1]": "length, block_input = x.shape[1], x",
            "consult(self.norm2(x))": "consult(self.norm2(block_input))",
            "x + consult(x)": "x + consult(block_input)",
        },
        severity="formula",
    ),
    decoder(
        "keys_from_the_target",
        "Cross-attention's keys come from the target. Only the queries should.",
        {"(h, memory, memory,": "(h, h, memory,"},
        severity="formula",
    ),
    decoder(
        "values_from_the_target",
        "Cross-attention's values come from the target. Only the queries should.",
        {"(h, memory, memory,": "(h, memory, h,"},
        severity="formula",
    ),
    decoder(
        "reuses_self_attention",
        "Cross-attention runs on the self-attention layer's weights. It has a layer of its own.",
        {"self.multihead_attn(": "self.self_attn("},
        severity="formula",
    ),
    decoder(
        "normalises_the_memory",
        "The memory is normalised in pre-norm. Only the queries pass through the block's norm.",
        {
            f"return {CROSS_ATTENTION}": (
                "source = self.norm2(memory) if self.norm_first else memory\n"
                "return self.multihead_attn(h, source, source, key_padding_mask=padding)"
            )
        },
        severity="formula",
    ),
    decoder(
        "causal_cross_attention",
        "Cross-attention is causal, but every target position may see the whole source.",
        {
            f"return {CROSS_ATTENTION}": (
                "later = future.new_ones(length, memory.shape[1]).triu(1)\n"
                "return self.multihead_attn(h, memory, memory, padding, attn_mask=later)"
            )
        },
        severity="formula",
    ),
    decoder(
        "causal_mask_sized_for_the_memory",
        "The causal mask is sized for the memory, which may be longer or shorter than the target.",
        {"length = x.shape[1]": "length = memory.shape[1]"},
        severity="formula",
    ),
    decoder(
        "inverted_memory_mask", INVERTED_MASK, {"~memory_mask": "memory_mask"}, severity="formula"
    ),
    decoder(
        "ignores_padding",
        "The memory mask is ignored, so the decoder attends to the source's padding.",
        {", key_padding_mask=padding": ""},
        severity="formula",
    ),
    decoder(
        "needs_a_mask", NEEDS_A_MASK, {"None if memory_mask is None else ": ""}, severity="slip"
    ),
    decoder(
        "detached_memory",
        "No gradient reaches the memory, so the encoder would never learn.",
        {"(h, memory, memory,": "(h, memory.detach(), memory.detach(),"},
    ),
]

language_model = mistakes_in(
    "language_model", "LanguageModel.forward", prefix="language_model_", severity="formula"
)
TIED_OUTPUT = "self.final_norm(x) @ self.embeddings.token.weight.T"
LANGUAGE_MODEL = [
    language_model(
        "not_causal",
        "The blocks are not asked to be causal, so each position can read the next token.",
        {", causal=True": ""},
    ),
    language_model(
        "id_zero_is_padding",
        "Id 0 is masked as if it were padding. Here it is a word like any other.",
        {"block(x,": "block(x, (ids != 0).index_fill(1, ids.new_zeros(1), True),"},
    ),
    language_model(
        "cpu_mask",
        None,
        {"block(x,": "block(x, torch.ones(ids.shape, dtype=torch.bool),"},
        severity="slip",
    ),
    language_model(
        "without_positions",
        "Only the token vectors enter the blocks. The position vectors are missing.",
        {"self.embeddings(ids)": "self.embeddings.token(ids)"},
    ),
    language_model(
        "without_the_final_norm", "The final norm is skipped.", {"self.final_norm(x)": "x"}
    ),
    language_model(
        "second_residual",
        "Each block's input is added to its output, which already includes it.",
        {"x = block(": "x = x + block("},
    ),
    language_model(
        "blocks_not_chained",
        "Every block is given the embeddings. Each should get the previous block's output.",
        {"block(x,": "block(self.embeddings(ids),"},
    ),
    language_model("softmax", NEEDLESS_SOFTMAX, {TIED_OUTPUT: f"({TIED_OUTPUT}).softmax(dim=-1)"}),
    language_model(
        "last_position_only",
        "Only the last position is scored. Training needs logits at every position.",
        {"self.final_norm(x)": "self.final_norm(x[:, -1])"},
    ),
    language_model(
        "untied_gradient",
        "The output layer uses a copy of the token table, so the table misses that gradient.",
        {".weight.T": ".weight.data.T"},
        severity=None,
    ),
]

encode = mistakes_in(
    "encoder_decoder", "EncoderDecoder.encode", prefix="encoder_decoder_", severity="formula"
)
decode = mistakes_in(
    "encoder_decoder", "EncoderDecoder.decode", prefix="encoder_decoder_", severity="formula"
)
FINAL_NORM_ALWAYS = "The final norm is skipped in post-norm. It applies whatever `norm_first` is."
ENCODER_DECODER = [
    encode(
        "encoder_sees_padding",
        "The encoder blocks are not given the source mask.",
        {"block(x, source_mask)": "block(x)"},
    ),
    encode(
        "causal_encoder",
        "The encoder is causal, but it may read the source in both directions.",
        {"block(x, source_mask)": "block(x, source_mask, causal=True)"},
    ),
    encode(
        "without_the_encoder_norm",
        "The memory skips the encoder's final norm.",
        {"self.encoder_norm(x)": "x"},
    ),
    encode(
        "encoder_norm_only_in_pre_norm",
        FINAL_NORM_ALWAYS,
        {"encoder_norm(x)": "encoder_norm(x) if self.encoder_blocks[0].norm_first else x"},
    ),
    decode(
        "decoder_norm_only_in_pre_norm",
        FINAL_NORM_ALWAYS,
        {"decoder_norm(x)": "decoder_norm(x) if self.decoder_blocks[0].norm_first else x"},
    ),
    decode(
        "decoder_sees_padding",
        "The decoder blocks are not given the source mask.",
        {"block(x, memory, source_mask)": "block(x, memory)"},
    ),
    decode(
        "source_table_for_the_target",
        "The target is embedded with the source's tables.",
        {"self.target_embeddings(": "self.source_embeddings("},
    ),
    decode(
        "without_the_decoder_norm",
        "The logits skip the decoder's final norm.",
        {"self.decoder_norm(x)": "x"},
    ),
    decode(
        "softmax",
        NEEDLESS_SOFTMAX,
        {"self.decoder_norm(x))": "self.decoder_norm(x)).softmax(dim=-1)"},
    ),
    decode(
        "detached_memory",
        "No gradient reaches the memory, so the encoder would never learn.",
        {"block(x, memory,": "block(x, memory.detach(),"},
        severity=None,
    ),
]

loss = mistakes_in("next_token_loss", "next_token_loss", prefix="next_token_loss_")
SHIFT = "logits[..., :-1, :], ids[..., 1:]"
MEAN_LOSS = "F.cross_entropy(predictions[counts], targets[counts])"
LOSSES = "-predictions.log_softmax(-1).gather(-1, targets[..., None])[..., 0]"
CHOSEN = "scores.gather(-1, targets[counts][:, None])"


def loss_by_hand(name, hint, *lines):
    """A mistake of a student who does without torch's cross-entropy."""
    body = "\n".join(["scores = predictions[counts]", *lines])
    return loss(name, hint, {f"return {MEAN_LOSS}": body})


NEXT_TOKEN_LOSS = [
    loss(
        "unshifted",
        "Each position is scored against its own token, which the model has already been shown.",
        {SHIFT: "logits, ids", "mask[..., 1:]": "mask"},
        severity="formula",
    ),
    loss(
        "shifted_twice",
        "Each position is scored against the token two steps ahead.",
        {SHIFT: "logits[..., :-2, :], ids[..., 2:]", "mask[..., 1:]": "mask[..., 2:]"},
        severity="formula",
    ),
    loss(
        "shifted_backwards",
        "The shift runs the wrong way: each position is scored against the token before it.",
        {SHIFT: "logits[..., 1:, :], ids[..., :-1]"},
        severity="formula",
    ),
    loss(
        "wraps_around",
        "The last position is scored against the first token. It has nothing to predict.",
        {SHIFT: "logits, ids.roll(-1, -1)", "mask[..., 1:]": "mask.roll(-1, -1)"},
        severity="formula",
    ),
    loss(
        "assumes_one_batch_axis",
        "Time is taken to be axis 1, but there may be any number of leading axes, or none.",
        {SHIFT: "logits[:, :-1], ids[:, 1:]", "mask[..., 1:]": "mask[:, 1:]"},
        severity="slip",
    ),
    loss(
        "classes_on_the_wrong_axis",
        "Given more than two axes, torch's cross-entropy takes axis 1 for the classes.",
        {MEAN_LOSS: "F.cross_entropy(predictions, targets.masked_fill(~counts, -100))"},
        severity="formula",
    ),
    loss(
        "unshifted_mask",
        "The mask is read where the prediction is made, not at the token that is predicted.",
        {"mask[..., 1:]": "mask[..., :-1]"},
        severity="formula",
    ),
    loss(
        "inverted_mask",
        "The padding is scored, not the real tokens.",
        {"else mask": "else ~mask"},
        severity="formula",
    ),
    loss(
        "ignores_padding",
        "The mask is ignored.",
        {"if mask is None": "if True"},
        severity="formula",
    ),
    loss(
        "needs_a_mask",
        NEEDS_A_MASK,
        {"torch.ones_like(targets, dtype=torch.bool) if mask is None else ": ""},
        severity="slip",
    ),
    loss(
        "padding_in_the_denominator",
        "Padded predictions add nothing to the sum, but are still counted in the mean.",
        {MEAN_LOSS: f"({LOSSES} * counts).mean()"},
        severity="formula",
    ),
    loss(
        "mean_of_means",
        "Each sequence is averaged first, so the tokens of a short one weigh more.",
        {MEAN_LOSS: f"(({LOSSES} * counts).sum(-1) / counts.sum(-1)).nanmean()"},
        severity="formula",
    ),
    loss(
        "sum",
        "The losses are summed, not averaged.",
        {"targets[counts])": 'targets[counts], reduction="sum")'},
        severity="formula",
    ),
    loss(
        "bits",
        "The loss is in bits, not nats.",
        {MEAN_LOSS: f"{MEAN_LOSS} / math.log(2)"},
        severity="formula",
    ),
    loss(
        "softmax_twice",
        "The softmax is applied twice: torch's cross-entropy expects logits.",
        {"predictions[counts]": "predictions[counts].softmax(-1)"},
        severity="formula",
    ),
    loss(
        "log_of_softmax",
        "A tiny probability rounds to 0 before its log is taken. Stay in log space.",
        {MEAN_LOSS: "F.nll_loss(predictions[counts].softmax(-1).log(), targets[counts])"},
    ),
    loss_by_hand(
        "unshifted_exponentials",
        "The exponential of a large logit overflows. Shift each row first.",
        f"return (scores.exp().sum(-1, keepdim=True).log() - {CHOSEN}).mean()",
    ),
    loss_by_hand(
        "global_maximum",
        "One maximum shifts every row, so a row far below it underflows. Each needs its own.",
        "scores = scores - scores.max()",
        f"return (scores.exp().sum(-1, keepdim=True).log() - {CHOSEN}).mean()",
    ),
    loss_by_hand(
        "maximum_not_restored",
        "The row's maximum is taken out of the log-sum-exp and never put back.",
        "shifted = scores - scores.amax(-1, keepdim=True)",
        f"return (shifted.exp().sum(-1, keepdim=True).log() - {CHOSEN}).mean()",
    ),
    loss_by_hand(
        "epsilon_in_the_log",
        "An epsilon or a clamp caps the cost of a confident wrong answer. Stay in log space.",
        "scores = (scores.softmax(-1) + 1e-9).log()",
        f"return -{CHOSEN}.mean()",
    ),
    loss_by_hand(
        "softmax_over_positions",
        "The softmax runs over the positions. It belongs on the vocabulary's axis.",
        "scores = scores.log_softmax(0)",
        f"return -{CHOSEN}.mean()",
    ),
    loss_by_hand(
        "every_row_by_every_target",
        "Every position is scored against every target, not only against its own.",
        "return -scores.log_softmax(-1)[:, targets[counts]].mean()",
    ),
    loss(
        "divides_by_the_vocabulary",
        "The mean is taken over the vocabulary too. Each prediction has one cost.",
        {MEAN_LOSS: f"{MEAN_LOSS} / logits.shape[-1]"},
        severity="formula",
    ),
    loss(
        "wrong_sign",
        "The sign is wrong: the loss is the negative of the log-probability.",
        {MEAN_LOSS: f"-{MEAN_LOSS}"},
        severity="formula",
    ),
    loss(
        "id_zero_is_padding",
        "Id 0 is skipped as if it were padding. Only the mask marks padding.",
        {"targets[counts])": "targets[counts], ignore_index=0)"},
        severity="formula",
    ),
    loss(
        "marks_the_callers_ids",
        "The padding is marked in a slice of the ids, which changes the caller's tensor.",
        {f"return {MEAN_LOSS}": f"targets[~counts] = -100\nreturn {MEAN_LOSS}"},
        severity="slip",
    ),
    loss("detached", None, {MEAN_LOSS: f"{MEAN_LOSS}.detach()"}, severity="slip"),
    loss(
        "divided_by_all_tokens",
        "The sum is divided by the number of real tokens, though the first ones are not predicted.",
        {
            "return F.cross_entropy(predictions[counts], targets[counts])": """\
share = 1 if mask is None else counts.sum() / mask.sum()
return share * F.cross_entropy(predictions[counts], targets[counts])"""
        },
    ),
    loss("float32", None, {"predictions[counts]": "predictions[counts].float()"}, severity="slip"),
]

generate = mistakes_in("generate", "generate", prefix="generate_", severity="formula")
WINDOW = "ids[:, -context_length:]"
BEST = "logits[:, -1].argmax(dim=-1)"
GENERATE = [
    generate(
        "reads_the_first_position",
        "The next id is read from the first position's logits, not from the last's.",
        {"logits[:, -1]": "logits[:, 0]"},
    ),
    generate(
        "feeds_only_the_last_token",
        "The model is shown only the newest id. It keeps no state, so it needs the earlier ones.",
        {WINDOW: "ids[:, -1:]"},
    ),
    generate(
        "feeds_the_prompt_again",
        "The model is shown the same prompt at every step, and never what it has generated.",
        {WINDOW: "prompt[:, -context_length:]"},
    ),
    generate(
        "ignores_the_context_limit",
        "The model is shown more ids than its context holds.",
        {WINDOW: "ids"},
    ),
    generate(
        "keeps_the_oldest_context",
        "The context keeps the oldest ids. It should slide, keeping the newest.",
        {WINDOW: "ids[:, :context_length]"},
    ),
    generate(
        "truncates_the_result",
        "Ids that slide out of the context are lost from the result too.",
        {f"logits = model({WINDOW})": f"ids = {WINDOW}\nlogits = model(ids)"},
    ),
    generate(
        "tie_to_the_highest_id",
        "A tie goes to the highest id, not to the lowest.",
        {BEST: "logits[:, -1].argsort(dim=-1, stable=True)[:, -1]"},
        severity="slip",
    ),
    generate(
        "ignores_the_end",
        "`end_id` is ignored, so generation always runs to the limit.",
        {"if end_id is not None:": "if False:"},
    ),
    generate(
        "end_id_zero",
        "An `end_id` of 0 is treated as if there were none.",
        {"if end_id is not None:": "if end_id:"},
        severity="slip",
    ),
    generate(
        "stops_at_the_first_end",
        "Generation stops when any row ends. The others must go on.",
        {"finished.all()": "finished.any()"},
    ),
    generate(
        "never_stops_early",
        "Steps are still taken after every row has finished.",
        {"if finished.all():": "if False:"},
    ),
    generate(
        "finished_rows_go_on",
        "A row that has ended goes on generating. It should be filled with `end_id`.",
        {
            "next_ids.masked_fill(finished, end_id)": "next_ids",
            "finished = next_ids == end_id": "finished |= next_ids == end_id",
        },
    ),
    generate(
        "end_in_the_prompt",
        "An `end_id` in the prompt finishes its row. Only a generated one should.",
        {"masked_fill(finished,": "masked_fill((ids == end_id).any(dim=1),"},
        severity="slip",
    ),
    generate(
        "drops_the_end",
        "Generation stops before the final `end_id` has been appended.",
        {"ids = torch.cat(": "if finished.all():\n    break\nids = torch.cat("},
    ),
    generate(
        "counts_the_prompt",
        "The prompt is counted against `max_new_tokens`.",
        {"range(max_new_tokens)": "range(max_new_tokens - prompt.shape[1])"},
    ),
    generate(
        "without_the_prompt",
        "The result holds only the new ids. It should start with the prompt.",
        {"return ids": "return ids[:, prompt.shape[1] :]"},
    ),
    generate(
        "window_starts_below_0",
        "While the text is shorter than the context, the window's start is negative.",
        {"ids[:, -context_length:]": "ids[:, ids.shape[1] - context_length :]"},
        severity=None,
    ),
    generate("cpu_flags", None, {", device=prompt.device": ""}, severity="slip"),
]

MISTAKES = [
    *EMBEDDINGS,
    *LAYER_NORM,
    *GELU,
    *FEED_FORWARD,
    *ENCODER_BLOCK,
    *DECODER_BLOCK,
    *LANGUAGE_MODEL,
    *ENCODER_DECODER,
    *NEXT_TOKEN_LOSS,
    *GENERATE,
]

EQUIVALENT = [
    equivalent("generate: `-1` -> `1` #2", "The last position's logits have two axes, so 1 is -1."),
]
