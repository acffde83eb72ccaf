"""A session's hold on its base."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from capd.daemon.sandbox import Base

if TYPE_CHECKING:
    from capd.daemon.bases.cache import Entry


@dataclass(frozen=True)
class Held:
    """A base, whose files stay in the cache until `close`."""

    base: Base = field(default_factory=Base)
    entries: "Sequence[Entry]" = ()

    def copy(self) -> "Held":
        return Held(self.base, [entry.copy() for entry in self.entries])

    def close(self) -> None:
        for entry in self.entries:
            entry.close()
