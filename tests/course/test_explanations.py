"""Messages that used to mislead, and mistakes that learners make, on our own assignments."""

import re

import pytest
from harness import recording_of, warm_grader
from locations import ROOT

from gradeprop.feedback.text import feedback

pytestmark = pytest.mark.slow

HEADS = """
def forward(self, x, context=None, mask=None):
    context = x if context is None else context
    layers = [(self.query, x), (self.key, context), (self.value, context)]
    q, k, v = (f(h).reshape(*h.shape[:-2], self.num_heads, h.shape[-2], -1) for f, h in layers)
    mask = None if mask is None else mask.unsqueeze(-3)
    return self.output(scaled_dot_product_attention(q, k, v, mask).reshape(x.shape))
MultiHeadAttention.forward = forward
"""
FOLDED_ADAM = """
def step(self):
    for i, p in enumerate(self.parameters):
        if p.grad is not None:
            self.counts[i] += 1
            self.means[i] = self.beta1 * self.means[i] + (1 - self.beta1) * p.grad
            self.squares[i] = self.beta2 * self.squares[i] + (1 - self.beta2) * p.grad**2
            t = self.counts[i]
            rate = self.lr * math.sqrt(1 - self.beta2**t) / (1 - self.beta1**t)
            change = rate * self.means[i] / (np.sqrt(self.squares[i]) + self.eps)
            p.data = p.data - change - self.lr * self.weight_decay * p.data
Adam.step = step
"""
BY_FREQUENCY = """
def apply_merges(chunks, merges):
    found = {}
    for chunk in chunks:
        ids = list(chunk)
        while known := [pair for pair in count_pairs(ids) if pair in merges]:
            pair = max(known, key=count_pairs(ids).get)
            ids = merge_pair(ids, pair, 256 + merges.index(pair))
        found[chunk] = ids
    return found
"""
ONE_KIND_AT_A_TIME = """
def split_at_special_tokens(text, special_tokens):
    parts = [text]
    for special in special_tokens:
        cut = []
        for part in parts:
            pieces = [part] if part in special_tokens else part.split(special)
            cut += [piece for each in pieces for piece in (special, each)][1:]
        parts = cut
    return parts
"""

# For each assignment: a change to the reference, or code to add; what must be said; what must not.
MESSAGES = {
    "attention": [
        (
            ("    d = x.shape[-1]\n", "    if not positions:\n        pass\n    d = x.shape[-1]\n"),
            r"Look at line \d+ .*if not positions:\n"
            r"It fails when the second-last axis of `x` is over 1",
            "batch of one|base = None|base=None",
        ),
        (
            ("masked_fill(~mask,", "masked_fill(~mask.flip(-1),"),
            r"It fails when `mask`.*q=torch.tensor\(\[\[\[[^\[]",
            r"\[\[\[\[",
        ),
        (HEADS, "Likely mistake: The heads are made by a reshape alone", "context=None"),
    ],
    "cross_entropy": [
        (
            ("(grad_output - average)", "-(grad_output - average)"),
            r"expected \[\[[^\]]+,",
            r"expected \[+[-\d.]+\]",
        ),
        (
            (
                "weights / weights.sum(dim, keepdim=True)",
                "weights / weights.sum(dim, True).detach()",
            ),
            r"softmax\(.*\nsoftmax\(.*added up over all 2 results",
            "upstream that starts",
        ),
    ],
    "bpe": [
        (BY_FREQUENCY, r"Likely mistake: The text's most frequent.*\nencode\(", "all the merges"),
        (ONE_KIND_AT_A_TIME, "Likely mistake: Special tokens are split out one kind", "None"),
    ],
    "backprop": [
        (FOLDED_ADAM, "Likely mistake: The corrections are folded.*lr = ", "settings"),
        (
            ("    return order\n", "    return order[1:]\n"),
            r"breaks this rule. Node \d+ is missing",
            r"this rule.\n",
        ),
    ],
    "transformer": [
        (
            ("torch.sqrt(variance + eps)", "(x.std(dim=-1, keepdim=True) + eps)"),
            r"Likely mistake:.*\nlayer_norm\(",
            "NaN|eps = None|eps=None",
        ),
    ],
}


@pytest.mark.parametrize("name", MESSAGES)
def test_the_explanation_says_what_is_so(our_course, name):
    reference = (ROOT / f"reference/{name}/{name}.py").read_text(encoding="utf-8")
    with warm_grader(recording_of(our_course(name), name, "public")) as graded:
        for change, said, unsaid in MESSAGES[name]:
            source = reference + change if isinstance(change, str) else reference.replace(*change)
            result = next(result for result in graded(source).checks if result.explanation)
            text = feedback(result, reveal_hidden=False)
            assert re.search(said, text, re.DOTALL) and not re.search(unsaid, text), text
