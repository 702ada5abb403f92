"""Known mistakes, all model-written."""

from gradeprop import equivalent, mistakes_in

LOOKUP = "return weight[ids]"
SCATTER = "return grad_weight.index_add(0, ids.reshape(-1), grad_output.reshape(-1, dim))"
TOTAL = "total = (vectors * is_word).sum(dim=-2)"
MEAN = "return total / word_count.clamp(min=1)"
SCORES = 'return bias + pool(votes, ids != pad_id, "sum")'
OCCURRENCES = "occurrences = torch.bincount(ids[ids != pad_id], minlength=len(weight))"
UPDATED = "return weight + occurrences.unsqueeze(-1) * change, bias + change"
SENTENCE = "sentence = pool(self.embedding(ids), ids != self.pad_id, self.pooling)"
FEATURES = "features = torch.tanh(self.hidden(sentence))"
COSINES = "cosines = _unit(vectors) @ _unit(query)"
EXCLUSION = "cosines[list(exclude)] = -torch.inf"
TARGET = "target = _unit(vectors[b]) - _unit(vectors[a]) + _unit(vectors[c])"
WINDOW = "sentence[position + 1 : position + 1 + window]"
POSITIVE_PART = "return torch.where(counts > 0, information.clamp(min=0), 0)"

FLOAT32 = "Something is made or cast as float32. The dtype should follow the inputs, even float64."
PADDING_COUNTS = "Padding contributes. Its row is a row like any other, and need not be zero."
ZERO_IS_PADDING = "Id 0 is treated as padding, even when the padding id is another."
BATCH_AXIS = "The pooling runs over the first axis, which in a batch holds sentences, not words."
REPEATS_REMOVED = "A word that occurs several times in a sentence is counted only once."
FIRST_OCCURRENCES = (
    "is_first = ~(ids.unsqueeze(-1) == ids.unsqueeze(-2)).tril(diagonal=-1).any(dim=-1)\n"
)


lookup = mistakes_in("lookup")
backward = mistakes_in("embed_backward", severity="formula")
pooling = mistakes_in("pool")
bag = mistakes_in("bag_of_words", severity="formula")
cbow = mistakes_in("cbow")
training = mistakes_in("train", severity="formula")
similarity = mistakes_in("similarity", severity="formula")
directions = mistakes_in("directions", severity="formula")
counts = mistakes_in("counts", severity="formula")


def classifier_mistakes(model):
    """The slips in pooling a sentence, which can be made in either model."""
    slips = [
        ("padding_counts", PADDING_COUNTS, {"ids != self.pad_id": "torch.ones_like(ids).bool()"}),
        ("zero_is_padding", ZERO_IS_PADDING, {"ids != self.pad_id": "ids != 0"}),
        (
            "inverted_mask",
            "The mask is the wrong way round: it keeps the padding and drops the words.",
            {"ids != self.pad_id": "ids == self.pad_id"},
        ),
        (
            "always_sums",
            "The model sums its word vectors even when it was built for mean pooling.",
            {", self.pooling)": ")"},
        ),
        (
            "always_averages",
            "The model averages its word vectors even when it was built for sum pooling.",
            {", self.pooling)": ', "mean")'},
        ),
        (
            "repeats_removed",
            REPEATS_REMOVED,
            {
                SENTENCE: FIRST_OCCURRENCES + "is_word = is_first & (ids != self.pad_id)\n"
                "sentence = pool(self.embedding(ids), is_word, self.pooling)"
            },
        ),
        (
            "frozen_table",
            "The word vectors are cut off from autograd, so training cannot change them.",
            {"self.embedding(ids)": "self.embedding(ids).detach()"},
        ),
    ]
    return [
        cbow(f"{model.lower()}_{name}", hint, change, inside=f"{model}.forward")
        for name, hint, change in slips
    ]


