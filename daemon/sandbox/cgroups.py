"""Memory cgroups, version 1 or 2: one for the daemon's sandboxes, and one in it for each.

They lie beneath the daemon's own cgroup, so whatever limits the daemon still holds. A living daemon
keeps a lock on its folder, and each start removes those whose lock is free.
"""

import contextlib
import errno
import itertools
import os
import re
import secrets
import time
from pathlib import Path
from typing import NamedTuple, Self

from capd.core.errors import Unsupported
from capd.daemon.sandbox.folder_lock import lock_if_free
from capd.daemon.sandbox.inside.linux import write_setting

VARIABLE = "CAPD_CGROUP"
_PREFIX = "capd-sessions-"
_LEAF = "capd-daemon"
_LINK = "cgroup"


class _Files(NamedTuple):
    limit: str
    swap: str
    members: str
    events: str


_FILES = {
    # In version 1, a thread that moves itself takes no global lock, which takes milliseconds.
    1: _Files(
        "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", "tasks", "memory.oom_control"
    ),
    2: _Files("memory.max", "memory.swap.max", "cgroup.procs", "memory.events"),
}


class Cgroup:
    """One sandbox's. Its path is a `str`: Python 3.12 keeps each name in a `Path` for good."""

    def __init__(self, folder: str, version: int, memory: int) -> None:
        self._folder = folder
        self._version = version
        self._files = _FILES[version]
        os.mkdir(folder)
        try:
            write_setting(f"{folder}/{self._files.limit}", str(memory))
            with contextlib.suppress(OSError):  # where swap is accounted for
                write_setting(f"{folder}/{self._files.swap}", str(memory if version == 1 else 0))
        except OSError:
            os.rmdir(folder)
            raise

    def open(self) -> list[int]:
        """The file to which a process writes "0" to join, and the one that counts its kills."""
        joining = os.open(f"{self._folder}/{self._files.members}", os.O_WRONLY)
        try:
            return [joining, os.open(f"{self._folder}/{self._files.events}", os.O_RDONLY)]
        except OSError:
            os.close(joining)
            raise

    def kills_at_limit(self) -> int:
        """0 if its processes were killed only for a shortage on the host."""
        folder = Path(self._folder)
        with contextlib.suppress(OSError):
            events = (folder / self._files.events).read_text()
            if self._version == 2:
                reached = bool(re.search(r"^oom [1-9]", events, re.MULTILINE))
            else:
                reached = any(int(path.read_text()) for path in folder.glob("memory.*failcnt"))
            if reached:
                return int(events.partition("oom_kill ")[2].split()[0])
        return 0

    def remove(self) -> None:
        _remove(self._folder)


class Cgroups:
    """Every method may wait on the kernel, so they are for threads to call."""

    def __init__(self, home: Path, version: int, scratch: Path) -> None:
        self.version = version
        self._numbers = itertools.count()
        with contextlib.ExitStack() as undo:
            for folder in home.glob(f"{_PREFIX}*"):
                _remove_if_stale(folder)
            if version == 2:
                _delegate(home, undo)
            lock = None
            while lock is None:  # another daemon may take the new folder for a stale one
                self._folder = home / f"{_PREFIX}{secrets.token_hex(6)}"
                self._folder.mkdir()
                lock = lock_if_free(self._folder)
            undo.callback(os.close, lock)
            undo.callback(_remove, self._folder)
            (scratch / _LINK).symlink_to(self._folder)
            if version == 2:
                write_setting(self._folder / "cgroup.subtree_control", "+memory")
            else:  # or it would inherit a choice to hang at the limit
                write_setting(self._folder / "memory.oom_control", "0")
            self._undo = undo.pop_all()

    @classmethod
    def find(cls, scratch: Path) -> Self | None:
        """None where there is no memory cgroup that the daemon may write to."""
        chosen = os.environ.get(VARIABLE, "")
        if chosen == "off":
            return None
        try:
            home = Path(chosen) if chosen else _own_cgroup()
            if (home / "memory.limit_in_bytes").exists():
                return cls(home, 1, scratch)
            if "memory" not in (home / "cgroup.controllers").read_text().split():
                raise OSError(errno.ENOTSUP, "it has no memory controller")
            return cls(home, 2, scratch)
        except OSError as error:
            if not chosen:
                return None
            raise Unsupported(
                f"{VARIABLE} names {chosen!r}, which cannot be used ({error.strerror}). Name the "
                'folder of a memory cgroup that this user may write to, or say "off".'
            ) from None

    def make(self, memory: int) -> Cgroup:
        return Cgroup(f"{self._folder}/{next(self._numbers)}", self.version, memory)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._undo.close()


