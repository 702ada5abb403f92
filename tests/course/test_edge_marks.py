"""Slips that learners really make, and what each costs in our own assignments."""

import pytest
from harness import lost, recording_of, warm_grader
from locations import ROOT

pytestmark = pytest.mark.slow

# For each assignment: the edge that is missed, and code that is added to the reference.
SLIPS = {
    "attention": [
        (
            "no batch axis, or several",
            """
plain = MultiHeadAttention.forward
def forward(self, x, context=None, mask=None):
    B, T, W = x.shape
    return plain(self, x, context, mask)
MultiHeadAttention.forward = forward
""",
        ),
        (
            "an axis of 1",
            """
plain = rope
def rope(x, positions, base=10000.0):
    assert positions.shape[-1] == x.shape[-2]
    return plain(x, positions, base)
""",
        ),
    ],
    "cross_entropy": [
        (
            "no batch axis, or several",
            """
plain = cross_entropy
def cross_entropy(logits, targets, ignore_index=-100):
    return plain(logits.flatten(0, -2), targets.flatten(), ignore_index)
""",
        ),
        (
            "non-contiguous memory",
            """
plain = cross_entropy
def cross_entropy(logits, targets, ignore_index=-100):
    return plain(logits.view(-1, logits.shape[-1]), targets.view(-1), ignore_index)
""",
        ),
    ],
    "language_model": [
        (
            "no gradient but zeros",
            """
def clip_gradients(gradients, max_norm):
    norm = torch.stack([g.norm() for g in gradients if g is not None]).norm()
    scale = (max_norm / (norm + 1e-6)).clamp(max=1)
    return [None if g is None else g * scale for g in gradients]
""",
        ),
        (
            "a tie",
            """
def keep_top_p(probs, p):
    ranked, order = probs.sort(descending=True)
    is_needed = (ranked.cumsum(-1) - ranked < p).to(probs)
    kept = probs * torch.zeros_like(probs).scatter(-1, order, is_needed)
    return kept / kept.sum(-1, keepdim=True)
""",
        ),
    ],
    "bpe": [
        (
            "a chunk of one token",
            """
def encode(text, merges, pattern=None, special_tokens=None):
    special_tokens, ids, done = special_tokens or {}, [], {}
    ranks = {pair: rank for rank, pair in enumerate(merges)}
    for part in split_at_special_tokens(text, special_tokens):
        if part in special_tokens:
            ids.append(special_tokens[part])
            continue
        for chunk in byte_chunks(part, pattern):
            if chunk not in done:
                tokens = list(chunk)
                while (pair := min(count_pairs(tokens), key=lambda p: ranks.get(p, 1e9))) in ranks:
                    tokens = merge_pair(tokens, pair, 256 + ranks[pair])
                done[chunk] = tokens
            ids += done[chunk]
    return ids
""",
        ),
        (
            "pairs that run out",
            """
plain = train
def train(text, num_merges, pattern=None):
    merges = plain(text, num_merges, pattern)
    return [merges[n] for n in range(num_merges)]
""",
        ),
        (
            "a byte-order mark",
            """
plain = encode
def encode(text, *others): return plain(text.removeprefix("\\ufeff"), *others)
""",
        ),
    ],
    "backprop": [
        (
            "0 to a power",
            """
def power(self, n):
    return Value(self.data**n, [(self, lambda upstream: upstream * n * self.data ** (n - 1))])
Value.__pow__ = power
""",
        )
    ],
}
AS_TORCH_CLIPS = """
def clip_gradients(gradients, max_norm):
    norm = math.sqrt(sum(float(g.square().sum()) for g in gradients if g is not None))
    return [None if g is None else g * min(1, max_norm / (norm + 1e-6)) for g in gradients]
"""
LOG_OF_A_SOFTMAX = """
def cross_entropy(logits, targets, ignore_index=-100):
    kept = targets != ignore_index
    return -softmax(logits[kept]).gather(-1, targets[kept][:, None]).log().mean()
"""
WITH_EINOPS = """
import einops
from jaxtyping import Float
def split_heads(x: Float[Tensor, "... t w"], num_heads):
    return einops.rearrange(x, "... t (h d) -> ... h t d", h=num_heads)
"""
# And what each scores.
OTHERS = {
    "language_model": (AS_TORCH_CLIPS, 100),
    "cross_entropy": (LOG_OF_A_SOFTMAX, 96),
    "attention": (WITH_EINOPS, 100),
}


@pytest.mark.parametrize("name", SLIPS)
def test_each_slip_costs_a_little(our_course, name):
    reference = (ROOT / f"reference/{name}/{name}.py").read_text()
    with warm_grader(recording_of(our_course(name), name)) as grade:
        for edge, code in SLIPS[name]:
            report = grade(reference + code)
            assert 97 <= report.score < 100, (edge, lost(report))
            assert edge in {found.name for check in report.checks for found in check.edges}
        for code, score in [OTHERS[name]] if name in OTHERS else []:
            assert (report := grade(reference + code)).score == score, lost(report)
