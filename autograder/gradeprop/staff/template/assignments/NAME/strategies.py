"""The inputs that the checks draw."""

from gradeprop.strategies import tensors


def vectors(shape):
    """Far enough from zero that a direction means something."""
    return tensors(shape).filter(lambda x: (x.abs() > 0.3).any(-1).all())
