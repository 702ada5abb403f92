"""Known mistakes for language_model. They are model-written, with no measured frequencies."""

from gradeprop import equivalent, mistakes_in

score = mistakes_in("scoring", "sentence_log_probs", severity="formula")
perplexity = mistakes_in("scoring", "perplexity", severity="formula")
count = mistakes_in("ngram", "count_ngrams", severity="formula")
predict = mistakes_in("ngram", "ngram_probs")
log_linear = mistakes_in("log_linear", "log_linear_logits", severity="formula")
step = mistakes_in("rnn_step", "rnn_step", severity="formula")
unroll = mistakes_in("rnn_unroll", "rnn_unroll", severity="formula")
model = mistakes_in("rnn_model", "RNNLanguageModel.forward", severity="formula")
backward = mistakes_in("bptt", "rnn_backward", severity="formula")
clip = mistakes_in("clipping", "clip_gradients")
temperature = mistakes_in("sampling", "temperature_softmax")
top_k = mistakes_in("sampling", "keep_top_k", severity="formula")
top_p = mistakes_in("sampling", "keep_top_p", severity="formula")
sample = mistakes_in("sampling", "sample", severity="formula")
choose = mistakes_in("sampling", "choose_token", severity="formula")
generate = mistakes_in("generation", "generate", severity="formula")
recurrent = mistakes_in("generation", "generate_recurrent", severity="formula")

DRAWS_IGNORED = "The supplied draws play no part: each token must come from `choose` and its draw."
FIRST_LOGITS = "The token is chosen from the first position's logits, not from the latest."
END_IGNORED = "Generation goes on after the end token."
END_DROPPED = "The end token is left out of the result."
END_IN_PROMPT = "An end token in the prompt stops generation. Only a generated one should."
END_ZERO = "An end token with id 0 is taken for no end token."

