"""Facts about the host: whose ids sandboxes take, and which of its folders they are shown."""

import os
import re
import stat
from dataclasses import dataclass, field
from pathlib import Path

from capd.core.errors import Unsupported

SYSTEM_FOLDERS = ("/usr", "/etc", "/var", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
PROGRAM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PREFERRED_ID = 2_000_000_077  # above the ranges that accounts and container engines are given
_NOBODY = 65534
_MAX_PARTS = 128


def unprivileged_ids() -> tuple[int, int] | None:
    """The uid and gid that a root daemon's sandboxes take. None if they keep the daemon's."""
    if os.geteuid() != 0:
        return None
    uids, gids = _id_ranges("uid_map"), _id_ranges("gid_map")
    uid, gid = _spare_id(uids), _spare_id(gids)
    if uid and gid:
        return uid, gid
    if any(inside == outside == 0 for inside, outside, _ in uids):
        raise Unsupported(
            "capd runs as root in a user namespace that has no other user, and a session must "
            "not be root. Map a range of ids into the namespace, or run capd as an ordinary user."
        )
    return None


def _id_ranges(name: str) -> list[list[int]]:
    lines = Path("/proc/self", name).read_text().splitlines()
    return [[int(word) for word in line.split()] for line in lines]


def _spare_id(ranges: list[list[int]]) -> int:
    highest = max(
        min(first + count - 1, _PREFERRED_ID) for first, _, count in ranges if first < _PREFERRED_ID
    )
    return _NOBODY - 1 if highest in (_NOBODY, _NOBODY + 1) else highest


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_public(info: os.stat_result) -> bool:
    """Whether it is a link, or a file or folder that anybody may read."""
    if stat.S_ISDIR(info.st_mode):
        return info.st_mode & 0o005 == 0o005
    return stat.S_ISLNK(info.st_mode) or (stat.S_ISREG(info.st_mode) and info.st_mode & 0o004 > 0)


def mount_points() -> list[str]:
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    octal = re.compile(rb"\\([0-7]{3})")
    return [
        os.fsdecode(octal.sub(lambda code: bytes([int(code[1], 8)]), line.split()[4]))
        for line in lines
    ]


def has_mounts_beneath(folder: str, mounts: list[str]) -> bool:
    return any(mount != folder and is_within(mount, folder) for mount in mounts)


@dataclass
class SystemParts:
    """The system's folders, cut so that each can be mounted.

    A user namespace cannot overlay a folder that has a mount beneath it. Such a folder is shown
    entry by entry, or read-only if it has many. /etc, where containers have mounts, is copied.
    """

    overlaid: list[str] = field(default_factory=list)
    copied: list[str] = field(default_factory=list)
    read_only: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)


def survey(hidden: list[str]) -> SystemParts:
    parts, mounts = SystemParts(), mount_points()
    waiting = list(SYSTEM_FOLDERS)
    for path in waiting:
        try:
            info = os.lstat(path)
        except OSError:
            continue
        if not is_public(info) or any(is_within(path, folder) for folder in hidden):
            continue
        if stat.S_ISLNK(info.st_mode):
            parts.links[path] = os.readlink(path)
        elif stat.S_ISREG(info.st_mode):
            parts.read_only.append(path)
        elif not has_mounts_beneath(path, mounts):
            parts.overlaid.append(path)
        elif path == "/etc":
            parts.copied.append(path)
        elif len(names := os.listdir(path)) <= _MAX_PARTS:
            waiting.extend(f"{path}/{name}" for name in sorted(names))
        else:
            parts.read_only.append(path)
    return parts
