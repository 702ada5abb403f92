"""A copy of the course with a fixed seed and no speed checks, and the commands to time in it."""

import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from gradeprop.model.report import total
from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment

ROOT = Path(__file__).parents[2]
GRADEPROP = Path(sys.executable).with_name("gradeprop")


def bench_assignment(name: str) -> Assignment:
    original, copy = Assignment(ROOT, name), Assignment(ROOT / ".gradeprop" / "bench", name)
    for folder in ("public_folder", "staff_folder"):
        unwanted = shutil.ignore_patterns("drawn", "__pycache__")
        shutil.copytree(
            getattr(original, folder), getattr(copy, folder), ignore=unwanted, dirs_exist_ok=True
        )
    (copy.root / "reference" / "seed").write_text("benchmark\n")
    config = copy.config_file.read_text(encoding="utf-8")
    if "[exercises.speed]" in config:
        points = total(
            check.points for check in build(copy).grader.checks if check.exercise != "speed"
        )
        config = config.replace("[exercises.speed]", "[exercises.speed]\ndrop = true")
        copy.config_file.write_text(
            re.sub(r"(?m)^total = .*", f"total = {points}", config), encoding="utf-8"
        )
    return copy


def seconds_of(action: Callable[[], object], repeats: int = 1) -> float:
    """The median wall-clock time."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def start_regrade(assignment: Assignment, submissions: Path, out: Path) -> subprocess.Popen[bytes]:
    shutil.rmtree(out, ignore_errors=True)
    command = [GRADEPROP, "regrade", assignment.name, submissions, "--out", out]
    return subprocess.Popen(command, cwd=assignment.root, stdout=subprocess.DEVNULL)  # type: ignore[arg-type]
