"""report.html: one file that holds its data, its styles and its scripts, and fetches nothing."""

import base64
import datetime
import hashlib
import importlib.util
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jinja2

from gradeprop.classroom.listings import token_styles
from gradeprop.classroom.regrading import Graded
from gradeprop.classroom.report.contents import Contents, packed
from gradeprop.classroom.report.summary import Summary
from gradeprop.errors import GradepropError
from gradeprop.model.recording import Recording

_PAGE = Path(__file__).with_name("page")
# They are joined into one script, in this order.
_SCRIPTS = ("elements", "data", "charts", "tables", "code", "class", "student", "navigation")


def report_html(recording: Recording, graded: Graded, summary: Summary) -> Iterator[bytes]:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    parts = ((_PAGE / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    script, contents = "\n".join(['"use strict";', *parts]), Contents(recording, graded, summary)
    # The index is made last but written first. Memory must not grow with the class's code.
    with tempfile.TemporaryFile("w+", encoding="ascii") as blocks:
        blocks.writelines(f"{block}\n" for block in contents.blocks())
        blocks.seek(0)
        pieces = environment.get_template("report.html.jinja").generate(
            recording=recording,
            index=contents.index(),
            blocks=blocks,
            made=datetime.datetime.now().astimezone(),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            token_styles=token_styles,
            tables={kind: packed(_datatables(kind)) for kind in ("js", "css")},
        )
        yield from (piece.encode(errors="replace") for piece in pieces)


def _datatables(kind: str) -> bytes:
    """The build that itables ships. Importing that package would load pandas where there is one."""
    spec = importlib.util.find_spec("itables")
    if not (spec and spec.origin):
        raise GradepropError("the report's tables need itables: pip install 'itables>=2.9,<3'")
    return (Path(spec.origin).with_name("html") / f"dt_bundle.{kind}").read_bytes()
