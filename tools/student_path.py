"""Walks a student's whole path, from the handout to the graded zip, on another Python or torch.
It installs the handout's wheel into that Python. It needs Linux, to grade the zip.
"""

import argparse
import shutil
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable
from pathlib import Path

from student_python import StepError, StudentPython
from student_steps import TEMPLATE_NAME, Walk

from gradeprop.recorder.course import assignments_of

ROOT = Path(__file__).resolve().parents[1]
SHOWN_LINES = 40


def main() -> None:
    parser = parser_for(__doc__, ROOT / ".gradeprop/venvs")
    parser.add_argument("--python", help="the student's Python; with --torch, the venv's base")
    parser.add_argument("--torch", metavar="VERSION", help="make a venv with it, such as '2.11.*'")
    options = parser.parse_args()
    if not (options.python or options.torch):
        parser.error("give --python, --torch or both")
    if not (found := shutil.which(options.python or sys.executable)):
        parser.error(f"{options.python} is not a program")
    # Not resolved: a venv's Python is a link to its base.
    python = StudentPython(Path(found).absolute())
    try:
        if options.torch:
            python = venv_with_torch(python, options.torch, options.cache.absolute())
        elif Path(python.run("-c", "import sys; print(sys.prefix)")).samefile(sys.prefix):
            parser.error("the handout's wheel would replace this checkout's own gradeprop")
    except StepError as error:
        raise SystemExit(str(error)) from None
    sys.exit(0 if walk_all(python, options.assignment) else 1)


def parser_for(description: str | None, cache: Path) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--assignment",
        nargs="+",
        choices=[TEMPLATE_NAME, *(assignment.name for assignment in assignments_of(ROOT))],
        default=[TEMPLATE_NAME],
        help=f"by default {TEMPLATE_NAME}, which `gradeprop new` writes",
    )
    parser.add_argument("--cache", type=Path, default=cache, help="keeps what is installed")
    return parser


def venv_with_torch(base: StudentPython, torch: str, cache: Path) -> StudentPython:
    version = base.run("-c", "import platform; print(platform.python_version())")
    folder = cache / f"python-{version}-torch-{torch.replace('*', 'x')}"
    print(f"Installing torch {torch} in {folder}, unless it is there", flush=True)
    if not (folder / "bin/pip").exists():
        base.run("-m", "venv", folder)
    python = StudentPython(folder / "bin/python")
    python.install(f"torch=={torch}")
    return python


def walk_all(python: StudentPython, names: list[str]) -> bool:
    """Whether every step passed. A failed step does not stop the later ones."""
    outcomes, versions = [], python.versions()
    for name in names:
        with tempfile.TemporaryDirectory(prefix="student-path-") as scratch:
            walk = Walk(python, name, ROOT, Path(scratch))
            outcomes.append(attempt(f"{name}: build and install", walk.prepare, versions))
            if outcomes[-1]:
                versions = python.versions()  # Installing may have brought torch.
                for label, step in walk.steps().items():
                    outcomes.append(attempt(f"{name}: {label}", step, versions))
    return all(outcomes)


def attempt(label: str, step: Callable[[], None], versions: str) -> bool:
    started, failure = time.monotonic(), ""
    try:
        step()
    except StepError as error:
        failure = str(error)
    seconds = time.monotonic() - started
    print(f"{'✗' if failure else '✓'} {label:<38}{seconds:4.0f} s  {versions}", flush=True)
    if failure:
        problem, *output = failure.splitlines()
        print(textwrap.indent("\n".join([problem, *output[-SHOWN_LINES:]]), "    "), flush=True)
    return not failure


if __name__ == "__main__":
    main()
