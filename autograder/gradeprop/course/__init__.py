"""From a reference solution to recorded cases and archives."""
