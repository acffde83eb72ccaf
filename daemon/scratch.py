"""The daemon's private folder, and the clearing of those that killed daemons left."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from capd.core.errors import Unsupported
from capd.daemon.sandbox.cgroups import remove_left_in
from capd.daemon.sandbox.folder_lock import lock_if_free

_PREFIX, _SUFFIX = "capd-", ".daemon"  # with mkdtemp's 8 characters, no name that a person gives


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A living daemon holds a lock on its folder. The kernel drops it however the daemon ends."""
    try:
        remove_stale()
        lock = None
        while lock is None:  # another daemon may take the new folder for a stale one
            folder = Path(tempfile.mkdtemp(_SUFFIX, _PREFIX))
            lock = lock_if_free(folder)
    except OSError as error:
        raise Unsupported(
            f"The daemon cannot make its temporary folder: {error}. Set TMPDIR to a writable one."
        ) from None
    try:
        yield folder
    finally:
        _remove(folder, lock)


def remove_stale() -> None:
    """The folders and cgroups of this user's daemons that were killed."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}{'?' * 8}{_SUFFIX}"):
        if (stale := lock_if_free(folder)) is not None:
            remove_left_in(folder)
            _remove(folder, stale)


def _remove(folder: Path, lock: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # an ordinary user cannot empty a folder that is not writable
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                with contextlib.suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)
    os.close(lock)
