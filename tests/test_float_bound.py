"""The float bound follows each result's scale and dtype: right code passes, and 1% off fails."""

import math
import types

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from torch.nn import functional

from gradeprop import check
from gradeprop.feedback.text import describe_failure
from gradeprop.judge.verdicts import failure_of
from gradeprop.model import codec
from gradeprop.model.messages import Run, Setup
from gradeprop.model.recording import Code, RecordedCheck
from gradeprop.model.trees import map_leaves
from gradeprop.recorder.cases import CaseMaker
from gradeprop.recorder.workspace import Answers
from gradeprop.worker.observing import Answerer, Libraries

LAWS = "def is_centred(observed, inputs): return observed.mean(-1), 0.0"


@pytest.fixture(scope="module")
def checker():
    """`checker(reference, cases)(solution)` is what the student is told, or "" for a pass."""
    libraries = Libraries(Setup(("torch",)))

    def checker(reference, cases, probe="value", law=None, **options):
        settings = {"value": {}, "gradient": {"gradient": []}, "dtype": {"dtype": True}}[probe]
        settings |= {"law": {"name": law, "source": LAWS}} if law else {}
        settings |= {"gradient_of": True} if "gradient_of" in options else {}
        recorded_check = RecordedCheck(id="it", exercise="", code=Code("it", ""), kinds=settings)

        def answers(function, kinds=settings):
            vars(module := types.ModuleType("m"))["f"] = function
            run = Run("it", b"", kinds=kinds)
            return Answers(Answerer(libraries, lambda inputs: function(*inputs), run, ""), module)

        drawn = [codec.encode_exactly({"inputs": list(case)}) for case in cases]
        declared = check("", st.none(), points=1, **options)(lambda solution, inputs: None)
        base = CaseMaker(declared, replace(recorded_check, kinds={}), answers(reference, {}), drawn)
        bases = [base] * (probe == "dtype")
        maker = CaseMaker(declared, recorded_check, answers(reference), drawn, *bases)
        recorded = list(filter(None, map(maker.case, drawn)))
        assert 2 * len(recorded) > len(cases)

        def verdict(solution):
            for case in recorded:
                answer = answers(solution).answer(case.inputs)
                if not (found := maker.kind.assess(case, answer)).passed:
                    return describe_failure(failure_of(maker.kind, case, answer, found), settings)
            return ""

        return verdict

    return checker


def draws(*shapes, scale=1.0, count=8, seed=0, dtype=torch.float32):
    """A None in a shape is a length that varies from case to case."""
    rng = np.random.default_rng(seed)
    return [
        [
            torch.tensor(scale * rng.normal(size=[side or length for side in shape])).to(dtype)
            for shape in shapes
        ]
        for length in rng.integers(1, 6, count)
    ]


def times(factor, function):
    return lambda *inputs: map_leaves(lambda leaf: leaf * factor, function(*inputs))


def mlp(x, w1, w2):
    return (x @ w1).relu() @ w2


def windows(x, k):
    return (x.unfold(-1, len(k), 1) * k).sum(-1)


def by_fft(x, k):
    spectrum = torch.fft.rfft(x) * torch.fft.rfft(k, len(x)).conj()
    return torch.fft.irfft(spectrum, len(x))[: len(x) - len(k) + 1]


