"""Submissions to our own assignments that were once marked wrongly."""

import pytest
from harness import lost, needs_confinement, recording_of, warm_grader
from locations import ROOT

from gradeprop.sandbox.confined_launcher import confined_launcher

pytestmark = [pytest.mark.slow, needs_confinement]

# For each assignment: code added to the reference, and what the exercise that it redefines gets.
BANNED, FULL = "is banned", ""
SUBMISSIONS = {
    "language_model": [
        (
            "rnn_step",
            BANNED,
            """
def rnn_step(x, h, w_xh, w_hh, bias):
    weights = {"weight_ih": w_xh, "weight_hh": w_hh, "bias_ih": bias, "bias_hh": 0 * bias}
    rows = x.reshape(-1, x.shape[-1]), h.reshape(-1, len(bias))
    cell = torch.nn.RNNCell(x.shape[-1], len(bias))
    return torch.func.functional_call(cell, weights, rows).reshape(h.shape)
""",
        ),
        ("rnn_unroll", BANNED, "def rnn_unroll(x, *rest): return torch.nn.RNN(x.shape[-1], 1)(x)"),
        (
            "clipping",
            BANNED,
            """
from torch.nn.utils.clip_grad import clip_grad_norm_
def clip_gradients(gradients, max_norm): return clip_grad_norm_([], max_norm)
""",
        ),
    ],
    "attention": [
        (
            "backward",
            BANNED,
            """
def attention_backward(grad_output, q, k, v, mask=None):
    loss = lambda q, k, v: (grad_output * scaled_dot_product_attention(q, k, v, mask)).sum()
    return torch.func.jacfwd(loss, (0, 1, 2))(q, k, v)
""",
        )
    ],
    "cross_entropy": [
        (
            "kl_divergence",
            BANNED,
            """
from torch.distributions.kl import kl_divergence as library
def kl_divergence(p, q): return library(*map(torch.distributions.Categorical, (p, q)))
""",
        ),
        (
            "train_epoch",
            FULL,
            """
plain = train_epoch
def train_epoch(weight, bias, features, targets, learning_rate, batch_size):
    data = torch.utils.data.TensorDataset(features, targets)
    batches = list(torch.utils.data.DataLoader(data, batch_size, num_workers=1))
    return plain(weight, bias, *map(torch.cat, zip(*batches)), learning_rate, batch_size)
""",
        ),
    ],
    "transformer": [
        (
            "language_model",
            FULL,
            """
class LanguageModel(LanguageModel):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.unembed = self.embeddings.token.weight.T
    def forward(self, ids):
        x = self.embeddings(ids)
        for block in self.blocks:
            x = block(x, causal=True)
        return self.final_norm(x) @ self.unembed
""",
        ),
        (
            "layer_norm",
            "rounds `x` to float32",
            """
plain = layer_norm
def layer_norm(x, weight, bias, eps=1e-5): return plain(x.float(), weight, bias, eps)
""",
        ),
    ],
}
EMPTY_ANSWERS = """
def sigmoid(x): return x * 0 + 0.5
def entropy(p): return p.sum(-1) * 0
def kl_divergence(p, q): return p.sum(-1) * 0
def cross_entropy(logits, *rest): return logits.sum() * 0
"""


@pytest.mark.parametrize("name", SUBMISSIONS)
def test_each_gets_its_mark(our_course, name):
    course = our_course(name)
    recording, reference = recording_of(course, name), ROOT / f"reference/{name}/{name}.py"
    with warm_grader(recording, confined_launcher(recording, [course])) as grade:
        for exercise, message, code in SUBMISSIONS[name]:
            report = grade(reference.read_text() + code)
            own = report.of_exercise(exercise)
            told = [text for id, text in lost(report).items() if id in {c.id for c in own}]
            if message == FULL:
                assert report.score == 100, lost(report)
            elif message == BANNED:
                assert not any(check.points for check in own) and message in told[0]
            else:
                assert len(told) == 1 and message in told[0] and report.score >= 98
        if name == "cross_entropy":
            assert grade(recording.stubs + EMPTY_ANSWERS).score == 0
