"""What the staff's commands do: `new`, `build`, `verify`, `parity` and `grade --check`."""
