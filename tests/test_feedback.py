"""What a student is told: gradients, devices, bans, stand-ins, names and patterns."""

import contextlib
from unittest import mock

import pytest
from harness import RIGHT, copy_of, edit, gradeprop, recording_of, warm_grader, with_function

from gradeprop.feedback.text import feedback
from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import submission_of_source
from gradeprop.model.recording import find_check
from gradeprop.sandbox.connection import PipeWorker
from gradeprop.sandbox.trusted_launcher import TrustedLauncher

pytestmark = pytest.mark.xdist_group("feedback")

ASK = PipeWorker.ask
LENGTH = "(x * x).sum(-1).sqrt()"
DIRECTION = with_function("direction(x)", "return x / length(x)[..., None]", base="import torch")


def grader(course, name):
    with warm_grader(recording_of(course, name)) as report:
        yield lambda source, **options: {c.id: c for c in report(source, **options).checks}


@pytest.fixture(scope="module")
def with_length(norms):
    for results in grader(norms, "norms"):
        yield lambda *body, head="", tail="", results=results, **options: results(
            with_function("length(x)", *body, base=f"{DIRECTION}\n{head}") + tail, **options
        )


@pytest.fixture(scope="module")
def tallied(tally):
    yield from grader(tally, "tally")


def failures(results):
    failed = (r for r in results.values() if r.status == "failed" and not r.blocked_by)
    return {result.id: feedback(result, reveal_hidden=True) for result in failed}


ONE_FAILURE = {
    "detached": (f"return {LENGTH}.detach()", "gradient", "No gradient reaches `x`"),
    "NumPy": (
        "return torch.as_tensor(((x.detach().cpu().numpy()) ** 2).sum(-1) ** 0.5).to(x)",
        "gradient",
        "through NumPy",
    ),
    "NaN": (
        f"return {LENGTH} + torch.where(x == x, 0, (x - x).sqrt()).sum(-1)",
        "gradient",
        "is NaN",
    ),
    "in place": (f"return {LENGTH}.mul_(1)", "gradient", "in-place step"),
    "half a gradient": ("return (x * x.detach()).sum(-1).sqrt()", "gradient", "times 0.5"),
    "a CPU tensor": (
        "return (x * x + torch.zeros(x.shape, dtype=x.dtype)).sum(-1).sqrt()",
        "device",
        "fail on a GPU",
    ),
    "a result on the CPU": (f"return {LENGTH}.cpu()", "device", "is on the CPU"),
    "float32 on the way": (
        "return (x.float() ** 2).sum(-1).sqrt().to(x.dtype)",
        "dtype",
        "rounds `x` to float32",
    ),
    "a dtype slip": (f"return {LENGTH}.float()", "dtype", "should have dtype float64"),
}


@pytest.mark.parametrize(("body", "probe", "message"), ONE_FAILURE.values(), ids=ONE_FAILURE)
def test_each_slip_costs_one_check_and_has_its_own_message(with_length, body, probe, message):
    [(id, text)] = failures(with_length(body)).items()
    assert id == f"test_length_{probe}" and message in text


def test_what_the_simulation_cannot_model_is_not_the_students_failure(with_length):
    results = with_length(
        "squares = torch.vmap(lambda row: row @ row)(x.reshape(-1, x.shape[-1]))",
        "return squares.sqrt().reshape(x.shape[:-1])",
    )
    assert not failures(results) and results["test_length_device"].unsimulated > 8
    assert not with_length(f"return {LENGTH}")["test_length_device"].unsimulated


@pytest.mark.parametrize(
    "head", ["from torch.linalg import vector_norm as f", "f = torch.Tensor.norm"]
)
def test_a_ban_holds_under_any_alias_and_costs_once(with_length, head):
    found = failures(with_length("try: return f(x, dim=-1)", "except Exception: pass", head=head))
    assert list(found) == ["test_length"] and "is banned" in found["test_length"]


def test_a_ban_ignores_comments_and_dead_code(with_length):
    assert not failures(with_length("if False: torch.norm(x)  # torch.norm", f"return {LENGTH}"))


