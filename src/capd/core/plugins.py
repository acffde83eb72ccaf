"""Capabilities, harnesses and agents, ours and others', found through entry points."""

import functools
from typing import TYPE_CHECKING, Any, Literal

from capd.core import errors

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Group = Literal["capabilities", "harnesses", "agents", "gateways", "arms", "targets"]
_SINGULAR = {
    "capabilities": "capability",
    "harnesses": "harness",
    "agents": "agent",
    "gateways": "gateway",
    "arms": "make of arm",
    "targets": "kind of target",
}


@functools.cache
def installed(group: Group) -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=f"capd.{group}")}


@functools.cache
def load(group: Group, name: str) -> Any:
    entry = installed(group).get(name)
    if entry is None:
        raise errors.unknown(_SINGULAR[group], name, installed(group))
    try:
        return entry.load()
    except ImportError as error:
        raise errors.Unsupported(
            f"The {_SINGULAR[group]} {name!r} ({entry.value}) cannot be imported: {error}."
        ) from error
