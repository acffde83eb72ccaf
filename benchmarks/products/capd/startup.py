"""A daemon that lends only a shell."""

from benchmarks.products.capd.sessions import sessions as start

__all__ = ["start"]
