"""What runs in an unzipped handout."""
