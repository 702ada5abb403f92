"""Using gradeprop as its users do: through commands, on files."""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from unittest import mock

import pytest
from locations import ROOT

from gradeprop.cli.app import main
from gradeprop.errors import CannotConfineError
from gradeprop.feedback.text import feedback
from gradeprop.judge import uploads
from gradeprop.judge.grading import grade
from gradeprop.judge.intake import take_in
from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment
from gradeprop.sandbox.plan import require_confinement
from gradeprop.sandbox.trusted_launcher import TrustedLauncher

GRADEPROP = Path(sys.executable).with_name("gradeprop")
ON_PATH = os.environ | {"PATH": f"{GRADEPROP.parent}{os.pathsep}{os.environ['PATH']}"}
SAMPLE_COURSE = ROOT / "tests" / "sample_course"
RIGHT = (SAMPLE_COURSE / "reference/tally/tally.py").read_text()


def _why_unconfined():
    try:
        require_confinement()
    except CannotConfineError as error:
        return f"not run: {error}"
    return ""


needs_confinement = pytest.mark.skipif(bool(_why_unconfined()), reason=_why_unconfined())


def run(*command, cwd, code=0, **options):
    """The command's output. It must exit with `code`, and never with a stack trace of ours."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        **options,
    )
    assert done.returncode == code, done.stdout[-6000:]
    assert "Traceback (most recent" not in done.stdout, done.stdout[-6000:]
    return done.stdout


def gradeprop(*arguments, cwd, code=0, **options):
    """In this process, unless it would load a solution here or the test needs another process."""
    if options or {"--fresh", "--explore", "regrade"} & set(arguments):
        return run(GRADEPROP, *arguments, cwd=cwd, code=code, **options)
    with (
        contextlib.chdir(cwd),
        contextlib.redirect_stdout(output := io.StringIO()),
        contextlib.redirect_stderr(output),
        mock.patch.object(sys, "argv", ["gradeprop", *map(str, arguments)]),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    assert (ending.value.code or 0) == code, output.getvalue()[-6000:]
    return output.getvalue()


def code_blocks(page, language, section=""):
    text = (ROOT / page).read_text(encoding="utf-8")
    if section:
        text = re.search(rf"(?ms)^#+ {section}$(.*?)(?=^## |\Z)", text)[1]
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def shown_commands(page, section=""):
    return "".join(code_blocks(page, "sh", section)).replace("\\\n", "").splitlines()


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def with_function(header, *body, base=RIGHT):
    """A solution in which one function is replaced."""
    return f"{base}\n\ndef {header}:\n" + "".join(f"    {line}\n" for line in body)


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def copy_of(course, target):
    return Path(shutil.copytree(course, target, ignore=shutil.ignore_patterns("__pycache__")))


def by_id(results):
    return {test["extra_data"]["id"]: test for test in results["tests"] if "extra_data" in test}


def failed(results):
    return {id for id, test in by_id(results).items() if test["status"] == "failed"}


def new_environment(folder, *, borrowed=False, python=sys.executable):
    """`borrowed` lends it this environment's libraries, but not gradeprop, to spare a download."""
    run(python, "-m", "venv", "--without-pip", folder, cwd="/")
    if borrowed:
        [packages] = folder.glob("lib/*/site-packages")
        for library in Path(sysconfig.get_path("purelib")).iterdir():
            if "gradeprop" not in library.name and library.name != "__pycache__":
                (packages / library.name).symlink_to(library)
    return folder / "bin"


def pip(bin, *arguments, cwd):
    constraints = {"PIP_CONSTRAINT": str(ROOT / "requirements.txt")}
    command = [sys.executable, "-m", "pip", "--python", bin / "python", *arguments]
    return run(*command, cwd=cwd, env=os.environ | constraints)


@contextlib.contextmanager
def warm_grader(recording, launcher=None):
    """From a source, or files by name, to its report. One worker or fork server serves them all."""
    with launcher or contextlib.closing(TrustedLauncher(recording.setup)) as started:

        def report(files, **options):
            files = {f"{recording.name}.py": files} if isinstance(files, str) else files
            return grade(
                recording, started, take_in(lambda: listing_of(files), recording), **options
            )

        yield report


def listing_of(files):
    contents = {n: text.encode() if isinstance(text, str) else text for n, text in files.items()}
    return uploads.listing_of(contents)


def recording_of(course, name, edition="grader"):
    return getattr(build(Assignment(course, name)), edition)


def lost(report):
    """The checks that failed by themselves, with what the student is told."""
    own = (c for c in report.checks if c.status != "passed" and not (c.blocked_by or c.on_gpu))
    return {check.id: report.problem or feedback(check, reveal_hidden=True) for check in own}
