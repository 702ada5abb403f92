"""From an upload to a report."""
