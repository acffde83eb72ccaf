"""Layers that make root's folders writable where idmapped mounts are not to be had.

An overlay takes a folder's owner from its topmost layer. So under a layer of empty folders that
the sandboxes' user owns, a session can add, remove and replace files anywhere. Settings, which
are edited in place, are copied into the layer. Layers are kept between starts of the daemon.
"""

import contextlib
import fcntl
import json
import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from capd.daemon.digests import digest
from capd.daemon.sandbox.host import SYSTEM_FOLDERS, is_public, is_within

_FORMAT = 1
_PACKAGES = "/var/lib/dpkg"
_MAX_COPY_BYTES = 16 << 20


@dataclass(frozen=True)
class OwnedLayer:
    path: str
    private: list[str]
    """Host paths in the tree that a session could open, though not everybody may."""


class OwnedLayers:
    """Each layer stays locked while it is in use, so that no other daemon removes it."""

    def __init__(self, stage: Path, ids: tuple[int, int] | None) -> None:
        self._stage = stage
        self._ids = ids
        self._locks: list[int] = []

    def get(self, tree: str, skipped: list[str]) -> OwnedLayer:
        """The layer for `tree`, which leaves out the `skipped` paths."""
        skipped = sorted({path for path in skipped if is_within(path, tree)})
        name = f"{digest(tree)}-{digest(_FORMAT, self._ids, os.getgroups(), skipped)}"
        cache = self._cache()
        folder, private = self._reuse(cache, name) or self._build(cache, name, tree, set(skipped))
        layer = folder / "layer"
        # The fork server works in the stage, and as another user may have no way to it by name.
        path = layer.relative_to(self._stage) if cache == self._stage else layer
        return OwnedLayer(str(path), private)

    def close(self) -> None:
        while self._locks:
            os.close(self._locks.pop())

    def _cache(self) -> Path:
        user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        preferred = Path(os.path.realpath("/run" if self._ids else user_cache), "capd-layers")
        for cache in (preferred, Path(f"/tmp/capd-layers-{os.geteuid()}")):
            # An overlay refuses a layer that lies inside another.
            if not any(is_within(str(cache), folder) for folder in SYSTEM_FOLDERS):
                with contextlib.suppress(OSError):
                    cache.mkdir(0o711, parents=True, exist_ok=True)
                    if cache.lstat().st_uid == os.geteuid():
                        cache.chmod(0o711)
                        return cache
        return self._stage

    def _reuse(self, cache: Path, name: str) -> tuple[Path, list[str]] | None:
        """Also removes the tree's other layers, where they are not in use."""
        found = None
        for folder in cache.glob(f"{name.partition('-')[0]}-*"):
            with contextlib.suppress(OSError), contextlib.ExitStack() as unless_kept:
                lock = os.open(folder, os.O_RDONLY)
                unless_kept.callback(os.close, lock)
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                wanted = found is None and folder.name.startswith(name)
                if wanted and (private := _read_if_fresh(folder / "index.json")) is not None:
                    unless_kept.pop_all()
                    self._locks.append(lock)
                    found = folder, private
                    continue
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                (folder / "index.json").unlink(missing_ok=True)
                unless_kept.pop_all()
                # This can take seconds. If it is cut short, the next start finishes it.
                threading.Thread(target=_remove, args=(folder, lock), daemon=True).start()
        return found

    def _build(
        self, cache: Path, name: str, tree: str, skipped: set[str]
    ) -> tuple[Path, list[str]]:
        folder = Path(tempfile.mkdtemp(prefix="new-", dir=cache))
        self._locks.append(os.open(folder, os.O_RDONLY))
        fcntl.flock(self._locks[-1], fcntl.LOCK_SH)
        folder = folder.rename(cache / f"{name}-{folder.name}")
        folder.chmod(0o711)
        stamps: dict[str, int] = {}
        private = []
        user = self._ids[0] if self._ids else os.geteuid()
        # Files matter only where some are copied, or where a session might open a private one.
        with_files = not self._ids or any(is_within(path, tree) for path in ("/etc", _PACKAGES))
        for path, info in walk(tree, skipped, with_files):
            copied = is_within(path, "/etc") or os.path.dirname(path) == _PACKAGES
            # A change of mode shows only on the file itself, and matters if the user owns it.
            if copied or stat.S_ISDIR(info.st_mode) or info.st_uid == user:
                stamps[path] = info.st_ctime_ns
            if not is_public(info):
                # The kernel keeps the rest from a session, as it does from this user.
                if not self._ids and (info.st_uid == user or _has_access(path)):
                    private.append(path)
            elif copied or stat.S_ISDIR(info.st_mode):
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    self._mirror(path, info, f"{folder}/layer{path.removeprefix(tree)}")
        (folder / "index.json").write_text(json.dumps([stamps, private]))
        return folder, private

    def _mirror(self, path: str, info: os.stat_result, copy: str) -> None:
        if stat.S_ISLNK(info.st_mode):
            os.symlink(os.readlink(path), copy)
        elif stat.S_ISDIR(info.st_mode):
            os.mkdir(copy)
            os.chmod(copy, 0o755)
        elif info.st_size <= _MAX_COPY_BYTES:
            shutil.copyfile(path, copy)
            os.chmod(copy, info.st_mode & 0o777)
            os.utime(copy, ns=(info.st_atime_ns, info.st_mtime_ns))
        else:
            return
        if self._ids:
            os.chown(copy, *self._ids, follow_symlinks=False)


def _remove(folder: Path, lock: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.close(lock)


def _has_access(path: str) -> bool:
    return os.access(path, os.R_OK) or os.access(path, os.X_OK)


def _read_if_fresh(index: Path) -> list[str] | None:
    with contextlib.suppress(OSError, ValueError):
        stamps, private = json.loads(index.read_bytes())
        if all(os.lstat(path).st_ctime_ns == stamp for path, stamp in stamps.items()):
            return list(private)
    return None


def walk(
    tree: str, skipped: set[str], with_files: bool = True
) -> Iterator[tuple[str, os.stat_result]]:
    """`tree` and what is in it, parents first. Folders that are not public are not entered."""
    waiting = [tree]
    while waiting:
        path = waiting.pop()
        if path not in skipped:
            with contextlib.suppress(OSError):
                info = os.lstat(path)
                yield path, info
                if stat.S_ISDIR(info.st_mode) and is_public(info):
                    with os.scandir(path) as entries:
                        waiting.extend(
                            entry.path
                            for entry in entries
                            if with_files or entry.is_dir(follow_symlinks=False)
                        )
