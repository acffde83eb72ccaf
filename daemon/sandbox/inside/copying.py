"""Copies a folder that a session controls, and may still be changing. No link is ever followed."""

import contextlib
import errno
import os
import stat
from collections.abc import Collection

MAX_DEPTH = 400
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_OLD_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_OVERLAYS = "user.overlay."
_OPAQUE = "user.overlay.opaque"  # marks a folder that has replaced a seeded one
_CHANGED_MEANWHILE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO)


def copy_contents(
    source: int, target: int, owner: tuple[int, int] | None = None, skipped: Collection[str] = ()
) -> int:
    """Keeps modes, times, links, holes, attributes and an overlay's record of deletions.

    Skips devices, and the relative paths in `skipped`. Returns about how many bytes it took.
    """
    copier = _Copier(target, owner, skipped)
    copier.copy_folder(source, target, "", 0)
    return copier.size


class _Copier:
    def __init__(self, root: int, owner: tuple[int, int] | None, skipped: Collection[str]) -> None:
        self._root = root
        self._owner = owner
        self._skipped = skipped
        self._first_names: dict[tuple[int, int], str] = {}
        self.size = 0

    def copy_folder(self, source: int, target: int, prefix: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise OSError(errno.ENAMETOOLONG, f"Folders are nested more than {MAX_DEPTH} deep")
        # Opened anew, since whoever else holds the descriptor shares its place in the listing.
        listing = os.open(".", _FOLDER, dir_fd=source) if depth == 0 else source
        try:
            names = os.listdir(listing)
        finally:
            if depth == 0:
                os.close(listing)
        for name in names:
            try:
                if prefix + name not in self._skipped:
                    self._copy(name, source, target, prefix + name, depth)
            except OSError as error:
                if error.errno in _CHANGED_MEANWHILE:
                    continue
                if error.strerror == os.strerror(error.errno or 0):
                    error.strerror = f"{error.strerror}, at {prefix + name!r:.200}"
                raise

    def _copy(self, name: str, source: int, target: int, path: str, depth: int) -> None:
        info = os.lstat(name, dir_fd=source)
        kind = stat.S_IFMT(info.st_mode)
        if kind == stat.S_IFREG and info.st_nlink > 1 and self._link(info, name, target, path):
            return
        self.size += info.st_blocks * 512
        if kind not in (stat.S_IFDIR, stat.S_IFREG):
            self._copy_special(name, info, source, target)
            return
        old, unlocked = _open(name, info, source)
        try:
            if kind == stat.S_IFDIR:
                with contextlib.suppress(FileExistsError):  # a new disk has its first folders
                    os.mkdir(name, 0o700, dir_fd=target)
            new = os.open(
                name, _NEW_FILE if kind == stat.S_IFREG else _FOLDER, 0o600, dir_fd=target
            )
            try:
                _copy_attributes(old, new)
                if kind == stat.S_IFDIR:
                    self.copy_folder(old, new, f"{path}/", depth + 1)
                else:
                    _copy_data(old, new, info)
                if self._owner:
                    os.fchown(new, *self._owner)
                os.fchmod(new, stat.S_IMODE(info.st_mode))
                os.utime(new, ns=(info.st_atime_ns, info.st_mtime_ns))
            finally:
                os.close(new)
        finally:
            if unlocked:
                os.fchmod(old, stat.S_IMODE(info.st_mode))
            os.close(old)

    def _copy_special(self, name: str, info: os.stat_result, source: int, target: int) -> None:
        kind = stat.S_IFMT(info.st_mode)
        if kind == stat.S_IFLNK:
            try:
                leads_to = os.readlink(name, dir_fd=source)
            except OSError as error:
                if error.errno == errno.EINVAL:  # it is a link no more
                    return
                raise
            os.symlink(leads_to, name, dir_fd=target)
        elif info.st_rdev == 0:  # a FIFO, a socket or a whiteout
            try:
                os.mknod(name, kind | 0o600, dir_fd=target)
            except PermissionError:
                if kind != stat.S_IFCHR:
                    raise
                _white_out_on_overlay(name, target)
            os.chmod(name, stat.S_IMODE(info.st_mode), dir_fd=target)
        else:
            return
        times = info.st_atime_ns, info.st_mtime_ns
        os.utime(name, ns=times, dir_fd=target, follow_symlinks=False)
        if self._owner:
            os.chown(name, *self._owner, dir_fd=target, follow_symlinks=False)

    def _link(self, info: os.stat_result, name: str, target: int, path: str) -> bool:
        first = self._first_names.setdefault((info.st_dev, info.st_ino), path)
        try:
            os.link(first, name, src_dir_fd=self._root, dst_dir_fd=target, follow_symlinks=False)
        except OSError:
            return False
        return True


def _open(name: str, info: os.stat_result, folder: int) -> tuple[int, bool]:
    """Also whether its mode had to be changed, as it has only for a copier without capabilities."""
    flags = _FOLDER if stat.S_ISDIR(info.st_mode) else _OLD_FILE
    try:
        return os.open(name, flags, dir_fd=folder), False
    except PermissionError:
        os.chmod(name, stat.S_IMODE(info.st_mode) | 0o500, dir_fd=folder)
        return os.open(name, flags, dir_fd=folder), True


def _copy_attributes(old: int, new: int) -> None:
    try:
        names = os.listxattr(old)
    except OSError:
        return
    for name in names:
        try:
            if name == _OPAQUE or (name.startswith("user.") and not name.startswith(_OVERLAYS)):
                os.setxattr(new, name, os.getxattr(old, name))
        except OSError as error:
            # Without the mark, what was deleted from the folder would be back.
            if error.errno == errno.ENOSPC or (name == _OPAQUE and error.errno != errno.ENODATA):
                raise


def _white_out_on_overlay(name: str, folder: int) -> None:
    """An overlay, such as a container's root, holds no whiteouts. Linux 6.7 has a second kind."""
    major, minor = (int(part) for part in os.uname().release.split("-")[0].split(".")[:2])
    if (major, minor) < (6, 7):
        raise OSError(errno.EPERM, "Before Linux 6.7, deletions cannot be stored on an overlay")
    fd = os.open(name, _NEW_FILE, 0o600, dir_fd=folder)
    try:
        os.setxattr(fd, "user.overlay.whiteout", b"y")
    finally:
        os.close(fd)
    with contextlib.suppress(FileExistsError):
        os.setxattr(folder, _OPAQUE, b"x", os.XATTR_CREATE)


def _copy_data(old: int, new: int, info: os.stat_result) -> None:
    size, position = info.st_size, 0
    if info.st_blocks * 512 >= size:
        _copy_range(old, new, 0, size)
        return
    os.ftruncate(new, size)
    while position < size:
        try:
            start = os.lseek(old, position, os.SEEK_DATA)
            position = min(size, os.lseek(old, start, os.SEEK_HOLE))
        except OSError:  # only a hole is left
            return
        os.lseek(new, start, os.SEEK_SET)
        _copy_range(old, new, start, position)


def _copy_range(old: int, new: int, start: int, end: int) -> None:
    while start < end and (sent := os.sendfile(new, old, start, end - start)):
        start += sent
