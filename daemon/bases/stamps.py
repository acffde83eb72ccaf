"""Digests that change when the host's files do. They read the disk, so threads call them."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Collection

from capd.core.limits import MIB
from capd.daemon.digests import digest

_NOT_CONTENT = ("__pycache__",)
_SYSTEM_RECORDS = ("/etc/os-release", "/var/lib/dpkg/status", "/lib/apk/db/installed")


def of_path(path: str) -> str:
    """A file's contents, or its size and time if it is large. For a folder, its names."""
    with contextlib.suppress(OSError):
        info = os.stat(path)
        if stat.S_ISDIR(info.st_mode):
            return digest(sorted(set(os.listdir(path)).difference(_NOT_CONTENT)))
        if stat.S_ISREG(info.st_mode) and info.st_size <= 4 * MIB:
            with open(path, "rb") as file:
                return digest(hashlib.file_digest(file, "sha256").digest(), info.st_mode)
        return digest(info.st_size, info.st_mtime_ns)
    return "missing"


def of_tree(top: str, skipped: Collection[str] = ()) -> str:
    """The names, modes, sizes and times of all that is in a folder."""
    whole, waiting, device = hashlib.sha256(), [top], os.stat(top).st_dev
    while waiting:
        with contextlib.suppress(OSError), os.scandir(waiting.pop()) as listing:
            for entry in sorted(listing, key=lambda entry: entry.name):
                if entry.path in skipped or entry.name in _NOT_CONTENT:
                    continue
                info = entry.stat(follow_symlinks=False)
                facts = [entry.path.removeprefix(top), info.st_mode]
                if not stat.S_ISDIR(info.st_mode):
                    facts += [info.st_size, info.st_mtime_ns]
                elif info.st_dev == device:
                    waiting.append(entry.path)
                whole.update(ascii(facts).encode())
    return whole.hexdigest()


def of_system() -> str:
    """Changes when the host's packages do."""
    return digest([of_path(path) for path in _SYSTEM_RECORDS])
