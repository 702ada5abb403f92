"""Fitting `locating.weighing.WEIGHTS`: a conditional logit over each sample's statements."""

import contextlib
import resource
import signal
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from bench.setting import bench_assignment
from msgspec.structs import replace

from explanations.wrong_functions import Sample, first_failed_exercise, samples_of
from gradeprop.judge.explaining import BUDGET
from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import submission_of_source
from gradeprop.judge.session import Session
from gradeprop.locating import finding
from gradeprop.locating.functions import OutOfSteps
from gradeprop.model.messages import Explain, Load
from gradeprop.model.solution import write_files
from gradeprop.recorder.build import Built, build
from gradeprop.sandbox.trusted_launcher import TrustedLauncher
from gradeprop.worker.observing import Libraries
from gradeprop.worker.serving import Runner

# Each statement of a sample: its facts, and whether it is at fault.
Rows = list[tuple[dict[str, float], bool]]

# Few samples show these, so their weights start from what the facts mean.
_PRIOR = {
    "crash": 4,
    "modified": 6,
    "non_finite": 4,
    "cuts_graph": 4,
    "loses_dtype": 3,
    "endless": 3,
}
_PULL, _PULL_TO_PRIOR = 0.35, 3
_STEPS, _RATE = 3000, 0.004
# No watchdog ends an edit that runs away here.
_SECONDS_FOR_A_SAMPLE, _MEMORY_BYTES = 4, 2 * 2**30


def rows_of(name: str) -> list[Rows]:
    """The facts never leave a worker, so this process is one."""
    built = build(bench_assignment(name))
    requests = list(_requests(built))
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    signal.signal(signal.SIGALRM, mock.Mock(side_effect=OutOfSteps))
    runner, found = Runner(Libraries(built.public.setup)), []
    for sample, request in requests:
        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.object(finding, "most_likely") as choose,
        ):
            choose.return_value = None
            write_files({f"{name}.py": sample.source.encode()}, Path(folder))
            runner.handle(Load(folder, name, own=(f"{name}.py",)))
            signal.alarm(_SECONDS_FOR_A_SAMPLE)
            with contextlib.suppress(OutOfSteps):
                runner.handle(replace(request, budget=BUDGET))
            signal.alarm(0)
        facts = choose.call_args.args[0] if choose.called else {}
        found.append(
            [
                (own, not sample.faulty.isdisjoint(range(s.line, s.last_line + 1)))
                for s, own in facts.items()
            ]
        )
    return found


def _requests(built: Built) -> Iterator[tuple[Sample, Explain]]:
    public = built.public
    with contextlib.closing(TrustedLauncher(public.setup)) as launcher:
        for sample in samples_of("tuning", public.name, built.reference.solution()):
            with (
                Judge(public, launcher, submission_of_source(sample.source, public)) as judge,
                mock.patch.object(Session, "_ask_to_explain", return_value=None) as ask,
            ):
                if report := first_failed_exercise(judge, sample.function):
                    judge.explain(report)
            if ask.called:
                yield sample, ask.call_args.args[0]


def fit(samples: list[Rows]) -> dict[str, float]:
    """It makes the faulty statements, together, as likely as it can."""
    samples = [rows for rows in samples if any(is_faulty for _, is_faulty in rows)]
    rows = [(n, facts, is_faulty) for n, own in enumerate(samples) for facts, is_faulty in own]
    names = sorted({name for _, facts, _ in rows for name in facts} | _PRIOR.keys())
    table = np.array([[facts.get(name, 0) for name in names] for _, facts, _ in rows], float)
    owners, faulty = np.array([row[0] for row in rows]), np.array([row[2] for row in rows])
    prior = np.array([_PRIOR.get(name, 0) for name in names], float)

    def chances(odds: Any) -> Any:
        return odds / np.bincount(owners, odds)[owners]

    weights, pull = prior.copy(), np.where(prior, _PULL_TO_PRIOR, _PULL)
    for _ in range(_STEPS):
        odds = np.exp(table @ weights)
        weights += _RATE * (
            table.T @ (chances(odds * faulty) - chances(odds)) - pull * (weights - prior)
        )
    return {name: round(float(w), 1) for name, w in zip(names, weights) if round(w, 1)}
