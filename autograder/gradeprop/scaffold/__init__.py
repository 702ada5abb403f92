"""Starting an assignment."""
