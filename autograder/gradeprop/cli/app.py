"""The `gradeprop` command."""

import io
import sys
from collections.abc import Callable

import typer

from gradeprop.cli import grading, staff, student
from gradeprop.errors import GradepropError

app = typer.Typer(
    help="Automatic grading for deep-learning courses.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: list[Callable[..., None]] = [
    *(student.test, student.pack, student.update),
    *(staff.new, staff.build, staff.verify, staff.parity),
    *(grading.grade, grading.regrade),
]
for command in _COMMANDS:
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
    except ModuleNotFoundError as error:
        print(
            f"error: this command needs {error.name}, which is not installed. A handout installs "
            "only what students need; staff install gradeprop from its repository.",
            file=sys.stderr,
        )
        sys.exit(2)
