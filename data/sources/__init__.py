"""Readers for each kind of source: directories, manifests and MOT sequences."""
