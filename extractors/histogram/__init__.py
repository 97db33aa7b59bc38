"""Extractors with one histogram for each body part or stripe."""
