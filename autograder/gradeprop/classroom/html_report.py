"""report.html: one file, with no script and nothing fetched."""

from collections.abc import Iterator
from pathlib import Path

import jinja2

from gradeprop.classroom.regrading import Graded
from gradeprop.classroom.summary import Summary
from gradeprop.outputs.feedback import feedback, points_text
from gradeprop.records.recording import Recording


def report_html(recording: Recording, graded: Graded, summary: Summary) -> Iterator[bytes]:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(points=points_text, feedback=feedback)
    template = environment.get_template("report.html.jinja")
    pieces = template.generate(recording=recording, graded=graded, summary=summary)
    return (piece.encode(errors="replace") for piece in pieces)
