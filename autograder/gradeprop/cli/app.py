"""The `gradeprop` command."""

import io
import sys

import typer

from gradeprop.cli import staff
from gradeprop.errors import GradepropError

app = typer.Typer(
    help="Automatic grading for deep-learning courses.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (staff.build, staff.verify, staff.grade):
    app.command()(command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        app(prog_name="gradeprop")
    except (GradepropError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
