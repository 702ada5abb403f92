"""What the autograder should give a reference solution."""

from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment


def full_marks(assignment: Assignment) -> float:
    """With the bonus, and without what is marked by hand."""
    return round(sum(check.points for check in build(assignment).grader.checks), 6)