SCORING = [
    score(
        "targets_not_shifted",
        "Each position is scored on the token that it has just read, not on the next one.",
        {"logits[..., :-1, :]": "logits[..., 1:, :]"},
    ),
    score(
        "first_token_scored",
        "Every token is scored by its own position's logits. Those logits predict the next token.",
        {
            "logits[..., :-1, :]": "logits",
            "tokens[..., 1:]": "tokens",
            "arange(1, ": "arange(",
        },
    ),
    score(
        "targets_shifted_twice",
        "The logits are matched with the token two places ahead: the shift happens twice.",
        {":-1, :]": ":-2, :]", "tokens[..., 1:]": "tokens[..., 2:]", "arange(1, ": "arange(2, "},
    ),
    score(
        "padding_scored",
        "Padding is scored as if it were text.",
        {"(target_log_probs * is_real)": "target_log_probs"},
    ),
    score(
        "mask_not_shifted",
        "The first padding token is scored. A sentence makes one prediction fewer than its length.",
        {"positions < lengths": "positions <= lengths"},
    ),
    score(
        "end_marker_not_scored",
        "The last real token is not scored, but ending is a prediction too.",
        {"lengths[..., None]": "lengths[..., None] - 1"},
    ),
    score(
        "id_zero_as_padding",
        "Id 0 is treated as padding. Only `lengths` says what is padding.",
        {"positions < lengths[..., None]": "targets != 0"},
    ),
    score(
        "logits_as_log_probs",
        "The logits are added up as they are. They are not yet log-probabilities.",
        {".log_softmax(-1)": ""},
    ),
    score(
        "normalised_over_time",
        "The softmax runs over positions, not over the vocabulary.",
        {"log_softmax(-1)": "log_softmax(-2)"},
    ),
    score(
        "log_of_softmax",
        "A tiny probability underflows to 0 before its logarithm is taken.",
        {".log_softmax(-1)": ".softmax(-1).log()"},
        severity=None,
    ),
    score(
        "epsilon_inside_log",
        "A small constant guards the logarithm, so very unlikely tokens score too well.",
        {".log_softmax(-1)": ".softmax(-1).add(1e-9).log()"},
    ),
    score(
        "score_overflows",
        "The exponential of a large logit overflows before its logarithm is taken.",
        {
            "log_probs = logits[..., :-1, :].log_softmax(-1)": (
                "log_probs = (logits - logits.exp().sum(-1, keepdim=True).log())[..., :-1, :]"
            )
        },
        severity=None,
    ),
    score(
        "softmax_twice",
        "The logits go through two softmaxes. `log_softmax` and `cross_entropy` apply their own.",
        {".log_softmax(-1)": ".softmax(-1).log_softmax(-1)"},
    ),
    score(
        "every_position_by_every_target",
        "Every position is indexed by every target. Each position has one target of its own.",
        {"log_probs.gather(-1, targets[..., None]).squeeze(-1)": "log_probs[..., targets]"},
    ),
    score(
        "score_in_bits",
        "The logarithm has base 2. Use the natural one.",
        {".sum(-1)": ".sum(-1) / math.log(2)"},
    ),
    score(
        "score_averaged",
        "The log-probabilities are averaged. The chain rule adds them.",
        {".sum(-1)": ".sum(-1) / (lengths - 1).clamp(min=1)"},
    ),
    score(
        "score_is_a_loss",
        "This is the loss, which has the opposite sign to a log-probability.",
        {"return (": "return -("},
    ),
    score(
        "score_needs_one_batch_axis",
        "The code assumes exactly one batch axis. There may be none, or several.",
        {"lengths[..., None]": "lengths[:, None]"},
        severity="slip",
    ),
    score("score_mask_on_cpu", None, {", device=tokens.device": ""}, severity="slip"),
    score("score_float32", None, {".log_softmax(-1)": ".float().log_softmax(-1)"}, severity="slip"),
    score(
        "score_detached", None, {".log_softmax(-1)": ".detach().log_softmax(-1)"}, severity="slip"
    ),
    score(
        "lengths_decremented_in_place",
        "The caller's `lengths` is changed: `-=` on a tensor works in place.",
        {"is_real = positions < lengths": "lengths -= 1\nis_real = positions <= lengths"},
        severity="slip",
    ),
    perplexity(
        "batch_perplexities_averaged",
        "The batches' perplexities are averaged. Pool the whole corpus before exponentiating.",
        {
            "return math.exp(-total / predicted)": (
                "each = [(-p.sum() / (n - 1).sum()).exp() for p, n in batches]\n"
                "return float(sum(each) / len(each))"
            )
        },
    ),
    perplexity(
        "batch_losses_averaged",
        "Every batch has the same weight, however many tokens it predicts.",
        {
            "return math.exp(-total / predicted)": (
                "each = [-p.sum() / (n - 1).sum() for p, n in batches]\n"
                "return math.exp(sum(each) / len(each))"
            )
        },
    ),
    perplexity(
        "sentence_losses_averaged",
        "Every sentence has the same weight, however many tokens it predicts.",
        {
            "return math.exp(-total / predicted)": (
                "each = torch.cat([(-p / (n - 1))[n > 1] for p, n in batches])\n"
                "return math.exp(each.mean())"
            )
        },
    ),
    perplexity(
        "two_to_the_nats",
        "Two bases are mixed: the log-probabilities are natural, but the power is of 2.",
        {"math.exp(-total / predicted)": "2 ** (-total / predicted)"},
    ),
    perplexity(
        "e_to_the_bits",
        "Two bases are mixed: the loss is turned into bits, but the power is of e.",
        {"-total / predicted": "-total / predicted / math.log(2)"},
    ),
    perplexity(
        "start_marker_counted",
        "Each sentence's first token is counted, though it is never predicted.",
        {"(lengths - 1)": "lengths"},
    ),
    perplexity(
        "perplexity_sign",
        "This is the reciprocal of the perplexity, which is never below 1.",
        {"-total": "total"},
    ),
    perplexity(
        "loss_for_perplexity",
        "This is the mean loss, which is the logarithm of the perplexity.",
        {"math.exp(-total / predicted)": "-total / predicted"},
    ),
    perplexity(
        "one_marker_for_each_batch",
        "One start marker is left out for each batch. Every sentence has its own.",
        {"(lengths - 1).sum()": "lengths.sum() - 1"},
    ),
    perplexity(
        "corpus_probability_underflows",
        "The probability of a long corpus underflows to 0. Stay with logarithms until the end.",
        {"math.exp(-total / predicted)": "math.exp(total) ** (-1 / predicted)"},
    ),
]

