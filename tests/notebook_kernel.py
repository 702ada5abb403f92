"""Running cells in a real kernel."""

import contextlib
import re

import nbformat
from nbclient import NotebookClient


@contextlib.contextmanager
def kernel(folder):
    """Gives a function that runs cells in one real kernel, and returns what each has shown."""
    client = NotebookClient(
        nbformat.v4.new_notebook(), kernel_name="python3", resources={"metadata": {"path": folder}}
    )

    def run(*texts):
        shown = []
        for text in (text for text in texts if not text.startswith("md ")):
            client.nb.cells.append(cell := nbformat.v4.new_code_cell(text))
            client.execute_cell(cell, len(client.nb.cells) - 1)
            parts = (o.get("text") or o.get("data", {}).get("text/plain", "") for o in cell.outputs)
            shown.append(re.sub(r"\x1b\[[\d;]*m", "", "".join(parts)))
        return shown

    with client.setup_kernel():
        yield run
