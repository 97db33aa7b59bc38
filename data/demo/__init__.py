"""Synthetic data that needs no download and shows no real person."""
