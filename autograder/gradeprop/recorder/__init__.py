"""From a course's files to recordings."""