def test_a_known_mistake_is_named_in_another_spelling(with_length):
    results = with_length("return torch.einsum('...i,...i', x, x)")
    text = failures(results)["test_length"]
    assert results["test_length"].mistakes == ["no_root"]
    assert text.startswith("Likely mistake: This is the squared length.")
    assert all(part in text for part in ("length(x=", "expected", "yours", "pytest -k"))
    assert results["test_direction"].status == "passed"


def test_a_trace_has_only_the_students_lines(with_length):
    text = failures(with_length("return helper(x)", head="def helper(x): return x.sum(9)"))[
        "test_length"
    ]
    assert text.count(", in ") == 2 and "norms.py, line" in text and "gradeprop/" not in text


PATTERNS = {
    "2 * x / x.sum(-1, keepdims=True)": "expected one times 2.",
    "x / x.sum(-1, keepdims=True) + 0.25": "expected one plus 0.25.",
    "(lambda s: s.mT if s.ndim > 1 else s)(x / x.sum(-1, keepdims=True))": "transposed.",
    "x / x.reshape(-1, x.shape[-1])[0].sum()": "It fails when the second-last axis of `x`",
    "np.sin(x)": "The result at index",
}


@pytest.mark.parametrize(("expression", "remark"), PATTERNS.items())
def test_an_unknown_mistake_is_described_and_never_guessed(tallied, expression, remark):
    text = failures(tallied(with_function("shares(x)", f"return {expression}")))["test_shares"]
    assert remark in text and "Likely" not in text


def test_a_hand_written_gradient_names_the_input_and_the_index(tallied):
    text = failures(tallied(with_function("slope(x)", "return 3 * x")))["test_slope"]
    assert "The gradient for `x` at index [" in text


def test_a_stand_in_also_covers_a_failure_on_hidden_inputs(tallied):
    body = ["if len(words) > 3: return {}", "return right(words)"]
    results = tallied(with_function("count(words)", *body, base=f"{RIGHT}\nright = count"))
    assert set(failures(results)) == {"test_count", "test_count_many"}


def test_real_parity_is_never_passed_without_a_device(with_length, norms):
    torch = pytest.importorskip("torch")
    has_gpu = torch.cuda.is_available() or torch.backends.mps.is_available()
    result = with_length(f"return {LENGTH}", gpu="auto")["test_length_gradient_gpu"]
    assert (result.status, result.max_points) == ("passed" if has_gpu else "not run", 0)
    assert ("not run" in gradeprop("parity", cwd=norms, code=0 if has_gpu else 1)) != has_gpu


@pytest.mark.slow
@pytest.mark.long
def test_parity_notices_a_device_that_disagrees_with_the_simulation(norms, tmp_path):
    """With the CPU playing the real device, a CPU tensor passes where the simulation fails it."""
    course = copy_of(norms, tmp_path / "course")
    slip = 'in_length("cpu", None, {".sqrt()": ".sqrt().cpu()"}),'
    edit(course / "reference/norms/mistakes.py", "MISTAKES = [", f"MISTAKES = [{slip}")
    output = gradeprop("parity", "--device", "cpu", cwd=course, code=1)
    assert (
        output.count("\n") == 2
        and "test_length_device failed, but on the device it passed" in output
    )


def test_the_gradient_probe_agrees_with_torch_autograd_grad():
    import torch

    from gradeprop.model.precision import upstream_values
    from gradeprop.torch_probes.gradients import gradients

    x = torch.tensor([1.0, 2.0, 4.0], requires_grad=True)
    [expected] = torch.autograd.grad(x.softmax(0), x, torch.tensor(upstream_values(3)))
    found, unreached, _ = gradients(lambda x: x.softmax(0), {"x": x.detach()}, ())
    assert not unreached and expected.any() and torch.equal(found["x"], expected)


def test_a_stand_in_never_costs_points(with_length):
    head = "def direction(x): return x / length(x, True)"
    source = "def length(x, keep=False): return (x * x).sum(-1, keep).sqrt().float()"
    results = with_length("pass", head=head, tail=source)
    assert list(failures(results)) == ["test_length_dtype"]


