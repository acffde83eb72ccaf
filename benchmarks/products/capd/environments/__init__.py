"""The environment files that the adapters launch."""
