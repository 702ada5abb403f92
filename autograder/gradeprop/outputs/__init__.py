"""One report, rendered for each reader."""
