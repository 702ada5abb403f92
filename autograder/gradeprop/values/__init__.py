"""Plain data: how it is stored, compared and shown."""
