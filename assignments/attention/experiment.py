"""Look inside distilgpt2 with your own attention code.

The model reads short passages, each written twice. It supplies every layer's input and parameters;
your code computes what each head attends to. The picture shows the heads with the strongest habits,
beside your two encodings of position.
"""

import argparse
import warnings
from pathlib import Path

import attention
import matplotlib.pyplot as plt
import torch
from tqdm import tqdm

from gradeprop import data
from gradeprop.errors import GradepropError

MODEL = "distilbert/distilgpt2"
MAX_PASSAGES = 32
PASSAGE_TOKENS = 12
# How far back each habit looks. In the second copy of a passage, the token that followed this one
# last time is one passage back, less one.
LOOKS_BACK = {"the previous token": 1, "itself": 0, "what came next last time": PASSAGE_TOKENS - 1}
FIRST_TOKEN = "the first token"


def position_curves():
    """The sinusoidal table, and the RoPE score of a vector with itself at growing distances."""
    table = attention.sinusoidal_encoding(torch.arange(100), 64)
    vectors = torch.ones(100, 64) / 8
    scores = {}
    for start in (0, 1000):
        turned = attention.rope(vectors, torch.arange(start, start + 100))
        scores[start] = turned @ turned[0]
    return table, scores


def load_model(source):
    from transformers import AutoModel, AutoTokenizer, logging

    logging.set_verbosity_error()
    try:
        tokenizer = AutoTokenizer.from_pretrained(source)
        return tokenizer, AutoModel.from_pretrained(source, attn_implementation="eager").eval()
    except (OSError, ValueError) as error:
        raise GradepropError(
            f"Could not load {source}: {error}\nThe first run needs a network connection. "
            f"Without one, name a folder that holds a copy of {MODEL} with `--model PATH`."
        ) from error


