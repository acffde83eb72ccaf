"""File calls on the daemon's behalf, with no more reach than a process in the sandbox has.

The supervisor can see more of /proc than a session can: its own memory, program and descriptors.
So paths never pass through /proc's links, and nothing in /proc is opened.
"""

import contextlib
import errno
import os
import socket
import stat
from collections.abc import Iterator

from capd.daemon.sandbox.inside import linux
from capd.daemon.sandbox.inside.plan import WORKSPACE

_MAX_LINKS = 40
_MAX_ENTRIES = 200_000
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}

Metadata = tuple[str, str, int, int, float, str]


class Files:
    def __init__(self, proc: int, workspace: str | int, largest: int | None = None) -> None:
        """`workspace` is a path, or the descriptor of a folder that may be moved. `largest`
        bounds a written file where the file system does not."""
        self._proc = proc
        self._proc_device = os.fstat(proc).st_dev
        self._workspace = workspace
        self._largest = largest
        # Descriptor, folder, final name, mode, and the name that it has meanwhile, if any.
        self._pending: dict[int, tuple[int, int, str, int, str | None]] = {}

    def enter(self, path: str) -> None:
        with _closing(linux.open_path(self._absolute(path), os.O_DIRECTORY)) as folder:
            os.fchdir(folder)

    def open_read(self, path: str) -> int:
        with _closing(self._locate(self._absolute(path))) as found:
            _require_file(os.fstat(found))
            return self._reopen(found, os.O_RDONLY)

    def stat(self, path: str, follow: bool) -> Metadata:
        path = self._absolute(path)
        with _closing(self._locate(path, 0 if follow else os.O_NOFOLLOW)) as found:
            return _describe(os.path.basename(path.rstrip("/")), os.fstat(found), "", found)

    def list_folder(self, path: str) -> list[Metadata]:
        with (
            _closing(self._locate(self._absolute(path), os.O_DIRECTORY)) as found,
            _closing(self._reopen(found, os.O_RDONLY)) as folder,
        ):
            names = os.listdir(folder)
            if len(names) > _MAX_ENTRIES:
                raise OSError(errno.EFBIG, f"The folder has more than {_MAX_ENTRIES} entries")
            entries = []
            for name in sorted(names):
                with contextlib.suppress(FileNotFoundError):
                    entries.append(_describe(name, os.lstat(name, dir_fd=folder), name, folder))
            return entries

    def make_folder(self, path: str, mode: int | None) -> None:
        with _closing(self._make_folders(self._absolute(path))) as folder:
            if mode is not None:
                os.chmod(f"self/fd/{folder}", mode, dir_fd=self._proc)

    def make_link(self, path: str, target: str) -> None:
        parent, name = _split(self._absolute(path))
        with _closing(self._make_folders(parent)) as folder:
            temporary = _temporary_name()
            os.symlink(target, temporary, dir_fd=folder)
            _replace(temporary, name, folder)

    def begin_write(self, path: str, mode: int | None, number: int) -> int:
        folder, name, existing = self._destination(self._absolute(path))
        try:
            temporary = None
            try:
                fd = os.open(".", os.O_TMPFILE | os.O_RDWR, 0o600, dir_fd=folder)
            except OSError as error:
                if error.errno != errno.EOPNOTSUPP:  # as on an overlay before Linux 6.10
                    raise
                temporary = _temporary_name()
                fd = os.open(temporary, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600, dir_fd=folder)
        except OSError:
            os.close(folder)
            raise
        self._pending[number] = fd, folder, name, existing if mode is None else mode, temporary
        return os.dup(fd)

    def commit_write(self, number: int) -> None:
        fd, folder, name, mode, temporary = self._pending[number]
        try:
            if self._largest is not None and os.fstat(fd).st_size > self._largest:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.fchmod(fd, mode)
            if temporary is None:
                temporary = _temporary_name()
                os.link(f"self/fd/{fd}", temporary, src_dir_fd=self._proc, dst_dir_fd=folder)
            _replace(temporary, name, folder)
        finally:
            self.drop_write(number)

    def drop_write(self, number: int) -> None:
        if number in self._pending:
            fd, folder, _, _, temporary = self._pending.pop(number)
            if temporary is not None:
                with contextlib.suppress(OSError):
                    os.unlink(temporary, dir_fd=folder)
            os.close(fd)
            os.close(folder)

    def connect(self, path: str) -> int:
        with (
            _closing(self._locate(self._absolute(path))) as found,
            socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as stream,
        ):
            stream.connect(f"/proc/self/fd/{found}")
            return stream.detach()

    def _absolute(self, path: str) -> str:
        workspace = self._workspace
        if isinstance(workspace, int):
            workspace = os.readlink(f"self/fd/{workspace}", dir_fd=self._proc)
        if path == WORKSPACE or path.startswith(f"{WORKSPACE}/"):
            return workspace + path.removeprefix(WORKSPACE)
        return os.path.join(workspace, path)

    def _locate(self, path: str, flags: int = 0, folder: int = linux.AT_FDCWD) -> int:
        found = linux.open_path(path, flags, folder)
        if os.fstat(found).st_dev == self._proc_device:
            os.close(found)
            raise OSError(errno.EACCES, "File calls do not reach into /proc; use a command")
        return found

    def _reopen(self, found: int, flags: int) -> int:
        return os.open(f"self/fd/{found}", flags | os.O_NONBLOCK, dir_fd=self._proc)

    def _make_folders(self, path: str, start: int = linux.AT_FDCWD) -> int:
        with contextlib.suppress(FileNotFoundError):
            return self._locate(path, os.O_DIRECTORY, start)
        folder = self._locate("/" if path.startswith("/") else ".", os.O_DIRECTORY, start)
        for name in filter(None, path.split("/")):
            with _closing(folder) as parent:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=parent)
                folder = self._locate(name, os.O_DIRECTORY, parent)
        return folder

    def _destination(self, path: str) -> tuple[int, str, int]:
        """The folder and name that a write to `path` lands on, and the mode to keep."""
        folder = self._locate("/")
        try:
            for _ in range(_MAX_LINKS):
                parent, name = _split(path)
                previous, folder = folder, self._make_folders(parent, folder)
                os.close(previous)
                try:
                    info = os.lstat(name, dir_fd=folder)
                except FileNotFoundError:
                    return folder, name, 0o644
                if not stat.S_ISLNK(info.st_mode):
                    _require_file(info)
                    return folder, name, stat.S_IMODE(info.st_mode)
                path = os.readlink(name, dir_fd=folder)
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        except OSError:
            os.close(folder)
            raise


@contextlib.contextmanager
def _closing(fd: int) -> Iterator[int]:
    try:
        yield fd
    finally:
        os.close(fd)


def _split(path: str) -> tuple[str, str]:
    parent, name = os.path.split(path)
    if name in ("", ".", ".."):
        raise OSError(errno.EISDIR, "It names a folder, not a file")
    return parent or ".", name


def _require_file(info: os.stat_result) -> None:
    if stat.S_ISDIR(info.st_mode):
        raise OSError(errno.EISDIR, "It is a folder, not a file")
    if not stat.S_ISREG(info.st_mode):
        raise OSError(errno.EINVAL, "It is a pipe, socket or device, not a regular file")


def _describe(name: str, info: os.stat_result, link: str, folder: int) -> Metadata:
    kind = _KINDS.get(stat.S_IFMT(info.st_mode), "other")
    target = os.readlink(link, dir_fd=folder) if kind == "link" else ""
    return name, kind, stat.S_IMODE(info.st_mode), info.st_size, info.st_mtime, target


def _temporary_name() -> str:
    return f".capd-{os.urandom(8).hex()}"


def _replace(temporary: str, name: str, folder: int) -> None:
    try:
        os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        os.unlink(temporary, dir_fd=folder)
        raise
