"""Starting workers, confining them and holding them to their limits."""