NGRAM = [
    count(
        "context_of_n_tokens",
        "Contexts are one token too long: the predicted token is one of the n.",
        {"position - n + 1": "position - n"},
    ),
    count(
        "count_slice_wraps",
        "Near the start of a sentence a slice begins below 0, which Python counts from the end.",
        {"max(0, position - n + 1)": "position - n + 1"},
    ),
    count(
        "short_contexts_skipped",
        "Tokens near the start of a sentence are skipped. They count, under a shorter context.",
        {"range(1, ": "range(max(1, n - 1), "},
    ),
    count(
        "first_token_counted",
        "A sentence's first token is counted as a prediction.",
        {"range(1, ": "range("},
    ),
    count(
        "last_token_not_counted",
        "A sentence's last token is not counted.",
        {"len(sentence)": "len(sentence) - 1"},
    ),
    count(
        "sentences_joined",
        "Contexts reach from one sentence into the next.",
        {"in sentences:": "in [sum(sentences, [])]:"},
    ),
    count(
        "counts_overwritten",
        "Every count is 1, however often the n-gram occurs.",
        {"followers.get(token, 0) + 1": "1"},
    ),
    predict(
        "unigram_takes_whole_history",
        "For n = 1 the context should be empty, but a slice from -0 is the whole list.",
        {"max(0, len(history) - n + 1)": "-(n - 1)"},
        severity="slip",
    ),
    predict(
        "history_slice_wraps",
        "For a short history a slice begins below 0, which Python counts from the end.",
        {"max(0, len(history) - n + 1)": "len(history) - n + 1"},
        severity=None,
    ),
    predict(
        "oldest_tokens_as_context",
        "The context is taken from the start of the history, not from its end.",
        {"max(0, len(history) - n + 1) :": ": n - 1"},
        severity="formula",
    ),
    predict(
        "alpha_added_once",
        "The denominator gets alpha once, so the probabilities do not sum to 1.",
        {"alpha * vocab_size": "alpha"},
        severity="formula",
    ),
    predict(
        "alpha_for_seen_tokens_only",
        "The denominator gets alpha only for tokens seen after this context, not for all V.",
        {"alpha * vocab_size": "alpha * len(followers)"},
        severity="formula",
    ),
    predict(
        "unseen_context_divides_by_zero",
        "An unseen context with alpha = 0 gives 0 / 0. It should give the uniform distribution.",
        {"[1 / vocab_size]": "[alpha / (alpha * vocab_size)]"},
        severity="slip",
    ),
    predict(
        "counts_gain_contexts",
        "Looking up an unseen context adds it to the caller's counts.",
        {"if context not in counts:": "if not counts.setdefault(context, {}):"},
        severity="slip",
    ),
    predict(
        "counts_assumed_to_have_defaults",
        "A token that never followed this context has no entry in a plain dict.",
        {"followers.get(token, 0)": "followers[token]"},
        severity="formula",
    ),
]

LOG_LINEAR = [
    log_linear(
        "log_linear_bias_omitted", "The bias is missing.", {"logits = bias": "logits = 0 * bias"}
    ),
    log_linear(
        "bias_for_each_place",
        "The bias is added once for each previous token. It belongs in the sum once.",
        {"logits = bias": "logits = bias * len(weights)"},
    ),
    log_linear(
        "columns_looked_up",
        "A token's vector is taken from a column of its table, not from a row.",
        {"table[tokens": "table.T[tokens"},
    ),
    log_linear(
        "tables_reversed",
        "The tables are in the wrong order: the first belongs to the latest token.",
        {"weights[:steps]": "weights.flip(0)[:steps]"},
    ),
    log_linear(
        "sentence_wraps_round",
        "Places before the start wrap round to the end of the sentence, so the future leaks in.",
        {
            "weights[:steps]": "weights",
            "tokens[..., : steps - distance]": "tokens.roll(distance, -1)",
            "F.pad(votes, (0, 0, distance, 0))": "votes",
        },
    ),
    log_linear(
        "start_padded_with_id_zero",
        "Places before the start act as token 0. They should add nothing.",
        {
            "weights[:steps]": "weights",
            "tokens[..., : steps - distance]": "F.pad(tokens, (distance, 0))[..., :steps]",
            "F.pad(votes, (0, 0, distance, 0))": "votes",
        },
    ),
    log_linear(
        "context_looks_ahead",
        "The tokens after a position are used, in place of those before it.",
        {": steps - distance]": "distance:]", "(0, 0, distance, 0)": "(0, 0, 0, distance)"},
    ),
    log_linear(
        "context_longer_than_sentence",
        "The code breaks when there are more tables than tokens.",
        {"weights[:steps]": "weights"},
        severity=None,
    ),
    log_linear(
        "log_linear_softmax",
        "These are probabilities. Return the scores, before the softmax.",
        {"return logits": "return logits.softmax(-1)"},
    ),
    log_linear(
        "log_linear_on_cpu",
        None,
        {"logits = bias": "logits = torch.zeros(*tokens.shape, len(bias)) + bias"},
        severity="slip",
    ),
    log_linear(
        "log_linear_float32", None, {"return logits": "return logits.float()"}, severity="slip"
    ),
    log_linear(
        "log_linear_detached", None, {"logits = bias": "logits = bias.data"}, severity="slip"
    ),
]

