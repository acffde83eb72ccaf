"""Copies a folder that a session controls, and may still be changing. No link is ever followed."""

import contextlib
import errno
import os
import stat

MAX_DEPTH = 400
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_OPAQUE = "user.overlay.opaque"  # marks a folder that has replaced a seeded one
_CHANGED_MEANWHILE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO, errno.EINVAL)


def copy_contents(source: int, target: int, owner: tuple[int, int] | None = None) -> None:
    """Keeps modes, times, links, holes and an overlay's record of deletions. Skips devices."""
    _Copier(target, owner).copy_folder(source, target, "", 0)


class _Copier:
    def __init__(self, root: int, owner: tuple[int, int] | None) -> None:
        self._root = root
        self._owner = owner
        self._first_names: dict[tuple[int, int], str] = {}

    def copy_folder(self, source: int, target: int, prefix: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise OSError(errno.ENAMETOOLONG, f"Folders are nested more than {MAX_DEPTH} deep")
        for name in os.listdir(source):
            try:
                self._copy(name, source, target, prefix + name, depth)
            except OSError as error:
                if error.errno not in _CHANGED_MEANWHILE:
                    raise

    def _copy(self, name: str, source: int, target: int, path: str, depth: int) -> None:
        info = os.lstat(name, dir_fd=source)
        kind = stat.S_IFMT(info.st_mode)
        with contextlib.ExitStack() as opened:
            if kind == stat.S_IFDIR:
                old = _open(name, _FOLDER, source, opened)
                os.mkdir(name, 0o700, dir_fd=target)
                new = _open(name, _FOLDER, target, opened)
                with contextlib.suppress(OSError):
                    os.setxattr(new, _OPAQUE, os.getxattr(old, _OPAQUE))
                self.copy_folder(old, new, f"{path}/", depth + 1)
            elif kind == stat.S_IFREG:
                if info.st_nlink > 1 and self._link_again(info, name, target, path):
                    return
                old = _open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, source, opened)
                new = _open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, target, opened)
                _copy_data(old, new, info.st_size)
            elif kind == stat.S_IFLNK:
                os.symlink(os.readlink(name, dir_fd=source), name, dir_fd=target)
            elif info.st_rdev == 0:  # a FIFO, a socket or a whiteout
                os.mknod(name, kind | 0o600, dir_fd=target)
            else:
                return
        times = info.st_atime_ns, info.st_mtime_ns
        os.utime(name, ns=times, dir_fd=target, follow_symlinks=False)
        if kind != stat.S_IFLNK:
            os.chmod(name, stat.S_IMODE(info.st_mode), dir_fd=target)
        if self._owner:
            os.chown(name, *self._owner, dir_fd=target, follow_symlinks=False)

    def _link_again(self, info: os.stat_result, name: str, target: int, path: str) -> bool:
        first = self._first_names.setdefault((info.st_dev, info.st_ino), path)
        try:
            os.link(first, name, src_dir_fd=self._root, dst_dir_fd=target, follow_symlinks=False)
        except OSError:
            return False
        return True


def _open(name: str, flags: int, folder: int, opened: contextlib.ExitStack) -> int:
    try:
        fd = os.open(name, flags, 0o600, dir_fd=folder)
    except PermissionError:  # only without namespaces, where the copier has no capabilities
        mode = stat.S_IMODE(os.lstat(name, dir_fd=folder).st_mode)
        os.chmod(name, mode | 0o500, dir_fd=folder)
        fd = os.open(name, flags, dir_fd=folder)
        opened.callback(os.chmod, name, mode, dir_fd=folder)
    opened.callback(os.close, fd)
    return fd


def _copy_data(old: int, new: int, size: int) -> None:
    os.ftruncate(new, size)
    position = 0
    while position < size:
        try:
            position = os.lseek(old, position, os.SEEK_DATA)
            end = min(size, os.lseek(old, position, os.SEEK_HOLE))
        except OSError:  # only a hole is left
            return
        os.lseek(new, position, os.SEEK_SET)
        while position < end:
            sent = os.sendfile(new, old, position, end - position)
            if not sent:
                return
            position += sent
