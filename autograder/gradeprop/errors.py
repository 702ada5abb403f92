"""Errors that a user can act on. The command line prints them without a stack trace."""

import sys


class GradepropError(Exception):
    """The message names the cause and, where there is one, the fix."""


class AuthoringError(GradepropError):
    """A fault in a course's files."""

    def __init__(self, where: object, problem: str) -> None:
        super().__init__(where, problem)

    def __str__(self) -> str:
        return "{}: {}".format(*self.args)


class SubmissionError(GradepropError):
    """A submission that cannot be graded. The message is written for the student."""


class OtherAssignmentError(SubmissionError):
    """An upload that was meant for another assignment."""


class CannotConfineError(GradepropError):
    """This machine cannot run other people's code safely, so it runs none."""


def is_leaving_debugger(error: BaseException) -> bool:
    """Whether a student typed `quit` at a breakpoint under pytest, which must end the run."""
    return "_pytest" in sys.modules and type(error).__name__ in ("BdbQuit", "Exit")
