"""Finding the line at fault in a student's own code. It runs in a worker, on public cases."""
