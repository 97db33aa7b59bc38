"""A persistent gallery in one SQLite file."""
