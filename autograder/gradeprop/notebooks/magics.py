"""A cell as plain Python, with every line where it was. No magic and no shell command is left."""

import ast
import contextlib
import re
import textwrap
import warnings
from typing import NamedTuple

from gradeprop.worker.outline import lines_of

# These run their code once, in the notebook's own namespace.
_TRANSPARENT = ("time", "capture", "prun")
_CELL_MAGIC = re.compile(r"\s*%%(\w+)(.*)")
_MAYBE_MAGIC = re.compile(r"(?m)\A\s*[!%?]|= *[!%]|\?$")
_PYTHON_LINE = re.compile(r"(?m)^[ \t]*(?:[^\s#!%]|%time\b)")
# IPython reads a line again for each magic in it.
_MAX_MAGIC_LINES = 8

UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


class Plain(NamedTuple):
    text: str
    # For a `%%writefile` cell: where its text goes, and whether after what is there.
    path: str = ""
    is_appended: bool = False


def parsed(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def without_cell_magics(text: str) -> Plain:
    """Nothing is left of a cell in another language, or of one that has only magics."""
    start = 0
    while magic := _CELL_MAGIC.match(text, start):
        start = magic.end()
        if magic[1] in ("writefile", "file") and (words := magic[2].split()):
            is_appended = not {"-a", "--append"}.isdisjoint(words)
            return Plain(
                _blank(text, start), words[-1].strip("'\"").removeprefix("./"), is_appended
            )
        if magic[1] not in _TRANSPARENT:
            return Plain(_blank(text, len(text)))
    text = _blank(text, start)
    return Plain(text if _PYTHON_LINE.search(text) else _blank(text, len(text)))


def without_line_magics(text: str) -> str:
    """For a cell that Python cannot read as it is. IPython lets a whole cell be indented."""
    text = textwrap.dedent(text.replace("\0", "\ufffd"))
    lines = text.split("\n")
    for line in lines_of(text + "\n"):
        code = re.sub(r"(?m)^[ \t]*#.*", "", line.text).strip()
        count = code.count("\n") + 1
        if _MAYBE_MAGIC.search(code) and (plain := _as_python(code)):
            start = line.number - 1
            lines[start : start + count] = [line.margin + plain, *[""] * (count - 1)]
    return "\n".join(lines)


def _as_python(code: str) -> str:
    """Empty unless it is a magic. One that assigns gives no output, as it has not run."""
    if code.startswith(("!", "%")) and not code.startswith("%time"):
        return "pass"  # Most notebooks have only these, and need not wait for IPython to load.
    if code.count("\n") >= _MAX_MAGIC_LINES:
        return ""
    from IPython.core.inputtransformer2 import TransformerManager

    with contextlib.suppress(*UNREADABLE, RuntimeError, IndexError):
        if (transformed := TransformerManager().transform_cell(code).strip()) == code:
            return ""
        target, is_magic, call = transformed.partition("get_ipython()")
        if not is_magic or "\n" in target:
            return ""
        match parsed(f"shell{call}").body:
            case [ast.Expr(ast.Call(args=[ast.Constant("time"), ast.Constant(str(timed))]))]:
                return target + timed if timed.strip() else "pass"
        return f"{target}[]" if target else "pass"
    return ""


def _blank(text: str, end: int) -> str:
    return "\n" * text.count("\n", 0, end) + text[end:]
