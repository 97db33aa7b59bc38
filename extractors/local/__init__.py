"""Local descriptors, each with its own distance."""
