"""The typed records that pass between the other packages."""
