"""A daemon's share in the base folder of plots, and the uids that it gives them."""

import contextlib
import grp
import os
import pwd
import secrets
import stat

from capd.daemon.sandbox import host
from capd.daemon.sandbox.inside import leftovers, plots
from capd.daemon.sandbox.inside.plan import WORKSPACE

_BESIDE_WORKSPACE = "/.capd"  # a folder can only be moved within its file system
_ELSEWHERE = "/tmp/.capd"
_HOLDER = f"{plots.DAEMON_PREFIX}with-workspace"
_LOWEST_UID, _UID_CHOICES = 100, 2000


class Estate:
    """Making and closing one blocks."""

    def __init__(self) -> None:
        self._highest = min(host.unprivileged_ids() or (0, 0))
        self.base = _BESIDE_WORKSPACE if os.access("/", os.W_OK) else _ELSEWHERE
        self.obstacle: str | None = None
        """Why its sandboxes cannot have the real /workspace."""
        while not self._join():  # the last daemon to leave removes the folder
            pass

    def new_plot(self, uid: int | None = None) -> str:
        """A name for one. Its uid is by default one that nothing uses, and so is the next."""
        return f"{self.base}/{plots.new_name(uid or self._unused_uid())}"

    def uids(self) -> set[int]:
        return set(map(plots.uid_of, plots.listed(self.base)))

    def close(self) -> bool:
        """True if no other daemon is left."""
        with plots.locked(self.base):
            os.close(self._held)
            plots.sweep(self.base)
            with contextlib.suppress(OSError):
                os.rmdir(self.base)
                return True
        return False

    def _join(self) -> bool:
        with contextlib.suppress(FileExistsError):
            os.mkdir(self.base, 0o700)
        with contextlib.suppress(FileNotFoundError), plots.locked(self.base):
            info = os.lstat(self.base)
            if info.st_uid != 0 or info.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                raise PermissionError(f"{self.base} belongs to another user")
            os.chmod(self.base, 0o711)
            plots.sweep(self.base)
            self.obstacle = self._find_obstacle()
            name = f"{plots.DAEMON_PREFIX}{secrets.token_hex(8)}" if self.obstacle else _HOLDER
            os.close(os.open(f"{self.base}/{name}", os.O_CREAT | os.O_EXCL, 0o600))
            self._held = plots.hold(f"{self.base}/{name}")
            return True
        return False

    def _find_obstacle(self) -> str | None:
        if self.base != _BESIDE_WORKSPACE:
            return "/ is read-only"
        if os.path.exists(f"{self.base}/{_HOLDER}"):
            return "another daemon uses it"
        return "it already exists" if os.path.lexists(WORKSPACE) else None

    def _unused_uid(self) -> int:
        taken = self.uids()
        for _ in range(_UID_CHOICES):
            # At random, since the kernel counts a uid's processes across containers.
            uid = (self._highest - 4 - 2 * secrets.randbelow(_UID_CHOICES)) & ~1
            if uid >= _LOWEST_UID and uid not in taken and not _is_in_use(uid):
                return uid
        raise PermissionError("no uid is free")


def _is_in_use(uid: int) -> bool:
    for look_up, number in ((pwd.getpwuid, uid), (pwd.getpwuid, uid + 1), (grp.getgrgid, uid)):
        with contextlib.suppress(KeyError):
            look_up(number)
            return True
    return bool(leftovers.living(lambda other: other in (uid, uid + 1)))