@pytest.mark.parametrize(
    "body",
    [
        "return torch.utils.checkpoint.checkpoint(plain, x, use_reentrant=True)",
        "with concurrent.futures.ThreadPoolExecutor() as p: return p.submit(plain, x).result()",
    ],
)
def test_unusual_right_code_passes(with_length, body):
    head = f"import concurrent.futures, torch.utils.checkpoint\ndef plain(x): return {LENGTH}"
    assert not failures(with_length(body, head=head))


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("return torch.nn.functional.pad(x, (1, 1), mode='mirror')", "mode='mirror'"),
        ("return Misspelt()(x)", "return Misspelt()(x)"),
        ("return torch.empty(1, device='meta').cpu()", "device='meta'"),
    ],
)
def test_torchs_own_not_implemented_error_is_a_failure_with_the_line(with_length, body, line):
    head = "class Misspelt(torch.nn.Module):\n    def foward(self, x): return x"
    assert line in failures(with_length(body, head=head))["test_length"]


def test_a_misspelt_forward_that_a_check_calls_points_at_its_class(with_length):
    tail = "class Length(torch.nn.Module):\n    def foward(self, x): return x\nlength = Length()"
    assert "class Length" in failures(with_length("pass", tail=tail))["test_length"]
    bare = with_length("pass", tail="class Length(torch.nn.Module): pass\nlength = Length()")
    assert bare["test_length"].status == "not started"


def test_code_that_picks_its_own_device_is_told_so(with_length):
    head = 'device = "cuda" if torch.cuda.is_available() else "cpu"'
    [text] = failures(with_length(f"return {LENGTH}.to(device)", head=head)).values()
    assert "ignores its input's device" in text and head in text and "fail on a GPU" not in text
    [text] = failures(with_length(f"return {LENGTH}.cpu()", head=head)).values()
    assert "fail on a GPU" in text


@pytest.mark.slow
def test_memory_that_a_gpu_took_is_charged_to_no_later_check(norms):
    """With the CPU playing the GPU, whose worker keeps 400 MB."""
    context = "import os\nif os.getenv('CUDA_VISIBLE_DEVICES') != '-1': held = b'x' * 400_000_000"
    source = with_function("length(x)", f"return {LENGTH}", base=f"{DIRECTION}\n{context}")
    recording = recording_of(norms, "norms")
    with (
        contextlib.closing(TrustedLauncher(recording.setup)) as launcher,
        Judge(recording, launcher, submission_of_source(source, recording), "cpu") as judge,
    ):
        ids = ["test_length_gpu", "test_direction", "test_direction_gpu", "test_length_dtype"]
        assert {judge.result(find_check(judge.checks, id)).status for id in ids} == {"passed"}


def test_a_check_and_its_gradients_share_each_forward_pass(norms, with_length):
    counting = f"print(end='.'); return {LENGTH} * (1 if x.dtype is torch.float32 else 2)"
    recording = recording_of(norms, "norms")
    base, gradient = recording.checks[:2]
    with mock.patch.object(PipeWorker, "ask", autospec=True) as ask:
        replies = []
        ask.side_effect = lambda *arguments: replies.append(ASK(*arguments)) or replies[-1]
        assert list(failures(with_length(counting))) == ["test_length_dtype"]
    calls = sum(len(text) for reply in replies[1:3] for text in reply.printed.values())
    assert 0 < calls < 0.6 * (len(base.cases) + len(gradient.cases))


@pytest.mark.parametrize(
    ("body", "failing"),
    [
        (f"return {LENGTH} * x.requires_grad", "test_length"),
        (f"return {LENGTH} * (1 + x.requires_grad)", "test_length_gradient"),
        (f"x = x if x.numel() < 3 else x.mul_(2); return {LENGTH}", "test_length"),
        (f"x.data.mul_(1 + (x.numel() > 2)); return {LENGTH}", "test_length"),
    ],
)
def test_a_shared_call_moves_no_failure_to_the_other_check(with_length, body, failing):
    assert list(failures(with_length(body))) == [failing]
