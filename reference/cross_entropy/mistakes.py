"""Known mistakes, model-written, each as a change to the reference."""

from gradeprop import equivalent, mistakes_in

NO_SHIFT = "exp overflows on large logits. Which shift of the logits leaves the result unchanged?"
GLOBAL_SHIFT = "All rows are shifted by one maximum, so a row far below it underflows to 0."
SHIFT_ON_LAST_AXIS = "The maximum is taken along the last axis, but the sum is along `dim`."
IGNORES_DIM = "The last axis is normalised, whatever `dim` says."
DROPS_AXIS = "A reduction drops its axis, so its result is broadcast along the wrong one."
LOG_OF_ZERO = "The probability rounds to 0 before its log is taken. Stay in log space."
CAPPED_LOG = "An epsilon or a clamp puts a floor under the probability, which caps its log."
SUMS = "The losses are summed, not averaged."
NEGATED = "The sign is flipped: a log-probability is never positive, and a loss never negative."
BITS = "The logarithm is to base 2. Use natural logarithms."
ZERO_LOG_ZERO = "0 · log 0 comes out as NaN. It should count as 0."


in_sigmoid = mistakes_in("sigmoid", "sigmoid", prefix="sigmoid_")
in_softmax = mistakes_in("softmax", "softmax", prefix="softmax_")
in_log_softmax = mistakes_in("log_softmax", "log_softmax", prefix="log_softmax_")
in_binary = mistakes_in(
    "binary_cross_entropy", "binary_cross_entropy", prefix="binary_cross_entropy_"
)
in_cross_entropy = mistakes_in(
    "cross_entropy", "cross_entropy", prefix="cross_entropy_", severity="formula"
)
in_entropy = mistakes_in("kl_divergence", "entropy", prefix="entropy_", severity="formula")
in_kl = mistakes_in("kl_divergence", "kl_divergence", prefix="kl_divergence_", severity="formula")
in_softmax_backward = mistakes_in(
    "softmax_backward", "softmax_backward", prefix="softmax_backward_", severity="formula"
)
in_loss_backward = mistakes_in(
    "cross_entropy_backward",
    "cross_entropy_backward",
    prefix="cross_entropy_backward_",
    severity="formula",
)
in_logistic = mistakes_in(
    "logistic_gradients", "logistic_gradients", prefix="logistic_gradients_", severity="formula"
)
in_epoch = mistakes_in("train_epoch", "train_epoch", prefix="train_epoch_", severity="formula")

SIGMOID = "torch.where(is_positive, 1, decay) / (1 + decay)"
SHIFT = "x - x.amax(dim, keepdim=True)"
SOFTMAX = "weights / weights.sum(dim, keepdim=True)"
LOG_PROBS = "shifted - log_total"
PROBS = "(shifted.exp() / shifted.exp().sum(dim, keepdim=True))"
BINARY_LOSSES = "targets * loss_if_one + (1 - targets) * loss_if_zero"
KEPT_ROWS = "rows, classes = logits[kept], targets[kept]"
PICK = "log_probs.gather(-1, classes.unsqueeze(-1))"
KL_TERMS = "torch.xlogy(p, p) - torch.xlogy(p, q)"
NOTE_LOSS = "losses.append(binary_cross_entropy(x @ weight + bias, y).item())"
BATCHES = "zip(features.split(batch_size), targets.split(batch_size))"
WEIGHT_STEP = "weight = weight - learning_rate * grad_weight"
BIAS_STEP = "bias = bias - learning_rate * grad_bias"