RNN = [
    step(
        "recurrent_matrix_transposed",
        "The recurrent matrix is applied transposed. It is square, so no shape error warns you.",
        {"w_hh.T": "w_hh"},
    ),
    step(
        "input_matrix_transposed",
        "The input matrix is applied transposed: its rows belong to the units of the state.",
        {"w_xh.T": "w_xh"},
    ),
    step("step_without_tanh", "The tanh is missing.", {"torch.tanh": ""}),
    step("step_without_bias", "The bias is missing.", {" + bias": ""}),
    step("bias_after_tanh", "The bias is added after the tanh.", {" + bias)": ") + bias"}),
    step(
        "step_needs_one_batch_axis",
        "The code assumes exactly one batch axis. There may be none, or several.",
        {"x @ w_xh.T": "torch.mm(x, w_xh.T)"},
        severity="slip",
    ),
    step("step_float32", None, {"+ bias)": "+ bias).float()"}, severity="slip"),
    step("step_detached", None, {"h @ w_hh.T": "h.detach() @ w_hh.T"}, severity="slip"),
    unroll(
        "initial_state_ignored",
        "The RNN starts from zeros, not from h0.",
        {"h = h0": "h = torch.zeros_like(h0)"},
    ),
    unroll(
        "state_reset_every_step",
        "Every step starts from h0, so nothing is remembered.",
        {"x[:, t], h,": "x[:, t], h0,"},
    ),
    unroll(
        "previous_state_output",
        "Each output is the state before that token was read, not after.",
        {"append(stepped *": "append(h *"},
    ),
    unroll(
        "outputs_time_first",
        "The outputs have time as their first axis and the batch as their second.",
        {"dim=1": "dim=0"},
    ),
    unroll(
        "inputs_read_time_first",
        "The loop runs along the batch axis of x, not along time.",
        {"x.shape[1]": "x.shape[0]", "x[:, t]": "x[t]"},
    ),
    unroll(
        "state_advances_through_padding",
        "The state goes on changing through the padding.",
        {"torch.where(is_real, stepped, h)": "stepped"},
    ),
    unroll(
        "padding_wipes_state",
        "Padding wipes the state. The final state is the one after the last real token.",
        {"torch.where(is_real, stepped, h)": "stepped * is_real"},
    ),
    unroll(
        "padded_outputs_not_zero",
        "At padding the outputs repeat the last state. They should be zeros.",
        {"stepped * is_real": "torch.where(is_real, stepped, h)"},
    ),
    unroll(
        "lengths_ignored",
        "Padding is read as if it were text.",
        {"(t < lengths)": "(lengths > 0)"},
    ),
    unroll(
        "one_padding_step_read",
        "Each padded sequence runs one step too far.",
        {"t < lengths": "t <= lengths"},
    ),
    unroll(
        "stops_at_longest_sequence",
        "The outputs stop at the longest sequence. They need all T positions.",
        {"x.shape[1]": "int(lengths.max())"},
        severity="slip",
    ),
    unroll(
        "detached_in_loop",
        "The state is detached inside the loop, so no gradient flows back through time.",
        {"h = torch.where(is_real, stepped, h)": "h = torch.where(is_real, stepped, h).detach()"},
        severity=None,
    ),
    unroll(
        "initial_state_detached",
        "The copy of h0 is cut off from autograd, so h0 gets no gradient.",
        {"h = h0": "h = h0.detach().clone()"},
        severity="slip",
    ),
    unroll(
        "initial_state_overwritten",
        "The caller's h0 is overwritten as the state advances.",
        {"h = torch.where(is_real, stepped, h)": "h[:] = torch.where(is_real, stepped, h)"},
        severity=None,
    ),
    unroll(
        "outputs_masked_in_place",
        "An in-place step overwrites the result of tanh, which autograd needs for its gradient.",
        {"outputs.append(stepped * is_real)": "stepped *= is_real\noutputs.append(stepped)"},
        severity="slip",
    ),
    unroll(
        "outputs_on_cpu",
        None,
        {
            "outputs = []": "outputs = torch.zeros(*x.shape[:2], len(bias), dtype=x.dtype)",
            "outputs.append(stepped * is_real)": "outputs[:, t] = stepped * is_real",
            "torch.stack(outputs, dim=1)": "outputs",
        },
        severity="slip",
    ),
    unroll(
        "outputs_float32",
        None,
        {
            "outputs = []": "outputs = torch.zeros(*x.shape[:2], len(bias), device=x.device)",
            "outputs.append(stepped * is_real)": "outputs[:, t] = stepped * is_real",
            "torch.stack(outputs, dim=1)": "outputs",
        },
        severity="slip",
    ),
    model(
        "given_state_ignored",
        "The model starts from zeros even when it is given a state.",
        {"if state is None:": "if True:"},
    ),
    model(
        "given_lengths_ignored",
        "The model reads the padding even when it is given lengths.",
        {"if lengths is None:": "if True:"},
    ),
    model(
        "old_state_returned",
        "The state that is returned is the one from before the tokens were read.",
        {"(outputs), final": "(outputs), state"},
    ),
    model(
        "last_output_as_state",
        "The new state is taken from the last position, which may be padding.",
        {"(outputs), final": "(outputs), outputs[:, -1]"},
    ),
    model(
        "model_softmax",
        "These are probabilities. Return the logits, before the softmax.",
        {"self.output(outputs)": "self.output(outputs).softmax(-1)"},
    ),
    model(
        "state_detached",
        "The new state is detached, so no gradient flows back from the next call.",
        {"(outputs), final": "(outputs), final.detach()"},
        severity="slip",
    ),
    model(
        "zero_state_on_cpu",
        None,
        {
            "self.bias.new_zeros(batch_size, len(self.bias))": (
                "torch.zeros(batch_size, len(self.bias), dtype=self.bias.dtype)"
            )
        },
        severity="slip",
    ),
    model(
        "zero_state_float32",
        "The zero state is float32 even when the model's parameters are float64.",
        {
            "self.bias.new_zeros(batch_size, len(self.bias))": (
                "torch.zeros(batch_size, len(self.bias), device=tokens.device)"
            )
        },
        severity="slip",
    ),
]

