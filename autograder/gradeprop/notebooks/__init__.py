"""From a notebook to a module: its definitions, and the cheap statements that they need."""
