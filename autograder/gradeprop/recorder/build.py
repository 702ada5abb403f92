"""An assignment's recordings, made on demand and cached by content."""

import functools
import importlib.metadata
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from gradeprop.errors import AuthoringError, GradepropError
from gradeprop.files import PACKAGE_FOLDER, digest, write_atomically
from gradeprop.model.manifest import GRADER_FILE
from gradeprop.model.recording import Recording, read_recording
from gradeprop.recorder.course import Assignment, files_in
from gradeprop.recorder.reference import Reference
from gradeprop.sandbox.connection import WORKER_ENVIRONMENT


class Built(NamedTuple):
    public: Recording
    grader: Recording


def build(assignment: Assignment) -> Built:
    stubs = Reference(assignment.reference_file).stubs()
    cache, key_file = assignment.cache_folder, assignment.cache_folder / "key"
    if not key_file.exists() or key_file.read_bytes() != _cache_key(assignment).encode():
        key_file.unlink(missing_ok=True)
        _record(assignment, [assignment.secret_seed()], cache)
        write_atomically(key_file, _cache_key(assignment).encode())
    public, grader = cache / "public", cache / "0"
    texts = (content.replace(b"\r\n", b"\n") for content in assignment.public_files().values())
    version = digest([public.read_bytes(), stubs.encode(), *texts])
    identity = digest([grader.read_bytes(), version.encode(), engine_digest().encode()])
    return Built(
        *(
            msgspec.structs.replace(read_recording(path), build=name, handout_version=version)
            for path, name in ((public, version), (grader, identity))
        )
    )


def graders_for(assignment: Assignment, seeds: Sequence[str]) -> Iterator[Recording]:
    """What the grader would be under other secret seeds. Nothing of them is kept."""
    if seeds:
        with tempfile.TemporaryDirectory(dir=assignment.cache_folder) as folder:
            _record(assignment, [assignment.secret_seed(), *seeds], Path(folder))
            yield from (read_recording(Path(folder, str(n))) for n in range(1, len(seeds) + 1))


def _record(assignment: Assignment, seeds: list[str], out: Path) -> None:
    assignment.cache_folder.parent.mkdir(mode=0o700, exist_ok=True)
    out.mkdir(exist_ok=True)
    (out / "error").unlink(missing_ok=True)
    job = {"root": str(assignment.root), "name": assignment.name, "seeds": seeds, "out": str(out)}
    finished = subprocess.run(
        [sys.executable, "-P", "-B", "-Wignore", "-m", "gradeprop.recorder.process"],
        input=msgspec.json.encode(job),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        # Not the workers' hash seed, so that `verify` catches a reference that depends on it.
        env=os.environ | WORKER_ENVIRONMENT | {"PYTHONHASHSEED": "1"},
        check=False,
    )
    if (out / "error").exists():
        raise GradepropError((out / "error").read_text(encoding="utf-8"))
    if finished.returncode:
        log = finished.stderr.decode(errors="replace")
        own_lines = re.findall(
            rf'File "({re.escape(str(assignment.staff_folder))}.*)", line (\d+)', log
        )
        if "Timeout (" in log and own_lines:
            problem = "this never finishes; if it is a mistake, mark it times_out=True"
            raise AuthoringError(":".join(own_lines[0]), problem)
        raise GradepropError(f"recording {assignment.name} stopped:\n{log[-3000:]}")


def _cache_key(assignment: Assignment) -> str:
    """Of all that a recording depends on and of the cache itself, so that damage rebuilds it."""
    unread = [
        assignment.stubs_file,
        assignment.history_file,
        *(assignment.public_folder / name for name in ("experiment.py", "README.md")),
        *assignment.right_solutions(),
    ]
    cached = (assignment.cache_folder / name for name in ("public", "0", GRADER_FILE))
    files = {path.name: path for path in cached if path.exists()}
    for folder in (assignment.public_folder, assignment.staff_folder):
        files |= {f"{folder.parent.name}/{name}": path for name, path in files_in(folder).items()}
    files = {name: path for name, path in files.items() if path not in unread}
    versions = [v for package in assignment.config().packages for v in _versions(package)]
    labels = [assignment.secret_seed(), sys.version, engine_digest(), *versions, *files]
    return digest([*map(os.fsencode, labels), *map(Path.read_bytes, files.values())])


def _versions(package: str) -> list[str]:
    return [found.version for found in importlib.metadata.distributions(name=package)]


@functools.cache
def engine_digest() -> str:
    """Changes with any of gradeprop's code that a recording or a verdict depends on."""
    paths = sorted(PACKAGE_FOLDER.glob("*/*.py")) + sorted(PACKAGE_FOLDER.glob("*.py"))
    return digest(path.read_bytes().replace(b"\r\n", b"\n") for path in paths)