MISTAKES = [
    lookup(
        "looks_up_columns",
        "A word's vector is a row of the table, but a column is being read.",
        {LOOKUP: "return weight.T[ids]"},
        severity="formula",
    ),
    lookup(
        "one_sentence_only",
        "The lookup works only when the ids have exactly one axis. They may have any shape.",
        {LOOKUP: "return weight.index_select(0, ids)"},
        severity="slip",
    ),
    lookup(
        "flattened_ids",
        "The right rows are found, but the shape of the ids is lost.",
        {LOOKUP: "return weight[ids.reshape(-1)]"},
        severity="slip",
    ),
    lookup(
        "view_of_strided_ids",
        "`view` fails on ids that are not contiguous in memory, such as a transposed batch.",
        {LOOKUP: "return weight[ids.view(-1)].view(*ids.shape, -1)"},
        severity="slip",
    ),
    lookup(
        "builds_one_hot_matrix",
        "The lookup builds something as large as the vocabulary, such as one-hot vectors.",
        {LOOKUP: "return embed_one_hot(weight, ids)"},
    ),
    lookup(
        "lookup_casts_to_float32", None, {LOOKUP: "return weight[ids].float()"}, severity="slip"
    ),
    lookup("lookup_detached", None, {LOOKUP: "return weight.detach()[ids]"}, severity="slip"),
    lookup(
        "module_reads_data",
        "The module reads its table through `.data`, so training cannot change it.",
        {"return embed(self.weight, ids)": "return embed(self.weight.data, ids)"},
    ),
    lookup(
        "lookup_zeroes_id_0",
        "Id 0 gets a vector of zeros. In a lookup no id is special; padding is left out later.",
        {LOOKUP: "return weight[ids] * (ids != 0).unsqueeze(-1)"},
        severity="formula",
    ),
    lookup("one_hot_casts_to_float32", FLOAT32, {".to(weight.dtype)": ".float()"}, severity="slip"),
    lookup(
        "one_hot_on_cpu", None, {"vocab_size, device=ids.device": "vocab_size"}, severity="slip"
    ),
    lookup(
        "one_hot_sets_whole_columns",
        "Every row gets a 1 for every id. Each id belongs in its own row alone.",
        {
            "(ids.unsqueeze(-1) == every_id).long()": (
                "torch.isin(every_id, ids).long().expand(*ids.shape, -1)"
            )
        },
        inside="one_hot",
    ),
    lookup(
        "one_hot_sized_by_largest_id",
        "The one-hot vectors are as long as the largest id needs, not as the vocabulary.",
        {"torch.arange(vocab_size,": "torch.arange(int(ids.max()) + 1,"},
        severity="formula",
    ),
    backward(
        "backward_overwrites",
        "When an id is repeated, only one of its gradients is kept. Indexed `=` and `+=` do that.",
        {
            SCATTER: "for row, gradient in zip(ids.reshape(-1), grad_output.reshape(-1, dim)):\n"
            "    grad_weight[row] = gradient\n"
            "return grad_weight"
        },
    ),
    backward(
        "backward_indexed_add",
        "When an id is repeated, only one of its gradients is kept. Indexed `=` and `+=` do that.",
        {
            SCATTER: "grad_weight[ids.reshape(-1)] += grad_output.reshape(-1, dim)\n"
            "return grad_weight"
        },
    ),
    backward(
        "backward_averages",
        "The gradients of a repeated id are averaged. Every use of a row adds to its gradient.",
        {
            SCATTER: "uses = torch.bincount(ids.reshape(-1), minlength=vocab_size).clamp(min=1)\n"
            f"{SCATTER} / uses.unsqueeze(-1)"
        },
    ),
    backward(
        "backward_one_sentence_only",
        "The gradient works only when the ids have one axis. They may have any shape.",
        {SCATTER: "return grad_weight.index_add(0, ids, grad_output)"},
        severity="slip",
    ),
    backward(
        "backward_sized_by_largest_id",
        "The gradient stops at the largest id that was used. It needs a row for every word.",
        {"new_zeros(vocab_size, dim)": "new_zeros(int(ids.max()) + 1, dim)"},
    ),
    backward(
        "backward_on_cpu",
        None,
        {
            "grad_output.new_zeros(vocab_size, dim)": (
                "torch.zeros(vocab_size, dim, dtype=grad_output.dtype)"
            )
        },
        severity="slip",
    ),
    backward(
        "backward_in_float32",
        FLOAT32,
        {
            "grad_output.new_zeros(vocab_size, dim)": (
                "torch.zeros(vocab_size, dim, device=grad_output.device)"
            )
        },
        severity="slip",
    ),
    pooling(
        "padding_counts", PADDING_COUNTS, {TOTAL: "total = vectors.sum(dim=-2)"}, severity="formula"
    ),
    pooling(
        "inverted_mask",
        "The mask is read the wrong way round. True marks a real word.",
        {"is_word = mask.unsqueeze(-1)": "is_word = ~mask.unsqueeze(-1)"},
        severity="formula",
    ),
    pooling(
        "padding_assumed_last",
        "The real words are assumed to come first, but padding may be anywhere in a sentence.",
        {
            "is_word = mask.unsqueeze(-1)": (
                "positions = torch.arange(mask.shape[-1], device=mask.device)\n"
                "is_word = (positions < mask.sum(dim=-1, keepdim=True)).unsqueeze(-1)"
            )
        },
        severity="slip",
    ),
    pooling(
        "divides_by_padded_length",
        "The mean divides by the padded length, not by each sentence's number of real words.",
        {MEAN: "return total / vectors.shape[-2]"},
        severity="formula",
    ),
    pooling(
        "divides_by_words_in_batch",
        "The mean divides by the number of words in the whole batch, not in each sentence.",
        {"is_word.sum(dim=-2)": "is_word.sum()"},
        severity="formula",
    ),
    pooling(
        "divides_by_zero",
        "A sentence of padding alone has no words, so its mean divides 0 by 0.",
        {MEAN: "return total / word_count"},
        severity="slip",
    ),
    pooling(
        "hides_division_by_zero",
        "An empty sentence's 0 / 0 is replaced afterwards, but its NaN still reaches the gradient.",
        {MEAN: "return torch.where(word_count > 0, total / word_count, 0)"},
    ),
    pooling(
        "pools_over_batch",
        BATCH_AXIS,
        {TOTAL: TOTAL.replace("-2", "0"), "is_word.sum(dim=-2)": "is_word.sum(dim=0)"},
        severity="formula",
    ),
    pooling(
        "pools_over_axis_1",
        "The words are taken to be on axis 1, which holds only with exactly one batch axis.",
        {TOTAL: TOTAL.replace("-2", "1"), "is_word.sum(dim=-2)": "is_word.sum(dim=1)"},
    ),
    pooling(
        "mean_is_a_sum",
        "Mean pooling returns the sum: it is never divided by the number of words.",
        {MEAN: "return total"},
        severity="formula",
    ),
    pooling(
        "sum_is_a_mean",
        "Sum pooling returns the mean.",
        {'if pooling == "sum":\n    return total\n': ""},
        severity="formula",
    ),
    pooling(
        "zeroes_padding_in_place",
        "The padding is zeroed inside the caller's tensor, which must be left unchanged.",
        {TOTAL: "total = vectors.masked_fill_(~is_word, 0).sum(dim=-2)"},
        severity="slip",
    ),
    pooling(
        "pool_through_numpy",
        None,
        {
            TOTAL: "kept = (vectors * is_word).detach().cpu().numpy()\n"
            "total = torch.from_numpy(kept.sum(axis=-2)).to(vectors.device)"
        },
    ),
    pooling("pool_in_float32", None, {TOTAL: TOTAL + ".float()"}, severity="slip"),
    bag("bow_padding_counts", PADDING_COUNTS, {SCORES: "return bias + votes.sum(dim=-2)"}),
    bag(
        "bow_zero_is_padding",
        ZERO_IS_PADDING,
        {SCORES: SCORES.replace("pad_id", "0")},
        severity="slip",
    ),
    bag(
        "bow_averages",
        "The words' weights are averaged. A bag of words adds them up.",
        {SCORES: SCORES.replace("sum", "mean")},
    ),
    bag(
        "bow_repeats_removed",
        REPEATS_REMOVED,
        {
            SCORES: FIRST_OCCURRENCES
            + 'return bias + pool(votes, is_first & (ids != pad_id), "sum")'
        },
    ),
    bag(
        "bow_pools_over_batch",
        BATCH_AXIS,
        {SCORES: "return bias + (votes * (ids != pad_id).unsqueeze(-1)).sum(dim=0)"},
    ),
    bag(
        "bow_without_bias",
        "The bias is missing from the scores.",
        {SCORES: SCORES.replace("bias + ", "")},
    ),
    bag(
        "bow_bias_for_each_word",
        "The bias is added once for each word, not once for the sentence.",
        {SCORES: 'return pool(votes + bias, ids != pad_id, "sum")'},
    ),
    bag(
        "perceptron_only_rewards",
        "The true class gains, but the class that was wrongly predicted loses nothing.",
        {"change[label] += 1\nchange[predicted] -= 1": "change[label] += int(predicted != label)"},
    ),
    bag(
        "perceptron_backwards",
        "The update goes the wrong way: it strengthens the wrong prediction.",
        {UPDATED: UPDATED.replace("+", "-")},
    ),
    bag(
        "perceptron_updates_when_right",
        "The weights change even when the prediction was right.",
        {"change[label] += 1\nchange[predicted] -= 1": "change[predicted] = -1\nchange[label] = 1"},
    ),
    bag(
        "perceptron_repeats_removed",
        "A repeated word's weights move by 1, not once per occurrence. Indexed `+=` does that.",
        {OCCURRENCES: OCCURRENCES + ".clamp(max=1)"},
    ),
    bag(
        "perceptron_updates_padding",
        "The padding's row is updated as if it were a word.",
        {"ids[ids != pad_id]": "ids"},
    ),
    bag(
        "perceptron_zero_is_padding",
        "The padding id is not passed on to the scores, so the prediction takes id 0 for padding.",
        {"bow_scores(weight, bias, ids, pad_id)": "bow_scores(weight, bias, ids)"},
        severity="slip",
    ),
    bag(
        "perceptron_skips_id_0",
        ZERO_IS_PADDING,
        {"ids[ids != pad_id]": "ids[ids != 0]"},
        severity=None,
    ),
    bag(
        "perceptron_keeps_bias",
        "The word weights are updated, but the bias is not.",
        {", bias + change": ", bias"},
    ),
    bag(
        "perceptron_tie_to_highest",
        "A tie between scores goes to the highest class, not the lowest.",
        {
            "bow_scores(weight, bias, ids, pad_id).argmax()": (
                "len(bias) - 1 - bow_scores(weight, bias, ids, pad_id).flip(0).argmax()"
            )
        },
        severity="slip",
    ),
    bag(
        "perceptron_in_place",
        "The caller's weights are changed. The update should be made on new tensors.",
        {
            UPDATED: "weight += occurrences.unsqueeze(-1) * change\n"
            "bias += change\n"
            "return weight, bias"
        },
        severity="slip",
    ),
    bag(
        "bias_moves_for_each_word",
        "The biases move once for each word. They move once for the sentence.",
        {"bias + change": "bias + occurrences.sum() * change"},
        inside="perceptron_update",
        severity=None,
    ),
    bag(
        "perceptron_on_cpu",
        None,
        {"torch.zeros_like(bias)": "torch.zeros(len(bias), dtype=bias.dtype)"},
        severity="slip",
    ),
    *classifier_mistakes("CBoW"),
    *classifier_mistakes("DeepCBoW"),
    cbow(
        "cbow_returns_probabilities",
        "The model returns probabilities. It should return scores; the loss applies the softmax.",
        {"return self.output(sentence)": "return self.output(sentence).softmax(dim=-1)"},
        severity="formula",
    ),
    cbow(
        "cbow_layer_before_pooling",
        "The output layer is applied to each word before pooling, so its bias counts once a word.",
        {
            "self.embedding(ids)": "self.output(self.embedding(ids))",
            "return self.output(sentence)": "return sentence",
        },
        inside="CBoW.forward",
        severity="formula",
    ),
    cbow(
        "omits_tanh",
        "There is no tanh between the two layers, so they collapse to one linear layer.",
        {FEATURES: "features = self.hidden(sentence)"},
        severity="formula",
    ),
    cbow(
        "hidden_layer_before_pooling",
        "The hidden layer and tanh act on each word before pooling, so words never interact.",
        {
            "self.embedding(ids)": "torch.tanh(self.hidden(self.embedding(ids)))",
            FEATURES: "features = sentence",
        },
        inside="DeepCBoW.forward",
        severity="formula",
    ),
    cbow(
        "tanh_before_pooling",
        "tanh acts on each word's vector before pooling. It belongs after the hidden layer.",
        {
            "self.embedding(ids)": "torch.tanh(self.embedding(ids))",
            FEATURES: "features = self.hidden(sentence)",
        },
        inside="DeepCBoW.forward",
        severity="formula",
    ),
    cbow(
        "tanh_before_hidden_layer",
        "tanh comes before the hidden layer, which leaves two linear layers in a row.",
        {FEATURES: "features = self.hidden(torch.tanh(sentence))"},
        severity="formula",
    ),
    cbow(
        "tanh_on_scores",
        "tanh is applied to the scores too, which traps them between -1 and 1.",
        {"return self.output(features)": "return torch.tanh(self.output(features))"},
        severity="formula",
    ),
    cbow(
        "collapse_in_wrong_order",
        "The matrices are multiplied in the wrong order. Which of them meets x first?",
        {"weight = next_weight @ weight": "weight = weight @ next_weight"},
        severity="formula",
    ),
    cbow(
        "collapse_adds_biases",
        "The biases are simply added, but an early bias passes through every later matrix.",
        {"next_weight @ bias + next_bias": "bias + next_bias"},
        severity="formula",
    ),
    cbow(
        "collapse_two_layers_only",
        "Only the first two layers are collapsed. There may be more.",
        {"layers[1:]": "layers[1:2]"},
        severity="formula",
    ),
    training(
        "never_clears_gradients",
        "Gradients are never cleared, so each step also repeats all the earlier ones.",
        {"model.zero_grad()": "pass"},
    ),
    training(
        "clears_once_an_epoch",
        "Gradients are cleared once an epoch, so they pile up from batch to batch.",
        {
            "model.zero_grad()": "pass",
            "for inputs, labels in batches:": "model.zero_grad()\nfor inputs, labels in batches:",
        },
    ),
    training(
        "ascends",
        "The step goes up the gradient, so the loss grows.",
        {"parameter -= learning_rate": "parameter += learning_rate"},
    ),
    training(
        "rebinds_parameter",
        "The model never changes. Is the new value stored in the parameter, or in a local name?",
        {"parameter -= learning_rate": "parameter = parameter - learning_rate"},
    ),
    training(
        "sums_the_loss",
        "The loss is summed over the batch, not averaged.",
        {"model(inputs), labels)": 'model(inputs), labels, reduction="sum")'},
    ),
    training(
        "softmax_before_loss",
        "The scores go through a softmax before `cross_entropy`, which applies its own.",
        {"cross_entropy(model(inputs),": "cross_entropy(model(inputs).softmax(dim=-1),"},
    ),
    training(
        "losses_keep_their_graphs",
        "The losses are kept as tensors, and each keeps its step's graph alive. Return floats.",
        {"loss.item()": "loss"},
        severity="slip",
    ),
    training(
        "every_row_by_every_label",
        "Every example is scored on every label of the batch, not only on its own.",
        {
            "nn.functional.cross_entropy(model(inputs), labels)": (
                "-model(inputs).log_softmax(dim=-1)[:, labels].mean()"
            )
        },
    ),
    training(
        "loss_after_update",
        "Each loss is measured after its step's update, not before.",
        {
            "losses.append(loss.item())": (
                "losses.append(nn.functional.cross_entropy(model(inputs), labels).item())"
            )
        },
    ),
    training(
        "epochs_inside_batches",
        "One batch is repeated for all the epochs before the next. An epoch visits every batch.",
        {
            "for _ in range(epochs):\n    for inputs, labels in batches:": (
                "for inputs, labels in batches:\n    for _ in range(epochs):"
            )
        },
    ),
    similarity(
        "ranks_by_dot_product",
        "Rows are ranked by dot product, which favours long vectors. A cosine ignores length.",
        {COSINES: "cosines = vectors @ query"},
    ),
    similarity(
        "query_not_normalised",
        "The order is right, but the cosines are not divided by the query's length.",
        {COSINES: "cosines = _unit(vectors) @ query"},
    ),
    similarity(
        "norm_of_whole_matrix",
        "The table is divided by one norm for the whole matrix, not each row by its own length.",
        {COSINES: "cosines = vectors @ _unit(query) / vectors.norm().clamp(min=1e-12)"},
    ),
    similarity(
        "zero_row_gives_nan",
        "A row of zeros has length 0, so its cosine is 0 / 0. It should count as 0.",
        {COSINES: "cosines = vectors @ query / (vectors.norm(dim=-1) * query.norm())"},
        severity="slip",
    ),
    similarity(
        "least_similar_first",
        "The least similar rows are returned, not the most similar.",
        {EXCLUSION: EXCLUSION.replace("-", ""), "topk(k)": "topk(k, largest=False)"},
    ),
    similarity(
        "ignores_exclude",
        "`neighbours` returns ids that it was told to exclude.",
        {EXCLUSION: "pass"},
    ),
    similarity(
        "excluded_cosine_is_zero",
        "Excluded rows get a cosine of 0, which still beats every negative cosine.",
        {EXCLUSION: "cosines[list(exclude)] = 0"},
    ),
    similarity(
        "normalises_in_place",
        "The caller's vectors are scaled in place. They must be left unchanged.",
        {COSINES: "vectors /= vectors.norm(dim=-1, keepdim=True).clamp(min=1e-12)\n" + COSINES},
        severity="slip",
    ),
    similarity(
        "query_words_among_answers",
        "The query words are left among the answers, and b or c is often the nearest.",
        {", exclude=(a, b, c)": ""},
    ),
    similarity(
        "only_c_excluded",
        "Only c is kept out of the answers. All three query words should be.",
        {"exclude=(a, b, c)": "exclude=(c,)"},
    ),
    similarity(
        "analogy_backwards",
        "The offset points the wrong way. It should lead from a to b, and then start at c.",
        {TARGET: "target = _unit(vectors[a]) - _unit(vectors[b]) + _unit(vectors[c])"},
    ),
    similarity(
        "positions_among_the_rest",
        "The ids count only the rows that are left, after the excluded ones are taken out.",
        {
            "return best.indices,": (
                "return best.indices - sum(best.indices > row for row in set(exclude)),"
            )
        },
        inside="neighbours",
        severity=None,
    ),
    similarity(
        "analogy_of_raw_rows",
        "a, b and c are combined before being scaled to length 1, so the longest dominates.",
        {TARGET: "target = vectors[b] - vectors[a] + vectors[c]"},
    ),
    directions(
        "not_centred",
        "The mean row is not subtracted, so the first direction mostly points at the mean.",
        {"vectors - vectors.mean(dim=0)": "vectors"},
    ),
    directions(
        "centres_each_row",
        "Each row loses its own mean. It is the mean over all the words that should be subtracted.",
        {"vectors.mean(dim=0)": "vectors.mean(dim=1, keepdim=True)"},
    ),
    directions(
        "projects_uncentred_rows",
        "The directions are right, but the rows that are projected on them are not centred.",
        {"return centred @": "return vectors @"},
    ),
    directions(
        "centres_in_place",
        "The caller's vectors are centred in place. They must be left unchanged.",
        {"vectors - vectors.mean(dim=0)": "vectors.sub_(vectors.mean(dim=0))"},
        severity="slip",
    ),
    directions(
        "columns_of_vh",
        "The directions are read from the columns of Vh. `svd` returns them as its rows.",
        {"directions[:dim].T": "directions[:, :dim]"},
    ),
    directions(
        "least_variance_first",
        "The directions of least variance are kept. `eigh` lists its eigenvalues smallest first.",
        {"directions[:dim].T": "directions.flip(0)[:dim].T"},
    ),
    directions(
        "drops_singular_values",
        "Every coordinate is scaled to the same spread: the singular values are missing.",
        {"centred @ directions[:dim].T": "torch.linalg.svd(centred).U[:, :dim]"},
    ),
    directions(
        "direction_not_unit",
        "The bias direction is not scaled to length 1.",
        {"_unit(differences.mean(dim=0))": "differences.mean(dim=0)"},
    ),
    directions(
        "direction_reversed",
        "The bias direction points from the first word of each pair to the second.",
        {"vectors[first] - vectors[second]": "vectors[second] - vectors[first]"},
    ),
    directions(
        "removal_assumes_unit_direction",
        "The removal assumes a direction of length 1, but it may have any length.",
        {"(vectors @ direction) / (direction @ direction)": "vectors @ direction"},
    ),
    directions(
        "differences_scaled_first",
        "Each difference is scaled to length 1. It is their mean that must be.",
        {"differences.mean(dim=0)": "_unit(differences).mean(dim=0)"},
        inside="bias_direction",
        severity=None,
    ),
    directions(
        "removal_divides_by_length",
        "The removal divides by the direction's length once, but the direction appears twice.",
        {"(direction @ direction)": "direction.norm()"},
    ),
    counts(
        "one_sided_window",
        "Only the words on one side are counted. The window reaches both ways.",
        {"counts[later_word][word] += 1": "pass"},
    ),
    counts(
        "window_too_short",
        "The window stops one word short. A distance of exactly `window` counts.",
        {WINDOW: "sentence[position + 1 : position + window]"},
    ),
    counts(
        "counts_own_position",
        "Each position is counted as its own neighbour.",
        {f"for later_word in {WINDOW}:": f"counts[word][word] += 1\nfor later_word in {WINDOW}:"},
    ),
    counts(
        "skips_same_word",
        "A word is never counted near another occurrence of itself. Skip the position, not the id.",
        {"return torch.tensor(counts)": "return torch.tensor(counts).fill_diagonal_(0)"},
    ),
    counts(
        "window_crosses_sentences",
        "The window runs on from one sentence into the next.",
        {"for sentence in sentences:": "for sentence in [sum(sentences, [])]:"},
    ),
    counts(
        "keeps_negative_pmi",
        "Pairs that meet less often than chance keep a negative value.",
        {"information.clamp(min=0)": "information"},
    ),
    counts(
        "unseen_word_gives_nan",
        "A row or column of zeros gives 0 / 0, and clamping does not remove a NaN.",
        {POSITIVE_PART: "return information.clamp(min=0)"},
        severity="slip",
    ),
    counts(
        "log_base_2",
        "The logarithm has base 2. Use the natural one.",
        {"torch.log(": "torch.log2("},
    ),
    counts(
        "forgets_total",
        "The total count is missing, so counts are compared as if they were probabilities.",
        {" / counts.sum()": ""},
    ),
    counts(
        "assumes_symmetry",
        "The row sums are used for the columns too, but the counts need not be symmetric.",
        {"counts.sum(dim=0)": "counts.sum(dim=1)"},
    ),
]

FULL_SVD = "The first `dim` directions are the same. Only the cost grows, and it has no rule here."

EQUIVALENT = [
    equivalent(
        "perceptron_update: `change[label] += 1` -> `change[label] = 1`",
        "`change` is still all zeros.",
    ),
    equivalent(
        "perceptron_update: `-1` -> `1`",
        "`occurrences` has one axis, so both put the new axis after it.",
    ),
    equivalent(
        "_unit: `lengths.masked_fill(lengths == 0, 1)` -> `lengths.masked_fill(lengths == 0, 2)`",
        "Only a vector of zeros is divided by this number.",
    ),
    equivalent(
        "project: `torch.linalg.svd(centred, full_matrices=False)` -> `torch.linalg.svd(centred)`",
        FULL_SVD,
    ),
    equivalent("project: `full_matrices=False` -> `full_matrices=True`", FULL_SVD),
    equivalent(
        "bias_direction: `differences.mean(dim=0)` -> `differences.sum(dim=0)`",
        "The sum and the mean point the same way, and the result is scaled to length 1.",
    ),
]
