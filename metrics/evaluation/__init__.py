"""Accuracy measures of distance matrices."""