BPTT = [
    backward(
        "next_step_gradient_dropped",
        "A state gets the gradient from its own output, but not the one from the next step.",
        {"+ grad_h": "+ grad_final * (lengths == t + 1)[:, None]"},
    ),
    backward(
        "output_gradients_dropped",
        "Only the final state's gradient is sent back. Each step's output has one too.",
        {"grad_outputs[:, t] + grad_h": "grad_h"},
    ),
    backward(
        "final_gradient_dropped",
        "grad_final is never used.",
        {"grad_h = grad_final": "grad_h = torch.zeros_like(grad_final)"},
    ),
    backward(
        "one_steps_weight_gradient",
        "Only one step's gradient is kept for the weights. Every step uses them, so all add up.",
        {
            "grad_w_xh +=": "grad_w_xh =",
            "grad_w_hh +=": "grad_w_hh =",
            "grad_bias +=": "grad_bias =",
        },
    ),
    backward(
        "paired_with_current_state",
        "The gradient for w_hh uses the state that a step produced, not the one that it read.",
        {"@ previous": "@ outputs[:, t]"},
    ),
    backward(
        "previous_state_wraps",
        "At the first step the previous state is h0, but index -1 gives the last output.",
        {"h0 if t == 0 else ": ""},
    ),
    backward(
        "first_step_left_out",
        "The gradient for w_hh leaves out the first step, which reads h0.",
        {"previous = h0 if": "previous = torch.zeros_like(h0) if"},
    ),
    backward(
        "initial_state_gradient_omitted",
        "h0 gets no gradient, though the first step depends on it.",
        {'"h0": grad_h': '"h0": torch.zeros_like(h0)'},
    ),
    backward(
        "gradient_matrix_transposed",
        "The gradient goes back through w_hh the same way round as the state went forward.",
        {"grad_a @ w_hh": "grad_a @ w_hh.T"},
    ),
    backward(
        "weight_gradient_transposed",
        "The gradient for w_hh is transposed.",
        {"grad_a.T @ previous": "previous.T @ grad_a"},
    ),
    backward(
        "tanh_slope_omitted",
        "The gradient passes through tanh unchanged: its slope is missing.",
        {" * (1 - outputs[:, t] ** 2)": ""},
    ),
    backward(
        "tanh_applied_twice",
        "The slope takes the tanh of the outputs, which have been through tanh already.",
        {"outputs[:, t] ** 2": "outputs[:, t].tanh() ** 2"},
    ),
    backward(
        "time_runs_forward",
        "The loop runs forward in time, but a step needs the gradient from the step after it.",
        {"reversed(range(x.shape[1]))": "range(x.shape[1])"},
    ),
    backward(
        "padding_gets_gradient",
        "Padding steps are treated as real ones.",
        {"(t < lengths)": "(lengths > 0)"},
    ),
    backward(
        "padding_blocks_final_gradient",
        "grad_final is lost in the padding. It must reach each sequence's last real step.",
        {"torch.where(is_real, grad_a @ w_hh, grad_h)": "grad_a @ w_hh"},
    ),
    backward(
        "padded_output_gradients_leak",
        "grad_outputs at padding flows back into the state, though those outputs are constants.",
        {"grad_a @ w_hh, grad_h)": "grad_a @ w_hh, grad_state)"},
    ),
    backward(
        "bias_gradient_averaged",
        "The bias gradient is averaged over the batch, not summed.",
        {"grad_a.sum(0)": "grad_a.mean(0)"},
    ),
    backward(
        "final_gradient_overwritten",
        "The caller's grad_final is changed: `+=` on a tensor works in place.",
        {
            "grad_state = grad_outputs[:, t] + grad_h": (
                "grad_h += grad_outputs[:, t] * is_real\ngrad_state = grad_h"
            )
        },
        severity="slip",
    ),
    backward(
        "gradients_on_cpu",
        None,
        {"w_hh.new_zeros(len(w_hh))": "torch.zeros(len(w_hh), dtype=x.dtype)"},
        severity="slip",
    ),
    backward(
        "gradients_float32",
        None,
        {"w_hh.new_zeros(len(w_hh))": "torch.zeros(len(w_hh), device=x.device)"},
        severity="slip",
    ),
]

