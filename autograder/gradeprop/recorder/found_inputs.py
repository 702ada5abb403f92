"""Inputs that exploring a class has found, kept in the course as more cases for the grader."""

from gradeprop.api import Declaration
from gradeprop.recorder.course import Assignment


def load(assignment: Assignment, declaration: Declaration) -> list[bytes]:
    """As the strategy drew them, before any `prepare`."""
    return []