MLP_SHAPES = [(None, 3), (3, 4), (4, 2)]
# The shapes of the inputs, the reference, and other right spellings. Each takes inputs of any size.
ANY_SCALE = {
    "a network": (
        MLP_SHAPES,
        mlp,
        lambda x, a, b: torch.einsum("ij,jk->ik", ((h := x @ a) + h.abs()) / 2, b),
        lambda *inputs: mlp(*(x.double() for x in inputs)),
    ),
    "a length": (
        [(None, 5)],
        lambda x: (x * x).sum(-1).sqrt(),
        lambda x: torch.linalg.vector_norm(x, dim=-1),
        lambda x: (x * x).cumsum(-1)[..., -1] ** 0.5,
    ),
    "a direction": (
        [(None,)],
        lambda x: x / x.norm(),
        lambda x: x * x.square().sum().rsqrt(),
    ),
    "terms that cancel": (
        [(None, 6)],
        lambda x: x - x.mean(-1, keepdim=True),
        lambda x: x - (x / 6).sum(-1, keepdim=True),
        lambda x: x @ (torch.eye(6) - 1 / 6),
    ),
    "a variance": ([(8,)], lambda x: x.var(correction=0), lambda x: (x * x).mean() - x.mean() ** 2),
    "a convolution": ([(40,), (None,)], windows, by_fft),
    "an inverse": ([(None,)], lambda x: 1 / x.abs().sum(), lambda x: x.abs().mean() ** -1 / len(x)),
}
# These take inputs near 1, and only their results are rescaled.
NEAR_ONE = {
    "a sigmoid": (
        [(None,)],
        lambda x: (10 * x).sigmoid(),
        lambda x: (1 + (5 * x).tanh()) / 2,
        lambda x: 1 - (-10 * x).sigmoid(),
    ),
    "a loss that saturates": (
        [()],
        lambda x: functional.softplus(20 * x, threshold=99),
        lambda x: (20 * x).clamp(min=0) + (1 + (-20 * x.abs()).exp()).log(),
    ),
    "a softmax": (
        [(None, 4)],
        lambda x: (5 * x).softmax(-1),
        lambda x: (5 * x - (5 * x).logsumexp(-1, True)).exp(),
    ),
    "a tanh": ([()], torch.tanh, lambda x: 1 - 2 / (1 + (2 * x).exp())),
}


@pytest.mark.parametrize("name", [*ANY_SCALE, *NEAR_ONE])
@settings(max_examples=3)
@example(inputs=-12, results=-2, seed=0, probe="value")
@example(inputs=12, results=0, seed=0, probe="value")
@example(inputs=0, results=-12, seed=0, probe="gradient")
@example(inputs=0, results=12, seed=0, probe="gradient")
@given(
    inputs=st.floats(-12, 12),
    results=st.floats(-12, 12),
    seed=st.integers(0, 999),
    probe=st.sampled_from(["value", "gradient"]),
)
def test_right_spellings_pass_and_one_percent_fails_at_any_scale(
    checker, name, inputs, results, seed, probe
):
    shapes, *right = (ANY_SCALE | NEAR_ONE)[name]
    inputs = inputs if name in ANY_SCALE else 0
    # The reference has to stay within float32's range.
    inputs *= 0.9 if name == "a network" else 1
    results = results if abs(inputs) < 4 else -math.copysign(abs(results) / 6, inputs)
    reference, *others = (times(10**results, function) for function in right)
    verdict = checker(reference, draws(*shapes, scale=10**inputs, seed=seed), probe)
    assert [verdict(other) for other in others] == [""] * len(others)
    assert verdict(times(1.01, reference)) and verdict(times(0, reference))


def test_small_weights_hide_neither_zeros_nor_a_missing_relu(checker):
    verdict = checker(mlp, [(x, a / 1e4, b / 1e4) for x, a, b in draws(*MLP_SHAPES)])
    assert verdict(times(0, mlp)) and verdict(lambda x, a, b: x @ a @ b)


@pytest.mark.parametrize("peak", [2e-5, 1e-20, 1e20])
def test_a_schedule_in_python_floats(checker, peak):
    def rate(step):
        return peak * (step / 10 if step < 10 else (1 + math.cos(math.pi * (step - 10) / 90)) / 2)

    def other(step):
        return step / 10 * peak if step < 10 else math.cos((step - 10) * math.pi / 180) ** 2 * peak

    steps = [(0,), (3,), (10,), (55,), (99,), (100,)]
    verdict = checker(rate, steps)
    assert not verdict(other) and verdict(times(0.85, rate)) and verdict(times(1.001, rate))
    verdict = checker(lambda n: [*map(rate, range(n + 1))], steps)
    assert not verdict(lambda n: [*map(other, range(n + 1))])
    assert verdict(lambda n: [0.99 * rate(step) for step in range(n + 1)])