CLIPPING = [
    clip(
        "clipped_per_tensor",
        "Each tensor is clipped by its own norm, which changes the direction of the whole.",
        {"gradient * scale": "gradient * (max_norm / max(float(gradient.norm()), max_norm))"},
        severity="formula",
    ),
    clip(
        "small_gradients_scaled_up",
        "A gradient that is already short enough is stretched to max_norm.",
        {"max(norm, max_norm)": "(norm + 1e-12)"},
        severity="formula",
    ),
    clip(
        "clipped_by_value",
        "Each element is clamped on its own, which changes the direction.",
        {"gradient * scale": "gradient.clamp(-max_norm, max_norm)"},
        severity="formula",
    ),
    clip(
        "norms_added",
        "The tensors' norms are added. It is their squares that add up.",
        {"math.sqrt": "", "gradient.square().sum()": "gradient.norm()"},
        severity="formula",
    ),
    clip(
        "norm_without_root",
        "The norm is missing its square root.",
        {"math.sqrt": ""},
        severity="formula",
    ),
    clip(
        "zero_norm_divides",
        "The code divides by the norm even when that is 0.",
        {"max_norm / max(norm, max_norm)": "min(1.0, max_norm / norm)"},
        severity="slip",
    ),
    clip(
        "missing_gradient_crashes",
        "A missing gradient, None, is treated as a tensor.",
        {" if gradient is not None]": "]"},
        severity="slip",
    ),
    clip(
        "missing_gradient_dropped",
        "None is dropped from the list, so gradients no longer line up with their parameters.",
        {"scale for gradient in gradients": "scale for gradient in present"},
        severity="slip",
    ),
    clip(
        "clipped_in_place",
        "The caller's gradients are scaled in place.",
        {"gradient * scale": "gradient.mul_(scale)"},
        severity="slip",
    ),
    clip(
        "squared_norm_compared",
        "It is the squared norm that is held against `max_norm`.",
        {"max_norm / max(norm, max_norm)": "1 if norm**2 <= max_norm else max_norm / norm"},
    ),
    clip(
        "clipped_float32", None, {"gradient * scale": "gradient.float() * scale"}, severity="slip"
    ),
]

