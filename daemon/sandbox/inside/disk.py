"""A sandbox's disk: one file system in memory, with a folder for its changes to each tree."""

import os

from capd.daemon.sandbox.inside import linux
from capd.daemon.sandbox.inside.copying import copy_contents
from capd.daemon.sandbox.inside.plan import KERNELS, WORKSPACE, part_name

# Relative to the fork server's working folder, so that no path of the host's is needed or shown.
DISK = "disk"
FILES = f"{DISK}/files"
CHANGES = f"{FILES}/{part_name(WORKSPACE)}"
SAFE = linux.MS_NOSUID | linux.MS_NODEV

_OWN_BYTES = 64 * 1024
_OWN_INODES = 4096
_BYTES_PER_INODE = 16 * 1024
_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_AFRESH = frozenset(f"{part_name('/')}/{name}" for name in KERNELS)


def make(size: int) -> tuple[int, int]:
    """Mounts it. Returns the folder of all that is written, and that of /workspace's changes."""
    inodes = size // _BYTES_PER_INODE + _OWN_INODES
    options = f"size={size + _OWN_BYTES},nr_inodes={inodes},mode=755"
    linux.mount("disk", DISK, "tmpfs", SAFE, options)
    os.mkdir(FILES)
    os.mkdir(CHANGES)
    return os.open(FILES, _FOLDER), os.open(CHANGES, _FOLDER)


def copy_files(source: int, target: int) -> int:
    borrowed = {part_name(WORKSPACE)} if _shares_workspace(source) else set()
    return copy_contents(source, target, skipped=_AFRESH | borrowed)


def keep(files: int, size: int, user: tuple[int, int]) -> int:
    """Copies another disk's files to a new one, which lasts as long as the descriptor."""
    _take_rights(user)
    linux.unshare(linux.NEW_MOUNTS)
    kept, _ = make(size)
    copy_files(files, kept)
    return kept


def store(files: int, folder: int, user: tuple[int, int]) -> int:
    _take_rights(user)
    return copy_files(files, folder)


def _shares_workspace(files: int) -> bool:
    """Whether it is a sidecar's, with its session's /workspace mounted in place of its own."""
    try:
        return os.lstat(part_name(WORKSPACE), dir_fd=files).st_dev != os.fstat(files).st_dev
    except PermissionError:  # some kernels seal what was covered in a detached mount
        return True


def _take_rights(user: tuple[int, int]) -> None:
    linux.prctl(linux.PR_SET_DUMPABLE, 1)
    linux.become_root(*user)
    linux.prctl(linux.PR_SET_DUMPABLE, 0)
