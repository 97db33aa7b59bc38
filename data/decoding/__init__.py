"""Decode images, videos and arrays to uint8 RGB crops."""
