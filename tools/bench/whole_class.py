"""A class's throughput against the baselines, and how it scales."""

import json
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from memory import peak_megabytes

from bench.baselines import Baselines
from bench.classes import make_class, write_class
from bench.floor import seconds_alone
from bench.setting import seconds_of, start_regrade
from gradeprop.classroom.kept import KeptReports
from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment

CLASS_SIZE = 300
CORES = len(os.sched_getaffinity(0))
HEADER = [
    "assignment",
    "cases",
    f"{CLASS_SIZE} submissions",
    "usual stack ÷ ours",
    "the same, right code only",
    "Otter ÷ ours",
    "ours ÷ code alone",
    "explaining adds",
]
_FLOOR_SAMPLE = 60


def throughput(
    assignment: Assignment, scratch: Path, sample: int, with_otter: bool, *, once: bool
) -> list[str]:
    built = build(assignment)
    recording, members = built.grader, make_class(built, CLASS_SIZE)
    paths = write_class(members, assignment.name, scratch / "class")

    def regrade() -> None:
        if start_regrade(assignment, scratch / "class", scratch / "out").wait():
            raise SystemExit(f"{assignment.name}: regrade failed")

    before = seconds_of(regrade)
    results = [
        json.loads((scratch / "out/results" / f"{p.parent.name}.json").read_bytes()) for p in paths
    ]
    full = recording.config.total
    if any(
        member.is_right != (result["score"] == full) for member, result in zip(members, results)
    ):
        raise SystemExit(f"{assignment.name}: a verdict is wrong, so the timing means nothing")

    baselines = Baselines(assignment, recording, scratch / "baselines")
    usual = _core_seconds(baselines.usual, paths[:sample])
    otter = _core_seconds(baselines.otter, paths[:sample]) if with_otter else []
    for member, (_, score) in [*zip(members, usual), *zip(members, otter)]:
        if member.is_right and abs(score - full) > 1e-6:
            raise SystemExit(f"{assignment.name}: a baseline fails right code")
    passed = [
        {test["extra_data"]["id"] for test in result["tests"] if test["status"] == "passed"}
        for result in results
    ]
    sources = [member.source for member in members[:_FLOOR_SAMPLE]]
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        runs = [pool.submit(seconds_alone, recording, sources, passed) for _ in range(CORES)]
        alone = fmean(run.result() for run in runs)
    # A shared machine's speed drifts, so our side is timed before the others and after them.
    ours = before if once else fmean([before, seconds_of(regrade)])
    each = ours * CORES / CLASS_SIZE
    times = [result["execution_time"] for result in results]
    reports = [report for _, report in KeptReports(scratch / "out").all()]
    explaining = sum(r.seconds_explaining for r in reports) / sum(r.seconds for r in reports)
    each_right = (
        each * fmean(t for member, t in zip(members, times) if member.is_right) / fmean(times)
    )
    ratios = [
        fmean(seconds for seconds, _ in usual) / each,
        fmean(seconds for member, (seconds, _) in zip(members, usual) if member.is_right)
        / each_right,
    ]
    return [
        assignment.name,
        f"{sum(len(check.cases) for check in recording.checks):,}",
        f"{ours:.1f} s",
        *(f"{ratio:.0f}" for ratio in ratios),
        f"{fmean(seconds for seconds, _ in otter) / each:.0f}" if otter else "-",
        f"{each / (alone / _FLOOR_SAMPLE):.2f}",
        f"{explaining / (1 - explaining):.0%}",
    ]


def scaling(assignment: Assignment, scratch: Path) -> Iterator[str]:
    members, figures = make_class(build(assignment), 10 * CLASS_SIZE), []
    for size in (CLASS_SIZE, 10 * CLASS_SIZE):
        write_class(members[:size], assignment.name, scratch / str(size))
        started = time.perf_counter()
        peak = peak_megabytes(start_regrade(assignment, scratch / str(size), scratch / "out"), 0.5)
        figures.append((time.perf_counter() - started, peak))
        yield f"{size:,} submissions of {assignment.name}: {figures[-1][0]:.1f} s, {peak:.0f} MB"
    (short, small), (long, large) = figures
    yield f"{long / short:.1f} times the time, {large / small:.2f} times the peak memory"


def _core_seconds(grade: Callable[[Path], float], paths: list[Path]) -> list[tuple[float, float]]:
    """Each one's time and score, with as many running at once as there are cores."""

    def timed(path: Path) -> tuple[float, float]:
        started = time.perf_counter()
        score = grade(path)
        return time.perf_counter() - started, score

    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(timed, paths))
