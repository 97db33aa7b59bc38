"""Dense descriptors for learned metrics."""
