"""What a student waits for."""

import statistics
import subprocess
import sys
import time
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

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

    title, waits = assignment.config().exercises[exercise].title, []
    with subprocess.Popen(
        [GRADEPROP, "test", "--watch"], cwd=file.parent, stdout=subprocess.PIPE
    ) as watcher:
        assert watcher.stdout
        lines = (line.decode() for line in watcher.stdout)
        for save in range(_SAVES):
            next(line for line in lines if line.startswith("Watching"))
            time.sleep(0.3)
            edited = source.replace(f"def {function}(", f"def {function}({' ' * (save + 1)}")
            started = time.perf_counter()
            file.write_text(edited, encoding="utf-8")
            next(line for line in lines if line.startswith("✓") and title in line)
            waits.append(time.perf_counter() - started)
        watcher.terminate()
    warm = statistics.median(waits)
    times = f"save to verdict {warm:.2f} s, cold pytest {cold:.2f} s"
    return f"{exercise}: {times}: {cold / warm:.0f} times faster"


def help_against_torch() -> Iterator[str]:
    ours = seconds_of(lambda: _run([GRADEPROP, "--help"]), 5)
    torch = seconds_of(lambda: _run([sys.executable, "-c", "import torch"]), 5)
    yield f"gradeprop --help {ours:.2f} s, import torch {torch:.2f} s: {ours / torch:.2f} of it"
