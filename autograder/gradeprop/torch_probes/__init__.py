"""All that needs torch: gradients, the simulated device, and the routes that a ban must cover."""