SAMPLING = [
    temperature(
        "temperature_multiplies",
        "The logits are multiplied by the temperature, so a high one sharpens the distribution.",
        {"logits / temperature)": "logits * temperature)"},
        severity="formula",
    ),
    temperature(
        "temperature_on_probabilities",
        "The temperature is applied to the probabilities, and a second softmax follows.",
        {"(logits / temperature)": "(logits.softmax(-1) / temperature)"},
        severity="formula",
    ),
    temperature(
        "temperature_after_softmax",
        "The probabilities are divided by the temperature, so they no longer sum to 1.",
        {"(logits / temperature).softmax(-1)": "logits.softmax(-1) / temperature"},
        severity="formula",
    ),
    temperature(
        "temperature_zero_divides",
        "At temperature 0 the logits are divided by zero. That case needs its own rule.",
        {"temperature == 0": "False"},
        severity="slip",
    ),
    temperature(
        "greedy_shares_ties",
        "At temperature 0 tied tokens share the probability. The lowest id should get it all.",
        {
            "F.one_hot(logits.argmax(-1), logits.shape[-1]).to(logits.dtype)": (
                "((logits - logits.amax(-1, keepdim=True)) / 1e-10).softmax(-1)"
            )
        },
        severity="slip",
    ),
    temperature(
        "temperature_overflows",
        "The exponential overflows when a logit is large for its temperature.",
        {
            "return (logits / temperature).softmax(-1)": (
                "scaled = (logits / temperature).exp()\n"
                "return scaled / scaled.sum(-1, keepdim=True)"
            )
        },
    ),
    temperature(
        "temperature_global_maximum",
        "All rows are shifted by one maximum, so a row far below it underflows to 0 / 0.",
        {
            "return (logits / temperature).softmax(-1)": (
                "scaled = ((logits - logits.max()) / temperature).exp()\n"
                "return scaled / scaled.sum(-1, keepdim=True)"
            )
        },
    ),
    temperature(
        "temperature_over_first_axis",
        "The softmax runs over the first axis, which in a batch is not the vocabulary.",
        {".softmax(-1)": ".softmax(0)"},
        severity="formula",
    ),
    temperature(
        "logits_divided_in_place",
        "The caller's logits are changed: `/=` on a tensor works in place.",
        {"return (logits / temperature)": "logits /= temperature\nreturn logits"},
        severity="slip",
    ),
    temperature("greedy_float32", None, {".to(logits.dtype)": ".float()"}, severity="slip"),
    temperature(
        "greedy_on_cpu",
        None,
        {
            "F.one_hot(logits.argmax(-1), logits.shape[-1]).to(logits.dtype)": (
                "torch.zeros(logits.shape, dtype=logits.dtype)"
                ".scatter(-1, logits.argmax(-1, keepdim=True), 1.0)"
            )
        },
        severity="slip",
    ),
    top_k(
        "top_k_splits_ties",
        "Exactly k tokens are kept, even when another ties with the k-th.",
        {
            "return _keep_at_least(probs, likeliest[..., -1:])": (
                "top = probs.topk(likeliest.shape[-1])\n"
                "kept = torch.zeros_like(probs).scatter(-1, top.indices, top.values)\n"
                "return kept / kept.sum(-1, keepdim=True)"
            )
        },
        severity="slip",
    ),
    top_k(
        "k_above_vocabulary",
        "The code breaks when k exceeds the size of the vocabulary.",
        {"min(k, probs.shape[-1])": "k"},
        severity="slip",
    ),
    top_k(
        "top_k_keeps_one_more",
        "One token too many is kept: the k-th likeliest has index k - 1.",
        {"min(k, ": "min(k + 1, "},
    ),
    top_k(
        "top_k_shared_cutoff",
        "All rows share one cutoff. Each needs its own.",
        {"likeliest[..., -1:]": "likeliest.min()"},
    ),
    top_k(
        "top_k_not_renormalised",
        "What top-k keeps is not renormalised.",
        {"_keep_at_least(probs, likeliest[..., -1:])": "probs * (probs >= likeliest[..., -1:])"},
    ),
    top_k(
        "totals_lose_their_axis",
        "The rows' totals lose their last axis, so they line up with tokens and not with rows.",
        {
            "return _keep_at_least(probs, likeliest[..., -1:])": (
                "kept = probs * (probs >= likeliest[..., -1:])\nreturn kept / kept.sum(-1)"
            )
        },
    ),
    top_k(
        "kept_through_a_softmax",
        "The kept probabilities go through a softmax, as if they were logits. Divide by their sum.",
        {
            "kept / kept.sum(-1, keepdim=True)": (
                "kept.masked_fill(probs < cutoff, -math.inf).softmax(-1)"
            )
        },
        inside="_keep_at_least",
        severity=None,
    ),
    top_k(
        "top_k_in_place",
        "The caller's probabilities are zeroed in place.",
        {"return _keep": "probs[probs < likeliest[..., -1:]] = 0\nreturn _keep"},
        severity="slip",
    ),
    top_p(
        "crossing_token_dropped",
        "The token that takes the total past p is dropped, so a tiny p keeps nothing.",
        {
            " - ranked": "",
            "ranked.gather(-1, needed - 1)": (
                "ranked.masked_fill(total_before >= p, math.inf).amin(-1, keepdim=True)"
            ),
        },
    ),
    top_p(
        "crossing_token_dropped_unless_first",
        "What is kept falls short of p: the token that takes the total past p belongs in it.",
        {" - ranked": "", "needed - 1": "(needed - 1).clamp(min=0)"},
    ),
    top_p(
        "top_p_splits_ties",
        "A token that ties with the last one kept is dropped.",
        {
            "return _keep_at_least(probs, ranked.gather(-1, needed - 1))": (
                "order = probs.sort(descending=True).indices\n"
                "kept = torch.zeros_like(probs).scatter(-1, order, ranked * (total_before < p))\n"
                "return kept / kept.sum(-1, keepdim=True)"
            )
        },
        severity="slip",
    ),
    top_p(
        "top_p_left_sorted",
        "The result is left in sorted order, so positions are no longer token ids.",
        {"_keep_at_least(probs,": "_keep_at_least(ranked,"},
    ),
    top_p(
        "top_p_ascending",
        "The running total starts from the least likely token.",
        {"descending=True": "descending=False"},
    ),
    top_p(
        "top_p_not_renormalised",
        "What top-p keeps is not renormalised.",
        {"_keep_at_least(probs, ": "probs * (probs >= "},
    ),
    sample(
        "sorted_position_returned",
        "The answer is a position in sorted order, not a token id.",
        {"probs.cumsum(-1)": "probs.sort(descending=True).values.cumsum(-1)"},
    ),
    sample(
        "impossible_token_sampled",
        "A draw of 0 can pick a token of probability 0. The running total must exceed the draw.",
        {"running <= point": "running < point"},
        severity="slip",
    ),
    sample(
        "total_assumed_to_be_one",
        "The draw is not scaled by the row's total, so it can fall beyond the last token.",
        {" * running[..., -1:]": ""},
        severity=None,
    ),
    sample(
        "draws_compared_with_probabilities",
        "The draw is compared with single probabilities, not with their running total.",
        {"(running <= point).sum(-1)": "(probs > point).int().argmax(-1)"},
    ),
    sample(
        "likeliest_token_returned",
        "The likeliest token is returned, whatever the draw.",
        {"(running <= point).sum(-1)": "probs.argmax(-1)"},
    ),
    choose(
        "top_p_before_top_k",
        "Top-p runs before top-k. The order matters, because each filter renormalises.",
        {
            "if top_k is not None:": (
                "if top_p is not None:\n"
                "    probs, top_p = keep_top_p(probs, top_p), None\n"
                "if top_k is not None:"
            )
        },
    ),
    choose(
        "one_filter_only",
        "Top-p is skipped when top-k is given too.",
        {"if top_p is not None": "elif top_p is not None"},
    ),
]

