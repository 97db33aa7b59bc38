"""Metrics that are learned from labeled descriptors."""
