"""One capability's part of a checkpoint."""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Saved:
    state: object = None
    """What `Service.load` is given. It may be loaded many times, so nobody changes it."""
    _: KW_ONLY
    size: int = 0
    """In bytes. It counts against the session's disk."""
    holds: str = ""
    lacks: str = ""
    """These two tell the user, in a few words, what comes back and what does not."""