TOGETHER = {
    "a dict": lambda large, small: {"large": large, "small": small},
    "a tuple of floats": lambda large, small: (large.sum().item(), small.sum().item()),
    "a stack": lambda large, small: torch.stack([large, small]),
    "columns": lambda large, small: torch.stack([large, small], -1),
    "one vector": lambda large, small: torch.cat([large, small]),
}


@pytest.mark.parametrize("join", TOGETHER.values(), ids=TOGETHER)
@pytest.mark.parametrize("gap", [1e4, 1e20])
def test_a_small_result_beside_a_large_one(checker, join, gap):
    verdict = checker(lambda x: join(x * gap**0.5, x / gap**0.5), draws((None,)))
    assert not verdict(lambda x: join(x / gap**-0.5, x * gap**-0.5))
    assert "should be" in verdict(lambda x: join(x * gap**0.5, 1.01 * x / gap**0.5))


def test_an_error_that_shows_only_on_a_checks_tiny_cases(checker):
    verdict = checker(torch.norm, draws((3,)) + draws((3,), scale=1e-9))
    assert verdict(lambda x: (x @ x + 1e-16).sqrt()) and not verdict(lambda x: (x @ x).sqrt())


def test_tiny_inputs_among_usual_ones_do_not_fail_a_sound_tanh(checker):
    cases = draws((3,)) + draws((3,), scale=1e-20) + [(torch.tensor([1e-30, 1e-9, 2.0]),)]
    assert not checker(torch.tanh, cases)(NEAR_ONE["a tanh"][2])


def test_a_position_that_is_always_saturated(checker):
    cases = [(torch.tensor([-size, 0.0, size]),) for size in map(float, range(20, 28))]
    assert not checker(torch.sigmoid, cases)(lambda x: (1 + (x / 2).tanh()) / 2)


def test_a_loss_that_every_input_saturates(checker):
    verdict = checker(functional.logsigmoid, [(torch.tensor([float(x)]),) for x in range(20, 28)])
    assert not verdict(lambda x: -(1 + (-x).exp()).log()) and verdict(lambda x: x * 0 - 1e-4)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e18])
def test_a_small_step_counts_at_any_scale(checker, scale):
    cases = [(weight * scale, slope) for weight, slope in draws((None,), (None,))]
    verdict = checker(lambda w, g: w - 1e-3 * scale * g / (g.abs() + 1e-8), cases)
    assert not verdict(lambda w, g: w - 1e-3 * scale * g.sign()) and verdict(lambda w, g: w)


def test_a_result_that_is_zero_in_truth(checker):
    verdict = checker(lambda x: 1 - x.softmax(0).sum(), draws((7,)))
    assert not verdict(lambda x: 1 - (x.exp() / x.exp().sum()).sum()) and verdict(lambda x: x[0])
    verdict = checker(lambda n: 1 - sum([1 / n] * n), [(n,) for n in range(1, 20)])
    assert not verdict(lambda n: 1 - n * (1 / n)) and verdict(lambda n: 1e-3)


def test_a_position_that_is_zero_in_truth(checker):
    def moments(centre):
        return lambda x: np.array([centre(x).mean(), np.abs(centre(x)).mean()])

    for seed in range(10):
        cases = [(x.numpy(),) for [x] in draws((7,), seed=seed, dtype=torch.float64)]
        verdict = checker(moments(lambda x: x - x.mean()), cases)
        assert not verdict(moments(lambda x: x - (x / 7).sum()))
        assert verdict(moments(lambda x: x - 0.99 * x.mean()))


def test_a_loop_that_other_inputs_would_keep_going_is_recorded(checker):
    def halvings(x):
        while not 0.01 < x < 1:
            x = x / 2
        return x

    assert checker(halvings, [(0.5,), (3.0,), (7.0,)])(lambda x: x)


