"""Linux confinement for the worker."""
