"""Using gradeprop as its users do: through commands, on files."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from locations import ROOT

from gradeprop.errors import CannotConfineError
from gradeprop.sandbox.plan import require_confinement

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


def gradeprop(*arguments, **options):
    return run(GRADEPROP, *arguments, **options)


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
