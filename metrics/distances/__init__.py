"""Distances that require no labels."""
