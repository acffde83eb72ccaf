"""Notes which of the host's files `prepare` reads, so that a change to one is a new build."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import capd

_NOT_THE_AUTHORS = tuple(
    os.path.join(folder, "")
    for folder in (
        *("/dev", "/etc", "/proc", "/sys"),
        *(os.path.dirname(capd.__file__), f"{sys.prefix}/lib", f"{sys.base_prefix}/lib"),
    )
)
_WRITING = os.O_WRONLY | os.O_RDWR


@contextlib.contextmanager
def noting() -> Iterator[list[str]]:
    """A list that holds the paths once the block ends. Those that it also wrote are left out."""
    read: set[str] = set()
    written: set[str] = set()
    paths: list[str] = []
    active = True

    def note(event: str, args: tuple[Any, ...]) -> None:
        if not (active and event in ("open", "os.listdir", "os.scandir")):
            return
        if isinstance(args[0], str | bytes | PurePath):
            path = os.path.abspath(os.fsdecode(args[0]))
            importing = sys._getframe(1).f_code.co_filename.startswith("<frozen importlib")
            if event == "open" and args[2] & _WRITING:
                written.add(path)
            elif not importing:
                read.add(path)

    loaded = set(sys.modules)
    sys.addaudithook(note)  # it cannot be removed
    try:
        yield paths
    finally:
        active = False
    imported = (sys.modules[name] for name in sys.modules.keys() - loaded)
    read.update(filter(None, (getattr(module, "__file__", None) for module in imported)))
    paths += sorted(path for path in read - written if not path.startswith(_NOT_THE_AUTHORS))
