"""The same sessions, episodes, commands and files as in the other rows."""

from benchmarks.products.capd.episodes import evaluator
from benchmarks.products.capd.sessions import sessions
from benchmarks.products.capd.shell import serve

__all__ = ["evaluator", "serve", "sessions"]
