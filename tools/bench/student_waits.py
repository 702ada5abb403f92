"""What a student waits for."""

import statistics
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from explanations.wrong_functions import samples_of

from bench.setting import GRADEPROP, seconds_of
from gradeprop.recorder.course import Assignment
from gradeprop.recorder.reference import Reference
from gradeprop.staff.publish import publish

_SAVES = 7
_run = partial(subprocess.run, capture_output=True, check=True)


def watch_against_pytest(
    assignment: Assignment, exercise: str, function: str, scratch: Path
) -> str:
    published = publish(assignment, scratch)
    zipfile.ZipFile(published.folder / "handout.zip").extractall(scratch / "student")
    file = scratch / "student" / assignment.name / assignment.stubs_file.name
    source = Reference(assignment.reference_file).solution()
    file.write_text(source, encoding="utf-8")
    checks = [c for c in published.grader.checks if c.exercise == exercise and not c.hidden]
    selected = [f"test_{file.name}::{check.id}" for check in checks]
    cold = seconds_of(lambda: _run([sys.executable, "-m", "pytest", *selected], cwd=file.parent), 3)

    title = assignment.config().exercises[exercise].title
    with subprocess.Popen(
        [GRADEPROP, "test", "--watch"], cwd=file.parent, stdout=subprocess.PIPE
    ) as watcher:
        assert watcher.stdout
        lines = (line.decode() for line in watcher.stdout)

        def wait(edited: str, is_awaited: Callable[[str], bool]) -> float:
            next(line for line in lines if line.startswith("Watching"))
            time.sleep(0.3)
            started = time.perf_counter()
            file.write_text(edited, encoding="utf-8")
            next(filter(is_awaited, lines))
            return time.perf_counter() - started

        header = f"def {function}("
        spaced = [source.replace(header, header + " " * (save + 1)) for save in range(_SAVES)]
        right = [wait(text, lambda line: line.startswith("✓") and title in line) for text in spaced]
        samples = samples_of("tuning", assignment.name, source)
        own = [sample.source for sample in samples if sample.function == function]
        wrong = [wait(text, lambda line: "Step through it" in line) for text in own]
        watcher.terminate()
    warm, explained = map(statistics.median, (right, wrong))
    times = f"save to verdict {warm:.2f} s, to an explanation {explained:.2f} s"
    ratios = f"{cold / warm:.0f} and {cold / explained:.0f} times faster"
    slowest = f"{cold / max(wrong):.0f} for the slowest of {len(wrong)} explanations"
    return f"{exercise}: {times}, cold pytest {cold:.2f} s: {ratios}; {slowest}"


def help_against_torch() -> Iterator[str]:
    ours = seconds_of(lambda: _run([GRADEPROP, "--help"]), 5)
    torch = seconds_of(lambda: _run([sys.executable, "-c", "import torch"]), 5)
    yield f"gradeprop --help {ours:.2f} s, import torch {torch:.2f} s: {ours / torch:.2f} of it"
