"""Known mistakes in the pretraining assignment. All are model-written."""

from gradeprop import equivalent, mistakes_in, variant

DECAY = 'parameter -= lr * group["weight_decay"] * parameter'
MOVE = 'parameter -= lr * m_hat / (v_hat.sqrt() + group["eps"])'
VARIANTS = [
    variant(
        "decay after the move",
        exercise="adamw",
        inside="AdamW.step",
        change={f"{DECAY}\n{MOVE}": f"{MOVE}\n{DECAY}"},
    )
]

RESEEDED = "The generator is seeded with the same number in every call, so every call draws alike."

batch = mistakes_in("get_batch", "get_batch", prefix="batch_")
STARTS = "torch.randint(len(tokens) - length, (batch_size, 1), device=tokens.device)"
BATCHES = [
    batch(
        "unshifted_targets",
        "The targets equal the inputs, so a model would only learn to copy.",
        {"positions + 1": "positions"},
        severity="formula",
    ),
    batch(
        "one_target",
        "Each row has one target. Every position of a window needs its own.",
        {"tokens[positions + 1]": "tokens[positions[:, -1] + 1]"},
        severity="formula",
    ),
    batch(
        "time_first",
        "The axes are swapped: the batch comes first, and time second.",
        {"return": "positions = positions.T\nreturn"},
        severity="formula",
    ),
    batch(
        "never_the_last_start",
        "The last start is never drawn. Check whether your generator includes its upper bound.",
        {"len(tokens) - length": "len(tokens) - length - 1"},
    ),
    batch(
        "aligned_starts",
        "Windows start only at multiples of the length, but they may start anywhere.",
        {"positions = starts": "positions = starts // length * length"},
    ),
    batch(
        "one_start",
        "One start is drawn for the whole batch, so its rows are all alike.",
        {STARTS: f"{STARTS}[:1].expand(batch_size, 1)"},
    ),
    batch("reseeded", RESEEDED, {"starts =": "torch.manual_seed(1)\nstarts ="}),
    batch(
        "keeps_the_dtype",
        "The results keep the tokens' dtype. An embedding and a loss need int64.",
        {"tokens[positions].long()": "tokens[positions]", "+ 1].long()": "+ 1]"},
        severity="slip",
    ),
]

dropout = mistakes_in("dropout", "dropout", prefix="dropout_")
NOISE = "torch.rand(x.shape, device=x.device)"
DROPOUT = [
    dropout(
        "unscaled",
        "The kept elements are not scaled up, so the mean is smaller in training than after it.",
        {" / (1 - p)": ""},
        severity="formula",
    ),
    dropout(
        "divides_by_p",
        "The kept elements are divided by the chance of being dropped, not of being kept.",
        {"/ (1 - p)": "/ (p or 1)"},
        severity="formula",
    ),
    dropout(
        "scaled_down",
        "The kept elements are multiplied by 1 − p, which shrinks the mean a second time.",
        {"/ (1 - p)": "* (1 - p)"},
        severity="formula",
    ),
    dropout(
        "keeps_with_p",
        "Elements are kept with probability p, which is the probability of being dropped.",
        {">= p": "< p"},
        severity="formula",
    ),
    dropout(
        "normal_noise",
        "The noise that is compared with p is normal. It must be uniform between 0 and 1.",
        {"torch.rand(": "torch.randn("},
        severity="formula",
    ),
    dropout(
        "in_evaluation_too",
        "`training` is ignored, so elements are dropped in evaluation too.",
        {"if not training:": "if False:"},
        severity="slip",
    ),
    dropout(
        "scaled_in_evaluation",
        "The input is scaled in evaluation. The division in training has made that needless.",
        {"training:\nreturn x": "training:\n    return x * (1 - p)"},
        severity="slip",
    ),
    dropout(
        "shared_mask",
        "One mask serves all the rows. Each element needs a draw of its own.",
        {NOISE: "torch.rand(x.shape[-1:], device=x.device)"},
    ),
    dropout("reseeded", RESEEDED, {"kept =": "torch.manual_seed(1)\nkept ="}, severity="slip"),
    dropout("cpu_mask", None, {", device=x.device": ""}, severity="slip"),
]

