"""Looking closely at one submission."""
