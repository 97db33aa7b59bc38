"""Preset schema, loader and the built-in presets."""
