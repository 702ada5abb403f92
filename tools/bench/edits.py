"""What a TA waits for after editing one check, against starting from cold."""

import ast
import itertools
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.classes import make_class, write_class
from bench.setting import GRADEPROP, seconds_of
from bench.whole_class import CLASS_SIZE
from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment

HEADER = [
    "assignment",
    "cold `build`",
    "÷ after an edit",
    "`--watch` ÷ `import torch`",
    "the same, to the last line",
    "cold `regrade`",
    "÷ after an edit",
    "÷ after a README edit",
]
# So many checks, evenly spread over the file, are edited in turn. The figures are their median.
_EDITS = 5
# A TA reads the last verdict before saving again. Meanwhile the next build's process starts.
_PAUSE_SECONDS = 3


def after_edits(original: Assignment, scratch: Path) -> list[str]:
    for folder in (original.public_folder, original.staff_folder):
        unwanted = shutil.ignore_patterns("drawn")
        shutil.copytree(folder, scratch / folder.relative_to(original.root), ignore=unwanted)
    assignment = Assignment(scratch, original.name)
    shutil.copy(original.seed_file, assignment.seed_file)
    numbers = itertools.count()

    def command(*arguments: str) -> Callable[[], object]:
        line = [str(GRADEPROP), arguments[0], assignment.name, *arguments[1:]]
        return partial(subprocess.run, line, cwd=scratch, check=True, capture_output=True)

    building, regrading = command("build"), command("regrade", "class", "--out", "out")
    cold_build = seconds_of(building)
    write_class(make_class(build(assignment), CLASS_SIZE), assignment.name, scratch / "class")
    cold_regrade, builds, regrades = seconds_of(regrading), [], []
    for position in range(_EDITS):
        _edit_check(assignment, position, next(numbers))
        builds.append(seconds_of(building))
        regrades.append(seconds_of(regrading))
    with (assignment.public_folder / "README.md").open("a") as readme:
        readme.write("\nOne more line.\n")
    after_readme = seconds_of(regrading)
    waits = _waits_under_watch(assignment, lambda n: _edit_check(assignment, n, next(numbers)))
    torch = seconds_of(partial(subprocess.run, [sys.executable, "-c", "import torch"]), 5)
    return [
        assignment.name,
        f"{cold_build:.0f} s",
        f"{cold_build / statistics.median(builds):.1f}",
        *(f"{statistics.median(some) / torch:.2f}" for some in zip(*waits)),
        f"{cold_regrade:.0f} s",
        f"{cold_regrade / statistics.median(regrades):.1f}",
        f"{cold_regrade / after_readme:.0f}",
    ]


def _edit_check(assignment: Assignment, position: int, number: int) -> None:
    """A new statement in its function, so that every solution has to run it again."""
    lines = assignment.public_checks_file.read_text(encoding="utf-8").split("\n")
    functions = (
        node for node in ast.parse("\n".join(lines)).body if isinstance(node, ast.FunctionDef)
    )
    checks = [f for f in functions if f.name.startswith("test_") and "speed" not in f.name]
    check = checks[(2 * position + 1) * len(checks) // (2 * _EDITS)]
    lines.insert(check.body[1].lineno - 1, f"    edit = {number}")
    assignment.public_checks_file.write_text("\n".join(lines), encoding="utf-8")


def _waits_under_watch(
    assignment: Assignment, edit: Callable[[int], None]
) -> list[tuple[float, float]]:
    """For the edited exercise's verdict, and for the whole assignment's."""
    command, waits = [str(GRADEPROP), "verify", assignment.name, "--watch"], []
    with subprocess.Popen(command, cwd=assignment.root, stdout=subprocess.PIPE) as watcher:
        assert watcher.stdout
        lines = (line.decode() for line in watcher.stdout)
        for position in range(_EDITS):
            next(line for line in lines if line.startswith("Watching"))
            time.sleep(_PAUSE_SECONDS)
            started = time.perf_counter()
            edit(position)
            verdicts = (line for line in lines if line.startswith(("✓", "✗", "Watching")))
            times = [
                time.perf_counter() - started
                for line in itertools.islice(verdicts, 2)
                if line[0] == "✓"
            ]
            if len(times) < 2:
                watcher.terminate()
                raise SystemExit(f"{assignment.name}: verify failed, so the timing means nothing")
            waits.append((times[0], times[1]))
        watcher.terminate()
    return waits
