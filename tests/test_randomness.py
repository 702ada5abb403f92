"""Random functions: judged by laws and by distribution, whatever generator they use."""

import math
from statistics import NormalDist

import numpy as np
import pytest
from harness import copy_of, edit, gradeprop, lost, recording_of, warm_grader, write_files
from msgspec.structs import replace

from gradeprop.chance import FALSE_ALARM, has_distribution, has_frequencies, has_rate
from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import submission_of_source
from gradeprop.sandbox.trusted_launcher import TrustedLauncher

COURSE = {
    "reference/seed": "fixed",
    "reference/noise/noise.py": """
import torch


def dropout(x, p):
    # BEGIN SOLUTION
    return x * (torch.rand_like(x) >= p) / (1 - p)
    # END SOLUTION


def sample(probabilities, count):
    # BEGIN SOLUTION
    return torch.multinomial(probabilities, count, replacement=True)
    # END SOLUTION
""",
    "reference/noise/mistakes.py": """
from gradeprop import mistakes_in

in_dropout = mistakes_in("dropout")
MISTAKES = [
    in_dropout("keeps", "p is the chance to keep.", {">= p": "< p"}),
    in_dropout("unscaled", "Nothing is scaled.", {" / (1 - p)": ""}),
    in_dropout("detached", None, {"return x *": "return x.detach() *"}),
]
""",
    "assignments/noise/assignment.toml": """
title = "Noise"
packages = ["torch", "numpy"]
[exercises.dropout]
title = "Dropout"
[exercises.sample]
title = "Sampling"
""",
    "assignments/noise/test_noise.py": '''
import numpy as np
import torch

from gradeprop import check, floats
from gradeprop.chance import has_frequencies, has_rate

RATES = [{"p": p} for p in (0.1, 0.3)]
SMALL = [{"x": floats([[1, -2, 3, 4]] * 9), "p": p} for p in (0.25, 0.5)]


def at_its_rate(dropped, p):
    return has_rate(dropped, 120_000, p, of="dropped values")


@check("dropout", cases=RATES, points=30, law=at_its_rate)
def test_rate(solution, p):
    """Each value is dropped with probability p."""
    return int((solution.dropout(torch.ones(120_000), p) == 0).sum())


def is_scaled(y, x, p):
    return (y / x).max(), 1 / (1 - p)


@check("dropout", cases=SMALL, points=10, law=is_scaled, gradient=10, device=5, dtype=5)
def test_scale(solution, x, p):
    """The others are divided by 1 - p."""
    return solution.dropout(x, p)


def follows(counts, probabilities):
    return counts.sum() == 25_000 and has_frequencies(counts, probabilities)


@check("sample", cases=[{"probabilities": floats([0.5, 0, 0.3, 0.2])}], points=40, law=follows)
def test_sample(solution, probabilities):
    """Each outcome has its probability."""
    return np.bincount(solution.sample(probabilities, 25_000), minlength=4)
''',
}


def solution(uniform, dropout="x * (uniform(x.shape).to(x) >= p) / (1 - p)", top=""):
    return f"""
import random, secrets
import numpy as np, torch
{top}
def uniform(shape):
    n = int(np.prod(shape))
    return torch.as_tensor({uniform}).reshape(shape)
def dropout(x, p):
    return {dropout}
def sample(probabilities, count):
    edges = probabilities.double().cumsum(0)
    return torch.bucketize(uniform((count,)).double() * edges[-1], edges, right=True)
"""


BYTES = "np.frombuffer({}(4 * n), np.uint32) / 2**32"
RIGHT = {
    "torch": solution("torch.rand(n)"),
    "a new NumPy generator": solution("np.random.default_rng().random(n)"),
    "a new Random": solution(BYTES.format("random.Random().randbytes")),
    "a kept NumPy generator": solution("rng.random(n)", top="rng = np.random.default_rng()"),
    "NumPy's own": solution("np.random.rand(n)"),
    "a seeded torch generator": solution(
        "torch.rand(n, generator=seeded(torch.Generator()))",
        top="def seeded(g): g.seed(); return g",
    ),
    "the system's": solution(BYTES.format("secrets.token_bytes")),
}
OFF_BY_A_TENTH = "x * (uniform(x.shape).to(x) >= {} * p) / (1 - p)"


@pytest.fixture(scope="module")
def noise(once):
    return once("noise", lambda path: gradeprop("build", cwd=write_files(path, COURSE)))


@pytest.fixture(scope="module")
def grade(noise):
    with warm_grader(recording_of(noise, "noise")) as report:
        yield report


@pytest.mark.slow
def test_it_proves_itself(noise):
    assert "3 mistakes" in gradeprop("verify", cwd=noise)


@pytest.mark.slow
@pytest.mark.parametrize("generator", RIGHT)
def test_any_generator_passes_and_a_wrong_rate_gets_the_same_verdict_every_time(grade, generator):
    assert lost(grade(RIGHT[generator])) == {}
    wrong = RIGHT[generator].replace(">= p)", ">= 1.1 * p)")
    first, second = lost(grade(wrong)), lost(grade(wrong))
    assert first == second and list(first) == ["test_rate"]
    assert "The share of dropped values is 0.1" in first["test_rate"]


