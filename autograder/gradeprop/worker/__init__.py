"""The process that runs a submission. Nothing here knows an expected value."""
