"""Gradescope's contract: the metadata it gives, and the results.json it reads."""