@pytest.mark.slow
def test_three_generators_pass_on_1000_seeds_and_a_rate_that_is_off_by_a_tenth_fails(noise):
    recording = recording_of(noise, "noise")
    rates = [check for check in recording.checks if check.id in ("test_rate", "test_sample")]
    launcher = TrustedLauncher(recording.setup)

    def statuses(source, checks, seeds):
        with Judge(recording, launcher, submission_of_source(source, recording)) as judge:
            reseeded = (replace(c, kinds=c.kinds | {"random": s}) for s in seeds for c in checks)
            results = list(map(judge.try_cases, reseeded))
        assert len({result.nearness for result in results}) > len(seeds) / 4
        return {result.status for result in results}

    one_case = [replace(check, cases=check.cases[-1:], mistakes=[]) for check in rates]
    for source in list(RIGHT.values())[:3]:
        assert statuses(source, one_case, range(1000)) == {"passed"}
    for factor in (0.9, 1.1):
        wrong = solution("torch.rand(n)", OFF_BY_A_TENTH.format(factor))
        assert statuses(wrong, rates[:1], range(50)) == {"failed"}
    launcher.close()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dropout", "check", "message"),
    [
        ("x * (uniform(x.shape).to(x) < p) / (1 - p)", "test_rate", "p is the chance to keep"),
        ("x * (uniform(x.shape).to(x) >= p)", "test_scale", "Nothing is scaled"),
        ("x * (uniform(x.shape) >= p) / (1 - p)", "test_scale_device", "would fail on a GPU"),
        ("(x * (uniform(x.shape).to(x) >= p) / (1 - p)).float()", "test_scale_dtype", "float64"),
        ("x.data * (uniform(x.shape).to(x) >= p) / (1 - p)", "test_scale_gradient", "No gradient"),
        (
            "x + (x * (uniform(x.shape).to(x) >= p) / (1 - p) - x).detach()",
            "test_scale_gradient",
            "is not the slope of your result",
        ),
    ],
)
def test_a_mistake_is_told_in_another_generator_than_the_staffs(grade, dropout, check, message):
    failures = lost(grade(solution("np.random.default_rng().random(n)", dropout)))
    assert list(failures) == [check] and message in failures[check]


@pytest.mark.slow
def test_a_kept_generator_that_repeats_by_chance_has_no_wrong_slope(noise):
    recording = recording_of(noise, "noise")
    [check] = [check for check in recording.checks if check.id == "test_scale_gradient"]
    # One draw for the whole tensor, so that two calls often agree.
    dropout = "x * (rng.random() >= p) / (1 - p)"
    source = solution("None", dropout, top="rng = np.random.default_rng(0)")
    launcher = TrustedLauncher(recording.setup)
    with Judge(recording, launcher, submission_of_source(source, recording)) as judge:
        reseeded = (replace(check, kinds=check.kinds | {"random": seed}) for seed in range(1, 40))
        assert {judge.try_cases(own).status for own in reseeded} == {"passed"}
    launcher.close()


@pytest.mark.slow
def test_an_unforeseen_bug_gets_its_line_and_no_name(grade):
    [text] = lost(grade(RIGHT["torch"].replace(">= p)", ">= p * p)"))).values()
    assert "Look at line 9" in text and "Likely mistake" not in text


@pytest.mark.slow
def test_without_a_law_a_random_reference_is_refused(noise, tmp_path):
    course = copy_of(noise, tmp_path / "course")
    edit(course / "assignments/noise/test_noise.py", ", law=at_its_rate", "")
    assert "Judge a random function by a `law`" in gradeprop("build", cwd=course, code=2)


@pytest.mark.parametrize("trials", [1, 7, 60, 400])
@pytest.mark.parametrize("rate", [0.001, 0.1, 0.5, 0.93])
def test_the_exact_chance_of_a_false_alarm_is_under_the_stated_one(trials, rate):
    refused = [count for count in range(trials + 1) if not has_rate(count, trials, rate)]
    chance = sum(math.comb(trials, k) * rate**k * (1 - rate) ** (trials - k) for k in refused)
    assert chance < FALSE_ALARM and (refused or trials < 60)


def test_what_cannot_happen_is_refused_at_once():
    assert has_rate(0, 9, 0) and has_rate(9, 9, 1)
    assert not has_rate(1, 10**6, 0) and not has_rate(11, 10, 0.9) and not has_rate(np.nan, 9, 0.5)
    assert "Outcome 1 has" in has_frequencies([500, 1, 499], [0.5, 0, 0.5]).reason
    assert not has_frequencies([0, 0], [0.5, 0.5])


def test_a_distribution_is_told_from_its_neighbours():
    rng, cdf = np.random.default_rng(0), NormalDist().cdf
    assert has_distribution(rng.normal(size=20_000), cdf)
    for wrong in (rng.normal(0, 1.1, 20_000), rng.uniform(-1.73, 1.73, 20_000), [np.nan] * 99):
        assert not has_distribution(wrong, cdf)
