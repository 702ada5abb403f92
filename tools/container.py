"""Gradescope's /autograder folder, laid out anywhere from a built autograder.zip."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jsonschema

SCHEMA = json.loads(Path(__file__).with_name("results.schema.json").read_bytes())
MAX_RESULTS_BYTES = 1_000_000
METADATA = {
    "id": 1,
    "created_at": "2027-03-01T23:58:00.000000-08:00",
    "assignment": {"due_date": "2027-03-01T23:59:00.000000-08:00", "late_due_date": None},
    "users": [{"id": 1, "name": "Student 1", "email": "student1@example.edu", "sid": None}],
    "previous_submissions": [],
}


class Container:
    def __init__(self, root: Path, autograder_zip: Path) -> None:
        self.root = root
        self.source, self.submission = root / "source", root / "submission"
        self.results_file = root / "results" / "results.json"
        with zipfile.ZipFile(autograder_zip) as archive:
            archive.extractall(self.source)
            mode = archive.getinfo("run_autograder").external_attr >> 16
        # Gradescope runs a copy.
        Path(shutil.copy(self.source / "run_autograder", root)).chmod(mode)

    def upload(self, files: Mapping[str, str | bytes], metadata: object = METADATA) -> None:
        for folder in (self.submission, self.results_file.parent):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        for name, content in files.items():
            (self.submission / name).parent.mkdir(parents=True, exist_ok=True)
            data = content.encode() if isinstance(content, str) else content
            (self.submission / name).write_bytes(data)
        (self.root / "submission_metadata.json").write_text(json.dumps(metadata))

    def start(self, **environment: str) -> subprocess.Popen[bytes]:
        """`run_autograder`, with this Python in place of the image's."""
        places = {"AUTOGRADER_ROOT": str(self.root), "AUTOGRADER_PYTHON": sys.executable}
        return subprocess.Popen(
            [self.root / "run_autograder"],
            cwd=self.root,
            env=os.environ | places | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def run(self, **environment: str) -> dict[str, Any]:
        self.stdout = self.start(**environment).communicate()[0].decode()
        return self.results()

    def results(self) -> dict[str, Any]:
        """Raises unless results.json keeps Gradescope's contract."""
        content = self.results_file.read_bytes()
        if len(content) > MAX_RESULTS_BYTES:
            raise ValueError(f"results.json has {len(content):,} bytes")
        results = json.loads(content, parse_constant=_refuse)
        jsonschema.Draft202012Validator(SCHEMA).validate(results)
        return results


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")
