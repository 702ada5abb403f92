"""The `gradeprop` command."""

import codecs
import io
import sys
from collections.abc import Callable

import typer

from gradeprop.cli import classes, hints, staff, student
from gradeprop.errors import GradepropError

app = typer.Typer(
    help="Automatic grading for deep-learning courses.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: list[Callable[..., None]] = [
    *(student.test, student.explain, student.pack, student.update),
    *(staff.new, staff.build, staff.verify, staff.parity),
    *(staff.grade, classes.regrade, classes.add_cases),
    hints.hint,
]
_SPELLINGS = {"✓": "ok", "✗": "FAILED", "·": ".", "√": "sqrt ", "±": "+/-"}
for command in _COMMANDS:
    app.command()(command)


def _spelt_out(error: UnicodeError) -> tuple[str, int]:
    """Windows gives a pipe an encoding that has no ✓. Different characters must still differ."""
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    return _SPELLINGS.get(character, ascii(character)[1:-1]), error.start + 1


def main() -> None:
    codecs.register_error("spelt_out", _spelt_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="spelt_out")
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