def test_an_angle_needs_no_magnitude_and_magnitude_still_widens(checker):
    cases = [(torch.arange(n, n + 9),) for n in range(9000, 9900, 100)]
    verdict = checker(lambda n: (n * 0.37).sin(), cases)
    assert not verdict(lambda n: (n / (1 / 0.37)).sin()) and verdict(lambda n: (n * 0.3701).sin())
    verdict = checker(lambda n: (n.double() * 0.37).sin().float(), cases)
    assert not verdict(lambda n: (n * 0.37).sin())
    assert checker(torch.exp, draws((3,)))(lambda x: x.exp() + 0.01)
    assert not checker(torch.exp, draws((3,)), magnitude=lambda inputs: 1e4)(
        lambda x: x.exp() + 0.01
    )


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_a_law_has_the_scale_of_its_observation(checker, scale):
    _, reference, *others = ANY_SCALE["terms that cancel"]
    verdict = checker(reference, draws((None, 6), scale=scale), law="is_centred")
    assert not any(map(verdict, others)) and verdict(lambda x: x - 0.9 * x.mean(-1, keepdim=True))


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_a_gradient_by_hand_far_from_one(checker, scale):
    verdict = checker(
        lambda x: {"inputs": [2 * x]},
        draws((None,), scale=scale),
        gradient_of=lambda solution, inputs: inputs[0].square().sum(),
    )
    assert not verdict(lambda x: {"inputs": [x + x]}) and verdict(lambda x: {"inputs": [2.02 * x]})


def rms_norm(x):
    return (x.float() * (x.float().square().mean(-1, True) + 1e-5).rsqrt()).to(x.dtype)


@pytest.mark.parametrize(("dtype", "wrong"), [(torch.float16, 1.01), (torch.bfloat16, 1.1)])
@pytest.mark.parametrize("probe", ["value", "gradient"])
def test_the_bound_follows_a_narrow_dtype(checker, dtype, wrong, probe):
    verdict = checker(rms_norm, draws((None, 8), dtype=dtype), probe)
    assert not verdict(lambda x: x / (x * x).mean(-1, True).add(1e-5).sqrt())
    assert not verdict(times(1 + torch.finfo(dtype).eps, rms_norm))
    assert verdict(times(wrong, rms_norm))


@pytest.mark.parametrize("probe", ["value", "gradient"])
def test_complex_numbers_are_values(checker, probe):
    cases = [(torch.complex(a, b), a) for a, b in draws((None,), (None,))]
    verdict = checker(lambda z, angle: z * torch.polar(torch.ones_like(angle), angle), cases, probe)
    assert not verdict(lambda z, angle: z * (1j * angle).exp())
    assert "should be" in verdict(lambda z, angle: z * (-1j * angle).exp())
    verdict = checker(lambda z: z * z, [(1 + 2j,), (0.5j,)])
    assert not verdict(lambda z: z**2) and verdict(lambda z: z * z.conjugate())


def test_bfloat16_is_told_from_float32(checker):
    verdict = checker(lambda x: x.bfloat16(), draws((3,)), "dtype")
    assert "should have dtype bfloat16, but it has float32" in verdict(
        lambda x: x.bfloat16().float()
    )


def test_computing_float64_in_float32_loses_the_dtype_check(checker):
    def norm(x):
        return functional.layer_norm(x, [3])

    cases = draws((None, 3), (3,))
    verdict = checker(lambda x, w: norm(x) * w, cases, "dtype")
    assert "rounds `inputs` to float32" in verdict(lambda x, w: (norm(x.float()) * w.float()).to(x))
    assert not verdict(lambda x, w: norm(x) * w * torch.tensor(3.0).sqrt() / 3**0.5)
    assert not checker(lambda x, w: norm(x) * w, cases)(lambda x, w: norm(x.float()) * w)
