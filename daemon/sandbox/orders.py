"""What a new sandbox is to be made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Image:
    """A root file system that stands in for the host's."""

    layer: str
    """A folder, relative to the cache."""
    env: Mapping[str, str] = field(compare=False)
    workdir: str | None
    """The folder of it that is also /workspace."""
    links: frozenset[str]
    """Which of the folders that every sandbox has are links in it."""


@dataclass(frozen=True)
class Prepared:
    """What a task's `prepare` left."""

    layer: str
    """A copy of a sandbox's files, relative to the cache."""
    parts: frozenset[str]
    """The names in it."""


@dataclass(frozen=True)
class Base:
    """What lies under a session's own files. By default, the host's system."""

    image: Image | None = None
    prepared: Prepared | None = None


@dataclass(frozen=True)
class Beside:
    """Where a sidecar is to stand."""

    namespaces: Sequence[int]
    """The session's user, network and mount namespaces, if it has any."""
    workspace: Path | Literal["shared"] | None
    shared_folder: str
    """Where the session's /workspace really is."""


@dataclass(frozen=True)
class Order:
    base: Base = field(default_factory=Base)
    workspace: int | None = None
    """Another sandbox's changes to /workspace, to copy."""
    files: int | None = None
    """All the files that another sandbox wrote, to copy."""
    beside: Beside | None = None
    roomy: bool = False
    """A full workspace must leave a grader room to work."""
