"""`gradeprop pack`: the zip to upload."""

from pathlib import Path

from gradeprop.bundles.archives import zipped
from gradeprop.errors import GradepropError
from gradeprop.files import write_atomically
from gradeprop.grading.intake import VERSION_FILE
from gradeprop.student.handout import Handout


def pack(handout: Handout) -> tuple[Path, dict[str, bytes]]:
    """The zip, and the files in it."""
    submission, recording = handout.submission(), handout.recording
    if submission.problem:
        raise GradepropError(submission.problem)
    files = {name: data for name, data in submission.files.items() if name not in recording.given}
    files[VERSION_FILE] = f"{recording.handout_version}\n".encode()
    path = handout.folder / f"{recording.name}-submission.zip"
    write_atomically(path, zipped(files))
    return path, files
