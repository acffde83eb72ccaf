"""Folders that are slow to make, kept on disk for every daemon of this user.

An entry is whole or absent. It is locked while it is used, and the least recently used of the
others go when the cache is over its size.
"""

import asyncio
import contextlib
import ctypes
import fcntl
import json
import os
import secrets
import subprocess
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from capd.core import errors
from capd.core.limits import MIB
from capd.daemon.sandbox.host import SYSTEM_FOLDERS, is_within

_FORMAT = "files-1"
_RECORD = "entry.json"
_DEFAULT_BYTES = 32 * 1024 * MIB
_POLL_SECONDS = 0.1


@dataclass
class Entry:
    """Nobody removes it before `close`."""

    name: str
    lock: int
    record: dict[str, Any]

    @property
    def layer(self) -> str:
        """Its files, relative to the cache. No other build has this path."""
        return f"{self.name}/{self.record['build']}"

    def copy(self) -> "Entry":
        return Entry(self.name, os.dup(self.lock), self.record)

    def close(self) -> None:
        os.close(self.lock)


class Cache:
    def __init__(self) -> None:
        self.top = _top()
        # Sandboxes get to `folder` by a descriptor. By name, only this user can.
        self.folder = self.top / _FORMAT / "entries"
        size = os.environ.get("CAPD_CACHE_BYTES") or str(_DEFAULT_BYTES)
        if not size.isdecimal():
            raise errors.InvalidArgument(f"CAPD_CACHE_BYTES is a number of bytes, not {size!r}.")
        self._most_bytes = int(size)
        with self.explaining():
            self.folder.mkdir(parents=True, exist_ok=True)
            self.folder.parent.chmod(0o700)
            self.folder.chmod(0o711)

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except errors.Error:
            raise
        except OSError as error:
            raise errors.FileError(
                f"The cache in {self.top} cannot be used: {error}. Make room there, or set "
                "CAPD_CACHE to another folder."
            ) from None

    def names(self) -> list[str]:
        with self.explaining():
            return [name for name in os.listdir(self.folder) if not name.startswith(".")]

    def open(self, name: str) -> Entry | None:
        with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as unless_whole:
            lock = os.open(self.folder / name, os.O_RDONLY | os.O_DIRECTORY)
            unless_whole.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            with open(os.open(_RECORD, os.O_RDONLY, dir_fd=lock), "rb") as file:
                record = json.load(file)
            os.utime(lock)
            unless_whole.pop_all()
            return Entry(name, lock, record)
        return None

    @contextlib.asynccontextmanager
    async def turn(self, key: str) -> AsyncIterator[None]:
        """One daemon at a time builds what `key` stands for."""
        path = self.folder.parent / f"{key}.lock"
        while (lock := self._try_lock(path)) is None:
            await asyncio.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            os.close(lock)

    @contextlib.asynccontextmanager
    async def draft(self) -> AsyncIterator["Draft"]:
        """An entry in the making, which is removed unless it is published."""
        with self.explaining():
            with self._tidying():
                draft = Draft(self)
            try:
                yield draft
            finally:
                os.close(draft.lock)
                await asyncio.to_thread(self.trim)

    def trim(self) -> None:
        """Removes abandoned drafts, and entries beyond the size limit. For a thread to call."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as locks:
            with self._tidying():
                doomed = [path for path in self._surplus() if self._take(path, locks)]
            for path in doomed:
                if not path.name.startswith("."):
                    path = path.rename(self.folder / f".old-{secrets.token_hex(8)}")
                subprocess.run(["chmod", "-Rf", "u+rwX", path], check=False)
                subprocess.run(["rm", "-rf", path], check=False)

    def _surplus(self) -> Iterator[Path]:
        entries = []
        for path in self.folder.iterdir():
            try:
                size = int(json.loads((path / _RECORD).read_bytes())["bytes"])
            except (OSError, ValueError, KeyError, TypeError):
                yield path
            else:
                entries.append((path.stat().st_mtime_ns, size, path))
        total = sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries):
            if total > self._most_bytes:
                yield path
                total -= 0 if (path / _RECORD).exists() else size

    def _take(self, path: Path, locks: contextlib.ExitStack) -> bool:
        """Whether nobody uses it. From then on, nobody can."""
        try:
            lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            locks.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            (path / _RECORD).unlink(missing_ok=True)
        except OSError:
            return False
        return True

    @contextlib.contextmanager
    def _tidying(self) -> Iterator[None]:
        """Keeps a new draft from being taken for abandoned before it is locked."""
        lock = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)

    def _try_lock(self, path: Path) -> int | None:
        with self.explaining():
            lock = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            return None
        return lock


class Draft:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._build = secrets.token_hex(8)
        self.folder = cache.folder / f".new-{self._build}"
        self.layer = self.folder / self._build
        self.layer.mkdir(parents=True)
        self.folder.chmod(0o711)
        self.layer.chmod(0o755)
        self.lock = os.open(self.folder, os.O_RDONLY)
        fcntl.flock(self.lock, fcntl.LOCK_SH)

    async def publish(self, name: str, size: int, **record: Any) -> Entry:
        record |= {"bytes": size, "build": self._build}
        # A crash must not leave a record of files that never reached the disk.
        await asyncio.to_thread(ctypes.CDLL(None).syncfs, self.lock)
        (self.folder / _RECORD).write_text(json.dumps(record))
        target = self._cache.folder / name
        if rival := self._cache.open(name):
            (self.folder / _RECORD).unlink()
            return rival
        with contextlib.suppress(FileNotFoundError):  # one that is damaged, or being removed
            target.rename(self._cache.folder / f".old-{self._build}")
        self.folder.rename(target)
        return Entry(name, os.dup(self.lock), record)


def _top() -> Path:
    users = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    top = Path(os.environ.get("CAPD_CACHE") or f"{users}/capd").expanduser().resolve()
    # An overlay refuses a layer that lies inside another.
    if inside := next((folder for folder in SYSTEM_FOLDERS if is_within(str(top), folder)), None):
        raise errors.InvalidArgument(
            f"The cache cannot be in {top}, since sessions are built from {inside}. Set CAPD_CACHE "
            "to a folder elsewhere, such as /srv/capd."
        )
    return top
