"""Extractors that run a pretrained network."""

from reidfuse.extractors.deep._checkpoints import WEIGHTS_VARIABLE, get_search_paths

__all__ = ["WEIGHTS_VARIABLE", "get_search_paths"]
