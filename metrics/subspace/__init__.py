"""Low-dimensional coordinates for high-dimensional descriptors."""
