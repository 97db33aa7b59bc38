"""Feature groups, and descriptor extraction through the cache."""
