"""Utilities that every package may import: errors, validation, arrays, paths and text."""
