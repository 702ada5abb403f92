"""What a handout keeps about itself, beside the recording and the wheel."""

import hashlib
from pathlib import Path

import msgspec

from gradeprop.errors import GradepropError

FOLDER = ".gradeprop"
MANIFEST_FILE = f"{FOLDER}/manifest.json"
# The versions of Python that students may use.
PYTHONS = [(3, 11), (3, 12), (3, 13)]
# Which Python and libraries the grader has.
GRADER_FILE = "grader.msgpack"


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    name: str
    version: str
    # The stubs as issued. Their docstrings are the rules.
    stubs: str
    # Every file but the stubs, with its fingerprint.
    files: dict[str, str]
    # A digest of each handout that the course has built, this one last.
    history: list[str] = []


def read_manifest(folder: Path) -> Manifest:
    try:
        return msgspec.json.decode((folder / MANIFEST_FILE).read_bytes(), type=Manifest)
    except msgspec.DecodeError as error:
        problem = f"{folder / MANIFEST_FILE} is damaged ({error}); restore it from handout.zip"
        raise GradepropError(problem) from None


def fingerprint(content: bytes) -> str:
    """The same whichever line ends an editor or git gave the file."""
    plain = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    return hashlib.sha256(plain).hexdigest()[:16]
