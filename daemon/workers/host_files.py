"""Which of the host's files an author's code uses, as Python's audit events tell."""

import contextlib
import functools
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

import capd

_How = Literal["read", "list", "write", "update", "make"]

_EVENTS: dict[str, _How] = {
    "open": "read",
    "os.listdir": "list",
    "os.scandir": "list",
    "os.mkdir": "make",
    "sqlite3.connect": "update",
}
_NOT_THE_AUTHORS = tuple(
    os.path.join(folder, "")
    for folder in (
        *("/dev", "/etc", "/proc", "/sys"),
        *(os.path.dirname(capd.__file__), f"{sys.prefix}/lib", f"{sys.base_prefix}/lib"),
    )
)


class _Use(NamedTuple):
    how: _How
    path: str
    by_import: bool


@contextlib.contextmanager
def noting_inputs() -> Iterator[list[str]]:
    """A list that holds the paths that were read, and not written, once the block ends."""
    uses: set[_Use] = set()
    paths: list[str] = []
    loaded = set(sys.modules)
    _listeners().append(uses.add)
    try:
        yield paths
    finally:
        _listeners().remove(uses.add)
    imported = (sys.modules[name] for name in sys.modules.keys() - loaded)
    read = {use.path for use in uses if use.how in ("read", "list") and not use.by_import}
    read.update(filter(None, (getattr(module, "__file__", None) for module in imported)))
    read -= {use.path for use in uses if use.how in ("write", "update")}
    paths += sorted(path for path in read if not path.startswith(_NOT_THE_AUTHORS))


def carried_over() -> list[str]:
    """Those that were looked at and then changed since the last call, as a counter or a log is."""
    uses = list(_recent_uses())
    _recent_uses().clear()
    first: dict[str, _How] = {}
    carried, changed_folders = set(), set()
    for how, path, _ in uses:
        first.setdefault(path, how)
        if how in ("write", "make"):
            changed_folders.add(os.path.dirname(path))
        if how not in ("read", "list") and first[path] in ("read", "update"):
            carried.add(path)
    carried.update(path for path in changed_folders if first.get(path) == "list")
    return sorted(path for path in carried if os.path.exists(path) and "__pycache__" not in path)


@functools.cache
def _recent_uses() -> deque[_Use]:
    uses: deque[_Use] = deque(maxlen=4096)

    def note(use: _Use) -> None:
        if not use.path.startswith(("/dev/", "/proc/")) or use.path.startswith("/dev/shm/"):
            uses.append(use)

    _listeners().append(note)
    return uses


@functools.cache
def _listeners() -> list[Callable[[_Use], None]]:
    """An audit hook cannot be removed, so a process gets one, when it first needs it."""
    listeners: list[Callable[[_Use], None]] = []

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if listeners and event in _EVENTS and isinstance(args[0], str | bytes | PurePath):
            how = _how_opened(args[2]) if event == "open" else _EVENTS[event]
            by_import = sys._getframe(1).f_code.co_filename.startswith("<frozen importlib")
            use = _Use(how, os.path.abspath(os.fsdecode(args[0])), by_import)
            for listener in listeners:
                listener(use)

    sys.addaudithook(hook)
    return listeners


def _how_opened(flags: int) -> _How:
    if not flags & (os.O_WRONLY | os.O_RDWR):
        return "read"
    return "write" if flags & (os.O_TRUNC | os.O_EXCL) else "update"
