"""What a uid can leave on the host outside its own folders, and root's ways to be rid of it."""

import contextlib
import os
import signal
import stat
import time
from collections.abc import Callable, Collection, Iterator

from capd.daemon.sandbox.inside import linux

SHARED_FOLDERS = ("/tmp", "/dev/shm")
"""Programs name these outright, so sandboxes use the host's."""

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_MAX_DEPTH = 32
_KILL_SECONDS = 10
_IPC_REMOVALS = {"shm": ("shmctl", 0, None), "msg": ("msgctl", 0, None), "sem": ("semctl", 0, 0)}


def clear(uid: int) -> None:
    _kill(uid)
    for folder, name in _owned_entries([uid]):
        remove(name, folder)
    if objects := list(_ipc_objects(uid)):
        os.seteuid(uid)  # without CAP_SYS_ADMIN, only its maker may remove one
        try:
            for kind, number in objects:
                function, *arguments = _IPC_REMOVALS[kind]
                with contextlib.suppress(OSError):
                    linux.call(function, number, *arguments)
        finally:
            os.seteuid(0)


def make_private(uids: Collection[int]) -> None:
    """Closes to other uids all that these have put in the shared folders."""
    for folder, name in _owned_entries(uids):
        with contextlib.suppress(OSError):
            fd = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
            try:
                info = os.fstat(fd)
                if info.st_uid in uids and not stat.S_ISLNK(info.st_mode):
                    os.chmod(f"/proc/self/fd/{fd}", info.st_mode & 0o700)
            finally:
                os.close(fd)


def remove(path: str, folder: int | None = None) -> None:
    """By `rm`, which copes with any depth. With a `folder`, `path` is a name in it."""
    actions = [] if folder is None else [(os.POSIX_SPAWN_DUP2, folder, 0)]
    target = path if folder is None else f"/proc/self/fd/0/{path}"
    os.waitpid(os.posix_spawnp("rm", ["rm", "-rf", target], {}, file_actions=actions), 0)


def living(chosen: Callable[[int], bool]) -> list[int]:
    """The processes whose real uid is chosen."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{name}/status", "rb") as file:
            status = dict(line.partition(b":")[::2] for line in file)
            ended = status[b"State"].split()[0] in b"ZX" and int(status[b"Threads"]) <= 1
            if not ended and chosen(int(status[b"Uid"].split()[0])):
                found.append(int(name))
    return found


def _kill(uid: int) -> None:
    """Finds none, unless a sandbox's warden and supervisor were both killed."""
    deadline = time.monotonic() + _KILL_SECONDS
    while (pids := living(lambda other: other == uid)) and time.monotonic() < deadline:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.001)


def _owned_entries(uids: Collection[int]) -> Iterator[tuple[int, str]]:
    for path in SHARED_FOLDERS:
        yield from _search(os.path.realpath(path), None, uids, 0)


def _search(
    path: str, parent: int | None, uids: Collection[int], depth: int
) -> Iterator[tuple[int, str]]:
    """The topmost entries of these owners, each as an open folder and a name in it."""
    try:
        folder = os.open(path, _FOLDER, dir_fd=parent)
    except OSError:
        return
    try:
        mode = os.fstat(folder).st_mode
        if not mode & stat.S_IXOTH or depth > _MAX_DEPTH:
            return
        for entry in list(os.scandir(folder)):
            with contextlib.suppress(FileNotFoundError):
                if mode & stat.S_IWOTH and entry.stat(follow_symlinks=False).st_uid in uids:
                    yield folder, entry.name
                elif entry.is_dir(follow_symlinks=False):
                    yield from _search(entry.name, folder, uids, depth + 1)
    finally:
        os.close(folder)


def _ipc_objects(uid: int) -> Iterator[tuple[str, int]]:
    for kind in _IPC_REMOVALS:
        with contextlib.suppress(FileNotFoundError), open(f"/proc/sysvipc/{kind}", "rb") as file:
            columns, *rows = (line.split() for line in file)
            yield from ((kind, int(r[1])) for r in rows if int(r[columns.index(b"cuid")]) == uid)