GENERATION = [
    generate("first_logits", FIRST_LOGITS, {"[0, -1]": "[0, 0]"}),
    generate("end_ignored", END_IGNORED, {"int(token) == end_id": "False"}),
    generate("end_dropped", END_DROPPED, {"break": "return text[:-1]"}),
    generate(
        "end_zero",
        END_ZERO,
        {"int(token) == end_id": "end_id and int(token) == end_id"},
        severity="slip",
    ),
    generate(
        "end_in_prompt",
        END_IN_PROMPT,
        {"int(token) == end_id": "end_id in text.tolist()"},
        severity="slip",
    ),
    generate("own_randomness", DRAWS_IGNORED, {"-1], draw)": "-1], torch.rand(()))"}),
    generate(
        "always_greedy",
        DRAWS_IGNORED,
        {"choose(model(window[None])[0, -1], draw)": "model(window[None])[0, -1].argmax()"},
    ),
    generate(
        "first_draw_reused",
        "Every token uses the first draw.",
        {"-1], draw)": "-1], draws[0])"},
    ),
    generate(
        "context_limit_ignored",
        "The model is shown more tokens than its context limit.",
        {"text[-context_limit:]": "text"},
    ),
    generate(
        "oldest_tokens_shown",
        "A long text is cut to its first tokens. The model needs the latest ones.",
        {"text[-context_limit:]": "text[:context_limit]"},
    ),
    generate(
        "text_cropped",
        "The text itself is cropped to the context limit. Crop only what the model sees.",
        {"cat([text,": "cat([window,"},
    ),
    generate(
        "only_latest_token_shown",
        "The model is shown only the latest token, but it keeps no state.",
        {"window[None]": "text[None, -1:]"},
    ),
    generate(
        "prompt_left_out",
        "The result lacks the prompt.",
        {"return text": "return text[len(prompt) :]"},
    ),
    generate(
        "new_token_on_cpu", None, {"token[None]": "torch.tensor([int(token)])"}, severity="slip"
    ),
    recurrent("recurrent_first_logits", FIRST_LOGITS, {"[0, -1]": "[0, 0]"}),
    recurrent("recurrent_end_ignored", END_IGNORED, {"int(unread) == end_id": "False"}),
    recurrent("recurrent_end_dropped", END_DROPPED, {"break": "return text[:-1]"}),
    recurrent("recurrent_own_randomness", DRAWS_IGNORED, {"-1], draw)": "-1], torch.rand(()))"}),
    recurrent(
        "prefix_fed_again",
        "The whole text is fed again, although the state already sums it up.",
        {"model(unread[None], state)": "model(text[None], state)"},
    ),
    recurrent(
        "state_not_carried",
        "The state is not passed on, so the model forgets all but the latest token.",
        {"unread[None], state)": "unread[None], None)"},
    ),
    recurrent(
        "rereads_from_scratch",
        "The tokens are right, but the model rereads the whole text for each. Use its state.",
        {"model(unread[None], state)": "model(text[None], None)"},
    ),
    recurrent(
        "state_of_the_prompt_kept",
        "The model's new state is thrown away, so every step goes on from the prompt's.",
        {
            "logits, state = model(unread[None], state)": """\
logits, latest = model(unread[None], state)
state = latest if state is None else state"""
        },
        severity=None,
    ),
    recurrent(
        "prompt_not_read",
        "Only the prompt's last token reaches the model.",
        {"prompt, prompt, None": "prompt, prompt[-1:], None"},
    ),
]

MISTAKES = [*SCORING, *NGRAM, *LOG_LINEAR, *RNN, *BPTT, *CLIPPING, *SAMPLING, *GENERATION]

EQUIVALENT = [
    equivalent(
        "rnn_backward: `torch.zeros_like(x)` -> `torch.ones_like(x)`",
        "The loop assigns every position of grad_x, padding included.",
    ),
    equivalent(
        "keep_top_p: `total_before < p` -> `total_before <= p`",
        "The stub rules out a p on a running total, except 1, beyond which only rounding is left.",
    ),
]
