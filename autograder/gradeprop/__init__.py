"""Automatic grading for deep-learning courses. This is the whole public API, with
`gradeprop.strategies` for inputs and `gradeprop.data` for experiments."""

from gradeprop.api import check, equivalent, mistake, stand_in
from gradeprop.student.debugging import failing_input
from gradeprop.weights import load_weights

__all__ = ["check", "equivalent", "failing_input", "load_weights", "mistake", "stand_in"]
