"""The three zips that `build` writes."""
