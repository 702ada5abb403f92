"""Automatic grading for deep-learning courses. This is the whole public API, with
`gradeprop.strategies` for inputs, `gradeprop.chance` for laws of random functions
and `gradeprop.data` for experiments."""

from gradeprop.api import (
    broken,
    check,
    equivalent,
    floats,
    mistake,
    mistakes_in,
    stand_in,
    unless_default,
    variant,
)
from gradeprop.resources import take, uploaded
from gradeprop.student.debugging import failing_input
from gradeprop.weights import load_weights

__all__ = [
    "broken",
    "check",
    "equivalent",
    "failing_input",
    "floats",
    "load_weights",
    "mistake",
    "mistakes_in",
    "stand_in",
    "take",
    "unless_default",
    "uploaded",
    "variant",
]
