"""Pretraining a small language model on bytes."""
