"""The installed gradeprop as a wheel, since it is on no package index.

A build backend would need the source tree and the network, and a TA may have neither.
"""

import base64
import functools
import hashlib
import importlib.metadata

from gradeprop.bundles import requirements
from gradeprop.bundles.archives import zipped
from gradeprop.files import PACKAGE_FOLDER, digest

# The template's solution is the solution of every assignment that starts from it.
_LEFT_OUT = {"template", "__pycache__"}
_WHEEL = "Wheel-Version: 1.0\nGenerator: gradeprop\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


@functools.cache
def engine_wheel() -> tuple[str, bytes]:
    """Its file name and its content."""
    names = (path.relative_to(PACKAGE_FOLDER) for path in sorted(PACKAGE_FOLDER.rglob("*")))
    files = {
        f"gradeprop/{name.as_posix()}": (PACKAGE_FOLDER / name).read_bytes()
        for name in names
        if (PACKAGE_FOLDER / name).is_file() and _LEFT_OUT.isdisjoint(name.parts)
    }
    installed = importlib.metadata.distribution("gradeprop")
    # pip replaces an installed wheel only if the version differs.
    version = f"{requirements.installed_version('gradeprop')}+h{digest(files.values())}"
    metadata = [
        "Metadata-Version: 2.1",
        "Name: gradeprop",
        f"Version: {version}",
        f"Requires-Python: {installed.metadata['Requires-Python']}",
        *(f"Requires-Dist: {need}" for need in requirements.for_students()),
    ]
    info = f"gradeprop-{version}.dist-info"
    files[f"{info}/METADATA"] = "\n".join([*metadata, ""]).encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    files[f"{info}/entry_points.txt"] = (installed.read_text("entry_points.txt") or "").encode()
    record = [
        f"{name},sha256={_checksum(content)},{len(content)}" for name, content in files.items()
    ]
    files[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,", ""]).encode()
    return f"gradeprop-{version}-py3-none-any.whl", zipped(files)


def _checksum(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
