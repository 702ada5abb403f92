"""How good the explanations are, and fitting their weights: `make explanations`."""