norm = mistakes_in("rms_norm", "rms_norm", prefix="rms_norm_")
WIDE = "x.to(torch.promote_types(x.dtype, torch.float32))"
NORMS = [
    norm(
        "in_half_precision",
        "The squares are taken in half precision, where they overflow. Convert x before squaring.",
        {WIDE: "x"},
    ),
    norm(
        "stays_wide",
        "The result is left in float32. It must have the dtype of x.",
        {".to(x.dtype)": ""},
        severity="slip",
    ),
    norm(
        "gain_after_the_cast",
        "The gain is applied after the conversion back, so a float32 gain widens the result again.",
        {" * weight).to(x.dtype)": ").to(x.dtype) * weight"},
        severity="slip",
    ),
    norm("always_float32", None, {WIDE: "x.float()"}, severity="slip"),
    norm(
        "centred",
        "The mean is subtracted, as in layer norm. RMSNorm only rescales.",
        {"mean_square =": "wide = wide - wide.mean(dim=-1, keepdim=True)\nmean_square ="},
        severity="formula",
    ),
    norm(
        "sum_of_squares",
        "The squares are added up, where they should be averaged.",
        {".mean(": ".sum("},
        severity="formula",
    ),
    norm(
        "without_the_root",
        "The vector is divided by its mean square, and not by the root of that.",
        {"torch.sqrt(mean_square + eps)": "(mean_square + eps)"},
        severity="formula",
    ),
    norm(
        "eps_outside",
        "Epsilon is added after the square root. Here it belongs under it.",
        {"torch.sqrt(mean_square + eps)": "(torch.sqrt(mean_square) + eps)"},
    ),
    norm("without_the_gain", "The gain is never applied.", {" * weight": ""}, severity="formula"),
]

adamw = mistakes_in("adamw", "AdamW.step", prefix="adamw_")
ADAMW = [
    adamw(
        "decays_the_gradient",
        "The decay is added to the gradient, so the moments rescale it. That is Adam with an L2 "
        "penalty: AdamW shrinks the parameter directly.",
        {"t = state": 'grad = grad + group["weight_decay"] * parameter\nt = state', DECAY: "pass"},
        severity="formula",
    ),
    adamw("without_decay", "The parameters never decay.", {DECAY: "pass"}, severity="formula"),
    adamw(
        "decay_without_the_rate",
        "The decay is not multiplied by the learning rate.",
        {'lr * group["weight_decay"]': 'group["weight_decay"]'},
        severity="formula",
    ),
    adamw(
        "uncorrected",
        "The moments are used as they are, without the correction for their start at zero.",
        {"m / (1 - beta1**t), v / (1 - beta2**t)": "m, v"},
        severity="formula",
    ),
    adamw(
        "never_counts",
        "t is 1 in every step. Is the new count stored?",
        {"t=t, ": ""},
        severity="formula",
    ),
    adamw(
        "forgets_the_moments",
        "m and v start from zero in every step. Are the new values stored?",
        {", m=m, v=v": ""},
        severity="formula",
    ),
    adamw(
        "eps_under_the_root",
        "Epsilon is under the square root. Here it is added after it.",
        {'(v_hat.sqrt() + group["eps"])': '(v_hat + group["eps"]).sqrt()'},
    ),
    adamw(
        "eps_before_the_correction",
        "Epsilon is added to √v before the correction. Here it is added to √v̂.",
        {'+ group["eps"]': '+ group["eps"] / math.sqrt(1 - beta2**t)'},
    ),
    adamw(
        "first_rate",
        "The learning rate is the constructor's. A schedule changes the one in each group.",
        {'group["lr"]': 'self.defaults["lr"]'},
        severity="slip",
    ),
    adamw(
        "stops_at_a_missing_gradient",
        "A parameter with no gradient ends the step, so those after it are not updated.",
        {"continue": "return"},
        severity="slip",
    ),
    adamw(
        "own_state",
        "The moments are kept outside `self.state`, so a checkpoint loses them.",
        {"self.state[parameter]": 'vars(self).setdefault("own", {}).setdefault(parameter, {})'},
        severity="slip",
    ),
]

