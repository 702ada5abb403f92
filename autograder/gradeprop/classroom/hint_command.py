"""The `gradeprop hint` command line that the report offers, and how it names a submission."""

import re
import shlex
from pathlib import Path

from gradeprop.classroom.kept import Entry
from gradeprop.files import key_of


def hint_command(name: str, out: Path, entry: Entry, exercise: str) -> str:
    return shlex.join(["gradeprop", "hint", name, out.as_posix(), handle_of(entry), exercise])


def handle_of(entry: Entry) -> str:
    """A student can choose their id, and no quoting is safe in every shell."""
    return entry.id if re.fullmatch(r"\w[\w.-]*", entry.id) else key_of(entry.id)[:12]