def repeated_passages(text, tokenizer):
    """Token ids (passages, 1 + 2 · PASSAGE_TOKENS): a start token, then a passage twice."""
    ids = tokenizer(" ".join(text[:200_000].split()))["input_ids"]
    if len(ids) < PASSAGE_TOKENS:
        raise GradepropError(f"The text has {len(ids)} tokens; {PASSAGE_TOKENS} are needed.")
    step = max(PASSAGE_TOKENS, len(ids) // MAX_PASSAGES)
    starts = range(0, len(ids) - PASSAGE_TOKENS + 1, step)[:MAX_PASSAGES]
    return torch.tensor(
        [[tokenizer.bos_token_id, *ids[start : start + PASSAGE_TOKENS] * 2] for start in starts]
    )


def record_layers(model, ids):
    """For each attention layer: the layer, its input, its output and its attention weights."""
    inputs, results = [], []
    for block in model.h:
        block.ln_1.register_forward_hook(lambda _, __, output: inputs.append(output))
        block.attn.register_forward_hook(lambda _, __, output: results.append(output))
    model(ids, output_attentions=True, use_cache=False)
    return [(block.attn, x, *result) for block, x, result in zip(model.h, inputs, results)]


def your_layer(theirs):
    """Your MultiHeadAttention with GPT-2's parameters, which are stored fused and transposed."""
    layer = attention.MultiHeadAttention(theirs.embed_dim, theirs.num_heads)
    matrices = [*theirs.c_attn.weight.T.chunk(3), theirs.c_proj.weight.T]
    biases = [*theirs.c_attn.bias.chunk(3), theirs.c_proj.bias]
    for name, matrix, bias in zip(("query", "key", "value", "output"), matrices, biases):
        getattr(layer, name).load_state_dict({"weight": matrix, "bias": bias})
    return layer


def your_weights(model, ids):
    """Weights (layers, passages, H, T, T) by your code, after comparing it with the model's."""
    mask = attention.causal_mask(ids.shape[1], ids.shape[1])
    all_weights, weight_gaps, output_gaps = [], [], []
    for theirs, x, their_output, their_weights in tqdm(record_layers(model, ids), desc="layers"):
        layer = your_layer(theirs)
        q, k = (attention.split_heads(f(x), theirs.num_heads) for f in (layer.query, layer.key))
        all_weights.append(attention.attention_weights(q, k, mask))
        weight_gaps.append((all_weights[-1] - their_weights).abs().max())
        output_gaps.append((layer(x, None, mask) - their_output).norm() / their_output.norm())
    weight_gap, output_gap = torch.stack(weight_gaps).max(), torch.stack(output_gaps).max()
    print(f"Largest difference from the model's own attention weights: {weight_gap:.1e}")
    print(f"Largest relative error in a layer's output: {output_gap:.1e}")
    if not (weight_gap < 1e-3 and output_gap < 1e-3):
        print("That is more than rounding. Run `gradeprop test` before you trust the picture.")
    return torch.stack(all_weights)


def strongest_heads(weights):
    """For each habit: the layer, head and mean weight of the head that shows it most."""
    queries = torch.arange(1 + PASSAGE_TOKENS, weights.shape[-1])
    keys = {habit: queries - distance for habit, distance in LOOKS_BACK.items()}
    keys[FIRST_TOKEN] = torch.zeros_like(queries)
    print(f"Mean weight over {weights.shape[1]} passages, from the tokens of the second copy:")
    print(f"  {'attention spread evenly':<30}{(1 / (queries + 1)).mean():.2f}")
    strongest = {}
    for habit, habit_keys in keys.items():
        shares = weights[..., queries, habit_keys].mean(dim=(1, 3))
        layer, head = divmod(int(shares.argmax()), shares.shape[1])
        strongest[habit] = layer, head, float(shares.max())
        print(f"  {'on ' + habit:<30}{shares.max():.2f}  layer {layer}, head {head}")
    return strongest


def draw(weights, strongest, tokens, table, rope_scores, out):
    figure, axes = plt.subplots(2, 3, figsize=(16, 10.5), layout="constrained")
    for panel, (habit, (layer, head, share)) in zip(axes[:, :2].flat, strongest.items()):
        image = panel.imshow(weights[layer, 0, head], cmap="Blues", vmin=0, vmax=1)
        panel.set_title(f"Attends to {habit}\nlayer {layer}, head {head}: mean weight {share:.2f}")
        panel.set_xticks(range(len(tokens)), tokens, rotation=90, fontsize=8, parse_math=False)
        panel.set_yticks(range(len(tokens)), tokens, fontsize=8, parse_math=False)
        panel.set(xlabel="key", ylabel="query")
    figure.colorbar(image, ax=axes[:, :2], label="attention weight", shrink=0.5)

    image = axes[0, 2].imshow(table, cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
    axes[0, 2].set(title="Sinusoidal encoding", xlabel="feature", ylabel="position")
    figure.colorbar(image, ax=axes[0, 2])
    for (start, scores), style in zip(rope_scores.items(), ("-", ".")):
        axes[1, 2].plot(scores, style, label=f"key at position {start:,}")
    axes[1, 2].set(
        title="RoPE: the same vector as query and key",
        xlabel="distance from key to query",
        ylabel="dot product",
    )
    axes[1, 2].legend()
    # Matplotlib would warn once for each character that its font lacks.
    warnings.filterwarnings("ignore", "Glyph .* missing from")
    try:
        figure.savefig(out, dpi=100)
    except (OSError, ValueError) as error:
        raise GradepropError(f"Cannot save {out}: {error}") from None
    print(f"Saved {out}")


@torch.no_grad()
def run(path, source, out):
    table, rope_scores = position_curves()
    text = data.shakespeare() if path is None else data.read_text(path)
    tokenizer, model = load_model(source)
    ids = repeated_passages(text, tokenizer)
    weights = your_weights(model, ids)
    tokens = ["(start)", *(tokenizer.decode(token) for token in ids[0, 1:].tolist())]
    draw(weights, strongest_heads(weights), tokens, table, rope_scores, out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a text, CSV, TSV or JSON Lines file (default: Shakespeare)"
    )
    parser.add_argument("--model", default=MODEL, help="a folder with a copy of %(default)s")
    parser.add_argument("--out", type=Path, default=Path("attention.png"), help="the picture")
    arguments = parser.parse_args()
    with data.plain_errors():
        run(arguments.data, arguments.model, arguments.out)


if __name__ == "__main__":
    main()
