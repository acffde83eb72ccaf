"""What of the host a sandbox under Landlock may use. All of it is for a thread to call."""

import contextlib
import logging
import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from capd.core.errors import Unsupported
from capd.daemon.sandbox import host
from capd.daemon.sandbox.inside import landlock
from capd.daemon.sandbox.inside.leftovers import SHARED_FOLDERS

logger = logging.getLogger(__name__)

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")
_KERNEL_FILES = ("/proc", "/sys/devices/system/cpu")
# Leave to list a folder holds for all beneath it. Programs cannot do without it in these.
_ALWAYS_LISTED = ("/usr", "/etc")
_DNS_PORT = 53  # Docker's resolver answers there, and listens elsewhere
_LISTENING = "0A"


def paths(hidden: Collection[str]) -> list[tuple[str, int]]:
    return [
        *(grant for folder in host.SYSTEM_FOLDERS for grant in _around(folder, hidden)),
        *((path, landlock.READ) for path in _KERNEL_FILES),
        *((f"/dev/{name}", landlock.DEVICE) for name in _DEVICES),
        *((os.path.realpath(path), landlock.WRITE) for path in SHARED_FOLDERS),
    ]


def _around(path: str, hidden: Collection[str]) -> Iterator[tuple[str, int]]:
    """Landlock cannot take back a part of what it grants, so the rest is granted piece by piece."""
    if any(host.is_within(path, other) for other in hidden):
        return
    beneath = [other for other in hidden if host.is_within(other, path)]
    if not beneath:
        yield path, landlock.READ
        return
    if any(host.is_within(path, folder) for folder in _ALWAYS_LISTED):
        yield path, landlock.LIST
    with contextlib.suppress(OSError):
        for name in os.listdir(path):
            yield from _around(f"{path}/{name}", beneath)


def closed_ports(own_uids: Collection[int]) -> list[int]:
    """The TCP ports on which something other than a sandbox listens: the daemon's among them."""
    ports = {_DNS_PORT}
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(FileNotFoundError):  # no IPv6
            for line in Path("/proc/net", table).read_text().splitlines()[1:]:
                _, local, _, state, _, _, _, uid, *_ = line.split()
                if state == _LISTENING and int(uid) not in own_uids:
                    ports.add(int(local.rpartition(":")[2], 16))
    return sorted(ports)


class Curtains:
    """Hides paths in the shared folders, which are granted whole, by their modes."""

    def __init__(self) -> None:
        self._modes: dict[str, int] = {}

    def draw(self, hidden: Collection[str]) -> None:
        for folder in map(os.path.realpath, SHARED_FOLDERS):
            for path in sorted(hidden):
                if path != folder and host.is_within(path, folder):
                    self._close(path)

    def open(self) -> None:
        for path, mode in self._modes.items():
            with contextlib.suppress(OSError):
                if os.lstat(path).st_mode == mode & ~stat.S_IRWXO:
                    os.chmod(path, stat.S_IMODE(mode))

    def _close(self, path: str) -> None:
        try:
            mode = os.lstat(path).st_mode
            is_reached = all(parent.stat().st_mode & stat.S_IXOTH for parent in Path(path).parents)
        except OSError:
            return
        if not (is_reached and mode & stat.S_IRWXO) or stat.S_ISLNK(mode):
            return
        try:
            os.chmod(path, stat.S_IMODE(mode) & ~stat.S_IRWXO)
        except OSError as error:
            raise Unsupported(
                f"{path} cannot be hidden from sessions, which share its parent at the isolation "
                f"level landlock: its mode cannot be changed ({error.strerror}). Keep it outside "
                f"{' and '.join(SHARED_FOLDERS)}."
            ) from None
        self._modes[path] = mode
        logger.warning("Sessions share its parent, so %s is closed to other users for now.", path)