MISTAKES = [
    in_sigmoid(
        "textbook_formula",
        "exp(-x) overflows for very negative x. The value survives that, but not the gradient.",
        {SIGMOID: "1 / (1 + torch.exp(-x))"},
    ),
    in_sigmoid(
        "infinity_over_infinity",
        "exp(x) overflows for large x, and inf / inf is NaN.",
        {SIGMOID: "x.exp() / (1 + x.exp())"},
    ),
    in_sigmoid(
        "unused_branch_overflows",
        "The branch that is not chosen overflows, and its NaN gradient still reaches the input.",
        {SIGMOID: "torch.where(is_positive, 1 / (1 + (-x).exp()), x.exp() / (1 + x.exp()))"},
    ),
    in_sigmoid(
        "mirrored",
        "This is σ(-x): a large logit should give a probability near 1.",
        {"is_positive, 1, decay": "is_positive, decay, 1"},
        severity="formula",
    ),
    in_sigmoid(
        "zero_in_neither_branch",
        "A logit of exactly 0 falls into neither of the two cases.",
        {"torch.where(is_positive, 1, decay)": "((x > 0) + (x < 0) * decay)"},
    ),
    in_sigmoid(
        "detached",
        None,
        {"is_positive = x >= 0": "x = x.detach()\nis_positive = x >= 0"},
    ),
    in_sigmoid(
        "float32",
        None,
        {"is_positive = x >= 0": "x = x.float()\nis_positive = x >= 0"},
        severity="slip",
    ),
    in_sigmoid(
        "ones_on_cpu",
        None,
        {"(1 + decay)": "(torch.ones(x.shape, dtype=x.dtype) + decay)"},
        severity="slip",
    ),
    in_softmax("no_shift", NO_SHIFT, {SHIFT: "x"}),
    in_softmax("global_shift", GLOBAL_SHIFT, {SHIFT: "x - x.max()"}),
    in_softmax(
        "shift_on_last_axis", SHIFT_ON_LAST_AXIS, {"amax(dim,": "amax(-1,"}, severity="formula"
    ),
    in_softmax(
        "clamps_logits",
        "Clamping the logits erases the differences between large ones.",
        {SHIFT: "x.clamp(-80, 80)"},
    ),
    in_softmax(
        "ignores_dim",
        IGNORES_DIM,
        {"amax(dim,": "amax(-1,", "sum(dim,": "sum(-1,"},
        severity="formula",
    ),
    in_softmax(
        "drops_axis", DROPS_AXIS, {"sum(dim, keepdim=True)": "sum(dim)"}, severity="formula"
    ),
    in_softmax(
        "normalises_everything",
        "The whole tensor sums to 1, not each slice along `dim`.",
        {SHIFT: "x - x.max()", "sum(dim, keepdim=True)": "sum()"},
        severity="formula",
    ),
    in_softmax(
        "shifts_in_place",
        None,
        {f"shifted = {SHIFT}": "x -= x.detach().amax(dim, keepdim=True)\nshifted = x"},
        severity="slip",
    ),
    in_softmax(
        "divides_in_place",
        "An in-place step overwrites a value that autograd saved for the backward pass.",
        {f"return {SOFTMAX}": "weights /= weights.sum(dim, keepdim=True)\nreturn weights"},
        severity="slip",
    ),
    in_softmax(
        "detached_denominator",
        "Autograd sees the denominator as a constant, but it depends on every logit.",
        {SHIFT: f"{SHIFT}.detach()", SOFTMAX: f"{SOFTMAX}.detach()"},
    ),
    in_softmax(
        "through_numpy",
        None,
        {
            "weights = shifted.exp()": "import numpy as np\n"
            "weights = x.new_tensor(np.exp(shifted.detach().cpu().numpy()))"
        },
    ),
    in_softmax("float32", None, {"shifted.exp()": "shifted.float().exp()"}, severity="slip"),
    in_log_softmax("no_shift", NO_SHIFT, {SHIFT: "x"}),
    in_log_softmax("global_shift", GLOBAL_SHIFT, {SHIFT: "x - x.max()"}),
    in_log_softmax("log_of_softmax", LOG_OF_ZERO, {LOG_PROBS: f"{PROBS}.log()"}),
    in_log_softmax(
        "epsilon", CAPPED_LOG, {LOG_PROBS: f"({PROBS} + 1e-9).log()"}, severity="formula"
    ),
    in_log_softmax("clamp", CAPPED_LOG, {LOG_PROBS: f"{PROBS}.clamp(min=1e-12).log()"}),
    in_log_softmax(
        "maximum_not_added_back",
        "The maximum is taken out inside the log-sum-exp and never put back.",
        {LOG_PROBS: "x - log_total"},
        severity="formula",
    ),
    in_log_softmax(
        "ignores_dim",
        IGNORES_DIM,
        {"amax(dim,": "amax(-1,", "sum(dim,": "sum(-1,"},
        severity="formula",
    ),
    in_log_softmax(
        "drops_axis", DROPS_AXIS, {"sum(dim, keepdim=True)": "sum(dim)"}, severity="formula"
    ),
    in_log_softmax(
        "log_of_floored_softmax",
        "The log is taken last, of probabilities that have already rounded to 0.",
        {
            "shifted - log_total": (
                "(shifted - log_total).exp().clamp_min(torch.finfo(x.dtype).tiny).log()"
            )
        },
    ),
    in_log_softmax(
        "shifts_in_place",
        None,
        {f"shifted = {SHIFT}": "x -= x.detach().amax(dim, keepdim=True)\nshifted = x"},
        severity="slip",
    ),
    in_binary(
        "through_sigmoid",
        "The sigmoid rounds to exactly 0 or 1 before the log is taken. Work from the logits.",
        {
            "torch.logaddexp(zero, -logits)": "-sigmoid(logits).log()",
            "torch.logaddexp(zero, logits)": "-(1 - sigmoid(logits)).log()",
        },
    ),
    in_binary(
        "epsilon",
        CAPPED_LOG,
        {
            "torch.logaddexp(zero, -logits)": "-(sigmoid(logits) + 1e-9).log()",
            "torch.logaddexp(zero, logits)": "-(1 - sigmoid(logits) + 1e-9).log()",
        },
    ),
    in_binary(
        "clamp",
        CAPPED_LOG,
        {
            "zero = torch.zeros_like(logits)": "p = sigmoid(logits).clamp(1e-7, 1 - 1e-7)",
            "torch.logaddexp(zero, -logits)": "-p.log()",
            "torch.logaddexp(zero, logits)": "-(1 - p).log()",
        },
    ),
    in_binary(
        "exp_overflows",
        "In log(1 + exp(x)), the exp overflows long before the answer would.",
        {BINARY_LOSSES: "torch.log1p(logits.exp()) - targets * logits"},
    ),
    in_binary(
        "clamp_and_abs",
        "At a logit of exactly 0, the slopes that autograd gives max and abs add up wrongly.",
        {BINARY_LOSSES: "logits.clamp(min=0) - targets * logits + (-logits.abs()).exp().log1p()"},
    ),
    in_binary(
        "relu_and_abs",
        "At a logit of exactly 0, the slopes that autograd gives max and abs add up wrongly.",
        {BINARY_LOSSES: "logits.relu() - targets * logits + (-logits.abs()).exp().log1p()"},
    ),
    in_binary(
        "column_against_row",
        "A (B, 1) tensor meets a (B,) one, so every logit is paired with every target.",
        {"zero = torch.zeros": "logits = logits.squeeze(-1)\nzero = torch.zeros"},
    ),
    in_binary("sums", SUMS, {"losses.mean()": "losses.sum()"}, severity="formula"),
    in_binary(
        "divides_by_first_axis",
        "The sum is divided by the length of the first axis, not by the number of elements.",
        {"losses.mean()": "torch.atleast_1d(losses).mean(0).sum()"},
    ),
    in_binary("negated", NEGATED, {"losses.mean()": "-losses.mean()"}, severity="formula"),
    in_binary(
        "hard_targets_only",
        "Each target is treated as 0 or 1, but it may lie between them.",
        {BINARY_LOSSES: "torch.where(targets > 0.5, loss_if_one, loss_if_zero)"},
        severity="formula",
    ),
    in_binary(
        "positive_term_only",
        "Only the term for y = 1 is there, so a confident false positive costs nothing.",
        {BINARY_LOSSES: "targets * loss_if_one"},
        severity="formula",
    ),
    in_binary(
        "zeros_on_cpu",
        None,
        {"torch.zeros_like(logits)": "torch.zeros(logits.shape, dtype=logits.dtype)"},
        severity="slip",
    ),
    in_cross_entropy(
        "all_rows_by_all_targets",
        "Every row is indexed by every target, which makes a B × B matrix. Each row has one.",
        {PICK: "log_probs[:, classes]"},
    ),
    in_cross_entropy(
        "softmax_twice",
        "The softmax is applied twice: probabilities are treated as logits.",
        {"log_softmax(rows)": "log_softmax(softmax(rows))"},
    ),
    in_cross_entropy(
        "no_log",
        "The true class's probability is used where its logarithm belongs.",
        {"log_softmax(rows)": "softmax(rows)"},
    ),
    in_cross_entropy(
        "not_normalised",
        "The logits are treated as log-probabilities, without being normalised.",
        {"log_softmax(rows)": "rows"},
    ),
    in_cross_entropy(
        "log_of_softmax", LOG_OF_ZERO, {"log_softmax(rows)": "softmax(rows).log()"}, severity=None
    ),
    in_cross_entropy("epsilon", CAPPED_LOG, {"log_softmax(rows)": "(softmax(rows) + 1e-9).log()"}),
    in_cross_entropy(
        "clamp",
        CAPPED_LOG,
        {"log_softmax(rows)": "softmax(rows).clamp(min=1e-12).log()"},
        severity=None,
    ),
    in_cross_entropy(
        "no_shift",
        NO_SHIFT,
        {"log_softmax(rows)": "rows - rows.exp().sum(-1, keepdim=True).log()"},
        severity=None,
    ),
    in_cross_entropy("sums", SUMS, {"losses.mean()": "losses.sum()"}),
    in_cross_entropy(
        "divides_by_classes",
        "The mean runs over the classes too, so the loss is K times too small.",
        {"losses.mean()": "losses.sum() / log_probs.numel()"},
    ),
    in_cross_entropy(
        "counts_ignored",
        "Ignored targets add nothing to the sum, but are still counted in the denominator.",
        {"losses.mean()": "losses.sum() / targets.numel()"},
    ),
    in_cross_entropy(
        "ignores_negatives",
        "Negative targets are ignored, rather than those equal to `ignore_index`.",
        {"targets != ignore_index": "targets >= 0"},
        severity="slip",
    ),
    in_cross_entropy(
        "fixed_ignore_index",
        "-100 is ignored, whatever `ignore_index` says.",
        {"targets != ignore_index": "targets != -100"},
    ),
    in_cross_entropy(
        "indexes_before_masking",
        "An ignored target is used as an index before it is masked out.",
        {
            KEPT_ROWS: "rows, classes = logits, targets",
            "losses.mean()": "losses.squeeze(-1)[kept].mean()",
        },
    ),
    in_cross_entropy(
        "overwrites_targets",
        None,
        {KEPT_ROWS: f"targets[~kept] = 0\n{KEPT_ROWS}"},
        severity="slip",
    ),
    in_cross_entropy("negated", NEGATED, {"losses.mean()": "-losses.mean()"}),
    in_cross_entropy(
        "bits", BITS, {"return losses.mean()": "import math\nreturn losses.mean() / math.log(2)"}
    ),
    in_cross_entropy(
        "classes_on_axis_1",
        "Axis 1 is normalised. The classes are on the last axis, at any rank.",
        {KEPT_ROWS: "classes = targets[kept]", "log_softmax(rows)": "log_softmax(logits, 1)[kept]"},
        severity=None,
    ),
    in_cross_entropy(
        "one_batch_axis",
        "The indexing assumes logits of shape (B, K), but there may be any number of batch axes.",
        {
            KEPT_ROWS: "rows, classes = logits, targets.masked_fill(~kept, 0)",
            PICK: "log_probs[torch.arange(len(classes)), classes][kept]",
        },
        severity="slip",
    ),
    in_cross_entropy(
        "view_needs_contiguous",
        "`view` needs contiguous memory, which the inputs may not have.",
        {
            "kept = targets != ignore_index": "logits = logits.view(-1, logits.shape[-1])\n"
            "targets = targets.view(-1)\nkept = targets != ignore_index"
        },
        severity="slip",
    ),
    in_cross_entropy(
        "rewrapped",
        None,
        {"losses.mean()": "logits.new_tensor(losses.mean().item())"},
        severity=None,
    ),
    in_cross_entropy(
        "one_hot_on_cpu",
        None,
        {PICK: "(log_probs * (classes.cpu()[:, None] == torch.arange(rows.shape[-1]))).sum(-1)"},
        severity="slip",
    ),
    in_cross_entropy(
        "mean_of_means",
        "Each sequence is averaged first, so the tokens of a short one weigh more.",
        {
            "return losses.mean()": """\
counts = torch.atleast_1d(kept).sum(-1, keepdim=True)
weights = (kept / counts).reshape(kept.shape)[kept]
return losses[:, 0] @ weights.to(losses) / weights.sum()"""
        },
        severity=None,
    ),
    in_cross_entropy("float32", None, {"losses.mean()": "losses.float().mean()"}, severity="slip"),
    in_entropy(
        "zero_log_zero", ZERO_LOG_ZERO, {"torch.xlogy(p, p)": "(p * p.log())"}, severity=None
    ),
    in_entropy(
        "negated", "The entropy's sign is flipped: it is never negative.", {"-torch": "torch"}
    ),
    in_entropy("bits", BITS, {"torch.xlogy(p, p)": "torch.where(p > 0, p * p.log2(), 0)"}),
    in_kl("zero_log_zero", ZERO_LOG_ZERO, {KL_TERMS: "p * (p / q).log()"}, severity=None),
    in_kl(
        "zero_over_zero",
        "Where p and q are both 0, their ratio is NaN. That term should count as 0.",
        {KL_TERMS: "torch.xlogy(p, p / q)"},
        severity=None,
    ),
    in_kl(
        "epsilon", CAPPED_LOG, {KL_TERMS: "p * ((p + 1e-10) / (q + 1e-10)).log()"}, severity=None
    ),
    in_kl(
        "reversed",
        "This is KL(q‖p). The divergence is not symmetric: the average is under p.",
        {KL_TERMS: "torch.xlogy(q, q) - torch.xlogy(q, p)"},
    ),
    in_kl(
        "is_cross_entropy",
        "This is the cross-entropy H(p, q). The divergence is 0 when q equals p.",
        {KL_TERMS: "-torch.xlogy(p, q)"},
    ),
    in_kl(
        "ratio_upside_down",
        "The ratio is upside down, so the divergence comes out negative.",
        {"terms.sum(-1)": "-terms.sum(-1)"},
    ),
    in_kl(
        "averages_classes",
        "The terms are averaged over the classes, not summed.",
        {"terms.sum(-1)": "terms.mean(-1)"},
    ),
    in_kl(
        "sums_batch",
        "The sum runs over the batch axes too. Each row has a divergence of its own.",
        {"terms.sum(-1)": "terms.sum()"},
    ),
    in_softmax_backward(
        "diagonal_only",
        "Only the Jacobian's diagonal is used, but each logit moves every probability.",
        {"probs * (grad_output - average)": "grad_output * probs * (1 - probs)"},
    ),
    in_softmax_backward(
        "unweighted_sum",
        "The upstream gradients are summed without being weighted by the probabilities.",
        {"(grad_output * probs).sum": "grad_output.sum"},
    ),
    in_softmax_backward(
        "ignores_dim", "The sum is along the last axis, whatever `dim` says.", {"(dim,": "(-1,"}
    ),
    in_softmax_backward("drops_axis", DROPS_AXIS, {"sum(dim, keepdim=True)": "sum(dim)"}),
    in_softmax_backward(
        "edits_upstream",
        None,
        {"(grad_output - average)": "grad_output.sub_(average)"},
        severity="slip",
    ),
    in_loss_backward(
        "no_mean",
        "This is the gradient of the summed loss. The mean scales every position's share.",
        {" / kept.sum()": ""},
    ),
    in_loss_backward(
        "counts_ignored",
        "Ignored targets are counted in the denominator.",
        {"kept.sum()": "targets.numel()"},
    ),
    in_loss_backward(
        "ignored_rows_get_gradient",
        "Ignored positions do not affect the loss, yet they get a gradient.",
        {"errors * kept": "errors"},
    ),
    in_loss_backward(
        "edits_probabilities",
        None,
        {"errors = probs - one_hot": "errors = probs\nerrors -= one_hot"},
        severity="slip",
    ),
    in_loss_backward(
        "negated",
        "The sign is flipped: raising the true class's logit lowers the loss.",
        {"probs - one_hot": "one_hot - probs"},
    ),
    in_loss_backward(
        "softmax_twice",
        "The softmax is applied again to what are probabilities already.",
        {"probs - one_hot": "softmax(probs) - one_hot"},
    ),
    in_loss_backward(
        "divides_by_probability",
        "The chain rule divides by a probability that may be 0. Cancel it on paper first.",
        {"probs - one_hot": "softmax_backward(-one_hot / probs, probs, -1)"},
        severity=None,
    ),
    in_loss_backward(
        "ignored_rows_keep_probabilities",
        "An ignored position keeps its probabilities. Its whole row must be 0.",
        {"errors * kept / kept.sum()": "(probs - one_hot * kept) / kept.sum()"},
        severity=None,
    ),
    in_loss_backward("classes_on_cpu", None, {", device=probs.device": ""}, severity="slip"),
    in_logistic(
        "no_mean",
        "These are the gradients of the summed loss, not of the mean.",
        {" / len(features)": "", "errors.mean()": "errors.sum()"},
    ),
    in_logistic(
        "bias_summed",
        "The weight's gradient is averaged over the examples, but the bias's is summed.",
        {"errors.mean()": "errors.sum()"},
    ),
    in_logistic(
        "negated",
        "The sign is flipped: this is the gradient of the log-likelihood, not of the loss.",
        {"probs - targets": "targets - probs"},
    ),
    in_logistic(
        "bias_left_out",
        "The bias is left out of the logits.",
        {"features @ weight + bias": "features @ weight"},
    ),
    in_logistic(
        "logits_for_probabilities",
        "The targets are subtracted from logits, not from probabilities.",
        {"sigmoid(features @ weight + bias)": "features @ weight + bias"},
    ),
    in_logistic(
        "extra_sigmoid_slope",
        "There is an extra factor of p (1 - p). The logarithm in the loss cancels it.",
        {"probs - targets": "(probs - targets) * probs * (1 - probs)"},
    ),
    in_epoch(
        "ascends",
        "The step goes along the gradient, which is uphill.",
        {"weight - learning_rate": "weight + learning_rate", "bias - learning": "bias + learning"},
    ),
    in_epoch("updates_in_place", None, {"weight = weight - ": "weight -= "}, severity="slip"),
    in_epoch("bias_never_moves", "The bias is never updated.", {BIAS_STEP: "pass"}),
    in_epoch(
        "drops_last_batch",
        "The examples after the last full batch are never used.",
        {BATCHES: f"list({BATCHES})[: len(targets) // batch_size]"},
        severity="slip",
    ),
    in_epoch(
        "loss_after_step",
        "Each loss is noted after the step, not before it.",
        {NOTE_LOSS: "pass", BIAS_STEP: f"{BIAS_STEP}\n{NOTE_LOSS}"},
    ),
    in_epoch(
        "losses_are_tensors",
        "The losses are kept as tensors. Under autograd, each would keep its whole graph alive.",
        {".item()": ""},
        severity="slip",
    ),
    in_epoch(
        "whole_data_gradient",
        "Each step uses the gradient of all the examples, not of its own batch.",
        {"(weight, bias, x, y)": "(weight, bias, features, targets)"},
    ),
    in_epoch(
        "gradients_at_the_start",
        "Every batch's gradient is taken at the epoch's first parameters.",
        {
            "losses = []": "losses, start = [], (weight, bias)",
            "logistic_gradients(weight, bias,": "logistic_gradients(*start,",
        },
    ),
    in_epoch(
        "one_parameter_at_a_time",
        "The bias's gradient is taken after the weight has moved. Move both at once.",
        {WEIGHT_STEP: f"{WEIGHT_STEP}\n_, grad_bias = logistic_gradients(weight, bias, x, y)"},
    ),
]

EITHER_FORM = "Both forms are σ(x), with its gradient, and neither overflows between 0 and 1."
TWO_AXES = "The kept rows have exactly two axes, so axis 1 is the last."

EQUIVALENT = [
    equivalent("sigmoid: `x >= 0` -> `x > 0`", EITHER_FORM),
    equivalent("sigmoid: `x >= 0` -> `x >= 1`", EITHER_FORM),
    equivalent("cross_entropy: `-1` -> `1`", TWO_AXES),
    equivalent("cross_entropy: `-1` -> `1` #2", TWO_AXES),
]
