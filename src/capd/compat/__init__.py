"""Bridges to the protocols of other products."""
