"""Ending an experiment with a sentence where a stack trace would not help."""

import contextlib
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from gradeprop.errors import GradepropError


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """For an unfinished stub, an unreadable file and a failed download."""
    try:
        yield
    except NotImplementedError as error:
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        place = f"{Path(frame.f_code.co_filename).name}, line {line}"
        sys.exit(f"Finish `{frame.f_code.co_qualname}` first ({place}).")
    except (GradepropError, OSError) as error:
        sys.exit(str(error))
