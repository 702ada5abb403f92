"""Automatic grading for deep-learning courses. This is the whole public API, with
`gradeprop.strategies` for inputs and `gradeprop.data` for experiments."""

from gradeprop.authoring.checks import check, stand_in
from gradeprop.authoring.mistakes import equivalent, mistake
from gradeprop.authoring.weights import load_weights
from gradeprop.student.debugging import failing_input

__all__ = ["check", "equivalent", "failing_input", "load_weights", "mistake", "stand_in"]
