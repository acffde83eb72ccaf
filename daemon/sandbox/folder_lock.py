"""A living daemon holds a lock on each of its folders, so one whose lock is free is stale."""

import contextlib
import fcntl
import os
from pathlib import Path


def lock_if_free(folder: Path) -> int | None:
    """A locked descriptor of one of this user's folders, unless a daemon holds it."""
    try:
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    with contextlib.suppress(BlockingIOError):
        if os.fstat(fd).st_uid == os.geteuid():
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if folder.exists():
                return fd
    os.close(fd)
    return None
