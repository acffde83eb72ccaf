"""The folders of sandboxes that have no mounts of their own, and their turns at /workspace.

All daemons on a host share one base folder. In it, each sandbox has a plot, named for when it was
made and for its uid, and locked for as long as its warden lives. Whatever is unlocked is cleared.

/workspace is the workspace of the newest plot that claims it, moved there. It is known to be a
plot's by its owner, so a /workspace that somebody else made is never moved or wiped.
"""

import contextlib
import errno
import fcntl
import os
import re
import time
from collections.abc import Iterator

from capd.daemon.sandbox.inside import leftovers
from capd.daemon.sandbox.inside.plan import WORKSPACE

DAEMON_PREFIX = "daemon-"
_NAME = re.compile(r"[0-9a-f]{13}-[1-9][0-9]{2,}")
_CLAIM = "claim"
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def new_name(uid: int) -> str:
    return f"{time.monotonic_ns() // 1000:013x}-{uid}"


def uid_of(plot: str) -> int:
    return int(plot.rpartition("-")[2])


def listed(base: str) -> list[str]:
    """The plots, oldest first."""
    names = sorted(os.listdir(base))
    return [f"{base}/{name}" for name in names if _NAME.fullmatch(name)]


@contextlib.contextmanager
def locked(base: str) -> Iterator[None]:
    """Held to change anything in the base folder."""
    fd = os.open(base, _FOLDER)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)


def hold(path: str) -> int:
    """A descriptor that marks an entry as in use. Raises `BlockingIOError` if it already is."""
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(fd)
        raise
    return fd


def make(plot: str) -> int:
    """Makes a plot, and holds it."""
    os.mkdir(plot)
    os.chmod(plot, 0o711)
    for name in ("workspace", "home", "tmp"):
        os.mkdir(f"{plot}/{name}", 0o700)
        os.chown(f"{plot}/{name}", uid_of(plot), uid_of(plot))
    with open(f"{plot}/home/.gitconfig", "xb") as settings:  # git takes no nameless uid's commits
        os.fchown(settings.fileno(), uid_of(plot), uid_of(plot))
        settings.write(b"[user]\n\tname = agent\n")
    return hold(plot)


def open_workspace(plot: str) -> int:
    """Wherever it is now."""
    is_away = os.path.exists(f"{plot}/{_CLAIM}") and not os.path.exists(f"{plot}/workspace")
    return os.open(WORKSPACE if is_away else f"{plot}/workspace", _FOLDER)


def claim_workspace(plot: str) -> None:
    os.mkdir(f"{plot}/{_CLAIM}")
    _settle(os.path.dirname(plot))
    if os.path.exists(f"{plot}/workspace"):
        raise OSError(errno.EEXIST, f"somebody has made {WORKSPACE} since the daemon started")


def sweep(base: str) -> None:
    """Clears all that nobody holds."""
    daemons = [f"{base}/{name}" for name in os.listdir(base) if name.startswith(DAEMON_PREFIX)]
    for path in (*daemons, *listed(base)):
        try:
            fd = hold(path)
        except BlockingIOError:
            continue
        try:
            if path in daemons:
                os.unlink(path)
            else:
                _clear(path)
        finally:
            os.close(fd)


def _clear(plot: str) -> None:
    base, uid = os.path.dirname(plot), uid_of(plot)
    if sum(uid_of(other) == uid for other in listed(base)) == 1:  # a sidecar may share it
        leftovers.clear(uid)
    if os.path.exists(f"{plot}/{_CLAIM}"):
        _take_back(plot)
        os.rmdir(f"{plot}/{_CLAIM}")
        _settle(base)
    leftovers.remove(plot)


def _settle(base: str) -> None:
    claimants = [plot for plot in listed(base) if os.path.exists(f"{plot}/{_CLAIM}")]
    for plot in claimants[:-1]:
        _take_back(plot)
    if claimants and not os.path.lexists(WORKSPACE):
        with contextlib.suppress(FileNotFoundError):  # somebody has removed it
            os.rename(f"{claimants[-1]}/workspace", WORKSPACE)


def _take_back(plot: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        if os.lstat(WORKSPACE).st_uid == uid_of(plot) and not os.path.lexists(f"{plot}/workspace"):
            os.rename(WORKSPACE, f"{plot}/workspace")