schedule = mistakes_in("learning_rate", "learning_rate", prefix="schedule_")
SCHEDULES = [
    schedule(
        "counts_from_one",
        "The warm-up is one step ahead. At step 0 the rate is 0.",
        {"peak * step": "peak * (step + 1)"},
    ),
    schedule(
        "warms_from_the_floor",
        "The warm-up starts from the floor, but it should start from 0.",
        {"peak * step": "floor + (peak - floor) * step"},
    ),
    schedule(
        "rises_again",
        "The cosine goes on after the last step, so the rate rises again.",
        {"min((step - warmup) / (total - warmup), 1)": "(step - warmup) / (total - warmup)"},
        severity="slip",
    ),
    schedule(
        "decay_of_the_whole_length",
        "The decay takes `total` steps, but it has only those that the warm-up leaves.",
        {"/ (total - warmup)": "/ total"},
        severity="formula",
    ),
    schedule(
        "overshoots",
        "The wave is as high as the peak and stands on the floor, so it starts above the peak.",
        {"(peak - floor)": "peak"},
        severity="formula",
    ),
    schedule(
        "without_pi",
        "The cosine's angle must run from 0 to π.",
        {"math.pi * ": ""},
        severity="formula",
    ),
]

load = mistakes_in("checkpoints", "load_checkpoint", prefix="checkpoint_")
save = mistakes_in("checkpoints", "save_checkpoint", prefix="checkpoint_")
OF_TORCH = 'torch.set_rng_state(checkpoint["torch"])'
OF_NUMPY = 'np.random.set_state(checkpoint["numpy"])'
OF_PYTHON = 'random.setstate(checkpoint["python"])'
CHECKPOINTS = [
    load(
        "without_the_optimizer",
        "The optimizer does not come back whole, with both its moments and its settings.",
        {'optimizer.load_state_dict(checkpoint["optimizer"])': "pass"},
        severity="formula",
    ),
    load(
        "without_buffers",
        "Only the parameters are restored. A module's state also has buffers.",
        {'checkpoint["model"]': 'checkpoint["model"] | dict(model.named_buffers())'},
    ),
    *(
        load(
            f"without_{name}",
            "Not all of the three global generators are restored, so the resumed run draws other "
            "batches and masks. torch, NumPy and `random` each have a state of their own.",
            dict.fromkeys(lines, "pass"),
        )
        for name, lines in {
            "generators": [OF_TORCH, OF_NUMPY, OF_PYTHON],
            "the_generators_of_numpy_and_python": [OF_NUMPY, OF_PYTHON],
            "numpys_generator": [OF_NUMPY],
            "pythons_generator": [OF_PYTHON],
        }.items()
    ),
    load(
        "next_step",
        "The step that is returned is one more than the one that was saved.",
        {'checkpoint["step"]': 'checkpoint["step"] + 1'},
        severity="slip",
    ),
    save(
        "with_an_array",
        "`torch.load` refuses NumPy arrays by default, and NumPy's state holds one.",
        {"key.tolist()": "key"},
    ),
]

stream = mistakes_in("stream_windows", "stream_windows", prefix="stream_")
STREAMS = [
    stream(
        "skips_a_target",
        "Each window starts one byte too late. Its first input is the last target before it.",
        {"window[-1:] + file.read(length)": "file.read(length + 1)"},
        severity="formula",
    ),
    stream(
        "short_last_window",
        "The bytes that are left over at the end come as a short window.",
        {"len(window) > length": "len(window) > 1"},
    ),
    stream(
        "reads_it_all",
        None,
        {'path.open("rb")': '__import__("io").BytesIO(path.read_bytes())'},
        severity="formula",
    ),
]

MISTAKES = [*BATCHES, *DROPOUT, *NORMS, *ADAMW, *SCHEDULES, *CHECKPOINTS, *STREAMS]

SAFE_LOAD = "load_checkpoint: `torch.load(path, weights_only=True)`"
EQUIVALENT = [
    equivalent(f"{SAFE_LOAD} -> `torch.load(path)`", "It is torch's default."),
    equivalent(
        "load_checkpoint: `weights_only=True` -> `weights_only=False`",
        "A file that the run itself wrote loads alike either way.",
    ),
    equivalent(
        f"dropout: `{NOISE} >= p` -> `{NOISE} > p`",
        "They differ only where the noise equals p, about once in 2²⁴ draws.",
    ),
]