def remove_left_in(scratch: Path) -> None:
    """Removes the cgroups of a daemon that was killed, wherever that one was started."""
    for link in scratch.glob(f"*/{_LINK}"):
        with contextlib.suppress(OSError):
            if (folder := link.readlink()).name.startswith(_PREFIX):
                _remove_if_stale(folder)


def _own_cgroup() -> Path:
    rows = [row.split(":", 2) for row in Path("/proc/self/cgroup").read_text().splitlines()]
    first = [path for _, controllers, path in rows if "memory" in controllers.split(",")]
    for path in first or [path for number, _, path in rows if number == "0"]:
        for mount in reversed(
            Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
        ):
            place, _, source = mount.partition(" - ")
            (root, point), kind, options = place.split()[3:5], *source.split(" ")[:3:2]
            fits = "memory" in options.split(",") if first else kind == "cgroup2"
            if fits and Path(path).is_relative_to(root):
                own = point / Path(path).relative_to(root)
                return own.parent if own.name == _LEAF else own
    raise OSError(errno.ENOENT, "no memory cgroup is mounted")


def _delegate(home: Path, undo: contextlib.ExitStack) -> None:
    """In version 2, a cgroup whose children are limited holds no process itself. So the daemon
    moves down into a leaf, but only from a cgroup that is its own, as a container's is."""
    control, leaf = home / "cgroup.subtree_control", home / _LEAF
    if "memory" in control.read_text().split():
        return
    is_root = not (home / "cgroup.type").exists()
    members = [] if is_root else (home / "cgroup.procs").read_text().split()
    if not (_is_delegated(home) or all(pid == "1" or _is_family(int(pid)) for pid in members)):
        raise OSError(errno.EBUSY, "other processes are in it")
    if members:
        leaf.mkdir(exist_ok=True)
        undo.callback(_move_back, leaf, control)
        _move(home, leaf)
    write_setting(control, "+memory")


def _move_back(leaf: Path, control: Path) -> None:
    if not any(leaf.parent.glob(f"{_PREFIX}*")):  # another daemon's limits would go too
        write_setting(control, "-memory")
        _move(leaf, leaf.parent)
        leaf.rmdir()


def _move(source: Path, target: Path) -> None:
    for _ in range(3):  # one may fork meanwhile
        for pid in (source / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                write_setting(target / "cgroup.procs", pid)


def _is_delegated(home: Path) -> bool:
    """By name, or by systemd's Delegate=yes."""
    marks = {"user.delegate", "trusted.delegate"}
    return bool(os.environ.get(VARIABLE) or marks.intersection(os.listxattr(home)))


def _is_family(pid: int) -> bool:
    while pid > 1 and pid != os.getpid():
        pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return pid == os.getpid()


def _remove_if_stale(folder: Path) -> None:
    if (lock := lock_if_free(folder)) is not None:
        _remove(folder)
        os.close(lock)


def _remove(folder: str | Path, seconds: float = 2.0) -> None:
    """One whose processes are still on their way out is waited for, and then left for later."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            os.rmdir(folder)
        except OSError as error:
            if error.errno != errno.EBUSY or time.monotonic() > deadline:
                return
            for child in Path(folder).glob("*/"):
                _remove(child, 0)
            time.sleep(0.005)
        else:
            return
