"""Explaining failures, and putting results into words."""
