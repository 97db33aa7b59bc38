"""Linking the tracks of all cameras into identities."""
