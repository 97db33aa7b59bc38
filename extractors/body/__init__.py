"""The person mask, the body axes and the body parts of a crop."""

from reidfuse.extractors.body.parts import Body, find_body

__all__ = ["Body", "find_body"]
