"""Evidence that the checks are right."""
