"""Running a function of a course's in the judge: a law, or a metric."""

import tempfile
import threading
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from gradeprop.kinds.match import Function
from gradeprop.model.loading import LoadedFolder, compiled
from gradeprop.model.recording import Code
from gradeprop.model.solution import write_files
from gradeprop.model.trees import map_leaves

# A process has one working directory, and a cluster's judges are threads.
_ENTERING = threading.Lock()


def as_settings(code: Code) -> Any:
    return msgspec.to_builtins(code, builtin_types=[bytes])


def load_function(settings: Any) -> Function:
    code = msgspec.convert(settings, Code)
    program = compiled(code.source, "<laws>")
    if not code.files:
        exec(program, names := dict[str, Any]())
        return names[code.name]
    scratch = tempfile.TemporaryDirectory(prefix="gradeprop-")
    write_files(code.files, path := Path(scratch.name).resolve())
    folder = LoadedFolder(str(path))
    with _ENTERING, folder:
        function = getattr(folder.run("laws", program), code.name)

    def among_its_files(*arguments: Any, **inputs: Any) -> Any:
        with _ENTERING, folder:
            return function(*arguments, **inputs)

    # Only the judge can enter the folder, and it goes when the function does.
    vars(among_its_files)["scratch"] = scratch
    return among_its_files


def as_arrays(value: Any) -> Any:
    return map_leaves(
        lambda leaf: np.asarray(leaf) if isinstance(leaf, np.ndarray) else leaf, value
    )
