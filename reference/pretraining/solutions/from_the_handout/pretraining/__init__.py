"""Model-written from the handout alone."""
