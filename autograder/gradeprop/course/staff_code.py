"""Running the staff's own files, and pointing at the line when one fails."""

import contextlib
import traceback
from collections.abc import Iterator
from pathlib import Path

from gradeprop.errors import AuthoringError, GradepropError


@contextlib.contextmanager
def blaming(root: Path, where: object, activity: str) -> Iterator[None]:
    """Report an exception at its last line in the course's files, or else at `where`."""
    try:
        yield
    except GradepropError:
        raise
    except Exception as error:
        folders = (root / "assignments", root / "reference")
        places = [
            f"{frame.filename}:{frame.lineno}"
            for frame in traceback.extract_tb(error.__traceback__)
            if any(Path(frame.filename).is_relative_to(folder) for folder in folders)
        ]
        if isinstance(error, SyntaxError):
            places.append(f"{error.filename}:{error.lineno}")
        problem = f"{activity} raised {type(error).__name__}: {error}"
        if isinstance(error, ModuleNotFoundError):
            problem += "; install it or, if it is a helper of yours, put it in assignments/NAME/"
        raise AuthoringError(places[-1] if places else where, problem) from None
