"""What the daemon tells a new supervisor to build. It travels as plain dictionaries."""

from typing import TypedDict

HOSTNAME = "sandbox"
WORKSPACE = "/workspace"
KERNELS = ("dev", "proc", "sys")
"""The root's folders that every sandbox has afresh."""
CACHED = "cache:"
"""How the path of a layer starts if it is relative to the cache."""
STALE = "the host's mounts or hidden folders have changed since its files were saved"


class Tree(TypedDict):
    """A host folder as a sandbox sees it."""

    path: str
    """Its place in the sandbox."""
    layers: list[str]
    """Host folders under a private writable layer, topmost first. With none here or `above`, the
    host's `path` is shown read-only."""
    hidden: list[str]
    """Paths left out of those layers, relative to the tree."""
    above: list[str]
    """Layers from which nothing is left out."""


class Plan(TypedDict):
    trees: list[Tree]
    """Parents first. The root is an empty folder unless it is one of them."""
    links: dict[str, str]
    folders: dict[str, int]
    """Empty folders, with their modes."""
    files: dict[str, str]
    workspace_alias: str | None
    """A second place where /workspace shows."""
    disk_bytes: int
    processes: int


def part_name(tree: str) -> str:
    """The folder, among a sandbox's files, that holds its changes to a tree."""
    return tree.replace("/", "+")


def unfurnished(plan: Plan) -> Plan:
    """For a sandbox that starts from another's files, which hold the rest as it was left."""
    return {
        **plan,
        "links": {path: to for path, to in plan["links"].items() if is_kernels(path)},
        "folders": {path: mode for path, mode in plan["folders"].items() if is_kernels(path)},
        "files": {},
    }


def is_kernels(path: str) -> bool:
    return path.split("/")[1] in KERNELS
