"""Errors that a user can act on. The command line prints them without a stack trace."""

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator


class GradepropError(Exception):
    """The message names the cause and, where there is one, the fix."""


class AuthoringError(GradepropError):
    """A fault in a course's files."""

    def __init__(self, where: object, problem: str) -> None:
        super().__init__(where, problem)

    def __str__(self) -> str:
        return "{}: {}".format(*self.args)


class MisuseError(Exception):
    """A fault in one check, raised where its place is not known."""


class AuthoringErrors(GradepropError):
    """Several faults in a course's files. Each argument is one message."""

    def __str__(self) -> str:
        return "\nerror: ".join(self.args)


class Problems:
    """Gathers a course's faults, so that one run reports them all."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, where: object, problem: str) -> None:
        self.messages.append(str(AuthoringError(where, problem)))

    @contextlib.contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except GradepropError as error:
            self.messages += error.args if isinstance(error, AuthoringErrors) else [str(error)]

    def raise_if_any(self) -> None:
        if self.messages:
            raise AuthoringErrors(*dict.fromkeys(self.messages))


class ProbeError(Exception):
    """What a probe in the worker has found wrong with an answer. It becomes a `Fault`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class SubmissionError(GradepropError):
    """A submission that cannot be graded. The message is written for the student."""


class OtherAssignmentError(SubmissionError):
    """An upload that was meant for another assignment."""


class CannotConfineError(GradepropError):
    """This machine cannot run other people's code safely, so it runs none."""


def some_of(names: Iterable[str], limit: int = 10) -> str:
    """A list for a message, of no more than a reader takes in."""
    listed = list(names)
    # A student chooses a file's name, and a terminal obeys the control characters in it.
    shown = re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", ", ".join(listed[:limit]))
    return shown + f" and {len(listed) - limit} more" * (len(listed) > limit)


def is_leaving_debugger(error: BaseException) -> bool:
    """Whether a student typed `quit` at a breakpoint under pytest, which must end the run."""
    return "_pytest" in sys.modules and type(error).__name__ in ("BdbQuit", "Exit")
