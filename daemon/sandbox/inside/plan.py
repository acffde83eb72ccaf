"""What the daemon tells a new supervisor to build. It travels as plain dictionaries."""

from typing import TypedDict

HOSTNAME = "sandbox"
WORKSPACE = "/workspace"


class Tree(TypedDict):
    """A host folder as a sandbox sees it."""

    path: str
    """Its place in the sandbox."""
    layers: list[str]
    """Host folders under a private writable layer, topmost first. Without any, the host's `path`
    is shown read-only."""
    hidden: list[str]
    """Paths left out, relative to the tree."""


class Plan(TypedDict):
    trees: list[Tree]
    links: dict[str, str]
    folders: dict[str, int]
    """Empty folders, with their modes."""
    files: dict[str, str]
    disk_bytes: int
    processes: int
